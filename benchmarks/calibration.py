"""Measures calibration on public tasks, and the coverage of `shares` in simulation.

python -m benchmarks.calibration DATA_FOLDER
"""

import json
import sys
from itertools import product
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa

from benchmarks.tasks import read_rows
from hunch_duckdb import load
from hunch_duckdb.measure.calibration_fit import GoldRows, fit_correction
from hunch_duckdb.measure.macros import Macros
from hunch_duckdb.pipeline.calibration import apply_fit, softmax

TASKS = ("sms_spam", "clickbait", "clinc_banking_oos", "emotion", "product_sentiment5")
GOLD_ROWS, DRAWS = 400, 10
con, macros = duckdb.connect(), Macros()


def tasks(data):
    for name in TASKS:
        task = json.loads((data / "tasks" / name / "task.json").read_bytes())
        question = {key: task[key] for key in ("type", "instructions", "criteria") if key in task}
        yield name, question, task["state"], read_rows(data / "tasks" / name / "rows.csv"), "gold"
    rows = read_rows(data / "banking77/test.csv")
    options = dict.fromkeys(row["gold_intent"] for row in rows)
    question = {"type": "choice", "instructions": "What does the customer want?", "criteria": options}
    yield "banking77", question, ["text"], rows, "gold_intent"


def error_and_accuracy(question, odds, label, accepted):
    rows = np.arange(len(label))
    column = 0 if question.type == "noul" else label
    con.register("t", pa.table({"y": odds[rows, column], "gold": accepted[rows, column]}))
    [row] = macros.rows(con, "calibration_error", "t", p_yes="y", gold="gold")
    return row["value"], accepted[rows, label].mean()


def calibration(data):
    print("task, engine, error and accuracy before, the same after, the worst error after")
    for name, question, state, rows, gold in tasks(data):
        pipeline = load(
            {"judgment": "t", "model": "local:minilm", "state": state, "questions": {"q": question}}
        )
        texts = {column: pa.array([row[column] for row in rows]) for column in state}
        raw = pipeline.judge(texts, pipeline.new_run(), keep_distribution=True).outcomes["t"].decisions["q"]
        accepted = np.array([[row[gold] in each.split(":") for each in raw.question.labels] for row in rows])
        overconfident = softmax(4 * np.log(raw.distribution + 1e-12)).round(2)
        for engine, odds in (("as it is", raw.distribution), ("overconfident", overconfident)):
            every, after = GoldRows(odds, raw.label, accepted, np.ones(len(rows))), []
            for draw in range(DRAWS):
                fitted = np.random.default_rng(draw).permutation(len(rows)) < GOLD_ROWS
                fit, fresh = fit_correction(raw.question, every.only(fitted)), every.only(~fitted)
                corrected = apply_fit(fit, raw.question, fresh.odds, fresh.label)
                after.append(error_and_accuracy(raw.question, *corrected, fresh.accepted))
            before = error_and_accuracy(raw.question, odds, raw.label, accepted)
            print(name, engine, np.round([*before, *np.mean(after, axis=0), max(after)[0]], 3))


def coverage(trials=2000, rows=1000):
    chance, found = np.random.default_rng(0), {}
    models = ((0.9, 0.9), (0.6, 0.99), (0.99, 0.995), (0.5, 0.5))
    for share, gold_rows, (sensitivity, specificity) in product((0.02, 0.1, 0.3, 0.5), (25, 200), models):
        truth = chance.random(trials * rows) < share
        said = truth == (chance.random(len(truth)) < np.where(truth, sensitivity, specificity))
        trial, place = np.divmod(np.arange(len(truth)), rows)
        con.register(
            "t", pa.table({"g": trial, "y": said * 1.0, "gold": pa.array(truth, mask=place >= gold_rows)})
        )
        shares = macros.render("shares", "t", p_yes="y", gold="gold", group_by_columns="g")
        summary = f"avg(({share} between low and high)::int), avg(high - low)"
        query = f"select {summary} from ({shares}) where label = 'yes'"
        [found[share, gold_rows, sensitivity, specificity]] = con.sql(query).fetchall()
    print("share, gold rows, sensitivity, specificity: coverage, width")
    for setting, figures in found.items():
        print(setting, np.round(figures, 4))


if __name__ == "__main__":
    calibration(Path(sys.argv[1]))
    coverage()
