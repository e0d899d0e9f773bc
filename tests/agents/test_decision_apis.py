"""Pydantic AI's own clients accept each loopback server, and send it the questions that a spec sends."""

from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field
from pydantic_ai import Agent, BoolCriteria
from pydantic_ai.models import infer_model

from hunch_duckdb import judge, load, spec_from_agent, to_model
from tests.decision_servers import ACCOUNT, MODELS, DecisionServers, text_of
from tests.loopback import KEY
from tests.specs import as_in_sql


class Sender(BaseModel):
    is_new: bool


class Ticket(BaseModel):
    """Sort a support ticket."""

    urgent: Annotated[bool, BoolCriteria(true="Today", false="It can wait")] = Field(description="Urgent?")
    team: Literal["billing", "tech"] = Field(description="Which team?")
    topics: list[Literal["top up", "café"]] = Field(description="What is it about?")
    anger: (
        Annotated[Literal[0], Field(description="Calm")] | Annotated[Literal[1], Field(description="Furious")]
    ) = Field(description="How angry?", ge=0, le=1)
    sender: Sender


@pytest.fixture
def server(monkeypatch):
    with DecisionServers() as server:
        yield server.point_at(monkeypatch)


def their_model(api, url):
    if api == "openai":
        from pydantic_ai.providers.openai import OpenAIProvider as Provider

        base_url = f"{url}/v1"
    elif api == "openrouter":
        from pydantic_ai.providers.openrouter import OpenRouterProvider as Provider

        base_url = f"{url}/api/v1"
    elif api == "google":
        from pydantic_ai.providers.google import GoogleProvider as Provider

        base_url = url
    else:
        from pydantic_ai.providers.cloudflare import CloudflareProvider as Provider

        base_url = f"{url}/client/v4/accounts/{ACCOUNT}"
    model = infer_model(MODELS[api], lambda _: Provider(api_key=KEY, base_url=base_url))
    assert model.base_url.startswith(url)
    return model


def without_names(call):
    questions = call.body["questions"]
    listed = questions.values() if isinstance(questions, dict) else questions
    return call.path, call.body["model"], text_of(call.body), [each | {"name": None} for each in listed]


@pytest.mark.filterwarnings("ignore:An output field is scored as a rubric")
@pytest.mark.parametrize("api", MODELS)
def test_an_agent_its_spec_and_its_traces_agree(api, server, traced, hunch, tmp_path):
    agent = traced(Agent(their_model(api, server.url), output_type=Ticket, instructions="We are a bank."))
    output = agent.run_sync("Ça ne marche pas").output
    spec = spec_from_agent(agent, state="t")
    assert spec["model"] == MODELS[api]
    assert {each["type"] for each in spec["questions"].values()} == {"noul", "choice", "score"}
    by_name = Agent(MODELS[api], output_type=Ticket, instructions="We are a bank.", defer_model_check=True)
    assert spec_from_agent(by_name, state="t") == spec

    asked = judge(load(spec, store=tmp_path / "other.duckdb"), t="Ça ne marche pas")
    theirs, ours = server.calls
    assert without_names(ours) == without_names(theirs)
    assert to_model(Ticket, asked) == output

    hunch("store", "import", "traces/week.jsonl")
    assert as_in_sql(judge(load(spec, max_cost=0), t="Ça ne marche pas")) == as_in_sql(asked)
    assert len(server.calls) == 2


@pytest.mark.parametrize("api", ["openrouter", "google", "cloudflare"])
def test_a_bare_choice_gets_the_instructions_that_the_api_requires(api):
    agent = Agent(MODELS[api], output_type=Literal["a", "b"], defer_model_check=True)
    assert spec_from_agent(agent, state="t")["questions"]["response"]["instructions"]
