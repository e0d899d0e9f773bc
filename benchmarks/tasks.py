"""Labelled questions from public data, as a sample to fit on or one to report on.

The data folder holds banking77/, nlupp-banking/ and tasks/ (see docs/local-model.md).
"""

import csv
import json
import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from hunch_duckdb.spec.prompt import Prompt

Row = dict[str, str]

# Yes/no questions made from other tasks' labels, so that the fit sees more kinds of question.
DERIVED = [
    ("product_sentiment5", "Is the writer complaining?", {"0", "1"}, {"2"}),
    ("politeness", "Is this request rude?", {"0"}, {"1"}),
    ("emotion", "Is the writer angry?", {"anger"}, set()),
    ("emotion", "Does this comment express joy or gratitude?", {"joy"}, set()),
    ("clinc_banking_oos", "Does the customer report fraud?", {"report_fraud"}, set()),
]
# Likewise, choices among a few options.
GROUPED = [
    ("product_sentiment5", "What is the sentiment?", {"0": "negative", "2": "mixed", "4": "positive"}),
    ("politeness", "What is the tone?", {"0": "rude", "2": "polite"}),
    (
        "clinc_banking_oos",
        "What is this about?",
        {
            "pay_bill": "bills",
            "bill_due": "bills",
            "pin_change": "security",
            "report_fraud": "security",
            "transfer": "moving money",
            "interest_rate": "interest",
        },
    ),
]


@dataclass(frozen=True)
class Task:
    name: str
    source: str
    """Tasks with one source are left out of a fit together."""
    prompt: Prompt
    states: pa.Table
    gold: NDArray[np.int64]
    """Positions among the prompt's labels."""


def read_rows(path: Path) -> list[Row]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def sample(
    name: str, source: str, prompt: Prompt, rows: Sequence[Row], state: Sequence[str], size: int, even: bool
) -> Task:
    """`even` takes as many rows of each label as the data allows. Otherwise the draw is random."""
    rows = random.Random(0).sample(rows, len(rows))
    if even:
        by_label = defaultdict(list)
        for row in rows:
            by_label[row["gold"]].append(row)
        rows = list(filter(None, chain.from_iterable(zip_longest(*by_label.values()))))
    states = pa.table({column: [row[column] for row in rows[:size]] for column in state})
    gold = [int(row["gold"]) if prompt.type == "score" else prompt.labels.index(row["gold"]) for row in rows]
    return Task(name, source, prompt, states, np.array(gold[:size]))


def read_task(folder: Path, training: bool, size: int, even: bool) -> Task:
    task = json.loads((folder / "task.json").read_bytes())
    prompt = Prompt(task["type"], task["instructions"], task.get("criteria"))
    rows = read_rows(folder / ("train.csv" if training else "rows.csv"))
    return sample(folder.name, folder.name, prompt, rows, task["state"], size, even)


def tasks(data: Path, training: bool, size: int) -> Iterator[Task]:
    for folder in sorted((data / "tasks").iterdir()):
        yield read_task(folder, training, size, even=training)

    for source, question, yes, unclear in DERIVED if training else ():
        rows = [row for row in read_rows(data / "tasks" / source / "train.csv") if row["gold"] not in unclear]
        state = json.loads((data / "tasks" / source / "task.json").read_bytes())["state"]
        rows = [row | {"gold": "yes" if row["gold"] in yes else "no"} for row in rows]
        yield sample(question, source, Prompt("noul", question), rows, state, size // 3, even=True)

    for source, question, labels in GROUPED if training else ():
        rows = [
            row | {"gold": labels[row["gold"]]}
            for row in read_rows(data / "tasks" / source / "train.csv")
            if row["gold"] in labels
        ]
        state = json.loads((data / "tasks" / source / "task.json").read_bytes())["state"]
        prompt = Prompt("choice", question, dict.fromkeys(labels.values()))
        yield sample(question, source, prompt, rows, state, size // 2, even=True)

    rows = read_rows(data / "banking77" / ("train.csv" if training else "test.csv"))
    rows = [row | {"gold": row["gold_intent"]} for row in rows]
    prompt = Prompt("choice", "Which intent?", dict.fromkeys(sorted({row["gold"] for row in rows})))
    yield sample("banking77", "banking77", prompt, rows, ["text"], 2 * size, even=False)
    prompt = Prompt("noul", "Do these two messages ask about the same thing?")
    yield sample("pairs of messages", "banking77", prompt, _pairs(rows), ["first", "second"], size // 2, True)

    prompt = Prompt("noul", "Do these two listings describe the same product?")
    yield sample(
        "invented listings",
        "listings",
        prompt,
        _listings(training),
        ["listing_a", "listing_b"],
        size // 2,
        True,
    )

    # NLU++ has no split, so the fit gets every second message and question.
    messages = read_rows(data / "nlupp-banking/messages.csv")[not training :: 2]
    questions = json.loads((data / "nlupp-banking/questions.json").read_bytes())
    for name in list(questions)[not training :: 2]:
        rows = [row | {"gold": row[f"gold_{name}"]} for row in messages]
        yield sample("nlupp", "nlupp", Prompt("noul", questions[name]), rows, ["text"], size // 6, even=True)


def _pairs(rows: Sequence[Row]) -> list[Row]:
    ordered = sorted(rows, key=lambda row: row["gold"])
    others = [*ordered[1:], ordered[0], *random.Random(0).sample(ordered, len(ordered))]
    return [
        {"first": one["text"], "second": two["text"], "gold": "yes" if one["gold"] == two["gold"] else "no"}
        for one, two in zip(ordered * 2, others, strict=True)
    ]


def _listings(training: bool) -> list[Row]:
    """Two shops' titles for made-up products. Most wrong pairs share a brand, a kind or both."""
    draw = random.Random(training)
    brands = ["Sony", "Panasonic", "Samsung", "Canon", "Philips", "Bose", "Garmin"]
    kinds = {
        "LCD TV": "1080p HDMI",
        "digital camera": "3x zoom",
        "headphones": "wireless",
        "microwave": "800 W",
    }

    def product(brand: str, kind: str) -> tuple[str, str, str, str]:
        code = f"{draw.choice('ABDKMRST')}{draw.choice('CLPVZ')}-{draw.randint(100, 9999)}"
        return brand, kind, code, draw.choice(["black", "white", "silver"])

    rows = []
    for number in range(400):
        brand, kind, code, colour = other = product(draw.choice(brands), draw.choice(list(kinds)))
        first = f"{brand} {colour.title()} {kind} - {code.replace('-', '')}"
        if number % 2:
            other = product(draw.choice([brand, draw.choice(brands)]), draw.choice([kind, *kinds]))
        brand, kind, code, colour = other
        second = draw.choice(
            [f"{brand} {code} {kind} {kinds[kind]}", f"{brand} {kind} {code} {colour}".lower()]
        )
        rows.append({"listing_a": first, "listing_b": second, "gold": "no" if number % 2 else "yes"})
    return rows
