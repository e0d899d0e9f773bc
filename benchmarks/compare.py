"""Times hunch-duckdb beside hunch-ai 0.3.1, and prints the ratios as Markdown. See docs/performance.md.

Every measurement is a fresh process, and every request goes to a loopback server.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path

from benchmarks.workloads import THRESHOLDS, WORKLOADS
from hunch_duckdb import spec_yaml
from tests.loopback import KEY

ROOT = Path(__file__).resolve().parents[1]
SIDES = ("ours", "peer")
GATED = "test with thresholds"
# The peer's endpoint is a constant, so it is replaced before its command line or dbt starts.
PEER_PRELUDE = "import os, hunch.core; hunch.core.API = os.environ['TYPESAFE_BASE_URL'] + '/v1/systemone'; "
PROGRAMS = {
    ("ours", "hunch"): "from hunch_duckdb.__main__ import run; run()",
    ("peer", "hunch"): PEER_PRELUDE + "from hunch.cli import main; main()",
    ("ours", "dbt"): "from dbt.cli.main import cli; cli()",
    ("peer", "dbt"): PEER_PRELUDE + "from dbt.cli.main import cli; cli()",
}


def peer_python():
    """The peer needs Python 3.12, so it gets an environment of its own."""
    folder = ROOT / ".venv" / "peer"
    if not (folder / "installed").exists():
        uv, python = [sys.executable, "-m", "uv"], os.environ.get("PEER_PYTHON", "3.12")
        packages = ["hunch-ai[sql]==0.3.1", "dbt-core<1.12", "dbt-duckdb", "aiohttp"]
        subprocess.run([*uv, "venv", "-q", "--clear", "--python", python, folder], check=True)
        subprocess.run(
            [*uv, "pip", "install", "-q", "--compile-bytecode", "--python", folder, *packages], check=True
        )
        (folder / "installed").touch()
    return folder / "bin" / "python"


@contextmanager
def loopback(*options):
    command = [sys.executable, "-m", "tests.loopback", *options]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.kill()


def server_counts(url):
    with urllib.request.urlopen(f"{url}/count") as reply:
        return json.load(reply)


class Workspace:
    """One product's folder for one workload: rows, specs, a dbt project and a store."""

    def __init__(self, side, workload, rows, folder, url):
        self.side, self.rows, self.folder, self.workload = side, rows, folder, workload
        self.python = sys.executable if side == "ours" else peer_python()
        self.peak_megabytes = 0
        self.environment = {
            name: value for name, value in os.environ.items() if not name.startswith("HUNCH_")
        } | {
            "TYPESAFE_BASE_URL": url,
            "TYPESAFE_API_KEY": KEY,
            "HUNCH_STORE": str(folder / ".hunch" / ("store.duckdb" if side == "ours" else "store.sqlite")),
            "PYTHONPATH": str(ROOT),
            "DBT_SEND_ANONYMOUS_USAGE_STATS": "false",
        }
        self.spec = "triage" if workload.specs[1:] else "triage/triage.yml"
        self._write_files()
        if stored := int(rows * workload.share_stored):
            self._worker("seed", self.spec, stored)
        if 0 < workload.share_stored < 1:
            shutil.copytree(folder / ".hunch", folder / "seeded")

    def _write_files(self):
        for name in ("triage", "before", "gated", "models"):
            (self.folder / name).mkdir(parents=True)
        for spec in self.workload.specs:
            (self.folder / "triage" / f"{spec['judgment']}.yml").write_text(spec_yaml(spec))
            questions = {name: question | {"act": 0.9} for name, question in spec["questions"].items()}
            (self.folder / "before" / f"{spec['judgment']}.yml").write_text(
                spec_yaml(spec | {"questions": questions})
            )
            tests = {name: THRESHOLDS[q["type"]] for name, q in spec["questions"].items() if "gold" in q}
            (self.folder / "gated" / f"{spec['judgment']}.yml").write_text(spec_yaml(spec | {"tests": tests}))
        for name in ("rows.parquet", "rows.csv"):
            # In another process, because a child's peak memory starts from this one's.
            copy = f"copy ({self.workload.rows_sql(self.rows)}) to '{name}'"
            self._run("-c", "import duckdb, sys; duckdb.execute(sys.argv[1])", copy)
        plugin = {
            "module": "dbt_hunch" if self.side == "ours" else "hunch.dbt",
            "config": {"specs": [self.spec]},
        }
        target = {"type": "duckdb", "path": ":memory:", "plugins": [plugin]}
        (self.folder / "profiles.yml").write_text(
            json.dumps({"bench": {"target": "t", "outputs": {"t": target}}})
        )
        (self.folder / "dbt_project.yml").write_text("{name: bench, profile: bench}")
        (self.folder / "models" / "judged.sql").write_text(
            "{{ config(materialized='table') }} select id, triage(subject, body) as g from 'rows.parquet'"
        )

    def _run(self, *arguments):
        """Output and wall seconds. The peak memory is kept."""
        if (self.folder / "seeded").exists():
            shutil.rmtree(self.folder / ".hunch")
            shutil.copytree(self.folder / "seeded", self.folder / ".hunch")
        with tempfile.TemporaryFile("w+") as errors:
            began = time.perf_counter()
            process = subprocess.Popen(
                [self.python, *map(str, arguments)],
                cwd=self.folder,
                env=self.environment,
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
            )
            output = process.stdout.read()
            _, status, usage = os.wait4(process.pid, 0)
            seconds, process.returncode = time.perf_counter() - began, status
            if status:
                errors.seek(0)
                raise SystemExit(f"{self.side}: {arguments} failed:\n{output[-2000:]}{errors.read()[-2000:]}")
        self.peak_megabytes = usage.ru_maxrss / 1024
        return output, seconds

    def _worker(self, *arguments):
        return self._run(ROOT / "benchmarks" / "worker.py", self.side, *arguments)[0]

    def _program(self, program, *arguments):
        return self._run("-c", PROGRAMS[self.side, program], *arguments)[1]

    def seconds(self, interface):
        if interface in ("SQL", "cursor", "DuckDB alone"):
            return float(self._worker("sql", self.spec, interface))
        if interface in ("judge()", "first judge()"):
            return float(self._worker("judge", self.spec, 50 if interface == "judge()" else 0))
        if interface == "dbt":
            self._program("dbt", "run")
            return json.loads((self.folder / "target" / "run_results.json").read_text())["results"][0][
                "execution_time"
            ]
        if interface == GATED:
            return self._program("hunch", "test", self.spec.replace("triage", "gated", 1))
        against = ["--against", self.spec.replace("triage", "before", 1)] if interface == "diff" else []
        return self._program("hunch", interface, *([] if interface == "--help" else [self.spec]), *against)


def show(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(title, *names):
    print(f"\n### {title}\n")
    show(*names)
    show(*["---"] * len(names))


def duration(seconds):
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms"


def median(workspace, interface, repeats):
    """A run that takes seconds varies little, and is not repeated."""
    times = [workspace.seconds(interface)]
    while len(times) < repeats and sum(times) < 5:
        times.append(workspace.seconds(interface))
    return statistics.median(times)


@contextmanager
def workspaces(sides, workload, rows, *server_options):
    with tempfile.TemporaryDirectory() as folder, loopback(*server_options) as url:
        made = [Workspace(side, workload, rows, Path(folder, side), url) for side in sides]
        os.sync()  # Or the first measurement would share the machine with the writing of both stores.
        yield made, url


def beside_the_peer(options):
    header("Beside the peer", "workload", "rows", "interface", "ours", "peer", "ratio")
    for name, workload in WORKLOADS.items():
        if options.workload and name not in options.workload:
            continue
        every = name == "three questions"
        interfaces = (
            ["SQL", "cursor", "dbt", "run", "test", GATED, "diff", "judge()"]
            if every
            else ["SQL", "run", "judge()"]
        )
        if workload.share_stored < 1:
            interfaces.remove("judge()")  # Its rows are the first, which are all stored.
        for rows, timed in (
            (int(options.rows * workload.share_of_rows), interfaces),
            (100, [*interfaces[:-1], "lint", "--help"] if every else []),
        ):
            if not (timed := [each for each in timed if each in (options.interface or timed)]):
                continue
            with workspaces(SIDES, workload, rows) as (pair, url):
                for interface in timed:
                    ours, peer = (median(workspace, interface, options.repeats) for workspace in pair)
                    show(name, f"{rows:,}", interface, duration(ours), duration(peer), f"{peer / ours:.1f}")
                assert workload.share_stored < 1 or server_counts(url)["received"] == 0


def asking(options):
    header("Asking", "server", "product", "rows", "requests a second", "refused")
    empty = type(base := WORKLOADS["three questions"])(base.specs, share_stored=0)
    for server, server_options, rows in (
        ("instant", [], {"ours": 10_000, "peer": 3_000}),
        ("100 ms", ["--latency", "0.1"], {"ours": 10_000, "peer": 1_500}),
        ("100 ms, 80 a second", ["--latency", "0.1", "--limit", "80"], {"ours": 4_000, "peer": 1_500}),
    ):
        for side in SIDES:
            with workspaces([side], empty, rows[side], *server_options) as ([workspace], url):
                seconds, counts = workspace.seconds("SQL"), server_counts(url)
            refused = counts["refused"] / counts["received"]
            show(server, side, f"{rows[side]:,}", f"{rows[side] / seconds:,.0f}", f"{refused:.1%}")


def scaling(options):
    header("Ours alone, as rows grow", "workload", "rows", "interface", "time", "peak memory")
    plain = "three questions"
    for name, rows, interfaces in (
        (plain, 100_000, ["SQL", "run", "test", "diff"]),
        (plain, 1_000_000, ["SQL", "dbt", "run", "test", "diff"]),
        (plain, 10_000_000, ["SQL", "DuckDB alone", "first judge()", "test", "diff"]),
        *(
            (name, int(1e6 * each.share_of_rows), ["SQL", "dbt", "run", "test", "diff"])
            for name, each in WORKLOADS.items()
            if name != plain
        ),
    ):
        if options.workload and name not in options.workload:
            continue
        with workspaces(["ours"], WORKLOADS[name], rows) as ([workspace], _):
            for interface in (each for each in interfaces if each in (options.interface or interfaces)):
                seconds = median(workspace, interface, min(options.repeats, 3))
                show(name, f"{rows:,}", interface, duration(seconds), f"{workspace.peak_megabytes:,.0f} MB")


PARTS = {"peer": beside_the_peer, "asking": asking, "scaling": scaling}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", action="append", choices=PARTS)
    parser.add_argument("--workload", action="append", choices=WORKLOADS)
    parser.add_argument("--interface", action="append")
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--repeats", type=int, default=5)
    chosen = parser.parse_args()
    for part in chosen.part or PARTS:
        PARTS[part](chosen)
