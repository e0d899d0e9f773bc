"""Which rows a query asks about, and when it stops asking."""

import asyncio
import threading
from collections import Counter

import duckdb
import pyarrow as pa
import pytest

from hunch_duckdb import HunchError, load, register
from hunch_duckdb.pipeline.pipeline import Pipeline
from hunch_duckdb.sql.function import SqlFunction
from tests.loopback import error
from tests.specs import TEAM, THREE, judge_rows, rows, spec


@pytest.mark.parametrize(
    "columns",
    [
        "coalesce(human, t(body).urgent.label), coalesce(sure, t(body).urgent.p)",
        "ifnull(human, t(body).urgent.label), ifnull(sure, t_probabilities(body).urgent['yes'])",
        "min(coalesce(human, t(body).urgent.label)), min(coalesce(sure, t(body).urgent.p))",
    ],
)
def test_coalesce_asks_only_about_the_rows_without_a_label(con, engine, columns):
    con.execute(f"""
        create table labelled as
        select body, if(id < 5, null, 'yes') as human, if(id < 5, null, 1.0) as sure from {rows(100)}
    """)
    register(con, spec())
    assert all(None not in row for row in con.sql(f"select {columns} from labelled").fetchall())
    assert len(engine.calls) == 5


def test_several_calls_on_one_batch_judge_it_once_and_other_arguments_are_told_apart(
    con, engine, monkeypatch
):
    register(con, spec(questions=THREE))
    expected, shouted = judge_rows(con, 9), con.sql(f"select t(upper(body)) from {rows(9)}").fetchall()
    batches, judge = [], Pipeline.judge
    monkeypatch.setattr(Pipeline, "judge", lambda *a, **k: batches.append(1) or judge(*a, **k))
    found = con.sql(f"select unnest(t(body)), t(upper(body)) from {rows(9)}").fetchall()
    assert found == [(*each.values(), *other) for each, other in zip(expected, shouted, strict=True)]
    assert len(batches) == 2


def test_a_prepared_statement_asks_again_for_what_failed(con, engine):
    register(con, spec(), on_error="null")
    con.execute(f"prepare twice as select t(body).urgent.label, t(body).urgent.p from {rows(1)}")
    engine.fault = lambda *_: error(422)
    assert con.execute("execute twice").fetchall() == [(None, None)]
    engine.fault = None
    assert None not in con.execute("execute twice").fetchone()


def test_an_interrupt_stops_the_asking_and_keeps_what_was_paid(con, engine, monkeypatch):
    monkeypatch.setenv("HUNCH_CONCURRENCY", "4")
    engine.latency = 0.05
    con.execute(f"create table big as from {rows(300_000)}")
    register(con, spec())
    engine.fault = lambda call, _: con.interrupt() if call.number == 20 else None
    with pytest.raises(duckdb.InterruptException):
        con.execute("select count(t(body)) from big").fetchall()
    asked = [call.text for call in engine.calls]
    assert len(asked) < 120
    con.execute("select t(body) from unnest(?) as asked(body)", [asked]).fetchall()
    assert len(engine.calls) == len(asked)
    assert all(judge_rows(con, 3, start=-3))


@pytest.mark.parametrize(
    "query", ["create table kept as select t(body) from {}", "select t(body) from {} limit 1"]
)
def test_an_interrupt_in_the_last_batch_leaves_no_result(con, engine, query):
    register(con, spec())
    engine.latency, engine.fault = 0.2, lambda *_: con.interrupt() or asyncio.sleep(0.2)
    with pytest.raises(duckdb.InterruptException):
        con.execute(query.format(rows(50))).fetchall()
    assert con.execute("show tables").fetchall() == []


def test_an_interrupt_stops_the_next_function_of_the_query_too(con, engine):
    register(con, spec())
    register(con, spec(judgment="u", questions={"team": TEAM}))
    engine.fault = lambda call, _: (con.interrupt() if call.number == 0 else None) or asyncio.sleep(0.2)
    with pytest.raises(duckdb.Error):
        con.execute(f"select t(body), u(body) from {rows(500)}").fetchall()
    assert {name for call in engine.calls for name in call.body["questions"]} == {"urgent"}


def test_an_interrupt_stops_no_other_connection(con, engine):
    register(con, spec())
    cursor, interrupted = con.cursor(), threading.Event()
    engine.latency = 0.02
    engine.fault = lambda *_: con.interrupt() or interrupted.set()
    assert all(judge_rows(cursor, 40))
    assert interrupted.is_set()


def test_register_works_after_a_rollback_took_the_function_away(con, engine):
    con.begin()
    register(con, spec())
    con.rollback()
    con.begin()
    with pytest.raises(HunchError, match="register before you begin the next"):
        register(con, spec())
    con.rollback()
    register(con, spec(questions=THREE))
    assert list(judge_rows(con, 1)[0]) == list(THREE)


def test_register_in_a_failed_transaction_says_to_roll_back(con, engine):
    con.begin()
    with pytest.raises(duckdb.Error):
        con.execute("select error('failed')").fetchall()
    with pytest.raises(HunchError, match=r"please ROLLBACK\)$"):
        register(con, spec())


def test_each_cursor_that_registers_has_its_own_interrupts(con, engine):
    first, second = con.cursor(), con.cursor()
    register(first, spec())
    register(second, spec())
    engine.latency, engine.fault = 0.02, lambda *_: second.interrupt()
    assert all(each["urgent"]["label"] for each in judge_rows(first, 40))
    engine.fault = lambda *_: first.interrupt() or asyncio.sleep(0.2)
    with pytest.raises(duckdb.InterruptException):
        first.execute(f"select t(body) from {rows(1000, 40)}").fetchall()
    assert len(engine.calls) < 500


def test_two_connections_register_while_one_has_a_transaction_open(con, engine):
    con.begin()
    register(con, spec())
    register(cursor := con.cursor(), spec(judgment="u"))
    assert all(judge_rows(cursor, 1, function="u") + judge_rows(con, 1))


def test_a_batch_is_judged_while_another_thread_records_failures(engine):
    pipeline = load(spec())
    function, run = SqlFunction(pipeline, "null"), pipeline.new_run(on_error="null")

    class Busy(Counter):
        def items(self):
            for each in super().items():
                run.tally.add(failure=f"after {each}")  # As the sending thread may, at any moment.
                yield each

    run.tally.failures = Busy(["an earlier reason"])
    [answer] = function.judge([pa.chunked_array([["p=0.9"]])], run).answers().to_pylist()
    assert answer["urgent"]["label"] == "yes"
