"""Two things that a function learns only when it is called through a connection's own macro.

Which call it is. DuckDB evaluates an expression that a query repeats just once, for every row, even when
each use is inside `coalesce`. So the macro gives each call a number, which makes the calls differ.

Whether the connection was interrupted. DuckDB looks only between batches, and tells a function nothing. So
`interrupt` is wrapped to count its calls.
"""

import threading
import time
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, wraps
from itertools import count

import duckdb
import pyarrow as pa
from duckdb import DuckDBPyConnection

from hunch_duckdb.errors import StoppedError
from hunch_duckdb.udf import add_function, is_taken

CALL_SITE = "system.main._hunch_call_site()"
"""SQL for a macro to pass as the first argument. DuckDB turns it into a constant while it plans the query."""


@dataclass
class _Count:
    value: int = 0


_sites, _latest_site = count(1), _Count()
_interrupts = weakref.WeakKeyDictionary[DuckDBPyConnection, "Interrupts"]()


def _next_site() -> int:
    _latest_site.value = site = next(_sites)
    return site


def add_call_site(con: DuckDBPyConnection) -> None:
    """Make `CALL_SITE` work on the connection's database."""
    if not is_taken(con, "_hunch_call_site"):
        add_function(con, "_hunch_call_site", _next_site, [], duckdb.sqltypes.BIGINT)


def by_call_site(call: Callable[..., pa.Array]) -> Callable[..., pa.Array]:
    """`call` behind a first argument of `CALL_SITE`. Calls in one query on the same batch share a result."""
    last_of_thread: dict[int, tuple[int, set[int], tuple[pa.ChunkedArray, ...], pa.Array]] = {}

    def function(sites: pa.ChunkedArray, *arguments: pa.ChunkedArray) -> pa.Array:
        thread, site, planned = threading.get_ident(), sites[0].as_py(), _latest_site.value
        if last := last_of_thread.get(thread):
            planned_then, served, given, result = last
            # A new plan, or the same call again, may belong to a later query.
            if planned == planned_then and site not in served and given == arguments:
                served.add(site)
                return result
        result = call(*arguments)
        last_of_thread[thread] = (planned, {site}, arguments, result)
        return result

    return function


class Interrupts:
    """The calls to one connection's `interrupt`."""

    def __init__(self) -> None:
        self.count = 0
        self._last_stop = (0, 0.0)

    @staticmethod
    def of(con: DuckDBPyConnection) -> "Interrupts":
        _count_interrupts()
        return _interrupts.setdefault(con, Interrupts())

    def run(
        self, call: Callable[[Callable[[], bool]], pa.Array], returns: pa.DataType, rows: int
    ) -> pa.Array:
        """Judge one batch. `call` is given a test of whether to stop, and then raises StoppedError."""
        before, (planned, stopped_at) = self.count, self._last_stop
        # Another function in the same select list is still called for the batch that was stopped.
        follows_a_stop = planned == _latest_site.value and time.monotonic() < stopped_at + 1
        try:
            return call(lambda: follows_a_stop or self.count != before)
        except StoppedError:
            if self.count == before:
                raise
        self._last_stop = (_latest_site.value, time.monotonic())
        # DuckDB raises InterruptException before anything reads these. An error would take its place.
        return pa.nulls(rows, returns)


@cache
def _count_interrupts() -> None:
    original = DuckDBPyConnection.interrupt

    @wraps(original)
    def interrupt(con: DuckDBPyConnection) -> None:
        original(con)
        if interrupts := _interrupts.get(con):
            interrupts.count += 1

    DuckDBPyConnection.interrupt = interrupt  # type: ignore[method-assign, assignment]
