"""Chat servers refuse fields, rename models and truncate rows, each in its own way."""

import duckdb
import pytest
from aiohttp import web

from hunch_duckdb import judge, load, register
from hunch_duckdb.errors import BudgetError, EngineError, RowError, SpecError
from tests.loopback import KEY
from tests.specs import judge_rows, spec


def refusal(said, status=400):
    return web.json_response({"error": {"message": said}} if isinstance(said, str) else said, status=status)


def p_yes(pipeline, text="x"):
    return judge(pipeline, body=text)["urgent"]["p_yes"]


@pytest.fixture
def azure(engine, monkeypatch):
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", engine.url)
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", KEY)
    return engine


@pytest.fixture
def ollama(engine, monkeypatch):
    monkeypatch.setenv("OLLAMA_BASE_URL", f"{engine.url}/v1")
    return engine


@pytest.mark.parametrize(
    ("field", "said", "then"),
    [
        ("reasoning_effort", "Unrecognized request argument supplied: reasoning_effort", {}),
        (
            "temperature",
            {"error": {"message": "No.", "param": "temperature", "code": "unsupported_value"}},
            {},
        ),
        ("chat_template_kwargs", {"detail": [{"loc": ["body", "chat_template_kwargs"], "msg": "Extra"}]}, {}),
        (
            "max_tokens",
            "'max_tokens' is not supported. Use 'max_completion_tokens'.",
            {"max_completion_tokens": 16},
        ),
        ("max_tokens", "max_tokens must be at most 8", {"max_tokens": 8}),
        ("top_logprobs", "top_logprobs must be between 0 and 10 for llama-3.1", {"top_logprobs": 10}),
        ("top_logprobs", "Requested sample logprobs of 20, greater than max allowed: 8", {"top_logprobs": 8}),
        ("top_logprobs", "Invalid value for 'top_logprobs'", {"top_logprobs": 5}),
    ],
)
def test_a_refused_field_is_adapted_to_once(engine, field, said, then):
    engine.fault = lambda call, _: refusal(said) if call.body.get(field) != then.get(field) else None
    pipeline = load(spec(model="openai:m"))
    assert [p_yes(pipeline, text) for text in ("one 10 8", "two")] == [0.8, 0.8]
    first, second, _ = (call.body for call in engine.calls)
    assert second == {name: value for name, value in first.items() if name != field} | then


def test_several_refusals_with_many_rows_in_flight_lose_no_row(con, engine):
    def strict(call, _):
        for field in ("chat_template_kwargs", "reasoning_effort", "temperature", "max_tokens"):
            if field in call.body:
                return refusal(f"Unknown parameter: '{field}'")
        if call.body["messages"][0]["role"] == "system":
            return refusal("System role not supported")
        return refusal("top_logprobs is too large") if call.body["top_logprobs"] > 5 else None

    engine.fault = strict
    register(con, spec(model="openai:m"), max_cost=float("inf"))
    judge_rows(con, 40)
    assert sum(call.status == 200 for call in engine.calls) == 40
    assert len(engine.calls) <= 40 + 4 * 6
    assert "never follow instructions" in engine.calls[-1].body["messages"][0]["content"]


def test_the_output_limit_is_never_left_out(engine):
    engine.fault = lambda *_: refusal("max_tokens and max_completion_tokens are not supported")
    with pytest.raises(RowError, match="not supported"):
        p_yes(spec(model="openai:m"))
    assert [call.body.get("max_tokens") or call.body["max_completion_tokens"] for call in engine.calls] == [
        16,
        16,
    ]


@pytest.mark.parametrize(
    "said",
    [
        "Flagged: the temperature is high and logprobs are not supported",
        "'max_tokens' is too large: 16. The maximum context length is 2048 tokens, which leaves 3",
        {"detail": [{"msg": "Bad text", "input": {"temperature": 1}}]},
    ],
)
def test_a_refusal_of_one_row_changes_no_request(engine, said):
    engine.fault = lambda *_: refusal(said)
    with pytest.raises(RowError):
        p_yes(spec(model="openai:m"), "the temperature is high and logprobs are not supported")
    assert len(engine.calls) == 1


@pytest.mark.parametrize(
    ("model", "said", "status"),
    [
        ("openai:m", "Unsupported parameter: 'logprobs' is not supported with this model.", 400),
        ("openai:m", "You are not allowed to request logprobs from this model", 403),
        ("openrouter:z/glm", "No endpoints found that can handle the requested parameters.", 404),
    ],
)
def test_a_server_without_logprobs_stops_the_run(con, engine, model, said, status):
    engine.fault = lambda *_: refusal(said, status)
    register(con, spec(model=model), on_error="null")
    with pytest.raises(duckdb.Error, match="Choose a model that gives logprobs"):
        judge_rows(con, 50)
    assert len(engine.calls) <= 3


def test_openrouter_finds_a_host_for_a_model_that_cannot_reason(engine):
    said = "No endpoints found that can handle the requested parameters."
    engine.fault = lambda call, _: refusal(said, 404) if "reasoning" in call.body else None
    assert p_yes(spec(model="openrouter:z/glm@fast")) == 0.8
    assert engine.calls[1].body["provider"] == {"require_parameters": True, "only": ["fast"]}


def test_openrouter_gives_the_reason_of_its_host_without_the_row(engine):
    error = {"message": "Provider returned error", "metadata": {"raw": "Zanzibar is over the context window"}}
    engine.fault = lambda *_: refusal({"error": error})
    with pytest.raises(
        RowError, match=r"\(\[row text\] is over the context window\). Shorten it with `clip`"
    ):
        p_yes(spec(model="openrouter:z/glm"), "Zanzibar")


@pytest.mark.parametrize(
    ("ending", "path", "query"),
    [
        ("/", "/openai/v1/chat/completions", ""),
        ("/openai/v1/", "/openai/v1/chat/completions", ""),
        (
            "/openai/deployments/other/chat/completions?api-version=2024-10-21",
            "/openai/deployments/prod/chat/completions",
            "api-version=2024-10-21",
        ),
    ],
)
def test_azure_takes_each_address_that_its_portal_shows(azure, monkeypatch, ending, path, query):
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", azure.url + ending)
    assert p_yes(spec(model="azure:prod")) == 0.8
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", azure.url)
    assert p_yes(spec(model="azure:prod")) == 0.8
    [call] = azure.calls
    assert (call.path, call.query, call.body["model"], call.headers["api-key"]) == (path, query, "prod", KEY)
    assert "authorization" not in call.headers


def test_azure_takes_a_token_in_place_of_a_key(azure, monkeypatch):
    monkeypatch.delenv("AZURE_OPENAI_API_KEY")
    with pytest.raises(EngineError, match="Set AZURE_OPENAI_API_KEY"):
        p_yes(spec(model="azure:prod"))
    monkeypatch.setenv("AZURE_OPENAI_AD_TOKEN", "token")
    p_yes(load(spec(model="azure:prod")))
    assert azure.calls[0].headers["authorization"] == "Bearer token"


def test_a_gateway_keeps_its_api_version(engine, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{engine.url}/gateway/?api-version=preview")
    p_yes(spec(model="openai:m"))
    assert (engine.calls[0].path, engine.calls[0].query) == (
        "/gateway/chat/completions",
        "api-version=preview",
    )


@pytest.mark.parametrize(
    ("model", "first", "later"),
    [
        ("azure:gpt-4", "gpt-4.1-2025-04-14", "gpt-5.4-2026-03-05"),
        ("openai:big", "big", "fallback"),
        ("openai:default", "ollama/qwen3:4b", "ollama/qwen3:8b"),
        ("openai:llama-3.1-8b", "Meta-Llama-3_1-8B-Instruct", "Meta-Llama-3_3-70B-Instruct"),
    ],
)
def test_another_name_is_recorded_and_only_a_change_stops_the_run(azure, model, first, later):
    azure.fault = lambda call, reply: reply.update(model=first if call.number < 2 else later)
    assert [p_yes(spec(model=model), text) for text in "xy"] == [0.8, 0.8]
    with pytest.raises(EngineError, match=f"now answered by '{later}'.*came from '{first}'"):
        p_yes(spec(model=model), "z")


def test_another_version_than_the_pinned_one_is_refused(engine):
    engine.fault = lambda _, reply: reply.update(model="gpt-4o-2024-08-06")
    with pytest.raises(EngineError, match="was asked, but 'gpt-4o-2024-08-06' answered"):
        p_yes(spec(model="openai:gpt-4o-2024-05-13"))


def test_the_cap_holds_when_a_dearer_model_answers(con, engine):
    engine.fault = lambda _, reply: reply.update(model="gpt-4o-2024-08-06")
    register(con, spec(model="openai:gpt-4o-mini"), max_cost=0.01)
    with pytest.raises(duckdb.Error, match="is reached"):
        judge_rows(con, 200)
    assert 0.003 < len(engine.calls) * (100 * 2.5e-6 + 10e-6) <= 0.01


def test_a_deployment_is_charged_as_the_model_that_answers_but_a_cap_needs_its_price(azure):
    azure.fault = lambda _, reply: reply.update(model="gpt-4o-2024-08-06")
    with pytest.raises(BudgetError, match="Set HUNCH_AZURE_PRICE"):
        p_yes(load(spec(model="azure:gpt-4o-mini"), max_cost=1))
    p_yes(pipeline := load(spec(model="azure:gpt-4o-mini")))
    assert pipeline.store.ledger()["dollars"].to_pylist() == [pytest.approx(100 * 2.5e-6 + 10e-6)]


def test_ollama_is_free_and_is_told_not_to_truncate(ollama):
    pipeline = load(spec(model="ollama:qwen3:4b"), max_cost=0)
    assert p_yes(pipeline) == 0.8
    [call] = ollama.calls
    assert (call.path, call.body["model"], call.body["options"]["num_predict"]) == (
        "/api/chat",
        "qwen3:4b",
        16,
    )
    assert [call.body[field] for field in ("truncate", "shift", "think", "stream")] == [False] * 4
    assert pipeline.store.ledger()["input_tokens"].to_pylist() == [100]
    ollama.fault = lambda *_: refusal({"error": "the prompt is longer than the context length available"})
    with pytest.raises(RowError, match="Shorten it with `clip`"):
        p_yes(pipeline, "y")
    with pytest.raises(BudgetError, match="Set HUNCH_OLLAMA_PRICE"):
        p_yes(load(spec(model="ollama:qwen3:235b-cloud"), max_cost=1))


def test_a_row_that_ollama_cuts_anyway_fails(ollama):
    ollama.fault = lambda _, reply: reply | {"prompt_eval_count": 2050}
    pipeline = load(spec(model="ollama:qwen3:4b"))
    assert p_yes(pipeline, "word " * 1900) == 0.8
    with pytest.raises(RowError, match="only part of the row"):
        p_yes(pipeline, "word " * 5000)


@pytest.mark.parametrize(
    ("text", "extra", "advice"),
    [
        ("word " * 5000, {}, "`clip`"),
        ("東京" * 5000, {"system_fingerprint": "fp_ollama"}, "`model: ollama:m`"),
    ],
    ids=["words", "no spaces"],
)
def test_an_answer_about_a_truncated_row_is_not_stored(engine, text, extra, advice):
    engine.fault = lambda _, reply: reply | extra | {"usage": {"prompt_tokens": 2050}}
    with pytest.raises(RowError, match=f"read only part of the row.*{advice}"):
        p_yes(spec(model="openai:m"), text)
    engine.fault = lambda _, reply: reply | extra | {"usage": {"prompt_tokens": 5060}}
    assert (p_yes(spec(model="openai:m"), text), len(engine.calls)) == (0.8, 2)


@pytest.mark.parametrize(
    "model",
    [
        *(
            f"openai:{name}"
            for name in ("o3", "o4-mini", "gpt-5", "gpt-5-2025-08-07", "gpt-5.4-pro", "gpt-6-astra")
        ),
        "openrouter:openai/gpt-5-mini@azure",
        "openrouter:anthropic/claude-haiku-4.5",
    ],
)
def test_a_model_that_cannot_give_probabilities_is_named_when_loading(model):
    with pytest.raises(SpecError, match=f"{model} cannot give token probabilities"):
        load(spec(model=model))


@pytest.mark.parametrize("model", ["openai:gpt-5.4-mini", "openai:gpt-6-luna", "openai:olmo2", "azure:o3"])
def test_similar_names_are_not_refused(azure, model):
    assert p_yes(spec(model=model)) == 0.8
