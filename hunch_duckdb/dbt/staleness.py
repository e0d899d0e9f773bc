"""Checks that a dbt model holds the answers that today's spec gives.

`judged_rows` keeps a fingerprint in each row. For other models the plugin records fingerprints for the whole
table, in the database itself, because the store may have been pruned or be on another machine. Only when a
table may mix today's answers with earlier ones are its rows compared with the store's.
"""

import json
import logging
import re
from collections.abc import Iterable, Sequence

import duckdb
from duckdb import DuckDBPyConnection

from hunch_duckdb.dbt.functions import Function, departure_of, functions_called
from hunch_duckdb.dbt.incremental import ANSWER_TYPE, KEEPS_STALE
from hunch_duckdb.dbt.invocation import Invocation
from hunch_duckdb.dbt.node import Node
from hunch_duckdb.errors import HunchError
from hunch_duckdb.spec.project import Judgment
from hunch_duckdb.spec.quoting import identifier, literal

_SCHEMA = "_hunch"
_TABLE = f"{_SCHEMA}.fingerprints"
_BUILDING = re.compile(r"\bcreate\s+(?:temporary\s+)?table\s+([^(;]*)", re.IGNORECASE)
_UNKNOWN = ""
"""The fingerprint of rows that were in a table before it had a record."""

Fingerprints = set[tuple[str, str]]
"""Pairs of a function's name and a fingerprint."""

log = logging.getLogger("hunch")


class Provenance:
    """Records which specs and engines gave the answers in one node's table."""

    def __init__(self, cursor: DuckDBPyConnection, node: Node, invocation: Invocation) -> None:
        self._cursor, self._node, self._invocation = cursor, node, invocation
        self._building = [node.code] if node.is_python else []
        if node.resource_type == "test":  # `staleness_check` reads this variable.
            held = [list(each) for each in self._read_by(node.code)]
            cursor.execute("set variable hunch_fingerprints = ?::varchar[][]", [held])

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
                held = self._read_by(code)
                self._record(node.relation, held | self._stale_in(node.relation, code, held), staged)
            except duckdb.Error as error:
                log.warning("Which spec gave the answers in %s was not recorded: %s", node.name, error)

    def refuse_to_mix(self) -> None:
        """Rows from a sample or a substituted engine never share a table with rows judged otherwise."""
        node = self._node
        held, coming = self._recorded([node.relation or ""]), self._read_by(node.code)
        for name in sorted(dict(coming)):
            if _departures(held, name) == _departures(coming, name):
                continue
            if self._cursor.execute(f"select 1 from {node.relation} limit 1").fetchall():
                fix = "drop the snapshot" if node.materialized == "snapshot" else "run it with --full-refresh"
                raise HunchError(
                    f"{node.name} holds rows from before the target's `model` or `sample` for {name} "
                    "changed, and new rows would be mixed with them; it was left as it is. Build this target "
                    f"in a schema of its own, or {fix}."
                )

    def _stale_in(self, table: str, code: str, held: Fingerprints) -> Fingerprints:
        """Without these, a model that reads the table and drops its marks would pass for today's."""
        stale: Fingerprints = set()
        for answers, today in set(KEEPS_STALE.findall(code)):
            query = f"select distinct left({_fingerprint_column(answers)}, 32) from {table}"
            try:
                with self._cursor.cursor() as cursor:
                    found = [each for (each,) in cursor.execute(query).fetchall() if each is not None]
            except duckdb.BinderException:  # The model has just dropped that column.
                found = [_UNKNOWN]
            stale |= {(name, each) for name, fingerprint in held if fingerprint == today for each in found}
        return stale

    def _record(self, table: str, held: Fingerprints, staged: int | None) -> None:
        before = self._recorded([table])
        if before != held and staged is not None:
            [(rows,)] = self._cursor.execute(f"select count(*) from {table}").fetchall()
            # A snapshot stages a changed row twice, so its count does not show that every row was written.
            if rows > staged or self._node.materialized == "snapshot":
                unrecorded = (dict(held).keys() - dict(before).keys()) & self._invocation.functions.keys()
                # A store that never held the earlier rows cannot check them, so they are graded as they are.
                held |= before | {(name, _UNKNOWN) for name in unrecorded if self._asked_before(name)}
        if held == before:
            return
        with self._invocation.lock, self._cursor.cursor() as cursor:
            cursor.execute(f"""
                begin;
                create schema if not exists {_SCHEMA};
                create table if not exists {_TABLE} (relation varchar, judgment varchar, fingerprint varchar);
                delete from {_TABLE} where relation = {literal(table)}
            """)
            for each in held:
                cursor.execute(f"insert into {_TABLE} values (?, ?, ?)", [table, *each])
            cursor.commit()

    def _asked_before(self, name: str) -> bool:
        pipeline = self._invocation.functions[name].pipeline
        earlier = (each for each in pipeline.store.ledger().to_pylist() if each["run"] != self._invocation.id)
        return any(each["judgment"] in pipeline.project.judgments for each in earlier)

    def _read_by(self, code: str) -> Fingerprints:
        """Today's fingerprint for each function that the code calls, and its input tables' for the others."""
        functions = self._invocation.functions
        called = functions_called(code, functions)
        inherited = {each for each in self._recorded(self._node.tables) if each[0] not in called}
        return inherited | {(name, functions[name].fingerprint) for name in called}

    def _recorded(self, tables: Sequence[str]) -> Fingerprints:
        query = f"select judgment, fingerprint from {_TABLE} where list_contains(?::varchar[], relation)"
        try:
            # Outside the node's transaction, which the error from a missing table would abort.
            with self._cursor.cursor() as cursor:
                return set(cursor.execute(query, [list(tables)]).fetchall())
        except duckdb.CatalogException:
            return set()


def _departures(fingerprints: Fingerprints, name: str) -> set[str]:
    """Rows with no record count as judged by the spec as it is written."""
    return {departure_of(each) for function, each in fingerprints if function == name} or {""}


def staleness_check(function: Function, relation: str, answers: str, prefix: str) -> str:
    """A query that gives a failed check if the model's answers are not today's, and otherwise no row."""
    name, today = literal(function.name), literal(function.fingerprint)
    column = _fingerprint_column(answers)
    absent = ", ".join(f"null::varchar as {identifier(each)}" for each in (column, *function.project.columns))
    stale = literal(
        "{} has {:,} {} judged by an earlier spec or another engine. Build the model and its parents. If old "
        "rows stay, run an incremental model with --full-refresh, and give a snapshot the `check` strategy. "
        "Leave out rows that are kept as history with this test's `where` config."
    )
    return f"""
        select {_failed(function)},
            format({stale}, {name}, count(*), if(count(*) = 1, 'row', 'rows')) as message
        from (from {relation} union all by name select {absent} where false), (
            select bool_or(pair[2] ^@ {today}) as _some, bool_and(pair[2] ^@ {today}) as _all
            from unnest(getvariable('hunch_fingerprints')::varchar[][]) as held(pair) where pair[1] = {name}
        )
        where case
            when {column} is not null then not {_is_todays(function, column)}
            when _some and not _all then {_differs_from_store(function, answers, prefix)}
            else not _all
        end
        having count(*) > 0
    """


def clash_check(function: Function, relation: str, answers: str) -> str:
    """A query that gives a failed check if two columns of answers were given one name."""
    clash = literal(
        "{} is in doubt: DuckDB renames a second column called {} to {}. Give each a name of its own."
    )
    return f"""
        select {_failed(function)},
            format({clash}, {literal(function.name)}, {literal(answers)}, column_name) as message
        from (describe from {relation})
        where regexp_replace(lower(column_name), '[_:]\\d+$', '') = lower({literal(answers)})
            and lower(column_name) <> lower({literal(answers)}) and contains(column_type, '{ANSWER_TYPE}')
    """


def holds_todays_answers(function: Function, answers: str, prefix: str, columns: Iterable[str]) -> str:
    """SQL that is true for a row of a table with these columns if its answers are those of today's spec."""
    column, as_stored = (
        _fingerprint_column(answers),
        f"not ({_differs_from_store(function, answers, prefix)})",
    )
    if column.lower() not in map(str.lower, columns):
        return as_stored
    return f"if({column} is null, {as_stored}, {_is_todays(function, column)})"


def comparable(function: Function, answers: str) -> list[str]:
    """SQL for what is compared of each judgment's answers."""
    nested = function.project.nested
    return [
        _compared(each, f"to_json({answers})" + (f" -> {literal(each.name)}" if nested else ""))
        for each in function.returned
    ]


def _compared(judgment: Judgment, as_json: str) -> str:
    """Through JSON, a question that the table lacks is NULL instead of an error."""
    fields = {"label": "varchar", "p": "float", "route": "varchar"}
    return f"from_json({as_json}, {literal(json.dumps(dict.fromkeys(judgment.questions, fields)))})"


def _differs_from_store(function: Function, answers: str, prefix: str) -> str:
    """SQL that is true for a row whose answers are not those that the store has for today's spec."""
    texts = ", ".join(f"{identifier(name)}::varchar" for name in function.project.columns)
    facts = f"({prefix}_facts_{function.name}({texts}))"
    return " or ".join(
        f"{held} is distinct from {_compared(each, f'to_json({facts}.{identifier(each.name)}.answers)')}"
        for each, held in zip(function.returned, comparable(function, answers), strict=True)
    )


def stale_column(function: Function, answers: str) -> str | None:
    """The column in which `judged_rows` marks the rows that keep their answers to an earlier wording."""
    return f"{answers}_stale" if "new_rows_only" in function.on_change and answers.isidentifier() else None


def _failed(function: Function) -> str:
    return f"{literal(function.name)} as subject, 'error' as severity, false as passed"


def _fingerprint_column(answers: str) -> str:
    return f"{answers}_fingerprint" if answers.isidentifier() else "_no_fingerprint"


def _is_todays(function: Function, column: str) -> str:
    # The fingerprints that 0.1.0 wrote have 80 characters, and the spec's version but not the engines.
    return f"starts_with({column}, if(length({column}) = 80, '{function.version}', '{function.fingerprint}'))"
