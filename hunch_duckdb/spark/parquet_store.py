"""The store as Spark reaches it: a folder of Parquet in the layout of `hunch store export`."""

import re
import uuid
from collections.abc import Collection, Mapping

import pyarrow as pa
from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession, functions

from hunch_duckdb.errors import StoreError
from hunch_duckdb.store.database import ANSWER_COLUMNS, LEDGER_COLUMNS
from hunch_duckdb.store.journal import StateKey
from hunch_duckdb.store.transfer import ANSWERS_FOLDER, LEDGER_FOLDER

_SPARK_TYPES = {"varchar": "string", "double[]": "array<double>", "timestamp": "timestamp_ntz"}


def _schema(columns: Mapping[str, str]) -> str:
    return ", ".join(f"{name} {_SPARK_TYPES.get(kind, kind)}" for name, kind in columns.items())


ANSWER_SCHEMA = _schema(ANSWER_COLUMNS)
_LEDGER_SCHEMA = _schema(LEDGER_COLUMNS)


class ParquetStore:
    def __init__(self, spark: SparkSession, path: str) -> None:
        self._spark, self._path = spark, path.rstrip("/")
        self._proven = False

    def by_state(self, questions: Collection[str], failed: Mapping[tuple[str, StateKey], str]) -> DataFrame:
        """As of now: `state_high`, `state_low` and `answers`, the oldest first, with this job's failures."""
        path = f"{self._path}/{ANSWERS_FOLDER}"
        nothing = self._spark.createDataFrame([], ANSWER_SCHEMA).limit(0)
        try:
            self._write_once(path, nothing)
        except StoreError:
            # Two jobs that create the folder at once spoil each other's write, but it is there now.
            self._write_once(path, nothing)
        values = functions.coalesce("probabilities", functions.array("p_yes"))
        rows = self._read(path, ANSWER_SCHEMA).withColumns(
            {"probabilities": values, "error": functions.lit(None).cast("string")}
        )
        if failed:
            failures = self._spark.createDataFrame(
                [(question, *state, reason) for (question, state), reason in failed.items()],
                "question string, state_high bigint, state_low bigint, error string",
            )
            rows = rows.unionByName(failures, allowMissingColumns=True)
        answer = functions.struct("asked_at", "question", "state_high", "state_low", "probabilities", "error")
        return (
            rows.where(functions.col("question").isin(*questions))
            .groupBy("state_high", "state_low")
            .agg(functions.sort_array(functions.collect_list(answer)).alias("answers"))
        )

    def served_versions(self, questions: Collection[str]) -> dict[str, set[str]]:
        """By question, the model versions behind its answers."""
        rows = self._read(f"{self._path}/{ANSWERS_FOLDER}", ANSWER_SCHEMA)
        ours = rows.where(functions.col("question").isin(*questions))
        found = ours.groupBy("question").agg(functions.collect_set("served")).collect()
        return {question: set(versions) for question, versions in found}

    def add_answers(self, answers: DataFrame | pa.Table) -> None:
        self._add(ANSWERS_FOLDER, ANSWER_SCHEMA, answers)

    def add_ledger(self, entries: pa.Table) -> None:
        self._add(LEDGER_FOLDER, _LEDGER_SCHEMA, entries.select(list(LEDGER_COLUMNS)))

    def _read(self, path: str, schema: str) -> DataFrame:
        reader = self._spark.read.schema(schema).options(recursiveFileLookup=True, pathGlobFilter="*.parquet")
        # Spark takes a path that it reads for a pattern.
        return reader.parquet(re.sub(r"[\[\]{}*?]", r"\\\g<0>", path))

    def _add(self, name: str, schema: str, rows: DataFrame | pa.Table) -> None:
        # A folder for each write: jobs that append to one folder delete each other's unfinished files.
        path = f"{self._path}/{name}/{uuid.uuid4().hex}"
        if isinstance(rows, DataFrame):
            rows.write.parquet(path)
        else:
            self._write_once(path, self._spark.createDataFrame(rows, schema))
        # On a disk that they do not share, a write seems to succeed. The first comes before any spending.
        if not self._proven and self._read(path, schema).isEmpty():
            raise StoreError(
                f"What the executors wrote to {self._path} cannot be read back. "
                "Give a folder on storage that the driver and every executor share."
            )
        self._proven = True

    def _write_once(self, path: str, rows: DataFrame) -> None:
        try:
            rows.coalesce(1).write.parquet(path, mode="ignore")
        except (Py4JJavaError, PySparkException) as error:
            raise StoreError(
                f"Spark cannot write to the store {self._path}. What it held is kept. "
                "Give a folder that the driver and every executor may write to."
            ) from error
