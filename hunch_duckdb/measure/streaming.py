"""Rows that DuckDB reads a batch at a time, because they would not all fit in memory."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import TypeAlias

import pyarrow as pa

from hunch_duckdb.pipeline.decisions import Mask

Column: TypeAlias = pa.ChunkedArray | Callable[[int], pa.Array]
"""A whole column, or a function that gives its part for the batch with this index."""


@dataclass(frozen=True)
class StreamedRows:
    columns: Mapping[str, Column]
    starts: Sequence[int]
    """Each batch's first row, and then the number of rows."""
    left_out: Mask | None = None

    def __len__(self) -> int:
        return self.starts[-1]

    def only(self, names: Collection[str]) -> "StreamedRows":
        """DuckDB does not tell a stream which columns it needs."""
        needed = {name: each for name, each in self.columns.items() if name in names}
        return replace(self, columns=needed or dict([next(iter(self.columns.items()))]))

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        schema = next(self._batches()).schema
        return pa.RecordBatchReader.from_batches(schema, self._batches()).__arrow_c_stream__()

    def _batches(self) -> Iterator[pa.RecordBatch]:
        for index, (start, end) in enumerate(pairwise(self.starts)):
            parts = (
                c(index) if callable(c) else c[start:end].combine_chunks() for c in self.columns.values()
            )
            batch = pa.record_batch(list(parts), names=list(self.columns))
            yield batch if self.left_out is None else batch.filter(~self.left_out[start:end])
