"""A check that cannot be measured, or that rests on a bad row, never passes."""

import re
import subprocess
import sys

import pytest

from hunch_duckdb.errors import HunchError
from tests.macros.answers import FAILED, choice, yes_no

WITH_GOLD = [
    "min_accuracy",
    "min_auroc",
    "max_calibration_error",
    "min_act_accuracy",
    "min_recall",
    "max_brier",
    "max_missed",
    "max_false_alarms",
]
CHECKS = [*WITH_GOLD, "min_rate", "max_rate"]
GOOD = {"id": [1, 2], "a": [yes_no(0.9), yes_no(0.1)], "gold": ["yes", "no"], "w": [1.0, 1.0]}


def with_row(**cells):
    row = {"id": 3, "a": yes_no(0.9), "gold": "yes", "w": 1.0} | cells
    return {name: [*values, row[name]] for name, values in GOOD.items()}


@pytest.fixture
def loosest(measure):
    """A check at the limit that any measured value meets."""

    def run(name, columns, **kwargs):
        [row] = measure("check", columns, name, int(name.startswith("max")), weight="w", key="id", **kwargs)
        return row

    return run


@pytest.mark.parametrize("name", CHECKS)
def test_rows_not_asked_are_counted_and_failed_rows_fail(loosest, name):
    skipped = loosest(name, with_row(a=None))
    assert (skipped["passed"], skipped["not_asked"]) == (True, 1)
    failed = loosest(name, with_row(a=FAILED, gold=None))
    assert (failed["passed"], failed["value"]) == (False, None)
    assert failed["reason"] == "1 failed answer (row 3: HTTP 422)"


@pytest.mark.parametrize("name", CHECKS)
@pytest.mark.parametrize("groups", [None, ["id"]])
def test_no_rows_fails(macros, con, name, groups):
    nothing = "(select 1 as id, 0.5 as y, true as gold where false)"
    [row] = macros.rows(con, "check", nothing, name, 0.5, p_yes="y", gold="gold", group_by_columns=groups)
    assert (row["passed"], row["rows"], row["reason"]) == (False, 0, "there are no rows")


@pytest.mark.parametrize("name", WITH_GOLD)
def test_blank_or_invalid_gold_fails(loosest, name):
    blank = loosest(name, GOOD | {"gold": ["", None]})
    assert (blank["passed"], blank["reason"]) == (False, "no row has gold")
    typo = loosest(name, with_row(gold="yse"))
    assert (typo["passed"], typo["reason"]) == (False, '1 invalid row (row 3: gold "yse" is not yes or no)')


@pytest.mark.parametrize("name", ["min_auroc", "max_calibration_error", "max_rate"])
@pytest.mark.parametrize(
    ("cells", "reason"),
    [
        ({"a": yes_no(0.9) | {"p_yes": float("nan")}}, "p_yes is nan"),
        ({"a": yes_no(1.7)}, "p_yes is 1.7"),
        ({"a": yes_no(0.1) | {"p_yes": -0.4}}, "p_yes is -0.4"),
        ({"a": yes_no(0.9) | {"p": None}}, "p is NULL"),
        ({"a": yes_no(0.9) | {"label": "maybe"}}, '"maybe" is not yes or no'),
        ({"w": -1.0}, "the weight is -1.0"),
        ({"w": None}, "the weight is NULL"),
        ({"w": float("nan")}, "the weight is nan"),
        ({"w": float("inf")}, "the weight is inf"),
        ({"w": 1e200}, "too large"),
    ],
)
def test_a_bad_number_fails(loosest, name, cells, reason):
    row = loosest(name, with_row(**cells))
    assert (row["passed"], row["value"]) == (False, None)
    assert reason in row["reason"]


@pytest.mark.parametrize(
    ("name", "columns", "reason"),
    [
        ("min_auroc", {"gold": ["yes", "yes"]}, "gold has one class: no row is no"),
        ("min_auroc", {"w": [0.0, 1.0]}, "gold has one class: no row is yes"),
        ("min_auroc", {"a": [choice("yes"), choice("no")]}, "it needs a yes/no question"),
        ("max_brier", {"gold": ["yes|no"] * 2}, "no row has a single gold label"),
        ("min_accuracy", {"w": [0.0, 0.0]}, "every weight is 0"),
        ("min_accuracy", {"a": [None, None]}, "no row was asked"),
        (
            "min_accuracy",
            {"a": [0.9, 0.1]},
            "2 invalid rows (row 1: the answer is DOUBLE, not an answer struct)",
        ),
        ("min_act_accuracy", {"a": [yes_no(0.6), yes_no(0.4)]}, "nothing with gold was acted on"),
        ("min_recall", {"gold": ["no", "no"]}, "no row has gold yes"),
        ("max_missed", {"a": [yes_no(1)] * 2}, "the rule holds on every row with gold"),
        ("max_false_alarms", {"a": [yes_no(0)] * 2}, "the rule holds on no row with gold"),
    ],
)
def test_an_unmeasurable_check_fails_with_its_reason(loosest, name, columns, reason):
    row = loosest(name, GOOD | columns)
    assert (row["passed"], row["value"], row["reason"]) == (False, None, reason)


@pytest.mark.parametrize("macro", ["dial", "confusion", "reliability", "roc_curve"])
def test_a_table_over_a_failed_row_gives_only_the_reason(measure, macro):
    [row] = measure(macro, with_row(a=FAILED))
    assert set(row.values()) == {None, "1 failed answer (HTTP 422)"}


@pytest.mark.parametrize(
    ("p_yes", "gold", "passed"),
    [("0.7", "yes", True), (None, "yes", False), (None, None, True), ("high", "yes", False)],
)
def test_a_missing_bare_probability_cannot_hide_a_row_with_gold(measure, p_yes, gold, passed):
    columns = {"y": ["0.9", "0.1", p_yes], "gold": ["yes", "no", gold]}
    assert measure("check", columns, "min_auroc", 0, p_yes="y")[0]["passed"] is passed


def test_a_rule_cannot_hide_a_failed_answer(measure):
    columns = {"one": [yes_no(0.1), yes_no(0.9), None], "two": [yes_no(0.1), FAILED, None]}
    rule = "one.label = 'yes' or two.label = 'yes'"
    [row] = measure("rate", columns, rule=rule, answer=["one", "two"])
    assert (row["value"], row["failed"], row["not_asked"]) == (None, 1, 1)
    assert "the rule is NULL" in measure("rate", columns, rule="two.label = 'yes'")[0]["reason"]


def test_recall_is_judged_on_its_lower_end(measure):
    [row] = measure("check", {"a": [yes_no(0.9)] * 10, "gold": [True] * 10}, "min_recall", 0.9)
    assert row["message"].startswith(
        "min_recall: 0.7225 (lower end of the 95% interval) is below the limit 0.9, on 10 rows. Run `hunch"
    )


@pytest.mark.parametrize(("act", "recall"), [(None, 0), (0.9, 1), (0.6, 0)])
def test_a_no_dismisses_its_row_unless_someone_reviews_it(measure, act, recall):
    assert measure("recall", {"a": [yes_no(0.3, act)], "gold": [True]})[0]["value"] == recall


def test_a_bare_probability_acts_exactly_at_its_threshold(measure):
    [row] = measure(
        "act_accuracy", {"y": [0.07, 0.95], "gold": [False] * 2}, p_yes="y", act={True: 0.99, False: 0.93}
    )
    assert (row["rows"], row["value"]) == (1, 1)


def test_a_value_on_its_limit_passes_and_one_just_short_shows_why_not(measure):
    columns = {"a": [yes_no(1)] * 10, "gold": [True] * 7 + [False] * 3, "w": [0.1] * 10}
    assert measure("check", columns, "min_accuracy", 0.7, weight="w")[0]["passed"]
    [row] = measure("check", columns, "min_accuracy", 0.70001, weight="w")
    assert row["message"].startswith("min_accuracy: 0.7 is below the limit 0.70001, on 10 rows. ")


def test_messages_hold_no_control_characters(loosest):
    assert '"a [2J b"' in loosest("min_accuracy", with_row(gold="a\x1b[2J\nb"))["message"]


def test_population_weights_rebalance_the_sample_and_refuse_other_values(measure, macros):
    columns = {"a": [yes_no(1)] * 4, "gold": [True, True, True, False], "kind": ["x", "x", "x", "it's"]}
    weight = macros.render("population_weight", "kind", {"x": 0.1, "it's": 0.9})
    assert measure("accuracy", columns, weight=weight)[0]["value"] == pytest.approx(0.1)
    weight = macros.render("population_weight", "kind", {"x": 1})
    assert "the weight is NULL" in measure("accuracy", columns, weight=weight)[0]["reason"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"threshold": None}, "`threshold` is required"),
        ({"threshold": 80}, "from 0 to 1, not 80"),
        ({"threshold": "high"}, "from 0 to 1"),
        ({"threshold": True}, "from 0 to 1"),
        ({"threshold": float("nan")}, "from 0 to 1"),
        ({"name": "min_acuracy"}, "no check called `min_acuracy`"),
        ({"gold": None}, "`gold` is required"),
        ({"answer": None}, "give either"),
        ({"p_yes": "y"}, "give either"),
        ({"answer": None, "p_yes": "a.p"}, "not of yes"),
        ({"labels": "a, b"}, "must be a list"),
        ({"group_by_columns": ["Passed"]}, "`Passed as another_name`"),
        ({"group_by_columns": ["value"]}, "`value as another_name`"),
    ],
)
def test_a_bad_argument_is_refused(macros, change, message):
    arguments = {"name": "min_accuracy", "threshold": 0.5, "answer": "a", "gold": "gold"} | change
    with pytest.raises(HunchError, match=re.escape(message)):
        macros.render("check", "t", **arguments)


def test_an_unknown_macro_names_the_nearest(macros):
    with pytest.raises(HunchError, match="Did you mean 'auroc'"):
        macros.render("aurok", "t")


def test_rendering_does_not_import_dbt():
    script = (
        "import sys; from hunch_duckdb.measure.macros import Macros;"
        "Macros().render('auroc', 't', 'a', 'gold'); print('dbt' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"
