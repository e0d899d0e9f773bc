"""How long a failed answer stands in SQL: until the query ends, which a function is never told."""

import sys
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

import duckdb
from duckdb import DuckDBPyConnection

from hunch_duckdb.judging.run import Run
from hunch_duckdb.process import ForkSafeLock

_SECONDS_AMONG_OTHERS = 60.0


@dataclass
class _Looks:
    """Reading the count of queries is itself a query, which no function's watch may take for a user's."""

    count: int = 0
    lock: ForkSafeLock = field(default_factory=ForkSafeLock)


_LOOKS = weakref.WeakKeyDictionary[DuckDBPyConnection, _Looks]()


class QueryWatch:
    """DuckDB evaluates a call twice when its result is filtered, and the filter and the output must agree.

    It numbers a database's queries, and a side cursor may read the count. A query that began between two
    calls is taken for the next one. But one that began during a call is someone else's, and while there are
    such, the count says nothing: failures then stand for a minute.
    """

    def __init__(self, con: DuckDBPyConnection) -> None:
        # Weak, because the function lasts as long as the connection does.
        self._con = weakref.ref(con)
        self._looks = _LOOKS.setdefault(con, _Looks())
        self._others = -sys.maxsize
        self._calls = 0
        self._stand_until = 0.0

    @contextmanager
    def calling(self, run: Run) -> Iterator[None]:
        with self._looks.lock:
            if run.failed or run.on_error == "null":
                self._look(run)
            self._calls += 1
        try:
            yield
        finally:
            with self._looks.lock:
                if run.failed:
                    self._look(run)
                self._calls -= 1

    def _look(self, run: Run) -> None:
        before, self._others = self._others, self._count_others()
        if self._others <= before or not run.failed:
            return
        if self._calls and run.on_error == "null":
            self._stand_until = self._stand_until or time.monotonic() + _SECONDS_AMONG_OTHERS
        elif not self._calls and time.monotonic() > self._stand_until:
            run.failed.clear()
            self._stand_until = 0.0

    def _count_others(self) -> int:
        """When it cannot tell, it counts one more."""
        con, looks = self._con(), self._looks
        with suppress(duckdb.Error):
            if con is not None:
                with con.cursor() as cursor:
                    [(latest,)] = cursor.execute("select current_query_id()").fetchall()
                looks.count += 1
                return int(latest - looks.count)
        return self._others + 1
