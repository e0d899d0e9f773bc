"""Judging the rows to be measured, and finding those that a student learned from."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from hunch_duckdb.datasets.dataset import Dataset
from hunch_duckdb.pipeline.batch import JudgedBatch
from hunch_duckdb.pipeline.decisions import Mask
from hunch_duckdb.pipeline.pipeline import Pipeline
from hunch_duckdb.pipeline.run import Run
from hunch_duckdb.spec.project import Judgment, Project
from hunch_duckdb.spec.questions import Question


def judge_dataset(dataset: Dataset, run: Run, *, keep_distribution: bool = False) -> list[JudgedBatch]:
    return [dataset.pipeline.judge(b, run, keep_distribution=keep_distribution) for b in dataset.batches()]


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


def learned_rows(pipeline: Pipeline, judgment: Judgment, batches: Sequence[JudgedBatch]) -> Mask:
    """The rows that a student learned from, for this judgment's questions or those that its metrics read."""
    read = (judgment.answer_columns.get(name) for rule in judgment.metrics.values() for name in rule.columns)
    questions = {(judgment.name, name) for name in judgment.questions}
    questions |= {(column.judgment, each.name) for column in read if column for each in column.questions}
    owners = pipeline.project.judgments
    learned = ([pipeline.learned_from(owners[owner], name, b) for owner, name in questions] for b in batches)
    return np.concatenate([np.logical_or.reduce(each) for each in learned])
