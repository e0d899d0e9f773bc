"""Moving answers and spend in and out of a store, and removing old answers."""

import glob
import uuid
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import pyarrow as pa
from duckdb import DuckDBPyConnection

from hunch_duckdb.errors import StoreError
from hunch_duckdb.spec.quoting import literal
from hunch_duckdb.store.database import ANSWER_COLUMNS, ANSWERS, LEDGER_COLUMNS, add_rows
from hunch_duckdb.store.journal import Answer, Entries, journals_in, remove_answers
from hunch_duckdb.store.store import Store, whole_ledger

ANSWERS_FOLDER = "answers-v1"
LEDGER_FOLDER = "ledger-v1"
"""The version is in the names, because Spark keeps a folder's name but not a Parquet file's metadata."""

_SOUND = """
    regexp_full_match(question, '[0-9a-f]{32}') and state_high is not null and state_low is not null
    and if(probabilities is null, p_yes between 0 and 1, p_yes is null
        and len(probabilities) >= 2 and list_count(probabilities) = len(probabilities)
        and list_min(probabilities) >= 0 and list_max(probabilities) <= 1
        and 1 - list_sum(probabilities) <= 0.005 * len(probabilities) + 1e-6
        and list_sum(probabilities) - 1 <= 0.005 * len([p for p in probabilities if p > 0]) + 1e-6)
"""


class Moved(NamedTuple):
    answers: int
    ledger_entries: int


def _files(folder: Path) -> list[Path]:
    return sorted(file for file in folder.rglob("*.parquet") if not _is_unfinished(file.relative_to(folder)))


def _is_unfinished(file: Path) -> bool:
    return any(part.startswith(("_", ".")) for part in file.parts)


def _read(folder: Path, columns: Mapping[str, str]) -> str | None:
    """SQL for the rows of a folder of Parquet, if it has any files."""
    # DuckDB takes every path for a pattern, so wildcard characters in a name are bracketed.
    patterns = (glob.escape(str(file)) for file in _files(folder))
    if not (files := ", ".join(map(literal, patterns))):
        return None
    return _typed(f"read_parquet([{files}], union_by_name = true, hive_partitioning = false)", columns)


def _typed(rows: str, columns: Mapping[str, str]) -> str:
    """`served` is the one column that may be absent."""
    typed = ", ".join(f"{name}::{kind} as {name}" for name, kind in columns.items())
    return (
        f"(select {typed} from (from {rows} union all by name (select null::varchar as served where false)))"
    )


def export_parquet(store: Store, folder: Path) -> Moved:
    """Add to a folder whatever it lacks. It may be in use as a Spark store, so nothing there is replaced."""
    # A journal that is still being written would be exported with part of its spend, and never corrected.
    journaled, finished = store.journaled(), store.journaled(only_finished=True)
    counts = []
    with store.database.open() as connection:
        for name, columns, keys, rows in (
            (
                ANSWERS_FOLDER,
                ANSWER_COLUMNS,
                "question, state_high, state_low",
                everything(connection, journaled),
            ),
            (LEDGER_FOLDER, LEDGER_COLUMNS, "entry", whole_ledger(connection, finished)),
        ):
            (folder / name).mkdir(parents=True, exist_ok=True)
            present = _read(folder / name, columns)
            lacking = f"{rows} anti join {present} using ({keys})" if present else rows
            file = folder / name / f"{uuid.uuid4().hex}.parquet"
            draft = file.with_name(f".{file.name}")
            [(count,)] = connection.execute(
                f"copy (select {', '.join(columns)} from {lacking}) to {literal(draft)} (format parquet)"
            ).fetchall()
            if count or not present:
                draft.rename(file)
            draft.unlink(missing_ok=True)
            counts.append(count)
    return Moved(*counts)


def everything(connection: DuckDBPyConnection, journaled: Entries) -> str:
    """SQL for the table's answers together with those still in journals."""
    if not journaled.answers:
        return ANSWERS
    connection.register("journaled", journaled.answer_table())
    keys = "question, state_high, state_low"
    recent = f"select distinct on ({keys}) * from journaled anti join store.answers using ({keys})"
    return f"(from {ANSWERS} union all by name {recent})"


def import_parquet(store: Store, folder: Path) -> Moved:
    answers, ledger = (
        _read(folder / ANSWERS_FOLDER, ANSWER_COLUMNS),
        _read(folder / LEDGER_FOLDER, LEDGER_COLUMNS),
    )
    if answers is None:
        raise StoreError(
            f"{folder} has no {ANSWERS_FOLDER}/*.parquet; nothing imported. Give a `hunch store export`."
        )
    with store.database.open(write=True) as connection:
        return _add_checked(connection, answers, ledger, folder)


def import_answers(store: Store, answers: pa.Table) -> int:
    """Add rows in the shape of the `answers` table, and count those that were new."""
    with store.database.open(write=True) as connection:
        connection.register("given", answers)
        return _add_checked(connection, _typed("given", ANSWER_COLUMNS), None, "The import").answers


def _add_checked(connection: DuckDBPyConnection, answers: str, ledger: str | None, origin: object) -> Moved:
    [(unsound,)] = connection.execute(
        f"select count(*) from {answers} where ({_SOUND}) is not true"
    ).fetchall()
    if unsound:
        raise StoreError(f"{origin} has {unsound:,} answers that are not probabilities; nothing imported.")
    return Moved(*add_rows(connection, answers, ledger))


def merge(store: Store, other: Store) -> Moved:
    """Add another store's answers and spend, its journals included."""
    if not other.path.is_file():
        raise StoreError(f"There is no store at {other.path}; nothing merged.")
    other.writer.checkpoint_if_free()
    with TemporaryDirectory() as folder:
        export_parquet(other, Path(folder))
        return import_parquet(store, Path(folder))


def prune(store: Store, *, model: str | None, older_than: timedelta | None, dry_run: bool) -> int:
    """Count, and unless `dry_run` remove, the answers that match everything given. The ledger is kept."""
    before = datetime.now(UTC) - older_than if older_than is not None else None
    matching = "($model is null or model = $model) and ($before is null or asked_at < $before)"
    values = {"model": model, "before": before and before.replace(tzinfo=None)}

    def matches(answer: Answer) -> bool:
        return model in (None, answer.model) and (before is None or answer.at < before.timestamp())

    store.writer.checkpoint()
    with store.database.open(write=not dry_run, removing=True) as connection:
        rows = everything(connection, store.journaled())
        [(count,)] = connection.execute(f"select count(*) from {rows} where {matching}", values).fetchall()
        if not dry_run:
            connection.execute(f"delete from store.answers where {matching}", values).fetchall()
            for journal in journals_in(store.database.folder):
                remove_answers(journal, matches)
    if count and not dry_run:
        store.database.compact()
    return int(count)


def answers_by_model(store: Store) -> pa.Table:
    journaled = store.journaled()
    with store.database.open() as connection:
        return connection.sql(f"""
            select model, count(distinct question) as questions, count(*) as answers, max(asked_at) as newest
            from {everything(connection, journaled)} group by model order by model
        """).to_arrow_table()
