import json
import re
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from hunch_duckdb import spec_yaml
from tests.dbt_support import DbtProject
from tests.loopback import odds
from tests.measure.helpers import GOLDEN_TEAM, GOLDEN_URGENT, RIGHT, WRONG, flat
from tests.specs import ANGER, TEAM, URGENT


def test_results_hold_numbers_worked_out_by_hand(work):
    work.rows([*RIGHT * 3, *WRONG, ("skip p=0.9", "no")])
    work.spec(
        where="'skip' not in body",
        questions={"urgent": GOLDEN_URGENT | {"act": 0.85}},
        tests={"urgent": {"min_accuracy": 0.75, "min_auroc": 0.95, "min_act_accuracy": 0.2}},
    )
    result = work.hunch("test")
    urgent = work.judgment["questions"]["urgent"]
    assert result.exit_code == 1
    assert urgent["accuracy"]["value"] == 6 / 8
    assert urgent["accuracy"]["ci"] == pytest.approx([0.4093, 0.9285], abs=1e-4)
    assert urgent["auroc"] == 15 / 16
    assert urgent["calibration_error"] == pytest.approx((3 * 0.1 + 3 * 0.2 + 0.8 + 0.7) / 8)
    assert [(c["check"], c["passed"], c["limit"]) for c in urgent["checks"]] == [
        ("min_accuracy", True, 0.75),
        ("min_auroc", False, 0.95),
        ("min_act_accuracy", True, 0.2),
    ]
    assert [(each["row"], each["p"]) for each in urgent["mistakes"]] == [("7", 0.8), ("8", 0.7)]
    assert (urgent["advice"]["act"], urgent["advice"]["automated"]) == (0.7, 1)
    assert "9 rows, 1 left out by `where`" in result.output
    assert "p=0.8 (row 7)" in result.output
    assert result.output.splitlines()[-1] == "Failed: 2 of 3 checks passed, 1 failed."
    assert max(map(len, result.output.splitlines())) <= 80


def test_a_warning_is_reported_and_never_fails(work):
    work.rows(WRONG)
    work.spec(tests={"urgent": {"min_accuracy": 0.9, "severity": "warn"}})
    result = work.hunch("test", "--junit", "out/junit.xml")
    assert result.exit_code == 0
    assert "WARN min_accuracy" in result.output
    assert ElementTree.parse(work.folder / "out/junit.xml").find("testsuite").get("failures") == "0"


def test_multis_scores_metrics_and_weights(work, engine):
    engine.odds = lambda text, question: (
        float(question["instructions"][-2] in text.split()[0])
        if question["type"] == "noul"
        else odds(text, question)
    )
    work.rows(
        [
            ("ab pick=2", "a|B", "Furious", "paid"),
            ("a pick=0", "b", "0", "free"),
            ("- pick=0", "-", "1", "free"),
            ("- pick=1", "a", "1:Annoyed", "free"),
        ],
        ("body", "tags", "level", "plan"),
    )
    multi = {"type": "multi", "instructions": "Which?", "criteria": {"a": None, "b": None}, "gold": "tags"}
    work.spec(
        questions={"topics": multi, "anger": ANGER | {"gold": "level"}},
        weights={"by": "plan", "population": {"free": 0.9, "paid": 0.1}},
        metrics={"stop": {"rule": "'a' in topics or anger >= 2"}},
        tests={"topics": {"min_accuracy": 0.4}, "stop": {"max_missed": 0.5, "max_false_alarms": 0.75}},
    )
    assert work.hunch("test").exit_code == 0
    accuracies = {name: each["accuracy"]["value"] for name, each in work.judgment["questions"].items()}
    assert accuracies == pytest.approx({"topics": 0.4, "topics__a": 0.4, "topics__b": 0.7, "anger": 0.7})
    stop = work.judgment["metrics"]["stop"]
    assert [stop[name]["value"] for name in ("rate", "missed", "false_alarms")] == pytest.approx(
        [0.4, 0.5, 0.75]
    )


def test_a_row_sent_down_the_wrong_branch_is_wrong_not_invalid(work):
    work.rows([("p=0.9 pick=tech", "tech"), ("p=0.9 pick=tech", "later"), ("p=0.1 pick=later", "later")])
    work.spec("p", judgment="first", source="../rows.csv", questions={"urgent": URGENT})
    calm = GOLDEN_TEAM | {"criteria": {"later": None, "never": None}}
    for name, label, team in (("hot", "yes", GOLDEN_TEAM), ("calm", "no", calm)):
        work.spec(
            "p", judgment=name, source="ref(first)", where=f"urgent == '{label}'", questions={"team": team}
        )
    (work.folder / "p/all.yml").write_text(
        spec_yaml({"judgment": "all", "union": ["hot", "calm"], "question": "team"})
    )
    assert work.hunch("test", path="p").exit_code == 0
    judgments = json.loads(work.results_file.with_name("p.json").read_bytes())["judgments"]
    measured = {
        name: judgments[name]["questions"]["team"]["accuracy"]["value"] for name in ("hot", "calm", "all")
    }
    assert measured == {"hot": 1 / 2, "calm": 1, "all": 2 / 3}
    assert "calm" not in work.hunch("test", "--node", "hot", path="p").output
    assert work.hunch("review", "--node", "all", "--audit", "0", path="p", keys="1").exit_code == 0
    assert work.hunch("test", path="p").output.count("1 from reviews") == 1
    work.hunch("docs", path="p")
    assert "pick=tech (row 2)" in (work.folder / "p.report.html").read_text()


def test_examples_are_asked_of_the_own_model_without_where_or_escalation(work, engine):
    work.rows([])
    work.spec(
        where="body == 'never'",
        questions={"urgent": URGENT | {"act": 0.99, "escalate": {"model": "jev-1.16.0"}}},
        examples=[
            {"name": "kept", "row": {"body": "p=0.9"}, "expect": {"urgent": True}},
            {"name": "moved", "row": {"body": "p=0.8"}, "expect": {"urgent": "no"}},
        ],
    )
    result = work.hunch("test")
    assert result.exit_code == 1
    assert "FAIL moved: urgent is yes (p 0.80), not no" in result.output
    assert [each["passed"] for each in work.judgment["examples"]] == [True, False]
    assert [call.body["model"] for call in engine.calls] == ["jev-1.14.0"] * 2


def test_order_stability_catches_an_engine_that_favours_the_first_option(work, engine):
    def swayed(text, question):
        return odds(f"pick={next(iter(question['criteria']))}" if "vague" in text else text, question)

    engine.odds = swayed
    work.rows([("vague", ""), *[("pick=tech", "")] * 3])
    work.spec(
        questions={"team": TEAM},
        tests={"team": {"order_stability": {"permutations": 1, "max_flip_rate": 0.2}}},
    )
    assert work.hunch("test").exit_code == 1
    [check] = work.judgment["questions"]["team"]["checks"]
    assert (check["check"], check["value"], check["rows"]) == ("order_stability", 0.25, 4)


def test_one_estimate_covers_rows_examples_and_reorderings(work, engine):
    work.rows([("pick=tech", "")] * 5)
    work.spec(
        questions={"team": TEAM},
        tests={"team": {"order_stability": {"sample": 3}}},
        examples=[{"row": {"body": "pick=sales"}, "expect": {"team": "sales"}}],
    )
    refused = work.hunch("test", "--max-cost", "0.0001")
    assert (refused.exit_code, engine.calls) == (1, [])
    assert "Would ask 12 answers in 9 requests" in refused.output.splitlines()[-1]
    assert work.hunch("test", "--max-cost", "0.01").exit_code == 0
    assert work.hunch("test", "--max-cost", "0").exit_code == 0
    assert len(engine.calls) == 9


def test_source_model_and_sample_replace_the_specs(work, engine):
    work.rows(RIGHT * 5)
    work.spec(source="absent.csv")
    result = work.hunch("test", "--source", "rows.csv", "--sample", "3", "--model", "jev-1.16.0")
    assert "t on jev-1.16.0: 3 rows" in result.output
    assert [call.body["model"] for call in engine.calls] == ["jev-1.16.0"] * 3


def test_users_text_stays_text_in_the_summary_junit_and_terminal(work, monkeypatch):
    name = "a|b \\| <img src=x> [c](https://example.com) `d` @e \x1b[31m"
    work.rows([("p=0.9 \x1b]0;title\x07", "no")])
    work.spec(examples=[{"name": name, "row": {"body": "p=0.9"}, "expect": {"urgent": "no"}}])
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(summary := work.folder / "summary.md"))
    summary.write_text("Earlier step")
    result = work.hunch("test", "--junit", "out.xml")
    html = MarkdownIt().enable("table").render(summary.read_text())
    assert html.startswith("<p>Earlier step</p>")
    assert "<td>urgent</td>\n<td>accuracy</td>\n<td>0.0%</td>" in html
    assert (
        "&lt;img src=x&gt; [c](https://example.com) `d` @e : urgent is yes (p 0.90), not no</code></td>"
        in html
    )
    assert "<img src=x>" in ElementTree.parse(work.folder / "out.xml").find(".//failure").get("message")
    assert "\x1b" not in result.output


@pytest.mark.parametrize("key", ["id", "body"])
def test_no_row_text_reaches_the_store_folder_and_no_secret_is_shown(work, key):
    (work.folder / "rows.csv").write_text("id,body,gold\nann@example.com,p=0.9 zebra bob@example.com,no\n")
    work.spec(key=key, redact=["emails"])
    shown = work.hunch("test").output + work.hunch("review", "--list").output + work.hunch("docs").output
    shown += (work.folder / "t.report.html").read_text()
    assert shown.count("zebra") == 3
    assert "@example.com" not in shown
    kept = b"".join(path.read_bytes() for path in (work.folder / ".hunch").rglob("*") if path.is_file())
    assert b"mistakes" in kept
    assert b"zebra" not in kept
    assert b"@example.com" not in kept


def test_a_student_is_not_graded_on_the_rows_it_learned_from(work):
    rows = [("p=0.9 fire alarm", "yes"), ("p=0.1 thank you", "no")]
    work.rows(rows * 40)
    work.spec(tests={"urgent": {"min_accuracy": 0.5}})
    work.hunch("run")
    assert (
        work.hunch("distill", "--student", "fast", "--holdout", "0.25", "--output", "student").exit_code == 0
    )
    result = work.hunch("test", "--model", "distilled:student")
    learned = work.judgment["learned_from"]
    assert 40 < learned < 80
    assert work.judgment["questions"]["urgent"]["checks"][0]["rows"] == 80 - learned
    assert f"{learned} left out because the student learned from them" in flat(result)
    diff = json.loads(work.hunch("diff", "--model", "distilled:student", "--format", "json").stdout)
    assert diff["judgments"]["t"]["questions"]["urgent"]["rows"] == 80 - learned


def test_dbt_and_the_command_give_identical_numbers(work):
    work.rows(
        [
            (f"p={n * 37 % 101 / 100}", "yes" if n * 37 % 101 > n else "no", "ab"[n % 3 > 0])
            for n in range(90)
        ],
        ("body", "gold", "plan"),
    )
    limits = dict.fromkeys(["min_accuracy", "min_auroc", "min_act_accuracy", "min_recall"], 1)
    limits |= dict.fromkeys(["max_calibration_error", "max_brier"], 0)
    weights = {"by": "plan", "population": {"a": 0.75, "b": 0.25}}
    work.spec(questions={"urgent": GOLDEN_URGENT | {"act": 0.7}}, weights=weights, tests={"urgent": limits})
    work.hunch("run", "--output", "answers.parquet")
    work.hunch("test")
    arguments = {"answer": "a", "gold": "gold", "weight": "w"}
    tests = [
        {f"hunch.{name}": {"name": name, "arguments": arguments | {"threshold": limit}}}
        for name, limit in limits.items()
    ]
    model = f"""
        select gold, {{{{ hunch.population_weight("plan", {weights["population"]}) }}}} as w,
            struct_pack(label := urgent, p := urgent_p, route := urgent_route, p_yes := urgent_pyes) as a
        from '{work.folder / "answers.parquet"}'
    """
    schema = json.dumps({"models": [{"name": "judged", "data_tests": tests}]})
    project = DbtProject.create(
        work.folder / "dbt", {"models/judged.sql": model, "models/schema.yml": schema}
    )
    run = project.run("build", "--store-failures")
    checks = work.judgment["questions"]["urgent"]["checks"]
    assert len(checks) == len(limits)
    with project.connect() as con:
        for check in checks:
            stored = con.sql(
                f"select value, message from {run.results[check['check']]['relation_name']}"
            ).fetchall()
            assert stored == [
                (
                    pytest.approx(check["value"], abs=1e-12),
                    re.sub(r"t\.yml( --question \w+)?", "PATH", check["message"]),
                )
            ]
