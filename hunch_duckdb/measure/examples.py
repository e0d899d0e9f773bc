"""The checks that ask questions of their own: a spec's examples, and choices with their options reordered."""

import math
import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from hunch_duckdb.display import counted
from hunch_duckdb.engines.registry import engine_class
from hunch_duckdb.measure.database import MetricsDatabase, Row
from hunch_duckdb.measure.wording import percent
from hunch_duckdb.pipeline.batch import JudgedBatch
from hunch_duckdb.pipeline.pipeline import Pipeline
from hunch_duckdb.pipeline.run import Run
from hunch_duckdb.sources.file import batches_of_mappings
from hunch_duckdb.sources.names import Spelling
from hunch_duckdb.spec.checks import expected_labels
from hunch_duckdb.spec.models import OrderStability
from hunch_duckdb.spec.project import Judgment, Project
from hunch_duckdb.spec.questions import Question


@dataclass(frozen=True)
class Probes:
    """Answers, ready to be measured."""

    examples: pa.Table | None
    reorderings: Mapping[str, pa.Table | None]
    """None for a student, which never reads the options."""


def ask_probes(pipeline: Pipeline, judgment: Judgment, batches: Sequence[JudgedBatch], run: Run) -> Probes:
    reorderings = {
        name: None
        if engine_class(judgment.spec.model).trained
        else _reordered(pipeline, judgment, judgment.questions[name], tests.order_stability, batches, run)
        for name, tests in judgment.spec.tests.items()
        if tests.order_stability
    }
    return Probes(ask_examples(pipeline, judgment, run) if judgment.spec.examples else None, reorderings)


def example_checks(db: MetricsDatabase, judgment: Judgment, answers: pa.Table) -> list[Row]:
    table = db.table(answers)
    decided = db.rows("check", table, "min_accuracy", 1, answer="a", gold="expected", group_by_columns=["n"])
    wrong = db.query(f"""
        select n, question, expected, a.label, a.p from {table}
        where a.label is distinct from expected order by all
    """)
    checks = []
    for example, check in zip(judgment.spec.examples, decided, strict=True):
        misses = [
            f"{row['question']} is {row['label']} (p {row['p']:.2f}), not {row['expected']}"
            if row["label"]
            else f"{row['question']} got no answer"
            for row in wrong
            if row["n"] == check["n"]
        ]
        name = example.name or f"example {check['n'] + 1}"
        checks.append(
            {key: check[key] for key in ("passed", "value", "limit", "reason")}
            | {"check": "example", "name": name, "severity": example.severity}
            | {"message": f"{name}: {'; '.join(misses)}" if misses else name}
        )
    return checks


def stability_check(db: MetricsDatabase, limit: float, answers: pa.Table) -> Row:
    [check] = db.rows("check_measured", _flip_rate(db, answers), "max_flip_rate", limit)
    return check | {"check": "order_stability", "message": f"order_stability {check['message']}"}


def stability_note(db: MetricsDatabase, answers: pa.Table | None) -> Row:
    """For an `order_stability` that cannot fail."""
    value, why = None, "a student never reads the options"
    if answers is not None:
        [rate] = db.query(_flip_rate(db, answers))
        value = rate["value"]
        found = rate["reason"] or f"{percent(value)} of {counted(rate['rows'], 'reordered answer')} flip"
        why = f"it has no max_flip_rate; {found}"
    return {"check": "order_stability", "value": value, "message": f"order_stability is not a check: {why}"}


def _flip_rate(db: MetricsDatabase, answers: pa.Table) -> str:
    """The share of reordered askings whose label differs from the original order's."""
    rule = "original.label <> reordered.label"
    return db.macros.render("rate", db.table(answers), rule=rule, answer=["original", "reordered"])


def _ask_alone(
    pipeline: Pipeline,
    judgment: Judgment,
    questions: Sequence[Question],
    states: Mapping[str, pa.Array],
    run: Run,
    **changes: object,
) -> pa.StructArray:
    """Of the judgment's own model, whatever its `where`, upstream and escalation."""
    spec = judgment.spec.model_copy(update={"where": None, "chain": False, **changes})
    alone = replace(
        judgment,
        spec=spec,
        upstream=(),
        questions={question.name: replace(question, escalate=None) for question in questions},
    )
    project = Project(alone.name, {alone.name: alone}, alone.base, nested=False)
    return Pipeline(project, pipeline.store, pipeline.budget).judge(states, run).answers_of(alone)


def ask_examples(pipeline: Pipeline, judgment: Judgment, run: Run) -> pa.Table:
    examples, names = judgment.spec.examples, judgment.spec.state_columns
    rows = ({name: example.row[name] for name in names} for example in examples)
    table = pa.Table.from_batches(
        batches_of_mappings(rows, Spelling(names), lambda n: f"{judgment.label}, example {n + 1}")
    )
    expected = [
        (n, question_name, label)
        for n, example in enumerate(examples)
        for name, written in example.expect.items()
        for question_name, label in expected_labels(judgment, name, written).items()
    ]
    questions = [
        question
        for question in judgment.questions.values()
        if any(question.name == question_name for _, question_name, _ in expected)
    ]
    answers = _ask_alone(
        pipeline, judgment, questions, {name: table[name].combine_chunks() for name in names}, run
    )
    given = answers.to_pylist()
    shape = pa.struct({"label": pa.string(), "p": pa.float64(), "error": pa.string()})
    return pa.table(
        dict(zip(("n", "question", "expected"), map(list, zip(*expected, strict=True)), strict=True))
        | {"a": pa.array([given[n][question_name] for n, question_name, _ in expected], shape)}
    )


def _reordered(
    pipeline: Pipeline,
    judgment: Judgment,
    question: Question,
    wanted: OrderStability,
    batches: Sequence[JudgedBatch],
    run: Run,
) -> pa.Table:
    sent = [states for batch in batches if (states := batch.outcomes[judgment.name].states) is not None]
    # The distinct texts that hash lowest: the same each time, and mostly the same as the source grows.
    _, lowest = np.unique(np.concatenate([states.keys.high for states in sent]), return_index=True)
    sample = pa.concat_tables([states.table for states in sent]).take(lowest[: wanted.sample])
    texts = {name: sample[name].combine_chunks() for name in sample.column_names}
    orders = list(_other_orders(question, wanted.permutations))
    questions = [replace(each, name=f"{question.name}_order_{n}") for n, each in enumerate(orders, 1)]
    answers = _ask_alone(pipeline, judgment, [question, *questions], texts, run, redact=(), clip={})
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
