"""A private DuckDB on which the package's macros run."""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields
from functools import cache
from itertools import count
from typing import Any, Self, TypeVar

import pyarrow as pa

from hunch_duckdb.compat import private_duckdb
from hunch_duckdb.measure.macros import Macros

Row = dict[str, Any]
T = TypeVar("T")
R = TypeVar("R")


class _GradingOnce(Macros):
    """Every statistic of a question starts from the same graded rows, so their SQL runs once and is kept."""

    def __init__(self, keep: Callable[[str], str]) -> None:
        super().__init__()
        self._keep = cache(keep)

    def __getitem__(self, name: str) -> Callable[..., Any]:
        macro = super().__getitem__(name)
        if name not in ("_graded", "_paired"):
            return macro
        return lambda *args, **kwargs: f"select * from {self._keep(macro(*args, **kwargs))}"


class MetricsDatabase:
    """Any thread may use it, because its tables never change once they are made."""

    def __init__(self) -> None:
        # Without a temporary directory nothing spills, so no row reaches the disk.
        self.con = private_duckdb(temp_directory="")
        self.macros: Macros = _GradingOnce(self.table)
        self._numbers = count()
        self._naming = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.con.close()

    def table(self, rows: pa.Table | str) -> str:
        """Make a table of Arrow rows, read in place, or of a query's result. Returns its name."""
        name = f"t{next(self._numbers)}"
        if isinstance(rows, str):
            self.query(f"create table {name} as {rows}")
        else:
            # Arrow rows last only as long as their connection, so a cursor will not do.
            with self._naming:
                self.con.from_arrow(rows).create_view(name)
        return name

    def query(self, sql: str) -> list[Row]:
        with self.con.cursor() as cursor:
            result = cursor.execute(sql)
            names = [column[0] for column in result.description]
            return [dict(zip(names, row, strict=True)) for row in result.fetchall()]

    def rows(self, macro: str, /, *args: object, **kwargs: object) -> list[Row]:
        return self.query(self.macros.render(macro, *args, **kwargs))


def from_row(kind: Callable[..., T], row: Row, **changes: object) -> T:
    """Make a dataclass from the columns that it has fields for."""
    given = row | changes
    return kind(**{each.name: given[each.name] for each in fields(kind)})  # type: ignore[arg-type]


def in_parallel(work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """DuckDB plans a query on one thread, and for most sources planning is most of the work."""
    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(work, items))
