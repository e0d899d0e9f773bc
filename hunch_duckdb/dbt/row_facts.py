"""Gives dbt's spec tests the facts about a row that SQL cannot work out, as a struct keyed by judgment."""

from collections.abc import Callable, Hashable
from functools import lru_cache

import pyarrow as pa

from hunch_duckdb.measure.database import MetricsDatabase
from hunch_duckdb.measure.judging import learned_rows
from hunch_duckdb.measure.orphans import load_verdicts
from hunch_duckdb.measure.reviews import reviews_path
from hunch_duckdb.pipeline.batch import JudgedBatch, answer_type
from hunch_duckdb.pipeline.pipeline import Pipeline
from hunch_duckdb.redaction import redactor_for
from hunch_duckdb.spec.project import Judgment, Project


def facts_type(project: Project) -> pa.DataType:
    """`state` is as it was sent. `learned` marks a student's training rows. `answers` are the stored ones.

    `earlier` has the hashes under which verdicts know the row.
    """

    def of(judgment: Judgment) -> pa.DataType:
        answers = answer_type(project.only(judgment.name), errors=True)
        fields = {"answers": answers, "learned": pa.bool_(), "earlier": pa.string()}
        if not judgment.spec.union:
            names = judgment.spec.state_columns
            bare = isinstance(judgment.spec.state, str)
            fields["state"] = pa.string() if bare else pa.struct(dict.fromkeys(names, pa.string()))
        return pa.struct(fields)

    return pa.struct({name: of(judgment) for name, judgment in project.judgments.items()})


def facts(pipeline: Pipeline, judged: JudgedBatch) -> pa.Array:
    def of(judgment: Judgment) -> pa.Array:
        learned = pa.array(learned_rows(pipeline, judgment, [judged]))
        earlier = _earlier(judgment, judged)
        fields = {"answers": judged.answers_of(judgment), "learned": learned, "earlier": earlier}
        return _struct(fields if judgment.spec.union else fields | {"state": judged.states(judgment)})

    return _struct({name: of(judgment) for name, judgment in pipeline.project.judgments.items()})


def _earlier(judgment: Judgment, judged: JudgedBatch) -> pa.Array:
    files = {reviews_path(judgment), *judgment.base.glob("*.reviews.csv")}
    if not (modified := frozenset((file, file.stat().st_mtime_ns) for file in files if file.exists())):
        return pa.nulls(judged.size, pa.string())
    return _recogniser(judgment, modified)(judged)


@lru_cache(32)
def _recogniser(judgment: Judgment, modified: Hashable) -> Callable[[JudgedBatch], pa.Array]:
    """Cached, so that the review files are read again only when they have been modified."""
    from hunch_duckdb.measure.recognition import Recogniser

    with MetricsDatabase() as db:
        verdicts, _ = load_verdicts(db, judgment)
    return Recogniser(judgment, [] if verdicts is None else verdicts.to_pylist()).earlier


def key_redactor(project: Project) -> Callable[[pa.ChunkedArray], pa.Array]:
    """Redacts the keys and segments that a test's messages show."""
    return lambda keys: redactor_for(*project.redact)(keys.combine_chunks().cast(pa.string()))


def _struct(fields: dict[str, pa.Array]) -> pa.Array:
    return pa.StructArray.from_arrays(list(fields.values()), list(fields))
