"""Works out what a coming build's models will hold, by running their SQL into a database in memory."""

import re
from collections.abc import Collection, Iterable, Sequence
from typing import Self

import duckdb
from duckdb import DuckDBPyConnection

from hunch_duckdb.dbt.functions import functions_called
from hunch_duckdb.dbt.incremental import ANSWER_TYPE, KEEPS_STALE, REPLACES_EVERY_ROW
from hunch_duckdb.dbt.manifest import Model, current_rows, snapshot_column
from hunch_duckdb.spec.quoting import identifier


class StandIns:
    def __init__(
        self,
        cursor: DuckDBPyConnection,
        models: Sequence[Model],
        functions: Collection[str],
        database: str,
        also_needed: Iterable[str] = (),
    ) -> None:
        """`models` are the selected ones and their ancestors, parents first. `database` is an unused name."""
        self._cursor, self._database, self._functions = cursor, database, functions
        self.paying = _paying(models, functions)
        self.old_answers: dict[str, set[str]] = {}
        """For each model, the functions whose answers in it may come from a table that is already built."""
        self.growing: list[Model] = []
        """The models that will add rows to those with answers that they hold."""
        self.outgrown: dict[Model, tuple[str, str]] = {}
        """For each table that is to gain rows, any column too narrow for the answers, and its new type."""
        self._needed = {*self.paying, *also_needed}
        for model in reversed(models):
            self._needed.update(model.parents if model.id in self._needed else ())
        self._names: dict[str, str] = {}

    def __enter__(self) -> Self:
        self._cursor.execute(f"attach ':memory:' as {self._database}").fetchall()
        return self

    def __exit__(self, *_: object) -> None:
        self._cursor.execute(f"detach {self._database}").fetchall()

    def redirected(self, sql: str) -> str:
        """The SQL, reading the stand-ins instead of the real tables."""
        for relation, stand_in in self._names.items():
            sql = stand_in.join(re.split(rf"{re.escape(relation)}(?!\w)", sql))
        return sql

    def columns(self, query: str) -> dict[str, str]:
        """Each column's type. There are none if it reads a table that does not exist."""
        try:
            return {name: kind for name, kind, *_ in self._cursor.execute(f"describe {query}").fetchall()}
        except (duckdb.CatalogException, duckdb.BinderException):
            return {}

    def build(self, model: Model, cursor: DuckDBPyConnection) -> None:
        """Give the model a stand-in if it needs one. One that pays is run on `cursor`; others are views."""
        inherited = {name for parent in model.parents for name in self.old_answers.get(parent, ())}
        self.old_answers[model.id] = inherited.difference(functions_called(model.sql or "", self._functions))
        if model.id not in self._needed or not model.relation:
            return
        held = self.columns(model.relation)
        is_kept = not model.sql or (held and not model.selected and model.materialized != "view")
        adds = held and self._adds_rows(model)
        keeps_stale = KEEPS_STALE.search(model.sql or "")
        if (is_kept or adds or keeps_stale) and any(ANSWER_TYPE in kind for kind in held.values()):
            self.old_answers[model.id] = set(self._functions)
            self.growing += [model] if adds and not is_kept else []
        if is_kept:
            return
        schema = f"{self._database}.s{len(self._names)}"
        kind, sql = "table" if model.id in self.paying else "view", self.redirected(model.sql or "")
        cursor.execute(f"create schema {schema}; create {kind} {schema}._built as (\n{sql}\n)").fetchall()
        if held and model.materialized in ("incremental", "snapshot") and model.id in self.paying:
            self._note_outgrown(model, held, f"{schema}._built")
        rows, keys = f"from {schema}._built", ", ".join(model.unique_key)
        if model.materialized == "snapshot":
            rows = f"select *, {_snapshot_columns(model)} {rows}"
        if adds and model.materialized == "snapshot":
            key = f"json_array({keys})"
            replaced = f"{current_rows(model.config)} and {key} in (select {key} from {schema}._built)"
            rows += f" union all by name from {model.relation} where ({replaced}) is not true"
        elif adds:
            rows += f" union all by name from {model.relation}"
            rows += f" anti join {schema}._built using ({keys})" if keys else ""
        # Under the model's own name, because its children may qualify their columns with that.
        self._names[model.relation] = f"{schema}.{identifier(model.alias)}"
        self._cursor.execute(f"create view {self._names[model.relation]} as {rows}").fetchall()

    def _note_outgrown(self, model: Model, held: dict[str, str], built: str) -> None:
        for name, kind in self.columns(built).items():
            if ANSWER_TYPE in kind and held.get(name, kind) != kind:
                both = self.columns(f"select null::{held[name]} as c union all select null::{kind}").get(
                    "c", kind
                )
                if both != held[name]:
                    self.outgrown[model] = (name, both)

    def _adds_rows(self, model: Model) -> bool:
        sql = model.sql or ""
        if model.materialized != "incremental":
            return model.materialized == "snapshot"
        return (model.relation or "") in sql and not (REPLACES_EVERY_ROW in sql and model.is_whole)


def _snapshot_columns(model: Model) -> str:
    values = {
        "dbt_scd_id": "null::varchar",
        "dbt_updated_at": "now()::timestamp",
        "dbt_valid_from": "now()::timestamp",
        "dbt_valid_to": f"({model.config.get('dbt_valid_to_current') or 'null'})::timestamp",
    } | ({"dbt_is_deleted": "'False'"} if model.config.get("hard_deletes") == "new_record" else {})
    return ", ".join(f"{sql} as {snapshot_column(model.config, name)}" for name, sql in values.items())


def _paying(models: Sequence[Model], functions: Collection[str]) -> set[str]:
    """The selected models that would ask: by calling a function, or by reading a view that does."""
    asking_views: set[str] = set()
    paying = set()
    for model in models:
        if functions_called(model.sql or "", functions) or asking_views.intersection(model.parents):
            if model.materialized in ("view", "ephemeral"):
                asking_views.add(model.id)
            elif model.selected and model.sql:
                paying.add(model.id)
    return paying
