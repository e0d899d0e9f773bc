"""What is reported, under whose name, and where it is written."""

import json
import os
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml

from hunch_duckdb.measure.macros import package_root
from tests.loopback import odds
from tests.measure.helpers import GOLDEN_URGENT, RIGHT, flat
from tests.programs import git
from tests.specs import TEAM

ACCURATE = {"urgent": {"min_accuracy": 0.9}}


def badge(work, *arguments, path="t.yml"):
    work.hunch("docs", *arguments, path=path)
    return Path("t.report.html").read_text().partition("<h2>")[2].partition("</span>")[0].rpartition(">")[2]


def test_each_spec_and_model_has_its_own_results(work, engine):
    work.rows(RIGHT)
    work.spec("a", source="../rows.csv", tests={"urgent": {"max_brier": 0}})
    work.spec("b", source="../rows.csv", tests=ACCURATE)
    work.hunch("test", path="b/t.yml")
    assert badge(work, path="a/t.yml") == "not tested"
    work.hunch("test", path="a/t.yml")
    engine.odds = lambda text, question: 0.5
    work.hunch("test", "--model", "jev-1.16.0", path="b/t.yml")
    assert [badge(work, path="a/t.yml"), badge(work, path="b/t.yml")] == ["fail", "pass"]
    assert badge(work, "--model", "jev-1.16.0", path="b/t.yml") == "fail"
    assert badge(work, "--sample", "1", path="b/t.yml") == "not tested"


def test_results_that_name_no_spec_are_shown_only_for_the_spec_that_they_fit(work):
    work.rows(RIGHT)
    work.spec(tests=ACCURATE)
    work.hunch("test")
    old = json.loads(work.results_file.read_bytes())
    del old["spec"], old["options"]["node"], old["judgments"]["t"]["empty"]
    del old["judgments"]["t"]["questions"]["urgent"]["not_checked"]
    work.results_file.write_text(json.dumps(old))
    next(work.results_file.parent.glob("results/*.json")).unlink()
    assert badge(work) == "pass"
    work.spec("b", source="../rows.csv", tests={"urgent": {"max_brier": 0}})
    assert badge(work, path="b/t.yml") == "not tested"


@pytest.mark.parametrize("command", [("test", "--junit", "pom.xml"), ("docs", "--output", "index.html")])
def test_only_a_commands_own_file_is_overwritten(work, command):
    work.rows(RIGHT)
    work.spec()
    assert [work.hunch(*command).exit_code for _ in range(2)] == [0, 0]
    Path(command[-1]).write_text("<mine/>")
    assert (work.hunch(*command).exit_code, Path(command[-1]).read_text()) == (1, "<mine/>")


def test_order_stability_without_a_limit_is_not_a_check(work, monkeypatch):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "summary.md")
    work.rows([("pick=tech", "")])
    work.spec(questions={"team": TEAM}, tests={"team": {"order_stability": {}}})
    result = work.hunch("test", "--junit", "out.xml")
    assert ("No checks" in result.output, "PASS" in result.output, badge(work)) == (True, False, "no checks")
    for text in (flat(result), Path("summary.md").read_text(), Path("t.report.html").read_text()):
        assert "order_stability is not a check" in text
    assert [each.tag for each in ElementTree.parse("out.xml").findall(".//testcase/*")] == ["skipped"]


def test_order_stability_on_a_student_is_not_a_check(work):
    work.rows([(f"{word} problem", word) for word in ("billing", "tech", "sales")] * 30)
    team = {"team": TEAM | {"gold": "gold"}}
    work.spec(questions=team)
    assert work.hunch("distill", "--student", "fast", "--output", "student").exit_code == 0
    work.spec(
        questions=team, model="distilled:student", tests={"team": {"order_stability": {"max_flip_rate": 0}}}
    )
    shown = flat(work.hunch("test"))
    assert ("not a check: a student never reads" in shown, "No checks" in shown) == (True, True)


def test_rows_without_input_are_counted_apart_from_those_that_where_leaves_out(work):
    rows = {"id": [1, 2, 3, 4], "body": ["p=0.9", None, "skip", None], "gold": ["yes", "no", "no", None]}
    pq.write_table(pa.table(rows), "rows.parquet")
    work.spec(source="rows.parquet", where="body != 'skip'", tests=ACCURATE)
    assert work.hunch("review", keys="y").exit_code == 0
    work.spec(
        source="rows.parquet", where="body != 'skip'", tests=ACCURATE, state=["body"], redact=["emails"]
    )
    result = work.hunch("test")
    assert "4 rows, 2 not asked because every input is empty, 1 left out by `where`" in flat(result)
    assert (result.exit_code, work.judgment["questions"]["urgent"]["gold"]["from_reviews"]) == (0, 1)


def test_a_unions_diff_names_its_engines_and_a_choice_shifts_by_its_old_label(work, engine):
    engine.odds = lambda text, asked: odds(
        "pick=tech@0.8" if asked["instructions"] == "old" else "pick=sales@0.8", asked
    )
    work.rows([("a", "")])
    for side in ("old", "new"):
        work.spec(side, source="../rows.csv", questions={"team": TEAM | {"instructions": side}})
        Path(side, "u.yml").write_text("judgment: u\nunion: [t, v]\nquestion: team\n")
        other = yaml.safe_load(Path(side, "t.yml").read_text()) | {"judgment": "v", "where": "body == 'b'"}
        Path(side, "v.yml").write_text(yaml.safe_dump(other))
    diff = json.loads(work.hunch("diff", "--against", "old", "--format", "json", path="new").stdout)
    branch, union = diff["judgments"]["t"], diff["judgments"]["u"]
    assert union["models"] == branch["models"]
    assert union["questions"]["team"]["mean_shift"] == pytest.approx(-0.8)


def test_the_shipped_workflow_fails_when_accuracy_collapses(work, engine):
    engine.odds = lambda text, question: 0.1 if question["instructions"] == "reversed" else 0.9
    work.rows([("text", "yes")] * 8)
    work.spec("hunch", source="../rows.csv")
    for step in ("init -q", "add hunch", "commit -qm spec", "update-ref refs/remotes/origin/main HEAD"):
        git(*step.split())
    work.spec(
        "hunch", source="../rows.csv", questions={"urgent": GOLDEN_URGENT | {"instructions": "reversed"}}
    )
    workflow = yaml.safe_load((package_root() / "examples/workflows/hunch-test.yml").read_text())
    scripts = [s["run"] for s in workflow["jobs"]["test"]["steps"] if s.get("run", "").startswith("hunch")]
    environment = os.environ | {"GITHUB_BASE_REF": "main"}
    runs = [
        subprocess.run(["bash", "-ec", s], env=environment, capture_output=True, text=True) for s in scripts
    ]
    assert [run.returncode for run in runs] == [0, 1]
    assert "significantly worse" in runs[1].stdout
