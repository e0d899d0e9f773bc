import random
import re
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import beta

from hunch_duckdb import load
from hunch_duckdb.distill.guarantee import (
    agreement_bound,
    disagreements_allowed,
    first_step,
    first_step_by_rows,
    rows_needed,
)
from hunch_duckdb.distill.thresholds import balanced, step_for
from tests.distill.school import answers, distilled, hunch, labels, messages, saved, team_of
from tests.loopback import MODEL, odds
from tests.specs import TEAM


def teacher(text, question):
    """Predictable from the words, except on a row that says `unclear`."""
    if "unclear" in text:
        return odds(text, question)
    if question["type"] == "noul":
        return float(team_of(text) in question["instructions"])
    return {name: float(name == team_of(text)) for name in question["criteria"]}


def with_unclear_rows(count):
    """Shuffled, so that any part of them is a random sample of the rest."""
    rows = [row | {"body": f"unclear {n}"} if n % 4 == 0 else row for n, row in enumerate(messages(count))]
    return random.Random(0).sample(rows, count)


@pytest.mark.parametrize("agreement", [0.9, 0.98, 0.999])
def test_the_allowance_is_the_clopper_pearson_bound(agreement):
    fewest = rows_needed(agreement)
    assert [disagreements_allowed(rows, agreement) for rows in (fewest - 1, fewest)] == [-1, 0]
    allowed = disagreements_allowed(rows := 10 * fewest, agreement)
    upper = [beta.ppf(0.95, wrong + 1, rows - wrong) for wrong in (allowed, allowed + 1)]
    assert upper[0] <= 1 - agreement < upper[1]
    assert agreement_bound(rows - allowed, rows) == pytest.approx(1 - upper[0])


def test_the_step_is_the_first_that_passes_and_counts_ties_and_copies():
    agrees_from, copies = np.zeros(300, int), np.ones(300)
    assert disagreements_allowed(300, 0.98) == 1
    assert first_step(agrees_from, 0.98) == 0
    agrees_from[:3] = [6, 9, 7]
    assert first_step(agrees_from, 0.98) == 7
    assert first_step(np.minimum(agrees_from, 6), 0.98) == 6
    copies[1] = 100
    assert first_step_by_rows(agrees_from, copies, 0.98) == 9
    assert first_step(agrees_from[:100], 0.98) == -1


@pytest.mark.parametrize("held_out", [150, 1000])
def test_the_promise_holds_on_repeated_splits(held_out):
    chance = np.random.default_rng(0)
    p = chance.uniform(0.5, 0.999, 20_000)
    population = np.where(chance.random(len(p)) > p, p * 10_000, 0).astype(int)
    steps = [first_step(chance.choice(population, held_out), 0.98) for _ in range(2000)]
    agreements = np.array([(population <= step).mean() for step in steps])
    assert (agreements >= 0.98).mean() >= 0.95
    assert np.median(agreements) < 0.997


def test_questions_that_go_together_share_their_requests():
    # Each question is hard on rows of its own, and every row has some doubt.
    p = 1 - np.random.default_rng(0).uniform(0.03, 0.7, (3, 4000)) ** 2
    step, owners, sent = step_for(0.05), np.arange(3), {}
    for together in (False, True):
        series = balanced(p, owners, together=together)
        assert (np.diff(series.below) >= 0).all()
        kept = series.sent_from(p) > step
        assert ((1 - p) * kept).mean(axis=1) == pytest.approx(0.05, abs=0.002)
        sent[together] = 1 - kept.all(axis=0).mean()
    assert sent[True] < 0.8 * sent[False]


def test_the_written_cascade_keeps_its_promise_and_escalates_only_the_rest(engine, con):
    engine.odds = teacher
    tags = {"type": "multi", "instructions": "Which apply?", "criteria": {"billing": None, "tech": None}}
    rows = with_unclear_rows(800)
    hunch("run", path := saved(rows[:500], questions={"team": TEAM, "tags": tags}))
    output = hunch("distill", path, "--student", "fast", "--agreement", 0.95)
    assert len(engine.calls) == 500
    kept = float(re.search(r"([\d.]+)% of rows are kept local", output)[1]) / 100
    behind, alone = map(float, re.search(r"about \$([\d.]+) instead of \$([\d.]+\d)", output).groups())
    assert kept > 0.6
    assert behind / alone == pytest.approx(1 - kept, abs=0.05)

    texts = [row["body"] for row in rows[500:]]
    cascade = answers(con, "students/t/t.yml", texts)
    escalated = sum(any(each["engine"] == MODEL for each in row.values()) for row in cascade)
    assert len(engine.calls) - 500 == escalated == pytest.approx(300 * (1 - kept), abs=30)
    pairs = list(zip(cascade, answers(con, path, texts), strict=True))
    for names in (["team"], ["tags__billing", "tags__tech"]):
        assert np.mean([all(a[n]["label"] == b[n]["label"] for n in names) for a, b in pairs]) >= 0.95


def test_too_few_rows_says_exactly_how_many_more(engine):
    engine.odds = teacher
    options = ["--student", "fast", "--agreement", 0.9, "--holdout", 0.5]
    hunch("run", path := saved(messages(40)))
    output = hunch("distill", path, *options, code=1)
    assert "needs 29 held-out rows with a stored answer, and has 20" in output
    assert "takes 18 more" in output
    assert not Path("students").exists()
    hunch("run", saved(messages(57)))
    assert "takes 1 more" in hunch("distill", path, *options, code=1)
    hunch("run", saved(messages(58)))
    assert load(distilled(path, *options)).project.last.questions["team"].escalate == MODEL
    assert "already escalates" in hunch("distill", "students/t/t.yml", *options, code=1)
    assert "promised for the earlier student" in hunch("distill", "students/t/t.yml", "--student", "fast")
    again = load("students/t/t.yml").project.last.questions["team"]
    assert (again.escalate, again.agreement) == (MODEL, None)


def test_a_much_repeated_training_row_cannot_hide_its_disagreement(engine, con):
    engine.odds = teacher
    rows = messages(400) + [
        {"id": f"a{n}", "body": "automatic reply invoice", "gold_team": "tech"} for n in range(100)
    ]
    hunch("run", path := saved(rows))
    student, texts = distilled(path, "--agreement", 0.95), [row["body"] for row in rows]
    assert np.mean(np.equal(labels(con, student, texts), labels(con, path, texts))) >= 0.95


def test_training_again_keeps_the_folder_the_kind_and_the_teacher(engine):
    engine.odds = teacher
    hunch("run", path := saved(messages(100), questions={"team": TEAM}))
    student = distilled(path)
    for options in ([], ["--model", MODEL]):
        assert "Trained the fast student on 80 distinct rows" in hunch("distill", student, *options)
    assert list(Path().rglob("student.json")) == [Path("students/t/student.json")]
    other = saved(messages(100), judgment="u")
    assert "holds t.yml" in hunch("distill", other, "--output", "students/t", code=1)


def test_gold_is_no_stand_in_for_the_teacher():
    path = saved(messages(200))
    assert "and has 0" in hunch("distill", path, "--agreement", 0.9, code=1)
    for options in (["--agreement", 1], ["--agreement", "nan"], ["--agreement", 0.9, "--holdout", 0]):
        hunch("distill", path, *options, code=2)
