"""hunch-ai 0.3.1 wrote `store.sql` and `answers.json`; see `fill.py`."""

import json
import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import duckdb
import pytest
from click.testing import CliRunner

from hunch_duckdb.cli import main

HERE = Path(__file__).parent
THEIRS = json.loads((HERE / "answers.json").read_text())


@pytest.fixture(autouse=True)
def work(tmp_path, monkeypatch, engine):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(HERE / "project", "project")
    in_their_store((HERE / "store.sql").read_text())


def in_their_store(script):
    with closing(sqlite3.connect("store.sqlite")) as theirs:
        theirs.executescript(f"pragma journal_mode = wal; {script}")


def hunch(*arguments):
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


def imported():
    return hunch("store", "import", "store.sqlite", "--spec", "project").output


def edit(name, old, new):
    text = Path("project", name).read_text()
    assert old in text
    Path("project", name).write_text(text.replace(old, new))


def test_a_run_after_the_import_gives_their_answers_for_nothing(engine):
    edit("rows.csv", "7,Deploy,Commit 3f786850e387550fdab836ed7e6dc881de23001b", "7,Deploy,Commit [BLOB]")
    edit("billing.yml", "where: team == 'billing'", "where: team == 'billing' and id != '7'")
    before = Path("store.sqlite").read_bytes()
    output = imported()
    assert "not carried over" not in output
    assert "from deepseek:deepseek-flash" in output
    assert hunch("run", "project", "--max-cost", "0").exit_code == 0
    for name, rows in THEIRS.items():
        ours = duckdb.read_parquet(str(next(Path(".hunch/target").rglob(f"{name}.parquet"))))
        ours = {row["id"]: row for row in ours.to_arrow_table().to_pylist()}
        for key, given in rows.items():
            # A score's p is here the probability of its label, and there the engine's confidence.
            row = {column: cell for column, cell in given.items() if column not in ("anger_p", "size_p")}
            if (name, key) != ("billing", "7"):
                assert {column: ours[key][column] for column in row} == pytest.approx(row, abs=1e-3), key
    assert {row["team_by"] for row in THEIRS["triage"].values()} == {"jev-1.14.0", "jev-1.13.0"}
    assert "All is down" not in (tested := hunch("test", "project/triage.yml", "--max-cost", "0")).output
    assert tested.exit_code == 0, tested.output
    assert "Imported 0 new answers for 8 rows" in imported()
    assert not engine.calls
    assert Path("store.sqlite").read_bytes() == before


def test_a_row_that_is_redacted_differently_is_named_and_asked_again(engine):
    output = imported()
    assert "triage: 1 row not carried over" in output
    assert "Rows: 7\n" in output
    assert "billing:" not in output
    assert hunch("run", "project").exit_code == 0
    # Its answers downstream did come over, although it could not be known that it would get there.
    [call] = engine.calls
    assert "3f786850e387" in call.text


@pytest.mark.parametrize(
    ("old", "new", "left_out"),
    [
        ("How angry?", "How cross?", "anger"),
        ("billing: Money, tech: Faults", "tech: Faults, billing: Money", "team"),
        ("[subject, body]", "[body, subject]", "urgent, team, anger, topics__refund, topics__delivery"),
        ("model: jev-1.14.0", "model: jev-1.15.0", "urgent, team, anger, topics__refund, topics__delivery"),
    ],
)
def test_no_answer_is_attached_to_what_the_model_did_not_see(old, new, left_out):
    edit("rows.csv", "3f786850e387550fdab836ed7e6dc881de23001b", "[BLOB]")
    edit("triage.yml", old, new)
    output = imported()
    assert "triage: 8 rows not carried over" in output
    assert f"Questions: {left_out}. Rows: 1, 2," in output


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ("model = 'jev-1.15.0'", "another version of jev-1.14.0"),
        ("answer = json_set(answer, '$.noul', 1.5)", "not a set of probabilities"),
        ("answer = null", "not a set of probabilities"),
    ],
)
def test_an_answer_that_would_be_refused_here_is_left_out(change, reason):
    in_their_store(f"update answers set {change} where model = 'jev-1.14.0' and answer like '%0.55}}'")
    assert re.search(f"triage: 1 row not carried over, because .*{reason}.*\n.*Rows: 5\n", imported())


def test_the_wrong_arguments_are_explained():
    assert "Name their spec with --spec" in hunch("store", "import", "store.sqlite").output
    assert "is not one" in hunch("store", "import", "project/rows.csv", "--spec", "project").output
    assert hunch("store", "--store", "b.duckdb", "import", "store.sqlite", "--spec", "project").exit_code == 0
    assert Path("b.duckdb").exists()
    assert not Path(".hunch/store.duckdb").exists()
    in_their_store("drop table answers")
    assert "cannot be read as a store of hunch-ai: no such table" in imported()
