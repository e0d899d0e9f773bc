"""Runs real dbt on a temporary copy of a project, with this package installed."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import duckdb

from hunch_duckdb.measure.macros import package_root

BUILT = shutil.ignore_patterns("target", "logs", "dbt_packages", "package-lock.yml", ".hunch", "*.duckdb*")
MINIMAL_PROJECT = {
    "dbt_project.yml": "name: scratch\nprofile: scratch\n",
    "profiles.yml": "scratch:\n  target: dev\n  outputs:\n    dev: {type: duckdb, path: warehouse.duckdb}\n",
}


@dataclass(frozen=True)
class DbtRun:
    exit_code: int
    output: str
    results: dict  # each node's entry in run_results.json, by name

    @property
    def statuses(self):
        return {name: result["status"] for name, result in self.results.items()}


@dataclass(frozen=True)
class DbtProject:
    folder: Path

    @classmethod
    def copy(cls, source, folder):
        shutil.copytree(source, folder, ignore=BUILT, dirs_exist_ok=True)
        return cls(Path(folder)).install_package()

    @classmethod
    def create(cls, folder, files):
        """A project of `files` (path: text), which may replace the minimal project's own."""
        return cls(Path(folder)).write(MINIMAL_PROJECT | files).install_package()

    def write(self, files):
        for name, text in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text(text, encoding="utf-8")
        return self

    def install_package(self):
        """Puts the package where `dbt deps` would, which saves starting dbt once more."""
        installed = self.folder / "dbt_packages" / "hunch"
        shutil.copytree(package_root() / "macros", installed / "macros", dirs_exist_ok=True)
        shutil.copy(package_root() / "dbt_project.yml", installed)
        return self

    def run(self, *arguments, env=None, program=None):
        results_file = self.folder / "target" / "run_results.json"
        results_file.unlink(missing_ok=True)
        quiet = {"DBT_SEND_ANONYMOUS_USAGE_STATS": "false", "DO_NOT_TRACK": "1", "DBT_USE_COLORS": "false"}
        done = subprocess.run(
            [program or Path(sys.executable).with_name("dbt"), *arguments],
            cwd=self.folder,
            env=os.environ | quiet | {"DBT_PROFILES_DIR": str(self.folder)} | (env or {}),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            timeout=600,
        )
        results = json.loads(results_file.read_bytes())["results"] if results_file.exists() else []
        return DbtRun(done.returncode, done.stdout, {one["unique_id"].split(".")[2]: one for one in results})

    def connect(self, database="warehouse.duckdb"):
        return duckdb.connect(self.folder / database)


def keep_rows(path, count):
    """The default engine takes a minute for all of the support example."""
    lines = path.read_text(encoding="utf-8").splitlines(keepends=True)
    path.write_text("".join(lines[: count + 1]), encoding="utf-8")
