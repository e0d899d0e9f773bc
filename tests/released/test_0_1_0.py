"""What 0.1.0 wrote still opens whole.

`0.1.0.tar.xz` is a project that 0.1.0 made against the loopback server. Never write it again with later code.
It is an archive because the store is mostly empty blocks, and hides itself from git.

- `.hunch/store.duckdb`: `hunch run --sample 50` of the 60 rows. A process then asked about the other ten and
  ended without a checkpoint, so they wait in a journal.
- `export/`, `triage.reviews.csv`, `.hunch/target/triage.json` and `students/`: `hunch store export`,
  `review`, `test` and `distill`, on a copy of that store.
- `answers.json`: what `register` returned for each row from the three specs, and the ledger.
"""

import json
import shutil
import tarfile
from pathlib import Path

import pytest

from hunch_duckdb import judge, load, register
from hunch_duckdb.store.transfer import export_parquet
from tests.distill.school import hunch
from tests.specs import as_in_sql

SPECS = {
    "hosted": "triage.yml",
    "fast": "students/fast/triage.yml",
    "accurate": "students/accurate/triage.yml",
}


@pytest.fixture(autouse=True)
def released(tmp_path, monkeypatch, engine):
    with tarfile.open(Path(__file__).with_name("0.1.0.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return json.loads(Path("answers.json").read_text())


def assert_holds(found, expected, within=1e-9, where=""):
    """Later releases may add fields."""
    if isinstance(expected, dict):
        for name, value in expected.items():
            assert_holds(found[name], value, within, f"{where}.{name}")
    elif isinstance(expected, list):
        for number, pair in enumerate(zip(found, expected, strict=True)):
            assert_holds(*pair, within, f"{where}[{number}]")
    else:
        assert found == (pytest.approx(expected, abs=within) if type(expected) is float else expected), where


def answers(con, spec):
    register(con, spec, name="f")
    return [g for (g,) in con.sql("select f(body) from 'rows.csv'").fetchall()]


@pytest.mark.parametrize(
    "commands",
    [
        [],
        [["store"]],
        [["store", "--store", "new.duckdb", "import", "export"]],
        [["store", "--store", "new.duckdb", "merge", ".hunch/store.duckdb"]],
        [["store", "export", "export"], ["store", "--store", "new.duckdb", "import", "export"]],
    ],
    ids=["as it is", "checkpointed", "imported", "merged", "exported onto the old export"],
)
def test_the_store_its_journal_and_its_export_hold_every_answer_and_charge(con, engine, released, commands):
    for command in commands:
        hunch(*command)
    pipeline = load("triage.yml", store="new.duckdb" if Path("new.duckdb").exists() else None)
    assert_holds(answers(con, pipeline), released["hosted"])
    assert_holds(pipeline.store.ledger().to_pylist(), released["ledger"])
    assert not engine.calls


def test_a_journal_beside_a_link_to_the_store_is_read(con, engine, released, store_path, monkeypatch):
    monkeypatch.delenv("HUNCH_STORE")
    store_path.symlink_to(store_path.rename(Path("shared.duckdb").resolve()))
    assert_holds(answers(con, "triage.yml"), released["hosted"])
    hunch("store")
    assert not list(store_path.parent.rglob("*.jsonl"))
    assert_holds(load("triage.yml", store="shared.duckdb").store.ledger().to_pylist(), released["ledger"])
    assert not engine.calls


def test_reading_does_not_migrate_the_store_so_a_read_only_one_will_do(con, released, store_path):
    before, pipeline = store_path.read_bytes(), load("triage.yml")
    assert_holds(answers(con, pipeline), released["hosted"])
    assert pipeline.store.writer.served_versions(["a" * 32]) == set()
    assert export_parquet(pipeline.store, Path("again").resolve()) == (180, 2)
    assert store_path.read_bytes() == before


def test_the_store_takes_new_answers_beside_the_old(con, engine, released, store_path):
    judge(pipeline := load("triage.yml"), body="A new row")
    pipeline.store.writer.checkpoint()
    copy = load("triage.yml", store=shutil.copy(store_path, "copy.duckdb"))
    assert as_in_sql(judge(copy, body="A new row")) == as_in_sql(judge(pipeline, body="A new row"))
    assert_holds(answers(con, copy), released["hosted"])
    assert len(engine.calls) == 1


@pytest.mark.parametrize("kind", ["fast", "accurate"])
def test_a_student_answers_as_it_did(con, engine, released, kind):
    # The embedded model's last digits differ between processors.
    assert_holds(answers(con, SPECS[kind]), released[kind], within=1e-4)
    assert not engine.calls


def test_the_reviews_give_the_same_figures(engine):
    before = json.loads(Path(".hunch/target/triage.json").read_text())["judgments"]["triage"]["questions"]
    shutil.rmtree(".hunch/target")
    hunch("test", "triage.yml", code=1)
    results = next(Path(".hunch/target").rglob("*.json"))
    after = json.loads(results.read_text())["judgments"]["triage"]["questions"]
    figures = ("gold", "accuracy", "act_accuracy", "calibration_error", "brier", "dial")
    assert_holds(after, {name: {each: before[name][each] for each in figures} for name in ("urgent", "team")})
    assert not engine.calls


def test_the_results_file_makes_a_report(engine):
    assert hunch("docs", "triage.yml", "--output", "report.html") == "Wrote report.html\n"
    assert "53.7%" in Path("report.html").read_text(encoding="utf-8")
    assert not engine.calls
