from enum import IntEnum
from typing import Literal

import pytest
from pydantic import BaseModel, ConfigDict, Field

from hunch_duckdb import HunchError, judge_model, register, spec_from_model, spec_yaml, to_model
from tests.agents.outputs import OUTPUTS, DescribedTeam, Guard, Team, holding
from tests.loopback import MODEL


class Anger(IntEnum):
    VERY_ANGRY = 5
    CALM = 1


class SupportTicket(BaseModel):
    model_config = ConfigDict(strict=True)

    urgent: bool = Field(description="Is it urgent?", json_schema_extra={"hunch": {"act": 0.9, "gold": "g"}})
    team: Team = Field(description="Which team?", json_schema_extra={"options": {"tech": "Faults"}})
    product: Literal["card", "loan"] | None = Field(description="Which product?")
    topics: list[Literal["refund", "v1.0"]] = Field(description="Which topics?")
    anger: Anger = Field(description="How angry?", json_schema_extra={"options": {1: "At ease"}})


TEXT = "p=0.8 pick=tech pick=none_of_these pick=1"
TICKET = SupportTicket(
    urgent=True, team=Team.TECH, product=None, topics=["refund", "v1.0"], anger=Anger.VERY_ANGRY
)


def test_each_field_is_a_question_of_its_type():
    assert spec_from_model(SupportTicket, state=["subject", "body"], source="rows.csv") == {
        "judgment": "support_ticket",
        "model": "local:google/flan-t5-base",
        "key": "id",
        "state": ["subject", "body"],
        "source": "rows.csv",
        "questions": {
            "urgent": {"type": "noul", "instructions": "Is it urgent?", "act": 0.9, "gold": "g"},
            "team": {
                "type": "choice",
                "instructions": "Which team?",
                "criteria": {"billing": None, "tech": "Faults"},
            },
            "product": {
                "type": "choice",
                "instructions": "Which product?",
                "criteria": {"card": None, "loan": None},
                "none": "None of these.",
            },
            "topics": {
                "type": "multi",
                "instructions": "Which topics?",
                "criteria": {"refund": None, "v1.0": None},
            },
            "anger": {"type": "score", "instructions": "How angry?", "criteria": ["At ease", "VERY ANGRY"]},
        },
    }


def test_descriptions_in_the_type_are_used():
    def criteria(output):
        return next(iter(spec_from_model(output, state="t")["questions"].values()))["criteria"]

    assert criteria(Guard) == {"true": "It cannot be undone.", "false": "It only reads."}
    assert criteria(holding(DescribedTeam)) == {"billing": "Money.", "tech": "Faults."}
    assert criteria(OUTPUTS["int enum from one"]) == ["Low.", "High."]


def test_a_row_comes_back_as_the_class_from_python_and_from_sql(engine, con, tmp_path):
    spec = spec_from_model(SupportTicket, state=["base"], model=MODEL)
    (tmp_path / "ticket.yml").write_text(spec_yaml(spec))
    assert judge_model(SupportTicket, spec, row={"base": TEXT}) == TICKET
    assert judge_model(SupportTicket, "ticket.yml", base=tmp_path, row={"base": TEXT}) == TICKET
    [(answers,)] = con.execute(f"select {register(con, spec)}(?)", [TEXT]).fetchall()
    assert to_model(SupportTicket, answers) == TICKET
    assert len(engine.calls) == 1


def test_the_embedded_model_fills_a_class():
    class Message(BaseModel):
        about: Literal["weather", "football"] = Field(description="What is the message about?")

    spec = spec_from_model(Message, state="text")
    assert judge_model(Message, spec, text="Heavy rain and wind tomorrow.") == Message(about="weather")


def test_every_type_that_an_agent_can_ask_makes_a_spec_too(engine):
    for name, output in OUTPUTS.items():
        value = judge_model(
            output, spec_from_model(output, state="t", model=MODEL, description="Is it?"), t="p=0.9"
        )
        assert isinstance(value, output if isinstance(output, type) else (str, list)), name


class Tree(BaseModel):
    child: "Tree"


@pytest.mark.parametrize(
    "annotation",
    [str, int, float, bool | None, Anger | None, list[str], dict[str, bool], Guard | None, list[Guard], Tree],
    ids=str,
)
def test_an_unsupported_field_is_named(annotation):
    with pytest.raises(HunchError, match=r"no question can fill: summary.*Use bool"):
        spec_from_model(holding(annotation, "summary"), state="t")


def test_describing_an_option_that_is_not_there_is_refused():
    with pytest.raises(HunchError, match=r"answer has no option 'teck'.*'tech'"):
        spec_from_model(holding(Team, json_schema_extra={"options": {"teck": "Faults"}}), state="t")


@pytest.mark.parametrize(
    ("annotation", "answers", "reason"),
    [
        (Team, None, "not asked"),
        (Team, {"answers": {"label": "tech"}}, "no question 'answer'"),
        (Team, {"answer": {"label": None, "error": "refused"}}, "no label"),
        (Team, {"answer": {"label": "sales"}}, "cannot hold the answer 'sales'"),
        (Team, {"answer": {"label": "none_of_these"}}, "cannot hold"),
        (bool, {"answer": {"label": "tech"}}, "cannot hold"),
        (Anger, {"answer": {"label": "2:Furious"}}, "cannot hold"),
    ],
)
def test_answers_that_do_not_fit_never_become_a_value(annotation, answers, reason):
    with pytest.raises(HunchError, match=reason):
        to_model(holding(annotation), answers)


def test_a_class_nested_twice_asks_twice_and_takes_its_fields_settings(engine):
    class Party(BaseModel):
        angry: bool = Field(description="Is this person angry?")

    class Call(BaseModel):
        customer: Party = Field(description="The customer", json_schema_extra={"hunch": {"act": 0.9}})
        agent: Party

    spec = spec_from_model(Call, state="body", model=MODEL)
    assert [question.get("act") for question in spec["questions"].values()] == [0.9, None]
    judge_model(Call, spec, body="hello")
    sent = engine.calls[0].body["questions"].values()
    assert [question["instructions"]["context"] for question in sent] == [["The customer"], ["agent"]]


def test_a_bare_type_asks_its_description(engine):
    spec = spec_from_model(bool, description="Is it spam?", state="t", model=MODEL)
    assert judge_model(bool, spec, t="p=0.9") is True
    assert [each["instructions"] for each in engine.calls[0].body["questions"].values()] == ["Is it spam?"]
    with pytest.raises(HunchError, match="Add the question: description="):
        spec_from_model(bool, state="t")
