"""With no cap set, a mistake costs at most five dollars."""

import math
import os
from concurrent.futures import ThreadPoolExecutor

import duckdb
import pytest
from click.testing import CliRunner

from hunch_duckdb import Budget, judge, register
from hunch_duckdb.cli import main
from hunch_duckdb.errors import ArgumentError
from tests.specs import judge_rows, rows, spec, write_spec

DOLLARS_PER_TOKEN = 1e-3


@pytest.fixture
def spent(engine, monkeypatch):
    """At this price a request costs about 29 cents."""
    monkeypatch.setenv("HUNCH_TYPESAFE_PRICE", str(DOLLARS_PER_TOKEN * 1e6))
    return lambda: sum(call.tokens for call in engine.calls) * DOLLARS_PER_TOKEN


@pytest.mark.parametrize(
    "look",
    [
        lambda con: con.sql("select t(body) from big").show(),
        lambda con: con.execute("select t(body) from big").fetchone(),
        lambda con: con.sql("select t(body) from big order by random() limit 3").fetchall(),
        lambda con: con.cursor().sql("select t_probabilities(body) from big").fetchall(),
    ],
)
def test_a_look_at_a_large_table_stops_and_says_how_to_go_on(con, spent, look):
    con.execute(f"create table big as from {rows(300_000)}")
    register(con, spec())
    with pytest.raises(
        duckdb.Error, match=r"default cap of \$5.00 is reached.*max_cost or HUNCH_MAX_COST.*inf"
    ):
        look(con)
    assert 4 < spent() <= 5


@pytest.mark.parametrize(
    ("max_cost", "variable"), [(math.inf, ""), (Budget(math.inf), ""), (20, ""), (None, "inf"), (None, "20")]
)
def test_any_cap_that_is_set_replaces_it(con, spent, monkeypatch, max_cost, variable):
    monkeypatch.setenv("HUNCH_MAX_COST", variable)
    register(con, spec(), max_cost=max_cost)
    assert all(judge_rows(con, 30))
    assert spent() > 5


@pytest.mark.parametrize("max_cost", [None, math.inf])
def test_an_engine_without_a_price_is_still_asked(con, engine, max_cost):
    register(con, spec(model="systemone:laya"), max_cost=max_cost)
    assert all(judge_rows(con, 3))


def test_judge_has_none(spent):
    for n in range(30):
        judge(spec(), body=f"row {n}")
    assert spent() > 5


def test_a_command_over_it_asks_nothing_until_it_is_lifted(spent, tmp_path):
    (tmp_path / "rows.csv").write_text("body\n" + "".join(f"row {n}\n" for n in range(30)))
    command = ["run", str(write_spec(tmp_path, source="rows.csv"))]
    refused = CliRunner().invoke(main, command)
    assert (refused.exit_code, spent()) == (1, 0)
    assert "above the default cap of $5.00; nothing asked. To go on, set --max-cost" in refused.output
    assert CliRunner().invoke(main, [*command, "--max-cost", "inf"]).exit_code == 0
    assert spent() > 5


def test_the_environment_cap_is_one_total_under_its_current_value(con, spent, monkeypatch):
    register(con, spec())
    judge_rows(con, 5)
    for cap in (3, 2, 4):
        before = spent()
        monkeypatch.setenv("HUNCH_MAX_COST", str(cap))
        with pytest.raises(duckdb.Error, match=rf"HUNCH_MAX_COST \${cap}.00 is reached"):
            judge_rows(con, 100)
        assert cap - 1 < spent() <= max(cap, before)


def test_a_cap_lowered_during_a_query_stops_it(con, engine, spent, monkeypatch):
    monkeypatch.setenv("HUNCH_MAX_COST", "100")
    monkeypatch.setenv("HUNCH_CONCURRENCY", "1")
    engine.fault = lambda call, _: os.environ.update(HUNCH_MAX_COST="2") if call.number == 2 else None
    register(con, spec())
    with pytest.raises(duckdb.Error, match=r"HUNCH_MAX_COST \$2.00 is reached"):
        judge_rows(con, 100)
    assert 1 < spent() <= 2


@pytest.mark.parametrize("value", ["nan", "-1", "$5", "five"])
def test_a_cap_that_is_no_number_is_refused_at_once(con, engine, monkeypatch, value):
    monkeypatch.setenv("HUNCH_MAX_COST", value)
    with pytest.raises(ArgumentError, match="HUNCH_MAX_COST must be a plain number"):
        register(con, spec())


def test_threads_that_share_a_budget_never_reserve_past_it():
    budget = Budget(1000)

    def spend(_):
        while budget.try_reserve(1):
            budget.settle(1, 1)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(spend, range(8)))
    assert (budget.spent, budget.left) == (1000, 0)
