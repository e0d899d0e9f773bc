"""Measures `hunch distill --budget`, and fails on a missed target.

    python -m benchmarks.budget DATA [--only banking77|promise|million] [--rows N]

DATA holds banking77/ (see docs/minilm.md). Needs the `distill` extra and the development group. The teacher
is the tests' loopback server. To compare with BARGAIN, set BARGAIN_PYTHON to a Python that has `bargain`.
"""

import argparse
import json
import os
import subprocess
import sys
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.distill import Figure, intent_question, report, write_spec
from benchmarks.tasks import read_rows
from hunch_duckdb import load
from hunch_duckdb.datasets.dataset import open_datasets
from hunch_duckdb.distill.cascade import HeldOut
from hunch_duckdb.distill.guarantee import CONFIDENCE, agreement_bound, first_step
from hunch_duckdb.distill.rounds import Rounds
from hunch_duckdb.distill.sampling import divide
from hunch_duckdb.distill.teacher import Teacher
from hunch_duckdb.distill.thresholds import every_value, owners_of
from hunch_duckdb.distill.training import Trainer
from hunch_duckdb.distill.training_set import build_training_set
from tests.loopback import KEY, MODEL, Loopback

AGREEMENT = 0.95
QUESTIONS: dict[str, Any] = {
    "team": {"type": "choice", "instructions": "Which team?", "criteria": dict.fromkeys("abcde")},
    "urgent": {"type": "noul", "instructions": "Is it urgent?"},
    "refund": {"type": "noul", "instructions": "Do they want a refund?"},
}
TEACHINGS, DRAWS = 20, 500


class Generated:
    """Rows of 12 made-up words, and a teacher that adds up each word's hidden weights, with some noise."""

    def __init__(self) -> None:
        chance = np.random.default_rng(0)
        letters = chance.choice(list("abcdefghijklmnopqrstuvwxyz"), (2000, 6))
        self.words = np.array(["".join(each) for each in letters])
        self._weights = dict(zip(self.words.tolist(), chance.standard_t(2, (2000, 7)), strict=True))
        self._noise = chance.normal(0, 0.5, (4096, 7))
        self._last: tuple[str, list[int]] = ("", [])

    def texts(self, rows: int, seed: int) -> list[str]:
        shares = 1 / np.arange(10, 10 + len(self.words))
        chosen = np.random.default_rng(seed).choice(len(self.words), (rows, 12), p=shares / shares.sum())
        words = self.words.tolist()
        return [" ".join([words[n] for n in row.tolist()]) for row in chosen]

    def labels(self, text: str) -> list[int]:
        if text != self._last[0]:
            total = sum(
                map(self._weights.__getitem__, text.split()), self._noise[zlib.crc32(text.encode()) % 4096]
            )
            self._last = text, [int(total[:5].argmax()), int(total[5] < 0), int(total[6] < 0)]
        return self._last[1]

    def odds(self, text: str, question: dict[str, Any]) -> object:
        team, urgent, refund = self.labels(text)
        if question["type"] == "choice":
            return {name: float(n == team) for n, name in enumerate(question["criteria"])}
        return 1.0 - (urgent if "urgent" in question["instructions"] else refund)


@contextmanager
def teaching(odds: Callable[[str, Any], object]) -> Iterator[Loopback]:
    with Loopback(keep_calls=False) as server:
        server.odds = odds
        os.environ.update(TYPESAFE_BASE_URL=server.url, TYPESAFE_API_KEY=KEY)
        yield server


def hunch(*arguments: object) -> tuple[float, float, float]:
    """Runs a command, and gives its seconds, its processor seconds and its peak memory in MB."""
    # A child starts with the peak memory of its parent, so a small process stands between.
    measure = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=sys.stderr);"
        "used = resource.getrusage(resource.RUSAGE_CHILDREN); print(used[0] + used[1], used.ru_maxrss / 1024)"
    )
    command = [sys.executable, "-c", measure, sys.executable, "-m", "hunch_duckdb", *map(str, arguments)]
    start = time.perf_counter()
    processor, memory = map(float, subprocess.check_output(command).split())
    return time.perf_counter() - start, processor, memory


def saved(work: Path, texts: list[str], questions: dict[str, Any]) -> Path:
    pq.write_table(pa.table({"id": np.arange(len(texts)), "text": texts}), source := work / "rows.parquet")
    return write_spec(work, "taught", source, questions, model=MODEL)


def trainer_for(spec: Path, dollars: float = np.inf) -> tuple[Trainer, Teacher]:
    pipeline = load(spec, max_cost=dollars)
    judgment, [dataset] = pipeline.project.last, open_datasets(pipeline)
    training_set = build_training_set(dataset, judgment, imitate=True, with_gold=False)
    return Trainer(judgment, training_set), Teacher(pipeline, judgment, training_set, pipeline.new_run(), 0)


def banking77(data: Path, work: Path) -> Iterator[Figure]:
    rows = read_rows(data / "banking77/train.csv") + read_rows(data / "banking77/test.csv")
    truth = {row["text"]: row["gold_intent"] for row in rows}
    spec = saved(work, list(truth), {"intent": intent_question(data)})
    plain = work / "plain.yml"
    plain.write_text(spec.read_text(encoding="utf-8"), encoding="utf-8")
    with teaching(
        lambda text, asked: {name: float(name == truth[text]) for name in asked["criteria"]}
    ) as server:
        seconds, *_ = hunch("distill", spec, "--budget", 5, "--agreement", AGREEMENT, "--apply")
        yield "seconds to distill", seconds, None
        yield "requests to teach and measure, share", server.received / len(rows), None
        hunch("run", spec, "--output", output := work / "out.parquet")
        ours = server.received / len(rows)
        yield "requests in all, share", ours, ours <= 0.35
        found = pq.read_table(output).to_pylist()
        agreed = float(np.mean([row["intent"] == truth[row["text"]] for row in found]))
        yield "agreement", agreed, agreed >= AGREEMENT
        trainer, teacher = trainer_for(plain)
        teacher.ask(every := np.arange(len(rows)))

    # Random teaching gets the same student and held-out rows, and the best number of rows in hindsight.
    held, series = np.arange(round(len(rows) ** (2 / 3))), every_value(owners_of(trainer.judgment))
    shares, peer_shares = [], []
    for size in (1000, 1500, 2000, 3000):
        trained = trainer.train("accurate", len(held) + np.arange(size))
        chosen = HeldOut(trainer, trained, held).thresholds_for(series, AGREEMENT)
        rest = every[len(held) + size :]
        predicted = trainer.predict(trainer.student(trained, exact=False), every)
        shares.append(1 - (chosen.sent_from(predicted.p[:, rest]) > 0).sum() / len(rows))
        yield f"random teaching on {size:,} rows: requests, share", shares[-1], None
        if python := os.environ.get("BARGAIN_PYTHON"):
            others = np.concatenate([held, rest])
            right = predicted.label[0, others] == trainer.training_set.teacher(others)[0]
            # The taught rows have the teacher's answer, so the others may disagree a little more.
            target = 1 - (1 - AGREEMENT) * len(rows) / len(others)
            job = json.dumps(
                {"right": right.tolist(), "p": predicted.p[0, others].tolist(), "target": target}
            )
            worker = [python, str(Path(__file__).with_name("bargain_worker.py"))]
            asked, wrong = map(float, subprocess.check_output(worker, input=job, text=True).split())
            peer_shares.append((size + asked) / len(rows))
            yield "BARGAIN behind that student: requests, share", peer_shares[-1], None
            yield "BARGAIN behind that student: agreement", 1 - wrong / len(rows), None
    yield "requests, times the best random teaching's", ours / min(shares), ours < min(shares)
    if peer_shares:
        yield "requests, times BARGAIN's best", ours / min(peer_shares), None


def promise(data: Path, work: Path) -> Iterator[Figure]:
    """Teaches on many sources. Each student then meets many held-out samples of a known population."""
    generated, chance = Generated(), np.random.default_rng(0)
    population = pa.table({"text": generated.texts(50_000, seed=TEACHINGS)})
    truth = np.array([generated.labels(text) for text in population["text"].to_pylist()]).T
    kept: dict[str, list[bool]] = {"--agreement": [], "--budget alone": []}
    with teaching(generated.odds):
        for seed in range(TEACHINGS):
            agreement, dollars = (0.9, np.inf) if seed % 2 else (None, 0.04)
            trainer, teacher = trainer_for(saved(work, generated.texts(4000, seed), QUESTIONS), dollars)
            samples = divide(trainer.training_set, np.zeros(4000, np.bool_), teacher, "fast", agreement)
            rounds = Rounds(trainer, teacher, samples, "fast", agreement)
            trained, forecast = rounds.teach(lambda _: None)
            series = forecast.cheapest(step := rounds.step(forecast))
            predicted = trainer.predict(trainer.student(trained), population)
            agrees_from = series.sent_from(predicted.p) * (predicted.label != truth)
            for held in (
                agrees_from[:, chance.choice(len(population), len(samples.held))] for _ in range(DRAWS)
            ):
                if agreement:
                    steps = [first_step(each, agreement) % series.steps for each in held]
                    steps = [max(steps)] * len(steps) if series.together else steps
                    kept["--agreement"] += list((agrees_from <= np.c_[steps]).mean(axis=1) >= agreement)
                else:
                    promised = [agreement_bound(int((each <= step).sum()), len(each)) for each in held]
                    kept["--budget alone"] += list((agrees_from <= step).mean(axis=1) >= promised)
    for mode, results in kept.items():
        yield (
            f"{mode}: promises kept, of {len(results):,}",
            (share := float(np.mean(results))),
            share >= CONFIDENCE,
        )


def million(data: Path, work: Path, rows: int) -> Iterator[Figure]:
    generated, budget = Generated(), 5 * rows / 1e6
    spec = saved(work, generated.texts(rows, seed=0), QUESTIONS)
    with teaching(generated.odds) as server:
        steps = {"distill": hunch("distill", spec, "--budget", budget, "--apply")}
        steps["run"] = hunch("run", spec, "--output", output := work / "out.parquet")
    for name, figures in steps.items():
        for unit, value in zip(("seconds", "processor seconds", "MB"), figures, strict=True):
            yield f"{name}: {unit}", value, value < 2000 if unit == "MB" else None
    yield "seconds in all", (seconds := sum(each[0] for each in steps.values())), seconds < 300
    yield "requests, share", server.received / rows, None
    pipeline = load(spec)
    yield "dollars", (dollars := sum(pipeline.store.ledger()["dollars"].to_pylist())), dollars <= budget
    found = duckdb.read_parquet(str(output)).project("text, team, urgent, refund").fetchall()
    truth = np.array([generated.labels(row[0]) for row in found])
    for n, question in enumerate(pipeline.project.last.questions.values()):
        agreed = float(np.mean(np.array(question.labels)[truth[:, n]] == [row[n + 1] for row in found]))
        yield (
            f"{question.name}: agreement, {question.agreement} promised",
            agreed,
            agreed >= (question.agreement or 1),
        )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", choices=["banking77", "promise", "million"])
    parser.add_argument("--rows", type=int, default=1_000_000, help="For `million`.")
    arguments = parser.parse_args()
    parts = {"banking77": banking77, "promise": promise, "million": partial(million, rows=arguments.rows)}
    return report(parts, arguments.only, arguments.data)


if __name__ == "__main__":
    sys.exit(main())
