"""One measurement in a fresh process: `worker.py ours|peer TASK SPEC ...`. It prints seconds.

It runs in the peer's own environment too, so it imports either product only when told to.
"""

import asyncio
import gc
import json
import os
import sys
import time
from pathlib import Path

import duckdb


def point_peer_at_loopback():
    import hunch.core

    hunch.core.API = os.environ["TYPESAFE_BASE_URL"] + "/v1/systemone"
    return hunch.core


def product(side):
    """`register` and `judge`, with every import done."""
    import pyarrow.compute  # noqa: F401

    if side == "ours":
        from hunch_duckdb import judge, register

        return register, judge
    point_peer_at_loopback()
    from hunch import judge
    from hunch.sql import register

    return register, judge


def stand_in(con):
    """Plain SQL that fills a struct of the same shape, to show what DuckDB itself needs."""
    answer = "label := subject[:8], p := length(body) / 100, route := subject[:3], p_yes := length(body) / 99"
    shape = f"urgent := struct_pack({answer}), team := struct_pack({answer})"
    con.execute(
        f"create macro f(subject, body) as struct_pack({shape}, mood := struct_pack({answer}, score := 1e0))"
    )
    return "f"


def time_sql(side, spec, through):
    """From registering to a finished table of answers. Opening and loading the store are inside."""
    register, _ = product(side)
    con = duckdb.connect()
    con.execute("create table tickets as from 'rows.parquet'")
    gc.collect()  # Or the garbage of importing would be collected on the clock.
    began = time.perf_counter()
    name = stand_in(con) if through == "DuckDB alone" else register(con, spec)
    caller = con.cursor() if through == "cursor" else con
    caller.execute(f"create table judged as select id, {name}(subject, body) as answers from tickets")
    seconds = time.perf_counter() - began
    assert con.sql("select count(answers) = count(*) from judged").fetchall() == [(True,)]
    return seconds


def time_judge(side, spec, warm_up):
    """Seconds for each call, over stored rows."""
    _, judge = product(side)
    rows = duckdb.sql("select subject, body from 'rows.parquet' limit 1000").to_arrow_table().to_pylist()
    for row in rows[: int(warm_up)]:
        judge(spec, **row)
    timed = rows if int(warm_up) else rows[:1]
    began = time.perf_counter()
    for row in timed:
        judge(spec, **row)
    return (time.perf_counter() - began) / len(timed)


def seed_peer(spec, count):
    """Fill the peer's store through its own code, with its HTTP call answered in this process."""
    from tests.loopback import answer, odds

    async def post(_client, _limit, _url, body):
        text = json.dumps(body["state"])
        answers = {name: answer(each, odds(text, each)) for name, each in body["questions"].items()}
        return {"model": body["model"], "answers": answers, "usage": {"input_tokens": 300}}

    core = point_peer_at_loopback()
    core.post = post
    project = core.load_project(Path(spec).resolve())
    rows = duckdb.sql(f"select columns(*)::varchar from 'rows.parquet' limit {count}").to_arrow_reader(5000)
    for batch in rows:
        asyncio.run(core.aexecute(project, rows_in=batch.to_pylist()))


def seed_ours(spec, count):
    """Import answers shaped like the loopback server's: asking for millions would take an hour."""
    import numpy as np
    import pyarrow as pa

    from hunch_duckdb import load
    from hunch_duckdb.pipeline.state import StatePreparer
    from hunch_duckdb.store.transfer import import_answers

    pipeline, chance = load(spec), np.random.default_rng(0)
    rows = duckdb.sql(f"select subject, body from 'rows.parquet' limit {count}").to_arrow_reader(1_000_000)
    for batch in rows:
        for judgment in pipeline.project.judgments.values():
            keys, size = StatePreparer(judgment.spec)(batch.columns).keys, len(batch)
            tables = []
            for name, question in pipeline.resolver(judgment).keys.items():
                width = judgment.questions[name].prompt.width
                top, best = chance.integers(51, 101, size), chance.integers(width, size=size)
                spread = np.zeros((size, width))
                spread[np.arange(size), best] = top / 100
                spread[np.arange(size), np.where(best, 0, width - 1)] = (100 - top) / 100
                lists = pa.FixedSizeListArray.from_arrays(spread.ravel(), width).cast(pa.list_(pa.float64()))
                columns = {
                    "question": pa.repeat(question, size),
                    "state_high": keys.high,
                    "state_low": keys.low,
                    "p_yes": chance.integers(101, size=size) / 100
                    if width == 1
                    else pa.nulls(size, pa.float64()),
                    "probabilities": pa.nulls(size, lists.type) if width == 1 else lists,
                    "model": pa.repeat(judgment.spec.model, size),
                    "asked_at": pa.repeat(pa.scalar(int(time.time() * 1e6), pa.timestamp("us")), size),
                }
                tables.append(pa.table(columns))
            import_answers(pipeline.store, pa.concat_tables(tables))


if __name__ == "__main__":
    side, task, *arguments = sys.argv[1:]
    if task == "seed":
        (seed_ours if side == "ours" else seed_peer)(*arguments)
    else:
        print({"sql": time_sql, "judge": time_judge}[task](side, *arguments))
