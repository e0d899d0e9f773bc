"""The store as the rest of the package sees it."""

from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

import pyarrow as pa
from duckdb import DuckDBPyConnection

from hunch_duckdb.process import ForkSafeLock, PerProcess
from hunch_duckdb.store.database import Database
from hunch_duckdb.store.journal import Entries, is_abandoned, read_journals
from hunch_duckdb.store.reader import AnswerShape, Reader
from hunch_duckdb.store.writer import Writer

if TYPE_CHECKING:
    from hunch_duckdb.store.shared import SharedStore

_READERS_KEPT = 16

# A writer lives on until its checkpoint. Reusing it keeps each store to one journal, timer and DuckDB.
_databases = WeakValueDictionary[Path, Database]()
_writers = PerProcess(WeakValueDictionary[Path, Writer])


class _PerFile:
    """What every `Store` on one file shares, so that loading a spec for each web request stays cheap."""

    def __init__(self, path: Path) -> None:
        self.database = database = _databases.setdefault(path, Database(path))
        self.writer = PerProcess(lambda: _writers.get().setdefault(path, Writer(database)))
        self.readers: dict[object, Reader] = {}


_per_file = lru_cache(maxsize=4)(_PerFile)
_SHARING = ForkSafeLock()


class Store:
    """Constructing one opens no file, and no file stays open between calls but this process's journal."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.shared: SharedStore | None = None
        """The team's store, if `open_store` has joined this one to it."""
        with _SHARING:
            # Journals and locks lie beside the real file, so that every link to it leads to the same ones.
            self._per_file = _per_file(path.resolve())
            self.database = self._per_file.database
            # 0.1.0 kept its journals beside the link, and one may still be waiting there.
            if path.is_symlink():
                self.database.journal_folders |= {path.with_name(f"{path.name}.journal").resolve()}

    @property
    def writer(self) -> Writer:
        return self._per_file.writer.get()

    def reader(self, questions: Mapping[str, AnswerShape], *, form: str) -> Reader:
        """`form` names what is kept of each answer, since readers of the same questions differ in that."""
        key, readers = (frozenset(questions), form), self._per_file.readers
        with _SHARING:
            reader = readers.pop(key, None) or Reader(self.database, questions, form)
            readers[key] = reader
            if len(readers) > _READERS_KEPT:
                del readers[next(iter(readers))]
        return reader

    def release_readers(self) -> None:
        for reader in list(self._per_file.readers.values()):
            reader.release()

    @property
    def target(self) -> Path:
        """Where commands leave their results."""
        return self.path.parent / "target"

    def create(self) -> None:
        if not self.path.exists():
            with self.database.open():
                pass

    def journaled(self, *, only_finished: bool = False) -> Entries:
        """What the journals hold. Read it before the tables, or a checkpoint could hide entries."""
        with self.database.translating_errors():
            paths = self.database.journals()
            return read_journals(filter(is_abandoned, paths) if only_finished else paths)

    def ledger(self) -> pa.Table:
        """Spend by run, dbt node, judgment and model, oldest first, including runs still going."""
        journaled = self.journaled()
        with self.database.open() as connection:
            return connection.sql(f"""
                select
                    run, node, judgment, model,
                    min(started_at) as started_at,
                    sum(requests)::bigint as requests,
                    sum(input_tokens)::bigint as input_tokens,
                    sum(output_tokens)::bigint as output_tokens,
                    round(sum(dollars), 12) as dollars,
                    sum(unconfirmed)::bigint as unconfirmed
                from {whole_ledger(connection, journaled)}
                group by all
                order by started_at, run, judgment
            """).to_arrow_table()


def whole_ledger(connection: DuckDBPyConnection, journaled: Entries) -> str:
    """SQL for the table's entries together with those still in journals."""
    connection.register("journaled_spend", journaled.ledger_table())
    return "(from store.ledger union all by name from journaled_spend anti join store.ledger using (entry))"
