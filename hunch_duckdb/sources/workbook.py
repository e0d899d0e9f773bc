"""Reads a sheet of a workbook."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineSheet, CellError, SheetVisibleEnum, load_workbook

from hunch_duckdb.errors import SourceError, suggest
from hunch_duckdb.sources.csv_layout import _HEAD_LINES, _header_line, _matches
from hunch_duckdb.sources.file import BATCH_ROWS, ReadOptions, SourceFile, text_batch
from hunch_duckdb.sources.formats import Location
from hunch_duckdb.sources.names import fold
from hunch_duckdb.sources.values import cell_text

_QUICK_BYTES = 2**20


def read_rows(locations: Sequence[Location], options: ReadOptions) -> Iterator[SourceFile]:
    for location in filter(_is_no_lock_file, locations):
        table = _Table(location, options.wanted)
        yield SourceFile(table.batches(options), table.place_of, table.counts, location.path)


def read_header(location: Location, options: ReadOptions) -> Sequence[str] | None:
    """A sheet can only be read whole."""
    is_quick = _is_no_lock_file(location) and location.path.stat().st_size < _QUICK_BYTES
    return _Table(location, options.wanted).header if is_quick else None


def _is_no_lock_file(location: Location) -> bool:
    """Excel keeps one beside a workbook that is open, where a glob finds it."""
    return not location.path.name.startswith("~$")


def open_sheets(path: Path, only: str = "") -> list[CalamineSheet]:
    """The sheet called `only`, or else those that are not hidden."""
    try:
        with load_workbook(path) as book:
            if only and only not in book.sheet_names:
                raise SourceError(f"{path} has no sheet {only!r}. {suggest(only, book.sheet_names)}")
            shown = [each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible]
            return [
                book.get_sheet_by_name(name, load_merged_cells=False) for name in ([only] if only else shown)
            ]
    except (CalamineError, OSError) as error:
        raise SourceError(f"{path} cannot be read: {error}. Save the sheet as CSV UTF-8.") from error


def sheet_rows(sheet: CalamineSheet) -> Iterator[tuple[int, list[str]]]:
    """Each row's number, and its cells as text from column A on."""
    margin = [""] * (sheet.start[1] if sheet.start else 0)
    rows: Iterator[Sequence[object]] = sheet.iter_rows(preserve_errors=True)
    for number, cells in enumerate(rows, 1):
        yield number, margin + [cell if type(cell) is str else _text(cell) for cell in cells]


def _text(value: object) -> str:
    if isinstance(value, float):
        # Every number is a float, of which a spreadsheet shows 15 digits.
        return str(int(value)) if value.is_integer() and abs(value) <= 2**53 else f"{value:.15g}"
    return value.value if isinstance(value, CellError) else cell_text(value)


class _Table:
    """The sheet that has most of the spec's columns, from its header down."""

    def __init__(self, location: Location, wanted: Sequence[str]) -> None:
        names, found = set(map(fold, wanted)), []
        for sheet in open_sheets(location.path, location.member):
            filled = (row for row in sheet_rows(sheet) if any(map(str.strip, row[1])))
            if head := dict(islice(filled, _HEAD_LINES)):
                row = _header_line(head, names)
                found.append((_matches(head[row], names), sheet, row, head[row]))
        if not found:
            raise SourceError(f"{location} is empty. It needs a header row that names the columns.")
        most, self._sheet, self._header_row, self.header = max(found, key=lambda each: each[0])
        if most and len(alike := [each[1].name for each in found if each[0] == most]) > 1:
            raise SourceError(
                f"{location} has the spec's columns on several sheets: {', '.join(alike)}. "
                f"Name one, as in xlsx({location.path.name}:{alike[0]})."
            )
        self._name = f"{location.path}, sheet {self._sheet.name}"
        self._numbers: list[int] = []
        self.counts = Counter({"other sheet{s} not read": len(found) - 1})
        self.counts["row{s} above the header skipped"] = self._header_row - 1

    def batches(self, options: ReadOptions) -> Iterator[Any]:
        names = options.spelling.of(self.header, f"{self._name}, row {self._header_row}")
        named = [name for name, heading in zip(names, self.header, strict=True) if heading.strip()]
        yield text_batch(named, [[] for _ in named])
        rows = self._rows()
        while group := list(islice(rows, BATCH_ROWS)):
            columns = zip(names, zip(*group, strict=True), strict=True)
            kept = {name: cells for name, cells in columns if name in named or any(cells)}
            yield text_batch(list(kept), ([cell or None for cell in cells] for cells in kept.values()))

    def _rows(self) -> Iterator[list[str]]:
        for number, cells in islice(sheet_rows(self._sheet), self._header_row, None):
            if not any(map(str.strip, cells)):
                self.counts["empty row{s} skipped"] += 1
            elif len(cells) > 1 and cells == self.header:
                self.counts["repeated header row{s} skipped"] += 1
            else:
                self._numbers.append(number)
                yield cells

    def place_of(self, index: int) -> str:
        return f"{self._name}, row {self._numbers[index]}"
