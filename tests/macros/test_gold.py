import pytest

from tests.macros.answers import FAILED, choice, yes_no

LEVELS = ["0:Calm", "1:Annoyed", "2:Furious"]
OPTIONS = {"refund": "r", "Bug": "b"}


def marks(measure, answer, cells, **kwargs):
    """For each gold cell: whether the answer is right, or else the row's status."""
    columns = {"id": range(len(cells)), "a": [answer] * len(cells), "gold": cells}
    rows = sorted(measure("graded", columns, key="id", **kwargs), key=lambda row: row["row_key"])
    return [row["correct"] if row["status"] == "graded" else row["status"] for row in rows]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["yes", " YES\t", "y", "True", "T", "1", "1.0", "\u00a0yes\r\n", "yes|no", "N | T"], True),
        (["no", "N", "FALSE", "f", "0", "0.00"], False),
        ([True], True),
        ([1.0], True),
        ([0], False),
        (["", " \t", None], "no_gold"),
        (["x", "N/A", "yse", "2", "0.5", "nan", "yes|", "yes|maybe", "|"], "invalid"),
    ],
)
def test_yes_no_gold(measure, cells, expected):
    assert marks(measure, yes_no(0.9), cells) == [expected] * len(cells)


@pytest.mark.parametrize("labels", [None, ["billing", "it's a|b", "Login"]])
def test_choice_gold_ignores_case_and_takes_either_of_two(measure, labels):
    cells = ["billing", " Billing ", "login|BILLING", "login"]
    assert marks(measure, choice("billing"), cells, labels=labels) == [True, True, True, False]
    assert marks(measure, choice("it's a|b"), ["It's a|b"], labels=labels) == [True]


def test_labels_turn_a_typo_from_wrong_to_invalid(measure):
    assert marks(measure, choice("billing"), ["biling"]) == [False]
    assert (
        marks(measure, choice("billing"), ["biling", "billing|x"], labels=["billing", "login"])
        == ["invalid"] * 2
    )


def test_an_answer_outside_the_labels_is_invalid(measure):
    assert marks(measure, choice("other"), ["other"], labels=["billing", "login"]) == ["invalid"]


def test_labels_that_differ_only_in_case_stay_apart(measure):
    assert marks(measure, choice("us"), ["us", "US", "Us"], labels=["us", "US"]) == [True, False, "invalid"]


@pytest.mark.parametrize("labels", [None, LEVELS])
def test_score_gold_is_a_number_a_text_or_both(measure, labels):
    right, wrong = ["1", "1.0", "annoyed", "1:Annoyed", "1: annoyed", "2|1"], ["0", "Furious", "2:furious"]
    found = marks(measure, choice("1:Annoyed", score=1.2), right + wrong, labels=labels)
    assert found == [True] * len(right) + [False] * len(wrong)


def test_a_level_and_text_that_disagree_are_invalid(measure):
    assert marks(measure, choice("1:Annoyed"), ["1:Calm", "3"], labels=LEVELS) == ["invalid"] * 2


@pytest.mark.parametrize("labels", [None, ["0:1", "1:2", "2:3"]])
def test_a_digit_that_could_be_a_level_or_its_name_is_not_guessed(measure, labels):
    assert marks(measure, choice("1:2"), ["1", "2", "1:2"], labels=labels) == ["invalid", "invalid", True]


def test_confusions_spell_gold_as_the_answers_do(measure):
    table = measure("confusion", {"a": [choice("1:Annoyed"), choice("0:Calm")], "gold": ["annoyed", "1"]})
    assert [(row["gold"], row["label"]) for row in table] == [
        ("1:Annoyed", "0:Calm"),
        ("1:Annoyed", "1:Annoyed"),
    ]


@pytest.mark.parametrize(
    ("refund", "bug", "gold", "status", "correct"),
    [
        (yes_no(0.9), yes_no(0.9), "Refund | bug", "graded", True),
        (yes_no(0.9), yes_no(0.9), "refund", "graded", False),
        (yes_no(0.9), yes_no(0.1), "refund|bug", "graded", False),
        (yes_no(0.1), yes_no(0.1), "-", "graded", True),
        (yes_no(0.9), yes_no(0.1), "refund|typo", "invalid", None),
        (yes_no(0.9), FAILED, "refund", "failed", None),
        (yes_no(0.9), None, "refund", "failed", None),
        (None, None, "refund", "not_asked", None),
    ],
)
def test_a_multi_must_match_as_a_whole(measure, refund, bug, gold, status, correct):
    columns = {"r": [refund, yes_no(1)], "b": [bug, yes_no(1)], "gold": [gold, None]}
    row = measure("graded", columns, answer=OPTIONS)[0]
    assert (row["status"], row["correct"]) == (status, correct)


def test_one_option_takes_its_gold_from_the_multis(measure, macros):
    gold = macros.render("option_gold", "gold", "Bug", list(OPTIONS))
    found = marks(measure, yes_no(0.9), ["bug|refund", "refund", "-", "", "yes", "bug|1"], gold=gold)
    assert found == [True, False, False, "no_gold", "invalid", "invalid"]


def test_gold_that_accepts_both_sides_is_no_class(measure):
    columns = {"a": [yes_no(0.9), yes_no(0.1), yes_no(0.99)], "gold": ["yes", "no", "yes|no"]}
    assert [measure(macro, columns)[0]["rows"] for macro in ("accuracy", "auroc", "brier")] == [3, 2, 2]


def test_a_bare_yes_or_no_label_reads_boolean_gold(measure):
    answers = [{"label": "yes", "p": 0.9}, {"label": "no", "p": 0.9}]
    assert measure("accuracy", {"a": answers, "gold": [True, True]})[0]["value"] == 0.5


def test_a_float_probability_falls_in_the_bin_that_it_reads_as(measure):
    columns = {"x": [0.7, 0.61], "gold": [True, False]}
    assert measure("calibration_error", columns, p_yes="x::float")[0]["value"] == pytest.approx(0.455)


@pytest.mark.parametrize("labels", [None, ["top_up", "card"]])
def test_spaces_hyphens_and_underscores_are_alike(measure, labels):
    cells = ["Top up", "top-up", "TOP \u00a0UP", "Card|Top up", "Card"]
    assert marks(measure, choice("top_up"), cells, labels=labels) == [True] * 4 + [False]


def test_a_loose_spelling_must_fit_only_one_label(measure):
    labels = ["top_up", "top-up", "1", "007"]
    found = marks(measure, choice("top_up"), ["Top_Up", "Top-Up", "Top up", "-1", "7"], labels=labels)
    assert found == [True, False, "invalid", "invalid", False]
