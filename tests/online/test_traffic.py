import asyncio
import csv
import json
import multiprocessing
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing

import pytest
from click.testing import CliRunner

import hunch_duckdb
from hunch_duckdb import Budget, DailyBudget, ajudge, flush, judge, load
from hunch_duckdb.cli import main
from hunch_duckdb.errors import SourceError
from hunch_duckdb.online import background, shadow
from hunch_duckdb.store.traffic import TrafficLog
from tests.specs import URGENT, spec, write_spec

REWORDED = {"urgent": URGENT | {"instructions": "Can it wait?"}}


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(background.background.get(), "_warned", {})
    yield
    assert flush(30)


@pytest.fixture
def log(store_path):
    return TrafficLog.beside(store_path)


def logged(log, name="t"):
    assert flush(30)
    return [each.row for _, each in log.rows([name])]


def hunch(*arguments, code=0, keys=None):
    result = CliRunner().invoke(main, list(map(str, arguments)), input=keys, catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result.output


def test_logged_rows_are_redacted_private_and_find_their_stored_answers(engine, tmp_path, log):
    path = write_spec(tmp_path, key="id", redact=["emails", "secrets", r"\d{4}\n\d{4}"], clip={"body": 60})
    text = "Ann (ann@example.com) has 1234\r\n5678. " + "More. " * 20
    for _ in range(2):
        judge(
            path, id=7, body=text, sender="bob@example.com", Body="again", blob=b"x", half="\ud800", log=True
        )
    asyncio.run(ajudge(path, {"id": 7, "body": "edited"}, log=True))
    judge(path, body="", log=True)
    judge(path, body="not logged", log=False)
    assert logged(log)[0] == {
        "body": "Ann ([EMAIL]) has [REDACTED]. " + "More. " * 20,
        "id": "7",
        "sender": "[EMAIL]",
    }
    for file in filter(lambda each: each.is_file(), (tmp_path / ".hunch").rglob("*")):
        assert b"example.com" not in file.read_bytes()
        assert (b"More." in file.read_bytes()) == (file == log.path)
    assert [each.stat().st_mode & 0o777 for each in (log.path, log.path.parent)] == [0o600, 0o700]
    assert (log.path.parent / ".gitignore").read_text() == "*\n"

    hunch("run", path, "--traffic", "--max-cost", 0, "--output", "out.csv")
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))
    assert [(len(row["id"]), row["logged_calls"]) for row in rows] == [(1, "2"), (18, "1"), (16, "1")]
    assert all(row["urgent"] for row in rows)
    assert len(engine.calls) == 4


def test_a_field_whose_name_marks_a_secret_reaches_neither_the_log_nor_a_shadow(engine, log):
    live = spec(key="session_id", redact=["secrets"])
    secret = {"password": "hunter2", "X-Api-Key": "a1b2c3d4", "Cookie": "sid=9f8e7d", "token": 'a "b" c'}
    plain = {"body": "Help", "session_id": "s-1001", "max_tokens": "4096", "has_password": "true"}
    judge(live, plain | secret, shadow=spec(state=["body", "password"]))
    assert logged(log) == [plain | dict.fromkeys(secret, "[SECRET]")]
    assert engine.calls[-1].state == {"body": "Help", "password": "[SECRET]"}


def test_verdicts_on_traffic_are_gold_for_it_alone(engine, tmp_path):
    (tmp_path / "rows.csv").write_text("body,g\n" + "".join(f"own {n} p=0.9,yes\n" for n in range(4)))
    questions, tests = {"urgent": URGENT | {"gold": "g"}}, {"urgent": {"min_accuracy": 0.9}}
    path = write_spec(tmp_path, source="rows.csv", questions=questions, tests=tests)
    for n in range(4):
        judge(path, body=f"row {n} p=0.9", log=True)
    assert not hunch_duckdb.test(path, traffic=True, max_cost=0).passed
    assert "Saved 4 verdicts" in hunch("review", path, "--traffic", "--max-cost", 0, keys="yyyy")
    hunch("test", path, "--traffic", "--max-cost", 0)
    judge(path, body="row 0 p=0.9", log=True)
    assert flush(30)
    assert "stale" not in hunch("docs", path, "--traffic")
    judge(path, body="a new row", log=True)
    assert flush(30)
    assert "stale" in hunch("docs", path, "--traffic")
    assert "lapsed" not in hunch("test", path)
    assert hunch_duckdb.run(path, traffic=True, output="out.csv").rows == 5
    assert "not both" in hunch("test", path, "--traffic", "--source", "x.csv", code=2)


def test_reports_and_receipts_of_traffic_are_told_from_those_of_the_source(engine, tmp_path):
    (tmp_path / "rows.csv").write_text("body\nown\n")
    path = write_spec(tmp_path, source="rows.csv")
    judge(path, body="live", log=True)
    own, live = (hunch_duckdb.test(path, receipt=True, traffic=each) for each in (False, True))
    assert (own.receipt.name, live.receipt.name) == ("t.results.json", "t.results__traffic.json")
    assert ["add `--traffic`" in str(each) for each in (own, live)] == [False, True]
    assert "from `--source`" in str(hunch_duckdb.diff(path, against=path, source=tmp_path / "rows.csv"))


def test_each_root_of_a_folder_reads_its_own_rows_from_the_store_that_was_used(engine, tmp_path):
    masked = spec(judgment="a", key="body", state=["body", "to"], redact=["emails"])
    project = load([masked, spec(judgment="b", state="title")], store=tmp_path / "own.duckdb")
    for to in "xy":
        judge(project, body="ann@example.com", to=to, node="a", log=True)
    with pytest.raises(SourceError, match=r"No traffic is logged for b .* rows for a"):
        hunch_duckdb.run(project, traffic=True)
    judge(project, title="bob@example.com", cc="cy@example.com", node="b", log=True)
    assert hunch_duckdb.run(project, traffic=True, max_cost=0).rows == 3
    log = TrafficLog.beside(project.store.path)
    assert logged(log, "b") == [{"title": "bob@example.com", "cc": "[EMAIL]"}]
    assert hunch_duckdb.run(spec(state="title"), source="traffic(own.duckdb:b)").rows == 1


def test_a_column_with_the_name_of_a_setting_is_still_a_column(engine, log, caplog):
    named = spec(state=["log", "node", "shadow"])
    judge(named, log=True, node=None, shadow="a.yml")
    judge(named, {"log": "old", "node": "old", "shadow": "old"}, log="new", node="n1", shadow="dark")
    judge(spec(), body="x", log="an extra field")
    assert [call.text for call in engine.calls] == ["true  a.yml", "new n1 dark", "x"]
    assert logged(log) == []
    assert "turns no logging on" in caplog.text
    judge(named, {"log": "l", "node": "n", "shadow": "s"}, log=True, node="t")
    assert logged(log) == [{"log": "l", "node": "n", "shadow": "s"}]


def test_a_shadow_answers_afterwards_on_its_own_cap_and_makes_the_diff_free(engine, tmp_path, log):
    live = load(path := write_spec(tmp_path, redact=["emails"]), max_cost=DailyBudget(1))
    candidate = write_spec(tmp_path, judgment="next", questions=REWORDED)
    released = threading.Event()
    engine.fault = lambda call, _: (
        asyncio.to_thread(lambda: released.wait(30) and None) if "wait" in json.dumps(call.body) else None
    )
    for n in range(3):
        judge(live, body=f"{n} ann@example.com", shadow=candidate)
    spent = live.budget.spent
    assert not flush(0.2)
    released.set()
    assert len(logged(log, "next")) == len(logged(log)) == 3
    assert sorted(call.text for call in engine.calls) == [f"{n // 2} [EMAIL]" for n in range(6)]
    assert live.budget.spent == spent
    assert load(path, max_cost=DailyBudget(1, name="shadow")).budget.spent == pytest.approx(
        engine.spent - spent
    )
    assert "3 rows" in hunch("diff", candidate, "--against", path, "--traffic", "--max-cost", 0)


def test_a_new_row_does_not_wait_behind_slow_shadows_on_the_same_server(engine):
    released, live = threading.Event(), load(spec())

    async def hold_shadows(call, _):
        while "Can it wait?" in json.dumps(call.body) and not released.is_set():
            await asyncio.sleep(0.01)

    engine.fault = hold_shadows
    for n in range(4):
        judge(live, body=f"row {n}")
    try:
        for n in range(4):
            judge(live, body=f"row {n}", shadow=spec(questions=REWORDED))
        engine.wait_for(8)
        assert asyncio.run(asyncio.wait_for(ajudge(live, body="new"), 10))
    finally:
        released.set()


def test_a_shadow_that_fails_or_shares_a_cap_is_reported_once(engine, log, caplog, monkeypatch):
    monkeypatch.setattr(shadow, "DEFAULT_DOLLARS_A_DAY", 0)
    for n, candidate in enumerate(["absent.yml", spec(questions=REWORDED), spec(state="title")] * 2):
        assert judge(spec(), body=f"row {n}", shadow=candidate)["urgent"]["label"]
        assert len(logged(log)) == n + 1
    assert len(engine.calls) == 6
    for words in ("cannot be read", "'shadow' of $0.00 a day is reached", "needs title"):
        assert caplog.text.count(words) == 1
    both = Budget(1)
    judge(load(spec(), max_cost=both), body="x", shadow=load(spec(questions=REWORDED), max_cost=both))
    monkeypatch.setenv("HUNCH_MAX_COST", "2")
    judge(spec(), body="x", shadow=load(spec(questions=REWORDED), max_cost=1))
    assert flush(30)
    assert "both spend from max_cost $1.00" in caplog.text
    assert "both spend from HUNCH_MAX_COST" in caplog.text


def test_a_locked_or_damaged_log_does_not_hold_up_the_answer(engine, log, caplog):
    judge(spec(), body="first", log=True)
    assert flush(30)
    with closing(sqlite3.connect(log.path)) as other:
        other.execute("begin exclusive")
        assert judge(spec(), body="second", log=True)
        assert not flush(0.1)
    assert len(logged(log)) == 2
    log.path.write_text("not a database" * 20)
    assert judge(spec(), body="third", log=True)
    assert judge(spec(), body="third", other="x" * 1_000_000, log=True)
    assert flush(30)
    assert "were not logged" in caplog.text
    assert "1,000,000 characters" in caplog.text
    assert "delete it" in hunch("traffic", code=1)


def test_the_oldest_rows_make_room_and_pruning_erases_the_text(engine, log, monkeypatch):
    assert "No traffic" in hunch("traffic")
    monkeypatch.setenv("HUNCH_TRAFFIC_MB", "0.1")
    for n in range(100):
        judge(spec(), body="same", n=n, padding="private " * 500, log=True)
    kept = [int(row["n"]) for row in logged(log)]
    assert kept == list(range(100 - len(kept), 100))
    assert 80_000 < log.path.stat().st_size <= 100_000
    assert f"t: {len(kept)} rows from {len(kept)} calls" in hunch("traffic")
    assert "Erased 0" in hunch("traffic", "prune", "--older-than", 1)
    hunch("traffic", "prune", "--judgment", "t", keys="n", code=1)
    assert f"Erased {len(kept)}" in hunch("traffic", "prune", "--judgment", "t", "--yes")
    assert b"private" not in log.path.read_bytes()


def log_rows(pipeline, worker):
    for n in range(20):
        judge(pipeline, body="same", worker=worker if n else "", n=n, log=True)
        if n % 4 == 0:
            flush()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_workers_log_at_once_and_finish_before_they_exit(engine, log):
    judge(pipeline := load(spec()), body="same", log=True)
    fork = multiprocessing.get_context("fork")
    workers = [fork.Process(target=log_rows, args=(pipeline, n)) for n in range(4)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join(60)
        worker.kill()
    assert flush(30)
    assert [each[:3] for each in log.summary()] == [("t", 1 + 1 + 4 * 19, 1 + 4 * 20)]


def test_a_script_finishes_its_shadow_before_it_exits(engine, log):
    judge(spec(), body="x")
    code = f"import hunch_duckdb; hunch_duckdb.judge({spec()}, body='x', shadow={spec(questions=REWORDED)})"
    assert subprocess.run([sys.executable, "-c", code], check=True, capture_output=True).stderr == b""
    assert logged(log) == [{"body": "x"}]
    assert judge(spec(questions=REWORDED), body="x")["urgent"]["cached"]
