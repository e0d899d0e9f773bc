"""Moving answers and spend in and out of a store, and removing old answers."""

import uuid
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import pyarrow as pa
from duckdb import DuckDBPyConnection, OutOfMemoryException

from hunch_duckdb.compat import literal_path
from hunch_duckdb.errors import StoreError
from hunch_duckdb.spec.models import model_version
from hunch_duckdb.spec.quoting import literal
from hunch_duckdb.store.database import (
    ANSWER_COLUMNS,
    ANSWER_KEY,
    ANSWERS,
    LEDGER_COLUMNS,
    add_rows,
    with_served,
)
from hunch_duckdb.store.journal import Answer, Entries, remove_answers
from hunch_duckdb.store.store import Store, whole_ledger

ANSWERS_FOLDER = "answers-v1"
LEDGER_FOLDER = "ledger-v1"
"""The version is in the names, because Spark keeps a folder's name but not a Parquet file's metadata."""

_MEGABYTES = 180
_MEGABYTES_AN_OPTION = 8
"""Past these, an import spills to disk. Each of its two threads needs room for whole row groups."""

_IS_VALID = """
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


class MixedVersionsError(StoreError):
    versions: str


def _read(folder: Path, columns: Mapping[str, str]) -> str | None:
    """SQL for the rows of a folder of Parquet, if it has any files."""
    # Writers give an unfinished file, or its folder, a name that starts with `_` or `.`.
    found = (file.relative_to(folder) for file in sorted(folder.rglob("*.parquet")))
    finished = (folder / file for file in found if not any(part[0] in "_." for part in file.parts))
    return _read_files(finished, columns)


def _read_files(paths: Iterable[Path], columns: Mapping[str, str]) -> str | None:
    if not (files := ", ".join(literal(literal_path(file)) for file in paths)):
        return None
    return _typed(f"read_parquet([{files}], union_by_name = true, hive_partitioning = false)", columns)


def _typed(rows: str, columns: Mapping[str, str]) -> str:
    typed = ", ".join(f"{name}::{kind} as {name}" for name, kind in columns.items())
    return f"(select {typed} from {with_served(rows)})"


def export_parquet(store: Store, folder: Path) -> Moved:
    """Add to a folder whatever it lacks. It may be in use as a Spark store, so nothing there is replaced."""
    # A journal that is still being written would be exported with part of its spend, and never corrected.
    journaled, finished = store.journaled(), store.journaled(only_finished=True)
    with store.database.open() as connection:
        answers, ledger = _all_answers(connection, journaled), whole_ledger(connection, finished)
        if present := _read(folder / ANSWERS_FOLDER, ANSWER_COLUMNS):
            new = f"{answers} anti join {present} using ({ANSWER_KEY})"
            _refuse_other_versions(connection, new, present, folder, "Export to a new folder.")
        return Moved(
            _export(connection, answers, folder / ANSWERS_FOLDER, ANSWER_COLUMNS, ANSWER_KEY),
            _export(connection, ledger, folder / LEDGER_FOLDER, LEDGER_COLUMNS, "entry"),
        )


def _export(
    connection: DuckDBPyConnection, rows: str, folder: Path, columns: Mapping[str, str], key: str
) -> int:
    folder.mkdir(parents=True, exist_ok=True)
    present = _read(folder, columns)
    new = f"{rows} anti join {present} using ({key})" if present else rows
    file = folder / f"{uuid.uuid4().hex}.parquet"
    draft = file.with_name(f".{file.name}")
    [(count,)] = connection.execute(
        f"copy (select {', '.join(columns)} from {new}) to {literal(draft)} (format parquet)"
    ).fetchall()
    if count or not present:
        draft.rename(file)
    draft.unlink(missing_ok=True)
    return int(count)


def _refuse_other_versions(
    connection: DuckDBPyConnection, new: str, present: str, target: Path, advice: str
) -> None:
    """All the answers to one question must come from one version of its model."""
    for model, added, kept in connection.execute(f"""
        with added as (select distinct question, model, served from {new} where served is not null)
        select distinct model, added.served, kept.served
        from added join (
            select question, served from added union select question, served from {present}
        ) as kept on added.question = kept.question and added.served != kept.served
        order by all
    """).fetchall():
        asked, names = model_version(model.split(":", 1)[-1]), {model_version(added), model_version(kept)}
        # The name asked may stand for any of its snapshots, which add only numbers to it.
        is_snapshot = asked in names and not any(
            each.removeprefix(asked).strip("-.0123456789") for each in names
        )
        if len(names) > 1 and not is_snapshot:
            versions = f"answers from {added!r:.100} and {kept!r:.100}, two versions of {model}"
            error = MixedVersionsError(f"{target} would mix {versions}; nothing was added. {advice}")
            error.versions = versions
            raise error


def _all_answers(connection: DuckDBPyConnection, journaled: Entries) -> str:
    """SQL for the table's answers together with those still in journals."""
    if not journaled.answers:
        return ANSWERS
    connection.register("journaled", journaled.answer_table())
    new = f"select distinct on ({ANSWER_KEY}) * from journaled anti join store.answers using ({ANSWER_KEY})"
    return f"(from {ANSWERS} union all by name {new})"


def import_parquet(store: Store, folder: Path) -> Moved:
    if (answers := _read(folder / ANSWERS_FOLDER, ANSWER_COLUMNS)) is None:
        raise StoreError(
            f"{folder} has no {ANSWERS_FOLDER}/*.parquet; nothing imported. Give a `hunch store export`."
        )
    return _add_checked(store, answers, _read(folder / LEDGER_FOLDER, LEDGER_COLUMNS), folder)


def import_files(store: Store, folder: Path, names: Sequence[str]) -> Moved:
    """Some of the files of an export, by their paths inside it."""
    answers, ledger = (
        _read_files((folder / name for name in names if name.startswith(f"{part}/")), columns)
        for part, columns in ((ANSWERS_FOLDER, ANSWER_COLUMNS), (LEDGER_FOLDER, LEDGER_COLUMNS))
    )
    if answers is not None:
        return _add_checked(store, answers, ledger, folder)
    with store.database.open(write=True) as connection:
        return Moved(*add_rows(connection, None, ledger))


def import_answers(store: Store, answers: pa.Table) -> int:
    """Add rows in the shape of the `answers` table, and count those that were new."""
    return _add_checked(store, _typed("arrow", ANSWER_COLUMNS), None, "The import", arrow=answers).answers


def _add_checked(store: Store, answers: str, ledger: str | None, origin: object, **tables: pa.Table) -> Moved:
    def add(*, limited: bool) -> Moved:
        with store.database.open(write=True, apart=True) as connection:
            for name, table in tables.items():
                connection.register(name, table)
            widest = _check(store, connection, answers, origin)
            if limited:
                limit = _MEGABYTES + _MEGABYTES_AN_OPTION * widest
                connection.execute(f"set threads = 2; set memory_limit = '{limit}MB'").fetchall()
            return Moved(*add_rows(connection, answers, ledger))

    try:
        return add(limited=True)
    except StoreError as error:
        # Not all of DuckDB's work can spill, and the limit must not refuse what the machine has room for.
        if not isinstance(error.__cause__, OutOfMemoryException):
            raise
    return add(limited=False)


def _check(store: Store, connection: DuckDBPyConnection, answers: str, origin: object) -> int:
    """Refuses answers that cannot be added. Gives the most probabilities that one of them has."""
    [(invalid, widest)] = connection.execute(
        f"select count_if(({_IS_VALID}) is not true), max(len(probabilities)) from {answers}"
    ).fetchall()
    if invalid:
        raise StoreError(f"{origin} has {invalid:,} answers that are not probabilities; nothing imported.")
    advice = "Remove one version's answers where they are stored, with `hunch store prune --model`."
    present = _all_answers(connection, store.journaled())
    try:
        _refuse_other_versions(connection, answers, present, store.path, advice)
    except MixedVersionsError:
        # Only new answers count, but finding them takes much memory.
        new = f"{answers} anti join store.answers using ({ANSWER_KEY})"
        _refuse_other_versions(connection, new, present, store.path, advice)
    return int(widest or 0)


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
        rows = _all_answers(connection, store.journaled())
        [(count,)] = connection.execute(f"select count(*) from {rows} where {matching}", values).fetchall()
        if not dry_run:
            connection.execute(f"delete from store.answers where {matching}", values).fetchall()
            for journal in store.database.journals():
                remove_answers(journal, matches)
    if count and not dry_run:
        store.database.compact()
    return int(count)


def answers_by_model(store: Store) -> pa.Table:
    journaled = store.journaled()
    with store.database.open() as connection:
        return connection.sql(f"""
            select model, count(distinct question) as questions, count(*) as answers, max(asked_at) as newest
            from {_all_answers(connection, journaled)} group by model order by model
        """).to_arrow_table()
