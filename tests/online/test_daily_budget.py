import asyncio
import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from hunch_duckdb import DailyBudget, judge, load
from hunch_duckdb.errors import ArgumentError, BudgetError, StoreError
from hunch_duckdb.remote import daily_budget
from tests.specs import spec

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
FORK = multiprocessing.get_context("fork")
CAP = 0.0005


def service(cap=CAP, **settings):
    return load(spec(), max_cost=DailyBudget(cap, **settings))


def spend_it_all(worker):
    def ask(thread):
        with suppress(BudgetError):
            for n in range(1000):
                judge(pipeline, body=f"{worker} {thread} {n}")

    pipeline = service()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(ask, range(4)))


def test_workers_share_one_cap_which_outlasts_them_and_starts_again_the_next_day(engine, monkeypatch):
    engine.latency = 0.01
    workers = [FORK.Process(target=spend_it_all, args=(n,)) for n in range(3)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join(60)
        worker.kill()
    assert [worker.exitcode for worker in workers] == [0, 0, 0]
    spend_it_all("last")
    pipeline = service()
    assert CAP * 0.8 < engine.spent <= CAP
    assert pipeline.budget.spent == pytest.approx(engine.spent)
    assert sum(pipeline.store.ledger()["dollars"].to_pylist()) == pytest.approx(engine.spent)
    with pytest.raises(BudgetError, match=r"'daily' of \$0.0005 a day is reached.*midnight UTC"):
        judge(pipeline, body="one more " * 20)
    assert judge(pipeline, body=engine.calls[0].text)["urgent"]["cached"]
    assert service(name="other").budget.spent == 0
    monkeypatch.setattr(daily_budget, "today", lambda: "2999-01-01")
    assert not judge(pipeline, body="one more " * 20)["urgent"]["cached"]


def test_what_a_killed_worker_had_in_flight_stays_spent(engine):
    killed = threading.Event()
    engine.fault = lambda *_: asyncio.to_thread(lambda: killed.wait(60) and None)
    worker = FORK.Process(target=judge, args=(service(), {"body": "lost"}))
    worker.start()
    engine.wait_for(1)
    worker.kill()
    worker.join()
    killed.set()
    pipeline = service()
    [entry] = pipeline.store.ledger().to_pylist()
    assert entry["unconfirmed"] == 1
    assert pipeline.budget.spent == pytest.approx(entry["dollars"])
    with pytest.raises(BudgetError):
        judge(service(entry["dollars"] * 1.5), body="next")
    assert len(engine.calls) == 1


def test_a_refund_after_midnight_does_not_enlarge_the_new_day(monkeypatch):
    late, early = service(1).budget, service(1).budget
    assert late.try_reserve(0.5)
    monkeypatch.setattr(daily_budget, "today", lambda: "2999-01-01")
    assert early.try_reserve(0.75)
    late.settle(0.5, 0.125)
    assert late.spent == 0.875
    assert not late.try_reserve(0.25)


def test_a_budget_that_cannot_be_counted_asks_nothing(engine, tmp_path, store_path):
    pipeline = service()
    with pytest.raises(ArgumentError, match="is counted in"):
        load(spec(), max_cost=pipeline.budget, store=tmp_path / "other.duckdb")
    with pytest.raises(ArgumentError, match="name"):
        DailyBudget(1, name="../up")
    judge(pipeline, body="first")
    [total] = store_path.parent.glob("*/daily/daily.2*")
    total.write_text("nan")
    with pytest.raises(StoreError, match="damaged"):
        judge(pipeline, body="second")
    assert len(engine.calls) == 1
