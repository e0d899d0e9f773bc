"""A chat model weighs 20 options in a request, so a longer choice is asked in rounds."""

import re
from concurrent.futures import ThreadPoolExecutor

import duckdb
import pytest

from hunch_duckdb import judge, load, register
from hunch_duckdb.errors import BudgetError, EngineError, RowError
from hunch_duckdb.pipeline import fetch
from tests.loopback import chat_reply, error
from tests.specs import TEAM, judge_rows, spec


def wide(count, **extra):
    question = TEAM | {"criteria": {f"o{n}": None for n in range(count)}} | extra
    return spec(model="openai:gpt-4o-mini", questions={"q": question})


def offered(call):
    return dict(re.findall(r"^([A-Z]): ([^:\n]+)", call.body["messages"][1]["content"], re.MULTILINE))


def believing(beliefs):
    """A model that gives the options which are not listed to the letter that stands for them."""

    def reply(call, _):
        labels = offered(call)
        rest = sum(p for label, p in beliefs.items() if label not in labels.values())
        weights = {
            code: rest if "not listed" in label else beliefs.get(label, 0) for code, label in labels.items()
        }
        ranked = sorted(filter(weights.get, weights), key=weights.get, reverse=True)
        return chat_reply(
            call.body["model"], {code: weights[code] / sum(weights.values()) for code in ranked}
        )

    return reply


@pytest.mark.parametrize(("count", "requests"), [(20, 1), (21, 3), (77, 6), (255, 15)])
def test_the_rounds_recover_what_the_model_believes(con, engine, count, requests):
    weights = {f"o{n}": 1 / (1 + (n * 37 + 5) % count) ** 2 for n in range(count)}
    beliefs = {label: weight / sum(weights.values()) for label, weight in weights.items()}
    engine.fault = believing(beliefs)
    register(con, wide(count))
    [(label, p)] = con.sql("select t('x').q.label, t('x').q.p").fetchall()
    assert (label, p) == (max(beliefs, key=beliefs.get), pytest.approx(max(beliefs.values()), abs=1e-4))
    assert len(engine.calls) == requests
    assert max(len(offered(call)) for call in engine.calls) <= 20
    assert judge(wide(count), body="x")["q"]["label"] == label
    assert len(engine.calls) == requests


def test_none_of_these_is_offered_only_in_the_final(engine):
    engine.fault = believing({"none_of_these": 0.9, "o30": 0.1})
    answer = judge(wide(40, none="Something else"), body="x")["q"]
    assert (answer["label"], answer["p"]) == ("none_of_these", pytest.approx(0.9, abs=1e-4))
    assert ["none_of_these" in offered(call).values() for call in engine.calls] == [False, False, False, True]


def test_the_cap_holds_and_pays_for_no_unfinished_row(con, engine):
    engine.fault = believing({"o50": 1})
    register(con, pipeline := load(wide(77), max_cost=0.004))
    with pytest.raises(duckdb.Error, match="is reached") as stopped:
        judge_rows(con, 200)
    assert 0.002 < len(engine.calls) * 15.6e-6 == pytest.approx(pipeline.budget.spent)
    assert pipeline.budget.spent <= 0.004
    assert len(engine.calls) == 6 * int(re.search(r"(\d+) new answers saved", str(stopped.value))[1])


def test_threads_that_share_a_cap_pay_for_no_unfinished_row(engine):
    engine.fault, engine.latency = believing({"o50": 1}), 0.002
    pipeline = load(wide(77), max_cost=0.0018)
    with ThreadPoolExecutor(24) as pool:
        errors = [each.exception() for each in [pool.submit(judge, pipeline, body=f"{n}") for n in range(24)]]
    assert {type(each) for each in errors} == {type(None), BudgetError}
    assert len(engine.calls) == 6 * errors.count(None)


def test_rows_that_have_begun_finish_when_too_many_others_fail(con, engine, monkeypatch):
    monkeypatch.setattr(fetch, "_FAILED_ROWS_WORTH_FINISHING", 1)
    good = believing({"o50": 1})
    engine.fault = lambda call, _: error(400) if call.number == 40 else good(call, _)
    register(con, wide(77))
    with pytest.raises(duckdb.Error, match="HTTP 400") as stopped:
        judge_rows(con, 200)
    saved = int(re.search(r"(\d+) new answers? saved", str(stopped.value))[1])
    assert 0 < saved < 199
    assert len(engine.calls) - 6 * saved <= 6  # Only the failed row's own requests.


def test_a_bad_round_fails_its_row_and_a_new_version_stops_the_run(engine):
    good = believing({"o5": 1})
    engine.fault = lambda call, _: chat_reply("gpt-4o-mini", {"Hmm": 1}) if call.number else good(call, _)
    with pytest.raises(RowError, match="no more than half"):
        judge(wide(77), body="x")
    assert len(engine.calls) == 2
    engine.fault = lambda call, _: good(call, _) | {"model": f"gpt-4o-mini-202{call.number}-01-01"}
    with pytest.raises(EngineError, match="is now answered by"):
        judge(wide(77), body="x")
