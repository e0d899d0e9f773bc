"""`escalate` with a threshold of its own."""

import pyarrow as pa
import pytest

from hunch_duckdb import judge, load
from hunch_duckdb.errors import SpecError
from tests.loopback import MODEL
from tests.specs import TEAM, URGENT, spec

SECOND = "jev-1.16.0"


def escalating(question, **settings):
    return question | {"escalate": {"model": SECOND, **settings}}


def asked_of_second(engine):
    return [list(call.body["questions"]) for call in engine.calls if call.body["model"] == SECOND]


def test_below_decides_who_answers_and_act_decides_the_route(engine):
    asked = load(spec(questions={"urgent": escalating(URGENT | {"act": 0.95}, below=0.93)}))
    found = [judge(asked, body=f"p={p}")["urgent"] for p in (0.99, 0.07, 0.92)]
    assert [(each["engine"], each["route"]) for each in found] == [
        (MODEL, "act"),
        (MODEL, "review"),
        (SECOND, "review"),
    ]


@pytest.mark.parametrize(("together", "sent"), [(False, ["urgent"]), (True, ["urgent", "team"])])
def test_questions_go_together_only_when_told_to(engine, together, sent):
    questions = {"urgent": URGENT, "team": TEAM}
    asked = load(
        spec(questions={n: escalating(q, below=0.9, together=together) for n, q in questions.items()})
    )
    judge(asked, body="p=0.99 pick=tech")
    found = judge(asked, body="p=0.6 pick=tech")
    assert asked_of_second(engine) == [sent]
    assert [name for name in found if found[name]["engine"] == SECOND] == sent


def test_a_promised_teachers_stored_answer_stands_unless_rows_count_as_new(engine):
    judge(load(spec(model=SECOND)), body="stored p=0.99")
    inputs = {"body": pa.array(["skipped", "new p=0.99", "stored p=0.99"])}

    def engines(as_new_rows=False, **settings):
        questions = {"urgent": escalating(URGENT, below=0.9, **settings)}
        pipeline = load(spec(where="body != 'skipped'", questions=questions))
        judged = pipeline.judge(inputs, pipeline.new_run(as_new_rows=as_new_rows))
        return [row["urgent"]["engine"] for row in judged.answers().to_pylist()[1:]]

    assert engines(agreement=0.95) == [MODEL, SECOND]
    assert engines(agreement=0.95, as_new_rows=True) == engines() == [MODEL, MODEL]
    assert len(asked_of_second(engine)) == 1


def test_a_chain_does_not_lower_the_p_that_below_reads(engine):
    top = spec(judgment="top", questions={"team": TEAM})
    questions = {"urgent": escalating(URGENT, below=0.9)}
    leaf = spec(source="ref(top)", where="team == 'tech'", chain=True, questions=questions)
    found = judge(load([top, leaf]), body="p=0.95 pick=tech@0.6")["t"]["urgent"]
    assert (found["p"], found["engine"]) == (0.57, MODEL)


def test_the_version_follows_what_changes_answers():
    def version(**settings):
        return load(spec(questions={"u": escalating(URGENT | {"act": 0.9}, **settings)})).project.last.version

    assert version() == "aa8f6656088ea4e1"
    settings = [{}, {"below": 0.8}, {"below": 0.8, "together": True}, {"below": 0.8, "agreement": 0.9}]
    assert len({version(**each) for each in settings}) == len(settings)
    with pytest.raises(SpecError, match="need `below`"):
        version(agreement=0.9)
