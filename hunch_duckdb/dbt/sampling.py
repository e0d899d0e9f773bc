"""A target's `sample` in dbt: a model judges the rows whose arguments hash lowest, and the rest get NULL.

A function sees one batch at a time, in no fixed order. So a model's query is first run as a preview, which
asks nothing and only collects the hashes.
"""

import re
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from duckdb import DuckDBPyConnection, StatementType

from hunch_duckdb.dbt.functions import functions_called
from hunch_duckdb.pipeline.keys import state_keys

# How dbt fills a table: `create table t as (query)`, or under a contract, `insert into t (columns) (query)`.
_FILLING = re.compile(
    r'\b(?:create\s+(?:temporary\s+)?table\s[^(;]*?\sas|insert\s+into\s[^(;]*\((?:"[^"]*"|[^()"])*\))'
    r"\s*(\(.*\))[\s;]*\Z",
    re.DOTALL | re.IGNORECASE,
)


class Sample:
    """The distinct rows that one function may judge in one model. There are never more than `size`."""

    def __init__(self, size: int) -> None:
        self._size, self._lock = size, threading.Lock()
        self._chosen = np.empty(0, np.int64)
        self._lowest: np.ndarray | None = None
        """During a preview, the lowest hashes so far."""

    @contextmanager
    def previewing(self) -> Iterator[None]:
        self._lowest = np.empty(0, np.int64)
        try:
            yield
            self._choose(self._lowest)
        finally:
            self._lowest = None

    def blank_the_rest(self, arguments: Sequence[pa.ChunkedArray]) -> list[pa.ChunkedArray]:
        """The arguments, with NULL in the rows outside the sample. The pipeline leaves such rows out."""
        hashes = state_keys(
            [each.combine_chunks().cast(pa.string()).fill_null("") for each in arguments]
        ).high
        candidates = hashes[np.logical_or.reduce([np.asarray(each.is_valid()) for each in arguments])]
        with self._lock:
            if self._lowest is not None:
                if len(self._lowest) == self._size:
                    candidates = candidates[candidates < self._lowest[-1]]
                self._lowest = np.union1d(self._lowest, candidates)[: self._size]
                kept = np.zeros(len(hashes), np.bool_)
            else:
                # Rows that no preview saw, as in a Python model, take any room that is left.
                self._choose(candidates)
                kept = np.isin(hashes, self._chosen)
        return [pc.if_else(kept, each, pa.scalar(None, each.type)) for each in arguments]

    def _choose(self, hashes: np.ndarray) -> None:
        if room := self._size - len(self._chosen):
            self._chosen = np.union1d(self._chosen, np.setdiff1d(hashes, self._chosen)[:room])


class SamplingCursor:
    """Previews each statement that may call a sampled function, and then runs it."""

    def __init__(self, cursor: DuckDBPyConnection, samples: Mapping[str, Sample], code: str) -> None:
        """`code` is that of the node and of the views which it reads."""
        self._cursor, self._samples = cursor, samples
        self._may_call = bool(functions_called(code, samples))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._cursor, name)

    def execute(self, sql: str, *parameters: Any) -> DuckDBPyConnection:
        if any(parameters) or not (self._may_call or functions_called(sql, self._samples)):
            return self._cursor.execute(sql, *parameters)
        # One at a time, because a query may need the `sql_header` before it.
        for statement in self._cursor.extract_statements(sql):
            if statement.type == StatementType.SELECT and not sql.startswith("describe"):
                self._preview(statement.query)
            elif filling := _FILLING.search(statement.query):
                self._preview(filling[1])
            self._cursor.execute(statement.query)
        return self._cursor

    def _preview(self, query: str) -> None:
        with ExitStack() as previews:
            for sample in self._samples.values():
                previews.enter_context(sample.previewing())
            # This runs the whole query, and keeps none of its rows.
            self._cursor.execute(f"explain analyze {query}").fetchall()
