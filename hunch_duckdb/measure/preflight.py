"""Checks of a source's gold and other measured columns, made before any answer is paid for."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace

from hunch_duckdb.datasets.dataset import Dataset
from hunch_duckdb.errors import Problem, SpecError
from hunch_duckdb.measure.database import MetricsDatabase
from hunch_duckdb.measure.evaluation import EvaluationTable
from hunch_duckdb.measure.judging import judge_dataset
from hunch_duckdb.pipeline.batch import JudgedBatch
from hunch_duckdb.pipeline.missing import DryRun
from hunch_duckdb.pipeline.run import Run
from hunch_duckdb.sources.location import is_traffic
from hunch_duckdb.sources.needed import absent, needed_columns

log = logging.getLogger("hunch")


def check_gold(datasets: Iterable[Sequence[JudgedBatch]]) -> None:
    """Refuse unreadable gold in any dataset's batches, so that nothing is paid for first."""
    with MetricsDatabase() as db:
        for evaluation in (EvaluationTable(db, batches) for batches in datasets):
            for judgment in evaluation.project.judgments.values():
                evaluation.check_gold(judgment)


def with_stored_answers(dataset: Dataset, run: Run, db: MetricsDatabase) -> EvaluationTable:
    """Every row, with the answers that need no asking."""
    return EvaluationTable(db, judge_dataset(dataset, replace(run, on_missing=DryRun())))


def only_gold(dataset: Dataset, run: Run) -> Dataset:
    """The dataset's rows that have gold or a verdict. Nothing is asked."""
    with MetricsDatabase() as db:
        return replace(dataset, only=with_stored_answers(dataset, run, db).has_gold())


def require_measured_columns(dataset: Dataset) -> dict[str, str]:
    """Refuse a source that lacks a column for weights or metrics. Returns warnings about missing gold."""
    problems, without_gold = [], {}
    for judgment in dataset.pipeline.project.judgments.values():
        for place, message in absent(needed_columns(judgment), dataset.source.columns, dataset.origin.source):
            if place[-1] == "gold":
                without_gold[f"{judgment.name}.{place[1]}"] = message
            else:
                problems.append(Problem(judgment.label, None, f"{place[0]}: {message}"))
    if problems:
        raise SpecError(problems)
    return without_gold


def warn_of_missing_gold(dataset: Dataset) -> None:
    """Log the warnings of `require_measured_columns`, which may also refuse the source."""
    for question, message in require_measured_columns(dataset).items():
        if not is_traffic(dataset.origin.source):  # Its gold nearly always comes from reviews.
            log.warning("%s: %s", question, message)
