"""`results`: the source's rows with their stored answers."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from hunch_duckdb.commands.session import Session, chosen_source
from hunch_duckdb.datasets.history import History
from hunch_duckdb.datasets.output import answer_table
from hunch_duckdb.display import counted, printable
from hunch_duckdb.errors import ArgumentError
from hunch_duckdb.pipeline.loading import PathInput
from hunch_duckdb.pipeline.missing import Collect, Fetch, Refuse, Requests
from hunch_duckdb.pipeline.pipeline import Pipeline
from hunch_duckdb.pipeline.resolver import Resolver
from hunch_duckdb.pipeline.run import OnError, Run
from hunch_duckdb.pipeline.state import States
from hunch_duckdb.spec.loading import SpecInput

_SHOWN = 10


class _LeaveEmpty(Collect):
    """As under `Refuse`, a free engine still answers."""

    def handle(self, resolver: Resolver, states: States, requests: Requests, run: Run) -> bool:
        handle = super().handle if resolver.engine.remote else Fetch().handle
        return handle(resolver, states, requests, run)


class Rows(Sequence[dict[str, Any]]):
    """A sequence of dicts, which are made only as they are read. DuckDB and Polars read it as Arrow."""

    def __init__(self, table: pa.Table) -> None:
        self._table = table

    def to_arrow(self) -> pa.Table:
        return self._table

    def to_pandas(self) -> Any:
        return self._table.to_pandas()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._table.__arrow_c_stream__(requested_schema)

    def __len__(self) -> int:
        return int(self._table.num_rows)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return (row for batch in self._table.to_batches(2048) for row in batch.to_pylist())

    def __getitem__(self, index: int | slice) -> Any:
        places = range(len(self))[index]
        if isinstance(places, range):
            return Rows(self._table.take(pa.array(places, pa.int64())))
        return self._table.slice(places, 1).to_pylist()[0]

    def __repr__(self) -> str:
        return printable(f"<{counted(len(self), 'row')}: {', '.join(self._table.column_names)}>")

    def _repr_html_(self) -> str:
        from hunch_duckdb.reporting.html import rows_fragment

        return rows_fragment(self._table.column_names, self._table.slice(0, _SHOWN).to_pylist(), len(self))


def results(
    spec: SpecInput | Pipeline,
    base: PathInput = ".",
    *,
    source: PathInput | None = None,
    traffic: bool = False,
    model: str | None = None,
    node: str | None = None,
    sample: int | None = None,
    target: str | None = None,
    on_error: OnError = "fail",
) -> Rows:
    """Today's rows with their answers, in the columns that `run(output=...)` writes. It pays for nothing.

    A hosted engine's answer that is not stored is an error or, with `on_error="null"`, an empty label.
    """
    session = Session(
        spec, base, chosen_source(source, traffic), model, node, sample, target, on_error=on_error
    )
    dataset, *others = session.datasets()
    if others:
        raise ArgumentError("These judgments read different rows, so they cannot share a table. Give a node.")
    on_missing = (
        _LeaveEmpty("its answer is not stored") if on_error == "null" else Refuse("Call run() first.")
    )
    with session.running() as run:
        return Rows(answer_table(dataset, replace(run, on_missing=on_missing), History([dataset], model)))
