"""Reads a CSV or TSV file."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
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
        for piece in self._pieces(row, counts):
            pieces.append(piece)
            rows, size = rows + len(piece), size + piece.get_total_buffer_size()
            if rows >= BATCH_ROWS or size > BATCH_CHARACTERS:
                yield self._batch(pa.concat_arrays(pieces))
                pieces, rows, size = [], 0, 0
        yield self._batch(pa.chunked_array(pieces, row).combine_chunks())

    def _pieces(self, row: Any, counts: Counter[str]) -> Iterator[Any]:
        """Arrow reads the rows until one needs tidying or an error, and Python reads the rest."""
        import pyarrow as pa

        from hunch_duckdb.sources.csv_regular import regular_rows

        layout, done = self._layout, self._layout.skip
        with open_text(self._path, layout.encoding) as text:
            for _ in islice(line_blocks(text, self._path, size=0), layout.skip):
                pass
            for block, lines in () if layout.spaced else regular_rows(text, layout.delimiter, self._names):
                if not lines:
                    return
                piece = block[1:] if done == layout.skip else block
                if len(piece) and self._may_be_filler(piece.field(0).to_pylist()):
                    break
                yield piece
                done += lines
        for group in self._groups(counts, done):
            # Converting a few rows at a time is quicker, since they are still in the processor's cache.
            yield pa.array(list(map(tuple, group.values())), row)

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

    def _groups(self, counts: Counter[str], skip: int) -> Iterator[dict[int, list[str]]]:
        """Each row's cells by its line number, as many as the header has, after `skip` lines."""
        layout = self._layout
        with open_text(self._path, layout.encoding) as text:
            blocks = line_blocks(text, self._path)
            for group in records(blocks, layout.delimiter, self._path, skip, spaced=layout.spaced):
                group.pop(layout.skip + 1, None)
                if self._are_plain(group.values()):
                    yield group
                else:
                    yield {line: cells for line, cells in group.items() if self._tidy(line, cells, counts)}

    def _are_plain(self, rows: Collection[list[str]]) -> bool:
        are_whole = set(map(len, rows)) == {len(self._names)}
        return are_whole and not self._may_be_filler(map(itemgetter(0), rows))

    def _may_be_filler(self, first_cells: Iterable[str]) -> bool:
        """Whether any row starts like an empty row or a repeated header."""
        starts = "\0".join(first_cells).casefold()
        return bool(self._filler_start.search(f"\0{starts}\0"))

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
        for line in islice(chain.from_iterable(self._groups(Counter(), self._layout.skip)), index, None):
            return f"{self._path}, line {line}"
        return f"{self._path}, row {index + 1}"
