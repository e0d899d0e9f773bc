"""Reads a CSV or TSV file."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import chain, islice
from operator import itemgetter
from pathlib import Path
from typing import Any

from hunch_duckdb.errors import SourceError
from hunch_duckdb.sources.csv_layout import find_layout, records
from hunch_duckdb.sources.file import BATCH_CHARACTERS, BATCH_ROWS, ReadOptions, SourceFile
from hunch_duckdb.sources.formats import Location
from hunch_duckdb.sources.names import fold
from hunch_duckdb.sources.text import line_blocks, open_text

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
        settings, key, wanted, spelling, _ = options
        self._path = path
        self._layout = layout = find_layout(path, settings, wanted)
        self._names = spelling.of(layout.header, f"{path}, line {layout.skip + 1}")
        self.titles = 0 if settings.skip is not None else layout.skip
        self._folded_header = [fold(name) for name in layout.header]
        # Matches a first cell that is empty or the header's, among first cells that are joined by NUL.
        around = rf"[\s{_AROUND_A_NAME}]*+"
        self._filler_start = re.compile(f"\0{around}(?:{re.escape(self._folded_header[0])}{around})?\0")
        needed = [i for i, name in enumerate(self._names) if name in wanted and name != key]
        self._needed = needed or range(len(self._names))

    def batches(self, counts: Counter[str]) -> Iterator[Any]:
        import pyarrow as pa

        row = pa.struct(dict.fromkeys(self._names, pa.string()))
        pieces, rows, size = [], 0, 0
        for group in self._groups(counts):
            # Converting a few rows at a time is quicker, since they are still in the processor's cache.
            pieces.append(pa.array(list(map(tuple, group.values())), row))
            rows, size = rows + len(group), size + pieces[-1].get_total_buffer_size()
            if rows >= BATCH_ROWS or size > BATCH_CHARACTERS:
                yield self._batch(pa.concat_arrays(pieces))
                pieces, rows, size = [], 0, 0
        yield self._batch(pa.chunked_array(pieces, row).combine_chunks())

    def _batch(self, rows: Any) -> Any:
        import pyarrow as pa
        import pyarrow.compute as pc

        columns = {}
        for name, heading, cells in zip(self._names, self._folded_header, rows.flatten(), strict=True):
            empty = pc.equal(cells, "")
            # Spreadsheets save columns that have neither a name nor a value.
            if heading or empty.false_count:
                # DuckDB and dbt read an empty cell as NULL.
                columns[name] = pc.if_else(empty, None, cells) if empty.true_count else cells
        return pa.record_batch(columns)

    def _groups(self, counts: Counter[str]) -> Iterator[dict[int, list[str]]]:
        """Each row's cells by its line number, as many as the header has."""
        layout = self._layout
        with open_text(self._path, layout.encoding) as text:
            blocks = line_blocks(text, self._path)
            for group in records(blocks, layout.delimiter, self._path, layout.skip, spaced=layout.spaced):
                group.pop(layout.skip + 1, None)
                if self._are_plain(group.values()):
                    yield group
                else:
                    yield {line: cells for line, cells in group.items() if self._tidy(line, cells, counts)}

    def _are_plain(self, rows: Collection[list[str]]) -> bool:
        """Whether all have the header's width, and none starts like an empty row or a repeated header."""
        if set(map(len, rows)) != {len(self._names)}:
            return False
        starts = "\0".join(map(itemgetter(0), rows)).casefold()
        return not self._filler_start.search(f"\0{starts}\0")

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
        for line in islice(chain.from_iterable(self._groups(Counter())), index, None):
            return f"{self._path}, line {line}"
        return f"{self._path}, row {index + 1}"
