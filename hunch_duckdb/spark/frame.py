"""On the driver: the plan. For each judgment, key the rows, join the store, and fill in what is missing."""

import logging
import math
import os
import re
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import pyarrow as pa
from py4j.protocol import Py4JJavaError
from pyspark.errors import PythonException
from pyspark.sql import Column, DataFrame, functions
from pyspark.sql.pandas.functions import arrow_udf
from pyspark.sql.pandas.types import from_arrow_type
from pyspark.sql.types import DataType, StringType

from hunch_duckdb import errors
from hunch_duckdb.errors import HunchError, SourceError
from hunch_duckdb.pipeline.batch import answer_type
from hunch_duckdb.pipeline.loading import PathInput, load
from hunch_duckdb.pipeline.pipeline import Pipeline
from hunch_duckdb.pipeline.run import OnError, Run
from hunch_duckdb.remote.budget import Budget
from hunch_duckdb.sources.names import find_column
from hunch_duckdb.spark import batches
from hunch_duckdb.spark.batches import KEY_SCHEMA, REQUEST_SCHEMA, Step, request_from
from hunch_duckdb.spark.broadcast import JobBroadcast
from hunch_duckdb.spark.fetch import compute
from hunch_duckdb.spark.parquet_store import ANSWER_SCHEMA, ParquetStore
from hunch_duckdb.spark.waves import Waves
from hunch_duckdb.spec.loading import SpecInput
from hunch_duckdb.spec.project import Judgment

_LOCAL_ROWS_PER_CORE = 50_000
_BYTES_TO_DRIVER = 32 << 20
_BYTES_PER_QUESTION = 64

log = logging.getLogger("hunch")


def judge_frame(
    df: DataFrame,
    spec: SpecInput | Pipeline,
    *,
    store: PathInput,
    max_cost: float | Budget | None = None,
    on_error: OnError = "fail",
) -> DataFrame:
    """`df` with one more column, named after the judgment and holding the same struct as in DuckDB.

    `store` is a folder of Parquet, as `hunch store export` writes, on storage that the whole cluster shares.
    Whatever it lacks is asked and added before this returns; evaluating the result asks nothing.
    `max_cost` is a total in dollars for the job, lost tasks included, or a Budget to share.
    """
    pipeline = load(spec, max_cost=max_cost)
    project, run = pipeline.project, pipeline.new_run(on_error=on_error)
    if not os.fspath(store).strip("/"):
        raise HunchError("store must name a folder of its own, such as s3a://bucket/hunch.")
    plan = _Plan(_checked(df, project.name), pipeline, os.fspath(store), run)
    with _errors_from_executors():
        for judgment in project.judgments.values():
            plan.look_up(judgment)
    for reason, count in run.tally.failures.most_common(3):
        log.warning("%s: %d answers failed and are NULL: %s", project.name, count, reason)
    return plan.result()


class _Plan:
    def __init__(self, df: DataFrame, pipeline: Pipeline, store: str, run: Run) -> None:
        self._rows, self._pipeline, self._run = df, pipeline, run
        self._inputs = [_column(df, name) for name in pipeline.project.columns]
        self._spark = df.sparkSession
        self._store = ParquetStore(self._spark, store)
        self._broadcast = JobBroadcast.pack(self._spark.sparkContext, pipeline)
        self._found: list[str] = []

    def look_up(self, judgment: Judgment) -> None:
        """Add a column with each row's stored answers, once the store has them all."""
        steps = [Step(judgment.name, model if n else None) for n, model in enumerate(judgment.models)]
        if not (steps := [step for step in steps if step.resolver(self._pipeline).engine.stored]):
            return
        questions = {key for step in steps for key in step.resolver(self._pipeline).questions}
        key, high, low, found = (f"_hunch_{uuid.uuid4().hex}" for _ in range(4))
        keys = self._call(partial(batches.state_keys, self._broadcast, judgment.name), KEY_SCHEMA)
        keyed = self._rows.withColumn(key, keys)
        state = functions.col(key)
        same_state = [state.high == functions.col(high), state.low == functions.col(low)]
        self._found.append(found)

        def join_the_store() -> None:
            stored = self._store.by_state(questions, self._run.failed).toDF(high, low, found)
            self._rows = keyed.join(stored, same_state, "left").drop(key, high, low)

        join_the_store()
        for step in steps:
            if self._fill(step):
                join_the_store()

    def result(self) -> DataFrame:
        project, on_error = self._pipeline.project, self._run.on_error
        returns = from_arrow_type(answer_type(project, errors=on_error == "null"))
        answers = self._call(partial(batches.answers, self._broadcast, on_error), returns)
        return self._rows.withColumn(project.name, answers).drop(*self._found)

    def _batch(self) -> list[Column]:
        return [*self._inputs, *map(functions.col, self._found)]

    def _call(self, work: Callable[[Sequence[pa.Array]], pa.Array], returns: DataType | str) -> Column:
        def hunch(*columns: pa.Array) -> pa.Array:
            return work(columns)

        # PySpark's stubs demand a third argument, which PySpark itself warns against passing.
        column: Column = arrow_udf(hunch, returns)(*self._batch())  # type: ignore[call-overload]
        return column

    def _fill(self, step: Step) -> bool:
        """Add to the store what this step lacks, each distinct state once. Says whether it lacked any."""
        questions = functions.array_distinct(functions.flatten(functions.collect_set("questions")))
        requests = (
            self._rows.select(*(column.alias(f"c{n}") for n, column in enumerate(self._batch())))
            .mapInArrow(partial(batches.lacking, self._broadcast, step), REQUEST_SCHEMA)
            .groupBy("state_high", "state_low")
            .agg(functions.first("state").alias("state"), questions.alias("questions"))
            .persist()
        )
        try:
            size = functions.octet_length("state") + functions.size("questions") * _BYTES_PER_QUESTION
            [(count, total_size)] = requests.agg(functions.count("*"), functions.sum(size)).collect()
            if count:
                self._get(step, requests, count, total_size)
            return bool(count)
        finally:
            requests.unpersist()

    def _get(self, step: Step, requests: DataFrame, count: int, size: int) -> None:
        resolver = step.resolver(self._pipeline)
        if resolver.engine.remote:
            # By key, so that a part which Spark has to compute again holds the same rows.
            rows = requests.repartition(math.ceil(size / _BYTES_TO_DRIVER), "state_high").toLocalIterator()
            questions = resolver.questions
            waves = Waves(self._spark, self._broadcast, self._store, step, resolver.engine, self._run)
            waves.send_all((request_from(row.asDict(), questions) for row in rows), questions)
            return
        cores = self._spark.sparkContext.defaultParallelism
        parts = math.ceil(count / (cores * _LOCAL_ROWS_PER_CORE))
        for part in range(parts):
            wave = requests.where(functions.pmod("state_low", parts) == part).repartition(cores, "state_high")
            self._store.add_answers(wave.mapInArrow(partial(compute, self._broadcast, step), ANSWER_SCHEMA))


def _checked(df: DataFrame, name: str) -> DataFrame:
    if not isinstance(df, DataFrame) or type(df).__module__.startswith("pyspark.sql.connect"):
        raise HunchError("judge_frame takes a DataFrame of a classic Spark session, not of Spark Connect.")
    if df.isStreaming:
        raise HunchError("judge_frame cannot take a stream. Call it on each batch, in foreachBatch.")
    if name.casefold() in map(str.casefold, df.columns):
        raise SourceError(f"The DataFrame already has a column {name!r}. Rename it, or the judgment.")
    return df


def _column(df: DataFrame, name: str) -> Column:
    found = find_column(name, df.columns)
    column = functions.col("`" + found.replace("`", "``") + "`")
    # Spark's strings may hold any bytes.
    is_text = isinstance(df.schema[found].dataType, StringType)
    return functions.make_valid_utf8(column) if is_text else column


@contextmanager
def _errors_from_executors() -> Iterator[None]:
    """Spark hands back an executor's exception as the text of its traceback."""
    try:
        yield
    except (PythonException, Py4JJavaError) as error:
        if ours := re.findall(rf"^{re.escape(errors.__name__)}\.(\w+): (.*)", str(error), re.MULTILINE):
            kind, message = ours[-1]
            raise getattr(errors, kind)(message) from error
        raise
