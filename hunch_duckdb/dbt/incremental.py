"""Prepares the table of an incremental model or a snapshot for the answers that dbt is about to add.

dbt stages the new rows in a temporary table, which pays for them, and then inserts or merges them.
"""

import re
from typing import Any

import duckdb
from duckdb import DuckDBPyConnection

from hunch_duckdb.dbt.node import Node
from hunch_duckdb.errors import HunchError
from hunch_duckdb.spec.quoting import identifier

REPLACES_EVERY_ROW = "/* hunch: replaces every row */"
"""`judged_rows` writes this in a query that gives all of the model's rows."""
KEEPS_STALE = re.compile(r"/\* hunch: keeps stale (\w+) beside ([\da-f-]+) \*/")
"""It writes this in one that may keep stale answers, with their column and today's fingerprint."""
FROZEN = "/* hunch: frozen */"
"""It writes this when it compiles a model that `on_change: freeze` would not let it build."""
ANSWER_TYPE = "route VARCHAR, p_yes DOUBLE"
"""Part of the type of every column that holds answers."""

_STAGED = re.compile(r'(?:"[^"\n]*"\.)*"[^"\n]*__dbt_tmp[^"\n]*"')
_STAGING = re.compile(rf"create temporary table\s+{_STAGED.pattern}\s+as (\(.*\))\s*;", re.DOTALL)
_WRITING = re.compile(r"\b(insert|merge)\s+into\b", re.IGNORECASE)


class Increment:
    """Runs a node's statements, and alters its table first where the new answers need that."""

    def __init__(self, cursor: DuckDBPyConnection, node: Node) -> None:
        self._cursor, self._node = cursor, node
        self._replacing = False
        self.rows: int | None = None
        """How many rows were staged, or None for a table that is built afresh."""

    def adds_to_old_rows(self, sql: str) -> bool:
        """Whether the statement stages rows for a table that will keep some of its present ones."""
        if self._node.materialized not in ("incremental", "snapshot") or self._replaces(sql):
            return False
        return bool(
            _STAGED.search(sql) and _WRITING.search(sql) if self._node.is_python else _STAGING.search(sql)
        )

    def _replaces(self, sql: str) -> bool:
        # A model that calls is_incremental() itself may have left rows out of this run.
        return REPLACES_EVERY_ROW in sql and "is_incremental" not in self._node.code

    def execute(self, sql: str, *parameters: Any) -> None:
        cursor, table = self._cursor, self._node.relation
        if table is None or self._node.materialized not in ("incremental", "snapshot"):
            cursor.execute(sql, *parameters)
            return
        if table in sql and _WRITING.search(sql) and (staged := _STAGED.search(sql)):
            if self._node.is_python:
                self._fit_columns(table, staged[0])
                [(self.rows,)] = cursor.execute(f"select count(*) from {staged[0]}").fetchall()
            if self._replacing:
                # dbt deletes only the keys that it has staged.
                cursor.execute(f"delete from {table}")
                self._replacing = False
        self._replacing |= self._replaces(sql)
        if staging := _STAGING.search(sql):
            # What comes first is the model's `sql_header`, which the query may need.
            cursor.execute(sql[: staging.start()])
            self._fit_columns(table, staging[1])
            [(self.rows,)] = cursor.execute(staging[0]).fetchall()
        else:
            cursor.execute(sql, *parameters)

    def _fit_columns(self, table: str, query: str) -> None:
        """DuckDB would silently drop a new question when it casts answers to the column's old type."""
        held, change = self._types(f"from {table}"), self._node.on_schema_change
        for name, kind in self._types(f"from {query}").items():
            old = next((held[each] for each in held if each.lower() == name.lower()), None)
            if ANSWER_TYPE not in kind or kind == old:
                continue
            if change == "fail" and self._node.materialized == "incremental":
                raise HunchError(
                    f"The questions in {self._node.name}.{name} have changed, and on_schema_change is "
                    "'fail'; nothing asked. Run it with --full-refresh."
                )
            column = identifier(name)
            if old is None:
                self._cursor.execute(f"alter table {table} add column {column} {kind}")
            elif self._replacing:
                self._retype(table, f"{column} type {kind} using null")
            else:
                self._widen(table, name, old, kind)

    def _widen(self, table: str, name: str, old: str, new: str) -> None:
        """Questions that the spec no longer has stay, with their answers."""
        try:
            [both] = self._types(f"select null::{old} union all select null::{new}").values()
            if both != old:
                self._retype(table, f"{identifier(name)} type {both}")
        except duckdb.Error as error:
            raise HunchError(
                f"{self._node.name}.{name} cannot be changed to hold today's questions; nothing asked. "
                f"Give the column a new name. DuckDB said: {error}"
            ) from error

    def _retype(self, table: str, change: str) -> None:
        """DuckDB changes no column's type while the table has an index."""
        indexes = self._cursor.execute(
            """
            select format('"{}"."{}".', database_name, schema_name) as place, index_name, sql
            from duckdb_indexes() where format('{}"{}"', place, table_name) = ?
            """,
            [table],
        ).fetchall()
        for place, name, _ in indexes:
            self._cursor.execute(f"drop index {place}{identifier(name)}")
        self._cursor.execute(f"alter table {table} alter {change}")
        for _, _, definition in indexes:
            self._cursor.execute(definition)

    def _types(self, query: str) -> dict[str, str]:
        return {name: kind for name, kind, *_ in self._cursor.execute(f"describe {query}").fetchall()}
