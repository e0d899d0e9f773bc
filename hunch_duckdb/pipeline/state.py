"""What the model sees of a row: line ends made uniform, then redacted, then clipped."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from hunch_duckdb.errors import RowError
from hunch_duckdb.pipeline.keys import state_keys
from hunch_duckdb.redaction import redactor_for
from hunch_duckdb.spec.models import MAX_CELL_BYTES, Spec
from hunch_duckdb.spec.prompt import State
from hunch_duckdb.store.index import Keys
from hunch_duckdb.store.journal import StateKey

Rows = NDArray[np.intp] | list[int]


@dataclass
class States:
    """A batch of states, column by column. `bare` means one column that is sent without its name."""

    names: Sequence[str]
    columns: Sequence[pa.Array]
    bare: bool
    _keys: Keys | None = None

    def __len__(self) -> int:
        return len(self.columns[0])

    @property
    def keys(self) -> Keys:
        # Not a cached_property: in Python 3.11 that lets only one thread hash at a time.
        if self._keys is None:
            self._keys = state_keys(self.columns)
        return self._keys

    @property
    def table(self) -> pa.Table:
        return pa.table(list(self.columns), names=list(self.names))

    def only(self, rows: NDArray[np.bool_]) -> "States":
        if rows.all():
            return self
        columns = [each.filter(rows) for each in self.columns]
        return States(self.names, columns, self.bare, self.keys.take(rows))

    def key_tuples(self, rows: Rows) -> list[StateKey]:
        return list(zip(self.keys.high[rows].tolist(), self.keys.low[rows].tolist(), strict=True))

    def sent(self, rows: Rows) -> list[State]:
        chosen = self.table.take(pa.array(rows, pa.int64()))
        states: list[State] = (chosen.column(0) if self.bare else chosen).to_pylist()
        return states


class StatePreparer:
    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        self._redact = redactor_for(*spec.redact) if spec.redact else None

    def __call__(self, columns: Sequence[pa.Array]) -> States:
        names = self._spec.state_columns
        prepared = [self._prepare(name, column) for name, column in zip(names, columns, strict=True)]
        return States(names, prepared, isinstance(self._spec.state, str))

    def _prepare(self, name: str, texts: pa.Array) -> pa.Array:
        if texts.null_count:
            texts = texts.fill_null("")
        data = _bytes_of(texts)
        if len(data) > MAX_CELL_BYTES and (size := pc.max(pc.binary_length(texts)).as_py()) > MAX_CELL_BYTES:
            raise RowError(
                f"{self._spec.judgment}: a cell of {name!r} has {size:,} bytes, and the most is "
                f"{MAX_CELL_BYTES:,}. Its batch was not asked. Shorten it, as with left({name}, 100000)."
            )
        if b"\r" in data:
            texts = pc.replace_substring(pc.replace_substring(texts, "\r\n", "\n"), "\r", "\n")
        if self._redact:
            texts = self._redact(texts)
        return _clip(texts, length) if (length := self._spec.clip.get(name)) else texts


def _bytes_of(texts: pa.Array) -> bytes:
    """All the text in one piece, because one scan of that is far quicker than visiting each row."""
    _, offsets, data = texts.buffers()
    if not data:
        return b""
    bounds = memoryview(offsets).cast("i")
    return bytes(memoryview(data)[bounds[texts.offset] : bounds[texts.offset + len(texts)]])


def _clip(texts: pa.Array, length: int) -> pa.Array:
    too_long = pc.greater(pc.utf8_length(texts), abs(length))
    if not too_long.true_count:
        return texts
    kept = pc.utf8_slice_codeunits(texts, 0, length) if length > 0 else pc.utf8_slice_codeunits(texts, length)
    marked = pc.binary_join_element_wise(*((kept, "…") if length > 0 else ("…", kept)), "")
    return pc.if_else(too_long, marked, texts)
