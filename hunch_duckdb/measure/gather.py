"""Getting every answer that a measurement needs, under one estimate and one cap."""

import logging
from collections.abc import Iterable, Sequence

import numpy as np

from hunch_duckdb.datasets.dataset import Dataset
from hunch_duckdb.errors import Problem, SpecError
from hunch_duckdb.measure.database import MetricsDatabase
from hunch_duckdb.measure.evaluation import EvaluationTable
from hunch_duckdb.pipeline.batch import JudgedBatch
from hunch_duckdb.pipeline.decisions import Mask
from hunch_duckdb.pipeline.pipeline import Pipeline
from hunch_duckdb.pipeline.run import Run
from hunch_duckdb.sources.needed import absent, needed_columns
from hunch_duckdb.spec.project import Judgment

log = logging.getLogger("hunch")


def check_gold(datasets: Iterable[Sequence[JudgedBatch]]) -> None:
    """Refuse unreadable gold in any dataset's batches, so that nothing is paid for first."""
    with MetricsDatabase() as db:
        for evaluation in (EvaluationTable(db, batches) for batches in datasets):
            for judgment in evaluation.project.judgments.values():
                evaluation.check_gold(judgment)


def judge_dataset(dataset: Dataset, run: Run, *, keep_distribution: bool = False) -> list[JudgedBatch]:
    return [
        dataset.pipeline.judge(batch, run, keep_distribution=keep_distribution) for batch in dataset.batches()
    ]


def require_measured_columns(dataset: Dataset) -> dict[str, str]:
    """Refuse a source without the columns of weights and metrics. Says which questions lack their gold."""
    problems, without_gold = [], {}
    for judgment in dataset.pipeline.project.judgments.values():
        for place, message in absent(
            list(needed_columns(judgment)), dataset.source.columns, dataset.origin.source
        ):
            if place[-1] == "gold":
                without_gold[f"{judgment.name}.{place[1]}"] = message
            else:
                problems.append(Problem(judgment.label, None, f"{place[0]}: {message}"))
    if problems:
        raise SpecError(problems)
    return without_gold


def warn_of_missing_gold(dataset: Dataset) -> None:
    """Also refuses what `require_measured_columns` does."""
    for question, message in require_measured_columns(dataset).items():
        log.warning("%s: %s", question, message)


def learned_rows(pipeline: Pipeline, judgment: Judgment, batches: Sequence[JudgedBatch]) -> Mask:
    """The rows that a student learned from, for this judgment's questions or those that its metrics read."""
    read = (judgment.answer_columns.get(name) for rule in judgment.metrics.values() for name in rule.columns)
    questions = {(judgment.name, name) for name in judgment.questions}
    questions |= {
        (column.judgment, question.name) for column in read if column for question in column.questions
    }
    owners = pipeline.project.judgments
    return np.concatenate(
        [
            np.logical_or.reduce(
                [pipeline.learned_from(owners[owner], name, batch) for owner, name in questions]
            )
            for batch in batches
        ]
    )
