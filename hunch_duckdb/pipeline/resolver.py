"""One judgment's questions on one engine: looks up the stored answers, and hands on what is missing."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from hunch_duckdb.engines.registry import Engine
from hunch_duckdb.errors import StoreError
from hunch_duckdb.pipeline.decisions import Mask, summarize, summarize_with_lead
from hunch_duckdb.pipeline.keys import question_key
from hunch_duckdb.pipeline.run import Run
from hunch_duckdb.pipeline.state import States
from hunch_duckdb.remote.request import PendingRequest
from hunch_duckdb.spec.project import Judgment
from hunch_duckdb.spec.prompt import Prompt
from hunch_duckdb.spec.questions import Question
from hunch_duckdb.store.index import Keys, Values
from hunch_duckdb.store.journal import StateKey
from hunch_duckdb.store.reader import AnswerShape, Reader
from hunch_duckdb.store.store import Store

_MOST_FETCHES = 3


class Answers(NamedTuple):
    """One question's answers for a batch."""

    values: Values
    """NaN in the rows that have none."""
    errors: dict[int, str]
    """Why, for each row whose answer failed."""


class Resolver:
    def __init__(
        self,
        judgment: Judgment,
        questions: Sequence[Question],
        engine: Engine,
        store: Callable[[], Store],
        *,
        keep_distribution: bool,
        with_lead: bool = False,
    ) -> None:
        """Without `keep_distribution`, each answer is reduced to what a decision needs."""
        self.judgment, self.engine, self.store = judgment.name, engine, store
        self.keep_distribution = keep_distribution
        self._with_lead = with_lead and not keep_distribution and any(q.type == "choice" for q in questions)
        state = judgment.spec.state
        self.keys = {each.name: question_key(engine.identity, state, each.prompt) for each in questions}
        """Each question's key, by name. Questions with the same wording share one."""
        self.questions = {self.keys[each.name]: each for each in reversed(questions)}
        self._shapes = {key: self._shape(each.prompt) for key, each in self.questions.items()}

    def _shape(self, prompt: Prompt) -> AnswerShape:
        summary = partial(summarize_with_lead if self._with_lead else summarize, prompt)
        return AnswerShape(prompt.width, np.asarray if self.keep_distribution else summary)

    @cached_property
    def reader(self) -> Reader:
        form = "distribution" if self.keep_distribution else "lead" if self._with_lead else "summary"
        return self.store().reader(self._shapes, form=form)

    def resolve(self, states: States, run: Run, only: Mapping[str, Mask] | None = None) -> dict[str, Answers]:
        """By question name, an answer for each state. `only` limits each question to some of the rows."""
        found, missing = self._look_up(states, run, only)
        run.on_missing.note_lookup(self, {name: found[key] for name, key in self.keys.items()}, only)
        fetches = 0
        while missing and run.on_missing.handle(self, states, self._requests(states, missing, run), run):
            found, fetches = self.reader.find(states.keys), fetches + 1
            missing = self._missing(found, only)
            if run.on_error == "fail" and any(_reasons(key, missing[key], states, run) for key in missing):
                break
            # An answer can vanish after its fetch, if the store is pruned or replaced. It is then retried.
            if fetches == _MOST_FETCHES and missing and self._requests(states, missing, run):
                raise StoreError(
                    f"Answers saved to {self.store().path} cannot be read back. Is it being deleted?"
                )
        errors = {key: _reasons(key, rows, states, run) for key, rows in missing.items()}
        return {name: Answers(found[key], errors.get(key, {})) for name, key in self.keys.items()}

    def stored(self, keys: Keys, run: Run) -> dict[str, Mask]:
        """By question name, which states have an answer. Nothing is asked or counted."""
        if not run.lookup:
            self._pull()
        found = run.lookup.find(self._shapes, keys) if run.lookup else self.reader.find(keys)
        return {name: ~np.isnan(found[key][:, 0]) for name, key in self.keys.items()}

    def _look_up(
        self, states: States, run: Run, only: Mapping[str, Mask] | None
    ) -> tuple[dict[str, Values], dict[str, Mask]]:
        if not self.engine.remote and not self.engine.stored:
            answers = self.engine.answer(states.table, [each.prompt for each in self.questions.values()])
            computed = zip(self._shapes.items(), answers, strict=True)
            return {key: shape.reduce(values) for (key, shape), values in computed}, {}
        found = run.lookup.find(self._shapes, states.keys) if run.lookup else self.reader.known(states.keys)
        if (missing := self._missing(found, only)) and not run.lookup:
            # What is in memory was not enough, and other processes may have stored more.
            found = self.reader.find(states.keys)
            if (missing := self._missing(found, only)) and self._pull():
                found = self.reader.find(states.keys)
                missing = self._missing(found, only)
        return found, missing

    def _pull(self) -> bool:
        """Whether there is a shared store, whose answers are then in this one."""
        if shared := self.store().shared:
            shared.pull_if_due(paid=self.engine.remote)
        return bool(shared)

    def _missing(self, found: Mapping[str, Values], only: Mapping[str, Mask] | None) -> dict[str, Mask]:
        missing: dict[str, Mask] = {}
        for name, key in self.keys.items():
            rows = np.isnan(found[key][:, 0])
            if only is not None:
                rows &= only[name]
            if rows.any():
                missing[key] = rows | missing.get(key, False)
        return missing

    def _requests(self, states: States, missing: Mapping[str, Mask], run: Run) -> list[PendingRequest]:
        """One for each distinct state, without the answers that have already failed in this run."""
        rows = np.flatnonzero(np.logical_or.reduce(list(missing.values())))
        lacks = {key: mask[rows].tolist() for key, mask in missing.items()}
        requests: dict[StateKey, PendingRequest] = {}
        distinct = zip(rows.tolist(), states.key_tuples(rows), states.sent(rows), strict=True)
        for n, (row, state_key, state) in enumerate(distinct):
            requests.setdefault(state_key, PendingRequest(row, state_key, state, {})).questions |= {
                key: self.questions[key]
                for key in lacks
                if lacks[key][n] and (key, state_key) not in run.failed
            }
        return [request for request in requests.values() if request.questions]


def _reasons(key: str, missing: Mask, states: States, run: Run) -> dict[int, str]:
    rows = np.flatnonzero(missing)
    keyed = zip(rows.tolist(), states.key_tuples(rows), strict=True)
    return {row: reason for row, state_key in keyed if (reason := run.failed.get((key, state_key)))}
