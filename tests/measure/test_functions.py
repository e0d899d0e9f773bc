"""The commands as functions, and what `test` writes."""

import asyncio
import json
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import duckdb
import jsonschema
import pytest

import hunch_duckdb
from hunch_duckdb import Budget, diff, lint, load, results, run, test
from hunch_duckdb.errors import ArgumentError, BudgetError, HunchError
from tests.measure.helpers import GOLDEN_TEAM, GOLDEN_URGENT, RIGHT, WRONG
from tests.programs import git

MARKUP = "<img src=x onerror=alert(1)>"
STRICT = {"urgent": {"min_accuracy": 0.9}}


def test_run_pays_and_results_only_reads_and_neither_prints(work, engine, capfd):
    work.rows([("p=0.9", "yes"), (f"p=0.2 {MARKUP}", "no")])
    work.spec()
    with pytest.raises(BudgetError, match="Call run"):
        results("t.yml")
    assert [row["urgent"] for row in results("t.yml", on_error="null")] == [None, None]
    assert all(row["urgent"] for row in results("t.yml", model="local:minilm", on_error="null"))
    with pytest.raises(BudgetError, match="max_cost"):
        run("t.yml", max_cost=0)
    assert engine.calls == []

    async def in_a_loop():
        return run(Path("t.yml"), output=Path("out.csv"), max_cost=budget)

    budget = Budget(1)
    done = asyncio.run(in_a_loop())
    assert (done.rows, done.saved, done.outputs) == (2, 2, ["out.csv"])
    assert done.cost == budget.spent > 0
    rows = results("t.yml")
    assert ",".join(rows[0]) == Path("out.csv").read_text().splitlines()[0]
    assert (rows[-1]["urgent"], len(rows[1:]), list(rows.to_pandas().urgent_p)) == ("no", 1, [0.9, 0.8])
    assert duckdb.sql("select id from rows where urgent = 'yes'").fetchall() == [("1",)]
    assert "&lt;img" in rows._repr_html_()
    assert (len(engine.calls), *capfd.readouterr()) == (2, "", "")


def test_results_hold_the_answers_that_run_kept_from_an_earlier_wording(work, engine):
    for rows, instructions in ((RIGHT[:1], "old"), (RIGHT, "new")):
        work.rows(rows)
        work.spec(
            on_change="new_rows_only", questions={"urgent": GOLDEN_URGENT | {"instructions": instructions}}
        )
        run("t.yml")
    assert [(row["urgent"], row["urgent_stale"]) for row in results("t.yml")] == [
        ("yes", True),
        ("no", False),
    ]
    assert len(engine.calls) == 2


def test_a_failed_gate_names_the_check_in_pytests_output(work):
    work.rows(RIGHT + WRONG)
    work.spec(tests=STRICT)
    Path("test_gate.py").write_text(
        "from hunch_duckdb import test\n\ndef test_gate():\n    assert test('t.yml').passed\n"
    )
    command = [sys.executable, "-m", "pytest", "-q", "--disable-plugin-autoload", "test_gate.py"]
    output = subprocess.run(command, capture_output=True, text=True).stdout
    assert "1 failed. t.urgent: min_accuracy 0.5, limit 0.9.>.passed" in output
    assert output.splitlines()[-1].startswith("1 failed in")


def test_dicts_and_loaded_specs_keep_their_cap_and_show_text_as_text(work, engine):
    work.rows([(f"{body} {MARKUP}", gold) for body, gold in RIGHT + WRONG])
    old = {"judgment": "t", "model": "jev-1.13.0", "source": "rows.csv", "state": "body", "tests": STRICT}
    old["questions"] = {"urgent": GOLDEN_URGENT}
    with pytest.raises(BudgetError):
        test(load(old, max_cost=0))
    tested = test(old)
    assert (bool(tested), tested.files, tested.cost > 0) == (False, [], True)
    assert "FAIL min_accuracy" in str(tested)
    html = tested._repr_html_()
    assert (html.count("<img"), "&lt;img" in html) == (3, True)
    engine.odds = lambda text, question: 0.5
    changed = diff(old | {"questions": {"urgent": GOLDEN_URGENT | {"instructions": "new"}}}, against=old)
    assert changed.passed
    assert f"t.urgent: {changed.judgments['t'].changes['urgent'].flips} flipped" in repr(changed)
    assert f"{MARKUP} (row" in changed._repr_markdown_().partition("| ` p=")[2].partition(" ` |")[0]
    assert not diff(old, model="jev-1.16.0", max_drop=0.01)


@pytest.mark.parametrize(
    "call",
    [
        lambda: run("t.yml", sample=0),
        lambda: test("t.yml", source=[{"body": "x"}]),
        lambda: test(load("t.yml"), model="jev-1.16.0"),
        lambda: test("t.yml", on_error="skip"),
        lambda: diff("t.yml"),
        lambda: diff("t.yml", against="t.yml", limit="1; select 1"),
        lambda: diff("t.yml", against="t.yml", max_drop=2),
        lambda: diff("t.yml", against="gone.yml"),
    ],
)
def test_a_wrong_argument_is_refused_before_asking(work, engine, call):
    work.rows(RIGHT)
    work.spec()
    with pytest.raises(ArgumentError):
        call()
    assert engine.calls == []


def test_lint_returns_problems_instead_of_raising_them(work):
    work.rows(RIGHT)
    work.spec()
    assert (lint("t.yml").judgments, bool(lint(load("t.yml")))) == (["t"], True)
    work.spec(state="bdy")
    [problem] = (linted := lint("t.yml")).problems
    assert (bool(linted), problem.file, "'bdy'" in repr(linted)) == (False, "t.yml", True)
    assert hunch_duckdb.__version__ == version("hunch-duckdb")


def test_a_receipt_is_the_same_from_any_folder_and_both_files_fit_the_schema(work, monkeypatch):
    work.rows(RIGHT + WRONG)
    work.spec("evals", source="../rows.csv", tests={"urgent": STRICT["urgent"] | {"by": "gold"}})
    git("init")
    git("commit", "-m", "Start", "--allow-empty")
    work.hunch("test", "--receipt", "--model", "jev-1.16.0", "--sample", "4", path="evals/t.yml")
    receipt = work.folder / "evals/t.results__jev_1_16_0.json"
    first, stored = receipt.read_text(), json.loads(work.results_file.read_bytes())
    assert stored == json.loads(Path(".hunch/target/evals/t__jev_1_16_0.json").read_bytes())
    assert git("rev-parse", "HEAD").startswith(stored["git_sha"])
    assert (stored["sample"], stored["cost"] > 0, len(stored["judgments"]["t"]["spec_hash"])) == (4, True, 16)
    schema = json.loads(work.hunch("test", path="--schema").output)
    for each in (stored, json.loads(first)):
        jsonschema.validate(each, schema)
    stored["judgments"]["t"]["questions"]["urgent"]["accuracy"] = "high"
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(stored, schema)
    monkeypatch.chdir("evals")
    test("t.yml", receipt=True, model="jev-1.16.0", sample=4)
    assert receipt.read_text() == first
    Path("results.json").write_text("[1]")
    with pytest.raises(HunchError, match="did not write it"):
        test(".", receipt=True)


def test_counts_of_rows_acted_on_escalated_and_answered_none(work, engine):
    rows = [("tech@0.95", "tech"), ("none_of_these@0.9", "tech"), ("tech@0.5", "tech")]
    work.rows([(f"pick={pick}", gold) for pick, gold in (*rows, ("tech@0.5", "billing"), ("tech@0.5", ""))])
    escalating = {"act": 0.8, "none": "Anything else", "escalate": {"model": "jev-1.16.0", "below": 0.6}}
    work.spec(questions={"team": GOLDEN_TEAM | escalating})
    shown = " ".join(work.hunch("test").output.split())
    assert "Escalated to jev-1.16.0: 3 of 5 rows, 0 of them acted on. Of the 2 with gold, 1 right." in shown
    team = work.judgment["questions"]["team"]
    assert team["act"] == {"threshold": 0.8, "automated": 0.4, "judged": 2, "wrong": 0.5}
    assert team["none_of_these"] == {"rows": 1, "share": 0.2}


def test_an_exposure_counts_each_row_that_it_sees_change_once(work, engine):
    work.rows([("a b", ""), ("a", ""), ("b", ""), ("", "")])
    asked = {name: {"type": "noul", "instructions": "x"} for name in "ab"}
    work.spec("old", questions=asked)
    engine.odds = lambda text, question: 0.9 if question["instructions"] in text.split() else 0.1
    exposures = [{"name": "both"}, {"name": "one", "uses": {"a": ["yes"]}}]
    work.spec(questions={name: asked[name] | {"instructions": name} for name in "ab"}, exposures=exposures)
    assert [(each.name, each.rows) for each in diff("t.yml", against="old/t.yml").exposures] == [
        ("both", 3),
        ("one", 2),
    ]
