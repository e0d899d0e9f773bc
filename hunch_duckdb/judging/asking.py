"""Getting missing answers into the store, on the caller's thread: claims, progress and Ctrl-C."""

import time
from collections.abc import Sequence
from concurrent.futures import wait
from contextlib import nullcontext

import numpy as np

from hunch_duckdb.engines.protocol import LocalEngine
from hunch_duckdb.engines.registry import Engine
from hunch_duckdb.engines.remote import RemoteEngine
from hunch_duckdb.errors import BudgetError, EngineError, StoppedError, StoreError
from hunch_duckdb.judging import limits
from hunch_duckdb.judging.needs import Need
from hunch_duckdb.judging.run import Run, Tally
from hunch_duckdb.judging.state import States
from hunch_duckdb.store.claims import Claim, claim, claim_name
from hunch_duckdb.store.journal import answer_line
from hunch_duckdb.store.reader import Reader
from hunch_duckdb.store.store import Store

_POLL_SECONDS = 0.05
_LOCAL_ROWS = 256
_CLAIM_ROWS = 4096


def with_tally(error: BaseException, judgment: str, tally: Tally) -> BaseException:
    kept = f"{tally}; running again asks only for the rest."
    return type(error)(f"{judgment}: {str(error) or 'Stopped by Ctrl-C.'} {kept}")


class Asking:
    def __init__(self, judgment: str, store: Store, reader: Reader, run: Run) -> None:
        self._judgment, self._store, self._reader, self._run = judgment, store, reader, run
        self._interrupts = limits.interrupts.get()

    def get(self, engine: Engine, states: States, needs: list[Need]) -> None:
        """Afterwards each need is stored or in `run.failed`, unless failures cut the batch short."""
        self._store.create()
        try:
            with self._interrupts.watching() if self._run.stops_on_interrupt else nullcontext():
                if isinstance(engine, LocalEngine):
                    for start in range(0, len(needs), _LOCAL_ROWS):
                        self._compute(engine, states, needs[start : start + _LOCAL_ROWS])
                else:
                    self._buy_all(engine, states, needs)
        except (BudgetError, EngineError, StoppedError, StoreError, KeyboardInterrupt) as error:
            raise with_tally(error, self._judgment, self._run.tally) from error

    def _presses(self) -> int:
        return self._interrupts.presses() if self._run.stops_on_interrupt else 0

    def _check_in(self) -> None:
        if self._presses():
            raise StoppedError("Stopped by Ctrl-C.")
        if self._run.cancelled():
            raise StoppedError("The work was cancelled.")
        self._run.on_progress(self._judgment, self._run.tally)

    def _compute(self, engine: LocalEngine, states: States, needs: Sequence[Need]) -> None:
        self._check_in()
        asks = {question: ask for need in needs for question, ask in need.questions.items()}
        rows = states.table.take([need.row for need in needs])
        computed = engine.answer(rows, [ask.prompt for ask in asks.values()])
        answers = {
            question: values.round(6).tolist() for question, values in zip(asks, computed, strict=True)
        }
        lines = (
            answer_line(engine.model, n.key, {q: answers[q][i] for q in n.questions})
            for i, n in enumerate(needs)
        )
        self._store.writer.append("".join(lines))
        self._run.tally.add(saved=sum(len(need.questions) for need in needs))

    def _buy_all(self, engine: RemoteEngine, states: States, needs: list[Need]) -> None:
        while needs:
            self._check_in()
            wave, later = needs[:_CLAIM_ROWS], needs[_CLAIM_ROWS:]
            names = {claim_name(question, need.key) for need in wave for question in need.questions}
            with claim(self._store.database, names) as held:
                # Others save before they let go, so whatever is still missing now is really missing.
                mine, theirs = _partition(self._still_missing(states, wave), held)
                if mine:
                    self._buy(engine, mine, held)
            if mine and self._still_missing(states, mine):
                if self._run.on_error == "fail" and self._run.failed:
                    return
                raise StoreError(
                    f"Answers saved to {self._store.path} cannot be read back. Is it being deleted?"
                )
            if theirs and not mine:
                time.sleep(_POLL_SECONDS)
            needs = later + theirs

    def _still_missing(self, states: States, needs: Sequence[Need]) -> list[Need]:
        found = self._reader.find(states.keys.take([need.row for need in needs]))
        absent = {question: np.isnan(values[:, 0]).tolist() for question, values in found.items()}
        remaining = (
            need.only({q for q in need.questions if absent[q][n] and (q, need.key) not in self._run.failed})
            for n, need in enumerate(needs)
        )
        return [need for need in remaining if need.questions]

    def _buy(self, engine: RemoteEngine, needs: Sequence[Need], held: Claim) -> None:
        from hunch_duckdb.judging.sending import Sending

        sending = Sending(engine, self._store.writer, self._run, self._judgment)
        transport = limits.transport.get()
        requests = [request for need in needs for request in need.split(engine.max_questions)]
        done = transport.submit(sending.send(transport, requests))
        try:
            while wait([done], _POLL_SECONDS).not_done:
                held.keep_alive()
                self._check_in()
        except BaseException:
            transport.loop.call_soon_threadsafe(sending.stop)
            # What is in flight is paid for, so it is worth waiting for, until a second Ctrl-C.
            while wait([done], _POLL_SECONDS).not_done and self._presses() < 2:
                held.keep_alive()
            raise
        done.result()
        if sending.error:
            raise sending.error
        self._store.writer.sync()


def _partition(needs: Sequence[Need], held: Claim) -> tuple[list[Need], list[Need]]:
    """The answers that this thread may buy, and those that someone else is buying."""
    mine, theirs = [], []
    for need in needs:
        claimed = {question for question in need.questions if claim_name(question, need.key) in held.names}
        mine += [need.only(claimed)] if claimed else []
        theirs += [need.only(need.questions.keys() - claimed)] if len(claimed) < len(need.questions) else []
    return mine, theirs
