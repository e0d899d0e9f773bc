import pytest

from hunch_duckdb import judge, load
from hunch_duckdb.errors import EngineError, RowError
from tests.loopback import KEY, chat_reply, error
from tests.specs import ANGER, TEAM, THREE, URGENT, spec

MODEL = "openai:gpt-4o-mini"


def ask(engine, question, *positions):
    engine.fault = lambda call, _: chat_reply(call.body["model"], *positions)
    return judge(load(spec(model=MODEL, questions={"q": question})), body="x")["q"]


def test_variants_of_case_and_space_add_up(engine):
    assert ask(engine, URGENT, {" Yes": 0.5, "yes": 0.2, " No": 0.3})["p_yes"] == pytest.approx(0.7)


def test_options_are_letters_and_levels_are_digits(engine):
    team = ask(engine, TEAM, {"B": 0.6, "A": 0.15, "C": 0.05, "The": 0.2})
    assert (team["label"], team["p"]) == ("tech", pytest.approx(0.75))
    assert "A: billing: Money\nB: tech: Faults\nC: sales\n" in engine.calls[0].body["messages"][1]["content"]
    anger = ask(engine, ANGER, {"2": 0.7, "1": 0.2, "0": 0.1})
    assert (anger["label"], anger["score"]) == ("2:Furious", pytest.approx(1.6))


def test_an_unlisted_answer_is_small_but_not_impossible(engine):
    assert 0.97 < ask(engine, URGENT, {"Yes": 0.97, "Sure": 0.02})["p_yes"] < 0.995


def test_formatting_before_the_answer_is_skipped_but_prose_is_not(engine):
    with pytest.raises(RowError, match="no more than half"):
        ask(engine, TEAM, {"It": 0.9, "B": 0.1}, {" a": 0.99})
    assert ask(engine, TEAM, {"**": 0.9, "B": 0.1}, {"C": 0.99})["label"] == "sales"


def test_no_token_probabilities_is_an_error_not_certainty(engine):
    engine.fault = lambda _, reply: reply["choices"][0].update(logprobs=None)
    with pytest.raises(EngineError, match="without token probabilities"):
        judge(load(spec(model=MODEL)), body="x")


@pytest.mark.parametrize(
    ("model", "settings"),
    [
        (MODEL, {"max_completion_tokens": 16}),
        ("openai:gpt-5.4", {"max_completion_tokens": 16, "reasoning_effort": "none", "top_logprobs": 5}),
        (
            "openai:gpt-5.6",
            {
                "max_completion_tokens": 16,
                "reasoning_effort": "none",
                "top_logprobs": 5,
                "prompt_cache_options": {"mode": "explicit"},
            },
        ),
        ("deepseek:deepseek-flash", {"max_tokens": 16, "thinking": {"type": "disabled"}}),
        (
            "openrouter:qwen/qwen3-8b",
            {
                "max_tokens": 16,
                "provider": {"require_parameters": True},
                "reasoning": {"effort": "none"},
                "plugins": [{"id": "context-compression", "enabled": False}],
            },
        ),
        (
            "openai:qwen3:4b",
            {
                "max_tokens": 16,
                "reasoning_effort": "none",
                "chat_template_kwargs": {"enable_thinking": False},
            },
        ),
    ],
)
def test_each_provider_is_asked_in_its_own_dialect(engine, model, settings):
    judge(load(spec(model=model)), body="x")
    [call] = engine.calls
    call.body.pop("messages")
    assert (
        call.body
        == {"model": model.split(":", 1)[1], "temperature": 1, "logprobs": True, "top_logprobs": 20}
        | settings
    )
    assert (call.path, call.headers["authorization"]) == ("/v1/chat/completions", f"Bearer {KEY}")


def test_each_question_is_a_request_charged_at_the_list_price_or_the_reported_cost(engine):
    engine.fault = lambda call, _: chat_reply(
        call.body["model"], {"Yes": 0.33, "A": 0.33, "0": 0.33, "B": 0.01}
    )
    pipeline = load(spec(model=MODEL, questions=THREE), max_cost=1)
    with pytest.raises(RowError):
        judge(pipeline, body="x")
    assert pipeline.budget.spent == pytest.approx(3 * (100 * 0.15e-6 + 0.6e-6))
    engine.fault = lambda _, reply: reply["usage"].update(
        cost=1e-6, is_byok=True, cost_details={"upstream_inference_cost": 2e-6}
    )
    judge(routed := load(spec(model="openrouter:openai/gpt-4o-mini"), max_cost=1), body="x")
    assert routed.budget.spent == pytest.approx(3e-6)


def test_openrouter_may_be_pinned_to_a_host_and_reasons_as_little_as_it_must(engine):
    def insist(call, _):
        return error(400, "Reasoning is mandatory") if call.body["reasoning"]["effort"] == "none" else None

    engine.fault = insist
    assert judge(load(spec(model="openrouter:z/glm@fast")), body="x")["urgent"]["label"] == "yes"
    sent = engine.calls[1].body
    assert (sent["model"], sent["provider"]["only"], sent["reasoning"]) == (
        "z/glm",
        ["fast"],
        {"effort": "minimal"},
    )


def reasoned(engine, tokens, finish_reason="stop", **message):
    """Ask TEAM of a model that is all but sure of each token."""

    def reply(call, _):
        body = chat_reply(call.body["model"], *({token: 0.99} for token in tokens))
        body["choices"][0].update(message={"content": "".join(tokens)} | message, finish_reason=finish_reason)
        return body

    engine.fault = reply
    return judge(spec(model=MODEL, questions={"q": TEAM}), body="x")["q"]["label"]


THOUGHT = ["A", " customer", " reports", " a", " fault", "."]


@pytest.mark.parametrize(
    ("tokens", "message"),
    [
        (["<think>", "\n", *THOUGHT, "</think>", "\n\n", "B"], {}),
        (["<", "think", ">", *THOUGHT, "</", "think", ">\n", "B", "<|im_end|>"], {"content": "B"}),
        ([*THOUGHT, "</think>", "B"], {}),
        (["<think>", "\n\n", "</think>", "\n\n", "B"], {}),
        (["[THINK]", *THOUGHT, "[/THINK]", "B"], {}),
        (
            ["<|channel|>", "analysis", "<|message|>", *THOUGHT, "<|channel|>", "final", "<|message|>", "B"],
            {},
        ),
        ([*THOUGHT, "\n", "B"], {"content": "B", "reasoning": "".join(THOUGHT)}),
        ([*THOUGHT, "ĠB", "<|end|>"], {"content": "B", "reasoning_content": "".join(THOUGHT)}),
        (["B"], {"reasoning_content": "".join(THOUGHT)}),
        (["", *THOUGHT, "", "B"], {"content": f"<think>{''.join(THOUGHT)}</think>B"}),
    ],
)
def test_the_answer_is_read_after_the_reasoning(engine, tokens, message):
    assert reasoned(engine, tokens, **message) == "tech"


@pytest.mark.parametrize(
    ("tokens", "message"),
    [
        (["<think>", *THOUGHT], {}),
        (THOUGHT, {}),
        (THOUGHT, {"content": None, "reasoning": "".join(THOUGHT)}),
        (THOUGHT, {"content": "B", "reasoning_content": "".join(THOUGHT)}),
        (["A", " billing", " matter", ",", " or"], {}),
        (["A", ")", " billing", ":", " no", ".", " B", ")", " tech"], {}),
        (["A", ",", " B", " or", " C", "?"], {}),
        (["B", " or", " C", "?"], {}),
        (["A", "**", " is", " wrong"], {}),
    ],
)
def test_reasoning_with_no_answer_after_it_is_refused(engine, tokens, message):
    with pytest.raises(RowError, match="reasoned or explained instead of answering"):
        reasoned(engine, tokens, "length", **message)


@pytest.mark.parametrize("rest", [[], ["."], [":", " billing"], [" billing"], ["\n", "Because"]])
def test_the_letter_a_is_still_an_answer(engine, rest):
    assert reasoned(engine, ["A", *rest]) == "billing"


def test_going_through_yes_and_no_is_refused_but_an_explanation_after_the_answer_is_not(engine):
    with pytest.raises(RowError, match="reasoned or explained"):
        ask(engine, URGENT, {"Yes": 0.99}, {" or": 0.9}, {" no": 0.9}, {"?": 0.9})
    assert ask(engine, URGENT, {"Yes": 0.99}, {",": 0.9}, {" no": 0.9}, {" doubt": 0.9})["label"] == "yes"
