"""One judgment's questions on one engine: stored answers are found, and the rest are got once."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from hunch_duckdb.engines.protocol import LocalEngine
from hunch_duckdb.engines.registry import Engine
from hunch_duckdb.engines.remote import RemoteEngine
from hunch_duckdb.errors import BudgetError
from hunch_duckdb.judging.asking import Asking
from hunch_duckdb.judging.decisions import summarize
from hunch_duckdb.judging.keys import question_key
from hunch_duckdb.judging.needs import Mask, Need, distinct_needs
from hunch_duckdb.judging.run import Preview, Run
from hunch_duckdb.judging.state import States
from hunch_duckdb.spec.project import Judgment
from hunch_duckdb.spec.questions import Ask
from hunch_duckdb.store.index import Values
from hunch_duckdb.store.reader import Wanted
from hunch_duckdb.store.store import Store


class Found(NamedTuple):
    values: Values
    errors: dict[int, str]


class Answerer:
    def __init__(
        self, judgment: Judgment, asks: Sequence[Ask], engine: Engine, store: Store, *, whole: bool
    ) -> None:
        """With `whole`, answers come as distributions; otherwise as their summaries."""
        self.engine, self.whole = engine, whole
        self._judgment, self._store = judgment.name, store
        self.keys = {ask.name: question_key(engine.identity, judgment.spec.state, ask.prompt) for ask in asks}
        self.asks = {self.keys[ask.name]: ask for ask in reversed(asks)}
        self._wanted = {
            key: Wanted(ask.prompt.width, np.asarray if whole else partial(summarize, ask.prompt))
            for key, ask in self.asks.items()
        }
        self._reader = store.reader(self._wanted, whole=whole)

    def answer(self, states: States, run: Run, only: Mapping[str, Mask] | None = None) -> dict[str, Found]:
        """By question name, a row for each state. `only` limits each question to some of the rows."""
        if isinstance(self.engine, LocalEngine) and not self.engine.stored:
            return self._computed(self.engine, states, run)
        found = run.given.find(self._wanted, states.keys) if run.given else self._reader.known(states.keys)
        if (missing := self._missing(found, only)) and not run.given:
            found = self._reader.find(states.keys)
            missing = self._missing(found, only)
        if run.preview:
            self._count_stored(run.preview, found, only)
        if missing and self._get(distinct_needs(states, self.asks, missing), states, run):
            found = self._reader.find(states.keys)
            missing = self._missing(found, only)
        errors = {key: _reasons(key, rows, states, run) for key, rows in missing.items()}
        return {name: Found(found[key], errors.get(key, {})) for name, key in self.keys.items()}

    def _computed(self, engine: LocalEngine, states: States, run: Run) -> dict[str, Found]:
        if run.preview:
            run.preview.add(self._judgment, engine.model, rows=len(states))
        answers = engine.answer(states.table, [ask.prompt for ask in self.asks.values()])
        found = {key: self._wanted[key].reduce(each) for key, each in zip(self.asks, answers, strict=True)}
        return {name: Found(found[key], {}) for name, key in self.keys.items()}

    def _missing(self, found: Mapping[str, Values], only: Mapping[str, Mask] | None) -> dict[str, Mask]:
        missing: dict[str, Mask] = {}
        for name, key in self.keys.items():
            rows = np.isnan(found[key][:, 0])
            if only is not None:
                rows &= only[name]
            if rows.any():
                missing[key] = rows | missing.get(key, False)
        return missing

    def _get(self, needs: list[Need], states: States, run: Run) -> bool:
        """Get, or under a preview count, what is missing. Says whether anything may have been saved."""
        engine = self.engine
        untried = (
            need.only({q for q in need.questions if (q, need.key) not in run.failed}) for need in needs
        )
        needs = [need for need in untried if need.questions] if run.failed else needs
        if run.given:
            run.given.lacks(self._judgment, engine.model, needs)
            return False
        if isinstance(engine, RemoteEngine):
            fitting = _within_limit(engine, needs, run)
            if len(fitting) < len(needs) and run.on_error == "fail":
                return False
            needs = fitting
        if not needs:
            return False
        if run.preview and not (run.preview.compute_local and isinstance(engine, LocalEngine)):
            self._quote(run.preview, needs)
            return False
        if run.refusal and isinstance(engine, RemoteEngine):
            raise BudgetError(
                f"{self._judgment} needs answers that are not stored; nothing asked. {run.refusal}"
            )
        Asking(self._judgment, self._store, self._reader, run).get(engine, states, needs)
        return True

    def _count_stored(
        self, preview: Preview, found: Mapping[str, Values], only: Mapping[str, Mask] | None
    ) -> None:
        present = {name: ~np.isnan(found[key][:, 0]) for name, key in self.keys.items()}
        stored = sum(
            int((rows if only is None else rows & only[name]).sum()) for name, rows in present.items()
        )
        rows = (
            len(next(iter(present.values())))
            if only is None
            else np.logical_or.reduce([*only.values()]).sum()
        )
        preview.add(self._judgment, self.engine.model, rows=int(rows), stored=stored)

    def _quote(self, preview: Preview, needs: Sequence[Need]) -> None:
        engine, quote = self.engine, preview.add(self._judgment, self.engine.model)
        with preview.lock:
            preview.incomplete = True
            for need in needs:
                need.questions = {q: ask for q, ask in need.questions.items() if preview.is_new(q, need.key)}
                quote.to_ask += len(need.questions)
                if isinstance(engine, LocalEngine):
                    wires = {name: prompt.wire for name, prompt in need.prompts.items()}
                    quote.first_request = quote.first_request or {"state": need.state, "questions": wires}
                    continue
                for request in need.split(engine.max_questions) if need.questions else ():
                    quote.requests += 1
                    quote.first_request = quote.first_request or engine.body(request.state, request.prompts)
                    tokens = engine.likely_tokens(request.state, request.prompts)
                    price = engine.price
                    quote.dollars = None if price is None else (quote.dollars or 0) + price.of(tokens, 1)


def _within_limit(engine: RemoteEngine, needs: Sequence[Need], run: Run) -> list[Need]:
    fitting = []
    for need in needs:
        if reason := engine.too_long(need.state, need.prompts):
            for question in need.questions:
                run.fail(question, need.key, reason)
        else:
            fitting.append(need)
    return fitting


def _reasons(question: str, missing: Mask, states: States, run: Run) -> dict[int, str]:
    rows = np.flatnonzero(missing)
    keyed = zip(rows.tolist(), states.key_tuples(rows), strict=True)
    reasons = {row: run.failed.get((question, key)) for row, key in keyed}
    return {row: reason for row, reason in reasons.items() if reason}
