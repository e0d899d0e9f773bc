"""Reads the cells of a sheet that has come back, however it was saved."""

import io
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from hunch_duckdb.errors import SourceError
from hunch_duckdb.review.sheet import REFERENCE, Reference, Stamp, loosely, parse_reference
from hunch_duckdb.sources.csv_layout import records
from hunch_duckdb.sources.formats import WORKBOOKS
from hunch_duckdb.sources.workbook import open_sheets, sheet_rows

_Rows = Iterable[tuple[int, list[str]]]
_REFERENCE = loosely(REFERENCE)


class SheetRow(NamedTuple):
    place: str
    reference: Reference | None
    cells: dict[str, list[str]]
    """The filled cells under each name, spelled `loosely`. A copied column gives a name several."""


class ReturnedSheet:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.names: set[str] = set()
        sheets: dict[str, _Rows]
        if path.suffix.lower() in WORKBOOKS:
            sheets = {f"{sheet.name} row": sheet_rows(sheet) for sheet in open_sheets(path)}
        else:
            sheets = {"row": _csv_rows(path)}
        self.rows = [row for name, rows in sheets.items() for row in self._below_header(name, rows)]
        stamps = {row.reference.stamp for row in self.rows if row.reference}
        if not stamps:
            raise SourceError(
                f"{path} has no {REFERENCE} column, or nothing readable in it. That column ties each answer "
                "to its text and question. Start from a file that `hunch review --export` wrote, and keep it."
            )
        if len(stamps) > 1:
            raise SourceError(
                f"{path} holds rows of several exports. Nothing was saved. Import each one apart."
            )
        self.stamp: Stamp = stamps.pop()

    def _below_header(self, place: str, rows: _Rows) -> Iterator[SheetRow]:
        header: list[str] = []
        for number, cells in rows:
            names_it = any(len(cell) < 20 and loosely(cell) == _REFERENCE for cell in cells)
            if names_it and not any(map(parse_reference, cells)):
                header = list(map(loosely, cells))
                self.names.update(header)
            elif header:
                filled: dict[str, list[str]] = {}
                for name, cell in zip(header, cells, strict=False):
                    if cell.strip():
                        filled.setdefault(name, []).append(cell.strip())
                yield SheetRow(f"{place} {number}", parse_reference(filled.pop(_REFERENCE, [""])[0]), filled)


def _csv_rows(path: Path) -> _Rows:
    """Rows are numbered as a spreadsheet shows them, so one with line breaks counts once."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise SourceError(f"{path} cannot be read: {error.strerror}.") from error
    # Excel's plain "CSV" is in a local code page. That spoils only texts, which are not needed, and answers
    # beyond ASCII, which are then reported.
    lines = list(io.StringIO(data.decode(json.detect_encoding(data), "replace"), newline=""))
    for skip, line in enumerate(lines):
        for delimiter in ",;\t|" if "hunch" in line.lower() else "":
            cells = next(records([[line]], delimiter, path, spaced=True)).get(1, [])
            if len(cells) > 1 and _REFERENCE in map(loosely, cells):
                groups = records([lines], delimiter, path, skip, spaced=True)
                return enumerate((cells for group in groups for cells in group.values()), skip + 1)
    return []
