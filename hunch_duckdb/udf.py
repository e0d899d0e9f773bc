"""Adding a vectorized Python function to a DuckDB database, and replacing it safely.

A function belongs to the database, but DuckDB frees its callable with the connection that added it, and a
later call crashes the process. Nor can another connection replace it. So DuckDB is given a small slot that is
never freed, and what the slot calls can change.
"""

import inspect
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import duckdb
import pyarrow as pa
from duckdb import DuckDBPyConnection
from duckdb.func import FunctionNullHandling, PythonUDFType
from duckdb.sqltypes import DuckDBPyType

from hunch_duckdb.errors import HunchError
from hunch_duckdb.spec.quoting import identifier


class _Slot:
    def __init__(self, name: str, arity: int, returns: pa.DataType) -> None:
        self.shape = (arity, returns)
        self._call: Callable[..., pa.Array] | None = None
        self._emptying: Callable[[], object] = lambda: None

        def function(*given: pa.ChunkedArray) -> pa.Array:
            if (call := self._call) is None:
                raise HunchError(f"The connection that {name} was registered on is gone. Register it again.")
            return call(*given)

        # DuckDB reads the number of arguments from the signature.
        parameters = [inspect.Parameter(f"c{n}", inspect.Parameter.POSITIONAL_ONLY) for n in range(arity)]
        function.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        self.function, self.number = function, lambda: id(self)
        _SLOTS[id(self)] = self

    def fill(self, con: DuckDBPyConnection, call: Callable[..., pa.Array]) -> None:
        self.empty()
        self._call, self._emptying = call, weakref.finalize(con, setattr, self, "_call", None)

    def empty(self) -> None:
        self._emptying()


_SLOTS: dict[int, _Slot] = {}


def _duckdb_type(con: DuckDBPyConnection, kind: pa.DataType) -> DuckDBPyType:
    if pa.types.is_struct(kind):
        return con.struct_type({field.name: _duckdb_type(con, field.type) for field in kind})
    if pa.types.is_map(kind):
        return con.map_type(_duckdb_type(con, kind.key_type), _duckdb_type(con, kind.item_type))
    if pa.types.is_boolean(kind):
        return duckdb.sqltypes.BOOLEAN
    return duckdb.sqltypes.DOUBLE if pa.types.is_floating(kind) else duckdb.sqltypes.VARCHAR


def is_taken(con: DuckDBPyConnection, name: str) -> bool:
    """DuckDB would quietly add an overload to a built-in such as `age`, and then choose the built-in."""
    try:
        con.sql(f"select system.main.{identifier(name)}()").columns  # noqa: B018
    except (duckdb.CatalogException, duckdb.BinderException) as error:
        return isinstance(error, duckdb.BinderException)
    return True


def create_function(
    con: DuckDBPyConnection, name: str, arity: int, returns: pa.DataType, call: Callable[..., pa.Array]
) -> None:
    """A function that every connection to the database sees, replacing one that was added here before."""
    finder = f"_hunch_slot_{name}"
    try:
        slot = _earlier(con, name, finder) if is_taken(con, name) else None
        if slot and slot.shape != (arity, returns):
            _remove(con, name, finder)
            slot.empty()
            slot = None
        if slot is None:
            con.execute(f"drop macro if exists temp.{identifier(name)}").fetchall()
            slot = _Slot(name, arity, returns)
            # With side effects declared, `order by … limit 5` would ask about every row.
            add_function(
                con,
                name,
                slot.function,
                None,
                _duckdb_type(con, returns),
                type=PythonUDFType.ARROW,
                null_handling=FunctionNullHandling.SPECIAL,
                side_effects=False,
            )
            add_function(con, finder, slot.number, [], duckdb.sqltypes.UBIGINT)
        slot.fill(con, call)
    except duckdb.Error as error:
        raise HunchError(f"DuckDB would not add the function {name}: {error}") from error


def add_function(
    con: DuckDBPyConnection, name: str, function: Callable[..., Any], *signature: Any, **options: Any
) -> None:
    """`con.create_function`, also for a name that a rollback took away. `function` must never be freed."""
    try:
        con.create_function(name, function, *signature, **options)
    except duckdb.NotImplementedException:
        # The connection still lists the name, and forgets it only by removing a function that exists.
        with con.cursor() as cursor:
            cursor.create_function(name, function, *signature, **options)
            try:
                con.remove_function(name)
            except duckdb.CatalogException as error:
                cursor.remove_function(name)
                raise HunchError(
                    f"A rollback removed {name}, and DuckDB cannot add it again inside a transaction. "
                    "Roll this one back, and register before you begin the next."
                ) from error
        con.create_function(name, function, *signature, **options)


def _earlier(con: DuckDBPyConnection, name: str, finder: str) -> _Slot:
    with suppress(duckdb.CatalogException):
        [(number,)] = con.execute(f"select system.main.{identifier(finder)}()").fetchall()
        return _SLOTS[number]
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
