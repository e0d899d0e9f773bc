import base64
import socket

import pytest
import typesafe_sdk as sdk
from aiohttp import web

from hunch_duckdb import HunchError, judge, load, register
from hunch_duckdb.engines.remote import same_model
from hunch_duckdb.errors import EngineError
from tests.loopback import KEY, MODEL, error
from tests.specs import ANGER, TEAM, URGENT, spec


def test_the_official_sdk_accepts_the_loopback_server_and_sends_what_we_send(engine):
    sides = {"true": "Today", "false": "It can wait"}
    state = {"subject": "Héllo", "body": "p=0.97 pick=tech@0.8 pick=2@0.7"}
    questions = {
        "urgent": sdk.Noul(instructions=URGENT["instructions"], criteria=sides),
        "team": sdk.Choice(instructions=TEAM["instructions"], criteria=TEAM["criteria"]),
        "anger": sdk.Score(instructions=ANGER["instructions"], criteria=ANGER["criteria"]),
    }
    with sdk.TypeSafeClient(api_key=KEY, base_url=engine.url) as client:
        theirs = client.system_one(model=MODEL, state=state, questions=questions)
    asked = spec(
        state=list(state), questions={"urgent": URGENT | {"criteria": sides}, "team": TEAM, "anger": ANGER}
    )
    ours = judge(asked, state)
    by_sdk, by_us = engine.calls
    assert (by_us.path, by_us.body) == (by_sdk.path, by_sdk.body)
    for header in ("authorization", "content-type"):
        assert by_us.headers[header] == by_sdk.headers[header]
    assert ours["urgent"]["p_yes"] == theirs.answers["urgent"].noul
    assert ours["team"]["label"] == theirs.answers["team"].choice
    assert ours["anger"]["score"] == pytest.approx(theirs.answers["anger"].score)
    assert theirs.usage.input_tokens == by_sdk.tokens


def test_the_official_sdk_reads_the_loopback_servers_errors(engine):
    question = {"q": sdk.Noul(instructions="?")}
    with (
        sdk.TypeSafeClient(api_key="wrong", base_url=engine.url) as client,
        pytest.raises(sdk.TypeSafeAuthenticationError),
    ):
        client.system_one(model=MODEL, state="x", questions=question)
    engine.fault = lambda *_: error(429, headers={"retry-after": "0"})
    with (
        sdk.TypeSafeClient(api_key=KEY, base_url=engine.url) as client,
        pytest.raises(sdk.TypeSafeRateLimitError),
    ):
        client.system_one(model=MODEL, state="x", questions=question)


def test_another_server_gets_no_typesafe_key_and_at_most_64_questions_at_once(engine):
    options = {"type": "multi", "instructions": "Topics?", "criteria": {f"t{n}": None for n in range(70)}}
    assert len(judge(spec(model="systemone:laya", questions={"topics": options}), body="x")) == 70
    assert sorted(len(call.body["questions"]) for call in engine.calls) == [6, 64]
    assert {(call.body["model"], call.headers.get("authorization")) for call in engine.calls} == {
        ("laya", None)
    }


def test_a_login_in_the_url_is_sent_as_basic_auth_and_never_shown(engine, monkeypatch):
    monkeypatch.setenv(
        "HUNCH_SYSTEMONE_URL", engine.url.replace("//", "//token:open%20sesame@") + "/gateway/"
    )
    engine.fault = lambda *_: error(403, "open sesame is wrong")
    with pytest.raises(EngineError, match="HTTP 403") as refused:
        judge(load(spec(model="systemone:laya")), body="x")
    assert "sesame" not in str(refused.value)
    assert engine.calls[0].path == "/gateway/v1/systemone"
    assert (
        engine.calls[0].headers["authorization"] == f"Basic {base64.b64encode(b'token:open sesame').decode()}"
    )


@pytest.fixture
def closed_port():
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{ours.getsockname()[1]}"


def test_proxy_variables_apply(engine, monkeypatch, closed_port):
    monkeypatch.setenv("HUNCH_SYSTEMONE_URL", closed_port)
    monkeypatch.setenv("http_proxy", engine.url)
    monkeypatch.setenv("no_proxy", "")
    judge(load(spec(model="systemone:laya")), body="x")
    assert engine.calls[0].headers["host"] == closed_port.removeprefix("http://")


def test_a_server_that_is_down_is_named_and_costs_nothing(engine, monkeypatch, closed_port):
    monkeypatch.setenv("TYPESAFE_BASE_URL", closed_port)
    pipeline = load(spec(), max_cost=1)
    with pytest.raises(EngineError, match=f"at {closed_port} is not answering: no connection"):
        judge(pipeline, body="x")
    assert pipeline.budget.spent == 0


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [
        ("TYPESAFE_BASE_URL", "{url}/v1", "must stop before /v1"),
        ("TYPESAFE_BASE_URL", "localhost:80", "Set TYPESAFE_BASE_URL to"),
        ("TYPESAFE_API_KEY", "two\nlines", "Paste it again"),
        ("HUNCH_MAX_COST", "$5", "HUNCH_MAX_COST must be a plain number"),
        ("HUNCH_CONCURRENCY", "0", "HUNCH_CONCURRENCY must be a plain number, at least 1"),
    ],
)
def test_a_bad_setting_is_named(engine, monkeypatch, variable, value, message):
    monkeypatch.setenv(variable, value.format(url=engine.url))
    with pytest.raises(HunchError, match=message):
        judge(load(spec()), body="x")
    assert engine.calls == []


@pytest.mark.parametrize(
    ("asked", "served", "same"),
    [
        ("typesafe/jev-1.14", "jev-1.14.0", True),
        ("gpt-4o-mini", "gpt-4o-mini-2024-07-18", True),
        ("qwen3", "qwen3:latest", True),
        ("meta/llama:free", "meta/llama", True),
        ("jev-1.1", "jev-1.14", False),
        ("jev-1.14.0", "jev-1.14.1", False),
        ("gpt-5", "gpt-5.4", False),
        ("gpt-4o", "gpt-4o-mini", False),
        ("qwen3:4b", "qwen3:8b", False),
    ],
)
def test_a_server_may_spell_the_model_more_fully_but_not_swap_it(asked, served, same):
    assert same_model(asked, served) is same


def test_a_tie_goes_to_the_servers_pick_also_once_stored(con, engine):
    engine.fault = lambda _, reply: reply["answers"]["team"].update(choice="tech")
    tied, team = "pick=billing@0.45 pick=tech@0.45", spec(questions={"team": TEAM | {"act": 0.45}})
    expected = {"label": "tech", "p": 0.45, "route": "act"}
    pipeline = load(team)
    assert judge(pipeline, body=tied)["team"].items() >= expected.items()
    pipeline.store.writer.checkpoint()
    register(con, team)
    assert con.execute("select t(?).team", [tied]).fetchall()[0][0].items() >= expected.items()
    assert len(engine.calls) == 1


def test_a_server_that_takes_only_text_descriptions_is_adapted_to_once(engine):
    def as_ollama(call, _reply):
        if not all(isinstance(each, str | None) for each in call.body["questions"]["q"]["criteria"].values()):
            said = 'question "q": choice criteria must map option keys to descriptions or null'
            return web.json_response({"error": said}, status=400)
        return None

    engine.fault = as_ollama
    question = {"type": "choice", "instructions": "Which?", "criteria": {"a": {"like": ["é"]}, "b": None}}
    pipeline = load(spec(model="systemone:nimble", questions={"q": question}))
    assert [judge(pipeline, body=f"pick={each}")["q"]["label"] for each in "ab"] == ["a", "b"]
    assert [call.status for call in engine.calls] == [400, 200, 200]
    assert engine.calls[1].body["questions"]["q"]["criteria"] == {"a": '{"like": ["é"]}', "b": None}
