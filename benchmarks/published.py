"""Times a dbt model that reads published answers, beside hunch-ai's. See docs/dbt-without-plugin.md.

python -m benchmarks.published [--dbt PROGRAM] [--no-peer] [ROWS ...]
"""

import argparse
import json
import os
import statistics
import sys
import time
from pathlib import Path

import duckdb

from benchmarks.compare import WORKLOADS, duration, header, server_counts, show, workspaces
from tests.dbt_support import DbtProject

MODEL = "select id, {{ triage(subject='subject', body='body') }} as g from 'rows.parquet'"
REPEATS = 5


def time_ours(workspace, program):
    """Seconds for `hunch fill`, for dbt's model, and for the model's SQL alone."""
    folder = workspace.folder
    (folder / "triage").rename(folder / "hunch")
    profile = {"bench": {"target": "t", "outputs": {"t": {"type": "duckdb", "path": "w.duckdb"}}}}
    files = {
        "models/judged.sql": "{{ config(materialized='table') }}" + MODEL,
        "profiles.yml": json.dumps(profile),
    }
    project = DbtProject(folder).write(files).install_package()
    workspace.environment["PATH"] = f"{program.parent}{os.pathsep}{os.environ['PATH']}"
    workspace._program("hunch", "sync")
    filling = workspace._program("hunch", "fill")
    runs = [project.run("run", "--project-dir", str(folder), program=program) for _ in range(REPEATS)]
    if runs[0].exit_code:
        sys.exit(runs[0].output)
    sql = (
        (folder / "target/compiled/bench/models/judged.sql").read_text().replace("'rows.parquet'", "tickets")
    )
    alone = []
    for _ in range(REPEATS):
        with duckdb.connect() as con:
            con.execute("create table tickets as from read_parquet(?)", [str(folder / "rows.parquet")])
            began = time.perf_counter()
            con.execute(f"create table judged as {sql}")
            alone.append(time.perf_counter() - began)
            assert con.sql("select count(g.mood.label) from judged").fetchall() == [(workspace.rows,)]
    model = statistics.median(run.results["judged"]["execution_time"] for run in runs)
    return filling, model, statistics.median(alone)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", type=int, default=[200_000, 1_000_000])
    parser.add_argument("--dbt", type=Path, default=Path(sys.executable).with_name("dbt"))
    parser.add_argument("--no-peer", action="store_true")
    chosen, workload = parser.parse_args(), WORKLOADS["three questions"]
    header(
        "Published answers", "rows", "hunch fill", "the model", "its SQL alone", "hunch-ai's model", "ratio"
    )
    for rows in chosen.rows:
        with workspaces(["ours"] if chosen.no_peer else ["ours", "peer"], workload, rows) as (sides, url):
            ours = time_ours(sides[0], chosen.dbt.absolute())
            peer = [each.seconds("dbt") for each in sides[1:]]
            assert server_counts(url)["received"] == 0
        show(f"{rows:,}", *map(duration, [*ours, *peer]), *(f"{each / ours[1]:.0f}" for each in peer))


if __name__ == "__main__":
    main()
