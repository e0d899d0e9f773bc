"""Stores behind links, on read-only disks and under odd names, and stores that change while in use."""

import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from hunch_duckdb import HunchError, judge, load, register
from hunch_duckdb.store.store import Store
from hunch_duckdb.store.transfer import answers_by_model
from tests.distill.school import hunch
from tests.loopback import MODEL
from tests.specs import URGENT, as_in_sql, judge_rows, spec, write_spec

PRUNE = ("store", "prune", "--model", MODEL, "--yes")


def python(*arguments):
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def held(path):
    return sum(answers_by_model(Store(path))["answers"].to_pylist())


@pytest.mark.parametrize("linked", [".hunch", ".hunch/store.duckdb"])
def test_checkouts_that_link_to_one_store_share_it(engine, tmp_path, monkeypatch, linked):
    monkeypatch.delenv("HUNCH_STORE")
    first, second = (write_spec(tmp_path / name) for name in ("first", "second"))
    judge(first, body="x")
    (link := second.parent / linked).parent.mkdir(exist_ok=True)
    link.symlink_to(first.parent / linked)
    python("-c", f"from hunch_duckdb import judge; [judge({str(second)!r}, body=each) for each in 'xy']")
    judge(first, body="y")
    assert len(engine.calls) == 2
    (real := first.parent / ".hunch" / "store.duckdb").chmod(0o600)
    monkeypatch.chdir(second.parent)
    assert "Removed 2 answers" in hunch(*PRUNE)
    assert (link.is_symlink(), real.stat().st_mode & 0o777, held(real)) == (True, 0o600, 0)


CHANGES = {
    "deleted": lambda path, _: shutil.rmtree(path.parent),
    "moved": lambda path, _: path.parent.rename(path.parent.with_name("old")),
    "restored": lambda path, backup: (shutil.rmtree(path.parent), shutil.copytree(backup, path.parent)),
    "pruned": lambda *_: python("-m", "hunch_duckdb", *PRUNE),
    "file deleted": lambda path, _: path.unlink(),
    "file overwritten": lambda path, backup: shutil.copyfile(backup / path.name, path),
}


@pytest.mark.parametrize(
    ("change", "in_tables"),
    [(name, in_tables) for name in CHANGES for in_tables in (True, False) if in_tables or "file" not in name],
)
def test_a_live_process_notices_that_its_answers_are_gone(
    con, engine, store_path, tmp_path, change, in_tables
):
    register(con, pipeline := load(spec()))
    pipeline.store.create()
    backup = shutil.copytree(store_path.parent, tmp_path / "backup")
    engine.odds = lambda *_: 0.9
    assert judge_rows(con, 2)[0] == as_in_sql(judge(spec(), body="row 0."))
    if in_tables:
        pipeline.store.writer.checkpoint()
    CHANGES[change](store_path, backup)
    engine.odds = lambda *_: 0.1
    assert judge(spec(), body="row 0.")["urgent"]["label"] == "no"
    assert [each["urgent"]["label"] for each in judge_rows(con, 3)] == ["no"] * 3
    pipeline.store.writer.checkpoint()
    assert (len(engine.calls), held(store_path)) == (5, 3)


@pytest.mark.parametrize("change", ["pruned", "deleted"])
def test_answers_that_vanish_during_a_batch_are_asked_again(con, engine, store_path, monkeypatch, change):
    monkeypatch.setenv("HUNCH_CONCURRENCY", "1")
    engine.fault = lambda call, _: CHANGES[change](store_path, None) and None if call.number == 10 else None
    register(con, spec())
    assert all(judge_rows(con, 20))
    assert 20 < len(engine.calls) <= 30


def test_stores_in_rotation_keep_one_journal_and_timer_each(engine, tmp_path, monkeypatch):
    monkeypatch.setattr("hunch_duckdb.store.writer._CHECKPOINT_AFTER_SECONDS", 3600)
    paths, before = [tmp_path / str(n) / "store.duckdb" for n in range(6)], set(threading.enumerate())
    for n, path in enumerate(paths * 3):
        judge(load(spec(), store=path), body=f"row {n}.")
    timers = [each for each in set(threading.enumerate()) - before if isinstance(each, threading.Timer)]
    assert len(timers) == len(list(tmp_path.rglob("*.jsonl"))) == len(paths)
    for path in paths:
        Store(path).writer.checkpoint()
    assert not list(tmp_path.rglob("*.jsonl"))


def test_stored_rows_do_not_open_a_store_that_has_only_grown(con, engine, monkeypatch):
    register(con, pipeline := load(spec()))
    first = judge_rows(con, 3)
    pipeline.store.writer.checkpoint()
    monkeypatch.setattr(pipeline.store.database, "open", None)
    assert judge_rows(con, 3) == first


READ_ONLY = """
import os, sys
from hunch_duckdb import HunchError, judge, load
from hunch_duckdb.store import transfer
from hunch_duckdb.store.store import Store
from pathlib import Path

spec, warm, folder = {spec!r}, {warm!r}, Path({folder!r})
judge(warming := load(spec, store=warm), body="warm")  # Another user may be unable to read Python's modules.
warming.store.writer.checkpoint()
transfer.merge(Store(Path(warm + "2")), warming.store)
if os.getuid() == 0:
    os.setuid(65534)
pipeline = load(spec, store=folder / "locked" / "store.duckdb")
print([judge(pipeline, body=each)["urgent"]["p_yes"] for each in ("p=0.1", "p=0.2")])
print(transfer.merge(Store(folder / "merged.duckdb"), pipeline.store))
try:
    judge(pipeline, body="new")
except HunchError as error:
    print(error)
"""


def test_a_read_only_store_is_read_and_a_missing_answer_is_not_bought(engine, store_path):
    judge(pipeline := load(spec()), body="p=0.1")
    pipeline.store.writer.checkpoint()
    judge(pipeline, body="p=0.2")
    with TemporaryDirectory() as folder:
        locked = shutil.copytree(store_path.parent, Path(folder, "locked"))
        for path in (locked, *locked.rglob("*")):
            path.chmod(0o555 if path.is_dir() else 0o444)
        Path(folder).chmod(0o777)
        said = python("-c", READ_ONLY.format(spec=spec(), warm=f"{store_path}.warm", folder=folder))
    assert said.splitlines()[:2] == ["[0.1, 0.2]", "Moved(answers=2, ledger_entries=2)"]
    assert "cannot be written" in said
    assert [call.text for call in engine.calls] == ["p=0.1", "p=0.2", "warm"]


@pytest.mark.parametrize("name", ["k=v/~a.db", "it's [é] *#%20/{a}:b.duckdb"])
def test_odd_names_work(engine, tmp_path, monkeypatch, name):
    monkeypatch.setenv("HUNCH_STORE", str(path := tmp_path / name))
    judge(spec(), body="x")
    assert "1 answers" in hunch("store")
    hunch("store", "export", export := f"{path}.export")
    assert "Removed 1 answers" in hunch(*PRUNE)
    assert "Imported 1 new" in hunch("store", "import", export)
    assert held(Path(shutil.copy(path, tmp_path / "copy.duckdb"))) == 1
    assert not list(tmp_path.rglob("*.wal*"))


@pytest.mark.parametrize("name", ["why?/store.duckdb", "a?b=1.duckdb", "a\\b/store.duckdb"])
def test_a_name_that_duckdb_misreads_is_refused_before_paying(engine, tmp_path, name):
    with pytest.raises(HunchError, match=r"the path has a `.` in it; nothing asked"):
        judge(load(spec(), store=tmp_path / name), body="x")
    assert (engine.calls, list(tmp_path.iterdir())) == ([], [])


def test_a_url_is_refused_and_never_becomes_a_folder(engine, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    load(spec()).store.create()
    for arguments in (["export"], ["import"], ["merge"], ["--store"]):
        assert "must be local" in hunch("store", *arguments, "s3://bucket/x", code=2)
    with pytest.raises(HunchError, match="must be local"):
        load(spec(), store=Path("gs://bucket/x"))
    monkeypatch.setenv("HUNCH_STORE", "https://127.0.0.1/x.duckdb")
    with pytest.raises(HunchError, match="must be local"):
        judge(spec(), body="x")
    assert (os.listdir(), engine.calls) == ([".hunch"], [])  # noqa: PTH208


def test_checks_run_beside_a_read_only_store(engine, tmp_path):
    (tmp_path / "rows.csv").write_text("body,gold\np=0.9,yes\n")
    gated = {"questions": {"urgent": URGENT | {"gold": "gold"}}, "tests": {"urgent": {"min_accuracy": 1}}}
    path = str(write_spec(tmp_path, source="rows.csv", **gated))
    hunch("run", path, "--output", str(tmp_path / "answers.csv"))
    # The tests may run as root, whom no mode stops. A file in the folder's place stops everyone.
    shutil.rmtree(tmp_path / ".hunch" / "target")
    (tmp_path / ".hunch" / "target").touch()
    said = hunch("test", path)
    assert "Wrote no results" in said
    assert "1 of 1 check passed" in said
