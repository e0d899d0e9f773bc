"""Segments, baselines and shares in `hunch test`, and the gate on a drop in `hunch diff`."""

import json

import pytest

from tests.measure.helpers import GOLDEN_TEAM, GOLDEN_URGENT, HEADER, RIGHT, WRONG, flat, verdict_line

COLUMNS = ["body", "gold", "lang"]


def in_language(name, rows):
    return [(*row, name) for row in rows]


def test_a_weak_segment_fails_a_check_that_the_whole_meets(work):
    work.rows(
        [*in_language("en", RIGHT * 20), *in_language(" de", RIGHT + WRONG), *in_language("", WRONG)], COLUMNS
    )
    work.spec(tests={"urgent": {"min_accuracy": 0.8, "by": "lang"}})
    result = work.hunch("test")
    urgent = work.judgment["questions"]["urgent"]
    assert [(c["check"], c["passed"]) for c in urgent["checks"]] == [
        ("min_accuracy", True),
        ("min_accuracy by lang", False),
    ]
    assert "missed in 2 of 3 segments ((empty), de). Worst: (empty): 0.0 is below the limit 0.8" in flat(
        result
    )
    assert [(s["segment"], s["accuracy"]["value"]) for s in urgent["segments"]] == [
        ("en", 1),
        ("de", 0.5),
        ("(empty)", 0),
    ]
    assert (result.exit_code, max(map(len, result.output.splitlines())) <= 80) == (1, True)
    for min_rows, code, said in [
        (5, 0, "with 2 under min_rows left out"),
        (41, 1, "no segment has 41 asked rows"),
    ]:
        work.spec(tests={"urgent": {"min_accuracy": 0.8, "by": "lang", "min_rows": min_rows}})
        result = work.hunch("test")
        assert (result.exit_code, said in flat(result)) == (code, True)


def test_a_segment_without_gold_fails_unless_it_was_never_asked(work):
    work.rows([*in_language("en", RIGHT), ("p=0.9", "", "de")], COLUMNS)
    work.spec(tests={"urgent": {"min_accuracy": 0.8, "by": ["lang", "urgent"]}})
    assert "de cannot be measured: no row has gold" in flat(work.hunch("test"))
    work.spec(tests={"urgent": {"min_accuracy": 0.8, "by": ["lang", "urgent"]}}, where="lang == 'en'")
    assert work.hunch("test").exit_code == 0


def test_a_segment_is_redacted_and_stays_text(work):
    work.rows([*in_language("ann@example.com", WRONG), *in_language("<b>'\x1b[31m", WRONG)], COLUMNS)
    work.spec(tests={"urgent": {"min_accuracy": 0.8, "by": "lang"}}, redact=["emails"])
    shown = work.hunch("test").output + work.results_file.read_text()
    work.hunch("docs")
    page = (work.folder / "t.report.html").read_text()
    assert not any(text in shown + page for text in ("ann@", "\x1b", "u001b"))
    assert "<td>&lt;b&gt;&#39;" in page
    work.rows([*in_language("ann@example.com", WRONG), *in_language("bo@example.com", RIGHT * 9)], COLUMNS)
    assert "missed in 1 of 2 segments" in flat(work.hunch("test"))


def test_weights_bring_the_rows_with_gold_to_the_population(work):
    rows = [*in_language("de", WRONG * 5), *in_language("en", RIGHT * 5 + [("p=0.9", "")] * 80)]
    work.rows(rows, COLUMNS)
    work.spec(weights={"by": "lang", "population": {"de": 0.1, "en": 0.9}})
    work.hunch("test")
    urgent = work.judgment["questions"]["urgent"]
    assert urgent["accuracy"]["value"] == pytest.approx(0.9)
    assert (urgent["labels"][0]["raw"], urgent["labels"][0]["value"]) == pytest.approx((0.9, 0.82))
    work.spec("old", source="../rows.csv", questions={"urgent": GOLDEN_URGENT | {"act": 0.85}})
    assert "from 90.0% to 90.0%" in work.hunch("diff", "--against", "old/t.yml").output


def test_one_verdict_does_not_undo_the_weights_of_a_partial_key(work):
    work.rows([*in_language("de", WRONG * 5 + [("p=0.9", "")] * 80), *in_language("en", RIGHT * 5)], COLUMNS)
    work.spec(
        weights={"by": "lang", "population": {"de": 0.5, "en": 0.5}}, tests={"urgent": {"min_accuracy": 0.8}}
    )
    line = verdict_line(1, {"body": "p=0.9 (row 1)"}, "key_right", "no", "disputed")
    (work.folder / "t.reviews.csv").write_text(HEADER + line)
    assert "FAIL min_accuracy: 0.5 is below" in flat(work.hunch("test"))


def test_a_weighted_group_without_gold_passes_no_check_and_no_gate(work, engine):
    work.rows([*in_language("de", [("p=0.9", "")] * 10), *in_language("en", RIGHT * 30)], COLUMNS)
    weights, tests = {"by": "lang", "population": {"de": 0.9, "en": 0.1}}, {"urgent": {"min_accuracy": 0.8}}
    work.spec(weights=weights, tests=tests)
    assert "no row has random gold in de, which `weights` counts. Add gold" in flat(
        done := work.hunch("test")
    )
    assert done.exit_code == 1
    work.spec("old", source="../rows.csv")
    work.spec(weights=weights, questions={"urgent": GOLDEN_URGENT | {"instructions": "Now?"}})
    before = engine.odds
    engine.odds = lambda text, question: 0.1 if int(text.split()[-1][:-1]) <= 10 else before(text, question)
    assert work.hunch("diff", "--against", "old/t.yml", "--max-drop", "0.3").exit_code == 1
    done = work.hunch("diff", "--against", "old/t.yml", "--max-drop", "0.3", "--gold-only")
    assert (done.exit_code, "no row is in de" in flat(done)) == (1, True)
    work.spec(weights={"by": "lang", "population": {"de": 0, "en": 1}}, tests=tests)
    assert work.hunch("test").exit_code == 0


def test_a_weighted_group_without_rows_passes_no_check_unless_where_leaves_it_out(work):
    settings = {
        "weights": {"by": "lang", "population": {"de": 0.9, "en": 0.1, "fr": 0}},
        "metrics": {"flagged": {"rule": "urgent == 'yes'"}},
        "tests": {"urgent": {"min_accuracy": 0.8}, "flagged": {"max_rate": 0.9}},
    }
    work.rows(in_language("en", RIGHT), COLUMNS)
    work.spec(**settings)
    said = flat(done := work.hunch("test"))
    assert done.exit_code == 1
    for check in ("min_accuracy", "max_rate"):
        assert f"{check} cannot be measured: no row is in de, which" in said
    work.rows([*in_language("en", RIGHT), *in_language("de", WRONG)], COLUMNS)
    work.spec(**settings, where="lang == 'en'")
    assert work.hunch("test").exit_code == 0


def test_rows_reviewed_for_a_low_p_do_not_change_what_an_act_automates(work):
    def automated():
        work.hunch("test")
        steps = work.judgment["questions"]["urgent"]["dial"]
        return next(each["automated"] for each in steps if (each["threshold"], each["side"]) == (0.8, "all"))

    work.rows([("p=0.95", "")] * 45 + [("p=0.6", "")] * 15)
    work.spec(questions={"urgent": GOLDEN_URGENT | {"act": 0.8}})
    audited = [*range(1, 16), *range(46, 51)]
    lines = [
        verdict_line(n, {"body": f"p={0.95 if n < 46 else 0.6} (row {n})"}, "labeled", "yes", kind)
        for kind, rows in [("audit", audited), ("uncertain", range(51, 61))]
        for n in rows
    ]
    for count in (20, 30):
        (work.folder / "t.reviews.csv").write_text(HEADER + "".join(lines[:count]))
        assert automated() == pytest.approx(0.75)


def test_an_outgrown_audit_vouches_for_no_segment(work):
    work.rows([("p=0.9", "")] * 40)
    work.spec(tests={"urgent": {"min_accuracy": 0.8, "by": "urgent"}})
    work.hunch("review", "--audit", "20", keys="y" * 20)
    assert work.hunch("test").exit_code == 0
    work.rows([("p=0.9", "")] * 200)
    assert "FAIL min_accuracy by urgent" in flat(work.hunch("test"))


@pytest.mark.parametrize(
    ("higher", "said"),
    [
        (["de", "en"], "PASS higher: de 90.0%, en 50.0%; the 95% interval of the difference, 0.1504 to 0.56"),
        (["en", "de"], "is not above 0"),
        (["de", "fr"], "FAIL higher cannot be measured: no row is in fr"),
    ],
)
def test_a_metric_is_measured_and_compared_by_segment(work, higher, said):
    work.rows(
        [*in_language("en", RIGHT * 20), *in_language("de", [RIGHT[0], WRONG[0]] * 9 + [RIGHT[1]] * 2)],
        COLUMNS,
    )
    work.spec(
        metrics={"flagged": {"rule": "urgent == 'yes'", "by": "lang"}}, tests={"flagged": {"higher": higher}}
    )
    assert said in flat(work.hunch("test"))
    segments = work.judgment["metrics"]["flagged"]["segments"]
    assert [(s["rate"]["value"], s["true_rate"]["value"]) for s in segments] == [
        (0.5, 0.5),
        (0.9, pytest.approx(0.45)),
    ]


@pytest.mark.parametrize(
    ("baseline", "accuracy", "said"),
    [
        ({"match": r"P=0\.[39]"}, 1, "The baseline is as accurate"),
        ({"match": "it's", "columns": ["lang"]}, 0.5, "The model is significantly more accurate"),
        ("'p=0.3' in body or lang == 'x'", 23 / 44, "The model is significantly more accurate"),
    ],
)
def test_a_baseline_is_measured_on_the_same_rows(work, baseline, accuracy, said):
    work.rows(in_language("en", [*RIGHT * 21, *WRONG, ("p=0.9", "")]), COLUMNS)
    work.spec(questions={"urgent": GOLDEN_URGENT | {"baseline": baseline}})
    assert said in flat(work.hunch("test"))
    found = work.judgment["questions"]["urgent"]["baseline"]
    assert (found["rows"], found["accuracy"], found["model_accuracy"]) == (44, accuracy, 42 / 44)


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"questions": {"urgent": GOLDEN_URGENT | {"baseline": "gold == 'yes'"}}}, "may not read 'gold'"),
        (
            {"questions": {"urgent": GOLDEN_URGENT | {"baseline": {"match": "("}}}},
            "baseline pattern '(' is not valid",
        ),
        (
            {"questions": {"urgent": GOLDEN_URGENT | {"baseline": {"columns": ["body"]}}}},
            "give either `match`",
        ),
        ({"tests": {"urgent": {"min_accuracy": 0.8, "by": "lnag"}}}, "no column 'lnag'"),
        ({"tests": {"urgent": {"higher": ["a", "b"], "by": "lang"}}}, "two segments of a metric"),
    ],
)
def test_lint_refuses(work, changes, said):
    work.rows([], COLUMNS)
    work.spec(**changes)
    assert said in flat(work.hunch("lint"))


def test_shares_come_from_random_gold_alone(work):
    def yes_share(*verdicts):
        lines = (verdict_line(n, {"body": f"p=0.9 (row {n})"}, *each) for n, each in enumerate(verdicts, 1))
        (work.folder / "t.reviews.csv").write_text(HEADER + "".join(lines))
        work.hunch("test")
        return [
            (x["raw"], x["value"])
            for x in work.judgment["questions"]["urgent"]["labels"]
            if x["label"] == "yes"
        ]

    work.rows([("p=0.9", "")] * 60)
    work.spec()
    audit = [("labeled", "yes")] * 15 + [("labeled", "no")] * 5
    assert yes_share(*audit, *[("labeled", "no", "shadow")] * 20) == [(1, 0.75)]
    assert yes_share(*audit, *[("skipped", "")] * 5) == []


def changed_answers(work, engine, rows, wrong):
    """The new wording gets the first `wrong` rows wrong."""
    work.rows(rows)
    work.spec("old", source="../rows.csv")
    work.spec(questions={"urgent": GOLDEN_URGENT | {"instructions": "Now?"}})

    def odds(text, question):
        return 0.1 if question["instructions"] == "Now?" and int(text.split()[-1][:-1]) <= wrong else 0.9

    engine.odds = odds
    return lambda *options: work.hunch("diff", "--against", "old/t.yml", *options)


def test_a_drop_that_the_sign_test_misses_fails_and_only_gold_is_asked(work, engine):
    rows = [("a", "no")] * 8 + [("a", "yes")] * 192 + [("a", "")] * 50
    diff = changed_answers(work, engine, rows, 26)
    assert diff("--gold-only", "--fail-on-regression").exit_code == 0
    result = diff("--gold-only", "--max-drop", "0.02")
    assert (result.exit_code, len(engine.calls)) == (1, 400)
    assert "more rows with gold would confirm such a drop" in flat(result)
    assert diff("--gold-only", "--max-drop", "0.11").exit_code == 0


@pytest.mark.parametrize(("gold_rows", "code"), [(0, 1), (30, 1), (200, 0)])
def test_equal_answers_rule_out_a_drop_only_on_enough_rows(work, engine, gold_rows, code):
    diff = changed_answers(work, engine, [("a", "yes")] * gold_rows + [("a", "")], 0)
    result = diff("--gold-only", "--max-drop", "0.02", "--format", "json")
    assert (result.exit_code, json.loads(result.stdout)["drop_ruled_out"]) == (code, not code)
    assert diff("--gold-only", "--max-drop", "0.02").exit_code == code


def test_a_change_that_cannot_alter_a_label_needs_no_gold(work, engine):
    diff = changed_answers(work, engine, [("a", "")], 0)
    work.spec(questions={"urgent": GOLDEN_URGENT | {"act": 0.99}})
    assert diff("--max-drop", "0.02").exit_code == 0


def test_a_multi_is_gated_as_a_whole(work, engine):
    topics = {"type": "multi", "instructions": "Which?", "criteria": {"a": None, "b": None}, "gold": "gold"}
    work.rows([("x", "a|b")] * 100)
    work.spec("old", source="../rows.csv", questions={"topics": topics})
    work.spec(questions={"topics": topics | {"instructions": "Now?"}})

    def odds(text, question):
        row, words = int(text.split()[-1][:-1]), question["instructions"]
        return 0.1 if words.startswith("Now?") and row % 16 == "ab".index(words[-2]) else 0.9

    engine.odds = odds
    result = work.hunch("diff", "--against", "old/t.yml", "--max-drop", "0.14")
    assert result.exit_code == 1
    assert [flat(result).count(f"14 points is {said}") for said in ("ruled out", "not ruled out")] == [2, 1]


def test_reordered_options_are_gated(work):
    work.rows([("pick=tech", "tech")] * 5)
    work.spec("old", source="../rows.csv", questions={"team": GOLDEN_TEAM})
    work.spec(questions={"team": GOLDEN_TEAM | {"criteria": dict(reversed(GOLDEN_TEAM["criteria"].items()))}})
    result = work.hunch("diff", "--against", "old/t.yml", "--max-drop", "0.02")
    assert (result.exit_code, "is not ruled out for team" in result.output) == (1, True)
