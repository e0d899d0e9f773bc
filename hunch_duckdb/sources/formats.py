"""The formats that a `source` can have. A new one is a module that is a `Reader`, and a row in `FORMATS`."""

import re
from collections.abc import Iterator, Sequence
from importlib import import_module
from pathlib import Path
from typing import NamedTuple, Protocol, cast

from hunch_duckdb.errors import SourceError
from hunch_duckdb.sources.file import ReadOptions, SourceFile


class Reader(Protocol):
    """A module that reads one format. Lint imports it, so it imports Arrow only when it reads rows."""

    def read_rows(self, locations: Sequence["Location"], options: ReadOptions) -> Iterator[SourceFile]: ...

    def read_header(self, location: "Location", options: ReadOptions) -> Sequence[str] | None:
        """The column names, or None if finding them would be slow or would run the user's code."""


class Format(NamedTuple):
    module: str
    suffixes: tuple[str, ...] = ()
    call: str = ""
    """The name in a source such as `otel(*.jsonl)`."""
    usage: str = ""
    """How the call is written, if it takes a table or a function after the file."""
    has_csv_settings: bool = False

    @property
    def reader(self) -> Reader:
        return cast("Reader", import_module(f"hunch_duckdb.sources.{self.module}"))


class Location(NamedTuple):
    format: Format
    path: Path
    member: str = ""  # the table, the function or the dbt model

    def __str__(self) -> str:
        return f"{self.path}:{self.member}" if self.member else str(self.path)

    def place_of_row(self, index: int) -> str:
        return f"{self}, row {index + 1}"


WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
FORMATS = (
    Format("csv_file", has_csv_settings=True),  # The first also takes every suffix that is not listed.
    Format("json_lines", (".jsonl", ".ndjson", ".json")),
    Format("tables", (".parquet", ".pq")),
    Format("workbook", WORKBOOKS),
    Format("workbook", call="xlsx", usage="xlsx(file:sheet)"),
    Format("tables", call="duckdb", usage="duckdb(file:table)"),
    Format("python_function", call="py", usage="py(file.py:function)"),
    Format("otel", call="otel"),
    Format("traffic", call="traffic"),
    Format("traces", call="traces"),
    Format("dbt_model", call="dbt"),
)
CALL = re.compile(r"\s*(\w+)\((.*)\)\s*", re.DOTALL)


def format_of_call(name: str) -> Format:
    calls = {each.call: each for each in FORMATS if each.call}
    if name not in calls:
        *others, last = (f"{call}(...)" for call in calls)
        raise SourceError(f"Unknown source {name}(...). Use a file, a glob, {', '.join(others)} or {last}.")
    return calls[name]


def format_of_file(path: Path) -> Format:
    return next((each for each in FORMATS if suffix_of(path) in each.suffixes), FORMATS[0])


def suffix_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix
