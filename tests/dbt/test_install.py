import shutil
from pathlib import Path

import pytest

from tests.dbt_support import keep_rows
from tests.programs import git

REPOSITORY = Path(__file__).parents[2]
NOT_SOURCE = shutil.ignore_patterns(
    ".*", "target", "logs", "dbt_packages", "__pycache__", "*.duckdb*", "dist"
)


def as_git_repository(folder):
    shutil.copytree(REPOSITORY, folder, ignore=NOT_SOURCE)
    for step in (["init", "-b", "main"], ["add", "."], ["commit", "-m", "Package"]):
        git(*step, folder=folder)
    return f"{{git: '{folder.as_uri()}', revision: main, warn-unpinned: false}}"


@pytest.mark.parametrize("source", ["local", "git"])
def test_the_package_installs_and_adds_only_macros(project, tmp_path, source):
    entry = as_git_repository(tmp_path / "remote") if source == "git" else f"local: '{REPOSITORY}'"
    shutil.rmtree(project.folder / "dbt_packages")
    project.write({"packages.yml": f"packages:\n  - {entry}\n"})
    assert project.dbt("deps").exit_code == 0
    assert (project.folder / "dbt_packages/hunch/tests").is_dir()
    listed = project.dbt("ls", "--resource-type", "all", "--output", "json", "--output-keys", "package_name")
    assert {line for line in listed.output.splitlines() if line.startswith("{")} == {
        '{"package_name": "plugin_tests"}'
    }
    assert project.build("--select", "+routed").statuses["tone_spec"] == "pass"


def test_without_the_plugin_a_file_from_hunch_run_is_a_source_that_the_tests_gate(project):
    assert project.hunch("run", "hunch/triage.yml", "--output", "triage.parquet").exit_code == 0
    project.edit("profiles.yml", "      plugins:\n        - module: dbt_hunch\n", "")
    project.write(
        {"models/sources.yml": (REPOSITORY / "integration_tests/plugin/without_plugin.yml").read_text()}
    )
    run = project.dbt("build", "--select", "source:hunch", "+routed")
    assert run.statuses == {
        "urgent_ranks_well": "pass",
        "team_is_perfect": "fail",
        "tickets": "success",
        "staged": "success",
        "routed": "error",
        "tone_spec": "skipped",
    }
    assert "Run `hunch fill`, or add `module: dbt_hunch`" in run.results["routed"]["message"]


def test_the_support_example_builds_and_shows_its_quality(project_at, tmp_path, shared_store):
    example = project_at(
        shutil.copytree(REPOSITORY / "examples/support", tmp_path / "support", ignore=NOT_SOURCE)
    )
    keep_rows(example.folder / "seeds/messages.csv", 100)
    assert example.install_package().build().output.count("hunch met on decisions") == 9
    assert "wants_to_cancel" in example.dbt("show", "--select", "quality").output


def test_the_example_moves_to_jev(project_at, engine, tmp_path):
    example = project_at(
        shutil.copytree(REPOSITORY / "examples/support", tmp_path / "support", ignore=NOT_SOURCE)
    )
    example.edit("hunch/triage.yml", "model: local:google/flan-t5-base", "model: jev-1.14.0")
    example.edit("hunch/triage.yml", "calibration: triage.calibration.json\n", "")
    statuses = example.install_package().dbt("build").statuses
    # The loopback server answers at random, so the same tests stop the build.
    assert (statuses["decisions"], len(engine.calls)) == ("success", 300)
    assert [name for name, status in statuses.items() if status == "fail"] == [
        name for name in statuses if "spec_tests" in name
    ]


def test_the_starter_dbt_project_builds_at_once_under_a_cap(project_at, tmp_path, shared_store):
    starter = project_at(tmp_path)
    assert starter.hunch("init", "--dbt").exit_code == 0
    assert starter.hunch("sync", "--check").exit_code == 0
    assert "$0.00 of profiles.yml's max_cost $0.05" in starter.build().output
    assert starter.query("select sum(comments) from topics") == [(32,)]


def test_the_starter_spec_passes_the_commands_that_init_suggests(project_at, tmp_path, shared_store):
    starter = project_at(tmp_path)
    steps = starter.hunch("init").output.split("Next:\n")[1].splitlines()
    assert [starter.hunch(*step.split()[1:]).exit_code for step in steps] == [0, 0]
    assert len((tmp_path / "answers.csv").read_text().splitlines()) == 33


@pytest.mark.parametrize(("flags", "mine"), [((), "hunch/comments.csv"), (("--dbt",), "profiles.yml")])
def test_init_writes_nothing_if_it_would_overwrite_a_file(project_at, tmp_path, flags, mine):
    refused = project_at(tmp_path).write({mine: "mine"}).hunch("init", *flags)
    assert (refused.exit_code, "nothing was written" in refused.output) == (1, True)
    assert [file.read_text() for file in tmp_path.rglob("*") if file.is_file()] == ["mine"]


def test_an_old_copy_of_the_package_names_the_command_that_updates_it(project_at, tmp_path, shared_store):
    starter = project_at(tmp_path)
    starter.hunch("init", "--dbt")
    for copy in ("vendor", "dbt_packages"):
        starter.edit(f"{copy}/hunch/macros/models/judged_rows.sql", "hunch_functions", "hunch_measured")
        starter.write({f"{copy}/hunch/macros/gone.sql": "{% macro gone() %}{% endmacro %}"})
    starter.write(
        {"models/kept.sql": "{{ hunch.judged_rows(ref('comments'), feedback(comment='comment')) }}"}
    )
    assert "run `hunch sync`" in starter.dbt("build", "--select", "+kept").results["kept"]["message"]
    assert starter.hunch("sync", "--check").exit_code == 1
    starter.hunch("sync")
    starter.build("--select", "kept")
    assert list(tmp_path.rglob("gone.sql")) == []


def test_sync_gives_the_package_to_a_project_that_has_no_clone(project):
    shutil.rmtree(project.folder / "dbt_packages")
    project.write({"packages.yml": "packages:\n  - local: vendor/hunch\n"}).hunch("sync")
    assert not (project.folder / "vendor").exists()
    project.edit("packages.yml", "vendor/hunch", "vendor/hunch    # hunch sync")
    assert project.hunch("sync").exit_code == 0
    assert project.dbt("deps").exit_code == 0
    assert project.build("--select", "+routed").statuses["tone_spec"] == "pass"


def test_a_project_may_override_the_macros_that_it_calls(project):
    order = "dispatch: [{macro_namespace: hunch, search_order: [plugin_tests, hunch]}]"
    project.edit("dbt_project.yml", "\nprofile:", f"\n{order}\nprofile:")
    project.write(
        {
            "macros/mine.sql": "{% macro default__ledger() %}(select 7 as n){% endmacro %}"
            "{% macro default__judged_rows(rows, call, answers, reask) %}"
            "from {{ hunch.ledger() }}{% endmacro %}"
            "{% macro default__test_spec_tests(model, column, judgment, answers) %}select 1{% endmacro %}"
        }
    )
    run = project.dbt("build", "--select", "+kept_up", "+routed", "--exclude-resource-type", "unit_test")
    assert run.statuses["tone_spec"] == "fail"
    assert project.query("from kept_up") == [(7,)]
