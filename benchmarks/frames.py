"""Times `judge_frame` beside `register` on stored rows. See docs/data-frames.md.

python -m benchmarks.frames [ROWS ...]
"""

import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa

from benchmarks.workloads import THREE, Workload, judgment
from hunch_duckdb import judge_frame, load, register
from hunch_duckdb.pipeline.keys import state_keys
from hunch_duckdb.store.transfer import import_answers
from tests.loopback import Loopback

REPEATS = 3
FLAT = (
    "select * exclude (g), g.urgent.label, g.urgent.p, g.urgent.p_yes, g.urgent.route, g.team.label, "
    "g.team.p, g.team.route, g.mood.label, g.mood.p from (select *, triage(subject, body) as g from frame)"
)


def with_random_answers(rows, folder):
    pipeline = load(judgment("triage", THREE), folder, store=Path(folder, "store.duckdb"))
    keys = state_keys([rows[name].combine_chunks() for name in ("subject", "body")])
    resolver, random = pipeline.resolver(pipeline.project.last), np.random.default_rng(0)
    for key, question in resolver.questions.items():
        odds = random.dirichlet(np.ones(len(question.labels)), len(rows))
        nothing, is_yes_no = pa.nulls(len(rows)), question.type == "noul"
        answers = {
            "question": pa.repeat(key, len(rows)),
            "state_high": keys.high,
            "state_low": keys.low,
            "p_yes": odds[:, 0] if is_yes_no else nothing,
            "probabilities": nothing if is_yes_no else odds.tolist(),
            "model": pa.repeat(resolver.engine.model, len(rows)),
            "asked_at": nothing,
        }
        import_answers(pipeline.store, pa.table(answers))
    return load(pipeline, max_cost=0)


def in_sql(frame, pipeline, fetch):
    with duckdb.connect() as con:
        register(con, pipeline)
        con.register("frame", frame)
        return getattr(con.sql(FLAT), fetch)()


def milliseconds(work, *arguments):
    """Medians after a warm-up, by the clock and on the processor."""
    times = []
    for _ in range(REPEATS + 1):
        clock, processor = time.perf_counter(), time.process_time()
        work(*arguments)
        times.append((time.perf_counter() - clock, time.process_time() - processor))
    return " / ".join(f"{statistics.median(each) * 1000:,.0f}" for each in zip(*times[1:], strict=True))


if __name__ == "__main__":
    print("| Rows | Table | `judge_frame` | `register` and a query |\n|---|---|---|---|")
    for count in map(int, sys.argv[1:] or (100, 200_000)):
        rows = duckdb.sql(Workload().rows_sql(count)).to_arrow_table()
        with tempfile.TemporaryDirectory() as folder, Loopback() as server:
            os.environ["TYPESAFE_BASE_URL"] = server.url
            pipeline = with_random_answers(rows, folder)
            kinds = [("pandas", rows.to_pandas(), "df"), ("Polars", pl.from_arrow(rows), "pl")]
            for name, frame, fetch in [*kinds, ("Arrow", rows, "to_arrow_table")]:
                ours, sql = (
                    milliseconds(judge_frame, frame, pipeline),
                    milliseconds(in_sql, frame, pipeline, fetch),
                )
                print(f"| {count:,} | {name} | {ours} | {sql} |", flush=True)
