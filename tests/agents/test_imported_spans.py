"""Imported spans are held to the same rules as live replies."""

from typing import Literal

from pydantic_ai import Agent

from hunch_duckdb import judge, load, spec_from_agent
from tests.loopback import MODEL


def test_a_tie_keeps_the_pick_that_the_agent_got(engine, traced, hunch):
    engine.fault = lambda _, reply: reply["answers"]["response"].update(choice="b")
    agent = traced(Agent(f"typesafe:{MODEL}", output_type=Literal["a", "b"], instructions="Which?"))
    prompt = "pick=a@0.5 pick=b@0.5"
    assert agent.run_sync(prompt).output == "b"
    hunch("store", "import", "traces/week.jsonl")
    [answer] = judge(load(spec_from_agent(agent, state="t"), max_cost=0), t=prompt).values()
    assert (answer["label"], answer["p"]) == ("b", 0.5)


def test_two_versions_are_not_mixed_under_the_name_that_was_asked(engine, traced, hunch):
    engine.fault = lambda call, reply: reply.update(model=f"jev-1.14.{call.number}")
    agent = traced(Agent("typesafe:jev-1.14", output_type=bool, instructions="Is it?"))
    agent.run_sync("one")
    agent.run_sync("two")
    report = " ".join(hunch("store", "import", "traces/week.jsonl").split())
    assert "Imported 3 new answers" in report
    assert "1 answer stored only for jev-1.14.1" in report
