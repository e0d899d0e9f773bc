"""Buying answers: each attempt is paced, reserved, journaled, sent, settled and validated."""

import asyncio
import random
import time
from collections.abc import Coroutine, Sequence
from typing import Any

from hunch_duckdb.engines.remote import BadAnswerError, RemoteEngine, encode
from hunch_duckdb.engines.settings import Price, price_variable
from hunch_duckdb.errors import BudgetError, EngineError, HunchError
from hunch_duckdb.judging.budget import Budget
from hunch_duckdb.judging.needs import Need
from hunch_duckdb.judging.run import Run
from hunch_duckdb.judging.state import safe_excerpt
from hunch_duckdb.judging.transport import Lane, Reply, Transport, Verdict
from hunch_duckdb.store.journal import Account, Charge, answer_line, charge_line
from hunch_duckdb.store.writer import Writer

_OVERHEAD_TOKENS = 275
ATTEMPTS = 4
_REFUSALS = 16
_FAILED_ROWS_WORTH_FINISHING = 20
_LONGEST_PAUSE = 90.0
_SUSPECT_FAILURES = 12
"""After this many attempts in a row bring no answer, every row waits while a dummy row tests the service."""


def worst_case(engine: RemoteEngine, content: bytes) -> Charge:
    """The most that one attempt at a request can cost."""
    tokens = (_OVERHEAD_TOKENS + len(content), engine.max_output_tokens)
    return Charge(1, *tokens, (engine.price or Price(0)).of(*tokens), unconfirmed=1)


def require_price(engine: RemoteEngine, budgets: Sequence[Budget]) -> None:
    for budget in budgets:
        if budget.needs_price and engine.price is None:
            raise BudgetError(
                f"The price of {engine.model} is unknown, so {budget.name} cannot be enforced; "
                f"nothing asked. Set {price_variable(engine.provider)} to its dollars per million tokens "
                "(0 if it is free)."
            )


async def _back_off(failures: int, reply: Reply) -> None:
    usual = 0.25 * 2**failures * random.uniform(0.75, 1)
    await asyncio.sleep(usual if reply.retry_after is None else min(reply.retry_after, _LONGEST_PAUSE))


class Sending:
    """One batch of requests. Apart from the constructor, everything runs on the transport's thread."""

    def __init__(self, engine: RemoteEngine, writer: Writer, run: Run, judgment: str) -> None:
        self._engine, self._writer, self._run = engine, writer, run
        self._account = Account(run.id, run.node, judgment, engine.model)
        self._price = engine.price or Price(0)
        require_price(engine, run.budgets)
        self._headers, self._secrets = engine.endpoint.credentials()
        self._tasks: set[asyncio.Task[None]] = set()
        self._in_flight: set[asyncio.Task[Any] | None] = set()
        self._checking = asyncio.Lock()
        self._failed_rows = self._failures_in_a_row = 0
        self._last_failure = Reply(Verdict.FLAKY, False)
        self._stopped = False
        self.error: Exception | None = None

    async def send(self, transport: Transport, needs: Sequence[Need]) -> None:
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
            await lane.pacer.enter()
            # A row keeps its place while it backs off, so an outage holds back the rows behind it.
            self._spawn(self._ask(lane, need)).add_done_callback(lambda _: lane.pacer.leave())

    async def _ask(self, lane: Lane, need: Need) -> None:
        content = encode(self._engine.body(need.state, need.prompts))
        began = failed_at = time.monotonic()
        failures = refusals = 0
        while await self._may_go_on(lane, need) and (reply := await self._attempt(lane, content)):
            if reply.verdict is Verdict.OK:
                return self._keep(need, reply.body)
            reason = self._scrub(reply.reason)
            self._engine.adapt(reason)
            if content != (content := encode(self._engine.body(need.state, need.prompts))):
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
            if max(reply.retry_after or 0, waited) > _LONGEST_PAUSE or refusals == _REFUSALS:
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
                    reason = self._scrub(self._last_failure.reason)
                    self.stop(self._outage(reason, "Check the service, the model and the account."))
        return not self._stopped

    async def _ask_dummy(self, lane: Lane, need: Need) -> None:
        dummy = "ok" if isinstance(need.state, str) else dict.fromkeys(need.state, "ok")
        for _ in range(_REFUSALS):
            reply = await self._attempt(lane, encode(self._engine.body(dummy, need.prompts)))
            if not reply or reply.verdict is not Verdict.SLOW_DOWN:
                break
        if reply and reply.verdict is Verdict.OK:
            self._read(need, reply.body)

    async def _is_up(self, lane: Lane, need: Need, since: float) -> bool:
        """Tells a row that breaks the service from a broken service, if need be with a dummy row."""
        async with self._checking:
            if lane.pacer.succeeded_at < since:
                await self._ask_dummy(lane, need)
            return lane.pacer.succeeded_at >= since

    async def _attempt(self, lane: Lane, content: bytes) -> Reply | None:
        """None once the sending has stopped."""
        if self._stopped:
            return None
        worst = worst_case(self._engine, content)
        await self._wait_for_room(lane, worst.dollars)
        # Written first, so that the ledger shows what a killed process may have spent.
        self._writer.append(charge_line(self._account, worst))
        for budget in self._run.budgets:
            budget.reserve(worst.dollars)
        charge, started = worst, lane.pacer.start()
        self._in_flight.add(asyncio.current_task())
        try:
            url = self._engine.endpoint.url + self._engine.path
            reply = await lane.post(url, self._headers, content, self._engine.reply_key)
            charge = self._charge(reply, worst)
        finally:
            self._in_flight.discard(asyncio.current_task())
            self._run.tally.add(charge=charge)
            for budget in self._run.budgets:
                budget.settle(worst.dollars, charge.dollars)
        self._writer.append(charge_line(self._account, charge.plus(worst, -1)))
        if reply.verdict is Verdict.OK:
            lane.pacer.succeeded(started)
        elif reply.verdict is Verdict.SLOW_DOWN and (reply.retry_after or 0) <= _LONGEST_PAUSE:
            lane.pacer.refused(started, reply.retry_after)
        elif reply.verdict is Verdict.STRAINED:
            lane.pacer.strained(started)
        if reply.verdict not in (Verdict.OK, Verdict.SLOW_DOWN):
            self._note_failure(reply)
        return reply

    def _note_failure(self, reply: Reply) -> None:
        self._failures_in_a_row, self._last_failure = self._failures_in_a_row + 1, reply

    async def _wait_for_room(self, lane: Lane, dollars: float) -> None:
        while True:
            for budget in self._run.budgets:
                budget.require(dollars)
            await lane.pacer.turn()
            if all(budget.covers(dollars) for budget in self._run.budgets):
                return
            await asyncio.sleep(0.01)

    def _charge(self, reply: Reply, worst: Charge) -> Charge:
        if not reply.may_be_billed:
            return Charge(requests=1)
        if (usage := self._engine.usage(reply.body)) is None:
            return worst
        tokens = (usage.input_tokens, usage.output_tokens)
        return Charge(1, *tokens, self._price.of(*tokens) if usage.dollars is None else usage.dollars)

    def _read(self, need: Need, reply: Any) -> tuple[dict[str, list[float]], dict[str, str]]:
        """The good answers, and why each of the others is not."""
        self._engine.check_model(reply)
        answers, reasons = {}, {}
        for question, ask in need.questions.items():
            try:
                answers[question] = self._engine.read(reply, ask.name, ask.prompt)
            except BadAnswerError as error:
                reasons[question] = self._scrub(str(error))
        if answers:
            self._failures_in_a_row = 0
        else:
            self._note_failure(Reply(Verdict.BAD_ROW, True, min(reasons.values()), retry_after=0))
        return answers, reasons

    def _keep(self, need: Need, reply: Any) -> None:
        answers, reasons = self._read(need, reply)
        if answers:
            self._writer.append(answer_line(self._engine.model, need.key, answers))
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

    def _scrub(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "[key]")
        return text and safe_excerpt(text, 300)
