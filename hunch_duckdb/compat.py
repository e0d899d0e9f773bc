"""Every workaround for DuckDB, each with its reason.

`tests/test_compat.py` checks each reason against DuckDB itself, so a test fails when one stops being true.
"""

import faulthandler
import glob
import inspect
import os
import re
import signal
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache, wraps
from itertools import count
from pathlib import Path
from typing import Any

import duckdb
from duckdb import DuckDBPyConnection
from duckdb.func import FunctionNullHandling, PythonUDFType
from duckdb.sqltypes import DuckDBPyType

from hunch_duckdb.errors import HunchError, StoppedError
from hunch_duckdb.process import ForkSafeLock, PerProcess
from hunch_duckdb.spec.quoting import identifier

Function = Callable[..., Any]


def private_duckdb(**settings: str | int) -> DuckDBPyConnection:
    """An in-memory DuckDB apart from the user's, which refuses a query from inside a function."""
    connection = duckdb.connect(config={"autoinstall_known_extensions": False, **settings})
    # In Jupyter without ipywidgets there is no progress bar, and DuckDB refuses even to turn it off.
    with suppress(duckdb.InvalidInputException):
        connection.execute("set enable_progress_bar = false").fetchall()
    return connection


shared_duckdb = PerProcess(lambda: private_duckdb(threads=1))
"""For casts and rules. It holds no tables, and each use takes a cursor."""


def literal_path(path: Path) -> str:
    """The path for DuckDB, which would take any *, ? or [ in it as a glob."""
    return glob.escape(str(path.absolute()))


def lock_holder(error: Exception) -> str | None:
    """Who has the file, if that is why it would not open. DuckDB says so only in its message."""
    if re.search("Unique file handle conflict|different configuration", str(error)):
        return "another DuckDB connection in this process"
    if named := re.search(r"(?:lock is held|already open) in\s+(.+?\(PID \d+\)|PID \d+)", str(error)):
        return named[1]
    return "another process" if "Could not set lock" in str(error) else None


class _Slot:
    """What DuckDB is given in place of a Python function.

    A function belongs to the database, but DuckDB frees its callable with the connection that added it, and
    a later call crashes the process. Nor can another connection replace it. So a slot is never freed, and
    what it calls can change.
    """

    def __init__(self, name: str, arity: int, returns: DuckDBPyType) -> None:
        self.signature = (arity, str(returns))
        self._call: Function | None = None
        self.empty: Callable[[], object] = lambda: None

        def function(*arguments: object) -> Any:
            if (call := self._call) is None:
                raise HunchError(f"The connection that {name} was registered on is gone. Register it again.")
            return call(*arguments)

        # DuckDB reads the number of arguments from the signature.
        parameters = [inspect.Parameter(f"c{n}", inspect.Parameter.POSITIONAL_ONLY) for n in range(arity)]
        function.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        self.function, self.number = function, lambda: id(self)
        _slots[id(self)] = self

    def fill(self, con: DuckDBPyConnection, call: Function) -> None:
        self.empty()
        self._call, self.empty = call, weakref.finalize(con, setattr, self, "_call", None)


_slots: dict[int, _Slot] = {}


def is_taken(con: DuckDBPyConnection, name: str) -> bool:
    """DuckDB would quietly add an overload to a built-in such as `age`, and then choose the built-in."""
    try:
        con.sql(f"select system.main.{identifier(name)}()").columns  # noqa: B018
    except (duckdb.CatalogException, duckdb.BinderException) as error:
        return isinstance(error, duckdb.BinderException)
    return True


def replace_function(
    con: DuckDBPyConnection, name: str, arity: int, returns: DuckDBPyType, call: Function
) -> None:
    """Add an Arrow function, or refill its slot. A second function tells any connection which slot it is."""
    finder = f"_hunch_slot_{name}"
    try:
        slot = _earlier_slot(con, name, finder) if is_taken(con, name) else None
        if slot and slot.signature != (arity, str(returns)):
            _remove(con, name, finder)
            slot.empty()
            slot = None
        if slot is None:
            con.execute(f"drop macro if exists temp.{identifier(name)}").fetchall()
            slot = _Slot(name, arity, returns)
            # With side effects declared, `order by … limit 5` would ask about every row.
            options = {"null_handling": FunctionNullHandling.SPECIAL, "side_effects": False}
            _create(con, name, slot.function, None, returns, type=PythonUDFType.ARROW, **options)
            _create(con, finder, slot.number, [], duckdb.sqltypes.UBIGINT)
        slot.fill(con, call)
    except duckdb.Error as error:
        raise HunchError(f"DuckDB would not add the function {name}: {error}") from error


def _create(con: DuckDBPyConnection, name: str, *definition: Any, **options: Any) -> None:
    """A rollback removes a function, but the connection still lists its name and refuses to use it again."""
    try:
        con.create_function(name, *definition, **options)
    except duckdb.NotImplementedException:
        # The connection forgets a name only by removing a function that exists.
        with con.cursor() as cursor:
            cursor.create_function(name, *definition, **options)
            try:
                con.remove_function(name)
            except duckdb.CatalogException as error:
                cursor.remove_function(name)
                raise HunchError(
                    f"A rollback removed {name}, and DuckDB cannot add it again inside a transaction. "
                    "Roll this one back, and register before you begin the next."
                ) from error
        con.create_function(name, *definition, **options)


def _earlier_slot(con: DuckDBPyConnection, name: str, finder: str) -> _Slot:
    with suppress(duckdb.CatalogException):
        [(number,)] = con.execute(f"select system.main.{identifier(finder)}()").fetchall()
        return _slots[number]
    raise HunchError(f"DuckDB already has a function {name}. Rename the judgment, or pass another `name`.")


def _remove(con: DuckDBPyConnection, name: str, finder: str) -> None:
    try:
        con.remove_function(name)
        con.remove_function(finder)
    except duckdb.InvalidInputException as error:
        raise HunchError(
            f"Another connection registered {name} on this database, with other columns or questions. "
            "Close every connection to the database and register again, or pass another `name`."
        ) from error


@dataclass
class _Counter:
    value: int = 0
    lock: ForkSafeLock = field(default_factory=ForkSafeLock)


_sites, _latest_site = count(1), _Counter()


def _next_site() -> int:
    _latest_site.value = site = next(_sites)
    return site


def call_site(name: str) -> str:
    """SQL that becomes a new number wherever it stands in a query, as DuckDB plans it.

    DuckDB evaluates an expression that a query repeats just once, for every row, even when each use is inside
    `coalesce`. Passing this number makes the calls differ, so each is evaluated only where it is needed.
    """
    return f"system.main.{identifier(f'_hunch_site_{name}')}()"


def add_call_site(con: DuckDBPyConnection, name: str) -> None:
    # One for each function, because two open transactions cannot both create the same name.
    if not is_taken(con, f"_hunch_site_{name}"):
        _create(con, f"_hunch_site_{name}", _next_site, [], duckdb.sqltypes.BIGINT)


def by_call_site(call: Function) -> Function:
    """`call` behind a first argument of `call_site`. Calls in one query on the same batch share a result."""
    last_of_thread: dict[int, tuple[int, set[int], tuple[object, ...], object]] = {}

    def function(sites: Any, *arguments: object) -> Any:
        thread, site, plan = threading.get_ident(), sites[0].as_py(), _latest_site.value
        if last := last_of_thread.get(thread):
            last_plan, served, last_arguments, result = last
            # After a new plan, or when the same call comes again, this may be a later query.
            if plan == last_plan and site not in served and arguments == last_arguments:
                served.add(site)
                return result
        result = call(*arguments)
        last_of_thread[thread] = (plan, {site}, arguments, result)
        return result

    return function


class QueryWatch:
    """Forgets failed answers when their query ends, which DuckDB never tells a function.

    DuckDB evaluates a call twice when its result is filtered, and both must agree, so a failure stands for
    the whole query. DuckDB numbers a database's queries, and a cursor can read the count. If it rose between
    two calls, the next query has begun. If it rose during a call, other threads are querying and the count
    says nothing, so failures stand for a minute.
    """

    def __init__(self, con: DuckDBPyConnection, failed: dict[Any, str], errors_are_null: bool) -> None:
        self._con = weakref.ref(con)  # Weak, because the function lasts as long as the connection does.
        self._failed, self._errors_are_null = failed, errors_are_null
        self._own_queries = _own_queries.setdefault(con, _Counter())
        self._queries, self._calls, self._stand_until = -sys.maxsize, 0, 0.0

    @contextmanager
    def calling(self) -> Iterator[None]:
        with self._own_queries.lock:
            if self._failed or self._errors_are_null:
                self._look()
            self._calls += 1
        try:
            yield
        finally:
            with self._own_queries.lock:
                if self._failed:
                    self._look()
                self._calls -= 1

    def _look(self) -> None:
        before, self._queries = self._queries, self._count_queries()
        if self._queries <= before or not self._failed:
            return
        if self._calls and self._errors_are_null:
            self._stand_until = self._stand_until or time.monotonic() + 60
        elif not self._calls and time.monotonic() > self._stand_until:
            self._failed.clear()
            self._stand_until = 0.0

    def _count_queries(self) -> int:
        """The user's queries so far. When it cannot tell, it counts one more."""
        with suppress(duckdb.Error):
            if (con := self._con()) is not None:
                with con.cursor() as cursor:
                    [(latest,)] = cursor.execute("select current_query_id()").fetchall()
                self._own_queries.value += 1
                return int(latest - self._own_queries.value)
        return self._queries + 1


_own_queries = weakref.WeakKeyDictionary[DuckDBPyConnection, _Counter]()
"""Reading the count is itself a query, which no watch on that connection may take for the user's."""


class QueryInterruptedError(Exception):
    """The function should return NULLs. DuckDB raises its InterruptException before anything reads them."""


class Interrupts:
    """Calls to `con.interrupt()`. DuckDB acts on one only between batches, and tells a function nothing."""

    def __init__(self) -> None:
        self.count = 0
        self._last_stop = (0, 0.0)

    @staticmethod
    def of(con: DuckDBPyConnection) -> "Interrupts":
        _wrap_interrupt()
        return _interrupts.setdefault(con, Interrupts())

    @staticmethod
    def with_id(number: int) -> "Interrupts":
        """A connection's macros pass `id(Interrupts.of(con))`. Any other caller is never interrupted."""
        for reference in _interrupts.keyrefs():
            if (con := reference()) is not None and id(interrupts := _interrupts[con]) == number:
                return interrupts
        return Interrupts()

    @contextmanager
    def watching(self) -> Iterator[Callable[[], bool]]:
        """Around one batch. It gives a test of whether to stop."""
        before, (plan, stopped_at) = self.count, self._last_stop
        # The other functions in a select list are still called for the batch that was stopped.
        follows_a_stop = plan == _latest_site.value and time.monotonic() < stopped_at + 1
        try:
            yield lambda: follows_a_stop or self.count != before
        except StoppedError as stop:
            if self.count == before:
                raise
            self._last_stop = (_latest_site.value, time.monotonic())
            raise QueryInterruptedError from stop


_interrupts = weakref.WeakKeyDictionary[DuckDBPyConnection, Interrupts]()


@cache
def _wrap_interrupt() -> None:
    original = DuckDBPyConnection.interrupt

    @wraps(original)
    def interrupt(con: DuckDBPyConnection) -> None:
        original(con)
        if interrupts := _interrupts.get(con):
            interrupts.count += 1

    DuckDBPyConnection.interrupt = interrupt  # type: ignore[method-assign, assignment]


class _CtrlC:
    """DuckDB calls a function on threads of its own, where Python never raises KeyboardInterrupt.

    Only the main thread may set a signal handler, and notebooks replace it for each cell. Any thread may set
    faulthandler's, which writes to a pipe and passes the signal on. So a write to the pipe is a Ctrl-C.
    Windows has no such handler, and there only the main thread stops.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._watchers, self._presses, self._pressed_at = 0, 0, 0.0
        self._pipe: tuple[int, int] | None = None

    @contextmanager
    def watching(self) -> Iterator[None]:
        with self._lock:
            self._watchers += 1
            possible = hasattr(faulthandler, "register") and callable(signal.getsignal(signal.SIGINT))
            if self._watchers == 1 and possible:
                self._pipe = os.pipe()
                for end in self._pipe:
                    os.set_blocking(end, False)
                faulthandler.register(signal.SIGINT, self._pipe[1], all_threads=False, chain=True)
        try:
            yield
        finally:
            with self._lock:
                self._watchers -= 1
                if self._watchers == 0 and self._pipe:
                    faulthandler.unregister(signal.SIGINT)
                    for end in self._pipe:
                        os.close(end)
                    self._pipe, self._presses, self._pressed_at = None, 0, 0.0

    def presses(self) -> int:
        """How often Ctrl-C was pressed since the watching began."""
        with self._lock, suppress(BlockingIOError):
            # One press may arrive as several writes, a moment apart.
            if self._pipe and os.read(self._pipe[0], 1 << 16) and time.monotonic() > self._pressed_at + 0.1:
                self._presses, self._pressed_at = self._presses + 1, time.monotonic()
        return self._presses


ctrl_c = PerProcess(_CtrlC)
