"""Opens any source as batches of text."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial, reduce
from itertools import chain, groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hunch_duckdb.errors import SourceError
from hunch_duckdb.files import digest
from hunch_duckdb.redaction.excerpt import safe_excerpt
from hunch_duckdb.sources.file import ReadOptions, SourceFile
from hunch_duckdb.sources.location import locate
from hunch_duckdb.sources.names import Spelling
from hunch_duckdb.sources.spill import SpillFile
from hunch_duckdb.spec.models import MAX_CELL_BYTES, CsvSettings

_BYTES_IN_MEMORY = 2**25
_BLANK = "row{s} kept with nothing in the spec's columns"


class _KeptBatch(NamedTuple):
    columns: dict[str, Callable[[], pa.Array]]
    size: int
    first_row: int
    place_of: Callable[[int], str]


class Source:
    """A snapshot of a source's rows, so the rows that were checked are the rows that get asked.

    Rows beyond 32 MB wait in a temporary file.
    """

    def __init__(self, files: Iterable[SourceFile], key: str | None, wanted: Sequence[str]) -> None:
        self._key = key
        self._kept: list[_KeptBatch] = []
        self._bytes = 0
        self._spill = SpillFile()
        self.num_rows = 0
        columns: dict[str, None] = {}
        counts = Counter[str]()
        self._headers: dict[Path | None, dict[str, None]] = {}
        for file in files:
            first_row = 0
            for batch in file.batches:
                columns |= dict.fromkeys(batch.schema.names)
                if batch.num_rows:
                    self._headers.setdefault(file.path, {}).update(dict.fromkeys(batch.schema.names))
                    self._keep(batch, first_row, file.place_of)
                    first_row += batch.num_rows
                    counts[_BLANK] += _count_blank(batch, [name for name in wanted if name != key])
            self.num_rows += first_row
            counts += file.counts
        self.columns = list(columns)
        self.notes = [f"{count:,} {what.format(s='s' * (count > 1))}" for what, count in (+counts).items()]

    def batches(self) -> Iterator[pa.RecordBatch]:
        """The rows in order. Every batch has every column, as text without nulls."""
        for batch in self.batches_with_nulls():
            yield pa.record_batch([cells.fill_null("") for cells in batch.columns], names=self.columns)

    def batches_with_nulls(self) -> Iterator[pa.RecordBatch]:
        """The same, with NULL wherever DuckDB would read one from the source."""
        for index in range(len(self._kept)):
            yield pa.record_batch([self.cells(index, name) for name in self.columns], names=self.columns)

    @property
    def batch_sizes(self) -> list[int]:
        return [each.size for each in self._kept]

    def cells(self, index: int, name: str) -> pa.Array:
        """One column of one batch, with its NULLs."""
        kept = self._kept[index]
        return kept.columns[name]() if name in kept.columns else pa.nulls(kept.size, pa.string())

    def digest(self, names: Iterable[str]) -> str:
        """A hash of those of these columns that the source has, however the rows are batched."""
        hashes = {name: (hashlib.sha256(), hashlib.sha256()) for name in names if name in self.columns}
        for batch in self.batches():
            for name, (of_lengths, of_text) in hashes.items():
                of_lengths.update(pc.binary_length(batch[name]).to_numpy().tobytes())
                of_text.update("".join(batch[name].to_pylist()).encode())
        return digest({name: [each.hexdigest() for each in both] for name, both in hashes.items()})

    def check(self, in_every_file: Sequence[str] = (), *, optional: Sequence[str] = ()) -> None:
        """Refuses a repeated key, or a column that only some files have.

        A file may go without an `optional` column, unless it seems to have it under another name.
        """
        for name in (*in_every_file, *optional):
            having = [header for header in self._headers.values() if name in header]
            usual = set[str]().union(*having)
            for path, header in self._headers.items():
                others = [column for column in header if column not in usual]
                if having and name not in header and (others or name in in_every_file):
                    instead = f" It has {safe_excerpt(', '.join(others), 80)}." if others else ""
                    raise SourceError(
                        f"{path} has no column {name!r}, though other files of the source do; nothing "
                        f"asked.{instead} Add or rename the column there, or narrow the glob."
                    )
        if self._key in self.columns and (repeat := self._first_repeat(self._key)):
            value, first, again = repeat
            shown = repr(safe_excerpt(value, 40)) if value else "an empty cell"
            raise SourceError(
                f"{self._place_of(again)}: the key {self._key!r} is repeated: {shown} is also at "
                f"{self._place_of(first)}. Give each row its own, or name another column as `key`."
            )

    def _first_repeat(self, name: str) -> tuple[str, int, int] | None:
        """The value and its two rows. Sorting hashes takes a tenth of the memory of a table of the values."""

        def values() -> Iterator[str]:
            batches = (self.cells(index, name).fill_null("") for index in range(len(self._kept)))
            return chain.from_iterable(each.to_pylist() for each in batches)

        hashes = np.fromiter(map(hash, values()), np.int64, self.num_rows)
        hashes.sort()
        shared = set(hashes[1:][hashes[1:] == hashes[:-1]].tolist())
        rows: dict[str, int] = {}
        for row, value in enumerate(values() if shared else ()):
            if hash(value) in shared and rows.setdefault(value, row) != row:
                return value, rows[value], row
        return None

    def _keep(self, batch: pa.RecordBatch, first_row: int, place_of: Callable[[int], str]) -> None:
        size = batch.get_total_buffer_size()
        if size > MAX_CELL_BYTES:
            for name, cells in zip(batch.schema.names, batch.columns, strict=True):
                row = pc.index(pc.greater(pc.binary_length(cells), MAX_CELL_BYTES), True).as_py()
                if row >= 0:
                    raise SourceError(
                        f"{place_of(first_row + row)}: the cell in {name!r} is over the limit of "
                        f"{MAX_CELL_BYTES >> 20} MB. Shorten it, or look for a stray quote."
                    )
        self._bytes += size
        fits, names = self._bytes <= _BYTES_IN_MEMORY, batch.schema.names
        columns = {n: partial(batch.column, n) if fits else self._spill.cells(batch[n]) for n in names}
        self._kept.append(_KeptBatch(columns, len(batch), first_row, place_of))

    def _place_of(self, row: int) -> str:
        for kept in self._kept:
            if row < kept.size:
                return kept.place_of(kept.first_row + row)
            row -= kept.size
        raise IndexError(row)


def _count_blank(batch: pa.RecordBatch, names: Sequence[str]) -> int:
    """Counts the rows with nothing in these columns, which may be lines of totals or units."""
    empty = [pc.equal(batch[name], "").fill_null(True) for name in names if name in batch.schema.names]
    return int(reduce(pc.and_, empty).true_count) if empty else 0


def open_source(
    source: str,
    base: Path,
    *,
    csv: CsvSettings,
    key: str | None,
    wanted: Sequence[str],
    view: str | None = None,
) -> Source:
    """Reads the source once. Columns that match `wanted`, apart from case and space, take its spelling."""
    wanted = [*wanted, key] if key else wanted
    options = ReadOptions(csv, key, wanted, Spelling(wanted), view)
    by_reader = groupby(locate(source, base), lambda location: location.format.reader)
    files = (file for reader, locations in by_reader for file in reader.read_rows(list(locations), options))
    return Source(files, key, wanted)
