"""Which rows and columns the commands read, and what they may overwrite."""

from pathlib import Path

import pytest

from hunch_duckdb import register
from tests.cli.test_commands import folder, hunch, read, saved  # noqa: F401
from tests.specs import URGENT

GRADED = {"urgent": URGENT | {"gold": "gold"}}


@pytest.mark.parametrize("name", ["n.parquet", "n.csv", "n.jsonl"])
@pytest.mark.parametrize("state", [["body"], ["body", "more"]])
def test_the_command_line_leaves_out_the_null_rows_that_sql_does(con, engine, name, state):
    rows = "('a', 'hi', null), ('b', null, null), ('c', '', null), ('d', null, 'x')"
    con.execute(f"copy (from (values {rows}) t(id, body, more)) to '{name}'")
    hunch("run", path := saved(source=name, state=state), "-o", "out.parquet")
    register(con, path)
    in_sql = con.sql(f"select t({', '.join(state)}).urgent.label from '{name}'").fetchall()
    assert [(row["urgent"],) for row in read("out.parquet")] == in_sql
    assert [label is None for (label,) in in_sql[:3]] == [False, True, name == "n.csv"]


def test_a_null_row_is_not_graded(engine):
    Path("rows.csv").write_text("id,body,gold\n1,p=0.9,yes\n2,,yes\n3,,no\n")
    hunch("test", saved(questions=GRADED, tests={"urgent": {"min_accuracy": 1}}))
    assert len(engine.calls) == 1


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
@pytest.mark.parametrize("column", ["id", "body", "gold", "plan", "amount"])
def test_a_file_that_calls_a_column_something_else_is_named(con, engine, suffix, column):
    row = "select '{}' as id, 'hi' as body, 'yes' as gold, 'free' as plan, 5 as amount"
    con.execute(f"copy ({row.format(1)}) to 'part1.{suffix}'")
    con.execute(f"copy (select * rename ({column} as other) from ({row.format(2)})) to 'part2.{suffix}'")
    path = saved(
        source="part*",
        questions=GRADED,
        weights={"by": "plan", "population": {"free": 1}},
        metrics={"big": {"rule": "urgent == 'yes' and amount > 1"}},
    )
    assert f"part2.{suffix} has no column '{column}'" in hunch("test", path, code=1)
    assert engine.calls == []


def test_a_file_may_be_unlabelled_but_not_without_the_state(engine):
    Path("a.jsonl").write_text('{"id": 1, "body": "a", "gold": "yes"}\n')
    Path("b.jsonl").write_text('{"id": 2, "body": "b"}\n')
    assert "Judged 2 rows" in hunch("run", saved(source="*.jsonl", questions=GRADED))
    Path("b.jsonl").write_text('{"id": 2}\n')
    assert "b.jsonl has no column 'body'" in hunch("run", "t.yml", code=1)


@pytest.mark.parametrize("source", ["data", "data/", "data/**/*.parquet", "data/*/*.parquet"])
def test_a_partition_column_is_read_as_typed(con, engine, source):
    rows = "(1, 'a', '007'), (2, 'b', 'x/y z'), (3, 'c', null)"
    con.execute(f"copy (from (values {rows}) t(id, body, zip)) to 'data' (format parquet, partition_by zip)")
    hunch("lint", path := saved(source=source, state=["body", "zip"]))
    hunch("run", path, "-o", "out.parquet")
    assert {row["id"]: row["zip"] for row in read("out.parquet")} == {"1": "007", "2": "x/y z", "3": None}
    assert "source" in hunch("run", path, "-o", "data/zip=1/out.parquet", code=1)


def test_ask_masks_secrets_and_adds_that_to_a_spec_that_it_wrote_without(engine):
    Path("m.csv").write_text("id,text\n1,log in with PASSWORD=hunter2 please\n2,\n")
    spec = """\
judgment: q
model: jev-1.14.0
source: m.csv
key: id
state:
- text
questions:
  answer:
    type: noul
    instructions: Is it urgent?
    act: 0.8
"""
    Path("q.yml").write_text(spec)
    asking = ["ask", "Is it urgent?", "m.csv", "--name", "q", "--model", "jev-1.14.0"]
    for _ in range(2):
        assert "100%" in hunch(*asking)
    assert [call.state for call in engine.calls] == [{"text": "log in with PASSWORD=[SECRET] please"}]
    Path("q.yml").write_text(spec + "redact: [emails]\n")
    assert "holds another spec" in hunch(*asking, code=1)
