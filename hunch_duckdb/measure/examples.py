"""Asking a spec's examples, and checking each against the answers that it expects."""

import pyarrow as pa

from hunch_duckdb.measure.database import MetricsDatabase, from_row
from hunch_duckdb.measure.judging import ask_alone
from hunch_duckdb.measure.results import ExampleResult
from hunch_duckdb.pipeline.pipeline import Pipeline
from hunch_duckdb.pipeline.run import Run
from hunch_duckdb.sources.file import batches_of_mappings
from hunch_duckdb.sources.names import Spelling
from hunch_duckdb.spec.checks import expected_labels
from hunch_duckdb.spec.project import Judgment


def example_checks(db: MetricsDatabase, judgment: Judgment, answers: pa.Table) -> list[ExampleResult]:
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
        message = f"{name}: {'; '.join(misses)}" if misses else name
        named = {"check": "example", "name": name, "message": message, "severity": example.severity}
        checks.append(from_row(ExampleResult, check | named))
    return checks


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
    asked = {name for _, name, _ in expected}
    questions = [question for name, question in judgment.questions.items() if name in asked]
    states = {name: table[name].combine_chunks() for name in names}
    given = ask_alone(pipeline, judgment, questions, states, run).to_pylist()
    shape = pa.struct({"label": pa.string(), "p": pa.float64(), "error": pa.string()})
    numbers, asked_names, labels = map(list, zip(*expected, strict=True))
    answers = pa.array([given[n][name] for n, name, _ in expected], shape)
    return pa.table({"n": numbers, "question": asked_names, "expected": labels, "a": answers})
