"""The four decision APIs. tests/agents/test_decision_apis.py shows that their servers are faithful."""

import pytest
from aiohttp import web

from hunch_duckdb import judge, load, register
from hunch_duckdb.errors import BudgetError, EngineError, RowError, SpecError
from tests.decision_servers import MODELS, DecisionServers, require
from tests.loopback import KEY
from tests.specs import TEAM, THREE, URGENT, as_in_sql, judge_rows, spec

each_api = pytest.mark.parametrize("api", MODELS)
DOLLARS_A_MILLION = {"openai": 0.1, "openrouter": 0.042, "google": 0.1, "cloudflare": 0.038}
KEYS = {"google": "GEMINI_API_KEY", "cloudflare": "CLOUDFLARE_API_TOKEN"}


@pytest.fixture
def server(monkeypatch):
    with DecisionServers() as server:
        yield server.point_at(monkeypatch)


def spent(pipeline):
    return sum(pipeline.store.ledger()["dollars"].to_pylist())


@each_api
def test_answers_are_read_priced_and_then_need_no_key(api, server, monkeypatch):
    odd = {
        "type": "multi",
        "instructions": {"ask": "About?"},
        "criteria": {"top up": {"like": ["a"]}, "é": None},
    }
    written = spec(model=MODELS[api], state=["subject", "body"], questions=THREE | {"odd": odd})
    row = {"subject": "Hi", "body": "p=0.93 pick=tech@0.8 pick=2@0.7 "}
    answers = judge(pipeline := load(written), **row)
    assert [(each["label"], each["p"]) for each in answers.values()][:2] == [("yes", 0.93), ("tech", 0.8)]
    assert answers["odd__top up"]["p"] == 0.93
    assert answers["anger"]["label"].startswith(("1:", "2:"))
    assert spent(pipeline) == pytest.approx(server.calls[0].tokens * DOLLARS_A_MILLION[api] / 1e6)
    monkeypatch.delenv(KEYS.get(api, f"{api.upper()}_API_KEY"))
    monkeypatch.delenv("CLOUDFLARE_ACCOUNT_ID")
    assert as_in_sql(judge(load(written, max_cost=0), **row)) == as_in_sql(answers)


@each_api
def test_the_cap_holds_at_a_price_set_by_hand(api, server, con, monkeypatch):
    monkeypatch.setenv(f"HUNCH_{api.upper()}_DECISIONS_PRICE", "10")
    server.fault = lambda _, reply: reply.get("usage", {}).pop("cost", None) and None
    register(con, spec(model=MODELS[api]), max_cost=0.02)
    with pytest.raises(Exception, match="max_cost"):
        judge_rows(con, 30)
    assert 0.01 < sum(call.tokens for call in server.calls) * 10e-6 <= 0.02


@each_api
def test_a_bad_key_stops_everything_at_once(api, server, monkeypatch):
    monkeypatch.setenv(variable := KEYS.get(api, f"{api.upper()}_API_KEY"), "wrong")
    with pytest.raises(EngineError, match=variable):
        judge(spec(model=MODELS[api]), body="a")
    assert len(server.calls) == 1


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda answers: answers.__setitem__(1, {"type": "refusal", "name": "team"}), "refusal"),
        (lambda answers: answers.append(answers[1]), "answers this question twice"),
        (lambda answers: answers[1]["probabilities"].append({"value": "tech"}), "an option twice"),
        (lambda answers: answers[1].update(probabilities=7), "no probabilities"),
        (lambda answers: answers.__setitem__(1, "text"), "no answer"),
    ],
)
def test_one_bad_answer_from_openai_leaves_the_others(server, change, reason):
    server.fault = lambda _, reply: change(reply["answers"])
    with pytest.raises(RowError, match=reason):
        judge(spec(model=MODELS["openai"], questions={"urgent": URGENT, "team": TEAM}), body="p=0.9")
    assert judge(load(spec(model=MODELS["openai"]), max_cost=0), body="p=0.9")["urgent"]["p"] == 0.9


@pytest.mark.parametrize("api", ["openrouter", "cloudflare"])
def test_the_reason_for_a_refusal_is_given_without_the_row(api, server):
    said = "Flagged as unsafe: my private words about the invoice"
    body = {
        "openrouter": {"error": {"message": "Provider returned error", "metadata": {"raw": said}}},
        "cloudflare": {"result": None, "errors": [{"code": 5006, "message": said}]},
    }
    server.fault = lambda *_: web.json_response(body[api], status=400)
    with pytest.raises(RowError, match=r"HTTP 400: .*Flagged as unsafe") as raised:
        judge(spec(model=MODELS[api]), body="my private words about the invoice")
    assert "private" not in str(raised.value).partition("HTTP 400")[2]


def test_a_server_that_cannot_turn_caching_off_is_paid_for_its_cache_writes(server):
    server.fault = lambda call, _: require(
        "prompt_cache_options" not in call.body,
        "Extra inputs are not permitted, field: 'prompt_cache_options'",
    )
    pipeline = load(spec(model=MODELS["openai"]))
    for word in ("one ", "two "):
        judge(pipeline, body=word * 2000)
    assert [call.status for call in server.calls] == [400, 200, 200]
    assert spent(pipeline) == pytest.approx(sum(call.tokens for call in server.calls[1:]) * 0.125e-6)


@pytest.mark.parametrize(("api", "sizes"), [("openai", [1, 200]), ("cloudflare", [9, 64, 64, 64])])
def test_questions_are_split_at_the_limit(api, sizes, server):
    many = {f"q{n}": URGENT | {"instructions": f"Is it {n}?"} for n in range(201)}
    assert len(judge(spec(model=MODELS[api], questions=many), body="a")) == 201
    assert sorted(len(call.body["questions"]) for call in server.calls) == sizes


def test_googles_key_goes_only_in_its_header_and_either_variable_gives_it(server, monkeypatch):
    monkeypatch.setenv("GEMINI_API_KEY", "older")
    monkeypatch.setenv("GOOGLE_API_KEY", KEY)
    judge(spec(model=MODELS["google"]), body="a")
    assert "authorization" not in server.calls[0].headers


def test_cloudflare_needs_an_account_and_a_whole_model_id(server, monkeypatch):
    for name in ("clef", "@cf/../tokens", "@cf/clef?x=1"):
        with pytest.raises(SpecError, match="whole ID"):
            load(spec(model=f"cloudflare-decisions:{name}"))
    monkeypatch.delenv("CLOUDFLARE_ACCOUNT_ID")
    with pytest.raises(EngineError, match="Set CLOUDFLARE_ACCOUNT_ID"):
        judge(spec(model=MODELS["cloudflare"]), body="a")
    assert not server.calls


def test_a_row_that_clef_would_cut_is_never_answered(server):
    with pytest.raises(RowError, match="reads 24,576"):
        judge(spec(model=MODELS["cloudflare"]), body="word " * 40_000)
    assert not server.calls
    server.fault = lambda _, reply: reply["result"]["usage"].update(input_tokens=24_576)
    with pytest.raises(RowError, match="may have been cut"):
        judge(spec(model=MODELS["cloudflare"]), body="word " * 25_000)


def test_a_model_with_no_price_is_refused_under_a_cap(server):
    with pytest.raises(BudgetError, match="HUNCH_GOOGLE_DECISIONS_PRICE"):
        judge(load(spec(model="google-decisions:unlisted-9"), max_cost=1), body="a")
