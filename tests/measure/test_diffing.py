import json
import re

import pytest
from markdown_it import MarkdownIt

from tests.loopback import error, odds
from tests.measure.helpers import GOLDEN_TEAM, GOLDEN_URGENT, HEADER, RIGHT, flat, verdict_line
from tests.programs import git
from tests.specs import ANGER, TEAM, URGENT

REWORDED = {"urgent": GOLDEN_URGENT | {"instructions": "new"}}


def commit(*paths):
    git("init")
    git("add", *paths)
    git("commit", "-m", "specs")


@pytest.fixture(autouse=True)
def two_answers(engine):
    """A row `A then B` is answered as A, but as B by a reworded question or a newer model."""

    def chosen(text, question):
        newer = question["instructions"] == "new" or engine.calls[-1].body["model"] == "jev-1.16.0"
        return odds(re.split(" then ", text)[-1 if newer else 0], question)

    engine.odds = chosen


def diff(work, *arguments, **options):
    return json.loads(work.hunch("diff", *arguments, "--format", "json", **options).stdout)


def test_flips_are_sorted_into_fixed_broken_and_noise(work, engine):
    work.rows([("p=0.9 then p=0.2", "yes"), ("p=0.48 then p=0.6", "yes"), ("p=0.9 then p=0.1", ""), *RIGHT])
    work.spec(questions={"urgent": GOLDEN_URGENT | {"act": 0.85}, "anger": ANGER, "team": TEAM})
    commit("t.yml")
    work.hunch("run")
    work.spec(questions={"urgent": REWORDED["urgent"] | {"act": 0.85}, "anger": ANGER, "more": ANGER})
    result = diff(work, "--against", "git:HEAD")["judgments"]["t"]
    urgent = result["questions"]["urgent"]
    assert [(f["row"], f["change"], f["noise"]) for f in urgent["flipped"]] == [
        ("1", "broken", False),
        ("2", "fixed", True),
        ("3", None, False),
    ]
    assert (urgent["p_value"], urgent["to_review"]) == (1, 1)
    assert urgent["mean_shift"] == pytest.approx((-0.7 + 0.12 - 0.8) / 5)
    assert (result["added"], result["removed"], result["questions"]["anger"]["changed"]) == (
        ["more"],
        ["team"],
        False,
    )
    assert [list(call.body["questions"]) for call in engine.calls[5:]] == [["urgent"]] * 5
    text = work.hunch("diff", "--against", "git:HEAD", "--limit", "2", "--fail-on-regression")
    assert text.exit_code == 0
    assert "row 2: no (0.52) -> yes (0.60), gold yes [fixed, noise]" in text.output
    assert "1 more flip;" in text.output
    assert max(map(len, text.output.splitlines())) <= 80


def test_only_a_significant_regression_fails_and_only_when_asked_to(work):
    work.rows([("p=0.9 then p=0.1", "yes")] * 6)
    work.spec()
    engines = ("--model", "jev-1.16.0")
    assert work.hunch("diff", *engines).exit_code == 0
    result = work.hunch("diff", *engines, "--fail-on-regression")
    assert result.exit_code == 1
    assert "p = 0.031, significantly worse" in result.output
    (work.folder / "t.reviews.csv").write_text(
        HEADER + verdict_line(1, "p=0.9 then p=0.1 (row 1)", "labeled", "no")
    )
    assert work.hunch("diff", *engines, "--fail-on-regression").exit_code == 0


def test_failed_answers_cannot_hide_a_regression(work, engine):
    work.rows([*RIGHT, ("poison", "yes")])
    work.spec()
    engine.fault = lambda call, reply: error(422) if "poison" in call.text else None
    result = work.hunch("diff", "--against", "t.yml", "--on-error", "null", "--fail-on-regression")
    assert result.exit_code == 1
    assert "1 failed answer (row 3" in flat(result)


def test_both_sides_share_one_cap(work, engine):
    work.rows(RIGHT * 2)
    work.spec()
    result = work.hunch("diff", "--model", "jev-1.16.0", "--max-cost", "0.00007")
    assert (result.exit_code, engine.calls) == (1, [])
    assert "Would ask 8 answers" in result.stderr


def test_a_choice_is_noise_by_its_lead_and_affects_only_exposures_of_its_labels(work):
    work.rows([("pick=tech@0.45 pick=sales@0.4 then pick=sales", "sales")])
    exposures = [
        {"name": "pager", "uses": {"team": ["tech"]}},
        {"name": "ledger", "uses": {"team": ["billing"]}},
        {"name": "board"},
    ]
    work.spec("old", questions={"team": GOLDEN_TEAM}, judgment="renamed")
    work.spec(questions={"team": GOLDEN_TEAM | {"instructions": "new"}}, exposures=exposures)
    result = diff(work, "--against", "old/renamed.yml")
    assert result["judgments"]["t"]["questions"]["team"]["noisy_flips"] == 1
    assert [each["name"] for each in result["exposures"]] == ["pager", "board"]


def test_a_folder_reports_judgments_that_came_and_went_and_rows_no_longer_asked(work):
    work.rows(RIGHT)
    shared = {"source": "../rows.csv", "questions": {"urgent": URGENT}}
    work.spec("p", **shared)
    gone = work.spec("p", judgment="gone", exposures=[{"name": "board"}], **shared)
    commit("p")
    gone.unlink()
    work.spec("p", judgment="came", **shared)
    work.spec("p", where="id == 1", **shared)
    output = flat(work.hunch("diff", "--against", "git:HEAD", path="p"))
    for expected in (
        "Judgments added: came",
        "Judgments removed: gone",
        "no longer asked 1 row",
        "Affects board",
    ):
        assert expected in output
    assert "came is new" in work.hunch("diff", "--against", "git:HEAD", "--node", "came", path="p").stderr


def test_a_new_spec_and_a_bad_ref_get_clear_messages(work, engine):
    work.rows(RIGHT)
    commit("rows.csv")
    work.spec()
    outcomes = {
        "git:HEAD": (0, "t.yml is new: git:HEAD does not have it."),
        "git:nope": (2, "git has no revision 'nope'"),
        "git:--all": (2, "git has no revision '--all'"),
        "nope.yml": (2, "nope.yml does not exist"),
    }
    for against, (code, message) in outcomes.items():
        result = work.hunch("diff", "--against", against)
        assert (result.exit_code, message in result.stderr) == (code, True), result.output
    assert (work.hunch("diff").exit_code, engine.calls) == (2, [])


def test_markdown_keeps_row_text_as_text_and_goes_to_the_summary(work, monkeypatch):
    work.rows([("p=0.9 then p=0.1 | <b>x</b> ![i](https://example.com)", "yes")])
    work.spec("old")
    work.spec(questions=REWORDED)
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(summary := work.folder / "summary.md"))
    text = work.hunch("diff", "--against", "old/t.yml", "--format", "markdown").stdout
    assert text.strip() == summary.read_text().strip()
    html = MarkdownIt().enable("table").render(text)
    assert "<code>p=0.9 then p=0.1 | &lt;b&gt;x&lt;/b&gt; ![i](https://example.com) (row 1)</code>" in html


def test_rewording_a_scores_levels_fixes_nothing(work):
    work.rows([("pick=2", "Livid")])
    work.spec("old", questions={"anger": ANGER})
    work.spec(questions={"anger": ANGER | {"criteria": ["Calm", "Cross", "Livid"], "gold": "gold"}})
    anger = diff(work, "--against", "old/t.yml")["judgments"]["t"]["questions"]["anger"]
    assert (anger["flips"], anger["fixed"], anger["old_accuracy"]) == (0, 0, 1)


def test_a_source_without_rows_has_nothing_to_diff_or_review(work):
    work.rows([])
    work.spec(questions={"team": GOLDEN_TEAM})
    assert "No answer changes." in work.hunch("diff", "--model", "jev-1.16.0").output
    assert "Nothing to review" in work.hunch("review", "--against", "t.yml").output


def test_levels_named_by_digits_and_a_where_that_matches_nothing_cannot_hide_a_regression(work):
    stars = ANGER | {"criteria": list("12345"), "gold": "gold"}
    work.rows([("pick=0 then pick=4", "0")] * 10)
    work.spec(questions={"stars": stars})
    commit("t.yml")
    for changes, verdict in (
        ({"questions": {"stars": stars | {"instructions": "new"}}}, "significantly worse"),
        ({"questions": {"stars": stars}, "where": "gold == 'never'"}, "cannot be ruled out"),
    ):
        work.spec(**changes)
        result = work.hunch("diff", "--against", "git:HEAD", "--fail-on-regression")
        assert (result.exit_code, verdict in flat(result)) == (1, True)


def test_with_reviews_a_diff_gives_the_estimate_that_test_gives(work):
    work.rows([("p=0.9 then p=0.8", "yes")] * 40)
    work.spec()
    commit("t.yml")
    work.spec(questions=REWORDED)
    work.hunch("review", "--audit", "10", keys="yn" * 5)
    work.hunch("test")
    estimates = diff(work, "--against", "git:HEAD")["judgments"]["t"]["questions"]["urgent"]["estimates"]
    assert estimates["new"]["value"] == work.judgment["questions"]["urgent"]["accuracy"]["value"] == 0.5
    assert "by reviews 50.0% (" in flat(work.hunch("diff", "--against", "git:HEAD"))


def gate(work, against, *arguments, **options):
    return work.hunch("diff", "--against", against, "--fail-on-regression", *arguments, **options)


@pytest.mark.parametrize(
    ("question", "row"),
    [(GOLDEN_URGENT, ("p=0.9 then p=0.1", "yes")), (GOLDEN_TEAM, ("pick=tech then pick=sales", "tech"))],
)
def test_a_renamed_question_is_paired_by_its_gold(work, question, row):
    work.rows([row] * 6)
    work.spec("old", questions={"before": question}, exposures=[{"name": "board", "uses": ["before"]}])
    work.spec(questions={"after": question})
    result = gate(work, "old/t.yml")
    assert result.exit_code == 0
    assert "Questions renamed: before to after after: no answer changes Affects board" in flat(result)
    work.spec(questions={"after": question | {"instructions": "new"}})
    result = gate(work, "old/t.yml")
    assert (result.exit_code, "0 fixed, 6 broken" in result.output) == (1, True)
    assert "6 to review" in work.hunch("review", "--against", "old/t.yml", "--audit", "0", keys="q").output


def test_a_renamed_judgment_is_paired_by_its_source_and_gold(work):
    work.rows([("p=0.9 then p=0.1", "yes")] * 6)
    work.spec("old", judgment="before", source="../rows.csv")
    work.spec("new", judgment="after", source="../rows.csv", questions=REWORDED)
    for only in ([], ["--node", "after"]):
        result = gate(work, "old", *only, path="new")
        assert (result.exit_code, "Judgments renamed: before to after" in result.output) == (1, True)
        assert "significantly worse" in result.output


@pytest.mark.parametrize(
    ("old", "new", "unpaired"),
    [
        ({"a": GOLDEN_URGENT}, {"b": GOLDEN_URGENT, "c": GOLDEN_URGENT}, ["t.a"]),
        ({"a": URGENT | {"gold": "since_renamed"}}, {"b": GOLDEN_URGENT}, ["t.a"]),
        ({"a": GOLDEN_URGENT}, {"a": GOLDEN_TEAM | {"criteria": {"yes": None, "no": None}}}, ["t.a"]),
        ({"urgent": URGENT}, {"b": URGENT}, ["t.urgent"]),
        ({"a": URGENT}, {"b": URGENT}, []),
        ({"a": GOLDEN_URGENT}, {"b": URGENT | {"gold": "other"}}, []),
        ({"a": GOLDEN_URGENT, "b": GOLDEN_URGENT}, {"a": GOLDEN_URGENT}, []),
        ({"a": GOLDEN_URGENT}, {"a": GOLDEN_URGENT, "b": GOLDEN_URGENT}, []),
    ],
)
def test_a_question_with_gold_that_may_have_been_replaced_does_not_pass(work, old, new, unpaired):
    work.rows([("p=0.9", "yes", "no")], ("body", "gold", "other"))
    (work.folder / "t.reviews.csv").write_text(HEADER + verdict_line(1, "p=0.9 (row 1)", "labeled", "yes"))
    work.spec(questions=old)
    commit("t.yml")
    work.spec(questions=new)
    assert diff(work, "--against", "git:HEAD")["unpaired"] == unpaired
    result = gate(work, "git:HEAD")
    assert (result.exit_code, "cannot be ruled out" in flat(result)) == (len(unpaired), bool(unpaired))
