"""Several processes on one store, and processes that end badly."""

import signal
import subprocess
import sys
import time

import duckdb
import pytest

from hunch_duckdb import judge, load, register
from hunch_duckdb.errors import StoreError
from hunch_duckdb.store import database
from tests.specs import judge_rows, rows, spec

PRELUDE = f"""
import sys, duckdb, hunch_duckdb
con = duckdb.connect()
con.execute("set enable_progress_bar = false")
pipeline = hunch_duckdb.load({spec()!r})
hunch_duckdb.register(con, pipeline)
"""


@pytest.fixture
def python():
    started = []

    def start(code):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        started.append(subprocess.Popen([sys.executable, "-c", code], text=True, **pipes))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def query(count):
    return f'print(con.sql("select count(t(body)) from {rows(count)}").fetchall())'


def stored(store_path, what="count(*) from answers"):
    with duckdb.connect(store_path, read_only=True) as con:
        return con.sql(f"select {what}").fetchall()[0][0]


def test_processes_over_the_same_rows_pay_once_and_leave_plain_tables(engine, python, store_path):
    engine.latency = 0.02
    worker = """
for n in range(0, 200, 10):
    hunch_duckdb.judge(pipeline, body=f"row {n}.")
    pipeline.store.writer.checkpoint()
"""
    wait = "print(flush=True); input()\n"
    processes = [python(PRELUDE + wait + work) for work in (query(200), query(200), worker, worker)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        print(file=process.stdin, flush=True)
    assert [(each.communicate()[0], each.returncode) for each in processes] == [("[(200,)]\n", 0)] * 2 + [
        ("", 0)
    ] * 2
    assert len(engine.calls) == stored(store_path) == stored(store_path, "sum(requests) from ledger") == 200
    assert stored(store_path, "format_version from meta") == 2
    assert (store_path.parent / ".gitignore").read_text() == "*\n"
    assert not list(store_path.parent.rglob("*.jsonl"))


def test_after_kill_9_only_requests_in_flight_are_asked_again(con, engine, python, monkeypatch):
    monkeypatch.setenv("HUNCH_CONCURRENCY", "8")
    engine.latency = 0.02
    process = python(PRELUDE + query(300))
    engine.wait_for(100)
    process.kill()
    process.wait()
    register(con, pipeline := load(spec()))
    assert all(judge_rows(con, 300))
    assert len(engine.calls) <= 308
    ledger = pipeline.store.ledger().to_pylist()
    assert len(ledger) == 2
    assert sum(entry["dollars"] for entry in ledger) >= engine.spent


@pytest.mark.parametrize("thread", ["main", "other"])
def test_ctrl_c_stops_sending_and_keeps_what_arrives(engine, python, monkeypatch, store_path, thread):
    monkeypatch.setenv("HUNCH_CONCURRENCY", "4")
    engine.latency = 0.2
    elsewhere = f"""
import threading, time
threading.Thread(target=lambda: {query(400)}).start()
time.sleep(60)
"""
    process = python(PRELUDE + (query(400) if thread == "main" else elsewhere))
    engine.wait_for(6)
    process.send_signal(signal.SIGINT)
    _, errors = process.communicate()
    assert process.returncode != 0
    assert "Stopped by Ctrl-C" in errors
    assert stored(store_path) == len(engine.calls) <= 6 + 4 * 5


def test_a_full_disk_stops_the_asking_and_loses_nothing_saved(con, engine, python, monkeypatch):
    monkeypatch.setenv("HUNCH_CONCURRENCY", "4")
    load(spec()).store.create()
    fill_up = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (20000, 20000))\n"
    _, errors = python(PRELUDE + fill_up + query(200)).communicate()
    assert "cannot be used" in errors
    assert 20 < len(engine.calls) < 200
    register(con, spec())
    assert all(judge_rows(con, 200))
    assert len(engine.calls) <= 204


def test_another_holder_is_waited_for_and_then_named(engine, python, store_path, monkeypatch):
    python(PRELUDE + 'hunch_duckdb.judge(pipeline, body="x")').communicate()
    holder = python(
        f"import duckdb, time; c = duckdb.connect({str(store_path)!r}); "
        "print(flush=True); input(); time.sleep(0.2)"
    )
    holder.stdout.readline()
    with monkeypatch.context() as patient:
        patient.setattr(database, "_WAIT_FOR_OTHERS", 0.1)
        with pytest.raises(StoreError, match=f"held open by .*PID {holder.pid}"):
            judge(load(spec()), body="x")
    print(file=holder.stdin, flush=True)
    judge(load(spec()), body="x")
    assert len(engine.calls) == 1


def test_a_reader_elsewhere_only_delays_the_checkpoint(engine, python, store_path):
    (first := load(spec())).store.create()
    reader = python(
        f"import duckdb; c = duckdb.connect({str(store_path)!r}, True); print(flush=True); input()"
    )
    reader.stdout.readline()
    judge(first, body="x")
    first.store.writer.checkpoint_if_free()
    judge(load(spec()), body="x")
    assert len(engine.calls) == 1
    reader.communicate("\n")
    first.store.writer.checkpoint()
    assert stored(store_path) == 1


def other_database(path, sql):
    with duckdb.connect(path) as con:
        con.execute(sql)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.write_bytes(b""), "cannot be used"),
        (lambda path: path.write_bytes(b"SQLite format 3\0" + bytes(20000)), "cannot be used"),
        (lambda path: path.write_bytes(path.read_bytes()[:13000]), "cannot be used"),
        (lambda path: other_database(path, "drop table meta"), "not an answer store"),
        (lambda path: other_database(path, "update meta set format_version = 3"), "has format 3.*Upgrade"),
    ],
)
def test_an_unreadable_store_is_neither_taken_for_empty_nor_overwritten(engine, store_path, spoil, message):
    load(spec()).store.create()
    spoil(store_path)
    before = store_path.read_bytes()
    with pytest.raises(StoreError, match=message):
        judge(load(spec()), body="x")
    assert (engine.calls, store_path.read_bytes()) == ([], before)


def test_checkpointing_a_journal_twice_counts_it_once(engine, store_path):
    judge(pipeline := load(spec()), body="x")
    [journal] = store_path.parent.rglob("*.jsonl")
    content = journal.read_bytes()
    pipeline.store.writer.checkpoint()
    journal.write_bytes(content + b'["answers", 1, "torn')
    assert pipeline.store.ledger()["requests"].to_pylist() == [1]
    pipeline.store.writer.checkpoint()
    assert (stored(store_path), stored(store_path, "sum(requests) from ledger")) == (1, 1)


def test_the_claim_of_a_suspended_process_lapses(con, engine, python, monkeypatch):
    engine.latency = 0.5
    process = python(PRELUDE + query(1))
    engine.wait_for(1)
    process.send_signal(signal.SIGSTOP)
    time.sleep(0.1)
    monkeypatch.setattr("hunch_duckdb.store.claims._SILENCE_SECONDS", 0.3)
    register(con, spec())
    assert all(judge_rows(con, 1))
