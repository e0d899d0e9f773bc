"""A private DuckDB on which the package's macros run."""

import re
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import fields
from functools import partial
from itertools import count
from typing import Any, Self, TypeVar

import pyarrow as pa

from hunch_duckdb.compat import private_duckdb
from hunch_duckdb.measure.macros import Macros
from hunch_duckdb.measure.streaming import StreamedRows

Row = dict[str, Any]
T = TypeVar("T")
R = TypeVar("R")

_FEW_ROWS = 10_000
"""Up to this many, planning a query costs more than running it."""
_MANY_ROWS = 500_000
"""Past this many, a copy of every graded row takes too much memory."""
_NEVER_OPTIMIZE = ("partial_aggregate_pushdown",)
"""It writes each step of grading into every later one, which can fill all memory before a query starts."""
_OPTIMIZE_ONLY_IF_LARGE = (
    *("common_subexpressions", "common_subplan", "join_order", "projection_placement", "projection_pullup"),
    *("reorder_filter", "statistics_propagation"),
)


class _GradingOnce(Macros):
    """A question's statistics start from the same graded rows, so these are kept, or else their aggregate."""

    def __init__(self, db: "MetricsDatabase") -> None:
        super().__init__()
        self._db = db

    def _compile(self, name: str) -> Callable[..., Any]:
        macro = super()._compile(name)
        if name in ("_graded", "_paired"):
            return partial(self._rows_of, macro)
        return partial(self._shared_ctes, macro) if name == "_marked" else macro

    def _rows_of(self, macro: Callable[..., str], /, *args: object, **kwargs: object) -> str:
        sql = macro(*args, **kwargs)
        return self._db.kept(sql) if self._db.is_small else sql

    def _shared_ctes(
        self, macro: Callable[..., str], graded: str, reads: str, is_usable: str, yes_no: bool
    ) -> str:
        if reads == "rows":
            return macro(graded, reads, is_usable, yes_no)
        db = self._db
        totals = db.aggregate(graded, "labels" if reads == "probabilities" else reads)
        coverage = db.kept(self.render("_coverage", f"({totals})", is_usable, yes_no))
        return f"usable as (from ({db.aggregate(graded, reads)}) where {is_usable}), coverage as ({coverage})"


class MetricsDatabase:
    """Any thread may use it, because its tables never change once they are made."""

    def __init__(self) -> None:
        # Without a temporary directory nothing spills, so no row reaches the disk.
        self.con = private_duckdb(temp_directory="")
        self._optimize(is_small=True)
        self.macros: Macros = _GradingOnce(self)
        self._numbers = count()
        self._naming, self._running = threading.Lock(), threading.Lock()
        self._most_rows = 0
        self._streamed: dict[str, StreamedRows] = {}
        self._kept: dict[str, str] = {}
        self._keeping: dict[str, threading.Lock] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.con.close()

    @property
    def is_small(self) -> bool:
        return self._most_rows <= _FEW_ROWS

    def table(self, rows: pa.Table | StreamedRows | str) -> str:
        """Make a table of Arrow rows, read in place, or of a query's result. Returns its name."""
        name = f"t{next(self._numbers)}"
        if isinstance(rows, str):
            self.query(f"create table {name} as {rows}")
            return name
        # Arrow rows last only as long as their connection, so a cursor will not do.
        with self._naming:
            self.con.from_arrow(rows).create_view(name)
            if self.is_small and len(rows) > _FEW_ROWS:
                self._optimize(is_small=False)
            self._most_rows = max(self._most_rows, len(rows))
            if isinstance(rows, StreamedRows):
                self._streamed[name] = rows
        return name

    def _optimize(self, *, is_small: bool) -> None:
        unwanted = _NEVER_OPTIMIZE + (_OPTIMIZE_ONLY_IF_LARGE if is_small else ())
        known = self.con.execute("from duckdb_optimizers()").fetchall()
        self.con.execute(f"set disabled_optimizers = '{','.join(n for (n,) in known if n in unwanted)}'")

    def kept(self, sql: str) -> str:
        """A query for the result of `sql`, which is run only once."""
        with self._keeping.setdefault(sql, threading.Lock()):
            if sql not in self._kept:
                self._kept[sql] = f"from {self.table(sql)}"
        return self._kept[sql]

    def aggregate(self, graded: str, reads: str = "labels") -> str:
        """A query that can stand for graded rows, as the `_aggregate` macro's does."""
        if self.is_small:
            return graded
        if reads != "changes" and self._probabilities_repeat(graded):
            reads = "probabilities"
        elif reads == "probabilities":
            return graded
        return self.kept(self.macros.render("_aggregate", graded, reads))

    def _probabilities_repeat(self, graded: str) -> bool:
        """Whether an aggregate that keeps them apart is small enough to hold."""
        if self._most_rows <= _MANY_ROWS:
            return True
        first = self.macros.render("_aggregate", f"from ({graded}) limit {_MANY_ROWS}", "probabilities")
        [found] = self.query(self.kept(f"select count(*) <= {_MANY_ROWS // 10} as few from ({first})"))
        return bool(found["few"])

    def narrowed(self, table: str, condition: Callable[[], str]) -> str:
        """The table, with at least the rows that meet the condition. It saves grading the others again."""
        return table if self.is_small else f"(from {table} where {condition()})"

    def query(self, sql: str) -> list[Row]:
        words = set(re.findall(r"\w+", sql)) if self._streamed else set()
        streamed = words.intersection(self._streamed)
        # One such query uses every core, and several would add up their memory.
        with self._running if streamed else nullcontext(), self.con.cursor() as cursor:
            for name in streamed:
                cursor.register(name, self._streamed[name].only(words))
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
