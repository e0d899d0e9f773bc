"""The cap holds, and the ledger is right, however a server bills."""

import asyncio
import json

import duckdb
import pytest

from hunch_duckdb import judge, load, register
from hunch_duckdb.errors import BudgetError
from tests.specs import TEAM, URGENT, judge_rows, spec

TWENTY = {f"q{n}": URGENT | {"instructions": f"Is it {n}?"} for n in range(20)}
GROWING_ROWS = "select t(i || repeat(' word', 10 * i::int)) from range(400) r(i)"


def bills_output(call, reply):
    reply["usage"]["output_tokens"] = 400 * len(call.body["questions"]) + 10 * (call.number % 50)
    return reply["usage"]["input_tokens"] * 1e-6 + reply["usage"]["output_tokens"] * 4e-6


def bills_the_state_for_each_question(call, reply):
    reply["usage"].update(input_tokens=len(call.body["questions"]) * (260 + len(call.text) // 3))
    return reply["usage"]["input_tokens"] * 1e-6 + 10 * 4e-6


def adds_a_long_prompt(call, reply):
    reply["usage"]["input_tokens"] += 5000
    return reply["usage"]["input_tokens"] * 1e-6 + 10 * 4e-6


def states_a_higher_cost(call, reply):
    reply["usage"]["cost"] = call.tokens * 30e-6
    return reply["usage"]["cost"]


@pytest.mark.parametrize(
    ("bill", "questions", "price"),
    [
        (bills_output, {"q": URGENT}, "1,4"),
        (bills_output, TWENTY, "1,4"),
        (bills_the_state_for_each_question, TWENTY, "1,4"),
        (adds_a_long_prompt, {"q": URGENT}, "1,4"),
        (states_a_higher_cost, {"q": URGENT}, "1,4"),
        (states_a_higher_cost, {"q": URGENT}, "0"),
    ],
)
def test_the_cap_holds_however_a_system_one_server_bills(con, engine, monkeypatch, bill, questions, price):
    monkeypatch.setenv("HUNCH_SYSTEMONE_PRICE", price)
    billed = []
    engine.latency, engine.fault = 0.02, lambda call, reply: billed.append(bill(call, reply))
    register(con, pipeline := load(spec(model="systemone:m", questions=questions), max_cost=0.5))
    with pytest.raises(duckdb.Error, match="is reached"):
        con.sql(GROWING_ROWS).fetchall()
    assert 0.25 < sum(billed) <= 0.5
    assert pipeline.store.ledger()["dollars"].to_pylist() == [pytest.approx(sum(billed))]


def test_the_default_cap_holds_when_only_the_replies_give_the_cost(con, engine):
    engine.latency, engine.fault = 0.02, lambda _, reply: reply["usage"].update(cost=0.07)
    register(con, spec(model="systemone:m"))
    with pytest.raises(duckdb.Error, match="default cap"):
        judge_rows(con, 200)
    assert 4 < 0.07 * len(engine.calls) <= 5


@pytest.mark.parametrize("price", ["", "5,30"])
def test_cache_writes_are_reserved_and_charged(con, engine, monkeypatch, price):
    def write_to_the_cache(call, reply):
        tokens = len(json.dumps(call.body["messages"]))
        reply["usage"].update(prompt_tokens=tokens, prompt_tokens_details={"cache_write_tokens": tokens})
        billed.append(tokens * 6.25e-6 + 30e-6)

    monkeypatch.setenv("HUNCH_OPENAI_PRICE", price)
    billed, engine.fault = [], write_to_the_cache
    register(con, pipeline := load(spec(model="openai:gpt-5.6"), max_cost=1))
    with pytest.raises(duckdb.Error, match="is reached"):
        con.sql("select t(i || repeat('7', 9000)) from range(50) r(i)").fetchall()
    assert 0.9 < sum(billed) <= 1
    assert pipeline.store.ledger()["dollars"].to_pylist() == [pytest.approx(sum(billed))]


def test_only_the_first_request_to_a_model_goes_alone(con, engine):
    async def note_company(call, _):
        await asyncio.sleep(0.1)
        in_flight[call.number] = engine.in_flight

    in_flight, engine.fault = {}, note_company
    register(con, spec(), max_cost=1)
    register(con, spec(judgment="u", questions={"team": TEAM}), max_cost=1)
    judge_rows(con, 2)
    judge_rows(con, 3, function="u")
    assert in_flight[0] == 1
    assert in_flight[2] > 1


def test_a_server_that_bills_the_state_once_is_no_longer_charged_for_each_question(engine):
    pipeline = load(spec(questions=TWENTY))
    judge(pipeline, body="word " * 1000)
    engine.fault = lambda _, reply: reply.__delitem__("usage")
    judge(pipeline, body="more " * 1000)
    first, second = engine.calls
    worst = 275 + int(second.headers["content-length"])
    assert pipeline.store.ledger()["input_tokens"].to_pylist() == [first.tokens + worst]


@pytest.mark.parametrize("interface", ["judge", "sql"])
def test_a_price_that_is_set_or_changed_later_holds(con, engine, monkeypatch, interface):
    def ask(row):
        return judge(pipeline, body=f"row {row}.") if interface == "judge" else judge_rows(con, 1, row)

    register(con, pipeline := load(spec(model="systemone:m"), max_cost=1))
    with pytest.raises((BudgetError, duckdb.Error), match="Set HUNCH_SYSTEMONE_PRICE"):
        ask(0)
    for price in (1, 3):
        monkeypatch.setenv("HUNCH_SYSTEMONE_PRICE", str(price))
        ask(price)
    assert pipeline.budget.spent == pytest.approx(engine.calls[0].tokens * 4e-6)


def test_reasoning_that_only_the_total_counts_is_charged_as_output(con, engine, monkeypatch):
    monkeypatch.setenv("HUNCH_OPENAI_PRICE", "1,10")
    engine.fault = lambda _, reply: reply["usage"].update(total_tokens=401)
    register(con, spec(model="openai:m"), max_cost=0.05)
    with pytest.raises(duckdb.Error, match="is reached"):
        judge_rows(con, 200)
    assert 0.03 < len(engine.calls) * (100e-6 + 301e-5) <= 0.05


def test_a_row_padded_with_spaces_does_not_show_that_the_state_is_billed_once(engine, monkeypatch):
    def bill(call, reply):
        reply["usage"].update(input_tokens=20 * (10 + len(" ".join(call.text.split())) // 4))

    monkeypatch.setenv("HUNCH_SYSTEMONE_PRICE", "1")
    engine.fault, pipeline = bill, load(spec(model="systemone:m", questions=TWENTY), max_cost=0.05)
    judge(pipeline, body=f"Lost card{' ' * 1000}thanks")
    with pytest.raises(BudgetError):
        judge(pipeline, body="word " * 3000)
    assert len(engine.calls) == 1
