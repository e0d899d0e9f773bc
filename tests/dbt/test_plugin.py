import asyncio
import json
import re

import pytest

from hunch_duckdb.dbt.settings import read_settings
from hunch_duckdb.errors import HunchError
from hunch_duckdb.remote.budget import format_dollars
from tests.loopback import error

ALLOW = ("--vars", "{hunch_buy_on_read: true}")


def test_a_build_pays_once_and_reports_it_by_model(project, engine):
    first = project.build("--write-json")
    # Six rows for triage and for tone, the four urgent ones for followup, and the spec's example.
    assert len(engine.calls) == 6 + 6 + 4 + 1
    assert all(
        list(call.state) == ["subject", "body"] for call in engine.calls if isinstance(call.state, dict)
    )
    assert re.search(r"hunch: routed: 6 new answers saved \(6 requests, \$0\.0", first.output)
    assert f"hunch: 17 requests in all, {format_dollars(engine.spent)}" in first.output
    assert re.findall(r"hunch: (\w+) is a view that calls triage", first.output) == ["live"]

    invocation = json.loads((project.folder / "target/run_results.json").read_text())["metadata"][
        "invocation_id"
    ]
    project.write({"models/spend.sql": "select * from {{ hunch.ledger() }}"})
    assert "hunch: 0 requests in all" in project.build("--full-refresh").output
    assert len(engine.calls) == 17
    assert project.query("select run, requests from spend where node = 'model.plugin_tests.routed'") == [
        (invocation, 6)
    ]
    assert project.query("select sum(dollars) from spend") == [(pytest.approx(engine.spent),)]
    assert project.query("from urgent_plain order by id") == [
        (1, 0.95, 1),
        (2, 0.85, 0),
        (3, 0.6, 1),
        (5, 0.55, 0),
    ]
    assert project.query("select id from followed_up where answers is null order by id") == [(4,), (6,)]
    assert project.query("select function_name from duckdb_functions() where not internal") == []


def test_reading_buys_nothing_until_it_is_allowed(project, engine):
    project.write({"analyses/peek.sql": "{% do run_query(\"select triage('a', 'b')\") %} select 1"})
    project.build("--select", "+live")
    for command, reader in [
        (["show", "--select", "triaged"], "`dbt show`"),
        (["compile", "--select", "peek"], "`dbt compile`"),
        (["docs", "generate", "--select", "peek"], "`dbt docs generate`"),
        (["build", "--select", "live_is_answered"], "A data test"),
        (["test", "--select", "live_without_answers"], "A unit test"),
    ]:
        refused = project.dbt(*command)
        assert refused.exit_code == 1
        assert f"{reader} does not buy answers" in refused.output
        assert "--vars '{hunch_buy_on_read: true}'" in refused.output
        assert "invocation.py" not in refused.output
    assert engine.calls == []

    assert project.dbt("test", "--select", "live_is_answered", *ALLOW).exit_code == 0
    assert project.dbt("show", "--select", "live").exit_code == 0
    assert len(engine.calls) == 6


def test_unit_tests_supply_answers_without_a_key(project, engine, monkeypatch):
    monkeypatch.delenv("TYPESAFE_API_KEY")
    project.build("--select", "+staged")
    assert project.dbt("run", "--empty", "--select", "pages", "kept_up").exit_code == 0
    run = project.dbt("test", "--select", "test_type:unit", "--exclude", "tag:refused")
    assert run.statuses == {"pages_with_answers_supplied": "pass", "kept_up_with_answers_supplied": "pass"}
    assert engine.calls == []


def test_models_on_different_threads_ask_at_the_same_time(project, engine, monkeypatch):
    monkeypatch.setenv("HUNCH_MAX_COST", "inf")  # Under a cap, the first request goes alone.
    askers, both = set(), asyncio.Event()

    async def hold_until_both_are_asking(call, reply):
        askers.add(type(call.state))
        if len(askers) == 2:
            both.set()
        try:
            await asyncio.wait_for(both.wait(), 20)
        except TimeoutError:
            return error(401)

    engine.fault = hold_until_both_are_asking
    project.write({"seeds/tickets.csv": "id,subject,body\n1,Down,Help\n"})
    project.build("--select", "+triaged", "+routed", "--indirect-selection", "empty")
    assert [call.status for call in engine.calls] == [200, 200]


@pytest.mark.parametrize("cap", ["max_cost", "HUNCH_MAX_COST"])
def test_models_share_one_cap_and_each_invocation_gets_it_afresh(project, engine, monkeypatch, cap):
    if cap == "max_cost":
        project.configure("{max_cost: '0.00012'}")
    else:
        monkeypatch.setenv(cap, "0.00012")
    selection = ("--select", "+triaged", "+routed", "--indirect-selection", "empty")
    stopped = project.dbt("build", *selection)
    assert stopped.exit_code == 1
    assert f"{cap} $0.00012 is reached" in stopped.output
    assert 0 < engine.spent <= 0.00012
    project.build(*selection)
    assert engine.spent > 0.00012
    assert len(engine.calls) == 12


def test_a_command_has_a_default_cap_that_inf_lifts(project, engine, monkeypatch):
    monkeypatch.setenv("HUNCH_TYPESAFE_PRICE", "4000")
    selection = ("--select", "+triaged", "--indirect-selection", "empty")
    assert "above the default cap of $5.00" in project.hunch("cost", "triaged").output
    stopped = project.dbt("build", *selection).results["triaged"]["message"]
    assert "the default cap of $5.00 is reached" in stopped
    assert "set profiles.yml's max_cost or HUNCH_MAX_COST to more dollars, or to inf" in stopped
    assert 0 < sum(call.tokens for call in engine.calls) * 0.004 <= 5

    with monkeypatch.context() as lifted:
        lifted.setenv("HUNCH_MAX_COST", "inf")
        assert project.hunch("cost", "routed").exit_code == 0
    assert project.hunch("cost", "routed").exit_code == 1
    project.configure("{max_cost: .inf}")
    assert re.search(r"6 requests in all, \$[5-9][\d.]+\n", project.build("--select", "routed").output)


@pytest.mark.parametrize("text", ["inf", ".inf"])
def test_inf_may_come_as_text_from_env_var(text):
    assert read_settings({"max_cost": text}, {}).max_cost == float("inf")


def test_coalesce_asks_only_about_the_rows_without_a_label(project, engine):
    call = "{{ triage(subject='subject', body='body') }}.urgent"
    labelled = "select *, if(id < 3, null, 'yes') as human, if(id < 3, null, 1.0) as sure"
    project.write(
        {
            "models/labelled.sql": labelled + " from {{ ref('tickets') }}",
            "models/filled.sql": f"select coalesce(human, {call}.label) as l, coalesce(sure, {call}.p) as p "
            "from {{ ref('labelled') }}",
        }
    )
    project.build("--select", "+filled")
    assert project.query("select count(l), count(p) from filled") == [(6, 6)]
    assert len(engine.calls) == 2


def test_a_cancelled_command_stops_asking(project, engine, monkeypatch):
    monkeypatch.setenv("HUNCH_CONCURRENCY", "4")
    project.write(
        {
            "models/long.sql": "select triage(range, 'a') from range(2000)",
            "models/broken.sql": "select routing('fails')",
        }
    )

    async def fail_once_both_are_asking(call, reply):
        if call.text == "fails":
            return error(503 if len(engine.calls) < 5 else 422)
        return await asyncio.sleep(0.1)

    engine.fault = fail_once_both_are_asking
    assert project.dbt("run", "--fail-fast", "--select", "long", "broken").exit_code == 1
    assert 5 <= len(engine.calls) < 1000
    engine.fault = None
    project.build("--select", "+triaged")


def test_specs_are_found_from_the_project_and_read_afresh(project, engine, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("HUNCH_STORE")
    project.configure("{specs: [hunch/triage.yml], buy_on_read: true}")
    show = ("show", "--inline", "select triage('a', 'p=0.85').urgent.route as route", "--output", "json")
    assert '"route": "act"' in project.dbt(*show).output
    project.edit("hunch/triage.yml", "act: 0.8", "act: 0.9")
    assert '"route": "review"' in project.dbt(*show).output
    assert len(engine.calls) == 1
    assert (project.folder / ".hunch/store.duckdb").exists()

    project.edit("hunch/triage.yml", "act: 0.9", "atc: 0.9")
    broken = project.dbt(*show)
    assert re.search(r"triage.yml:8: .*Did you mean 'act'", broken.output)
    assert "Traceback" not in broken.output


def test_a_database_that_dbt_reopens_keeps_its_functions(project, engine):
    project.edit("profiles.yml", "threads: 4", "threads: 1\n      keep_open: false")
    assert "hunch: 12 requests in all" in project.build("--select", "+pages", "+routed").output


def test_a_judgment_may_not_hide_a_built_in_function(project):
    project.edit("hunch/followup.yml", "judgment: followup", "judgment: age")
    assert "DuckDB already has a function age" in project.dbt("seed").output


def test_an_unknown_setting_fails_the_command(project):
    project.configure("{max_costs: 1}")
    run = project.dbt("seed")
    assert run.exit_code == 1
    assert "no setting 'max_costs'. Did you mean 'max_cost'?" in run.output


@pytest.mark.parametrize(
    "config",
    [{"max_cost": cap} for cap in (-1, "", None, True, "nan")] + [{"on_error": "skip"}, {"specs": []}],
)
def test_a_bad_setting_is_refused_by_name(config):
    with pytest.raises(HunchError, match=next(iter(config))):
        read_settings(config, {})
