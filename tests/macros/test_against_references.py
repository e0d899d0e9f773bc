"""The statistics, held to scikit-learn and SciPy on generated rows."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, stats
from sklearn import metrics

from tests.macros.answers import choice, yes_no

EDGES = np.arange(11) / 10
probabilities = st.one_of(
    st.sampled_from([*EDGES, *np.nextafter(EDGES[1:], 0)]).map(float),
    st.integers(0, 100).map(lambda hundredths: hundredths / 100),
    st.floats(0, 1),
)
weights = st.sampled_from([0.0, 1.0, 1.0]) | st.floats(0.01, 100)
seeded = settings(derandomize=True, deadline=None, max_examples=20, database=None)


def close(expected):
    return pytest.approx(expected, abs=1e-9, rel=0)


@st.composite
def samples(draw):
    """Yes/no rows of both classes, among rows that were not asked or have no gold."""
    rows = draw(st.lists(st.tuples(probabilities, st.booleans(), weights), min_size=4, max_size=40))
    rows += [(draw(probabilities), True, 1.0), (draw(probabilities), False, 2.0)]
    left_out = draw(st.lists(st.sampled_from([(None, True, 5.0), (0.3, None, 5.0)]), max_size=3))
    p_yes, gold, weight = map(np.array, zip(*rows, strict=True))
    everything = rows + left_out
    return SimpleNamespace(
        p_yes=p_yes,
        gold=gold,
        weight=weight,
        said=p_yes >= 0.5,
        p=np.maximum(p_yes, 1 - p_yes),
        columns={
            "a": [None if row[0] is None else yes_no(row[0]) for row in everything],
            "gold": [row[1] for row in everything],
            "w": [row[2] for row in everything],
        },
    )


def wilson(share, weight):
    """The score test's acceptance region by root search, since SciPy's interval takes whole counts only."""
    size = weight.sum() ** 2 / (weight**2).sum()

    def excess(p):
        return abs(share - p) - stats.norm.ppf(0.975) * np.sqrt(p * (1 - p) / size)

    inside = np.clip(share, 1e-13, 1 - 1e-13)
    return [
        optimize.brentq(excess, end, inside, xtol=1e-14) if abs(share - end) > 1e-13 else end
        for end in (0, 1)
    ]


def assert_share(row, hits, weight):
    if weight.sum() == 0:
        assert row["value"] is None
        assert row["reason"]
        return
    share = np.average(hits, weights=weight)
    assert [row["value"], row["low"], row["high"]] == close([share, *wilson(share, weight)])
    assert row["rows"] == len(hits)


def calibration_gap(stated, observed, weight):
    sums = stats.binned_statistic(
        np.digitize(stated, EDGES[1:-1]), weight * (stated - observed), "sum", bins=np.arange(11)
    )
    return np.abs(sums.statistic).sum() / weight.sum()


@seeded
@given(samples())
def test_auroc_and_its_curve_match_scikit_learn(measure, s):
    [row] = measure("auroc", s.columns, weight="w")
    assert row["value"] == close(metrics.roc_auc_score(s.gold, s.p_yes, sample_weight=s.weight))
    across, up, _ = metrics.roc_curve(s.gold, s.p_yes, sample_weight=s.weight, drop_intermediate=False)
    curve = measure("roc_curve", s.columns, weight="w", points=10**7)
    assert [point["false_positive_rate"] for point in curve] == close(across)
    assert [point["true_positive_rate"] for point in curve] == close(up)


@seeded
@given(samples())
def test_brier_and_calibration_match_the_references(measure, s):
    [brier] = measure("brier", s.columns, weight="w")
    assert brier["value"] == close(metrics.brier_score_loss(s.gold, s.p_yes, sample_weight=s.weight))
    gap = calibration_gap(s.p_yes, s.gold, s.weight)
    assert measure("calibration_error", s.columns, weight="w")[0]["value"] == close(gap)
    bins = measure("reliability", s.columns, weight="w")
    assert [one["bin_low"] for one in bins] == list(
        np.unique(np.digitize(s.p_yes[s.weight > 0], EDGES[1:-1])) / 10
    )
    assert sum(one["share"] * abs(one["stated"] - one["observed"]) for one in bins) == close(gap)


@seeded
@given(samples())
def test_shares_and_their_intervals_match_the_references(measure, s):
    acts, right = s.p >= 0.8, s.said == s.gold
    for macro, hits, among in [
        ("accuracy", right, s.p >= 0),
        ("act_accuracy", right, acts),
        ("recall", s.said | ~acts, s.gold),
        ("missed", s.gold, ~s.said),
        ("false_alarms", ~s.gold, s.said),
    ]:
        assert_share(measure(macro, s.columns, weight="w")[0], hits[among], s.weight[among])


@seeded
@given(samples())
def test_the_dial_matches_filtering_at_each_threshold(measure, s):
    dial = measure("dial", s.columns, weight="w")
    assert len(dial) == 7 * 3
    for row in dial:
        acts = (s.p >= row["threshold"]) & {"all": True, "yes": s.said, "no": ~s.said}[row["side"]]
        assert row["automated"] == close(s.weight[acts].sum() / s.weight.sum())
        if s.weight[acts].sum():
            assert_share(row | {"value": row["error_rate"]}, (s.said != s.gold)[acts], s.weight[acts])
        else:
            assert row["error_rate"] is None


@seeded
@given(st.lists(st.tuples(*[st.sampled_from("ABC")] * 2, probabilities, st.floats(0.01, 100)), min_size=1))
def test_a_choice_is_measured_on_p_and_being_right(measure, rows):
    said, gold, p, weight = map(np.array, zip(*[*rows, *[(x, x, 0.5, 1.0) for x in "ABC"]], strict=True))
    columns = {"a": list(map(choice, said, p)), "gold": np.char.lower(gold), "w": weight}

    def value(macro):
        return measure(macro, columns, weight="w")[0]["value"]

    assert value("accuracy") == close(metrics.accuracy_score(gold, said, sample_weight=weight))
    assert value("brier") == close(metrics.brier_score_loss(said == gold, p, sample_weight=weight))
    assert value("calibration_error") == close(calibration_gap(p, said == gold, weight))
    table = np.zeros((3, 3))
    for cell in measure("confusion", columns, weight="w"):
        table["ABC".index(cell["gold"]), "ABC".index(cell["label"])] = cell["share"]
    assert table == close(metrics.confusion_matrix(gold, said, sample_weight=weight, normalize="all"))


@pytest.mark.parametrize(("hits", "size"), [(0, 1), (1, 1), (0, 30), (29, 30), (30, 30), (500, 1000)])
def test_the_unweighted_interval_is_scipys_wilson(measure, hits, size):
    [row] = measure("rate", {"holds": [True] * hits + [False] * (size - hits)}, rule="holds")
    assert [row["low"], row["high"]] == close(
        list(stats.binomtest(hits, size).proportion_ci(method="wilson"))
    )


def test_the_sign_test_is_scipys_from_no_rows_to_millions(macros, con):
    counts = [(a, b) for a in range(8) for b in range(8)]
    counts += [(0, 900), (700, 1000), (5_000_000, 5_000_001), (5_003_000, 4_997_000), (4_970_000, 5_030_001)]
    counts += [(10, 10_000_000)]
    found = con.sql(
        f"select a, b, {macros.render('sign_test', 'a', 'b')} from (values {str(counts)[1:-1]}) t(a, b)"
    )
    expected = {(a, b): stats.binomtest(a, a + b).pvalue if a + b else 1 for a, b in counts}
    assert {(a, b): p for a, b, p in found.fetchall()} == pytest.approx(expected, rel=1e-9, abs=0)


@pytest.mark.parametrize("limit", [0.6, 0.85, 0.95, 0.9999])
def test_the_advice_is_the_lowest_act_whose_likelihood_ratio_reaches_twenty(measure, limit):
    random = np.random.default_rng(1)
    p = random.integers(50, 100, 2000) / 100
    right = random.random(2000) < p
    [row] = measure(
        "act_advice",
        {"a": [choice("x", one) for one in p], "gold": np.where(right, "x", "y")},
        threshold=limit,
    )

    def clears(act):
        wrong, rows = (~right[p >= act]).sum(), (p >= act).sum()
        lower_rates = (1 - limit) * np.array([0.05, 0.2, 0.4, 0.6, 0.8, 0.95])
        ratios = stats.binom.logpmf(wrong, rows, lower_rates) - stats.binom.logpmf(wrong, rows, 1 - limit)
        return np.exp(ratios).mean() >= 20

    lowest = next(filter(clears, np.unique(p)), None)
    assert row["act"] == lowest
    if lowest is None:
        assert row["reason"] == "no act reaches an accuracy of 0.9999 with 95% confidence"
    else:
        assert row["automated"] == close((p >= lowest).mean())


def test_a_long_roc_curve_is_thinned_but_keeps_its_ends_and_area(measure):
    random = np.random.default_rng(2)
    p_yes = random.random(20_000)
    gold = random.random(20_000) < p_yes
    curve = measure("roc_curve", {"y": p_yes, "gold": gold}, p_yes="y", points=50)
    points = [(one["false_positive_rate"], one["true_positive_rate"]) for one in curve]
    assert (len(points), points[0], points[-1]) == (50, (0, 0), (1, 1))
    assert metrics.auc(*zip(*points, strict=True)) == pytest.approx(
        metrics.roc_auc_score(gold, p_yes), abs=1e-3
    )


@pytest.mark.parametrize(
    "macro",
    [
        "accuracy",
        "auroc",
        "roc_curve",
        "calibration_error",
        "reliability",
        "brier",
        "dial",
        "confusion",
        "recall",
    ],
)
def test_each_group_is_measured_as_if_alone(measure, macro):
    random = np.random.default_rng(3)
    columns = {"y": random.random(90), "gold": random.random(90) < 0.5, "team": ["a", "b", None] * 30}
    grouped = measure(macro, columns, p_yes="y", group_by_columns=["team", "1 + 1 as two"])
    for start, team in enumerate(["a", "b", None]):
        alone = measure(macro, {name: values[start::3] for name, values in columns.items()}, p_yes="y")
        expected = [pytest.approx(row | {"team": team, "two": 2}) for row in alone]
        assert [row for row in grouped if row["team"] == team] == expected
