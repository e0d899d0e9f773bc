"""Which rows and columns the commands read, and what they may overwrite."""

import shutil
from pathlib import Path

import duckdb
import pytest

from hunch_duckdb import judge, register
from hunch_duckdb.errors import RowError
from tests.cli.test_commands import folder, hunch, read, saved  # noqa: F401
from tests.specs import TEAM, URGENT, write_spec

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


AMOUNTS = 'id,body,amount\na,one,"1,250.00"\nb,two,"1250,50"\nc,three,$900\nd,four,$9\ne,five,\n'


def test_where_reads_written_amounts_in_every_interface(con, engine):
    Path("rows.csv").write_text(AMOUNTS)
    hunch("run", path := saved(where="amount > 100"), "-o", "out.parquet")
    assert [row["id"] for row in read("out.parquet") if row["urgent"]] == ["a", "b", "c"]
    register(con, path)
    assert con.sql("select count(t(body, amount)) from 'rows.csv'").fetchall() == [(3,)]
    assert judge(path, body="one", amount="$900") is not None


@pytest.mark.parametrize("amount", ["1,250", "n/a"])
def test_where_names_the_row_whose_amount_cannot_be_read(con, engine, amount):
    Path("rows.csv").write_text(f'{AMOUNTS}f,six,"{amount}"\n')
    path = saved(where="amount > 100")
    assert f'row "f" has "{amount}"' in hunch("run", path, code=1)
    register(con, path)
    with pytest.raises(duckdb.Error, match='row "six" has'):
        con.sql("select t(body, amount) from 'rows.csv'").fetchall()
    with pytest.raises(RowError, match='row "six" has'):
        judge(path, body="six", amount=amount)
    assert engine.calls == []
    hunch("run", saved(where=f"amount != '{amount}' and amount > 100"))
    assert len(engine.calls) == 3


def test_an_unreadable_amount_does_not_matter_in_a_row_that_never_gets_there(engine):
    Path("rows.csv").write_text(f"{AMOUNTS}f,six,n/a\n")
    saved(Path("p"), source="../rows.csv", where="id != 'f'", questions={"team": TEAM})
    write_spec(Path("p"), judgment="big", source="ref(t)", where="amount > 100", chain=True)
    hunch("run", "p", "-o", "out.parquet")
    assert [row["id"] for row in read("out.parquet") if row["urgent_p"]] == ["a", "b", "c"]


def test_a_metric_reads_written_amounts(engine):
    Path("rows.csv").write_text(AMOUNTS)
    metrics = {"big": {"rule": "amount > 100"}}
    tests = {"big": {"min_rate": 0.6, "max_rate": 0.6}}
    assert "2 of 2 checks passed" in hunch("test", saved(metrics=metrics, tests=tests))


@pytest.mark.parametrize("p", [0.9, 0.1])
def test_a_metric_fails_on_an_amount_that_decides_it_on_the_answers_or_on_gold(engine, p):
    Path("rows.csv").write_text(f"id,body,amount,gold\na,p=0.1,5,no\nd,x p={p},nine,yes\n")
    metrics = {"big": {"rule": "urgent == 'yes' and amount > 100"}}
    path = saved(questions=GRADED, metrics=metrics, tests={"big": {"max_missed": 0}})
    assert "row d: amount is no number" in " ".join(hunch("test", path, code=1).split())


@pytest.mark.parametrize(
    ("output", "message"),
    [
        ("rows.csv", "is the source of t.yml"),
        ("t.reviews.csv", "is the review file of t.yml"),
        ("verdicts.csv", "is the review file of u.yml"),
        ("theirs.csv", "is the source of u.yml"),
        ("notes.csv", "not as `hunch run` leaves it"),
        ("notes.parquet", "not as `hunch run` leaves it"),
        ("w.duckdb", "not as `hunch run` leaves it"),
        ("w.duckdb:main.T", "not as `hunch run` leaves it"),
    ],
)
def test_run_overwrites_nothing_that_it_did_not_write(engine, output, message):
    write_spec(Path(), judgment="u", source="theirs.csv", reviews="verdicts.csv")
    Path("new.csv").write_text("id,body\n1,a\n")
    Path("theirs.csv").write_text("id,body,q,q_p\n1,a,yes,1\n")
    Path("notes.csv").write_text("id,body,urgent,urgent_p,my notes\n1,a,yes,1,wrong\n")
    with duckdb.connect("w.duckdb") as con:
        con.execute("create table t as select 1 as x; copy t to 'notes.parquet'")
    path = saved()
    before = {file: file.read_bytes() for file in Path().glob("*.*") if file.is_file()}
    assert message in hunch("run", path, "--source", "new.csv", "-o", output, code=1)
    assert (engine.calls, {file: file.read_bytes() for file in before}) == ([], before)


@pytest.mark.parametrize("output", ["o.csv", "o.tsv", "o.parquet", "w.duckdb", "w.duckdb:new.judged"])
def test_run_replaces_its_own_output_after_the_spec_has_changed(engine, output):
    with duckdb.connect("w.duckdb") as con:
        con.execute("create table m as from 'rows.csv' limit 2")
    multi = TEAM | {"type": "multi", "act": 0.5}
    for questions in ({"a": URGENT}, {"b": multi}, {"c": TEAM}, {"d": URGENT}, {"d": URGENT}):
        path = saved(source="duckdb(w.duckdb:m)", questions=questions)
        assert "Wrote" in hunch("run", path, "-o", output, *["--on-error", "null"] * ("a" not in questions))
        assert "Wrote" in hunch("run", path, "-o", output, *["--on-error", "null"] * ("b" in questions))


@pytest.mark.parametrize("recorded", [True, False], ids=["written here", "written by 0.1.0 or elsewhere"])
def test_run_keeps_what_only_looks_like_its_output(engine, store_path, recorded):
    def run(path, output, code):
        if not recorded:
            shutil.rmtree(store_path.parent / "target", ignore_errors=True)
        return hunch("run", path, "-o", output, code=code)

    with duckdb.connect("w.duckdb") as con:
        con.execute("create table stats as select 1 as id, 2.0 as lift, 0.03 as lift_p")
    run(path := saved(), "o.csv", 0)
    assert "not as `hunch run` leaves it" in run(path, "w.duckdb:stats", 1)
    written = Path("o.csv").read_text()
    for label in ("mine", ""):
        Path("o.csv").write_text(written.replace("id,", f"id,{label},").replace(",row", ",yes,row"))
        assert "not as `hunch run` leaves it" in run(path, "o.csv", 1)
    Path("o.csv").write_text(written)
    other = saved(judgment="other", questions={"rude": URGENT})
    assert ("Wrote" if recorded else "delete it first") in run(other, "o.csv", 0 if recorded else 1)
    run(saved(questions={"urgent": URGENT, "team": TEAM}), "o.csv", 0)


def test_run_replaces_its_own_output_after_the_source_has_changed(engine):
    for header in ("id,body,=old", "id,new,body", "id,body,-1"):
        Path("rows.csv").write_text(f"{header}\n1,a,b\n")
        assert "Wrote" in hunch("run", saved(), "-o", "o.csv")


def test_run_replaces_its_own_output_of_a_union(engine):
    saved(Path("p"), judgment="top", source="../rows.csv", questions={"team": TEAM})
    for name in ("tech", "billing"):
        write_spec(Path("p"), judgment=name, source="ref(top)", where=f"team == '{name}'")
    Path("p/u.yml").write_text("judgment: both\nunion: [tech, billing]\nquestion: urgent\n")
    for options in ([], ["--on-error", "null"], ["--node", "both"], ["--node", "tech"], []):
        assert "Wrote" in hunch("run", "p", "--sample", 2, "-o", "o.csv", *options)


def test_ask_reads_a_file_that_pandas_saved(engine):
    Path("m.csv").write_text(",text\n0,where is my parcel\n1,call me back\n")
    hunch("ask", "Is it urgent?", "m.csv", "--model", "jev-1.14.0")
    assert sorted(call.state["text"] for call in engine.calls) == [
        "call me back",
        "where is my parcel",
    ]
