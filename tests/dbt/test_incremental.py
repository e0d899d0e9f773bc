import re

from tests.loopback import Loopback, error, odds

ONLY = ("--select", "+kept_up", "--indirect-selection", "empty")


def asked(project, engine):
    """Builds, and gives the subjects of the rows that the build asked about."""
    before = len(engine.calls)
    project.build(*ONLY)
    return sorted(call.state["subject"] for call in engine.calls[before:])


def add_question(project):
    project.edit("hunch/triage.yml", "questions:\n", "questions:\n  spam: {type: noul, instructions: Spam}\n")
    project.hunch("sync")


def reverse_question(project, engine):
    engine.odds = lambda text, asked: 1 - odds(text, asked) if "NOT" in str(asked) else odds(text, asked)
    project.edit("hunch/triage.yml", "Is it urgent?", "Is it NOT urgent?")


def spec_test(model, name):
    test = f"{{hunch.spec_tests: {{name: {name}, arguments: {{judgment: triage, answers: answers}}}}}}"
    return {f"models/{name}.yml": f"models: [{{name: {model}, data_tests: [{test}]}}]"}


def test_rows_are_judged_again_when_their_text_or_the_spec_changes_and_only_then(project, engine):
    project.build(*ONLY)
    project.edit("hunch/triage.yml", "min_auroc: 0.8", "min_auroc: 0.7")
    assert asked(project, engine) == []

    project.edit("seeds/tickets.csv", "6,Typo,p=0.05", "7,New,p=0.5,free,no,tech\n6,Typo,p=0.99")
    assert asked(project, engine) == ["New", "Typo"]
    assert len(engine.calls) == 8

    add_question(project)
    assert len(asked(project, engine)) == 7
    assert [list(call.body["questions"]) for call in engine.calls[8:]] == [["spam"]] * 7
    incremental = project.query(
        "select id, answers.spam, answers.urgent, answers.team from kept_up order by id"
    )
    assert incremental[5][1]["p_yes"] == 0.99

    project.build("--full-refresh", *ONLY)
    assert (
        project.query("select id, answers.spam, answers.urgent, answers.team from kept_up order by id")
        == incremental
    )
    assert len(engine.calls) == 15


def test_a_failed_row_is_null_under_on_error_and_is_asked_again(project, engine):
    engine.fault = lambda call, reply: error(400, "rejected") if "Typo" in call.text else None
    failed = project.dbt("build", *ONLY)
    assert failed.statuses["kept_up"] == "error"
    assert "Typo" in failed.results["kept_up"]["message"]

    project.configure("{on_error: null}")
    assert "2 answers failed and are NULL" in project.build(*ONLY).output
    [(key, reason)] = project.query(
        "select id, answers.team.error from kept_up where answers.team.label is null"
    )
    assert (key, "rejected" in reason) == (6, True)

    engine.fault = None
    assert asked(project, engine) == ["Typo"]
    assert project.query("select count(answers.team.label) from kept_up") == [(6,)]


def test_a_model_that_would_duplicate_rows_or_drop_a_question_is_refused(project):
    body = "{{ hunch.judged_rows(ref('staged'), 'triage(subject, body)') }}"
    project.write(
        {
            "models/keyless.sql": "{{ config(materialized='incremental', on_schema_change='fail') }}" + body,
            "models/frozen.sql": "{{ config(materialized='incremental', unique_key='id') }}" + body,
        }
    )
    results = project.dbt("run", "--select", "keyless", "frozen").results
    assert "needs a `unique_key`" in results["keyless"]["message"]
    assert "on_schema_change='sync_all_columns'" in results["frozen"]["message"]


def test_the_spec_tests_see_new_gold_and_refuse_answers_of_an_earlier_spec(project, engine):
    project.write(spec_test("kept_up", "kept_spec"))
    project.build("--select", "+kept_up")
    project.edit("seeds/tickets.csv", "0.05 pick=tech,free,no,tech", "0.05 pick=tech,free,no,billing")
    assert asked(project, engine) == []
    assert project.query("select gold_team from kept_up where id = 6") == [("billing",)]

    project.edit("hunch/triage.yml", "Is it urgent?", "Is it calm?")
    assert "6 rows judged by an earlier spec" in project.dbt("test", "--select", "kept_spec").output


def test_a_null_key_is_refused(project):
    project.edit("seeds/tickets.csv", "6,Typo", ",Typo")
    assert "unique_key id is NULL" in project.dbt("build", *ONLY).results["kept_up"]["message"]


def test_judged_rows_equals_a_full_refresh_and_pays_nothing_twice_without_the_store(
    project, engine, monkeypatch, tmp_path
):
    config = "{{ config(materialized='incremental', unique_key='id', on_schema_change='sync_all_columns'"
    rows = "{{ hunch.judged_rows(ref('staged'), triage(subject='subject', body='body')) }}"
    project.edit(
        "seeds/tickets.csv", "0.05 pick=tech,free,no,tech", "0.05 pick=tech,free,no,tech\n7,,,free,,"
    )
    project.edit("models/staged.sql", "select *", "select *, 'old' as note")
    project.write(
        {
            "models/history.sql": f"{config}, full_refresh=false) }}}}{rows}",
            "macros/recent.sql": "{% macro recent() %}{{ 'where id > 5' if is_incremental() }}{% endmacro %}",
            "models/windowed.sql": f"{config}) }}}} from ({rows}) {{{{ recent() }}}}",
            "models/merged.sql": f"{config}, incremental_strategy='merge') }}}}{rows}",
        }
    )
    selection = ("--select", "+kept_up", "history", "merged", "windowed", "--indirect-selection", "empty")
    project.build(*selection)
    assert project.dbt("run", "--empty", "--select", "kept_up").exit_code == 0
    assert project.query("select count(*) from kept_up") == [(7,)]

    project.edit("models/staged.sql", "'old'", "'new'")
    project.edit("seeds/tickets.csv", "3,Slow page,p=0.6 pick=tech,free,no,tech\n", "")
    with monkeypatch.context() as elsewhere:
        elsewhere.setenv("HUNCH_STORE", str(tmp_path / "empty" / "store.duckdb"))
        project.build(*selection)
    assert len(engine.calls) == 6
    built = project.query("from kept_up order by id")
    assert project.query("from merged order by id") == built
    assert project.query("select id from history where note = 'old'") == [(3,)]
    assert project.query("select count(*) from windowed") == [(7,)]
    project.build("--full-refresh", *ONLY)
    assert project.query("from kept_up order by id") == built
    assert project.query("select count(*), max(note) from kept_up") == [(6, "new")]


def test_judged_rows_follows_a_renaming_of_every_question(project):
    spec = (project.folder / "hunch/triage.yml").read_text().partition("questions:")[0]
    spec += "questions:\n  spam: {type: noul, instructions: Spam}\n"
    project.build(*ONLY)
    project.write({"hunch/triage.yml": spec})
    (project.folder / "hunch/followup.yml").unlink()
    project.hunch("sync")
    project.build(*ONLY)
    assert project.query("select count(answers.spam.label) from kept_up") == [(6,)]


def test_answers_under_a_name_that_is_taken_are_an_error(project, engine):
    call = "triage(subject='subject', body=\"body || ' again'\")"
    project.write(
        {
            "models/clash.sql": f"{{{{ hunch.judged_rows(ref('triaged'), {call}) }}}}",
            "models/apart.sql": f"{{{{ hunch.judged_rows(ref('triaged'), {call}, answers='more') }}}}",
            "models/twice.sql": "select *, triage(subject, body) as answers from {{ ref('triaged') }}",
        }
        | spec_test("twice", "twice_spec")
    )
    run = project.dbt("build", "--select", "+clash", "twice")
    assert "already has a column answers or answers_fingerprint" in run.results["clash"]["message"]
    assert not any("again" in call.text for call in engine.calls)
    assert run.statuses["twice_spec"] == "fail"
    assert "renames a second column called answers to answers_1" in run.output
    project.build("--select", "apart")


def test_another_server_makes_the_answers_stale(project, engine, monkeypatch):
    project.edit("hunch/triage.yml", "jev-1.14.0", "systemone:ours")
    project.write(spec_test("kept_up", "kept_spec"))
    project.hunch("sync")
    project.build("--select", "+kept_up", "triaged")
    monkeypatch.delenv("HUNCH_SYSTEMONE_URL")
    assert project.hunch("sync", "--check").exit_code == 0
    assert project.dbt("seed").exit_code == 0
    with Loopback() as other:
        monkeypatch.setenv("HUNCH_SYSTEMONE_URL", other.url)
        tested = project.dbt("test", "--select", "kept_spec", "triage_spec")
        assert tested.statuses == {"kept_spec": "fail", "triage_spec": "fail"}
        assert len(asked(project, other)) == 6


def test_a_table_of_an_earlier_spec_fails_until_it_is_built_whatever_the_store_holds(
    project, engine, monkeypatch, tmp_path
):
    text = (project.folder / "hunch/triage.yml").read_text()
    growing = """
        {{ config(materialized='incremental') }}
        select *, triage(subject, body) as answers from {{ ref('staged') }}
        {% if is_incremental() %} where id not in (select id from {{ this }}) {% endif %}
    """
    project.write(
        {
            "hunch/triage.yml": text.partition("examples:")[0],
            "models/seen.sql": "{{ config(materialized='view') }} from {{ ref('triaged') }}",
            "models/copied.sql": "from {{ ref('seen') }}",
            "models/growing.sql": growing,
        }
    )
    for model in ("seen", "copied", "growing"):
        project.write(spec_test(model, f"{model}_spec"))
    models = ("--select", "+copied", "growing")

    def failing():
        before = len(engine.calls)
        run = project.dbt("test", *models)
        assert len(engine.calls) == before
        assert len(run.statuses) == 4
        return {name: status for name, status in run.statuses.items() if status != "pass"}

    project.build(*models)
    monkeypatch.setenv("HUNCH_STORE", str(tmp_path / "empty" / "store.duckdb"))
    assert failing() == {}
    reverse_question(project, engine)
    project.edit("hunch/triage.yml", "min_auroc: 0.8, max_calibration_error: 0.5", "min_auroc: 0")
    project.hunch("sync")
    assert failing() == dict.fromkeys(["triage_spec", "seen_spec", "copied_spec", "growing_spec"], "fail")
    project.dbt("run", "--select", "triaged", "growing")
    assert failing() == dict.fromkeys(["copied_spec", "growing_spec"], "fail")
    project.dbt("run", "--select", "copied", "growing", "--full-refresh")
    assert failing() == {}


def test_snapshots_and_plain_incremental_models_keep_a_new_question(project, engine):
    judged = (
        "select id, timestamp '2026-01-01' as day, triage(subject, body) as answers from {{ ref('staged') }}"
    )
    keyed = "materialized='incremental', unique_key='id'"
    models = {
        "batched": "materialized='incremental', incremental_strategy='microbatch', event_time='day', "
        "begin='2026-01-01', batch_size='year', lookback=9",
        "indexed": f"{keyed}, indexes=[{{'columns': ['id'], 'unique': true}}]",
        "plain": f"{keyed}, sql_header='create or replace temp macro one() as 1;'",
        "strict": f"{keyed}, on_schema_change='fail'",
    }
    project.write({f"models/{name}.sql": f"{{{{ config({c}) }}}}{judged}" for name, c in models.items()})
    project.edit("models/plain.sql", "select id", "select one() as one, id")
    project.write(
        {
            "models/spread.sql": f"{{{{ config({keyed}) }}}} select id, answers.* from ({judged})",
            "models/python.py": f"def model(dbt, _):\n    dbt.config({keyed})\n    return dbt.ref('triaged')",
            "snapshots/history.sql": "{% snapshot history %}"
            "{{ config(unique_key='id', strategy='check', check_cols='all') }}"
            "select id, answers from {{ ref('triaged') }}{% endsnapshot %}",
        }
    )
    selection = ("--select", "+history batched indexed plain python spread", "--indirect-selection", "empty")
    project.build(*selection, "--select", "strict")
    add_question(project)
    assert "nothing asked" in project.dbt("run", "--select", "strict").results["strict"]["message"]
    assert len(engine.calls) == 6

    project.build(*selection)
    project.build("--select", "history")
    for model in ("batched", "indexed", "plain", "python"):
        assert project.query(f"select count(*), count(answers.spam.label) from {model}") == [(6, 6)]
    assert project.query("select table_name from duckdb_indexes()") == [("indexed",)]
    assert project.query("select count(spam.label) from spread") == [(6,)]
    assert project.query("select count(*), count(answers.spam.label) from history") == [(12, 6)]

    project.edit("hunch/triage.yml", "  spam: {type: noul, instructions: Spam}\n", "")
    project.hunch("sync")
    for _ in range(2):
        project.build("--select", "triaged", "history", "--indirect-selection", "empty")
    assert project.query("select count(*), count(answers.spam.label) from history") == [(18, 6)]
    assert len(engine.calls) == 12


def test_rows_that_a_run_keeps_pass_only_if_they_have_todays_answers(project, engine, monkeypatch, tmp_path):
    spec = (project.folder / "hunch/triage.yml").read_text().partition("tests:")[0]
    rows = "select *, date '2026-01-01' as day, triage(subject, body) as answers from {{ ref('staged') }}"
    snapshots = {
        "timed": "strategy='timestamp', updated_at='day'",
        "checked": "strategy='check', check_cols='all', dbt_valid_to_current=\"date '9999-01-01'\", "
        "snapshot_meta_column_names={'dbt_valid_to': 'ended'}, hard_deletes='new_record'",
    }
    for name, config in snapshots.items():
        body = f"{{{{ config(unique_key='id', {config}) }}}}{rows}"
        test = spec_test(name, f"{name}_spec")[f"models/{name}_spec.yml"].replace("models:", "snapshots:")
        project.write({f"snapshots/{name}.sql": f"{{% snapshot {name} %}}{body}{{% endsnapshot %}}"})
        project.write({f"snapshots/{name}.yml": test})
    project.write(
        {
            "hunch/triage.yml": spec + "tests: {urgent: {min_accuracy: 0}}",
            "models/child.sql": "from {{ ref('timed') }}",
            "models/old.sql": "{{ config(materialized='incremental') }}"
            + rows
            + " where {{ not is_incremental() }}",
        }
        | spec_test("child", "child_spec")
        | spec_test("old", "old_spec")
    )
    models = ("--select", "+child checked old")

    def forget_the_records():
        """Leaves the tables as 0.1.0 did."""
        project.dbt("run-operation", "run_query", "--args", "{sql: 'drop schema _hunch cascade; commit'}")
        assert project.query("from duckdb_tables() where schema_name = '_hunch'") == []

    project.build(*models)
    forget_the_records()
    with monkeypatch.context() as elsewhere:
        elsewhere.setenv("HUNCH_STORE", str(tmp_path / "empty" / "store.duckdb"))
        project.build("--select", "old")
    forget_the_records()
    project.build(*models)

    forget_the_records()
    reverse_question(project, engine)
    project.edit("seeds/tickets.csv", "3,Slow page,p=0.6 pick=tech,free,no,tech\n", "")
    project.dbt("build", *models, "--exclude-resource-type", "test")
    run = project.dbt("test", *models)
    assert run.statuses == {"checked_spec": "pass"} | dict.fromkeys(
        ["timed_spec", "child_spec", "old_spec"], "fail"
    )
    assert "on timed: triage has 6 rows judged by an earlier spec" in run.output
    assert re.search("met on checked: triage.urgent min_accuracy.* on 5 rows", run.output)
