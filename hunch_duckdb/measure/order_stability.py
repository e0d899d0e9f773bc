"""The check that a choice keeps its answer when its options are listed in another order."""

import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import replace

import pyarrow as pa

from hunch_duckdb.display import counted, percent
from hunch_duckdb.engines.registry import engine_class
from hunch_duckdb.measure.database import MetricsDatabase, from_row
from hunch_duckdb.measure.judging import ask_alone, lowest_states
from hunch_duckdb.measure.results import CheckResult, SkippedCheck
from hunch_duckdb.pipeline.batch import JudgedBatch
from hunch_duckdb.pipeline.pipeline import Pipeline
from hunch_duckdb.pipeline.run import Run
from hunch_duckdb.spec.models import OrderStability, Thresholds
from hunch_duckdb.spec.project import Judgment
from hunch_duckdb.spec.questions import Question


def ask_reordered(
    pipeline: Pipeline,
    judgment: Judgment,
    question: Question,
    wanted: OrderStability,
    batches: Sequence[JudgedBatch],
    run: Run,
) -> pa.Table | None:
    """A sample's answers in the original and in other orders. None for a student."""
    if engine_class(judgment.spec.model).trained:
        return None
    _, texts = lowest_states(batches, judgment, wanted.sample)
    orders = list(_other_orders(question, wanted.permutations))
    questions = [replace(each, name=f"{question.name}_order_{n}") for n, each in enumerate(orders, 1)]
    # The reordered questions have no correction, so the original must go without too.
    judgment = replace(judgment, calibration=None)
    answers = ask_alone(pipeline, judgment, [question, *questions], texts, run, redact=(), clip={})
    return pa.concat_tables(
        pa.table({"original": answers.field(question.name), "reordered": answers.field(each.name)})
        for each in questions
    )


def _other_orders(question: Question, wanted: int) -> Iterator[Question]:
    """Reversed, then shuffled with a fixed seed. No order comes twice, so few options give fewer."""
    labels, chance = question.prompt.labels, random.Random(0)
    orders = dict.fromkeys([labels, labels[::-1]])
    while len(orders) < min(wanted + 1, math.factorial(len(labels))):
        orders[tuple(sorted(labels, key=lambda _: chance.random()))] = None
    described = dict(zip(labels, question.prompt.descriptions, strict=True))
    for order in list(orders)[1:]:
        prompt = replace(question.prompt, criteria={label: described[label] for label in order})
        yield replace(question, prompt=prompt, labels=order)


def check_stability(
    db: MetricsDatabase, tests: Thresholds, answers: pa.Table | None
) -> CheckResult | SkippedCheck:
    name, value, why = "order_stability", None, "a student never reads the options"
    if answers is not None:
        rule = "original.label <> reordered.label"
        flip_rate = db.macros.render("rate", db.table(answers), rule=rule, answer=["original", "reordered"])
        if tests.order_stability and (limit := tests.order_stability.max_flip_rate) is not None:
            [row] = db.rows("check_measured", flip_rate, "max_flip_rate", limit)
            message = f"{name} {row['message']}"
            return from_row(CheckResult, row, check=name, message=message, severity=tests.severity)
        [row] = db.query(flip_rate)
        value = row["value"]
        found = row["reason"] or f"{percent(value)} of {counted(row['rows'], 'reordered answer')} flip"
        why = f"it has no max_flip_rate; {found}"
    return SkippedCheck(name, value, f"{name} is not a check: {why}")
