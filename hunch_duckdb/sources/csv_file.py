"""Reads a CSV or TSV file."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

from hunch_duckdb.errors import SourceError
from hunch_duckdb.sources.csv_layout import find_layout, records
from hunch_duckdb.sources.file import BATCH_CHARACTERS, BATCH_ROWS, ReadOptions, SourceFile, text_batch
from hunch_duckdb.sources.formats import Location
from hunch_duckdb.sources.names import fold
from hunch_duckdb.sources.text import bounded_lines, open_text

_EMPTY = "empty row{s} skipped"
_HEADER = "repeated header line{s} skipped"
_SHORT = "short row{s} skipped, with nothing in the spec's columns"
_PADDED = "short row{s} filled with empty cells"
_TITLE = "line{s} above the header skipped"

# The byte order mark of a joined export keeps the quotes after it from being read as quotes.
_AROUND_A_NAME = '\ufeff" \t\r\n\xa0'


def read_rows(locations: Sequence[Location], options: ReadOptions) -> Iterator[SourceFile]:
    for location in locations:
        file = _CsvFile(location.path, options)
        counts = Counter({_TITLE: file.titles})
        yield SourceFile(file.batches(counts), file.place_of, counts, location.path)


def read_header(location: Location, options: ReadOptions) -> Sequence[str]:
    return find_layout(location.path, options.csv, options.wanted).header


class _CsvFile:
    def __init__(self, path: Path, options: ReadOptions) -> None:
        settings, key, wanted, spelling = options
        self._path = path
        self._layout = layout = find_layout(path, settings, wanted)
        self._names = spelling.of(layout.header, f"{path}, line {layout.skip + 1}")
        self.titles = 0 if settings.skip is not None else layout.skip
        self._folded_header = [fold(name) for name in layout.header]
        needed = [i for i, name in enumerate(self._names) if name in wanted and name != key]
        self._needed = needed or range(len(self._names))

    def batches(self, counts: Counter[str]) -> Iterator[Any]:
        # One list for all the cells of a batch is much quicker to fill and convert than one for each row.
        cells: list[str] = []
        size, most_cells = 0, BATCH_ROWS * len(self._names)
        for _, row in self._rows(counts):
            cells += row
            size += len("".join(row))
            if len(cells) == most_cells or size > BATCH_CHARACTERS:
                yield self._batch(cells)
                cells, size = [], 0
        yield self._batch(cells)

    def _batch(self, cells: list[str]) -> Any:
        columns = {}
        for i, name in enumerate(self._names):
            # DuckDB and dbt read an empty cell as NULL.
            column = [cell or None for cell in cells[i :: len(self._names)]]
            # Spreadsheets save columns that have neither a name nor a value.
            if self._folded_header[i] or any(column):
                columns[name] = column
        return text_batch(list(columns), columns.values())

    def _rows(self, counts: Counter[str]) -> Iterator[tuple[int, list[str]]]:
        """Each row's line number and cells, as many as the header has."""
        layout, width = self._layout, len(self._names)
        # A row that starts like this may be empty or a repeated header. Others need no closer look.
        filler_starts = ("", self._folded_header[0])
        with open_text(self._path, layout.encoding) as text:
            lines = bounded_lines(text, self._path)
            lines = chain([next(lines, "").removeprefix("\ufeff")], lines)
            parsed = records(lines, layout.delimiter, self._path, layout.skip, spaced=layout.spaced)
            for line, cells in islice(parsed, 1, None):
                plain = len(cells) == width and cells[0].strip(_AROUND_A_NAME).casefold() not in filler_starts
                if plain or self._tidy(line, cells, counts):
                    yield line, cells

    def _tidy(self, line: int, cells: list[str], counts: Counter[str]) -> bool:
        """Gives a row the header's width, in place. False if it is to be skipped."""
        width = len(self._names)
        if not any(map(str.strip, cells)):
            counts[_EMPTY] += bool(cells) or width == 1
            return False
        # Exports joined end to end repeat their header. With one column, the same word may well be a row.
        names = (fold(cell.strip(_AROUND_A_NAME)) for cell in cells)
        if len(cells) > 1 and all(map(str.__eq__, names, self._folded_header)):
            counts[_HEADER] += 1
            return False
        if any(cells[width:]):
            raise SourceError(
                f"{self._path}, line {line}: {len(cells)} fields, but the header on line "
                f"{self._layout.skip + 1} has {width}. Put quotes around a cell that holds "
                f"{self._layout.delimiter!r}, or set `csv: {{delimiter: ..., skip: ...}}` if the "
                "header was misread."
            )
        del cells[width:]
        if len(cells) < width:
            cells += [""] * (width - len(cells))
            kept = any(cells[i].strip() for i in self._needed)
            counts[_PADDED if kept else _SHORT] += 1
            return kept
        return True

    def place_of(self, index: int) -> str:
        for line, _ in islice(self._rows(Counter()), index, None):
            return f"{self._path}, line {line}"
        return f"{self._path}, row {index + 1}"
