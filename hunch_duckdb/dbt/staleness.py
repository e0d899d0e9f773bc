"""Checks that a dbt model holds the answers that today's spec gives.

`judged_rows` keeps a fingerprint in each row. For other models the plugin keeps one for the whole table,
in the database itself. The store could not tell: an answer that it lacks may have been pruned, or bought on
another machine.
"""

import logging
import re
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager

import duckdb
from duckdb import DuckDBPyConnection

from hunch_duckdb.dbt.calls import functions_called
from hunch_duckdb.dbt.functions import Function
from hunch_duckdb.dbt.incremental import ANSWER_TYPE
from hunch_duckdb.dbt.node import Node
from hunch_duckdb.spec.quoting import literal

_SCHEMA = "_hunch"
_TABLE = f"{_SCHEMA}.fingerprints"
_BUILDING = re.compile(r"\bcreate\s+(?:temporary\s+)?table\s+([^(;]*)", re.IGNORECASE)

Fingerprints = set[tuple[str, str]]
"""Each with its function's name first."""

log = logging.getLogger("hunch")


class Provenance:
    """Which specs and engines gave the answers in one node's table."""

    def __init__(
        self,
        cursor: DuckDBPyConnection,
        node: Node,
        functions: Mapping[str, Function],
        lock: AbstractContextManager[object],
    ) -> None:
        """`lock` is shared by all of dbt's threads."""
        self._cursor, self._node, self._functions, self._lock = cursor, node, functions, lock
        self._building = [node.code] if node.is_python else []

    def show_to_test(self) -> None:
        """Sets the variable that `staleness_checks` reads."""
        held = [list(each) for each in self._read_by(self._node.code)]
        self._cursor.execute("set variable hunch_fingerprints = ?::varchar[][]", [held])

    def after(self, sql: str, staged: int | None) -> None:
        """Call with each statement that succeeded. `staged` is how many rows an incremental run wrote."""
        node = self._node
        if node.resource_type not in ("model", "snapshot") or node.relation is None:
            return
        alias = node.relation.rpartition(".")[2].strip('"')
        if any(alias in created for created in _BUILDING.findall(sql)):
            self._building += [node.code, sql]
        elif self._building and sql.rstrip().endswith("COMMIT"):
            code, self._building = "\n".join(self._building), []
            try:
                self._record(node.relation, self._read_by(code), staged)
            except duckdb.Error as error:
                log.warning("Which spec gave the answers in %s was not recorded: %s", node.name, error)

    def _record(self, table: str, held: Fingerprints, staged: int | None) -> None:
        before = self._recorded([table])
        # A snapshot is meant to keep old answers, so only its latest run counts.
        if before != held and staged is not None and self._node.materialized == "incremental":
            [(rows,)] = self._cursor.execute(f"select count(*) from {table}").fetchall()
            held = held | before if rows > staged else held
        if held == before:
            return
        with self._lock, self._cursor.cursor() as cursor:
            cursor.execute(f"""
                begin;
                create schema if not exists {_SCHEMA};
                create table if not exists {_TABLE} (relation varchar, judgment varchar, fingerprint varchar);
                delete from {_TABLE} where relation = {literal(table)}
            """)
            for each in held:
                cursor.execute(f"insert into {_TABLE} values (?, ?, ?)", [table, *each])
            cursor.commit()

    def _read_by(self, code: str) -> Fingerprints:
        """Today's for each function that the code calls. For the others, those of the tables it reads."""
        called = functions_called(code, self._functions)
        inherited = {each for each in self._recorded(self._node.tables) if each[0] not in called}
        return inherited | {(name, self._functions[name].fingerprint) for name in called}

    def _recorded(self, tables: Sequence[str]) -> Fingerprints:
        query = f"select judgment, fingerprint from {_TABLE} where list_contains(?::varchar[], relation)"
        try:
            return set(self._cursor.execute(query, [list(tables)]).fetchall())
        except duckdb.CatalogException:
            return set()


def staleness_checks(function: Function, relation: str, answers: str) -> list[str]:
    """Queries that give a failed check if the model's answers are not today's, and otherwise no row."""
    name, today = literal(function.name), literal(function.fingerprint)
    failed = f"{name} as subject, 'error' as severity, false as passed"
    column = f"{answers}_fingerprint" if answers.isidentifier() else "_no_fingerprint"
    # A fingerprint of 80 characters has the spec's version but not the engines.
    is_todays = f"starts_with({column}, if(length({column}) = 80, '{function.version}', {today}))"
    earlier = (
        f"select count(*) > 0 from unnest(getvariable('hunch_fingerprints')::varchar[][]) as held(pair) "
        f"where pair[1] = {name} and not starts_with(pair[2], {today})"
    )
    stale = literal(
        "{} has {} judged by an earlier spec or another engine. "
        "Build the model and its parents, with --full-refresh if that is not enough."
    )
    clash = literal(
        "{} is in doubt: DuckDB renames a second column called {} to {}. Give each a name of its own."
    )
    return [
        f"""
        select
            {failed},
            format({stale}, {name}, if(stale > 0, format('{{:,}} rows', stale), 'rows')) as message
        from (
            select count(*) as total, count({column}) as marked, count(*) filter (not {is_todays}) as stale
            from (from {relation} union all by name select null::varchar as {column} where false)
        )
        where stale > 0 or (total > 0 and marked = 0 and ({earlier}))
        """,
        f"""
        select {failed}, format({clash}, {name}, {literal(answers)}, column_name) as message
        from (describe from {relation})
        where regexp_replace(lower(column_name), '[_:]\\d+$', '') = lower({literal(answers)})
            and lower(column_name) <> lower({literal(answers)}) and contains(column_type, '{ANSWER_TYPE}')
        """,
    ]
