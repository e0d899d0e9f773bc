"""The one way from rows to decisions. SQL, dbt, the CLI, `judge()` and Spark all come through it."""

import uuid
from collections.abc import Container, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from hunch_duckdb.engines.registry import Engine, engine_class, open_engine
from hunch_duckdb.errors import RowError
from hunch_duckdb.pipeline.batch import JudgedBatch, JudgmentOutcome
from hunch_duckdb.pipeline.calibration import corrected, row_numbers
from hunch_duckdb.pipeline.conditions import Conditions
from hunch_duckdb.pipeline.decisions import DECIMALS, ROUTES, Decisions, Mask, decide, undecided
from hunch_duckdb.pipeline.resolver import Resolver
from hunch_duckdb.pipeline.run import Run
from hunch_duckdb.pipeline.state import StatePreparer, States
from hunch_duckdb.process import ForkSafeLock, between_forks
from hunch_duckdb.redaction.excerpt import safe_excerpt
from hunch_duckdb.remote.budget import Budget, budgets_for
from hunch_duckdb.remote.daily_budget import DailyBudget
from hunch_duckdb.remote.tally import Tally
from hunch_duckdb.spec.project import ROW_NUMBER, Judgment, Project
from hunch_duckdb.spec.prompt import State
from hunch_duckdb.store.index import Values
from hunch_duckdb.store.location import find_store
from hunch_duckdb.store.store import Store

_ACT = ROUTES.index("act")
_UPSTREAM_FAILED = "an upstream answer that it depends on failed"


class Pipeline:
    """A project with its engines, store and cap. Any number of threads may use one at once."""

    def __init__(
        self,
        project: Project,
        store: Store | None = None,
        budget: Budget | None = None,
        engines: Mapping[tuple[str, Path], Engine] | None = None,
    ) -> None:
        """`engines` are those that are open already, by model and the spec's folder."""
        self.project, self._store, self.budget = project, store, budget
        if isinstance(budget, DailyBudget):
            budget.keep_in(self.store.database)
        self.id = uuid.uuid4().hex
        self._conditions = Conditions()
        judgments = project.judgments.values()
        self._preparers = {each.name: StatePreparer(each.spec) for each in judgments}
        # Judgments that prepare their state alike share the work of redacting and hashing it.
        recipes = {each.name: _state_recipe(each) for each in judgments}
        self._alike = {name: [n for n in recipes if recipes[n] == recipes[name]] for name in recipes}
        self._whole = _needing_distributions(project)
        self._engines = dict(engines or {})
        self._resolvers: dict[tuple[str, str, bool, bool], Resolver] = {}
        self._lock = ForkSafeLock()

    @cached_property
    def store(self) -> Store:
        """Unless one was given, the nearest to the spec. A run with its own `lookup` never needs it."""
        return self._store or Store(find_store(self.project.base))

    def limited_to(self, judgments: Sequence[Judgment]) -> "Pipeline":
        """The same store and cap, for some of the judgments. Their upstream must be among them."""
        if len(judgments) == len(self.project.judgments):
            return self
        project = replace(self.project, judgments={judgment.name: judgment for judgment in judgments})
        return Pipeline(project, self.store, self.budget)

    def new_run(self, *, default_cap: bool = True, **settings: Any) -> Run:
        """A run under this pipeline's cap and the process's."""
        return Run(budgets_for(self.budget, default_cap=default_cap), **settings)

    def judge(
        self,
        inputs: Mapping[str, pa.Array],
        run: Run,
        *,
        keep_distribution: bool = False,
        only: Container[Judgment] | None = None,
    ) -> JudgedBatch:
        """Decide a batch of text columns. A row whose inputs are all NULL is not asked.

        `keep_distribution` keeps the probability of every label. `only` leaves the other judgments undecided.
        Their upstream must be among them.
        """
        with between_forks:
            reads = [inputs[name] for name in self.project.columns]
            has_input = np.ones(len(reads[0]), np.bool_)
            if all(column.null_count for column in reads):
                has_input = np.logical_or.reduce([np.asarray(column.is_valid()) for column in reads])
            judged = JudgedBatch(self.project, inputs, has_input, with_error_field=run.on_error == "null")
            for name, judgment in self.project.judgments.items():
                if only is None or judgment in only:
                    keep = keep_distribution or name in self._whole
                    step = self._merge if judgment.spec.union else self._decide
                    judged.outcomes[name] = step(judgment, judged, run, keep)
            return judged

    def engine(self, judgment: Judgment, model: str | None = None) -> Engine:
        key = (model or judgment.spec.model, judgment.base)
        with self._lock:
            if key not in self._engines:
                self._engines[key] = open_engine(*key)
            return self._engines[key]

    def resolver(
        self,
        judgment: Judgment,
        *,
        escalation: str | None = None,
        keep_distribution: bool = False,
        with_lead: bool = False,
    ) -> Resolver:
        """For the judgment's own model, or for the questions that escalate to the given one."""
        key = (judgment.name, escalation or "", keep_distribution, with_lead)
        with self._lock:
            if key not in self._resolvers:
                questions = [q for q in judgment.questions.values() if escalation in (None, q.escalate)]
                engine = self.engine(judgment, escalation)
                self._resolvers[key] = Resolver(
                    judgment,
                    questions,
                    engine,
                    lambda: self.store,
                    keep_distribution=keep_distribution,
                    with_lead=with_lead,
                )
            return self._resolvers[key]

    def learned_from(self, judgment: Judgment, question_name: str, judged: JudgedBatch) -> Mask:
        """The rows of a batch that a student was trained on, which must not be used to grade it."""
        outcome, learned = judged.outcomes[judgment.name], np.zeros(judged.size, np.bool_)
        if outcome.states is None:
            for branch in judgment.upstream:
                learned |= self.learned_from(branch, question_name, judged)
            return learned
        question = judgment.questions[question_name]
        for model in filter(None, (judgment.spec.model, question.escalate)):
            if engine_class(model).trained and not (engine := self.engine(judgment, model)).remote:
                learned[outcome.reached] |= engine.learned_from(question.prompt, outcome.states.keys.high)
        return learned

    def prepare(self, judgment: Judgment, judged: JudgedBatch) -> tuple[Mask, Mask, States]:
        """Select the judgment's rows and prepare their states. Gives `reached`, `blocked` and the states."""
        reached, blocked = self._select(judgment, judged)
        for name in self._alike[judgment.name]:
            earlier = judged.outcomes.get(name)
            if earlier and earlier.states is not None and earlier.reached[reached].all():
                return reached, blocked, earlier.states.only(reached[earlier.reached])
        columns = [judged.input(judgment, name) for name in judgment.spec.state_columns]
        kept = columns if reached.all() else [column.filter(reached) for column in columns]
        return reached, blocked, self._preparers[judgment.name](kept)

    def _decide(
        self, judgment: Judgment, judged: JudgedBatch, run: Run, keep_distribution: bool
    ) -> JudgmentOutcome:
        reached, blocked, states = self.prepare(judgment, judged)
        path_p = self._conditions.probability(judgment, judged, reached) if judgment.spec.chain else None
        # A real run skips the blocked rows. A dry run prices them, since the missing answer may yet come.
        estimating, askable = run.on_missing.incomplete, None
        if blocked.any() and not estimating:
            askable = dict.fromkeys(judgment.questions, reached & ~blocked)
        if earlier := run.earlier(judgment, judged, reached, blocked, states) if run.earlier else {}:
            askable = {q: (askable[q] if askable else reached) & earlier[q].unanswered for q in earlier}
        rows = _ReachedRows(judgment, states, None if reached.all() else reached, path_p, run)
        kept = {"keep_distribution": keep_distribution, "with_lead": run.with_lead}
        first = self.resolver(judgment, escalation=None, **kept)
        decisions = rows.decide(first, askable)
        for model in dict.fromkeys(each.escalate for each in judgment.questions.values() if each.escalate):
            second = self.resolver(judgment, escalation=model, **kept)
            decisions |= rows.escalate(decisions, second, trust_second=not first.engine.remote)
        if judgment.calibration:
            # This comes after escalation, so that calibrating never changes what is asked here.
            decisions = corrected(decisions, judgment.calibration, row_numbers(states, reached), path_p)
        for name, standing in earlier.items():
            decisions[name] = decisions[name].overridden(~standing.unanswered, standing)
        if blocked.any() and estimating:
            run.on_missing.note_upper_bound(judgment.name, judgment.spec.model)
        elif blocked.any():
            for each in decisions.values():
                each.errors |= dict.fromkeys(np.flatnonzero(blocked).tolist(), _UPSTREAM_FAILED)
        outcome = JudgmentOutcome(reached, blocked, decisions, states)
        if run.on_error == "fail":
            _raise_failures(judgment, judged, outcome, run)
        return outcome

    def _select(self, judgment: Judgment, judged: JudgedBatch) -> tuple[Mask, Mask]:
        reached, blocked = judged.has_input, np.zeros(judged.size, np.bool_)
        if judgment.upstream:
            above = judged.outcomes[judgment.upstream[0].name]
            reached, blocked = above.reached, above.blocked
            for name in (*judgment.spec.state_columns, *(judgment.where.columns if judgment.where else ())):
                if column := judgment.inherited_columns.get(name):
                    decisions = judged.outcomes[column.judgment].decisions
                    for question in column.questions:
                        blocked = blocked | (reached & decisions[question.name].unanswered)
        if judgment.where:
            reached = reached & (self._conditions.holds(judgment, judged) | blocked)
        return reached, blocked

    def _merge(
        self, judgment: Judgment, judged: JudgedBatch, _: Run, keep_distribution: bool
    ) -> JudgmentOutcome:
        [question] = judgment.questions.values()
        merged = undecided(question, judged.size, keep_distribution=keep_distribution)
        reached, settled = np.zeros((2, judged.size), np.bool_)
        branch = np.zeros(judged.size, np.int32)
        for position, name in enumerate(judgment.spec.union):
            outcome = judged.outcomes[name]
            if (twice := np.flatnonzero(settled & outcome.reached & ~outcome.blocked)).size:
                named = _name_row(judgment.upstream[position], judged, int(twice[0]))
                raise RowError(
                    f"{judgment.name}: {named} reaches both "
                    f"{judgment.spec.union[branch[twice[0]]]} and {name}. Their answers are saved. "
                    "Change the branches' `where` so that they do not overlap."
                )
            taken = outcome.reached & ~settled
            merged = merged.overridden(taken, outcome.decisions[question.name])
            branch[taken] = position
            reached, settled = reached | taken, settled | (taken & ~outcome.blocked)
        return JudgmentOutcome(reached, reached & ~settled, {question.name: merged}, branch=branch)


class _ReachedRows:
    """One judgment's reached rows. Their decisions are spread back over the whole batch."""

    def __init__(
        self, judgment: Judgment, states: States, reached: Mask | None, path_p: Values | None, run: Run
    ) -> None:
        self._judgment, self._states, self._path_p, self._run = judgment, states, path_p, run
        self._reached = reached

    def decide(self, resolver: Resolver, only: Mapping[str, Mask] | None) -> dict[str, Decisions]:
        reached, path_p, keep = self._reached, self._path_p, resolver.keep_distribution
        limited = only if only is None or reached is None else {name: only[name][reached] for name in only}
        decisions = {}
        for name, (values, errors) in resolver.resolve(self._states, self._run, limited).items():
            if reached is not None:
                values, compact = np.full((len(reached), values.shape[1]), np.nan), values
                values[reached] = compact
                places = np.flatnonzero(reached)
                errors = {int(places[row]): reason for row, reason in errors.items()}
            if only is not None:
                values = np.where(only[name][:, None], values, np.nan)
            question, model = self._judgment.questions[name], resolver.engine.model
            decisions[name] = decide(question, model, values, errors, keep_distribution=keep, path_p=path_p)
        return decisions

    def escalate(
        self, first: Mapping[str, Decisions], resolver: Resolver, *, trust_second: bool
    ) -> dict[str, Decisions]:
        """Ask again where the first engine is unsure.

        With `below`, the second answer always wins. Without, it wins if it meets `act`, or if it is trusted.
        """
        questions = [first[name].question for name in resolver.keys]
        unsure = {each.name: self._unsure(first[each.name], trust_second) for each in questions}
        if together := [each.name for each in questions if each.together]:
            sent = np.logical_or.reduce([unsure[name] for name in together])
            unsure |= {name: sent & ~first[name].unanswered for name in together}
        promised = [each.name for each in questions if each.agreement]
        if promised and resolver.engine.stored and not self._run.as_new_rows:
            stored = self._stored(resolver)
            unsure |= {name: unsure[name] | (stored[name] & ~first[name].unanswered) for name in promised}
        if not any(rows.any() for rows in unsure.values()):
            return {}
        escalated = {}
        for name, second in self.decide(resolver, unsure).items():
            wins = bool(trust_second or second.question.below) | (second.route == _ACT) | second.unanswered
            escalated[name] = first[name].overridden(unsure[name] & wins, second)
        return escalated

    def _unsure(self, first: Decisions, trust_second: bool) -> Mask:
        if first.unsure is not None:
            return first.unsure
        rows: Mask = (first.route != _ACT) & ~first.unanswered
        if self._path_p is not None and not trust_second:
            # Where the chain alone keeps p under `act`, a second answer could not stand.
            rows &= self._path_p.round(DECIMALS) >= min(first.question.act or [0])
        return rows

    def _stored(self, resolver: Resolver) -> dict[str, Mask]:
        """By question name, the rows of the whole batch that the resolver's engine has answered already."""
        stored = resolver.stored(self._states.keys, self._run)
        if self._reached is not None:
            for name, compact in stored.items():
                stored[name] = np.zeros_like(self._reached)
                stored[name][self._reached] = compact
        return stored


def _state_recipe(judgment: Judgment) -> tuple[object, ...]:
    spec = judgment.spec
    return spec.state, spec.redact, spec.clip, *map(judgment.inherited_columns.get, spec.state_columns)


def _needing_distributions(project: Project) -> set[str]:
    """The judgments that must keep every label's probability, for a `chain` downstream or a calibration."""
    needing = {owner for each in project.judgments.values() for owner, _ in each.chained_answers}
    for judgment in reversed(list(project.judgments.values())):
        if judgment.name in needing:
            needing.update(judgment.spec.union)
        corrections = judgment.calibration.corrections if judgment.calibration else ()
        if any(
            q.type != "noul" and q.name == c.question
            for c in corrections
            for q in judgment.questions.values()
        ):
            needing.add(judgment.name)
    return needing


def _raise_failures(judgment: Judgment, judged: JudgedBatch, outcome: JudgmentOutcome, run: Run) -> None:
    failures = [(row, name, why) for name, d in outcome.decisions.items() for row, why in d.errors.items()]
    if not failures:
        return
    row, question, reason = min(failures)
    others = len({row for row, _, _ in failures}) - 1
    judged.outcomes[judgment.name] = outcome
    raise row_error(judgment.name, _name_row(judgment, judged, row), question, reason, others, run.tally)


def row_error(judgment: str, row: str, question: str, reason: str, others: int, tally: Tally) -> RowError:
    return RowError(
        f"{judgment}: {row} has no answer to {question}: {reason}. "
        + (f"{others:,} more rows of its batch failed. " if others else "")
        + f"{tally}. Run again to ask only for the rest, or set on_error to null to go past such rows."
    )


def _name_row(judgment: Judgment, judged: JudgedBatch, row: int) -> str:
    """By its key where the batch has it, and always by the start of its state as sent."""
    judgment = judged.asker(judgment, row)
    key = judged.inputs.get(judgment.key or ROW_NUMBER)
    shown = None if key is None else safe_excerpt(str(key[row]), 60, judgment.spec.redact)
    return name_state(judged.state(judgment, row), shown)


def name_state(state: State, key: str | None = None) -> str:
    values = [state] if isinstance(state, str) else list(state.values())
    text = " | ".join(safe_excerpt(value, 160 // len(values) + 20) for value in values)
    return f'the row "{text}"' if key is None else f'row {key} ("{text}")'
