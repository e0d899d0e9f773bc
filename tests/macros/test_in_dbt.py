"""The package under real dbt."""

import re

import pytest
import yaml

from hunch_duckdb.measure.macros import package_root
from tests.dbt_support import MINIMAL_PROJECT, DbtProject

INTEGRATION = package_root() / "integration_tests"
SCORES = """
select id, y, gold as "Gold", {'label': if(y >= 0.5, 'yes', 'no'), 'p': greatest(y, 1 - y), 'p_yes': y} as a
from (values (1, 0.9, 'yes'), (2, 0.8, 'no'), (3, 0.7, 'yes'), (4, 0.1, 'no'), (5, 0.2, 'yse'))
    as _(id, y, gold)
"""
SCHEMA = """
models:
  - name: scores
    columns:
      - name: a
        data_tests:
          - hunch.min_auroc:
              name: too_low
              arguments: {gold: gold, threshold: 0.8}
              config: {where: id < 5, store_failures: true}
          - hunch.min_auroc:
              name: met
              arguments: {gold: gold, threshold: 0.7}
              config: {where: id < 5}
          - hunch.min_auroc:
              name: met_in_a_view
              arguments: {gold: gold, threshold: 0.7}
              config: {where: id < 5, store_failures_as: view}
          - hunch.min_accuracy:
              name: only_warns
              arguments: {gold: gold, threshold: "{{ env_var('LIMIT', '0.9') }}"}
              config: {where: id < 5, severity: warn}
          - hunch.min_accuracy:
              name: typo_in_gold
              arguments: {gold: gold, threshold: 0, key: id}
          - hunch.min_accuracy:
              name: no_gold_column
              arguments: {gold: answer_key, threshold: 0}
  - name: fleeting
    data_tests:
      - hunch.min_auroc:
          name: on_ephemeral
          arguments: {p_yes: y, gold: gold, threshold: 0.8}
"""
EXTENSIONS = """
{% macro default__brier(relation) %}
    select * replace (value + 0.5 as value) from ({{ hunch.default__brier(relation, **kwargs) }})
{% endmacro %}

{% test own_check(model, check) %}
    {{ hunch.failing_checks(hunch.check(model, check, 0.4, p_yes="y", gold="gold"), model) }}
{% endtest %}
"""
EXTENDED_SCHEMA = """
models:
  - name: scores
    data_tests:
      - hunch.max_brier: {name: overridden, arguments: {p_yes: y, gold: gold, threshold: 0.4}}
      - hunch.min_precision: {name: added, arguments: {p_yes: y, gold: gold, threshold: 0.7}}
      - own_check: {name: overridden_in_check, arguments: {check: max_brier}}
      - own_check: {name: added_in_check, arguments: {check: min_precision}}
"""


@pytest.fixture(scope="module")
def integration(tmp_path_factory):
    project = DbtProject.copy(INTEGRATION, tmp_path_factory.mktemp("integration"))
    return project, project.run("build", "--select", "+path:models/metrics")


@pytest.fixture(scope="module")
def failing(tmp_path_factory):
    """A project that installs the package as a user would, and whose tests really fail."""
    project = DbtProject(tmp_path_factory.mktemp("failing")).write(
        MINIMAL_PROJECT
        | {
            "packages.yml": yaml.safe_dump({"packages": [{"local": str(package_root())}]}),
            "models/scores.sql": SCORES,
            "models/fleeting.sql": "{{ config(materialized='ephemeral') }} from {{ ref('scores') }} limit 4",
            "models/schema.yml": SCHEMA,
        }
    )
    assert project.run("deps").exit_code == 0
    return project, project.run("build")


def test_the_integration_project_proves_each_test_passing_and_failing(integration):
    _, run = integration
    assert run.exit_code == 0, run.output
    assert "deprecat" not in run.output.lower()
    assert run.statuses["measured_equals_expected"] == "pass"
    for path in (package_root() / "macros" / "tests").glob("m[ia][nx]_*.sql"):
        assert run.statuses[f"{path.stem}_passes"] == run.statuses[f"{path.stem}_fails"] == "pass"


def test_the_integration_project_calls_every_statistic():
    called = re.findall(r"hunch\.(\w+)\(", (INTEGRATION / "models/metrics/measured.sql").read_text())
    assert {path.stem for path in (package_root() / "macros/metrics").iterdir()} - set(called) == {
        "check_measured"
    }


def test_dbt_and_plain_jinja_give_the_same_sql_and_numbers(integration, macros):
    project, run = integration
    [model] = yaml.safe_load((INTEGRATION / "models/metrics/schema.yml").read_text())["models"]
    with project.connect() as con:
        for test in model["columns"][0]["data_tests"]:
            [(name, settings)] = test.items()
            arguments = {
                "relation": '"warehouse"."main"."answers"',
                "answer": "urgent",
                **settings["arguments"],
            }
            arguments["name"] = name.removeprefix("hunch.")
            assert macros.render("check", **arguments) in run.results[settings["name"]]["compiled_code"]
            [row] = macros.rows(con, "check", **arguments)
            assert row["passed"] is settings["name"].endswith("_passes")
            assert row["message"] in run.output


def test_severity_and_where_work_as_for_any_test(failing):
    _, run = failing
    assert run.exit_code == 1
    assert run.statuses == {
        "scores": "success",
        "too_low": "fail",
        "met": "pass",
        "met_in_a_view": "pass",
        "only_warns": "warn",
        "typo_in_gold": "fail",
        "no_gold_column": "error",
        "on_ephemeral": "skipped",
    }


def test_a_failure_shows_the_value_the_limit_and_the_rows(failing):
    _, run = failing
    assert "NOT MET on scores.a: min_auroc: 0.75 is below the limit 0.8, on 4 rows" in run.output
    assert 'cannot be measured: 1 invalid row (row 5: gold "yse" is not yes or no)' in run.output
    assert '"answer_key" not found' in run.output


def test_stored_failures_hold_the_measurement(failing):
    project, _ = failing
    with project.connect() as con:
        stored = con.sql(
            'select "check", value, "limit", "rows" from main_dbt_test__audit.too_low'
        ).fetchall()
    assert stored == [("min_auroc", 0.75, 0.8, 4)]


def test_a_check_that_is_met_runs_once_unless_a_view_keeps_its_failures(failing):
    project, run = failing
    with project.connect() as con:
        con.execute("begin; create or replace view scores as " + SCORES.replace("0.9", "0.05"))
        assert con.sql(run.results["met"]["compiled_code"]).fetchall() == []
        assert con.sql("select value from main_dbt_test__audit.met_in_a_view").fetchall() == [(0.25,)]
        con.execute("rollback")


def test_an_ephemeral_model_can_be_tested(failing):
    project, _ = failing
    assert project.run("test", "--select", "on_ephemeral").statuses == {"on_ephemeral": "fail"}


def test_compiling_reads_no_rows(failing):
    project, _ = failing
    run = project.run("compile")
    assert run.exit_code == 0, run.output
    assert "NOT MET" not in run.output


def test_a_project_overrides_a_macro_and_the_package_gains_a_statistic_without_other_edits(tmp_path):
    def read(name):
        return (package_root() / "macros" / name).read_text().replace("accuracy", "precision")

    precision = read("metrics/accuracy.sql").replace('"true"', "\"label = 'yes'\"")
    files = {
        "models/scores.sql": f"{SCORES} where id < 5",
        "models/schema.yml": EXTENDED_SCHEMA,
        "macros/extensions.sql": EXTENSIONS,
        "dbt_packages/hunch/macros/precision.sql": precision,
        "dbt_packages/hunch/macros/min_precision.sql": read("tests/min_accuracy.sql"),
    }
    run = DbtProject.create(tmp_path, files).run("build")
    failed = dict.fromkeys(["overridden", "added", "overridden_in_check"], "fail")
    assert run.statuses == {"scores": "success", "added_in_check": "pass"} | failed, run.output
    assert "max_brier: 0.6875 is above" in run.output
    assert "min_precision: 0.6667 is below" in run.output


def test_no_macro_counts_over_a_window_in_the_way_that_takes_quadratic_time():
    """DuckDB walks each row's whole frame for `count(*) filter`, but not for `count(if(..., 1, null))`."""
    slow = re.compile(r"count\(\*\) filter \(.*\) over ")
    files = (package_root() / "macros").rglob("*.sql")
    assert [path.name for path in files if slow.search(path.read_text(encoding="utf-8"))] == []
