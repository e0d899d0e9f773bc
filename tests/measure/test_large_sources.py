"""Large sources are spilled, streamed and aggregated. Here lower limits do that to a few rows."""

import json
import random
from functools import partial

from hunch_duckdb.measure import database, evaluation, judged_rows
from hunch_duckdb.sources import csv_file, spill
from tests.loopback import odds
from tests.measure.helpers import GOLDEN_TEAM, GOLDEN_URGENT

TEAMS = list(GOLDEN_TEAM["criteria"])
QUESTIONS = {"urgent": GOLDEN_URGENT | {"act": 0.8}, "team": GOLDEN_TEAM | {"gold": "gold_team"}}
SPEC = {
    "questions": QUESTIONS,
    "redact": ["emails"],
    "where": "plan != 'trial'",
    "weights": {"by": "plan", "population": {"free": 0.7, "paid": 0.3}},
    "tests": {"urgent": {"min_act_accuracy": 0.5}},
}


def rounded(text):
    return json.loads(text, parse_float=lambda number: round(float(number), 9))


def test_every_figure_is_the_same_and_no_text_is_spilled(work, engine, monkeypatch):
    engine.odds = lambda text, question: odds(
        text.split(" then ")[question["instructions"] == "new"], question
    )
    chance = random.Random(0)

    def row():
        p, picks = chance.choice([0.1, 0.4, 0.7, 0.9]), chance.choices(TEAMS, k=2)
        text = f"p={p} pick={picks[0]}@0.8 then p={chance.choice([p, 0.2])} pick={picks[1]}@0.6 a@example.com"
        gold = chance.choice(["yes", "No", ""]), chance.choice(TEAMS)
        return text, *gold, chance.choice(["free", "paid", "paid", "trial"])

    work.rows([row() for _ in range(50)], header=("body", "gold", "gold_team", "plan"))
    work.spec("old", source="../rows.csv", **SPEC)
    reworded = {name: each | {"instructions": "new"} for name, each in QUESTIONS.items()}
    work.spec(**SPEC | {"questions": reworded})

    def figures():
        tested = work.hunch("test")
        assert work.results_file.exists(), tested.output
        diff = work.hunch("diff", "--against", "old/t.yml", "--format", "json")
        return rounded(json.dumps(work.judgment["questions"])), rounded(diff.stdout)["judgments"]

    whole = figures()
    assert whole[0]["urgent"]["mistakes"]
    assert whole[1]["t"]["questions"]["team"]["flipped"]

    spilled = []
    write = spill.SpillFile._write
    monkeypatch.setattr(spill.SpillFile, "_write", lambda *given: spilled.append(given[1]) or write(*given))
    monkeypatch.setattr(csv_file, "line_blocks", partial(csv_file.line_blocks, size=2000))
    monkeypatch.setattr(csv_file, "BATCH_ROWS", 1)
    monkeypatch.setattr(judged_rows, "_BYTES_IN_MEMORY", 1)
    monkeypatch.setattr(evaluation, "_MOST_CELLS_HELD", 1)
    monkeypatch.setattr(database, "_FEW_ROWS", 1)
    assert figures() == whole
    monkeypatch.setattr(database, "_MANY_ROWS", 1)  # The probabilities now seem too many to aggregate.
    assert figures() == whole
    assert spilled
    assert not any(b"pick=" in each or b"example" in each for each in spilled)
