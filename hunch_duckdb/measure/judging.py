"""Judging the rows to be measured, and finding those that a student learned from."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from hunch_duckdb.datasets.dataset import Dataset
from hunch_duckdb.measure.judged_rows import JudgedRows
from hunch_duckdb.pipeline.batch import JudgedBatch
from hunch_duckdb.pipeline.decisions import Mask
from hunch_duckdb.pipeline.pipeline import Pipeline
from hunch_duckdb.pipeline.run import Run
from hunch_duckdb.spec.project import Judgment, Project
from hunch_duckdb.spec.questions import Question

_LARGE_SOURCE_ROWS = 1_000_000


def judge_dataset(dataset: Dataset, run: Run, *, keep_distribution: bool = False) -> JudgedRows:
    judge = partial(dataset.pipeline.judge, run=run, keep_distribution=keep_distribution)
    return JudgedRows(dataset.batch_count, dataset.batch, judge)


def make_room(datasets: Sequence[Dataset]) -> None:
    """Once a large source is judged, the stored answers give up their memory to its statistics."""
    for dataset in datasets:
        if dataset.source.num_rows > _LARGE_SOURCE_ROWS:
            dataset.pipeline.store.release_readers()


def ask_alone(
    pipeline: Pipeline,
    judgment: Judgment,
    questions: Sequence[Question],
    states: Mapping[str, pa.Array],
    run: Run,
    **changes: object,
) -> pa.StructArray:
    """Ask the judgment's own model, ignoring its `where`, upstream judgments and escalation."""
    spec = judgment.spec.model_copy(update={"where": None, "chain": False, **changes})
    asked = {each.name: replace(each, escalate=None) for each in questions}
    alone = replace(judgment, spec=spec, upstream=(), questions=asked)
    project = Project(alone.name, {alone.name: alone}, alone.base, nested=False)
    return Pipeline(project, pipeline.store, pipeline.budget).judge(states, run).answers_of(alone)


def lowest_states(
    batches: Sequence[JudgedBatch], judgment: Judgment, count: int, unfit: Mask | None = None
) -> tuple[NDArray[np.intp], dict[str, pa.Array]]:
    """The positions and the columns of the distinct states that hash lowest, but for `unfit` rows.

    They are the same each time, and new rows take their share as the source grows.
    """
    hashes, positions, start = np.empty(0, np.int64), np.empty(0, np.intp), 0
    texts: list[pa.Table] = []
    for batch in batches:
        outcome = batch.outcomes[judgment.name]
        assert outcome.states is not None
        rows = start + np.flatnonzero(outcome.reached)
        fit = np.ones(len(rows), np.bool_) if unfit is None else ~unfit[rows]
        hashes, lowest = np.unique(np.append(hashes, outcome.states.keys.high[fit]), return_index=True)
        hashes, positions = hashes[:count], np.append(positions, rows[fit])[lowest[:count]]
        texts = [pa.concat_tables([*texts, outcome.states.table.filter(fit)]).take(lowest[:count])]
        start += batch.size
    return positions, {name: texts[0][name].combine_chunks() for name in texts[0].column_names}


def learned_rows(pipeline: Pipeline, judgment: Judgment, batches: Sequence[JudgedBatch]) -> Mask:
    """The rows that a student learned from, for this judgment's questions or those that its metrics read."""
    read = (judgment.answer_columns.get(name) for rule in judgment.metrics.values() for name in rule.columns)
    questions = {(judgment.name, name) for name in judgment.questions}
    questions |= {(column.judgment, each.name) for column in read if column for each in column.questions}
    owners = pipeline.project.judgments
    learned = ([pipeline.learned_from(owners[owner], name, b) for owner, name in questions] for b in batches)
    return np.concatenate([np.logical_or.reduce(each) for each in learned])
