import asyncio
import dataclasses
import enum
import multiprocessing
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pydantic
import pytest

import hunch_duckdb
from hunch_duckdb import HunchError, ajudge, judge, load, register
from hunch_duckdb.errors import ArgumentError, BudgetError, RowError, SourceError, SpecError
from tests.loopback import error
from tests.specs import TEAM, THREE, as_in_sql, spec, write_spec


def test_judge_and_sql_share_their_answers(con, engine, tmp_path):
    path = write_spec(tmp_path, state=["a", "b", "c"], questions=THREE)
    register(con, path)
    online = judge(path, {"a": 1.5, "b": True}, c=None, unused="x")
    assert con.sql("select t(1.5, true, null)").fetchall() == [(as_in_sql(online),)]
    [(from_sql,)] = con.sql("select t('x', 7, 'z')").fetchall()
    assert as_in_sql(judge(str(path), a="x", b=7, c="z")) == from_sql
    assert len(engine.calls) == 2


def test_an_edited_spec_is_read_again(engine, tmp_path):
    assert list(judge(write_spec(tmp_path), body="x")) == ["urgent"]
    assert list(judge(write_spec(tmp_path, questions={"team": TEAM}), body="x")) == ["team"]


def test_threads_asking_the_same_rows_pay_once(engine):
    engine.latency = 0.02
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(lambda n: as_in_sql(judge(spec(), body=f"row {n % 5}")), range(40)))
    assert found == found[:5] * 8
    assert len(engine.calls) == 5


def test_ajudge_asks_rows_together_and_judge_works_in_a_loop(engine):
    engine.latency = 0.1

    async def main():
        together = await asyncio.gather(*(ajudge(spec(), body=f"row {n}") for n in range(20)))
        return together, judge(spec(), body="row 3")

    together, alone = asyncio.run(main())
    assert as_in_sql(together[3]) == as_in_sql(alone)
    assert engine.most_in_flight >= 4


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_worker_can_go_on_asking(engine):
    pipeline = load(spec())
    judge(pipeline, body="parent")
    worker = multiprocessing.get_context("fork").Process(target=judge, args=(pipeline, {"body": "child"}))
    worker.start()
    worker.join(30)
    worker.kill()
    assert worker.exitcode == 0
    judge(pipeline, body="child")
    assert len(engine.calls) == 2


def test_failures_are_hunch_errors(engine, tmp_path):
    with pytest.raises(SourceError, match="needs body"):
        judge(spec(), text="x")
    with pytest.raises(SourceError, match="surrogate"):
        judge(spec(), body="\ud800")
    with pytest.raises(SpecError, match="cannot be read"):
        judge(tmp_path / "absent.yml", body="x")
    with pytest.raises(BudgetError):
        judge(load(spec(), max_cost=0), body="x")
    engine.fault = lambda *_: error(422)
    with pytest.raises(RowError, match="HTTP 422"):
        judge(spec(), body="x")
    engine.fault = None
    assert judge(spec(), body="x")["urgent"]["label"]


def test_every_public_name_imports():
    assert all(callable(getattr(hunch_duckdb, name)) for name in hunch_duckdb.__all__)
    assert issubclass(SpecError, HunchError)


def test_a_cap_given_as_a_field_or_a_row_that_is_no_dict_is_refused(engine):
    with pytest.raises(ArgumentError, match="no `max_cost` setting"):
        judge(spec(), body="x", max_cost=0)
    with pytest.raises(SourceError, match=r"A row is a dict, .* not str"):
        judge(spec(), "x")
    assert engine.calls == []


def test_a_list_or_a_dict_shares_its_answer_with_to_json(engine, con):
    register(con, spec())
    con.sql("select t(to_json({'tags': ['a', 'é'], 'n': 1}))").fetchall()
    judge(spec(), body={"tags": ["a", "é"], "n": 1})
    assert len(engine.calls) == 1


def test_a_table_is_refused_and_a_missing_value_is_empty_text(engine):
    frame = pd.DataFrame({"body": ["first", "second"]})
    with pytest.raises(SourceError, match=r"not DataFrame.*use judge_frame"):
        judge(spec(), frame)
    with pytest.raises(SourceError, match="Series"):
        judge(spec(), body=frame["body"])
    assert engine.calls == []
    assert as_in_sql(judge(spec(), frame.iloc[0])) == as_in_sql(judge(spec(), body="first"))
    assert [judge(spec(), body=each)["urgent"]["cached"] for each in (pd.NA, pd.NaT, "")] == [
        False,
        True,
        True,
    ]
    assert [call.text for call in engine.calls] == ["first", ""]


def test_cancelled_calls_stop_asking_and_a_stored_row_does_not_wait_for_slow_ones(engine, monkeypatch):
    monkeypatch.setenv("HUNCH_CONCURRENCY", "2")
    stored, released = judge(spec(), body="stored"), threading.Event()
    engine.fault = lambda *_: asyncio.to_thread(lambda: released.wait(60) and None)

    async def main():
        slow = [asyncio.create_task(ajudge(spec(), body=f"row {n}")) for n in range(80)]
        await asyncio.to_thread(engine.wait_for, 3)
        assert as_in_sql(await ajudge(spec(), body="stored")) == as_in_sql(stored)
        assert not any(task.done() for task in slow)
        for task in slow:
            task.cancel()
        await asyncio.sleep(1)
        released.set()
        await ajudge(spec(), body="last in the queue")

    asyncio.run(main())
    assert len(engine.calls) == 4


FORKS_DURING_THE_FIRST_CALL = """
import os, signal, threading, time
import hunch_duckdb

threading.Thread(target=lambda: hunch_duckdb.judge({spec!r}, body="parent")).start()
time.sleep(0.04)
if not (child := os.fork()):
    signal.alarm(60)
    hunch_duckdb.judge({spec!r}, body="child")
    os._exit(0)
assert os.waitpid(child, 0)[1] == 0
"""


def test_a_fork_waits_for_the_first_import(engine):
    subprocess.run([sys.executable, "-c", FORKS_DURING_THE_FIRST_CALL.format(spec=spec())], check=True)
    assert {call.text for call in engine.calls} == {"parent", "child"}


def test_margin_is_the_distance_from_another_label_and_cached_is_for_each_answer(engine, con):
    engine.odds = lambda _, question: {
        "noul": 0.2,
        "choice": {"billing": 0.3, "tech": 0.6, "sales": 0.1},
        "score": {"0": 0.1, "1": 0.5, "2": 0.4},
    }[question["type"]]
    register(con, spec(questions={"team": TEAM}))
    con.sql("select t('x')").fetchall()
    first = asyncio.run(ajudge(spec(questions=THREE), body="x"))
    # 2 * |0.2 - 0.5|; 0.6 - 0.3; and the level 1.3 is 0.2 from 1.5, where at most 0.5 is possible.
    assert {name: (each["margin"], each["cached"]) for name, each in first.items()} == {
        "urgent": (0.6, False),
        "team": (0.3, True),
        "anger": (0.4, False),
    }
    assert all(each["cached"] for each in asyncio.run(ajudge(spec(questions=THREE), body="x")).values())
    assert judge(spec(questions={"team": TEAM}), body="x")["team"]["margin"] == 0.3


def test_a_union_and_a_chain_have_margins_and_node_asks_only_what_it_needs(engine):
    def branch(name):
        return spec(judgment=name, source="ref(top)", where=f"team == '{name}'", chain=True)

    union = {"judgment": "both", "union": ["billing", "tech"], "question": "urgent"}
    project = load([spec(judgment="top", questions={"team": TEAM}), branch("billing"), branch("tech"), union])
    text = "pick=tech@0.7 pick=sales@0.2 p=0.9"
    assert judge(project, body=text, node="top")["team"]["margin"] == 0.5
    assert len(engine.calls) == 1
    answers = judge(project, body=text)
    assert answers["billing"] is None
    assert (answers["top"]["team"]["margin"], answers["top"]["team"]["cached"]) == (0.5, True)
    assert (answers["both"]["urgent"]["margin"], answers["both"]["urgent"]["cached"]) == (0.8, False)
    assert judge(project, body=text, node="both")["urgent"]["cached"]
    with pytest.raises(ArgumentError, match="Did you mean 'tech'"):
        judge(project, body=text, node="teck")


def test_a_pydantic_object_or_a_dataclass_is_the_same_row_as_its_dict(engine):
    class Plan(enum.Enum):
        PRO = "pro"

    @dataclasses.dataclass
    class Buyer:
        plan: Plan

    class Ticket(pydantic.BaseModel):
        body: str = pydantic.Field(alias="Body")
        buyer: Buyer

    @dataclasses.dataclass
    class Message:
        buyer: Buyer
        lock: object = dataclasses.field(default_factory=threading.Lock)
        body = property(lambda _: "hello")

    two = spec(state=["body", "buyer"])
    buyer = Buyer(Plan.PRO)
    for row in (
        Ticket(Body="hello", buyer=buyer),
        Message(buyer),
        {"body": "hello", "buyer": {"plan": "pro"}},
    ):
        judge(two, row)
    assert [call.state for call in engine.calls] == [{"body": "hello", "buyer": '{"plan":"pro"}'}]
    with pytest.raises(SourceError, match="needs body, buyer"):
        judge(two, buyer)
