"""How fast to ask one server. Limits are not published, so they are learnt from its replies."""

import asyncio
import math
import time
from bisect import bisect_right
from collections import deque
from contextlib import suppress

_FIRST_CONCURRENCY = 4
_SLOW = 0.5
"""Replies that take this share of the timeout, on average, make the concurrency shrink."""
_SLOWEST = 0.65
"""The concurrency grows only as far as a queue would stay within this share of the timeout."""
_LOWEST_RATE = 10.0
_SAMPLE = 10
"""Requests accepted between two refusals that make their rate worth believing."""
_MARGIN = 0.97
_SECONDS_TO_RETEST = 40.0
_SOON = 2.0
"""A refusal within this many seconds of a pause shows that the rate was well over the limit."""


class Pacer:
    """Limits the requests in flight by latency and failures, and the requests a second by 429s."""

    def __init__(self, ceiling: int, timeout: float) -> None:
        self._ceiling, self._timeout = ceiling, timeout
        self._concurrency = float(min(_FIRST_CONCURRENCY, ceiling))
        self._active = 0
        self._latency: float | None = None
        self._replies: deque[float] = deque(maxlen=ceiling)
        self._entering, self._starting, self._freed = asyncio.Lock(), asyncio.Lock(), asyncio.Event()
        self._reduced_at = self._refused_at = self._resume_at = self._next_start = self.succeeded_at = -1e9
        self._rate: float | None = None
        self._limit_found = False
        self._last_second: deque[float] = deque()
        self._most_rate = 0.0
        self._accepted = 0
        self._refusals_in_a_row = 0

    async def enter(self) -> None:
        async with self._entering:
            while self._active >= int(self._concurrency):
                self._freed.clear()
                await self._freed.wait()
            self._active += 1

    def leave(self) -> None:
        self._active -= 1
        self._freed.set()

    async def turn(self) -> None:
        """Wait out any shared pause, and this request's place in the rate."""
        async with self._starting:
            while (wait := max(self._resume_at, self._next_start) - time.monotonic()) > 0:
                await asyncio.sleep(wait)
            now = time.monotonic()
            if self._refused_at > 0 and self._rate is None:
                self._learn_rate()
            if self._rate:
                # A timer that wakes late may catch up a little, or the rate would sag.
                self._next_start = max(self._next_start, now - 0.02) + 1 / self._rate_at(now, self._rate)

    def start(self) -> float:
        now = time.monotonic()
        self._last_second.append(now)
        while self._last_second[0] < now - 1:
            self._last_second.popleft()
        self._accepted += 1
        return now

    def succeeded(self, started: float) -> None:
        self.succeeded_at = time.monotonic()
        self._refusals_in_a_row = 0
        latency = self.succeeded_at - started
        self._replies.append(self.succeeded_at)
        # A server that queues must not be driven into timeouts, which are paid for twice. At worst it takes
        # one request at a time, and this one waited for each reply that came since it was sent.
        queued = min(len(self._replies) - bisect_right(self._replies, started), int(self._concurrency)) or 1
        fits = queued * self._timeout / max(latency, self._latency or 1e-6)
        if self._latency is None:
            self._latency = latency
            self._concurrency = min(self._concurrency, max(1.0, _SLOWEST * fits))
        self._latency += (latency - self._latency) / 4
        if self._latency > _SLOW * self._timeout or latency > _SLOWEST * self._timeout:
            self.overloaded(started)
        elif max(self._active, queued) * 2 >= self._concurrency:
            step = 1 if self.succeeded_at - self._reduced_at > 30 else 1 / self._concurrency
            most = max(_SLOWEST * fits, math.ceil(_SLOW * fits), self._concurrency)
            self._concurrency = min(self._concurrency + step, most, self._ceiling)

    def overloaded(self, started: float) -> None:
        if started > self._reduced_at:
            self._reduced_at = time.monotonic()
            self._concurrency = max(1.0, self._concurrency * 0.7)

    def refused(self, started: float, retry_after: float | None) -> None:
        """A 429 pauses everyone. Requests that were already on their way count as the same refusal."""
        now = time.monotonic()
        self._accepted -= 1
        with suppress(ValueError):
            self._last_second.remove(started)
        if started > self._refused_at:
            self._most_rate = self._rate_at(now, self._rate) if self._rate else 0.0
            if self._rate and now - self._resume_at < _SOON:
                self._most_rate = self._rate * (0.9 if self._limit_found else 1)
            self._rate, self._refused_at = None, now
            self._refusals_in_a_row += 1
        backoff = min(0.125 * 2 ** min(self._refusals_in_a_row, 6), 5.0)
        self._resume_at = max(self._resume_at, now + (backoff if retry_after is None else retry_after))

    def _learn_rate(self) -> None:
        measured, tried = len(self._last_second), self._most_rate
        self._limit_found = bool(tried) and self._accepted >= _SAMPLE
        self._rate = max(
            _LOWEST_RATE, min(tried, max(measured, 0.7 * tried)) if self._limit_found else measured
        )
        self._accepted = 0

    def _rate_at(self, now: float, rate: float) -> float:
        """Double each second until a limit is found; then stay just under it, and test it again slowly."""
        elapsed = min(max(0.0, now - self._resume_at), 600.0)
        if self._limit_found:
            return rate * (_MARGIN + (1 - _MARGIN) * (elapsed / _SECONDS_TO_RETEST) ** 3)
        return rate * math.exp2(elapsed)
