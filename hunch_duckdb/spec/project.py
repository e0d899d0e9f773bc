"""Checked specs, linked into a graph."""

import os
import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from hunch_duckdb.errors import ArgumentError, Problem, SpecError, suggest
from hunch_duckdb.files import digest
from hunch_duckdb.spec.calibration import Calibration
from hunch_duckdb.spec.models import Baseline, Spec, Target
from hunch_duckdb.spec.questions import Question, multis_of
from hunch_duckdb.spec.rules import Rule
from hunch_duckdb.spec.yaml_text import Place

BRANCH = "_branch"
ROW_NUMBER = "_row"
"""Names the rows of a source that has no key."""
T = TypeVar("T")


@dataclass(frozen=True)
class AnswerColumn:
    """A flat column: one field of one answer, a multi's joined options, or a union's branch."""

    judgment: str
    questions: tuple[Question, ...]
    field: str


@dataclass(frozen=True, eq=False)
class Judgment:
    spec: Spec
    base: Path
    """The folder that the spec's paths are relative to."""
    file: Path | None
    questions: Mapping[str, Question]
    upstream: tuple["Judgment", ...]
    """The judgment that `ref` names, or a union's branches."""
    calibration: Calibration | None = None

    @property
    def name(self) -> str:
        return self.spec.judgment

    @property
    def label(self) -> str:
        """Names it in messages: by its file, if it has one."""
        return os.path.relpath(self.file) if self.file else self.name

    @property
    def command_path(self) -> str:
        """The PATH that a suggested command should be given: its file, or its folder if it reads another."""
        if self.file is None:
            return "PATH"
        return shlex.quote(os.path.relpath(self.file.parent if self.upstream else self.file))

    @property
    def root(self) -> "Judgment":
        """The judgment whose source gives this one's rows, key and weights."""
        return self.upstream[0].root if self.upstream else self

    @property
    def key(self) -> str | None:
        return self.spec.key or (self.upstream[0].key if self.upstream else None)

    @property
    def may_be_stale(self) -> bool:
        """Whether `hunch run` may give its answers to an earlier wording."""
        if self.spec.union:
            return any(branch.may_be_stale for branch in self.upstream)
        return self.spec.on_change == "new_rows_only"

    @cached_property
    def models(self) -> list[str]:
        """The judgment's model, then those that it escalates to. A union has none."""
        named = (self.spec.model, *(question.escalate for question in self.questions.values()))
        return [] if self.spec.union else list(dict.fromkeys(filter(None, named)))

    def questions_for(self, model: str) -> list[Question]:
        asked = self.questions.values() if model in self.models else ()
        return [question for question in asked if model in (self.spec.model, question.escalate)]

    def place_of(self, model: str) -> Place:
        """Where the spec names one of its models."""
        if model == self.spec.model:
            return ("model",)
        first = self.questions_for(model)[0]
        return ("questions", first.multi or first.name, "escalate", "model")

    @cached_property
    def multis(self) -> dict[str, tuple[Question, ...]]:
        return multis_of(self.questions.values())

    @cached_property
    def own_columns(self) -> dict[str, AnswerColumn]:
        columns = {name: AnswerColumn(self.name, each, "options") for name, each in self.multis.items()}
        for question in self.questions.values():
            for name, field in question.flat_columns.items():
                columns[name] = AnswerColumn(self.name, (question,), field)
        return columns | ({BRANCH: AnswerColumn(self.name, (), "branch")} if self.spec.union else {})

    @cached_property
    def inherited_columns(self) -> dict[str, AnswerColumn]:
        """The upstream answers in this judgment's rows. A union has those that all its branches share."""
        seen = [upstream.answer_columns for upstream in self.upstream]
        first = seen[0] if seen else {}
        return {name: column for name, column in first.items() if all(s.get(name) == column for s in seen)}

    @cached_property
    def answer_columns(self) -> dict[str, AnswerColumn]:
        return self.inherited_columns | self.own_columns

    @cached_property
    def where(self) -> Rule | None:
        return compile_rule(self.spec.where, self.inherited_columns) if self.spec.where else None

    @cached_property
    def chained_hops(self) -> tuple["Judgment", ...]:
        """This judgment and those straight above it whose rules count towards its p."""
        return (self, *self.upstream[0].chained_hops) if self.spec.chain and self.upstream else ()

    @cached_property
    def chained_answers(self) -> dict[tuple[str, str], Question]:
        """The answers that the chained rules read, by judgment and question. Each label of each is tried."""
        answers: dict[tuple[str, str], Question] = {}
        for hop, rule in ((hop, hop.where) for hop in self.chained_hops if hop.where):
            for name in rule.columns:
                if (column := hop.inherited_columns.get(name)) and column.field in ("label", "options"):
                    tested = rule.options_tested.get(name)
                    read = [each for each in column.questions if tested is None or each.option in tested]
                    answers |= {(column.judgment, each.name): each for each in read or column.questions[:1]}
        return answers

    @cached_property
    def metrics(self) -> dict[str, Rule]:
        return {name: compile_rule(m.rule, self.answer_columns) for name, m in self.spec.metrics.items()}

    @cached_property
    def baselines(self) -> dict[str, Baseline]:
        """By question. Each has a `rule`, or a `match` and its `columns`."""
        baselines = {}
        for name, question in self.spec.questions.items():
            if isinstance(given := question.baseline, str):
                baselines[name] = Baseline(rule=given)
            elif given:
                columns = given.columns or (self.spec.state_columns if given.match else ())
                baselines[name] = given.model_copy(update={"columns": columns})
        return baselines

    @cached_property
    def lineage(self) -> tuple["Judgment", ...]:
        """Every upstream judgment, then this one."""
        return (*dict.fromkeys(each for parent in self.upstream for each in parent.lineage), self)

    @cached_property
    def version(self) -> str:
        """This changes with anything that can change an answer or its route, here or upstream."""
        settings = {"model", "state", "redact", "clip", "where", "chain"}
        deciding = self.spec.model_dump(mode="json", include=settings)
        questions = [
            (q.name, q.prompt.wire, q.act, q.escalate)
            + ((q.below, q.together, bool(q.agreement)) if q.below else ())
            for q in self.questions.values()
        ]
        calibration = [self.calibration.model_dump()] if self.calibration else []
        return digest([deciding, questions, [parent.version for parent in self.upstream], *calibration])


def compile_rule(text: str, answers: Mapping[str, AnswerColumn]) -> Rule:
    types = {name: "multi" if c.field == "options" else c.field for name, c in answers.items()}
    types |= {name: c.questions[0].type for name, c in answers.items() if c.field == "label"}
    return Rule(text, types)


@dataclass(frozen=True, eq=False)
class Project:
    name: str
    judgments: Mapping[str, Judgment]
    """Upstream first; otherwise in order of file name."""
    base: Path
    nested: bool
    """Whether results are keyed by judgment. If not, they are the last judgment's."""
    target_name: str | None = None
    """The chosen target. Its engines are already in the judgments' specs."""
    target_names: tuple[str, ...] = ()
    """The targets that any of the specs has."""

    @cached_property
    def target(self) -> Target:
        """The chosen target's settings. `model` is set only if every judgment has the same one there."""
        settings: dict[str, Any] = {}
        models, name = set(), self.target_name
        for judgment in self.judgments.values():
            given = judgment.spec.targets.get(name or "", Target()).model_dump(exclude_none=True)
            model = given.pop("model", None)
            models |= set() if judgment.spec.union else {model}
            # Judgments that run together share their rows, store and cap.
            for key, value in given.items():
                if settings.setdefault(key, value) != value:
                    message = "differs from that of a spec which runs with this one. Make them the same."
                    raise SpecError([Problem(judgment.label, None, f"targets.{name}.{key}: {message}")])
        return Target(model=models.pop() if len(models) == 1 else None, **settings)

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """The input columns that the project reads: state columns in order, then where-columns as written."""
        every = self.judgments.values()
        reads = [(each, each.spec.state_columns) for each in every]
        reads += [(each, each.where.columns) for each in every if each.where]
        names = (name for each, names in reads for name in names if name not in each.inherited_columns)
        return tuple(dict.fromkeys(names))

    @property
    def last(self) -> Judgment:
        return next(reversed(list(self.judgments.values())))

    @property
    def redact(self) -> list[str]:
        """Every judgment's redaction rules, which all apply to a key that is shown."""
        return [rule for each in self.judgments.values() for rule in each.spec.redact]

    def has_in_state(self, column: str) -> bool:
        return any(column in each.spec.state_columns for each in self.judgments.values())

    def shaped(self, of: Callable[[Judgment], T], nest: Callable[[dict[str, T]], T]) -> T:
        """A result in the project's shape, from each judgment's own."""
        return nest({name: of(j) for name, j in self.judgments.items()}) if self.nested else of(self.last)

    def calibrated(self, calibrations: Mapping[str, Calibration]) -> "Project":
        """The same judgments with these calibrations, by name, and no others."""
        judgments: dict[str, Judgment] = {}
        for name, each in self.judgments.items():
            upstream = tuple(judgments[parent.name] for parent in each.upstream)
            judgments[name] = replace(each, upstream=upstream, calibration=calibrations.get(name))
        return replace(self, judgments=judgments)

    def only(self, name: str) -> "Project":
        """One judgment, with whatever it needs upstream."""
        if name not in self.judgments:
            raise ArgumentError(f"There is no judgment named {name!r}. {suggest(name, self.judgments)}")
        needed = self.judgments[name].lineage
        kept = {each: judgment for each, judgment in self.judgments.items() if judgment in needed}
        return replace(self, name=name, judgments=kept, nested=False)
