"""One process's writes: to a journal at once, and into the tables when that is convenient."""

import atexit
import logging
import os
import threading
from collections.abc import Collection
from contextlib import suppress

from hunch_duckdb.errors import StoreError
from hunch_duckdb.process import ForkSafeLock
from hunch_duckdb.store.database import Database, add_rows
from hunch_duckdb.store.journal import JournalFile, discard, is_abandoned, read_journals
from hunch_duckdb.store.location import make_ignored_folder
from hunch_duckdb.store.served import ServedVersions

_CHECKPOINT_AFTER_SECONDS = 10.0

log = logging.getLogger("hunch")


class Writer:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._pid = os.getpid()
        self._journal: JournalFile | None = None
        self._timer: threading.Timer | None = None
        self._appending = ForkSafeLock()
        self._checkpointing = ForkSafeLock()
        self._served = ServedVersions(database)

    def served_versions(self, questions: Collection[str]) -> set[str]:
        """The model versions behind the stored and journaled answers to these questions."""
        return self._served.of(questions)

    def append(self, lines: str) -> None:
        """On return the lines survive this process, however it ends."""
        with self._appending, self._database.translating_errors():
            if self._journal and not self._journal.is_in_place():
                self._end_journal()
            journal = self._journal or self._start_journal()
            try:
                journal.append(lines)
            except BaseException:
                # The line may be half written, so the next one goes to a new journal.
                self._end_journal()
                raise

    def sync(self) -> None:
        """On return the lines survive a power cut too."""
        # Not under the lock, or every request in the process would wait for the disk.
        if journal := self._journal:
            # A journal that is gone has been moved into the tables.
            gone = suppress(FileNotFoundError)
            with self._database.translating_errors(), gone, journal.path.open("r+b") as stream:
                os.fsync(stream.fileno())

    def checkpoint(self, *, wait: bool = True) -> None:
        """Move this process's journal, and any that others abandoned, into the tables."""
        with self._checkpointing:
            with self._appending:
                self._end_journal()
                if self._timer:
                    self._timer.cancel()
                self._timer = None
            try:
                self._checkpoint_abandoned(wait)
            finally:
                with self._appending:
                    if self._timer is None:
                        atexit.unregister(self.checkpoint_if_free)

    def checkpoint_if_free(self) -> None:
        if os.getpid() != self._pid:
            return
        try:
            self.checkpoint(wait=False)
        except StoreError as error:
            log.info("Answers stay in the journal for now, and are read from there. %s", error)

    def _end_journal(self) -> None:
        journal, self._journal = self._journal, None
        if journal:
            journal.release()

    def _start_journal(self) -> JournalFile:
        make_ignored_folder(self._database.folder)
        self._journal = JournalFile(self._database.folder)
        if self._timer is None:
            self._timer = threading.Timer(_CHECKPOINT_AFTER_SECONDS, self.checkpoint_if_free)
            self._timer.daemon = True
            with suppress(RuntimeError):  # No thread can start once Python is exiting.
                self._timer.start()
            atexit.register(self.checkpoint_if_free)
        return self._journal

    def _checkpoint_abandoned(self, wait: bool) -> None:
        if not self._database.journals():
            return
        with self._database.open(write=True, wait=wait) as connection:
            finished = [path for path in self._database.journals() if is_abandoned(path)]
            entries = read_journals(finished)
            if entries.answers:
                connection.register("new_answers", entries.answer_table())
            connection.register("new_ledger", entries.ledger_table())
            add_rows(connection, "new_answers" if entries.answers else None, "new_ledger")
        with self._database.translating_errors():
            for path in finished:
                discard(path)
