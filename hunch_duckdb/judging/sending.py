"""Buying answers: each attempt is paced, reserved, journaled, sent, settled and validated."""

import asyncio
import math
import random
import time
from collections.abc import Coroutine, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from hunch_duckdb.engines.protocol import State
from hunch_duckdb.engines.quotes import without_quotes
from hunch_duckdb.engines.remote import BadAnswerError, RemoteEngine, Usage
from hunch_duckdb.errors import EngineError, HunchError
from hunch_duckdb.judging.billing import Request, enforceable_price, reserve_in_all
from hunch_duckdb.judging.needs import Need
from hunch_duckdb.judging.run import Run
from hunch_duckdb.judging.state import safe_excerpt
from hunch_duckdb.judging.transport import Lane, Reply, Transport, Verdict
from hunch_duckdb.store.journal import Account, Charge, answer_line, charge_line
from hunch_duckdb.store.writer import Writer

ATTEMPTS = 4
_REFUSALS = 16
_FAILED_ROWS_WORTH_FINISHING = 20
_LONGEST_PAUSE = 90.0
_POLL_SECONDS = 0.01
_SUSPECT_FAILURES = 12
"""After this many attempts in a row bring no answer, every row waits while a dummy row tests the service."""


async def _back_off(failures: int, reply: Reply) -> None:
    usual = 0.25 * 2**failures * random.uniform(0.75, 1)
    await asyncio.sleep(usual if reply.retry_after is None else min(reply.retry_after, _LONGEST_PAUSE))


class Sending:
    """One batch of requests. `stop`, and what `send` returns, run on the transport's thread."""

    def __init__(self, engine: RemoteEngine, writer: Writer, run: Run, judgment: str) -> None:
        self._engine, self._writer, self._run = engine, writer, run
        self._account = Account(run.id, run.node, judgment, engine.model)
        self._price = enforceable_price(engine, run.budgets)
        self._capped = any(budget.left < math.inf for budget in run.budgets)
        self._headers, self._secrets = engine.endpoint.credentials()
        self._tasks: set[asyncio.Task[None]] = set()
        self._in_flight: set[asyncio.Task[Any] | None] = set()
        self._checking = asyncio.Lock()
        self._failed_rows = self._failures_in_a_row = 0
        self._last_failure = Reply(Verdict.FLAKY, False)
        self._stopped = False
        self.error: Exception | None = None

    def send(self, transport: Transport, needs: Sequence[Need]) -> Coroutine[Any, Any, None]:
        # Read on the caller's thread, because waiting for the store would hold up everyone's requests.
        self._served = self._writer.served_versions(
            {question for need in needs for question in need.questions}
        )
        return self._send(transport, needs)

    async def _send(self, transport: Transport, needs: Sequence[Need]) -> None:
        self._meter = transport.meter(self._engine)
        self._spawn(self._feed(transport.lane(self._engine.endpoint.url, self._run.concurrency), needs))
        while self._tasks:
            await asyncio.wait(self._tasks)

    def stop(self, error: Exception | None = None) -> None:
        """Start nothing more. Requests in flight are paid for, so they finish and are saved."""
        self._stopped, self.error = True, self.error or error
        for task in self._tasks - self._in_flight:
            task.cancel()

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._finished)
        return task

    def _finished(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and isinstance(error := task.exception(), Exception):
            self.stop(error)

    async def _feed(self, lane: Lane, needs: Sequence[Need]) -> None:
        for need in needs:
            await self._wait_for_first_reply()
            await lane.pacer.enter()
            # A row keeps its place while it backs off, so an outage holds back the rows behind it.
            self._spawn(self._ask(lane, need)).add_done_callback(lambda _: lane.pacer.leave())
            if not self._meter.billing.known:
                await asyncio.sleep(0)  # Lets the row start, so that the next one sees it in flight.

    async def _ask(self, lane: Lane, need: Need) -> None:
        request = Request.of(self._engine, need)
        began = failed_at = time.monotonic()
        failures = refusals = 0
        while await self._may_go_on(lane, need) and (reply := await self._attempt(lane, need, request)):
            if reply.verdict is Verdict.OK:
                return self._keep(need, reply.body)
            reason = reply.reason
            self._engine.adapt(reason)
            if request != (request := Request.of(self._engine, need)):
                continue
            if reply.verdict is Verdict.BAD_ROW or (
                reply.verdict is Verdict.FORBIDDEN and await self._is_up(lane, need, since=time.monotonic())
            ):
                return self._fail(need, dict.fromkeys(need.questions, reason))
            if reply.verdict in (Verdict.FATAL, Verdict.FORBIDDEN):
                advice = f"Check the model, {self._engine.endpoint.key_variable} and the account."
                return self.stop(self._outage(reason, advice))
            if lane.pacer.succeeded_at > began:
                began, refusals = time.monotonic(), 0
            waited = time.monotonic() - began if refusals else 0
            if waited > _LONGEST_PAUSE or refusals == _REFUSALS:
                return self.stop(self._outage(reason, "Try again later."))
            if reply.verdict is Verdict.SLOW_DOWN:
                refusals += 1
                continue
            if (failures := failures + 1) == ATTEMPTS:
                if reply.verdict is Verdict.UNREACHABLE or not await self._is_up(lane, need, since=failed_at):
                    return self.stop(self._outage(reason, "Check that the service is up."))
                return self._fail(need, dict.fromkeys(need.questions, reason))
            failed_at = time.monotonic()
            await _back_off(failures, reply)
        return None

    async def _may_go_on(self, lane: Lane, need: Need) -> bool:
        if self._failures_in_a_row >= _SUSPECT_FAILURES:
            async with self._checking:
                for tries in range(ATTEMPTS):
                    if self._failures_in_a_row < _SUSPECT_FAILURES or self._stopped:
                        break
                    if tries:
                        await _back_off(tries, self._last_failure)
                    await self._ask_dummy(lane, need)
                if self._failures_in_a_row >= _SUSPECT_FAILURES and not self._stopped:
                    reason = self._last_failure.reason
                    self.stop(self._outage(reason, "Check the service, the model and the account."))
        return not self._stopped

    async def _ask_dummy(self, lane: Lane, need: Need) -> None:
        state = "ok" if isinstance(need.state, str) else dict.fromkeys(need.state, "ok")
        dummy = replace(need, state=state)
        for _ in range(_REFUSALS):
            reply = await self._attempt(lane, dummy, Request.of(self._engine, dummy))
            if not reply or reply.verdict is not Verdict.SLOW_DOWN:
                break
        if reply and reply.verdict is Verdict.OK:
            self._engine.served_version(reply.body, self._served)
            self._read(need, reply.body)

    async def _is_up(self, lane: Lane, need: Need, since: float) -> bool:
        """Tells a row that breaks the service from a broken service, if need be with a dummy row."""
        async with self._checking:
            if lane.pacer.succeeded_at < since:
                await self._ask_dummy(lane, need)
            return lane.pacer.succeeded_at >= since

    async def _attempt(self, lane: Lane, need: Need, request: Request) -> Reply | None:
        """None once the sending has stopped."""
        if self._stopped:
            return None
        worst, charge = await self._reserve(lane, request), Charge()
        self._meter.in_flight += 1
        self._in_flight.add(asyncio.current_task())
        try:
            # Written first, so that the ledger shows what a killed process may have spent.
            self._writer.append(charge_line(self._account, worst))
            charge, started = worst, lane.pacer.start()
            url, scrub = self._engine.endpoint.url + self._engine.path, partial(self._scrub, need.state)
            reply = await lane.post(url, self._headers, request.content, self._engine.reply_key, scrub)
            usage = self._engine.usage(reply.body)
            charge = self._charge(usage, worst) if reply.may_be_billed else Charge(requests=1)
            if usage or reply.verdict is Verdict.OK:
                self._meter.billing = self._meter.billing.after(request, usage, self._price)
        finally:
            self._meter.in_flight -= 1
            self._in_flight.discard(asyncio.current_task())
            self._run.tally.add(charge=charge)
            for budget in self._run.budgets:
                budget.settle(worst.dollars, charge.dollars)
        self._writer.append(charge_line(self._account, charge.plus(worst, -1)))
        if reply.verdict is Verdict.OK:
            lane.pacer.succeeded(started)
        elif (reply.retry_after or 0) > _LONGEST_PAUSE:
            advice = f"It asks for a wait of over {_LONGEST_PAUSE:g} seconds. Try again later."
            self.stop(self._outage(reply.reason, advice))
            return None
        elif reply.verdict is Verdict.SLOW_DOWN:
            lane.pacer.refused(started, reply.retry_after)
        elif reply.verdict is Verdict.STRAINED:
            lane.pacer.strained(started)
        if reply.verdict not in (Verdict.OK, Verdict.SLOW_DOWN):
            self._note_failure(reply)
        return reply

    def _note_failure(self, reply: Reply) -> None:
        self._failures_in_a_row, self._last_failure = self._failures_in_a_row + 1, reply

    def _awaits_first_reply(self) -> bool:
        """Under a cap, one request at a time is sent until a reply shows how the server bills."""
        return self._capped and not self._meter.billing.known and self._meter.in_flight > 0

    async def _wait_for_first_reply(self) -> None:
        while self._awaits_first_reply():
            await asyncio.sleep(_POLL_SECONDS)

    async def _reserve(self, lane: Lane, request: Request) -> Charge:
        """Wait for this request's turn, and for room under every cap. Returns the worst case reserved."""
        while True:
            await self._wait_for_first_reply()
            await lane.pacer.turn()
            if self._awaits_first_reply():
                continue
            worst = self._meter.billing.worst_case(request, self._price)
            if reserve_in_all(self._run.budgets, worst.dollars):
                return worst
            for budget in self._run.budgets:
                budget.require(worst.dollars)
            await asyncio.sleep(_POLL_SECONDS)

    def _charge(self, usage: Usage | None, worst: Charge) -> Charge:
        if usage is None:
            return worst
        written = worst.output_tokens if usage.output_tokens is None else usage.output_tokens
        priced = self._price.of(usage.input_tokens, written, usage.cache_writes)
        return Charge(1, usage.input_tokens, written, priced if usage.dollars is None else usage.dollars)

    def _read(self, need: Need, reply: Any) -> tuple[dict[str, list[float]], dict[str, str]]:
        """The good answers, and why each of the others is not."""
        answers, reasons = {}, {}
        for question, ask in need.questions.items():
            try:
                answers[question] = self._engine.read(reply, ask.name, ask.prompt)
            except BadAnswerError as error:
                reasons[question] = str(error)
        if answers:
            self._failures_in_a_row = 0
        else:
            self._note_failure(Reply(Verdict.BAD_ROW, True, min(reasons.values()), retry_after=0))
        return answers, reasons

    def _keep(self, need: Need, reply: Any) -> None:
        if not self._served and reply.get("model"):
            # Another batch may have saved the first answers since this one began.
            self._served = self._writer.served_versions(need.questions)
        served = self._engine.served_version(reply, self._served)
        answers, reasons = self._read(need, reply)
        if answers:
            self._served |= {served} if served else set()
            self._writer.append(answer_line(self._engine.model, need.key, answers, served))
            self._run.tally.add(saved=len(answers))
        if reasons:
            self._fail(need, reasons)

    def _fail(self, need: Need, reasons: dict[str, str]) -> None:
        for question, reason in reasons.items():
            self._run.fail(question, need.key, reason)
        self._failed_rows += 1
        if self._run.on_error == "fail" and self._failed_rows >= _FAILED_ROWS_WORTH_FINISHING:
            self.stop()

    def _outage(self, reason: str, advice: str) -> HunchError:
        return EngineError(
            f"{self._engine.model} at {self._engine.endpoint.url} is not answering: {reason}. {advice}"
        )

    def _scrub(self, state: State, text: str) -> str:
        """A server's words, without the key or the row."""
        for secret in self._secrets:
            text = text.replace(secret, "[key]")
        return text and safe_excerpt(without_quotes(text, state), 300)
