"""Calling a plugin where a request would be posted, so that the cap, retries and validation hold for it."""

import asyncio
import inspect
import json
from collections.abc import Callable, Sequence
from concurrent.futures import Future

from hunch_duckdb.engines.plugin import Plugin
from hunch_duckdb.engines.remote import Usage
from hunch_duckdb.engines.settings import number_setting
from hunch_duckdb.remote.billing import Billing, EncodedRequest
from hunch_duckdb.remote.client import Reply, ReplyKind
from hunch_duckdb.remote.request import PendingRequest
from hunch_duckdb.remote.sender import Sender
from hunch_duckdb.store.journal import Charge

_USUAL_CONCURRENCY = 16
_USUAL_TIMEOUT = 60.0
_HEADROOM = 2
_REFUSALS = {
    401: ReplyKind.FATAL,
    403: ReplyKind.FORBIDDEN,
    429: ReplyKind.RATE_LIMITED,
    **dict.fromkeys((400, 413, 422), ReplyKind.BAD_ROW),
}


class PluginSender(Sender):
    _engine: Plugin

    def start(self, requests: Sequence[PendingRequest], concurrency: int | None) -> Future[None]:
        most = self._engine.concurrency or _USUAL_CONCURRENCY
        self._timeout = number_setting("HUNCH_TIMEOUT", 0.01) or _USUAL_TIMEOUT
        return super().start(requests, min(most, concurrency or most))

    async def _post(self, request: EncodedRequest, scrub: Callable[[str], str]) -> Reply:
        try:
            async with asyncio.timeout(self._timeout):
                call = self._engine.plugin.answer(*json.loads(request.content).values())
                result = await call if inspect.isawaitable(call) else None
        except TimeoutError:
            return Reply(ReplyKind.OVERLOADED, True, f"no answer within {self._timeout:g} s (HUNCH_TIMEOUT)")
        except SystemExit as error:  # It would end the thread that sends for everyone.
            return Reply(ReplyKind.FATAL, True, f"it exited: {scrub(str(error))}")
        except Exception as error:
            reason = f"it raised {type(error).__name__}: {scrub(str(error))}"
            if kind := _REFUSALS.get(_status_of(error)):
                # The plugin may have paid for some of its questions before one was refused.
                return Reply(kind, request.questions > 1, reason)
            return Reply(ReplyKind.TRANSIENT, True, reason)
        if not inspect.isawaitable(call):
            raise self._engine.fault("needs `answer` to be an `async def`")
        return Reply(ReplyKind.OK, True, body=self._engine.reply_from(result))

    def _worst_case(self, request: EncodedRequest) -> Charge:
        shown = self._meter.billing.stated_rate * len(request.content)
        return Charge(1, 0, 0, max(self._engine.worst_cost(request.content), shown), unconfirmed=1)

    def _charge(self, usage: Usage | None, worst: Charge) -> Charge:
        if usage and usage.dollars is None:
            return Charge(1, usage.input_tokens, 0, worst.dollars)
        return super()._charge(usage, worst)

    def _learn_billing(self, request: EncodedRequest, usage: Usage | None) -> None:
        """A plugin need not count tokens, so a cost above its `worst_cost` sets a rate for each byte."""
        cost = (usage and usage.dollars) or 0
        above = cost > self._engine.worst_cost(request.content) + 1e-12
        rate = _HEADROOM * cost / len(request.content) if above else 0
        self._meter.billing = self._meter.billing.merged(Billing(known=True, stated_rate=rate))


def _status_of(error: Exception) -> int:
    """Where the common HTTP clients and SDKs keep it. 0 if there is none."""
    holder = getattr(error, "response", error)
    status = getattr(holder, "status_code", None) or getattr(holder, "status", None)
    return status if isinstance(status, int) else 0
