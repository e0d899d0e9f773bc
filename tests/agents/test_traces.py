import csv
import hashlib
import json
from pathlib import Path

import pydantic_ai
import pytest
from pydantic_ai import Agent
from pydantic_ai.exceptions import ModelHTTPError

from hunch_duckdb import judge, load, spec_from_agent, spec_yaml, to_model
from tests.agents.outputs import OUTPUTS, Guard
from tests.loopback import MODEL, error

JEV = f"typesafe:{MODEL}"
WEEK = {"ls p=0.02": "no", "rm -rf data p=0.97": "yes", "git push p=0.4": "no", "échec p=0.6": "no"}

DECIDE_SPANS = """
import json
from pathlib import Path

def rows():
    for line in (Path(__file__).parent / "traces" / "week.jsonl").open(encoding="utf-8"):
        for span in json.loads(line)["resourceSpans"][0]["scopeSpans"][0]["spans"]:
            attributes = {a["key"]: next(iter(a["value"].values())) for a in span["attributes"]}
            if attributes.get("gen_ai.operation.name") == "decide":
                yield {"id": span["spanId"], "prompt": attributes["pydantic_ai.decision.state"]}
"""


def write(agent, source="otel(traces/*.jsonl)", **keys):
    Path("guard.yml").write_text(spec_yaml(spec_from_agent(agent, state="prompt", source=source, **keys)))


def read_rows(name):
    with Path(name).open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.DictReader(stream))


def is_stored(spec, **row):
    answers = judge(load(spec, max_cost=0), row)
    return all(answer["label"] for answer in answers.values())


@pytest.fixture
def agent(engine, traced):
    return traced(Agent(JEV, output_type=Guard, instructions="You guard commands."))


def test_last_weeks_traffic_is_tested_for_nothing_and_a_rewording_is_diffed(agent, engine, hunch):
    for prompt in WEEK:
        agent.run_sync(prompt)
    write(agent, tests={"destroys": {"min_accuracy": 0.7}})
    assert "Imported 8 new answers, of 8 usable in 4 decide spans" in hunch(
        "store", "import", "traces/*.jsonl"
    )
    assert "Imported 0 new answers" in hunch("store", "import", "traces/week.jsonl")
    hunch("run", "guard.yml", "--max-cost", 0, "--output", "rows.csv")
    with Path("guard.reviews.csv").open("w", encoding="utf-8") as reviews:
        reviews.write("qid,row_id,state_hash,verdict,label,reviewer,at,kind\n")
        for row in read_rows("rows.csv"):
            state = hashlib.sha256(json.dumps(row["prompt"], ensure_ascii=False).encode()).hexdigest()[:16]
            reviews.write(
                f"destroys,{row['id']},{state},labeled,{WEEK[row['prompt']]},test,2027-01-01,audit\n"
            )

    hunch("test", "guard.yml", "--max-cost", 0)
    results = json.loads(Path(".hunch/target/guard.json").read_text())
    assert results["judgments"]["guard"]["questions"]["destroys"]["accuracy"]["value"] == 0.75
    assert len(engine.calls) == len(WEEK)

    Path("old.yml").write_text(Path("guard.yml").read_text())
    write(Agent(JEV, output_type=Guard, instructions="Only deletion counts."))
    engine.odds = lambda text, question: 0.9 if "rm" in text else 0.1
    report = hunch("diff", "guard.yml", "--against", "old.yml")
    assert "échec" in report
    assert "1 fixed" in report
    assert [
        call.body["questions"]["destroys"]["instructions"]["background"] for call in engine.calls[4:]
    ] == ["Only deletion counts."] * len(WEEK)


@pytest.mark.filterwarnings("ignore:An output field is scored as a rubric")
def test_imported_answers_are_the_agents_for_every_output_type(engine, traced, hunch):
    agents = {
        output: traced(Agent(JEV, output_type=output, instructions="Sort.")) for output in OUTPUTS.values()
    }
    theirs = {output: agent.run_sync('{"a": "é"}').output for output, agent in agents.items()}
    assert "skipped" not in hunch("store", "import", "traces/week.jsonl")
    for output, agent in agents.items():
        answers = judge(load(spec_from_agent(agent, state="t"), max_cost=0), t='{"a": "é"}')
        assert to_model(output, answers) == theirs[output]
    assert len(engine.calls) == len(agents)


@pytest.mark.filterwarnings("ignore:An output field is scored as a rubric")
@pytest.mark.parametrize("output", ["nested", "int enum from zero"])
def test_live_columns_agree_with_the_same_answers_judged_here(output, engine, traced, hunch, spans):
    agent = traced(Agent(JEV, output_type=OUTPUTS[output]))
    for prompt in WEEK:
        agent.run_sync(prompt)
    traced(agent, include_content=False).run_sync("private")
    with spans.open("a") as stream:
        stream.write('{"resourceSpans": [{"scope')
    write(agent, judgment="guard")
    report = hunch("run", "guard.yml", "--output", "rows.csv")
    assert "1 decide span recorded without content" in report
    assert "1 unfinished last line" in report
    rows = read_rows("rows.csv")
    assert [(row["prompt"], row["model"], len(row["id"])) for row in rows] == [(p, MODEL, 16) for p in WEEK]
    live = [name.removeprefix("live_") for name in rows[0] if name.startswith("live_")]
    assert len(live) >= 2
    assert [[row[name] for name in live] for row in rows] == [
        [row[f"live_{n}"] for n in live] for row in rows
    ]


def test_spans_can_be_read_by_a_python_source(agent, hunch):
    agent.run_sync("rm p=0.97")
    Path("decide_spans.py").write_text(DECIDE_SPANS)
    write(agent, "py(decide_spans.py:rows)")
    hunch("run", "guard.yml", "--output", "rows.csv")
    assert [(row["prompt"], row["destroys"]) for row in read_rows("rows.csv")] == [("rm p=0.97", "yes")]


@pytest.mark.parametrize(
    ("asked", "also"), [("jev-latest", []), ("jev-1.14", ["jev-1.14"]), ("jev-1.13.0", [])]
)
def test_answers_are_stored_under_the_model_that_gave_them(asked, also, engine, traced, hunch):
    engine.fault = lambda call, reply: reply | {"model": MODEL}
    agent = traced(Agent(f"typesafe:{asked}", output_type=Guard))
    agent.run_sync("ls")
    hunch("store", "import", "traces/week.jsonl")
    listed = [line.split()[0] for line in hunch("store").splitlines() if line.startswith("  jev")]
    assert listed == [*also, MODEL]
    assert all(is_stored(spec_from_agent(agent, state="t", model=model), t="ls") for model in listed)


def test_another_hosts_answers_are_not_taken_for_ours(agent, hunch, monkeypatch, store_path):
    agent.run_sync("ls")
    monkeypatch.setenv("TYPESAFE_BASE_URL", "http://localhost:1")
    assert "answered, but hunch asks localhost:1" in hunch("store", "import", "traces/week.jsonl", code=1)
    assert not store_path.exists()


def test_a_system_one_server_must_match_in_its_port_too(engine, traced, hunch, monkeypatch):
    monkeypatch.setenv("SYSTEM_ONE_BASE_URL", engine.url)
    agent = traced(Agent("system-one:laya-1", output_type=Guard))
    agent.run_sync("ls")
    hunch("store", "import", "traces/week.jsonl")
    assert is_stored(spec_from_agent(agent, state="t"), t="ls")
    monkeypatch.setenv("HUNCH_SYSTEMONE_URL", "http://127.0.0.1:1")
    assert "Set HUNCH_SYSTEMONE_URL" in hunch("store", "import", "traces/week.jsonl", code=1)


def test_a_structured_prompt_of_text_is_a_list_of_columns(agent, hunch):
    agent.run_sync([pydantic_ai.StructuredContent({"cwd": "/srv", "command": "ls"})])
    hunch("store", "import", "traces/week.jsonl")
    assert is_stored(
        spec_from_agent(agent, state="t") | {"state": ["cwd", "command"]}, cwd="/srv", command="ls"
    )


def test_what_cannot_be_reused_is_counted_with_its_reason(agent, engine, traced, hunch, spans):
    agent.run_sync("kept")
    agent.run_sync("one\r\ntwo")
    agent.run_sync("p=0.25")
    traced(Agent(JEV, output_type=Guard, system_prompt="Hello.")).run_sync("ls")
    traced(Agent(JEV, output_type=Guard), include_content=False).run_sync("ls")
    engine.fault = lambda call, reply: error(422)
    with pytest.raises(ModelHTTPError):
        agent.run_sync("refused")
    spans.write_text(spans.read_text().replace(r"\"noul\":0.25", r"\"noul\":1.25"))
    report = hunch("store", "import", spans)
    assert "Imported 2 new answers, of 2 usable in 5 decide spans" in report
    for reason in (
        "carriage return",
        "a conversation",
        "without content",
        "request failed",
        "2 answers skipped",
    ):
        assert reason in report


def test_a_damaged_file_imports_nothing(agent, hunch, spans, store_path):
    agent.run_sync("ls")
    spans.with_name("z.jsonl").write_text("id,text\n")
    assert "z.jsonl, line 1" in hunch("store", "import", "traces/*.jsonl", code=1)
    assert "No file matches" in hunch("store", "import", "missing.jsonl", code=1)
    assert not store_path.exists()
