"""True shares, and precision and recall for each label."""

import numpy as np
import pyarrow as pa
import pytest
from scipy import stats
from sklearn import metrics

from tests.macros.answers import choice, yes_no


def simulated(groups, rows, gold_rows, share, sensitivity, specificity):
    """Each group is one trial. `share` may be one number for each group."""
    chance = np.random.default_rng(0)
    truth = chance.random((groups, rows)) < np.reshape(share, (-1, 1))
    said = truth == (chance.random(truth.shape) < np.where(truth, sensitivity, specificity))
    return said, truth, np.broadcast_to(np.arange(rows) < gold_rows, truth.shape)


def yes_shares(measure, said, truth, has_gold):
    columns = {
        "g": np.repeat(np.arange(len(said)), said.shape[1]),
        "y": said.ravel().astype(float),
        "gold": pa.array(truth.ravel(), mask=~has_gold.ravel()),
    }
    rows = [
        row for row in measure("shares", columns, p_yes="y", group_by_columns="g") if row["label"] == "yes"
    ]
    return (np.array([row[name] for row in rows]) for name in ("value", "low", "high", "raw"))


def prediction_powered(said, truth, has_gold):
    """The estimate and interval of PPI++ (Angelopoulos, Duchi and Zrnic, 2023), as ppi_py computes them."""
    gold, checked, unchecked = truth[has_gold] * 1.0, said[has_gold] * 1.0, said[~has_gold] * 1.0
    covariance = np.cov(gold, checked, ddof=0)[0, 1]
    trust = np.clip(covariance / ((1 + len(gold) / len(unchecked)) * said.var(ddof=1)), 0, 1)
    value = trust * unchecked.mean() + (gold - trust * checked).mean()
    error = np.sqrt((trust * unchecked).var() / len(unchecked) + (gold - trust * checked).var() / len(gold))
    return value, value - 1.96 * error, value + 1.96 * error


def test_it_agrees_with_prediction_powered_inference(measure):
    trials = simulated(10, 10_000, 1000, 0.3, 0.9, 0.9)
    *found, raw = yes_shares(measure, *trials)
    expected = np.array([prediction_powered(*trial) for trial in zip(*trials, strict=True)]).T
    assert np.array(found) == pytest.approx(expected, abs=0.003)
    assert raw == pytest.approx(trials[0].mean(axis=1))


@pytest.mark.parametrize(
    ("gold_rows", "share", "sensitivity", "specificity"),
    [
        (25, 0.02, 0.9, 0.9),
        (25, 0.02, 0.6, 0.999),
        (200, 0.02, 0.95, 0.99),
        (25, 0.3, 0.98, 0.98),
        (100, 0.5, 0.5, 0.5),
        (25, np.linspace(0.01, 0.7, 1000), 0.85, 0.92),
    ],
)
def test_the_interval_covers_the_truth(measure, gold_rows, share, sensitivity, specificity):
    _, low, high, _ = yes_shares(measure, *simulated(1000, 400, gold_rows, share, sensitivity, specificity))
    assert ((low <= share) & (share <= high)).mean() >= 0.93


def test_the_interval_is_narrower_than_gold_alone_gives(measure):
    said, truth, has_gold = simulated(100, 2000, 200, 0.3, 0.9, 0.9)
    value, low, high, raw = yes_shares(measure, said, truth, has_gold)
    alone = [stats.binomtest(int(yes), 200).proportion_ci(method="wilson") for yes in truth[:, :200].sum(1)]
    assert (high - low).mean() <= 0.75 * np.diff(alone).mean()
    assert (value.mean(), raw.mean()) == pytest.approx((0.3, 0.34), abs=0.01)


def test_choices_add_up_to_one_however_gold_is_typed(measure):
    said = ["Billing"] * 6 + ["Tech"] * 4
    gold = ["billing", " TECH", "tech|Billing", "billing", None, None, "tech", "other", None, None]
    rows = measure("shares", {"a": list(map(choice, said)), "gold": gold})
    assert [(row["label"], row["raw"], row["rows"]) for row in rows] == [
        ("Billing", 0.6, 6),
        ("Tech", 0.4, 6),
        ("other", 0, 6),
    ]
    unscaled = np.array([0.6 * 3 / 4, 0.4 / 2 + 0.6 / 4, 1 / 6])
    assert [row["value"] for row in rows] == pytest.approx(unscaled / unscaled.sum())
    assert all(0 <= row["low"] < row["value"] < row["high"] <= 1 for row in rows)


def test_a_group_without_gold_keeps_its_raw_share_and_borrows_no_gold(measure):
    columns = {"a": [yes_no(0.1)] * 4, "gold": ["no", "no", None, None], "week": [1, 1, None, None]}
    rows = measure("shares", columns, group_by_columns="week")
    assert [(row["week"], row["label"], row["value"], row["raw"], row["reason"]) for row in rows] == [
        (1, "no", 1, 1, None),
        (1, "yes", 0, 0, None),
        (None, "no", None, 1, "no row has gold"),
        (None, "yes", None, 0, "no row has gold"),
    ]
    assert rows[1]["high"] > 0.6


def test_weights_move_both_the_parts_and_the_gold(measure):
    columns = {"y": [0.9, 0.9, 0.9, 0.1, 0.1], "gold": ["yes", "no", None, "no", None], "w": [3, 1, 2, 1, 1]}
    _, yes = measure("shares", columns, p_yes="y", weight="w")
    assert (yes["raw"], yes["value"]) == pytest.approx((6 / 8, 6 / 8 * 3 / 4))


def test_precision_recall_and_f1_match_scikit_learn(measure):
    chance, labels = np.random.default_rng(1), ["a", "b", "c", "never said", "unused"]
    said, gold, weight = chance.choice(labels[:3], 200), chance.choice(labels[:4], 200), chance.random(200)
    columns = {"a": list(map(choice, said)), "gold": gold, "w": weight}
    rows = measure("precision_recall", columns, weight="w", labels=labels)
    expected = metrics.precision_recall_fscore_support(
        gold, said, labels=labels, sample_weight=weight, zero_division=np.nan
    )
    found = np.array([[row[name] for row in rows] for name in ("precision", "recall", "f1")], float)
    assert found == pytest.approx(np.array(expected[:3]), nan_ok=True)
    assert [row["rows"] for row in rows] == [(gold == label).sum() for label in labels]
