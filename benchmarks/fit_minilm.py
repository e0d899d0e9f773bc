"""Fits the constants in hunch_duckdb/engines/minilm/scaling.py, and prints them.

    python benchmarks/fit_minilm.py DATA

DATA holds banking77/ and nlupp-banking/ (see docs/minilm.md). The fit sees every fourth row of
BANKING77's train.csv, and every second message and question of NLU++. The rest is held out.
"""

import argparse
import json
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy.optimize import minimize
from tasks import read_rows

from hunch_duckdb.engines.encoder import Encoder
from hunch_duckdb.engines.minilm.match import Matches, Target, match
from hunch_duckdb.engines.minilm.phrases import read
from hunch_duckdb.engines.minilm.scaling import Scaling
from hunch_duckdb.spec.prompt import Prompt

Loss = Callable[[Scaling], float]
Gold = NDArray[np.bool_]

OFF_TOPIC_SHARE = 0.02


def measure(encoder: Encoder, rows: list[dict[str, str]], prompts: list[Prompt]) -> list[Matches]:
    targets = [Target.encode(encoder, read(prompt, ["text"])) for prompt in prompts]
    return match(encoder, pa.table({"text": [row["text"] for row in rows]}), targets)


def similarity(encoder: Encoder, rows: list[dict[str, str]], names: list[str]) -> Matches:
    prompt = Prompt("choice", "", dict.fromkeys(names))
    return Scaling().similarity(measure(encoder, rows, [prompt])[0], read(prompt, ["text"]))


def yes_no_loss(prompts: list[Prompt], matches: list[Matches], gold: Gold) -> Loss:
    """Log loss, with each question's yes rows and no rows weighing the same."""
    readings = [read(prompt, ["text"]) for prompt in prompts]

    def loss(scaling: Scaling) -> float:
        total = 0.0
        for reading, found, yes in zip(readings, matches, gold.T, strict=True):
            p = scaling.yes_no(found, reading)[:, 0]
            total -= np.log(p[yes]).mean() + np.log(1 - p[~yes]).mean()
        return total

    return loss


def choice_loss(sets: list[tuple[Matches, Gold]]) -> Loss:
    """Log loss on random menus of several sizes. Where no option is right, the answer should be even."""
    random = np.random.default_rng(0)
    menus = []
    for matches, gold in sets:
        for size in (2, 5, 10, gold.shape[1]):
            options = np.argsort(random.random((10, *gold.shape)), axis=-1)[..., :size].reshape(-1, size)
            rows = np.tile(np.arange(len(gold)), 10)[:, None]
            right = gold[rows, options]
            for count, weight in ((1, 1 - OFF_TOPIC_SHARE), (0, OFF_TOPIC_SHARE)):
                chosen = random.permutation(np.flatnonzero(right.sum(axis=1) == count))[:2500]
                if len(chosen):
                    wanted = right[chosen] if count else 1 / size
                    menus.append((matches[rows[chosen], options[chosen]], wanted, weight))

    def loss(scaling: Scaling) -> float:
        return -sum(
            weight * float((wanted * np.log(scaling.options(found, False))).sum(axis=1).mean())
            for found, wanted, weight in menus
        )

    return loss


def fit(loss: Loss, **start: float) -> None:
    def objective(values: NDArray[np.float64]) -> float:
        return loss(replace(Scaling(), **dict(zip(start, values, strict=True))))

    best = minimize(objective, list(start.values()), method="Nelder-Mead")
    for name, value in zip(start, best.x, strict=True):
        print(f"{name}: float = {value:.3g}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    encoder = Encoder()

    messages = read_rows(data / "nlupp-banking/messages.csv")[::2]
    questions = dict(list(json.loads((data / "nlupp-banking/questions.json").read_bytes()).items())[::2])
    prompts = [Prompt("noul", question) for question in questions.values()]
    answers = measure(encoder, messages, prompts)
    topic_gold = np.array([[row[f"gold_{name}"] == "yes" for name in questions] for row in messages])
    fit(yes_no_loss(prompts, answers, topic_gold), yes_slope=10, yes_threshold=0.3)

    # BANKING77's options are narrow; NLU++'s question names, as options, are broad.
    train = read_rows(data / "banking77/train.csv")[::4]
    names = sorted({row["gold_intent"] for row in train})
    intents, topics = similarity(encoder, train, names), similarity(encoder, messages, list(questions))
    intent_gold = np.array([[row["gold_intent"] == name for name in names] for row in train])
    loss = choice_loss([(intents, intent_gold), (topics, topic_gold)])
    fit(loss, option_slope=15, option_threshold=0.2)


if __name__ == "__main__":
    main()
