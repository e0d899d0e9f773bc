"""What a `source` points at: its kind and its files."""

import glob
import gzip
import json
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import partial
from io import TextIOWrapper
from pathlib import Path
from typing import Literal

from hunch_duckdb.errors import SourceError
from hunch_duckdb.spec.models import MAX_CELL_BYTES

Kind = Literal["csv", "jsonl", "parquet", "duckdb", "py", "otel"]

MAX_ROW_BYTES = 4 * MAX_CELL_BYTES

_BY_SUFFIX: dict[str, Kind] = {
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "jsonl",
    ".parquet": "parquet",
    ".pq": "parquet",
}
_UNREADABLE = {
    **dict.fromkeys([".xlsx", ".xlsm", ".xls", ".ods", ".numbers"], "Save the sheet as CSV UTF-8."),
    **dict.fromkeys([".duckdb", ".db"], "Name a table: duckdb(file:table)."),
    ".py": "Name a function: py(file.py:function).",
}


@dataclass(frozen=True)
class Location:
    kind: Kind
    path: Path
    member: str = ""  # the table or the function


def locate(source: str, base: Path) -> list[Location]:
    """One location for each file of the source, in the order of their paths."""
    call = re.fullmatch(r"(\w+)\((.*)\)", source.strip(), re.DOTALL)
    if call is None:
        source = _parquet_glob(source, base) or source
        return [Location(_kind_of(path), path) for path in find_files(source, base)]
    name, argument = call[1], call[2].strip()
    if name == "otel":
        return [Location("otel", path) for path in find_files(argument, base)]
    if name not in ("duckdb", "py"):
        raise SourceError(
            f"Unknown source {name}(...). Use a file, a glob, duckdb(...), py(...) or otel(...)."
        )
    kind: Kind = "py" if name == "py" else "duckdb"
    file, _, member = (part.strip() for part in argument.rpartition(":"))
    if not file or not member:
        form = "py(file.py:function)" if kind == "py" else "duckdb(file:table)"
        raise SourceError(f"The source {source} is incomplete. Write it as {form}.")
    return [Location(kind, path, member) for path in find_files(file, base)]


def _parquet_glob(source: str, base: Path) -> str | None:
    """The glob for a folder that holds one Parquet data set, as DuckDB, Spark and Arrow write it."""
    folder = base / Path(source).expanduser()
    files = (path for path in folder.rglob("[!._]*") if path.is_file())
    # Other files mean a folder of something else, such as a Delta table, which keeps rows that it deleted.
    if not folder.is_dir() or {path.suffix for path in files} != {".parquet"}:
        return None
    return f"{glob.escape(source)}/**/*.parquet"


def find_files(pattern: str, base: Path) -> list[Path]:
    pattern = str(Path(pattern).expanduser())
    path = base / pattern
    if path.is_file():
        return [path]
    if path.is_dir():
        raise SourceError(f"{path} is a folder. Name its files with a glob, such as {pattern}/*.csv.")
    # Path.glob refuses absolute patterns, and takes hidden files such as an editor's lock files.
    matches = (base / name for name in glob.glob(pattern, root_dir=base, recursive=True))  # noqa: PTH207
    if files := sorted(match for match in matches if match.is_file()):
        return files
    raise SourceError(f"No file matches {path}. A spec's paths are relative to the spec.")


def would_read(source: str, base: Path, file: Path) -> bool:
    """Whether a source would match a file, once that exists."""
    source = _parquet_glob(source, base) or source
    pattern = os.path.normpath(Path(glob.escape(str(base.resolve())), Path(source).expanduser()))
    return fnmatch(str(file.resolve()), pattern.replace("**/", "*")) and (
        "**" in source or len(file.resolve().parts) == len(Path(pattern).parts)
    )


def _kind_of(path: Path) -> Kind:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in _UNREADABLE:
        raise SourceError(f"{path} cannot be read as rows. {_UNREADABLE[suffix]}")
    return _BY_SUFFIX.get(suffix, "csv")


def literal_path(path: Path) -> str:
    """The path for DuckDB, which would take any *, ? or [ in it as a glob."""
    return glob.escape(str(path.absolute()))


def bounded_lines(text: TextIOWrapper, path: Path) -> Iterator[str]:
    """The lines, without ever holding more of one than a row may have."""
    for number, line in enumerate(iter(partial(text.readline, MAX_ROW_BYTES + 1), ""), 1):
        if len(line) > MAX_ROW_BYTES:
            raise SourceError(
                f"{path}, line {number}: this line is over the limit of {MAX_ROW_BYTES >> 20} MB for a row, "
                f"and {MAX_CELL_BYTES >> 20} MB for a cell. Shorten it, or give each row a line of its own."
            )
        yield line


@contextmanager
def open_text(path: Path, encoding: str | None = None) -> Iterator[TextIOWrapper]:
    """The text, line ends as they are. Without `encoding` it is Unicode, as its first bytes say."""
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as raw:
            encoding = encoding or json.detect_encoding(raw.read(4))
            raw.seek(0)
            try:
                text = TextIOWrapper(raw, encoding, newline="")
            except LookupError:
                raise SourceError(
                    f"`csv: {{encoding: {encoding}}}` is not a known encoding. Try utf-8, cp1252 or utf-16."
                ) from None
            try:
                yield text
            except UnicodeError:
                text.seek(0)
                text.reconfigure(errors="replace")
                line = next(
                    (number for number, read in enumerate(bounded_lines(text, path), 1) if "\ufffd" in read),
                    1,
                )
                raise SourceError(
                    f"{path}, line {line}: this is not {encoding.removesuffix('-sig')} text. Save it as "
                    "UTF-8, or name its encoding: `csv: {encoding: cp1252}` for Excel on Windows."
                ) from None
    except (OSError, EOFError, zlib.error) as error:
        raise SourceError(f"{path} cannot be read: {error}") from error
