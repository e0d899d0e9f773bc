"""Tracks what is new in a store, for the readers that keep some of it in memory."""

from pathlib import Path

from duckdb import DuckDBPyConnection

from hunch_duckdb.store.database import Database, Version
from hunch_duckdb.store.journal import Entries, read_from


class Changes:
    """What has been added since the last read. It is valid until the store's `Version.history` changes."""

    def __init__(self, database: Database, history: str) -> None:
        self._database, self.history = database, history
        self._offsets: dict[Path, int] = {}
        self.last_batch = 0
        self.read_at: Version | None = None
        """The version at which the table was last read."""

    def in_journals(self) -> Entries:
        """Call this before looking at the table: a journal that has vanished by then was moved into it."""
        entries, offsets = Entries(), {}
        for path in self._database.journals():
            lines, offsets[path] = read_from(path, self._offsets.get(path, 0))
            entries.add(path, (line for line in lines if not line.startswith(b'["charge"')))
        self._offsets = offsets
        return entries

    @property
    def in_table(self) -> str:
        """The condition that new rows of `answers` meet."""
        return "true" if self.read_at is None else f"batch > {self.last_batch}"

    def mark_read(self, connection: DuckDBPyConnection, version: Version) -> None:
        [(self.last_batch,)] = connection.execute("select batches from store.meta").fetchall()
        self.read_at = version
