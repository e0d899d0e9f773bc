"""Measures a distilled student, and stored answers, in DuckDB and on one and two Spark executors.

    python -m benchmarks.spark DATA [--rows N]

DATA holds banking77/ (see docs/local-model.md). Needs Java, the `distill` and `spark` extras and the
development group. Every way reads the same Parquet and counts each label, and the counts must agree.
"""

import argparse
import os
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import duckdb
import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import SparkSession

from benchmarks.distill import hunch, intent_question, write_spec
from hunch_duckdb import load, register
from hunch_duckdb.pipeline.keys import state_keys
from hunch_duckdb.spark import judge_frame
from hunch_duckdb.spec.quoting import literal
from hunch_duckdb.store.store import Store
from hunch_duckdb.store.transfer import export_parquet, import_answers
from tests.loopback import MODEL
from tests.spark.cluster import local_cluster

Counts = dict[str, int]
FILES = 8
WARM_UP_ROWS = 50_000


def write_rows(data: Path, folder: Path, count: int) -> Path:
    """Distinct rows: BANKING77's test messages, over and over, each with a number after it."""
    messages = f"read_csv({literal(data / 'banking77/test.csv')})"
    duckdb.execute(f"""
        copy (
            select texts[n % len(texts) + 1] || ' ' || n as text, n % {FILES} as part
            from (select list(text) as texts from {messages}), range({count}) r(n)
        ) to {literal(folder)} (format parquet, partition_by (part))
    """).fetchall()
    return folder


def store_an_answer_for_each(rows: Path, spec: Path, store: Store) -> None:
    pipeline = load(spec)
    [question] = pipeline.resolver(pipeline.project.last).questions
    keys = state_keys([pq.read_table(rows)["text"].combine_chunks()])
    count = len(keys.high)
    answers = {
        "question": pa.repeat(question, count),
        "state_high": keys.high,
        "state_low": keys.low,
        "p_yes": np.random.default_rng(0).random(count).round(2),
        "probabilities": pa.nulls(count, pa.list_(pa.float64())),
        "model": pa.repeat(MODEL, count),
        "asked_at": np.full(count, np.datetime64("now", "us")),
    }
    import_answers(store, pa.table(answers))


def in_duckdb(store: Store, spec: Path, rows: Path) -> Counts:
    with duckdb.connect() as con:
        register(con, spec, name="f", store=store.path, max_cost=0)
        source = f"read_parquet({literal(rows / '*/*.parquet')})"
        return dict(con.sql(f"select f(text).intent.label, count(*) from {source} group by 1").fetchall())


def on_spark(spark: SparkSession, store: Path, spec: Path, rows: Path) -> Counts:
    judged = judge_frame(spark.read.parquet(str(rows)), spec, store=store, max_cost=0)
    return dict(judged.groupBy(f"{spec.stem}.intent.label").count().collect())


def processor_seconds() -> float:
    """Of this process and everything that it started."""
    total = 0.0
    for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


def measure(name: str, count_labels: Callable[[Path], Counts], warm_up: Path, rows: Path) -> Counts:
    count_labels(warm_up)
    began, used = time.perf_counter(), processor_seconds()
    counts = count_labels(rows)
    seconds, used, total = time.perf_counter() - began, processor_seconds() - used, sum(counts.values())
    print(
        f"| {name} | {total / seconds:,.0f} | {total / used:,.0f} | {1e9 / total * used / 3600:.1f} |",
        flush=True,
    )
    return counts


def main(data: Path, count: int, work: Path) -> int:
    # Nothing is asked: every answer is computed or stored, and the cap is 0.
    os.environ.update(HUNCH_STORE=str(work / "store.duckdb"), TYPESAFE_BASE_URL="http://127.0.0.1:1")
    train, store = data / "banking77/train.csv", Store(work / "store.duckdb")
    teacher = write_spec(work, "intents", train, {"intent": intent_question(data) | {"gold": "gold_intent"}})
    hunch("distill", teacher, "--student", "fast", "--output", work / "student")
    question = {"intent": {"type": "noul", "instructions": "Is it about a card?"}}
    specs = {
        "fast student": work / "student" / teacher.name,
        "stored answers": write_spec(work, "cards", train, question, model=MODEL),
    }
    sizes = write_rows(data, work / "few", min(count, WARM_UP_ROWS)), write_rows(data, work / "rows", count)
    store_an_answer_for_each(sizes[1], specs["stored answers"], store)
    export_parquet(store, work / "shared")

    print(f"| {count:,} rows | Rows a second | Rows a processor second | Processor hours a billion |")
    print("|---|---|---|---|")
    expected = {
        name: measure(f"{name}, DuckDB", partial(in_duckdb, store, spec), *sizes)
        for name, spec in specs.items()
    }
    agree = True
    for executors in (1, 2):
        with local_cluster(executors, work / "spark") as spark:
            for name, spec in specs.items():
                way = partial(on_spark, spark, work / "shared", spec)
                agree &= measure(f"{name}, Spark on {executors}", way, *sizes) == expected[name]
    print("The counts agree." if agree else "The counts differ.")
    return 0 if agree else 1


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--rows", type=int, default=2_000_000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(main(arguments.data.resolve(), arguments.rows, Path(folder)))
