import html
import json
import shutil

from hunch_duckdb.dbt.generated import sync_after_edit
from hunch_duckdb.spec.editing import set_values
from tests.specs import write_spec

AWKWARD = "#} {{ 1/0 }} {% endmacro %} {# '\"\\ <b>&amp; *x* 🙂\n- a: b"


def test_the_committed_macros_are_up_to_date(project):
    assert project.hunch("sync", "--check").exit_code == 0


def test_rewording_a_question_fails_the_build_until_synced_and_then_selects_its_models(project, engine):
    state = shutil.copytree(project.folder / "target", project.folder / "before")
    project.edit("hunch/routing/tone.yml", "Is it polite?", "Is it courteous?")
    stale = project.dbt("run", "--select", "routed")
    assert "run `hunch sync`" in stale.results["routed"]["message"]
    checked = project.hunch("sync", "--check")
    assert (checked.exit_code, "macros/hunch/routing.sql" in checked.output) == (1, True)
    assert engine.calls == []

    assert project.hunch("sync").output.split() == [
        "Wrote",
        "macros/hunch/routing.sql",
        "Wrote",
        "macros/hunch/routing.yml",
    ]
    listed = project.dbt(
        "ls", "--select", "state:modified", "--state", str(state), "--resource-type", "model"
    )
    assert [line for line in listed.output.splitlines() if line.startswith("plugin_tests.")] == [
        "plugin_tests.routed"
    ]


def test_spec_text_stays_text_in_the_macro_the_sql_and_the_docs(project, engine):
    column = 'a "b" {{ c }} #} \\ é🙂'
    question = {"type": "choice", "instructions": AWKWARD, "criteria": {AWKWARD: AWKWARD, "b": None}}
    write_spec(
        project.folder / "hunch",
        judgment="odd",
        state=[column],
        description=AWKWARD,
        questions={"q": question},
    )
    assert project.hunch("sync").exit_code == 0
    project.write({"models/odd_model.sql": f"select {{{{ odd(**{{{column!r}: '42'}}) }}}} as g"})
    project.build("--select", "odd_model", "--write-json")
    assert engine.calls[0].state == {column: "42"}
    manifest = json.loads((project.folder / "target/manifest.json").read_bytes())
    description = manifest["macros"]["macro.plugin_tests.odd"]["description"]
    assert "<b>" not in description
    assert html.unescape(description).count(AWKWARD.replace("\n", " ")) == 4


def test_arguments_must_be_named_and_complete(project):
    for call in ("triage('subject', 'body')", "triage(subject='subject', text='body')"):
        run = project.dbt("compile", "--inline", f"select {{{{ {call} }}}}")
        assert "takes exactly these arguments, by name: subject, body" in run.output


def test_sync_removes_only_what_it_wrote_for_a_spec_that_is_gone(project):
    folder = project.folder / "macros/hunch"
    project.write({"macros/hunch/mine.sql": "{% macro mine() %}{% endmacro %}"})
    project.hunch("sync", str(write_spec(project.folder / "elsewhere", judgment="extra")))
    (project.folder / "hunch/followup.yml").unlink()
    project.hunch("sync")
    assert sorted(file.stem for file in folder.glob("*.sql")) == ["extra", "mine", "routing", "triage"]

    write_spec(project.folder / "hunch", judgment="mine")
    refused = project.hunch("sync")
    assert (refused.exit_code, "was not written by `hunch sync`" in refused.output) == (1, True)
    assert (folder / "mine.sql").read_text() == "{% macro mine() %}{% endmacro %}"


def test_a_judgment_may_not_hide_one_of_dbts_macros(project):
    write_spec(project.folder / "hunch", judgment="source")
    assert "dbt has its own use for the name 'source'" in project.hunch("sync").output


def test_syncing_after_an_edit_updates_only_the_macros_that_exist(project):
    unsynced = write_spec(project.folder / "hunch", judgment="unsynced")
    project.edit("hunch/routing/tone.yml", "Is it polite?", "Is it courteous?")
    assert sync_after_edit(unsynced) == []
    written = sync_after_edit(project.folder / "hunch/routing/tone.yml")
    assert [change.path.name for change in written] == ["routing.sql", "routing.yml"]
    set_values(triage := project.folder / "hunch/triage.yml", {("model",): "local:minilm"})
    assert {change.path.stem for change in sync_after_edit(triage)} == {"followup", "triage"}
    unsynced.unlink()
    assert project.hunch("sync", "--check").exit_code == 0
