"""A project with no plugin, on dbt 2 and on the dbt 1 in this environment."""

import hashlib
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.dbt_support import DbtProject

REPOSITORY = Path(__file__).parents[2]
OTHER_DBTS = Path(os.environ.get("OTHER_DBTS", REPOSITORY / ".venv/other-dbts"))
PLUGIN = "      plugins:\n        - module: dbt_hunch\n"
# dbt 2 cannot run a unit test of an incremental model that is not built yet.
PLAIN = ("--exclude", "tag:plugin", "tag:refused", "resource_type:unit_test")
GROWN = """
    {{ config(materialized='incremental') }}
    select id, {{ routing(body='body') }} as g from {{ ref('tickets') }}
    {% if is_incremental() %} where id > (select max(id) from {{ this }}) {% endif %}
"""
REVIEWS = "qid,row_id,state_hash,verdict,label,reviewer,at,kind\n"


def other_dbt(version):
    if not (program := OTHER_DBTS / version / "bin/dbt").exists():
        lacking = " where micromamba is installed and `unshare -rn` works" if version == "2" else ""
        pytest.skip(f"needs dbt {version}, which scripts/setup-dbts installs{lacking}")
    return program


def use(program, project, monkeypatch):
    """Makes the project's `dbt` that program, as it is for someone who has it on the PATH."""

    def dbt(self, *arguments):
        return self.run(*arguments, program=program)

    monkeypatch.setenv("PATH", f"{program.parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr(type(project), "dbt", dbt)
    monkeypatch.setattr(type(project), "has_plugin", program.parts[-3] != "2")
    shutil.rmtree(project.folder / "target", ignore_errors=True)
    if not project.has_plugin:
        (project.folder / "packages.yml").unlink()  # Or it would install the package again.
    return project


@pytest.fixture
def two(project, monkeypatch):
    return use(other_dbt("2"), project, monkeypatch)


@pytest.fixture(params=["dbt 1", "dbt 2"])
def plain(request, project):
    if request.param == "dbt 2":
        return request.getfixturevalue("two")
    project.edit("profiles.yml", PLUGIN, "")
    return project


@pytest.fixture(params=["plugin", "dbt 2"])
def either(request, project):
    return project if request.param == "plugin" else request.getfixturevalue("two")


def fill(project, *arguments):
    done = project.hunch("fill", *arguments)
    assert done.exit_code == 0, done.output
    return done.output


def build(project, *arguments):
    run = project.dbt("build", *arguments)
    assert run.exit_code == 0, run.output
    return run


def fails(project, *arguments):
    run = project.dbt(*arguments)
    assert run.exit_code != 0, run.output
    return " ".join(run.output.split())


def test_the_project_builds_and_judged_rows_keeps_up_without_the_store(plain, engine, store_path):
    assert "Run `hunch fill`" in fails(plain, "build", "--select", "+routed")
    fill(plain)
    asked = len(engine.calls)
    run = build(plain, *PLAIN)
    assert "triage.urgent min_auroc: 0.8889 meets the limit 0.8, on 6 rows" in run.output
    assert "followup.engineer min_rate: 0.7143 meets the limit 0.1, on 4 rows; 2 not asked" in run.output
    assert plain.query("select id from followed_up where answers is null order by id") == [(4,), (6,)]

    plain.edit("seeds/tickets.csv", "6,Typo,p=0.05", "7,Typo,p=0.06")
    assert "has no published answer for a row. Run `hunch fill`" in fails(
        plain, "build", "-s", "+kept_up", *PLAIN
    )
    shutil.rmtree(store_path.parent)
    fill(plain, "kept_up")
    assert len(engine.calls) == asked + 1
    build(plain, "-s", "kept_up", *PLAIN)
    rows = plain.query("select id, answers.urgent.p_yes from kept_up order by id")
    assert rows == [(1, 0.95), (2, 0.85), (3, 0.6), (4, 0.1), (5, 0.55), (7, 0.06)]

    plain.edit("hunch/triage.yml", "  team:\n", "  rude: {type: noul, instructions: Rude}\n  team:\n")
    plain.hunch("sync")
    fill(plain, "kept_up")
    build(plain, "-s", "kept_up", *PLAIN)
    assert plain.query("select count(*), count(answers.rude.label) from kept_up") == [(6, 6)]


def test_nothing_stale_passes(two):
    tested = ("test", "-s", "tone_spec")
    fill(two, "+routed")
    build(two, "-s", "+routed")
    two.edit("hunch/routing/tone.yml", "min_auroc: 0.8", "min_auroc: 0.99")
    assert "changed after this test was published" in fails(two, *tested)
    fill(two, "routed", "--exclude", "tone_spec")
    assert "changed after this test was published" in fails(two, *tested)
    fill(two, "routed")
    assert "0.8889 is below the limit 0.99" in fails(two, *tested)

    two.edit("hunch/routing/tone.yml", "min_auroc: 0.99", "min_auroc: 0.99, severity: warn")
    fill(two, "routed")
    assert two.dbt(*tested).statuses == {"tone_spec": "warn"}
    two.write({"hunch/routing/tone.reviews.csv": REVIEWS})
    assert "changed after this test was published" in fails(two, *tested)

    two.edit("hunch/routing/tone.yml", "gold: gold_urgent", "act: 0.9, gold: gold_urgent")
    assert "before its spec or profiles.yml was last edited" in fails(two, "run", "-s", "routed")
    assert "run `hunch sync`" in two.hunch("fill", "routed").output
    two.hunch("sync")
    for selection in ("routed", "tone_spec"):  # The second reads the table as it was built.
        fill(two, selection)
        assert "has 6 rows that `hunch fill` did not find with today's answers" in fails(two, *tested)
    fill(two, "routed")
    build(two, "-s", "routed")


def test_reviews_redaction_and_segments_are_measured_as_with_the_plugin(project, monkeypatch):
    def logged(run):
        return set(re.findall(r"hunch (?:met|NOT MET) on [\w.]+: (.*)", run.output))

    project.edit("seeds/tickets.csv", "3,Slow page", "3,Slow page for jo@example.com")
    project.edit("hunch/triage.yml", "key: id\n", "key: id\nredact: [emails]\n")
    project.edit("hunch/triage.yml", "min_accuracy: 0.7,", "min_accuracy: 0.5, by: plan, min_rows: 1,")
    project.hunch("sync")
    project.hunch("run", "hunch/triage.yml")
    state = json.dumps({"subject": "Locked out", "body": "p=0.55 pick=billing"})
    verdict = f"urgent,5,{hashlib.sha256(state.encode()).hexdigest()[:16]},labeled,no,test,,disputed\n"
    project.write({"hunch/triage.reviews.csv": REVIEWS + verdict})
    expected = logged(build(project, "-s", "+followed_up"))
    assert any("plan" in line for line in expected)
    project.query("select 1")  # Closes dbt's connection.
    (project.folder / "warehouse.duckdb").unlink()

    two = use(other_dbt("2"), project, monkeypatch)
    fill(two, "+followed_up")
    assert logged(build(two, "-s", "+followed_up")) == expected
    for file in two.folder.glob(".hunch/published/*/*.parquet"):
        assert "example.com" not in str(two.query(f"from '{file}'"))


def test_the_cap_holds_and_a_target_has_its_own_sample(two, engine, monkeypatch):
    refused = two.hunch("fill", "--max-cost", "0.00001")
    assert (refused.exit_code, "above --max-cost" in refused.output, engine.calls) == (1, True, [])
    two.configure("{sample: \"{{ env_var('ROWS', '4') }}\"}")
    assert re.search(r"routed +tone +jev-1.14.0 +4 ", two.hunch("cost", "+routed").output)
    two.write({"models/grown.sql": GROWN})
    (team := two.folder / "team").mkdir()
    monkeypatch.setenv("HUNCH_SHARED_STORE", str(team))
    engine.fault = lambda call, reply: shutil.rmtree(team, ignore_errors=True)
    unpushed = two.hunch("fill", "+routed", "grown")
    assert (unpushed.exit_code, "the next command pushes them" in unpushed.output) == (1, True)
    monkeypatch.delenv("HUNCH_SHARED_STORE")
    # Only the sample's rows are looked at for the test, since that may run a local engine on them.
    assert two.query(f"select count(*) from '{two.folder}/.hunch/published/*/test-*.parquet'") == [(4,)]
    assert "(with a sample of at most 4 distinct rows)" in two.dbt("build", "-s", "+routed", "grown").output
    assert (two.query("select count(*), count(answers) from routed"), len(engine.calls)) == ([(6, 4)], 4)
    monkeypatch.setenv("ROWS", "5")
    assert "new rows would be mixed with them; nothing asked" in two.hunch("fill", "grown").output


def test_odd_arguments_and_queries_give_what_the_function_gives(two):
    values = (
        """('a', null), (null, 'a'), ('a', ''), ('', 'a'), (null, null), ('1:a', 'é🙂'''), ('p=0.9', '*/')"""
    )
    two.write(
        {
            "models/odd.sql": "select s, b, {{ triage(subject='s', body='b') }}.urgent.p_yes as p "
            f"from (values {values}) t(s, b)",
            "models/top.sql": "select id, {{ triage(subject='id * 1.5', body=\"body || '*/'\") }} as g "
            "from {{ ref('tickets') }} order by id desc limit 2",
            "models/grouped.sql": "select plan, {{ triage(subject='plan', body='max(body)') }} as g "
            "from {{ ref('tickets') }} group by plan",
            "models/guarded.sql": "select if(id = 1, {{ routing(body='body') }}, null) as g "
            "from {{ ref('tickets') }}",
        }
    )
    selection = ("-s", "odd", "+top", "grouped", "guarded")
    assert "routing: 1 distinct row" in fill(two, *selection)
    build(two, *selection)
    assert two.query("select s, b from odd where p is null") == [(None, None)]
    counts = (
        "select (select count(g) from top), (select count(g) from grouped), (select count(g) from guarded)"
    )
    assert two.query(counts) == [(2, 2, 1)]
    [compiled] = two.folder.glob("target/compiled/*/models/odd.sql")
    command = [OTHER_DBTS / "duckdb/bin/duckdb", "-json", "-c", compiled.read_text()]
    assert len(json.loads(subprocess.run(command, capture_output=True, check=True).stdout)) == 7


def test_an_incremental_model_that_chooses_its_rows_keeps_them_and_gets_room_for_a_new_question(two):
    two.write(
        {
            "macros/recent.sql": "{% macro recent() %}{{ 'where id > 5' if is_incremental() }}{% endmacro %}",
            "models/chosen.sql": (two.folder / "models/kept_up.sql").read_text() + "{{ recent() }}",
            "models/added.sql": GROWN,
        }
    )
    for _ in range(2):
        fill(two, "+chosen", "added")
        build(two, "-s", "+chosen", "added")
    assert two.query("select count(*) from chosen") == [(6,)]
    two.edit(
        "hunch/routing/tone.yml", "questions:\n", "questions:\n  rude: {type: noul, instructions: Rude}\n"
    )
    two.hunch("sync")
    assert "added.g has no room for today's questions" in two.hunch("fill", "added").output
    fill(two, "added", "--full-refresh")


def test_an_empty_build_passes_before_anything_is_filled(either, engine):
    run = build(either, "--empty", *PLAIN)
    assert "triage_spec is NOT RUN" in run.output
    assert (either.query("select count(answers.urgent.label) from kept_up"), engine.calls) == ([(0,)], [])


def test_a_changed_threshold_is_a_modified_state(either):
    either.dbt("parse", "--write-json")
    state = shutil.copytree(either.folder / "target", either.folder / "before")
    either.edit("hunch/routing/tone.yml", "min_auroc: 0.8", "min_auroc: 0.85")
    assert either.hunch("sync", "--check").exit_code == 1
    either.hunch("sync")
    listed = either.dbt("ls", "--select", "state:modified", "--state", str(state)).output
    assert set(re.findall(r"(?m)^plugin_tests\.(\w+)", listed)) == {"routed", "tone_spec"}


def test_flat_columns_meet_the_contract_that_sync_writes(either):
    tags = "  tags: {type: multi, instructions: 'Which {{ apply }}?', criteria: {a: A, \"b'c\": B}}\n"
    either.edit("hunch/triage.yml", "  team:\n", f"{tags}  team:\n")
    either.write(
        {
            "models/flat.sql": "select id::int as id, {{ triage_columns(prefix='t_') }} "
            "from {{ ref('triaged') }}",
            "models/flat.yml": "models:\n  - name: flat\n    config: {contract: {enforced: true}}\n"
            "    columns:\n"
            "      # hunch: triage_columns(prefix='t_')\n      - {name: id, data_type: integer}\n",
        }
    )
    either.hunch("sync")
    assert either.hunch("sync", "--check").exit_code == 0
    columns = yaml.safe_load((either.folder / "models/flat.yml").read_text())["models"][0]["columns"]
    described = {each["name"]: each.get("description") for each in columns}
    assert described["t_urgent_pyes"] == "The probability of yes: Is it urgent?"
    if not either.has_plugin:
        fill(either, "+flat")
    build(either, "-s", "+flat")
    rows = either.query(
        "select t_urgent, t_urgent_route, t_team, t_tags from flat where id in (1, 4) order by id"
    )
    assert rows == [("yes", "act", "tech", "a|b'c"), ("no", "act", "billing", "")]


def test_microbatch_models_keep_every_batch(either):
    either.write(
        {
            "models/dated.sql": "{{ config(event_time='day') }} "
            "select *, timestamp '2026-01-01 12:00:00' + to_days((id % 2)::int) as day "
            "from {{ ref('tickets') }}",
            "models/batched.sql": "{{ config(materialized='incremental', incremental_strategy='microbatch', "
            "event_time='day', begin='2026-01-01', batch_size='day', on_schema_change='sync_all_columns') }}"
            "{{ hunch.judged_rows(ref('dated'), routing(body='body')) }}",
        }
    )
    if not either.has_plugin:
        fill(either, "+batched")
    for start in ("2026-01-01", "2026-01-02"):
        build(either, "-s", "+batched", "--event-time-start", start, "--event-time-end", "2026-01-03")
        assert either.query("select count(*), count(answers.tone.polite.label) from batched") == [(6, 6)]


def test_the_package_passes_its_own_tests_on_dbt_2(tmp_path):
    project = DbtProject.copy(REPOSITORY / "integration_tests", tmp_path / "project")
    (project.folder / "packages.yml").unlink()
    run = project.run("build", program=other_dbt("2"))
    assert (run.exit_code, len(run.results) > 30) == (0, True), run.output
    test = {"hunch.max_rate": {"arguments": {"answer": "urgent", "threshold": "O.8"}}}
    project.write(
        {
            "models/bad.sql": "select 1",
            "models/bad.yml": json.dumps({"models": [{"name": "bad", "data_tests": [test]}]}),
        }
    )
    assert "must be a number from 0 to 1, not O.8" in project.run("parse", program=other_dbt("2")).output


def test_the_newest_dbt_1_builds_with_the_plugin(project, monkeypatch):
    run = use(other_dbt("1"), project, monkeypatch).build("--select", "+kept_up", "+triaged")
    assert ("dbt=1.12" in run.output, run.statuses["triage_spec"]) == (True, "pass")
