"""The pacer against a rate limit, on a clock that skips every wait."""

import asyncio
import selectors
from collections import Counter
from functools import partial
from random import Random
from types import SimpleNamespace

import pytest

from hunch_duckdb.remote import pacing


class SkippingLoop(asyncio.SelectorEventLoop):
    def __init__(self, now):
        def select(timeout):
            self.now += timeout + 1e-4
            return []

        self.now, selector = now, selectors.SelectSelector()
        selector.select = select
        super().__init__(selector)

    def time(self):
        return self.now


@pytest.mark.parametrize("began", [1000.1, 1000.8])
@pytest.mark.parametrize("retry_after", [1, None])
def test_a_limit_is_learnt_and_nearly_filled(monkeypatch, began, retry_after):
    loop, by_second, rows, limit = SkippingLoop(began), Counter(), 2400, 80
    monkeypatch.setattr(pacing, "time", SimpleNamespace(monotonic=loop.time))
    pacer = pacing.Pacer(ceiling=256, timeout=60)

    async def ask():
        await pacer.enter()
        while True:
            await pacer.turn()
            started = pacer.start()
            by_second[int(started)] += 1
            if by_second[int(started)] <= limit:
                break
            await asyncio.sleep(0.002)
            pacer.refused(started, retry_after)
        await asyncio.sleep(0.1)
        pacer.succeeded(started)
        pacer.leave()

    loop.run_until_complete(asyncio.wait([loop.create_task(ask()) for _ in range(rows)]))
    loop.close()
    assert rows / (loop.now - began) >= 0.9 * limit
    assert rows / by_second.total() > 0.95


def serve(monkeypatch, slots, seconds, rows):
    """A server that works on `slots` requests at once. Returns the most in flight, and each latency."""
    loop, latencies, in_flight = SkippingLoop(1000), [], [0]
    monkeypatch.setattr(pacing, "time", SimpleNamespace(monotonic=loop.time))
    pacer, working = pacing.Pacer(ceiling=256, timeout=60), asyncio.Semaphore(slots)

    async def ask():
        await pacer.enter()
        started = pacer.start()
        in_flight.append(in_flight[-1] + 1)
        async with working:
            await asyncio.sleep(seconds())
        in_flight.append(in_flight[-1] - 1)
        latencies.append(loop.time() - started)
        pacer.succeeded(started)
        pacer.leave()

    loop.run_until_complete(ask())  # Under a cap, the first request goes alone.
    loop.run_until_complete(asyncio.wait([loop.create_task(ask()) for _ in range(rows)]))
    loop.close()
    return max(in_flight), latencies


@pytest.mark.parametrize(("least", "most"), [(20, 20), (10, 30), (27, 27)])
def test_a_slow_but_healthy_server_gets_full_concurrency(monkeypatch, least, most):
    assert serve(monkeypatch, 1000, partial(Random(0).uniform, least, most), 1500)[0] == 256


@pytest.mark.parametrize("slots", [1, 4, 16])
@pytest.mark.parametrize("seconds", [0.3, 2, 7, 20])
def test_a_server_that_queues_is_kept_busy_but_not_driven_into_timeouts(monkeypatch, slots, seconds):
    most, latencies = serve(
        monkeypatch, slots, partial(Random(0).uniform, 0.8 * seconds, 1.2 * seconds), 1500
    )
    assert most >= slots
    assert max(latencies) < 60
