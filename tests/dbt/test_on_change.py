from tests.dbt.test_fill import either, fails, fill, two  # noqa: F401
from tests.dbt.test_incremental import reverse_question, spec_test

KEPT = ("--select", "+kept_up")
CALL = "triage(subject='subject', body='body')"
KEYED = "materialized='incremental', unique_key='id', on_schema_change='sync_all_columns'"


def run(project, *arguments):
    arguments += ("--exclude", "resource_type:test", "resource_type:unit_test")
    if not project.has_plugin:
        fill(project, *arguments)
    done = project.dbt("build", *arguments)
    assert done.exit_code == 0, done.output


def reword(project, engine, on_change):
    reverse_question(project, engine)
    project.edit("hunch/triage.yml", "key: id\n", f"key: id\non_change: {on_change}\n")
    project.hunch("sync")


def test_earlier_rows_keep_their_answers_and_no_test_grades_them(either, engine, store_path):  # noqa: F811
    project, models = either, ("--select", "+kept_up", "history", "unmarked")
    rows = f"{{{{ hunch.judged_rows(ref('staged'), {CALL}) }}}}"
    project.write(
        {
            "models/history.sql": f"{{{{ config({KEYED}, full_refresh=false) }}}}{rows}",
            "models/unmarked.sql": "{{ config(materialized='table') }}"
            "select columns(lambda name: not starts_with(name, 'answers_')) from {{ ref('kept_up') }}",
            **spec_test("kept_up", "kept_spec"),
            **spec_test("unmarked", "unmarked_spec"),
        }
    )
    run(project, *models)
    reword(project, engine, "new_rows_only")
    project.edit("seeds/tickets.csv", "6,Typo,p=0.05 pick=tech,free,no", "7,Down,p=0.95 pick=tech,paid,")
    project.edit("seeds/tickets.csv", "5,Locked out,p=0.55 pick=billing,paid,yes", "5,In,p=0.6,paid,")
    assert "triage jev-1.14.0 2 1 3 2" in " ".join(project.hunch("cost", *KEPT).output.split())
    run(project, *models)
    assert len(engine.calls) == 8
    urgent = "select id, answers.urgent.label, answers_stale from {} where id in (1, 5, 6, 7) order by id"
    expected = [(1, "yes", True), (5, "no", False), (7, "no", False)]
    assert project.query(urgent.format("kept_up")) == expected
    assert project.query(urgent.format("history")) == sorted([*expected, (6, "no", True)])

    # The earlier wording met the thresholds, and today's has no gold for urgent.
    if not project.has_plugin:
        fill(project, "--select", "+kept_up+")
    tested = project.dbt("test", "--select", "kept_spec", "unmarked_spec")
    assert tested.statuses == {"kept_spec": "fail", "unmarked_spec": "fail"}
    assert "leaves out 4 stale rows" in tested.output
    assert "triage has 4 rows" in tested.output

    project.edit("models/kept_up.sql", CALL, f"{CALL}, reask='id = 2'")
    run(project, "--select", "kept_up")
    assert project.query("select id from kept_up where answers_stale order by id") == [(1,), (3,), (4,)]


def test_a_new_option_is_asked_of_every_row_and_a_new_act_is_followed(project, engine):
    project.edit("hunch/triage.yml", "key: id\n", "key: id\non_change: new_rows_only\n")
    run(project, *KEPT)
    routes = "select count(*) filter (answers.urgent.route = 'act'), bool_or(answers_stale) from kept_up"
    assert project.query(routes) == [(4, False)]
    for old, new, calls in (("act: 0.8", "act: 0.5", 6), ("tech: Faults", "tech: Faults, legal: Law", 12)):
        project.edit("hunch/triage.yml", old, new)
        project.hunch("sync")
        run(project, "--select", "kept_up")
        assert (project.query(routes), len(engine.calls)) == ([(6, False)], calls)


def test_freeze_refuses_an_edit_until_it_is_allowed(project, engine):
    only = ("--select", "kept_up")
    run(project, *KEPT)
    reword(project, engine, "freeze")
    assert "hunch_allow_change" in (priced := " ".join(project.hunch("cost", *only).output.split()))
    assert "6 6 6 6" in priced
    assert "on_change: freeze" in project.hunch("fill", *only).output
    assert "on_change: freeze" in fails(project, "run", *only, "--full-refresh")
    assert len(engine.calls) == 6
    run(project, *only, "--vars", "{hunch_allow_change: true}")
    run(project, *only)
    assert project.query("select answers.urgent.label from kept_up where id = 1") == [("no",)]


def test_a_table_that_0_1_0_built_is_not_paid_for_again(project, engine):
    run(project, *KEPT)
    arguments = "md5(to_json([subject, body])::varchar)"
    # Another version of the spec judged the first row.
    version = "rpad(if(id = 1, '', substr(answers_fingerprint, 9, 8)), 16, '0')"
    project.query(
        f"update kept_up set answers_fingerprint = {version} || {arguments} || md5('') returning id"
    )
    project.hunch("store", "prune", "--older-than", "0", "--yes")
    project.edit("hunch/triage.yml", "key: id\n", "key: id\non_change: freeze\n")
    run(project, "--select", "kept_up")
    assert len(engine.calls) == 7
    assert project.query("select distinct length(answers_fingerprint) from kept_up") == [(72,)]
