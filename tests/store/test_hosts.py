"""Inside other programs: a notebook, a server that forks, and one that loads a spec for each request."""

import gc
import json
import subprocess
import sys
from collections import Counter
from pathlib import Path

import psutil
import pytest
from jupyter_client.manager import KernelManager

from hunch_duckdb import judge, load
from tests.specs import as_in_sql, spec, write_spec


def test_in_a_jupyter_kernel(engine, tmp_path):
    (tmp_path / "rows.csv").write_text("body,size\np=0.9,2\n")
    path = write_spec(tmp_path, source="rows.csv", where="size > 1")
    cell = f"""
import sys; sys.modules["ipywidgets"] = None
import duckdb, hunch_duckdb
from hunch_duckdb.cli import main
assert hunch_duckdb.judge({str(path)!r}, body="p=0.9", size=2)["urgent"]["label"] == "yes"
hunch_duckdb.register(con := duckdb.connect(), {str(path)!r})
assert con.cursor().sql("select t('p=0.1', 2).urgent.label").fetchall() == [("no",)]
main(["run", {str(path)!r}], standalone_mode=False)
"""
    kernel = KernelManager(ip="127.0.0.1")
    kernel.start_kernel(cwd=tmp_path)
    try:
        (client := kernel.client()).start_channels()
        client.wait_for_ready(60)
        reply = client.execute_interactive(cell, timeout=120)["content"]
        client.stop_channels()
    finally:
        kernel.shutdown_kernel(now=True)
    assert (reply["status"], reply.get("evalue"), len(engine.calls)) == ("ok", None, 2)


@pytest.mark.parametrize(("model", "forks"), [("jev-1.14.0", 8), ("local:minilm", 3)])
def test_no_child_hangs_when_a_fork_comes_while_threads_judge(engine, model, forks):
    engine.latency = 0.01
    asked = spec(model=model, redact=["emails", "secrets"], where="note != ''")
    program = [sys.executable, Path(__file__).with_name("forking.py"), json.dumps(asked), str(forks)]
    done = subprocess.run(program, capture_output=True, text=True, timeout=600)
    assert done.stdout == f"{[0] * forks}\n", done.stderr
    assert set(Counter(call.text for call in engine.calls).values()) <= {1}


@pytest.mark.parametrize("model", ["jev-1.14.0", "local:minilm"])
def test_loading_for_each_request_takes_no_more_threads_files_or_memory(engine, tmp_path, model):
    path, process = write_spec(tmp_path, model=model), psutil.Process()

    def after_requests(numbers):
        # They are kept, as requests in flight would keep them.
        pipelines = [load(path, max_cost=0.01) for _ in numbers]
        for pipeline, number in zip(pipelines, numbers, strict=True):
            judge(pipeline, body=f"row {number}")
        gc.collect()
        return process.num_threads(), process.num_fds(), process.memory_info().rss >> 20

    before, after = after_requests(range(5)), after_requests(range(5, 45))
    assert [late - early < most for early, late, most in zip(before, after, (5, 8, 60), strict=True)] == [
        True
    ] * 3


def test_a_spec_loaded_again_finds_its_answers_in_memory(engine, monkeypatch):
    first = judge(pipeline := load(spec(), max_cost=1), body="x")
    pipeline.store.writer.checkpoint()
    monkeypatch.setattr(type(pipeline.store.database), "open", None)
    assert as_in_sql(judge(load(spec(), max_cost=1), body="x")) == as_in_sql(first)
