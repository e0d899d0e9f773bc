import re

from tests.loopback import MODEL

MANY = "select i as id, 'Subject ' || i as subject, 'row ' || i as body from range({}) r(i)"
ADDING = """{{ config(materialized='incremental') }}
select *, {{ triage(subject='subject', body='body') }} as answers from {{ ref('staged') }}
{% if is_incremental() %} where id > (select max(id) from {{ this }}) {% endif %}"""


def judged(project, model):
    return project.query(f"select id, answers.urgent.p from {model} where answers is not null order by id")


def test_a_target_substitutes_and_samples_under_the_same_macros_and_says_so(project, engine):
    project.write({"models/adding.sql": ADDING})
    selection = ("--select", "+triaged", "kept_up", "adding", "--exclude", "test_type:unit")
    project.build(*selection)
    production, asked = project.query("from adding"), len(engine.calls)

    project.edit(
        "hunch/triage.yml", "metrics:", "targets:\n  dev: {model: 'local:minilm', sample: 5}\nmetrics:"
    )
    assert project.hunch("sync", "--check").exit_code == 0
    project.configure("{sample: 4}")
    run = project.dbt("build", *selection)
    assert len(engine.calls) == asked
    assert len(judged(project, "triaged")) == 4
    assert judged(project, "kept_up") == judged(project, "triaged")
    departure = "local:minilm in place of the spec's engine and a sample of at most 4 distinct rows"
    assert re.search(rf"triage.team min_accuracy: .* 4 rows.* \(with {departure}\)", run.output), run.output
    assert "earlier spec" not in run.output
    assert "--full-refresh" in run.results["adding"]["message"]
    assert project.query("from adding") == production

    project.build("--select", "adding", "--full-refresh")
    project.build("--select", "adding")
    project.edit("hunch/triage.yml", "  dev:", "  other:")
    project.edit("profiles.yml", "{sample: 4}", f"{{sample: '', model: {MODEL}}}")
    run = project.dbt("build", "--select", "triage_spec", "kept_up", "adding", "--exclude", "test_type:unit")
    assert run.statuses == {"triage_spec": "fail", "kept_up": "success", "adding": "error"}
    assert len(judged(project, "kept_up")) == 6


def test_a_sample_is_the_same_in_any_order_and_is_what_cost_prices(project, engine):
    columns = "columns: [{name: id, data_type: bigint}, {name: p, data_type: double}]"
    contract, backwards = "config: {contract: {enforced: true}}", f"({MANY.format(9000)} order by id desc)"
    call = "{{ triage(subject='subject', body='body') }}"
    project.write(
        {
            "models/staged.sql": MANY.format(9000),
            "models/reversed.sql": f"select id, {call}.urgent.p as p from {backwards}",
            "models/reversed.yml": f"models: [{{name: reversed, {contract}, {columns}}}]",
        }
    )
    project.configure("{sample: 7, store: own/answers.duckdb, shared_store: team}")
    (project.folder / "team").mkdir()
    assert re.search(r"jev-1.14.0 +7 +0 +14 +7 ", project.hunch("cost", "--select", "+triaged").output)
    assert project.dbt("run", "--select", "+triaged", "reversed").exit_code == 0
    assert len(engine.calls) == 7
    assert project.query("from reversed where p is not null order by id") == judged(project, "triaged")
    assert (project.folder / "own/answers.duckdb").exists()
    assert "Pulled 14 new answers" in project.hunch("store", "pull", "team").output
