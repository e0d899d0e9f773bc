"""The checks that allow for chance: drift, a drop in accuracy, and the choice of `act`."""

import numpy as np
import pyarrow as pa
import pytest
from scipy import optimize, spatial, stats

from tests.macros.answers import choice, yes_no


def mixes(measure, old, new, rows, trials):
    chance = np.random.default_rng(0)
    labels = np.hstack([chance.choice(len(mix), (trials, rows), p=mix) for mix in (old, new)])
    columns = {
        "trial": np.repeat(np.arange(trials), 2 * rows),
        "n": labels.ravel(),
        "late": np.tile(np.arange(2 * rows) >= rows, trials),
    }
    answer = "{'label': n::varchar, 'p': 1}"
    return labels, measure("drift", columns, answer=answer, recent="late", group_by_columns="trial")


def test_drift_is_the_total_variation_distance(measure):
    [labels], [row] = mixes(measure, [0.5, 0.3, 0.2, 0], [0.2, 0.3, 0.4, 0.1], 300, 1)
    old, new = (np.bincount(half, minlength=4) / 300 for half in np.split(labels, 2))
    assert (row["value"], row["rows"]) == (pytest.approx(spatial.distance.cityblock(old, new) / 2), 300)


@pytest.mark.parametrize(
    ("old", "new", "rows"),
    [
        ([0.5, 0.5], [0.5, 0.5], 30),
        ([0.5, 0.5], [0.6, 0.4], 200),
        ([0.2] * 5, [0.25, 0.25, 0.2, 0.15, 0.15], 200),
        ([1 / 77] * 77, [1 / 77] * 77, 100),
    ],
)
def test_chance_alone_seldom_passes_for_drift(measure, old, new, rows):
    _, found = mixes(measure, old, new, rows, 400)
    distance = spatial.distance.cityblock(old, new) / 2
    assert np.mean([row["low"] > distance + 1e-9 for row in found]) <= 0.07


@pytest.mark.parametrize("new", [[0.216] + [0.016] * 49, [0.034] * 25 + [0.006] * 25])
def test_one_large_move_and_many_small_ones_are_both_found(measure, new):
    _, found = mixes(measure, [0.02] * 50, new, 1500, 20)
    assert all(row["low"] > 0.1 for row in found)


def test_the_drift_check_names_what_moved(measure):
    def check(old, new, recent="late"):
        columns = {"a": old + new, "late": [None] * len(old) + [True] * len(new)}
        [row] = measure("check", columns, "max_drift", 0.1, recent=recent)
        return row

    steady, unsure = [yes_no(0.9)] * 200, [yes_no(0.9), yes_no(0.6)] * 100
    assert check(steady, steady)["passed"]
    assert check(steady, [yes_no(0.1), *steady[:4]])["passed"]
    assert not (row := check(steady, unsure))["passed"]
    assert "200 recent rows; moved: routed review from 0.0% to 50.0%. Run `hunch review" in row["message"]
    row = check([choice("a")] * 200, [choice("a"), choice("b\x1b")] * 100)
    assert "label a from 100.0% to 50.0%" in row["message"]
    assert "label b  from 0.0% to 50.0%" in row["message"]
    for recent, reason in [("false", "no row is recent"), ("true", "every row is recent")]:
        row = check(steady, steady, recent)
        assert (row["passed"], row["reason"]) == (False, reason)


@pytest.fixture
def drop(macros, con):
    def measured(broken, fixed, same, without_gold=0):
        """One trial for each entry of the three lists."""
        counts = np.column_stack([broken, fixed, same, np.broadcast_to(without_gold, np.shape(same))])
        kinds = np.concatenate([np.repeat(np.arange(4), each) for each in counts])
        trials = np.repeat(np.arange(len(counts)), counts.sum(axis=1))
        con.register("pairs", pa.table({"id": np.arange(len(kinds)), "kind": kinds, "trial": trials}))
        arguments = {"gold": "if(kind < 3, 'yes', null)", "group_by_columns": "trial", "threshold": 0.02}
        old, new = (f"(select *, (kind <> {wrong})::double as y from pairs)" for wrong in (1, 0))
        return macros.rows(con, "accuracy_drop", old, new, "id", p_yes="y", **arguments)

    return measured


def test_the_bound_on_a_drop_is_that_of_the_score_test(drop):
    def excess(bound):
        def surprise(fixed):
            return -stats.multinomial.logpmf([14, 6, 180], 200, [fixed + bound, fixed, 1 - 2 * fixed - bound])

        fixed = optimize.minimize_scalar(surprise, bounds=(1e-9, 0.4), options={"xatol": 1e-10}).x
        return (200 * bound - 8 - 0.5) / np.sqrt(200 * (2 * fixed + bound - bound**2)) - stats.norm.ppf(0.95)

    [row] = drop([14], [6], [180])
    assert (row["value"], row["ruled_out"]) == (pytest.approx(0.04), False)
    assert row["high"] == pytest.approx(optimize.brentq(excess, 0.04, 0.19), abs=1e-4)


@pytest.mark.parametrize(("rows", "fixed"), [(200, 0), (200, 0.03), (600, 0.01)])
def test_a_drop_just_past_the_limit_is_seldom_ruled_out(drop, rows, fixed):
    outcomes = np.random.default_rng(0).multinomial(rows, [fixed + 0.0201, fixed, 0.9799 - 2 * fixed], 150)
    assert np.mean([row["ruled_out"] for row in drop(*outcomes.T)]) <= 0.06


def test_the_gold_that_is_said_to_settle_it_does(drop):
    [row] = drop([4], [4], [192])
    scale = (200 + row["more_gold"]) / 200
    short, enough = drop(*np.outer([4, 4, 192], [0.75 * scale, 1.1 * scale]).round().astype(int))
    assert [each["ruled_out"] for each in (row, short, enough)] == [False, False, True]


def test_few_flips_rule_out_a_drop_without_gold(drop):
    few, many = drop([0, 0], [0, 0], [0, 0], [20, 1000])
    assert [(row["ruled_out"], row["more_gold"]) for row in (few, many)] == [(False, None), (True, 0)]


@pytest.mark.parametrize(
    "accuracy_at", [lambda p: np.full_like(p, 0.899), lambda p: p, lambda p: 0.8 + p / 8]
)
def test_the_advised_act_keeps_its_accuracy_although_every_act_is_tried(measure, accuracy_at):
    chance = np.random.default_rng(0)
    p = 0.5 + chance.random(500 * 400) / 2
    columns = {"trial": np.arange(len(p)) // 400, "y": p, "gold": chance.random(len(p)) < accuracy_at(p)}
    rows = measure("act_advice", columns, p_yes="y", threshold=0.9, group_by_columns="trial")
    broken = [row["act"] is not None and accuracy_at(np.linspace(row["act"], 1)).mean() < 0.9 for row in rows]
    assert np.mean(broken) <= 0.05
