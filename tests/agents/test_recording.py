import asyncio
import json
import subprocess
import sys
from typing import Literal

import pytest
from pydantic import BaseModel, Field
from pydantic_ai import Agent, RunContext, models
from pydantic_ai.models.fallback import FallbackModel

from hunch_duckdb import HunchError, judge, load, spec_from_agent, spec_yaml, to_model
from tests.agents.outputs import OUTPUTS, Guard, Nested, Plain, holding
from tests.loopback import MODEL

JEV = f"typesafe:{MODEL}"
PROMPTS = ['{"looks": "like JSON"}', " Ça ne marche pas\n", "pick=none pick=none_@0", "pick=none_"]


def guard(model=JEV, **options):
    return Agent(model, **{"output_type": Guard, "defer_model_check": True, **options})


def sent(call):
    """A request without its question names, which the model never sees. Options keep their order."""
    questions = call.body["questions"].values()
    return json.dumps([call.body["model"], call.state, [sorted(each.items()) for each in questions]])


@pytest.mark.filterwarnings("ignore:An output field is scored as a rubric")
@pytest.mark.parametrize("output", OUTPUTS.values(), ids=OUTPUTS)
def test_a_recorded_spec_sends_what_the_agent_sends_and_rebuilds_its_output(output, engine, tmp_path):
    agent = Agent(JEV, output_type=output, instructions="You sort messages.")
    path = tmp_path / "recorded.yml"
    path.write_text(spec_yaml(spec_from_agent(agent, state="text")), encoding="utf-8")
    assert not engine.calls
    for prompt in PROMPTS:
        theirs = agent.run_sync(prompt).output
        ours = to_model(output, judge(path, text=prompt))
        assert (ours, type(ours)) == (theirs, type(theirs))
        assert sent(engine.calls[-1]) == sent(engine.calls[-2])
    assert len(engine.calls) == 2 * len(PROMPTS)


def test_the_spec_is_named_after_the_output_and_needs_no_key():
    spec = spec_from_agent(guard(instructions="Guard."), state="command", source="commands.csv")
    assert list(spec) == ["judgment", "model", "key", "state", "questions", "source"]
    assert (spec["judgment"], spec["model"], spec["key"]) == ("guard", MODEL, "id")
    assert spec["questions"]["sends_out"] == {
        "type": "noul",
        "instructions": {
            "field": "sends_out",
            "question": "Does it send data away?",
            "goal": "Decide whether a person should see a command.",
            "background": "Guard.",
        },
    }


def test_settings_come_from_the_fields_and_from_keywords():
    output = holding(list[Literal["a", "b"]], json_schema_extra={"hunch": {"act": 0.9}})
    spec = spec_from_agent(
        guard(output_type=output),
        state="t",
        questions={"answer__b": {"gold": "b"}},
        key=None,
        redact=["home"],
    )
    assert [(each["act"], each.get("gold")) for each in spec["questions"].values()] == [
        (0.9, None),
        (0.9, "b"),
    ]
    assert "key" not in spec
    assert spec["redact"] == ["home"]


def test_nested_names_use_two_underscores():
    assert list(spec_from_agent(guard(output_type=Nested), state="t")["questions"]) == [
        "isUrgent",
        "route__team",
        "route__tags__refund",
        "route__tags__v1__0",
    ]


def test_it_works_inside_a_running_event_loop():
    async def record():
        return spec_from_agent(guard(), state="t")

    assert asyncio.run(record()) == spec_from_agent(guard(), state="t")


def test_nothing_is_sent_or_traced_under_an_override_a_fallback_or_a_ban(engine, traced, spans, monkeypatch):
    monkeypatch.setattr(models, "ALLOW_MODEL_REQUESTS", False)
    agent = traced(guard(FallbackModel(JEV, "typesafe:jev-1.13.0")))
    with agent.override(model=JEV, instructions="Overridden."):
        spec = spec_from_agent(agent, state="t")
    assert (spec["model"], spec["questions"]["destroys"]["instructions"]["background"]) == (
        MODEL,
        "Overridden.",
    )
    assert not engine.calls
    assert not spans.exists()
    assert models.ALLOW_MODEL_REQUESTS is False


def test_instructions_may_come_from_deps():
    def policy(context: RunContext[dict]):
        return context.deps["policy"]

    agent = guard(instructions=policy, deps_type=dict)
    spec = spec_from_agent(agent, state="t", deps={"policy": "Be strict."})
    assert spec["questions"]["destroys"]["instructions"]["background"] == "Be strict."
    with pytest.raises(HunchError, match="same deps"):
        spec_from_agent(agent, state="t")


def test_a_system_one_agent_keeps_the_instructions_that_its_server_requires(engine, monkeypatch):
    monkeypatch.setenv("SYSTEM_ONE_BASE_URL", engine.url)
    agent = Agent("system-one:laya-1", output_type=Literal["a", "b"])
    agent.run_sync("hello")
    judge(spec_from_agent(agent, state="t"), t="hello")
    assert sent(engine.calls[0]) == sent(engine.calls[1])


def test_another_threshold_is_pointed_out_and_can_be_matched(engine, caplog):
    agent = guard(model_settings={"decision_boolean_threshold": 0.8})
    answers = judge(spec_from_agent(agent, state="t"), t="p=0.7")
    assert "says yes from 0.8" in caplog.text
    assert (
        to_model(Guard, answers, threshold=0.8) == agent.run_sync("p=0.7").output != to_model(Guard, answers)
    )


def look_up(order: bool):
    """Look an order up."""
    raise AssertionError("recording ran a tool")


def echoing(context: RunContext):
    return f"The prompt has {len(context.prompt)} characters."


class Inner(BaseModel):
    b: bool


class Colliding(BaseModel):
    a: Inner
    a__b: bool = Field(description="Is it?")


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"output_type": [Guard, Plain]}, "route question first.*one output type"),
        ({"output_type": Guard | None}, "route question first"),
        ({"tools": [look_up]}, "route question first"),
        ({"system_prompt": "Be careful."}, "system_prompt.*in `instructions`"),
        ({"instructions": echoing}, "change with the prompt.*deps"),
        ({"output_type": holding(str, "summary")}, "'summary' is not supported"),
        ({"output_type": str}, "cannot put this agent"),
        ({"output_type": Literal["a", "b"]}, "without instructions"),
        ({"output_type": Colliding}, "both make the question 'a__b'"),
        ({"model": "typesafe:jev-latest"}, "alias that moves.*model="),
        ({"model": "openai:gpt-5"}, "openai:gpt-5.*model="),
        ({"model": None}, "none is set"),
        ({"model_settings": {"extra_body": {"seed": 1}}}, "extra_body"),
    ],
)
def test_an_agent_that_a_spec_cannot_match_is_refused(options, reason):
    with pytest.raises(HunchError, match=reason):
        spec_from_agent(guard(**options), state="t")


@pytest.mark.parametrize(
    ("keywords", "reason"),
    [
        ({"state": ["t"]}, "one column"),
        ({"questions": {"destroy": {"act": 0.9}}}, "Did you mean 'destroys'"),
        ({"questions": {"destroys": {"instructions": "Other?"}}}, "come from the field"),
        ({"test": {}}, "Did you mean 'tests'"),
    ],
)
def test_wrong_keywords_are_refused(keywords, reason):
    with pytest.raises(HunchError, match=reason):
        spec_from_agent(guard(), **{"state": "t", **keywords})


def test_a_moving_alias_can_be_pinned_in_the_spec():
    spec = spec_from_agent(guard("typesafe:jev-latest"), state="t", model="jev-1.13.0")
    assert load(spec).project.last.spec.model == "jev-1.13.0"


def test_only_recording_needs_pydantic_ai():
    script = """if True:
        import sys
        sys.modules["pydantic_ai"] = None
        import hunch_duckdb as hunch, hunch_duckdb.cli.store
        assert hunch.to_model(bool, {"response": {"label": "yes"}}) is True
        assert hunch.spec_from_model(bool, state="t", description="Is it spam?")["questions"]
        hunch.spec_from_agent(None, state="t")
    """
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "HunchError: Recording an agent needs Pydantic AI" in result.stderr
