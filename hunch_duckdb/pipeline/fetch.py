"""Getting missing answers into the store. The caller's thread waits here, and watches for Ctrl-C."""

import time
from collections.abc import Sequence
from concurrent.futures import wait
from contextlib import nullcontext
from typing import TYPE_CHECKING

import numpy as np

from hunch_duckdb.compat import ctrl_c
from hunch_duckdb.engines.plugin import Plugin
from hunch_duckdb.engines.protocol import LocalEngine
from hunch_duckdb.engines.remote import RemoteEngine
from hunch_duckdb.errors import BudgetError, EngineError, StoppedError, StoreError
from hunch_duckdb.pipeline.pacing import pieces
from hunch_duckdb.pipeline.state import States
from hunch_duckdb.process import between_forks
from hunch_duckdb.remote.request import PendingRequest
from hunch_duckdb.store.claims import Claim, claim, claim_name
from hunch_duckdb.store.journal import Account, answer_line

if TYPE_CHECKING:
    from hunch_duckdb.pipeline.resolver import Resolver
    from hunch_duckdb.pipeline.run import Run

_POLL_SECONDS = 0.05
_CLAIM_ROWS = 4096
_FAILED_ROWS_WORTH_FINISHING = 20


def fetch(resolver: "Resolver", states: States, requests: list[PendingRequest], run: "Run") -> None:
    """Afterwards each answer is stored or in `run.failed`, unless failures cut the batch short."""
    resolver.store().create()
    batch, engine = _Batch(resolver, states, run), resolver.engine
    shared = resolver.store().shared
    try:
        if shared and engine.remote:
            shared.require_writable()
        with ctrl_c.get().watching() if run.stops_on_ctrl_c else nullcontext():
            if engine.remote:
                batch.claim_and_send(engine, requests)
            else:
                missing = states.table.take([each.row for each in requests])
                for piece in pieces(missing, run, f"{resolver.judgment}: {engine.model}"):
                    batch.compute(engine, [requests[position] for position in piece])
    except (BudgetError, EngineError, StoppedError, StoreError, KeyboardInterrupt) as error:
        raise run.tally.added_to(error, resolver.judgment) from error
    finally:
        if shared and (run.tally.saved or run.tally.charges.requests):
            shared.push_soon()


class _Batch:
    def __init__(self, resolver: "Resolver", states: States, run: "Run") -> None:
        self._resolver, self._store, self._states, self._run = resolver, resolver.store(), states, run

    def compute(self, engine: LocalEngine, requests: Sequence[PendingRequest]) -> None:
        between_forks.pause()
        self._check_in()
        prompts = {key: each.prompt for request in requests for key, each in request.questions.items()}
        computed = engine.answer(
            self._states.table.take([each.row for each in requests]), [*prompts.values()]
        )
        answers = {key: values.round(6).tolist() for key, values in zip(prompts, computed, strict=True)}
        lines = (
            answer_line(engine.model, request.key, {key: answers[key][n] for key in request.questions})
            for n, request in enumerate(requests)
        )
        self._store.writer.append("".join(lines))
        self._run.tally.add(saved=sum(len(request.questions) for request in requests))

    def claim_and_send(self, engine: RemoteEngine, requests: list[PendingRequest]) -> None:
        """Sends what no other thread or process is sending, and waits for the rest."""
        while requests:
            self._check_in()
            now, later = requests[:_CLAIM_ROWS], requests[_CLAIM_ROWS:]
            names = {claim_name(key, request.key) for request in now for key in request.questions}
            with claim(self._store.database, names) as held:
                # Others store their answers before they release a claim, so this look cannot miss any.
                mine, theirs = _partition(self._still_missing(now), held)
                if mine:
                    self._send(engine, mine, held)
            if mine and self._run.on_error == "fail" and self._run.failed and self._still_missing(mine):
                return
            if theirs and not mine:
                time.sleep(_POLL_SECONDS)
            requests = later + theirs

    def _presses(self) -> int:
        return ctrl_c.get().presses() if self._run.stops_on_ctrl_c else 0

    def _check_in(self) -> None:
        if self._presses():
            raise StoppedError("Stopped by Ctrl-C.")
        if self._run.cancelled():
            raise StoppedError("The work was cancelled.")
        self._run.on_progress(self._resolver.judgment, self._run.tally)
        if self._store.shared and self._run.tally.saved:
            self._store.shared.push_soon()

    def _still_missing(self, requests: Sequence[PendingRequest]) -> list[PendingRequest]:
        found = self._resolver.reader.find(self._states.keys.take([request.row for request in requests]))
        absent, failed = {key: np.isnan(each[:, 0]).tolist() for key, each in found.items()}, self._run.failed
        remaining = (
            request.only(
                {key for key in request.questions if absent[key][n] and (key, request.key) not in failed}
            )
            for n, request in enumerate(requests)
        )
        return [request for request in remaining if request.questions]

    def _send(self, engine: RemoteEngine, requests: Sequence[PendingRequest], held: Claim) -> None:
        # The HTTP stack takes longer to import than most stored queries take to run.
        from hunch_duckdb.remote.plugin_sender import PluginSender
        from hunch_duckdb.remote.sender import Sender

        run, writer = self._run, self._store.writer
        account = Account(run.id, run.node, self._resolver.judgment, engine.model)
        most_failures = _FAILED_ROWS_WORTH_FINISHING if run.on_error == "fail" else None
        kind = PluginSender if isinstance(engine, Plugin) else Sender
        sender = kind(engine, writer, account, run.budgets, run.tally, run.fail, most_failures)
        parts = [part for request in requests for part in request.split(engine.max_questions)]
        done = sender.start(parts, run.concurrency)
        try:
            while wait([done], _POLL_SECONDS).not_done:
                held.keep_alive()
                self._check_in()
        except BaseException:
            sender.cancel()
            # Requests in flight are paid for, so they are worth waiting for until a second Ctrl-C.
            while wait([done], _POLL_SECONDS).not_done and self._presses() < 2:
                held.keep_alive()
            raise
        done.result()
        writer.sync()


def _partition(
    requests: Sequence[PendingRequest], held: Claim
) -> tuple[list[PendingRequest], list[PendingRequest]]:
    """The requests that this thread may send, and those that someone else is sending."""
    mine, theirs = [], []
    for request in requests:
        claimed = {key for key in request.questions if claim_name(key, request.key) in held.names}
        mine += [request.only(claimed)] if claimed else []
        theirs += [request.only(others)] if (others := request.questions.keys() - claimed) else []
    return mine, theirs
