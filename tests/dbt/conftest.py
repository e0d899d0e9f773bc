"""dbt runs in this process, on copies of one parsed project: starting and parsing are its slow parts."""

import shutil
from pathlib import Path
from unittest.mock import patch

import pytest
from click.testing import CliRunner
from dbt.adapters.duckdb.connections import DuckDBConnectionManager
from dbt.cli.main import dbtRunner
from dbt_common.behavior_flags import BehaviorFlagRendered
from dbt_common.tests import enable_test_caching

from hunch_duckdb.cli import main
from tests.dbt_support import DbtProject, DbtRun

REPOSITORY = Path(__file__).parents[2]


class Project(DbtProject):
    has_plugin = True

    def dbt(self, *arguments):
        lines = []
        runner = dbtRunner(
            callbacks=[lambda e: lines.append(e.info.msg) if e.info.level != "debug" else None]
        )
        places = ["--project-dir", str(self.folder), "--profiles-dir", str(self.folder)]
        quiet = ["--no-send-anonymous-usage-stats", "--log-level-file", "none"]
        quiet += [] if "--write-json" in arguments else ["--no-write-json"]
        done = runner.invoke([*arguments, *places, *quiet])
        results = {
            each.node.name: {"status": str(each.status), "message": each.message}
            for each in getattr(done.result, "results", ())
            if hasattr(each, "node")
        }
        return DbtRun(0 if done.success else 1, "\n".join([*lines, str(done.exception or "")]), results)

    def build(self, *arguments):
        run = self.dbt("build", "--exclude", "tag:refused", *arguments)
        assert run.exit_code == 0, run.output
        return run

    def hunch(self, *arguments):
        return CliRunner().invoke(main, arguments, catch_exceptions=False)

    def edit(self, name, old, new):
        text = (self.folder / name).read_text(encoding="utf-8")
        assert old in text
        self.write({name: text.replace(old, new)})

    def configure(self, config):
        self.edit("profiles.yml", "- module: dbt_hunch", f"- module: dbt_hunch\n          config: {config}")

    def query(self, sql):
        """On a plain connection, which has no plugin."""
        DuckDBConnectionManager.close_all_connections()
        with self.connect() as connection:
            return connection.sql(sql).fetchall()


@pytest.fixture(scope="session", autouse=True)
def quick_dbt():
    enable_test_caching()  # Each macro is parsed once, as in dbt's own tests.
    # dbt reads the whole stack for each flag, to name a module in a warning. Under pytest that is slow.
    with patch.object(BehaviorFlagRendered, "_default_source", return_value="dbt"):
        yield


@pytest.fixture(autouse=True)
def dbt_lets_go(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    yield
    close_dbt()


def close_dbt():
    if environment := DuckDBConnectionManager._ENV:
        environment.close()
    DuckDBConnectionManager.close_all_connections()


@pytest.fixture(scope="session")
def parsed(tmp_path_factory):
    project = Project.copy(
        REPOSITORY / "integration_tests" / "plugin", tmp_path_factory.mktemp("plugin") / "live"
    )
    assert project.dbt("parse", "--write-json").exit_code == 0
    return project.folder.rename(project.folder.with_name("parsed"))


@pytest.fixture
def project(parsed, engine, monkeypatch):
    """Always at the path where it was parsed, which dbt's saved manifest holds."""
    folder = parsed.with_name("live")
    shutil.rmtree(folder, ignore_errors=True)
    monkeypatch.chdir(shutil.copytree(parsed, folder))
    return Project(folder)


@pytest.fixture
def project_at(monkeypatch):
    def enter(folder):
        monkeypatch.chdir(folder)
        return Project(folder)

    return enter
