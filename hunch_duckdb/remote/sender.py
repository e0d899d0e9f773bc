"""Sending requests: each attempt is paced, reserved, journaled, sent, settled and validated."""

import asyncio
import json
import math
import random
import time
from collections.abc import Callable, Coroutine, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from typing import Any

from hunch_duckdb.engines.remote import BadAnswerError, RemoteEngine, Usage
from hunch_duckdb.engines.rounds import Rounds
from hunch_duckdb.errors import EngineError, HunchError
from hunch_duckdb.redaction.excerpt import safe_excerpt
from hunch_duckdb.redaction.quotes import without_quotes
from hunch_duckdb.remote.billing import EncodedRequest, enforceable_price, reserve_in_all
from hunch_duckdb.remote.budget import Budget
from hunch_duckdb.remote.client import Reply, ReplyKind, shared_client
from hunch_duckdb.remote.request import PendingRequest
from hunch_duckdb.remote.tally import Tally
from hunch_duckdb.spec.prompt import State
from hunch_duckdb.store.journal import Account, Charge, answer_line, charge_line
from hunch_duckdb.store.writer import Writer

ATTEMPTS = 4
_REFUSALS = 16
_LONGEST_PAUSE = 90.0
_POLL_SECONDS = 0.01
_SUSPECT_FAILURES = 12
"""After this many attempts in a row bring no answer, every row waits while a dummy row tests the service."""


async def _back_off(failures: int, reply: Reply) -> None:
    usual = 0.25 * 2**failures * random.uniform(0.75, 1)
    await asyncio.sleep(usual if reply.retry_after is None else min(reply.retry_after, _LONGEST_PAUSE))


class Sender:
    """One batch of requests. After `start`, everything but `cancel` runs on the client's thread."""

    def __init__(
        self,
        engine: RemoteEngine,
        writer: Writer,
        account: Account,
        budgets: Sequence[Budget],
        tally: Tally,
        on_failure: Callable[[PendingRequest, Mapping[str, str]], None],
        most_failures: int | None,
    ) -> None:
        """`on_failure` is given the reasons by question key. After `most_failures` rows fail, it stops."""
        self._engine, self._writer, self._account = engine, writer, account
        self._budgets, self._tally = budgets, tally
        self._on_failure, self._most_failures = on_failure, most_failures
        self._client = shared_client.get()
        self._price = enforceable_price(engine, budgets)
        self._capped = any(budget.left < math.inf for budget in budgets)
        self._headers, self._secrets = engine.endpoint.credentials()
        self._tasks: set[asyncio.Task[None]] = set()
        self._in_flight: set[asyncio.Task[Any] | None] = set()
        self._checking = asyncio.Lock()
        self._failed_rows = self._failures_in_a_row = 0
        self._last_failure = Reply(ReplyKind.TRANSIENT, False)
        self._stopped = False
        self._error: Exception | None = None

    def start(self, requests: Sequence[PendingRequest], concurrency: int | None) -> Future[None]:
        # Read on the caller's thread, because waiting for the store would hold up everyone's requests.
        self._served = self._writer.served_versions({key for each in requests for key in each.questions})
        return self._client.submit(self._send(requests, concurrency))

    def cancel(self) -> None:
        self._client.loop.call_soon_threadsafe(self._stop)

    async def _send(self, requests: Sequence[PendingRequest], concurrency: int | None) -> None:
        self._meter = self._client.meter(self._engine)
        self._server = self._client.server(self._engine.endpoint.url, concurrency)
        self._starting = self._spawn(self._start_each(requests))
        while self._tasks:
            await asyncio.wait(self._tasks)
        if self._error:
            raise self._error

    def _stop(self, error: Exception | None = None) -> None:
        """Start nothing more. Requests in flight are paid for, so they finish and are saved."""
        self._stopped, self._error = True, self._error or error
        for task in self._tasks - self._in_flight:
            task.cancel()

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._finished)
        return task

    def _finished(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        self._client.under_way.pop(task, None)
        if not task.cancelled() and isinstance(error := task.exception(), Exception):
            self._stop(error)

    async def _start_each(self, requests: Sequence[PendingRequest]) -> None:
        self._in_rounds = any(self._engine.rounds(each.prompts) for each in requests)
        for pending in requests:
            await self._wait_for_first_reply()
            await self._server.pacer.enter()
            try:
                dollars = await self._wait_for_room(pending) if self._capped and self._in_rounds else 0
            except BaseException:
                self._server.pacer.leave()
                raise
            # A row keeps its place while it backs off, so an outage holds back the rows behind it.
            sending = self._spawn(self._ask(pending))
            if dollars:
                self._client.under_way[sending] = self._budgets, dollars
            sending.add_done_callback(lambda _: self._server.pacer.leave())
            if not self._meter.billing.known:
                await asyncio.sleep(0)  # Lets the row start, so that the next one sees it in flight.

    async def _wait_for_room(self, pending: PendingRequest) -> float:
        """Begin a row only if it can finish under every cap, since some of its rounds are worth nothing."""
        planned = EncodedRequest.planned(self._engine, pending)
        while True:
            dollars = sum(self._worst_case(each).dollars for each in planned)
            if self._tasks.isdisjoint(self._client.under_way):
                for budget in self._budgets:
                    budget.require(dollars)
            if all(budget.could_cover(dollars + self._promised(budget)) for budget in self._budgets):
                return dollars
            await asyncio.sleep(_POLL_SECONDS)

    def _promised(self, budget: Budget) -> float:
        """The most that the rows which have begun could cost this budget, in any batch of the process."""
        rows = self._client.under_way.values()
        return sum(dollars for budgets, dollars in rows if any(map(budget.shares_total_with, budgets)))

    async def _ask(self, pending: PendingRequest) -> None:
        if rounds := self._engine.rounds(pending.prompts):
            await self._ask_in_rounds(pending, rounds)
        elif reply := await self._send_with_retries(pending):
            served = self._served_version(pending, reply)
            self._save(pending, *self._read(pending, reply), served)

    async def _ask_in_rounds(self, pending: PendingRequest, rounds: Rounds) -> None:
        [key], groups = pending.questions, rounds.groups
        given: list[list[float]] = []
        versions: list[str] = []
        for group in (*groups, None):
            part = pending.asking(group or rounds.final(given))
            if not (reply := await self._send_with_retries(part)):
                return None
            if served := self._served_version(pending, reply, *versions):
                versions.append(served)
            answers, reasons = self._read(part, reply)
            if reasons:
                return self._fail(pending, reasons)
            given.append(answers[key])
        return self._save(pending, {key: rounds.combined(given)}, {}, max(versions, key=len, default=None))

    async def _send_with_retries(self, pending: PendingRequest) -> Any:
        """The reply's body, or None if the row has failed or the sending has stopped."""
        request = EncodedRequest.of(self._engine, pending)
        began = failed_at = time.monotonic()
        failures = refusals = 0
        while await self._may_go_on(pending) and (reply := await self._attempt(pending, request)):
            if reply.kind is ReplyKind.OK:
                return reply.body
            reason = reply.reason
            if reply.kind in (ReplyKind.BAD_ROW, ReplyKind.FORBIDDEN, ReplyKind.FATAL):
                self._engine.adapt_fields(json.loads(request.content), reply.body)
            if request != (request := EncodedRequest.of(self._engine, pending)):
                self._failures_in_a_row = 0
                continue
            if reply.kind is ReplyKind.BAD_ROW or (
                reply.kind is ReplyKind.FORBIDDEN and await self._is_up(pending, since=time.monotonic())
            ):
                return self._fail(pending, dict.fromkeys(pending.questions, reason))
            if reply.kind in (ReplyKind.FATAL, ReplyKind.FORBIDDEN):
                advice = f"Check the model, {self._engine.endpoint.key_variable} and the account."
                if reason.startswith("HTTP 404"):
                    advice = f"Check the model, and the base URL in {self._engine.url_variable}."
                return self._stop(self._outage(reason, advice))
            if self._server.pacer.succeeded_at > began:
                began, refusals = time.monotonic(), 0
            waited = time.monotonic() - began if refusals else 0
            if waited > _LONGEST_PAUSE or refusals == _REFUSALS:
                return self._stop(self._outage(reason, "Try again later."))
            if reply.kind is ReplyKind.RATE_LIMITED:
                refusals += 1
                continue
            if (failures := failures + 1) == ATTEMPTS:
                if reply.kind is ReplyKind.UNREACHABLE or not await self._is_up(pending, since=failed_at):
                    return self._stop(self._outage(reason, "Check that the service is up."))
                return self._fail(pending, dict.fromkeys(pending.questions, reason))
            failed_at = time.monotonic()
            await _back_off(failures, reply)
        return None

    async def _may_go_on(self, pending: PendingRequest) -> bool:
        if self._failures_in_a_row >= _SUSPECT_FAILURES:
            async with self._checking:
                for tries in range(ATTEMPTS):
                    if self._failures_in_a_row < _SUSPECT_FAILURES or self._stopped:
                        break
                    if tries:
                        await _back_off(tries, self._last_failure)
                    await self._ask_dummy(pending)
                if self._failures_in_a_row >= _SUSPECT_FAILURES and not self._stopped:
                    reason = self._last_failure.reason
                    self._stop(self._outage(reason, "Check the service, the model and the account."))
        return not self._stopped

    async def _ask_dummy(self, pending: PendingRequest) -> None:
        state = "ok" if isinstance(pending.state, str) else dict.fromkeys(pending.state, "ok")
        dummy = replace(pending, state=state)
        for _ in range(_REFUSALS):
            reply = await self._attempt(dummy, EncodedRequest.of(self._engine, dummy))
            if not reply or reply.kind is not ReplyKind.RATE_LIMITED:
                break
        if reply and reply.kind is ReplyKind.OK:
            self._engine.served_version(reply.body, self._served)
            self._read(dummy, reply.body)

    async def _is_up(self, pending: PendingRequest, since: float) -> bool:
        """Tells a row that breaks the service from a broken service, if need be with a dummy row."""
        async with self._checking:
            if self._server.pacer.succeeded_at < since:
                await self._ask_dummy(pending)
            return self._server.pacer.succeeded_at >= since

    async def _attempt(self, pending: PendingRequest, request: EncodedRequest) -> Reply | None:
        """None once the sending has stopped."""
        if self._stopped:
            return None
        worst, charge = await self._reserve(request), Charge()
        self._meter.in_flight += 1
        self._in_flight.add(asyncio.current_task())
        try:
            # Written first, so that the ledger shows what a killed process may have spent.
            self._writer.append(charge_line(self._account, worst))
            charge, started = worst, self._server.pacer.start()
            scrub = partial(self._scrub, pending.state)
            reply = await self._post(request, scrub)
            if reply.kind is not ReplyKind.OK:
                reply = replace(reply, reason=self._engine.explain(reply.reason, reply.body, scrub))
            usage = self._engine.usage(reply.body)
            charge = self._charge(usage, worst) if reply.may_be_billed else Charge(requests=1)
            if usage or reply.kind is ReplyKind.OK:
                self._learn_billing(request, usage)
        finally:
            self._meter.in_flight -= 1
            self._in_flight.discard(asyncio.current_task())
            self._tally.add(charge=charge)
            for budget in self._budgets:
                budget.settle(worst.dollars, charge.dollars)
        self._writer.append(charge_line(self._account, charge.plus(worst, -1)))
        if reply.kind is ReplyKind.OK:
            self._server.pacer.succeeded(started)
        elif (reply.retry_after or 0) > _LONGEST_PAUSE:
            advice = f"It asks for a wait of over {_LONGEST_PAUSE:g} seconds. Try again later."
            self._stop(self._outage(reply.reason, advice))
            return None
        elif reply.kind is ReplyKind.RATE_LIMITED:
            self._server.pacer.refused(started, reply.retry_after)
        elif reply.kind is ReplyKind.OVERLOADED:
            self._server.pacer.overloaded(started)
        if reply.kind not in (ReplyKind.OK, ReplyKind.RATE_LIMITED):
            self._note_failure(reply)
        return reply

    async def _post(self, request: EncodedRequest, scrub: Callable[[str], str]) -> Reply:
        url = self._engine.endpoint.url + self._engine.path
        return await self._server.post(url, self._headers, request.content, self._engine.reply_key, scrub)

    def _worst_case(self, request: EncodedRequest) -> Charge:
        return self._meter.billing.worst_case(request, self._price)

    def _learn_billing(self, request: EncodedRequest, usage: Usage | None) -> None:
        self._meter.billing = self._meter.billing.after(request, usage, self._price)

    def _note_failure(self, reply: Reply) -> None:
        self._failures_in_a_row, self._last_failure = self._failures_in_a_row + 1, reply

    def _awaits_first_reply(self) -> bool:
        """Under a cap, one request at a time is sent until a reply shows how the server bills."""
        return self._capped and not self._meter.billing.known and self._meter.in_flight > 0

    async def _wait_for_first_reply(self) -> None:
        while self._awaits_first_reply():
            await asyncio.sleep(_POLL_SECONDS)

    async def _reserve(self, request: EncodedRequest) -> Charge:
        """Wait for this request's turn, and for room under every cap. Returns the worst case reserved."""
        while True:
            await self._wait_for_first_reply()
            await self._server.pacer.turn()
            if self._awaits_first_reply():
                continue
            worst = self._worst_case(request)
            if reserve_in_all(self._budgets, worst.dollars):
                return worst
            for budget in self._budgets:
                budget.require(worst.dollars)
            await asyncio.sleep(_POLL_SECONDS)

    def _charge(self, usage: Usage | None, worst: Charge) -> Charge:
        if usage is None:
            return worst
        written = worst.output_tokens if usage.output_tokens is None else usage.output_tokens
        priced = self._price.of(usage.input_tokens, written, usage.cache_writes)
        return Charge(1, usage.input_tokens, written, priced if usage.dollars is None else usage.dollars)

    def _read(self, pending: PendingRequest, reply: Any) -> tuple[dict[str, list[float]], dict[str, str]]:
        """The good answers, and why each of the others is not."""
        answers, reasons = {}, {}
        for question_key, question in pending.questions.items():
            try:
                self._engine.require_whole(reply, pending.state, question.prompt)
                answers[question_key] = self._engine.read(reply, question.name, question.prompt)
            except BadAnswerError as error:
                reasons[question_key] = str(error)
        if answers:
            self._failures_in_a_row = 0
        else:
            self._note_failure(Reply(ReplyKind.BAD_ROW, True, min(reasons.values()), retry_after=0))
        return answers, reasons

    def _served_version(self, pending: PendingRequest, reply: Any, *earlier_rounds: str) -> str | None:
        if not self._served and reply.get("model"):
            # Another batch may have saved the first answers since this one began.
            self._served = self._writer.served_versions(pending.questions)
        return self._engine.served_version(reply, self._served.union(earlier_rounds))

    def _save(
        self,
        pending: PendingRequest,
        answers: dict[str, list[float]],
        reasons: dict[str, str],
        served: str | None,
    ) -> None:
        if answers:
            self._served |= {served} if served else set()
            self._writer.append(answer_line(self._engine.model, pending.key, answers, served))
            self._tally.add(saved=len(answers))
        if reasons:
            self._fail(pending, reasons)

    def _fail(self, pending: PendingRequest, reasons: dict[str, str]) -> None:
        self._on_failure(pending, reasons)
        self._failed_rows += 1
        if self._failed_rows != self._most_failures:
            return
        if self._in_rounds:
            self._starting.cancel()  # Rows that have begun finish, or their first rounds would be wasted.
        else:
            self._stop()

    def _outage(self, reason: str, advice: str) -> HunchError:
        return EngineError(
            f"{self._engine.model} at {self._engine.endpoint.url} is not answering: {reason}. {advice}"
        )

    def _scrub(self, state: State, text: str) -> str:
        """A server's words, without the key or the row."""
        for secret in self._secrets:
            text = text.replace(secret, "[key]")
        return text and safe_excerpt(without_quotes(text, state), 300)
