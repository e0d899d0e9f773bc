"""What the readers of every format share."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from hunch_duckdb.errors import SourceError
from hunch_duckdb.sources.names import Spelling
from hunch_duckdb.spec.models import CsvSettings

if TYPE_CHECKING:
    import pyarrow as pa

BATCH_ROWS = 16_384
BATCH_CHARACTERS = 2**24


class ReadOptions(NamedTuple):
    csv: CsvSettings
    key: str | None
    wanted: Sequence[str]  # the columns that the spec names
    spelling: Spelling
    view: str | None = None  # what a row of traces(...) is


@dataclass(frozen=True)
class SourceFile:
    """The rows of one file. Batches hold text or NULL, and may differ in their columns."""

    batches: Iterable["pa.RecordBatch"]
    place_of: Callable[[int], str]  # says where a person finds the row with this index
    counts: Counter[str] = field(default_factory=Counter)  # complete once the batches are read
    path: Path | None = None  # unset for traces, whose files are read as one


def text_batch(names: Sequence[str], columns: Iterable[Sequence[str | None]]) -> "pa.RecordBatch":
    import pyarrow as pa

    return pa.record_batch([pa.array(column, pa.string()) for column in columns], names=list(names))


def _in_groups(rows: Iterable[list[str | None]]) -> Iterator[list[list[str | None]]]:
    group, size = [], 0
    for row in rows:
        group.append(row)
        size += sum(map(len, filter(None, row)))
        if len(group) == BATCH_ROWS or size > BATCH_CHARACTERS:
            yield group
            group, size = [], 0
    if group:
        yield group


def batches_of_mappings(
    rows: Iterable[Mapping[str, str | None]], spelling: Spelling, place_of: Callable[[int], str]
) -> Iterator["pa.RecordBatch"]:
    """Rows may differ in their keys: a key that a row lacks is NULL."""
    positions: dict[str, int] = {}

    def aligned() -> Iterator[list[str | None]]:
        keys: tuple[str, ...] = ()
        slots: list[int] = []
        for index, row in enumerate(rows):
            if tuple(row) != keys:
                keys = tuple(row)
                try:
                    names = spelling.of(keys, "")
                except SourceError as error:
                    raise SourceError(f"{place_of(index)}{error}") from None
                slots = [positions.setdefault(name, len(positions)) for name in names]
            cells: list[str | None] = [None] * len(positions)
            for slot, cell in zip(slots, row.values(), strict=True):
                cells[slot] = cell
            yield cells

    done = 0
    for group in _in_groups(aligned()):
        columns = list(zip_longest(*group))
        try:
            batch = text_batch(list(positions)[: len(columns)], columns)
        except UnicodeEncodeError as error:
            index = done + next(i for i, row in enumerate(group) if error.object in row)
            raise SourceError(
                f"{place_of(index)}: a cell holds half of a character (a lone surrogate). Remove it."
            ) from None
        done += len(group)
        yield batch
