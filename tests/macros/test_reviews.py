import numpy as np
import pytest

from tests.macros.answers import choice

AGREES, DISAGREES = "x", "y"


@pytest.fixture
def estimate(measure):
    """Every answer is `x`. A row is (count, answer key, review, kind, verdict); the last are optional."""

    def run(*rows):
        cells = [[*row, None, None, None][:4] for count, *row in rows for _ in range(count)]
        columns = dict(zip(["gold", "review", "kind", "verdict"], zip(*cells, strict=True), strict=True))
        columns["a"] = [choice("x")] * len(cells)
        [row] = measure("reviewed_accuracy", columns, review="review", kind="kind", verdict="verdict")
        return row

    return run


def test_each_group_is_estimated_apart_and_weighted_by_its_size(estimate):
    row = estimate(
        (70, AGREES),
        (9, AGREES, "x", "audit"),
        (1, AGREES, "y", "audit"),
        (5, DISAGREES, "x|y", "disputed"),
        (15, DISAGREES, "y", "disputed"),
        (7, DISAGREES, "", "disputed", "ambiguous"),
        (3, None),
    )
    assert row["value"] == pytest.approx((80 * 0.9 + 5) / 100)
    assert (row["rows"], row["reviewed"], row["audits"]) == (100, 30, 10)
    # The continuity-corrected Wilson interval for 9 of 10 is 0.5412 to 0.9948, but one is known wrong.
    assert [row["low"], row["high"]] == pytest.approx([0.8 * 0.5412 + 0.05, 0.84], abs=1e-4)


def test_only_random_audits_stand_in_for_unreviewed_rows(estimate):
    row = estimate((80, None), (8, None, "x", "audit"), (2, None, "y", "audit"), (10, None, "y", "uncertain"))
    assert row["value"] == pytest.approx(0.8)


def test_fully_reviewed_rows_are_exact(estimate):
    row = estimate((3, AGREES, "x", "uncertain"), (1, AGREES, "y", "audit"))
    assert (row["low"], row["value"], row["high"]) == (0.75, 0.75, 0.75)


@pytest.mark.parametrize(
    ("rows", "reason"),
    [
        ([(5, AGREES, "x", "audit"), (2, DISAGREES)], "2 disagreements with the answer key still to review"),
        (
            [(5, AGREES), (1, AGREES, "x", "uncertain")],
            "no random audit of the rows that agree with the answer key",
        ),
        ([(5, None), (1, None, "x", "shadow")], "no answer key and no random audit"),
    ],
)
def test_until_enough_is_reviewed_it_says_what_is_missing(estimate, rows, reason):
    row = estimate(*rows)
    assert (row["value"], row["reason"]) == (None, reason)


def test_the_estimate_can_be_held_to_a_threshold(macros, con):
    rows = "(select 0.9 as y, range < 3 as review, 'audit' as kind from range(4))"
    measured = macros.render("reviewed_accuracy", rows, p_yes="y", review="review", kind="kind")
    [row] = macros.rows(con, "check_measured", measured, "min_accuracy", 0.8)
    assert (row["passed"], row["value"]) == (False, 0.75)


@pytest.mark.parametrize(
    ("accuracy", "audits", "key_error", "weighted"),
    [
        (0.5, 10, None, False),
        (0.8, 60, None, False),
        (0.965, 5, None, False),
        (0.99, 17, None, False),
        (0.9, 30, None, True),
        (0.7, 30, 0.1, False),
        (0.9, 10, 0.2, False),
        (0.98, 5, 0.05, False),
        (0.85, 20, 0.2, True),
    ],
)
def test_the_interval_covers_the_truth(measure, record_property, accuracy, audits, key_error, weighted):
    """Each trial is a fresh set of rows whose answers all say yes; an audit is its first agreeing rows."""
    shape = (trials, _) = (1000, 300)
    random = np.random.default_rng(7)
    weight = random.choice([1.0, 5.0], shape, p=[0.8, 0.2]) if weighted else np.ones(shape)
    # The heavy rows are also the harder ones.
    right = random.random(shape) >= (1 - accuracy) * np.where(weight > 1, 2, 1)
    agrees = right ^ (random.random(shape) < key_error) if key_error else np.full(shape, True)
    audited = agrees & (agrees.cumsum(axis=1) <= audits)
    columns = {"trial": np.indices(shape)[0], "ok": right, "agrees": agrees, "audited": audited, "w": weight}
    rows = measure(
        "reviewed_accuracy",
        {name: values.ravel() for name, values in columns.items()},
        p_yes="0.9",
        gold="agrees" if key_error else None,
        review="case when audited or not agrees then ok end",
        kind="if(audited, 'audit', 'disputed')",
        weight="w",
        group_by_columns=["trial"],
    )
    truth = np.average(right, axis=1, weights=weight)
    low, value, high = (np.array([row[name] for row in rows]) for name in ("low", "value", "high"))
    covered = np.mean((low - 1e-12 <= truth) & (truth <= high + 1e-12))
    record_property("covered", float(covered))
    assert len(rows) == trials
    assert covered >= 0.93
    assert np.mean(high - low) < 2 / np.sqrt(audits)
    assert np.mean(value - truth) == pytest.approx(0, abs=0.015)


@pytest.mark.parametrize("key", [AGREES, None])
def test_skipped_audits_count_as_wrong_except_at_the_top_of_the_interval(estimate, key):
    rest = [(70, key), (24, key, "x", "audit")]
    skipped = estimate(*rest, (6, key, None, "skipped", "skipped"))
    wrong, right = (estimate(*rest, (6, key, label, "audit")) for label in "yx")
    assert (skipped["value"], skipped["audits"], skipped["skipped"]) == (pytest.approx(0.8), 24, 6)
    assert (skipped["low"], skipped["high"]) == (wrong["low"], right["high"])


def test_an_audit_with_nothing_but_skips_is_no_audit(estimate):
    row = estimate((7, None), (3, None, None, "skipped", "skipped"))
    assert (row["value"], row["provisional"]) == (None, None)


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (["1 skipped - audit"], [(None, "skipped"), None]),
        (["9 skipped - audit"], [(None, "skipped"), None]),
        (["1 labeled a uncertain", "1 skipped - audit"], [("a", "skipped"), ("a", "same_text")]),
        (["1 labeled a audit", "1 skipped - audit"], [("a", "audit"), ("a", "same_text")]),
        (["2 labeled a audit", "2 labeled b extra"], [("b", "same_text"), ("b", "audit")]),
        (["1 labeled a audit", "2 labeled a audit", "1 labeled b contested"], [("b", "audit")] * 2),
    ],
)
def test_what_two_copies_of_a_text_take_from_their_lines(macros, con, lines, expected):
    """A line is a row's key, a verdict, a label and a kind."""
    values = ", ".join(str((n, "q", "h", *line.split())) for n, line in enumerate(lines))
    reviews = f"(from (values {values}) as t(line, qid, state_hash, row_id, verdict, label, kind))"
    rows = macros.rows(con, "with_reviews", "range(1, 3)", reviews, "q", key="range", state_hash="'h'")
    found = [row["review"] for row in sorted(rows, key=lambda row: row["range"])]
    assert [each and (each["label"], each["kind"]) for each in found] == expected
