import subprocess
import sys

import duckdb
import pytest

from hunch_duckdb.errors import SourceError
from hunch_duckdb.sources.needed import header_of
from hunch_duckdb.sources.reader import open_source
from hunch_duckdb.spec.models import CsvSettings

TYPED = """
    select 1 as "ID", 1.50 as price, 1e20 as big, true as ok, timestamp '2024-01-02 03:04:05' as "at",
        null::int as "a ""b", ['x', 'é'] as tags, {'n': 1} as more
"""
AS_TEXT = {
    "id": "1",
    "price": "1.50",
    "big": "1e+20",
    "ok": "true",
    "at": "2024-01-02 03:04:05",
    'a "b': "",
    "tags": '["x","é"]',
    "more": '{"n":1}',
}


def opened(source, folder):
    return open_source(source, folder, csv=CsvSettings(), key="id", wanted=["id"])


def rows(source):
    return [row for batch in source.batches() for row in batch.to_pylist()]


def header(source, folder):
    return header_of(source, folder, csv=CsvSettings(), wanted=["id"])


@pytest.mark.parametrize("source", ["t.parquet", "duckdb(t.duckdb:raw.order items)", "duckdb(t.duckdb:v)"])
def test_typed_values_are_spelled_as_duckdb_casts_them(tmp_path, source):
    with duckdb.connect(tmp_path / "t.duckdb") as con:
        con.execute(f'create schema raw; create table raw."order items" as {TYPED}')
        con.execute(f"""create view v as from raw."order items"; copy v to '{tmp_path}/t.parquet'""")
    assert rows(opened(source, tmp_path)) == [AS_TEXT]
    assert header(source, tmp_path) == list(AS_TEXT)


def test_a_database_that_lacks_the_table_or_is_held_open_says_so(tmp_path):
    with duckdb.connect(tmp_path / "t.duckdb"), pytest.raises(SourceError, match="Close the connection"):
        opened("duckdb(t.duckdb:orders)", tmp_path)
    with pytest.raises(SourceError, match="orders does not exist"):
        opened("duckdb(t.duckdb:orders)", tmp_path)


def test_json_lines_keep_numbers_as_typed_and_gather_every_column(tmp_path):
    (tmp_path / "t.jsonl").write_text(
        '\ufeff{"ID": 1.50, "a": null}\n\n{"b": [1.0e3, {"c": "é"}], "id": "007", "a": true}\n', "utf-8"
    )
    assert rows(opened("t.jsonl", tmp_path)) == [
        {"id": "1.50", "a": "", "b": ""},
        {"id": "007", "a": "true", "b": '[1.0e3,{"c":"é"}]'},
    ]
    assert header("t.jsonl", tmp_path) == ["id", "a", "b"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"id": 2', "not valid JSON"),
        ("[2]", "not an object"),
        ('{"id": 2, "id": 3}', "repeats a name"),
        ('{"id": 2, "ID": 3}', "column 'id' is repeated"),
        ('{"id": "\\ud83d"}', "half of a character"),
        ('{"id": 1}', "key 'id' is repeated"),
    ],
)
def test_a_bad_json_line_is_named(tmp_path, line, message):
    (tmp_path / "t.jsonl").write_text(f'{{"id": 1}}\n\n{line}\n')
    with pytest.raises(SourceError, match=f"line 3: .*{message}"):
        opened("t.jsonl", tmp_path).check()


def test_a_function_runs_once_and_never_for_lint(tmp_path):
    (tmp_path / "source_neighbour.py").write_text("LAST = {'id': 'z', 'late': {'a': [1, None]}}")
    (tmp_path / "make.py").write_text(
        "from source_neighbour import LAST\n"
        "with open(__file__ + '.runs', 'a') as runs: runs.write('x')\n"
        "def rows():\n"
        "    yield from ({'id': i, 'text': None} for i in range(20_000))\n"
        "    yield LAST\n"
    )
    assert header("py(make.py:rows)", tmp_path) is None
    source = opened("py(make.py:rows)", tmp_path)
    source.check()
    assert rows(source)[0] == {"id": "0", "text": "", "late": ""}
    assert rows(source)[20_000:] == [{"id": "z", "text": "", "late": '{"a":[1,null]}'}]
    assert (tmp_path / "make.py.runs").read_text() == "x"


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("def row(): pass", "no function 'rows'. Did you mean 'row'"),
        ("def rows(): pass", "must yield dicts"),
        ("def rows(): yield {'id': 1}; yield 2", "row 2: .*Yield a dict"),
        ("def rows():\n    yield 1 / 0", "line 2: the source raised ZeroDivisionError"),
        ("raise SystemExit(0)", "raised SystemExit"),
        ("def rows(:", "SyntaxError"),
    ],
)
def test_a_failing_function_is_a_source_error(tmp_path, code, message):
    (tmp_path / "make.py").write_text(code)
    with pytest.raises(SourceError, match=message):
        opened("py(make.py:rows)", tmp_path)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("absent.csv", "No file matches"),
        (".", "is a folder"),
        ("bad.xlsx", "Save the sheet as CSV"),
        ("bad.parquet", "cannot be read"),
        ("bad.csv.gz", "cannot be read"),
        ("duckdb(bad.duckdb)", r"duckdb\(file:table\)"),
        ("duckdb(bad.duckdb:t)", "cannot be read"),
        ("sql(select 1)", "Unknown source"),
    ],
)
def test_a_source_that_cannot_be_opened_says_why(tmp_path, source, message):
    for suffix in ("xlsx", "parquet", "csv.gz", "duckdb"):
        (tmp_path / f"bad.{suffix}").write_text("something else")
    with pytest.raises(SourceError, match=message):
        opened(source, tmp_path)
    with pytest.raises(SourceError, match=message):
        header(source, tmp_path)


def test_what_lint_needs_imports_nothing_heavy(tmp_path):
    (tmp_path / "a.csv").write_text("id\n1\n")
    (tmp_path / "b.jsonl").write_text('{"id": 1}')
    code = (
        "import sys, hunch_duckdb.cli.lint, hunch_duckdb.redaction.rules;"
        "from hunch_duckdb.sources.needed import CsvSettings, Path, header_of;"
        "assert header_of('*.*', Path(), csv=CsvSettings(), wanted=[]) == ['id'];"
        "print(*{'pyarrow', 'numpy', 'duckdb'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True, cwd=tmp_path).split() == []
