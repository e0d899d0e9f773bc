"""Parses CSV records, and finds a file's header and delimiter."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec, module_from_spec
from io import StringIO
from itertools import chain, islice
from pathlib import Path
from typing import Any

from hunch_duckdb.errors import SourceError
from hunch_duckdb.sources.names import fold
from hunch_duckdb.sources.text import line_blocks, open_text
from hunch_duckdb.spec.models import MAX_CELL_BYTES, CsvSettings

_DELIMITERS = (",", ";", "\t", "|")
_HEAD_CHARACTERS = 2**18
_HEAD_LINES = 50


def _own_csv_module() -> Any:
    """A private copy of Python's CSV parser, so that raising its limit on a cell affects nobody else."""
    spec = find_spec("_csv")
    assert spec
    assert spec.loader
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    module.field_size_limit(MAX_CELL_BYTES)
    return module


_csv = _own_csv_module()


@dataclass(frozen=True)
class CsvLayout:
    encoding: str
    delimiter: str
    skip: int
    header: list[str]
    spaced: bool  # a space follows every delimiter, as in `1, yes`


def records(
    blocks: Iterable[list[str]], delimiter: str, path: Path, skip: int = 0, *, spaced: bool = False
) -> Iterator[dict[int, list[str]]]:
    """Each record's cells by its first line number, in groups of about one block of lines."""
    is_full = False

    def begin(block: list[str]) -> list[str]:
        nonlocal is_full
        is_full = True
        return block

    lines = islice(chain.from_iterable(map(begin, blocks)), skip, None)
    reader = _csv.reader(lines, delimiter=delimiter, skipinitialspace=spaced, strict=True)
    group: dict[int, list[str]] = {}
    line = first = skip + 1
    try:
        for cells in reader:
            group[line], line = cells, first + reader.line_num
            if is_full:
                yield group
                group, is_full = {}, False
        yield group
    except _csv.Error as error:
        yield group
        if "limit" in str(error):
            raise SourceError(
                f"{path}, line {line}: a cell is over the limit of {MAX_CELL_BYTES >> 20} MB. Shorten it, or "
                "look for a quote that is never closed."
            ) from None
        fault = f"closes in the middle of a cell, on line {skip + reader.line_num}"
        raise SourceError(
            f"{path}, line {line}: a quote that opens here "
            f"{'is never closed' if 'end of data' in str(error) else fault}. Put quotes around the whole "
            'cell, and write each quote inside it twice ("").'
        ) from None


def find_layout(path: Path, settings: CsvSettings, wanted: Sequence[str]) -> CsvLayout:
    with open_text(path, settings.encoding) as text:
        for _ in islice(line_blocks(text, path, size=0), settings.skip or 0):
            pass
        head, encoding = text.read(_HEAD_CHARACTERS).removeprefix("\ufeff"), text.encoding
    lines = list(islice(StringIO(head, newline=""), _HEAD_LINES))
    if "\0" in "".join(lines[:1]):
        raise SourceError(f"{path} is not text. Save it as CSV UTF-8, or set `csv: {{encoding: ...}}`.")
    names = {fold(name) for name in wanted}
    best: tuple[tuple[int, bool, int, int], CsvLayout] | None = None
    for delimiter in _delimiters(path, settings.delimiter):
        rows = _rows_by_line(lines, delimiter, path)
        if not rows or not head.strip(",;| \t\r\n"):
            continue
        usual = Counter(len(cells) for cells in rows.values()).most_common(1)[0][0]
        line = min(rows) if settings.skip is not None else _header_line(rows, names)
        header = rows[line]
        fit = (_matches(header, names), len(header) == usual > 1, -line, len(header))
        if best is None or fit > best[0]:
            spaced = _is_spaced(lines[line - 1 :], delimiter)
            best = fit, CsvLayout(encoding, delimiter, (settings.skip or 0) + line - 1, header, spaced)
    if best is None:
        list(records([lines], ",", path))  # A broken quote is the likelier cause, and has its own message.
        below = f" below the {settings.skip} lines of `csv: {{skip}}`" if settings.skip else ""
        raise SourceError(f"{path} is empty{below}. It needs a header line that names the columns.")
    return best[1]


def _delimiters(path: Path, setting: str | None) -> Sequence[str]:
    if setting is None:
        return ("\t", ",", ";") if {".tsv", ".tab"} & set(path.suffixes) else _DELIMITERS
    delimiter = "\t" if setting in ("\\t", "tab") else setting
    if len(delimiter) > 1 or delimiter in '"\r\n' or delimiter.isalnum():
        raise SourceError(
            f'`csv: {{delimiter}}` cannot be {setting!r}. Give the one character itself, as in ";".'
        )
    return (delimiter,)


def _rows_by_line(lines: list[str], delimiter: str, path: Path) -> dict[int, list[str]]:
    """The records that hold something. A title need not be valid CSV, so a broken line is passed over."""
    rows: dict[int, list[str]] = {}
    start = 0
    while start < len(lines):
        with suppress(SourceError):
            for group in records([lines], delimiter, path, start, spaced=delimiter != " "):
                rows |= {line: cells for line, cells in group.items() if _filled(cells)}
                start = max(group, default=start)
            break
        start += 1
    return rows


def _is_spaced(lines: list[str], delimiter: str) -> bool:
    """Whether a space follows each delimiter in header and rows alike, or comes before a quoted cell."""
    bare = re.sub(r'"[^"]*"?', '"', "".join(lines))
    tight = re.search(re.escape(delimiter) + r'[^ "\r\n]', bare)
    header, *rows = bare.splitlines()
    throughout = not tight and delimiter + " " in header and any(delimiter + " " in row for row in rows)
    return delimiter != " " and (throughout or delimiter + ' "' in bare)


def _header_line(rows: dict[int, list[str]], names: set[str]) -> int:
    """The line that holds most of the spec's columns, or else the first one that is not a title."""
    line = max(rows, key=lambda number: _matches(rows[number], names))
    found = _matches(rows[line], names)
    widest_above = max((_filled(cells) for number, cells in rows.items() if number < line), default=0)
    # One match below a full row is a cell that happens to hold a column's name.
    if found > 1 or (found and widest_above < max(2, _filled(rows[line]))):
        return line
    usual = Counter(_filled(cells) for cells in rows.values()).most_common(1)[0][0]
    width = Counter(map(len, rows.values())).most_common(1)[0][0]
    # A title starts at the left. A header such as `,text`, over pandas' unnamed index, ends at the right.
    return next(
        number
        for number, cells in rows.items()
        if _filled(cells) >= min(2, usual) or (len(cells) == width and cells[-1].strip())
    )


def _matches(cells: list[str], names: set[str]) -> int:
    return len(names.intersection(map(fold, cells)))


def _filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)
