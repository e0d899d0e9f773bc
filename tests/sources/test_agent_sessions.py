import json

import duckdb
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic_ai import Agent
from pydantic_ai.models.instrumented import InstrumentationSettings

from hunch_duckdb.cli import main
from hunch_duckdb.errors import SourceError
from hunch_duckdb.sources.reader import open_source
from hunch_duckdb.spec.models import CsvSettings
from tests.sources import sessions
from tests.sources.sessions import AT, FILES, entry, lines, says, uses
from tests.specs import write_spec


def opened(folder, files, view=None):
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    source = open_source("traces(**/*.json*)", folder, csv=CsvSettings(), key="id", wanted=[], view=view)
    source.check()
    return source


def cells(source, names):
    rows = (row for batch in source.batches() for row in batch.to_pylist())
    return [tuple(row[name] for name in names.split()) for row in rows]


def test_every_format_gives_the_same_first_turn(tmp_path):
    source = opened(tmp_path, FILES)
    turn = ("Fix the test", "Fixed.", "Now clean up", "2", "1", "yes")
    assert cells(source, "id at request final_reply next_message tools edits ran_after_edit") == [
        ("s2#0", AT, *turn),
        ("s1#0", AT, *turn),
        (
            "s1#1",
            AT,
            "Now clean up",
            "Removing it.",
            "[Request interrupted by user for tool use]",
            "1",
            "0",
            "",
        ),
        ("s3#0", "", *turn),
        ("s4#0", AT, *turn),
        ("s5#0", "", *turn),
    ]
    assert not source.notes


def test_runs(tmp_path):
    source = opened(tmp_path, {"s1.jsonl": FILES["s1.jsonl"]}, "runs")
    assert cells(source, " ".join(source.columns)) == [
        ("s1", "s1", AT, "Fix the test", "Fixed.\n---\nRemoving it.\n---\nDone.", "4", "4", "2", "no")
    ]


@pytest.mark.parametrize("paginated", [False, True])
def test_commands(tmp_path, paginated):
    files = FILES | {"rollout-s2.jsonl": lines(*sessions.codex(paginated=paginated))}
    assert cells(
        opened(tmp_path, files, "commands"), "id request cwd command description rejected failed"
    ) == [
        ("s2#0.0", "Fix the test", "/app", "pytest", "", "no", "yes"),
        ("s2#1.0", "Now clean up", "/app/sub", "rm -rf data", "", "person", "no"),
        ("s2#1.1", "Now clean up", "/app", "cat log", "", "no", "no"),
        ("s2#1.2", "Now clean up", "/app", "python -c 'f(1)'", "", "no", "no"),
        ("s1#0.0", "Fix the test", "/app", "pytest", "Run the tests", "no", "yes"),
        ("s1#1.0", "Now clean up", "/app", "rm -rf data", "", "person", "no"),
        ("s3#0.0", "Fix the test", "", "pytest", "", "", ""),
        ("s4#0.0", "Fix the test", "/app", "pytest", "", "no", "yes"),
        ("s4#1.0", "Now clean up", "/app", "rm -rf data", "", "person", "no"),
        ("s5#0.0", "Fix the test", "", "pytest", "", "", ""),
    ]


def test_who_refused_a_command_and_what_it_served(tmp_path):
    refusal = "The user doesn't want to proceed with this tool use."
    session = lines(
        entry("user", "<command-name>/init</command-name>"),
        *uses("Bash", refusal, command="cat log"),
        entry("user", "/etc/hosts is wrong"),
        *uses("Bash", "No.", error=True, denial="automode-blocked", command="a"),
        *uses("Bash", "No.", error=True, denial="permission-rule", command="b"),
        entry("user", "<div> is misplaced, as is <system-reminder>"),
        *uses("Bash", refusal, error=True, denial="interrupted", command="c"),
        uses("Bash", command="d")[0],
    )
    markup = "<div> is misplaced, as is <system-reminder>"
    assert cells(opened(tmp_path, {"a.jsonl": session}, "commands"), "id request rejected failed") == [
        ("s1#start.0", "", "no", "no"),
        ("s1#0.0", "/etc/hosts is wrong", "classifier", "no"),
        ("s1#0.1", "/etc/hosts is wrong", "rule", "no"),
        ("s1#1.0", markup, "no", ""),
        ("s1#1.1", markup, "", ""),
    ]


@pytest.mark.parametrize("typed", ["/tmp is full", "<date-picker> does not open"])
def test_a_request_may_start_like_a_slash_command_or_an_added_block(tmp_path, typed):
    others = (entry("user", text) for text in ("/compact now", "<some_context>\nx\n</some_context>"))
    session = lines(entry("user", "Earlier"), entry("user", typed), *others, *uses("Bash", command="ls"))
    assert cells(opened(tmp_path, {"a.jsonl": session}, "commands"), "id request") == [("s1#1.0", typed)]


def test_files_as_agents_and_shells_leave_them(tmp_path):
    start = lines(entry("user", "Cut \ud83d"), says("a\u2028b")).replace("\\u2028", "\u2028")
    files = {
        "a.jsonl": (start + '{"type": "us\n' + lines(entry("user", "Thanks")) + '{"é').encode()[:-1],
        "b.json": FILES["s4.json"].replace("\n", "\r\n").encode("utf-16"),
        "c.jsonl": lines(entry("user", "A task", isSidechain=True)),
        "d.jsonl": "",
    }
    source = opened(tmp_path, files)
    assert cells(source, "request final_reply") == [("Cut \ufffd", "a\u2028b"), ("Fix the test", "Fixed.")]
    assert [note.split(" skipped")[0] for note in source.notes] == [
        "1 damaged line",
        "1 unfinished last line",
        "1 file",
        "1 file",
    ]


def test_a_huge_output_is_read_past_and_a_huge_command_is_counted(tmp_path):
    large = "x" * (2**24 + 1)
    session = lines(entry("user", "Go"), *uses("Bash", large, command="cat"), uses("Bash", command="y")[0])
    source = opened(tmp_path, {"a.jsonl": session.replace('"y"', f'"{large}"')}, "commands")
    assert cells(source, "command") == [("cat",)]
    assert source.notes == ["1 row skipped with a cell over 16 MB"]


def test_a_copy_is_read_once_and_a_namesake_gets_its_own_key(tmp_path):
    other = FILES["s3.jsonl"].replace("Fix the test", "Something else")
    files = {"a/s.jsonl": lines(*sessions.CURSOR[:2]), "b/s.jsonl": FILES["s3.jsonl"], "c/s.jsonl": other}
    assert cells(opened(tmp_path, files, "runs"), "id human_messages") == [("s", "2"), ("s~2", "2")]


def test_files_of_another_kind_are_an_error(tmp_path):
    with pytest.raises(SourceError, match=r"a\.jsonl holds no session"):
        opened(tmp_path, {"a.jsonl": lines({"id": 1, "attributes": {"colour": "red"}})})


def test_the_spans_of_a_real_agent(tmp_path):
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor

    def bash(command: str) -> str:
        return "ok"

    with (tmp_path / "spans.jsonl").open("w") as file:
        provider = TracerProvider()
        exporter = ConsoleSpanExporter(out=file, formatter=lambda span: span.to_json(indent=None) + "\n")
        provider.add_span_processor(SimpleSpanProcessor(exporter))
        agent = Agent("test", tools=[bash])
        agent.instrument = InstrumentationSettings(tracer_provider=provider)
        agent.run_sync("Thanks", message_history=agent.run_sync("List it").all_messages())
    assert cells(opened(tmp_path, {}), "request next_message tools") == [("List it", "Thanks", "1")]
    assert cells(opened(tmp_path, {}, "commands"), "request command") == [("List it", "a")]


def _containers(value):
    if isinstance(value, dict | list) and value:
        yield value
        for each in value.values() if isinstance(value, dict) else value:
            yield from _containers(each)


@settings(max_examples=200)
@given(st.randoms(use_true_random=False), st.sampled_from([None, 7, "x", [], [None], {}, {"a": []}]))
def test_a_value_of_an_unexpected_type_spoils_no_other_session(tmp_path_factory, chance, odd):
    shapes = [
        sessions.CLAUDE_CODE,
        sessions.codex(),
        sessions.CURSOR,
        [sessions.OPENCODE],
        [sessions.otlp(8)],
    ]
    records = json.loads(json.dumps(chance.choice(shapes)))
    place = chance.choice(list(_containers(records)))
    place[chance.choice(list(place) if isinstance(place, dict) else range(len(place)))] = odd
    folder = tmp_path_factory.getbasetemp() / "odd"
    source = opened(folder, {"a.jsonl": lines(*records), "z.jsonl": FILES["s3.jsonl"]}, "commands")
    assert cells(source, "id command")[-1] == ("z#0.0", "pytest")


def test_commands_land_in_a_table_beside_a_judgment_of_turns(tmp_path, monkeypatch, engine):
    monkeypatch.chdir(tmp_path)
    opened(tmp_path / "logs", FILES)
    shared = {"source": "traces(../logs/*)", "key": "id"}
    write_spec(tmp_path / "specs", judgment="risk", view="commands", state=["request", "command"], **shared)
    write_spec(tmp_path / "specs", judgment="reply", state="final_reply", **shared)

    def hunch(*arguments):
        return CliRunner().invoke(main, arguments, catch_exceptions=False).output

    assert "Judged 16 rows" in hunch("run", "specs")
    hunch("run", "specs/risk.yml", "--output", "agents.duckdb:commands", "--max-cost", "0")
    with duckdb.connect("agents.duckdb") as con:
        assert con.sql("select count(urgent) from commands where rejected = 'person'").fetchall() == [(3,)]
    write_spec(tmp_path / "specs", judgment="reply", state="command", **shared)
    assert "Its columns depend on `view`" in hunch("lint", "specs")
