"""The rows of a CSV or TSV file."""

import re
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from hunch_duckdb.errors import SourceError
from hunch_duckdb.sources.csv_layout import find_layout, records
from hunch_duckdb.sources.location import literal_path, open_bytes, open_text
from hunch_duckdb.sources.names import Spelling, fold
from hunch_duckdb.sources.part import BATCH_ROWS, Part, in_groups, text_batch
from hunch_duckdb.spec.models import CsvSettings

_EMPTY = "empty row{s} skipped"
_HEADER = "repeated header line{s} skipped"
_SHORT = "short row{s} skipped, with nothing in the spec's columns"
_PADDED = "short row{s} filled with empty cells"
_TITLE = "line{s} above the header skipped"

_READ = """
    select coalesce(columns(*), '') from read_csv(
        $path, columns = $columns, delim = $delimiter, skip = $skip, quote = '"', escape = '"',
        header = false, auto_detect = false, strict_mode = true, hive_partitioning = false
    )
"""


def _is_named(cell: str, folded: str) -> bool:
    return fold(cell.removeprefix("\ufeff")) == folded


class _IrregularError(Exception):
    """DuckDB cannot go on, so the rest is read line by line: to tidy it, or to name the line at fault."""


def _has_quotes_around_spaces(path: Path) -> bool:
    """DuckDB would read the broken cell `"He said" "no"` as `He said no`."""
    with open_bytes(path) as file:
        chunks = iter(lambda: file.read(1 << 20) + file.readline(1 << 20), b"")
        return any(re.search(rb'"(?<!"")(?:"")*+ ++"', chunk) for chunk in chunks)


class CsvFile:
    def __init__(
        self, path: Path, settings: CsvSettings, key: str | None, wanted: Sequence[str], spelling: Spelling
    ) -> None:
        self._path = path
        self._layout = layout = find_layout(path, settings, wanted)
        self._names = spelling.of(layout.header, f"{path}, line {layout.skip + 1}")
        self._titles = 0 if settings.skip is not None else layout.skip
        self._folded_header = [fold(name) for name in layout.header]
        needed = [i for i, name in enumerate(self._names) if name in wanted and name != key]
        self._needed = needed or range(len(self._names))

    def part(self) -> Part:
        counts = Counter({_TITLE: self._titles})
        return Part(map(self._tidied, self._batches(counts)), self._place_of, counts, self._path)

    def _batches(self, counts: Counter[str]) -> Iterator[pa.RecordBatch]:
        yield text_batch(self._names, [[] for _ in self._names])
        delivered, found = 0, Counter[str]()
        try:
            for batch in self._read_regular(found):
                delivered += batch.num_rows
                yield batch
        except _IrregularError:
            found.clear()
            rows = (cells for _, cells in self._read_by_line(found))
            for group in in_groups(islice(rows, delivered, None)):
                yield text_batch(self._names, zip(*group, strict=True))
        counts.update(found)

    def _read_regular(self, counts: Counter[str]) -> Iterator[pa.RecordBatch]:
        layout = self._layout
        if layout.encoding not in ("utf-8", "utf-8-sig") or layout.delimiter == " ":
            raise _IrregularError
        parameters = {
            "path": literal_path(self._path),
            "columns": {f"c{i}": "VARCHAR" for i in range(len(self._names))},
            "delimiter": layout.delimiter,
            "skip": layout.skip,
        }
        header_seen = False
        try:
            if _has_quotes_around_spaces(self._path):
                raise _IrregularError
            with duckdb.connect() as con:
                for batch in con.sql(_READ, params=parameters).to_arrow_reader(BATCH_ROWS):
                    if not header_seen:
                        # DuckDB's `skip` counts records, so a title with quotes in it can put it elsewhere.
                        if [column[0].as_py() for column in batch.columns] != layout.header:
                            raise _IrregularError
                        batch, header_seen = batch.slice(1), True
                    yield self._without_filler(batch, counts).rename_columns(self._names)
        except (duckdb.Error, pa.ArrowException, OSError, UnicodeError, EOFError, zlib.error):
            raise _IrregularError from None
        if not header_seen:
            raise _IrregularError

    def _without_filler(self, batch: pa.RecordBatch, counts: Counter[str]) -> pa.RecordBatch:
        column = next(i for i, name in enumerate(self._folded_header) if name)
        cells, name = pc.utf8_trim_whitespace(batch.column(column)), self._layout.header[column].strip()
        spellings = [name, name.lower(), name.upper(), name.title()]
        lookalikes = pa.array(["", *spellings, *(f"\ufeff{each}" for each in spellings)])
        suspect = pc.is_in(cells, lookalikes)
        if not suspect.true_count:
            return batch
        rows = zip(*(cells.to_pylist() for cells in batch.filter(suspect).columns), strict=True)
        dropped = pa.array([self._is_filler(list(row), counts) for row in rows])
        return batch.filter(pc.invert(pc.replace_with_mask(suspect, suspect, dropped)))

    def _is_filler(self, cells: list[str], counts: Counter[str]) -> bool:
        if not any(map(str.strip, cells)):
            counts[_EMPTY] += 1
            return True
        # Exports joined end to end repeat their header. With one column, the same word may well be a row.
        if len(cells) > 1 and all(map(_is_named, cells, self._folded_header)):
            counts[_HEADER] += 1
            return True
        return False

    def _read_by_line(self, counts: Counter[str]) -> Iterator[tuple[int, list[str]]]:
        layout, width = self._layout, len(self._names)
        with open_text(self._path, layout.encoding) as text:
            for line, cells in islice(records(text, layout.delimiter, self._path, layout.skip), 1, None):
                if (cells == [""] and width > 1) or self._is_filler(cells, counts):
                    continue
                if len(cells) > width:
                    if any(cells[width:]):
                        raise SourceError(
                            f"{self._path}, line {line}: {len(cells)} fields, but the header on line "
                            f"{layout.skip + 1} has {width}. Put quotes around a cell that holds "
                            f"{layout.delimiter!r}, or set `csv: {{delimiter: ..., skip: ...}}` if the "
                            "header was misread."
                        )
                    del cells[width:]
                elif len(cells) < width:
                    cells += [""] * (width - len(cells))
                    if not any(cells[i].strip() for i in self._needed):
                        counts[_SHORT] += 1
                        continue
                    counts[_PADDED] += 1
                yield line, cells

    def _tidied(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        if self._layout.spaced:
            first, *rest = batch.columns
            batch = pa.record_batch(
                [first, *(pc.replace_substring_regex(c, "^ ", "") for c in rest)], self._names
            )
        # Spreadsheets save columns that have neither a name nor a value.
        used = [
            i for i, name in enumerate(self._folded_header) if name or pc.not_equal(batch[i], "").true_count
        ]
        # DuckDB and dbt read an empty cell as NULL.
        batch = batch.select(used)
        return pa.record_batch(
            [pc.if_else(pc.equal(c, ""), None, c) for c in batch.columns], batch.schema.names
        )

    def _place_of(self, index: int) -> str:
        for line, _ in islice(self._read_by_line(Counter()), index, None):
            return f"{self._path}, line {line}"
        return f"{self._path}, row {index + 1}"
