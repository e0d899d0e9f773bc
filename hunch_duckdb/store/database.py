"""The store's DuckDB file: its format, and the locks under which it is opened, for a moment at a time."""

import errno
import os
import re
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import duckdb
from duckdb import DuckDBPyConnection
from filelock import FileLock, Timeout

from hunch_duckdb.compat import lock_holder, private_duckdb
from hunch_duckdb.errors import StoreError
from hunch_duckdb.files import file_stamp
from hunch_duckdb.process import ForkSafeLock, PerProcess
from hunch_duckdb.spec.quoting import literal
from hunch_duckdb.store.location import make_ignored_folder

FORMAT_VERSION = 2
ANSWER_COLUMNS = {
    "question": "varchar",
    "state_high": "bigint",
    "state_low": "bigint",
    "p_yes": "double",
    "probabilities": "double[]",
    "model": "varchar",
    "asked_at": "timestamp",
    "served": "varchar",
}
ANSWER_KEY = "question, state_high, state_low"
LEDGER_COLUMNS = {
    "entry": "varchar",
    "run": "varchar",
    "node": "varchar",
    "judgment": "varchar",
    "model": "varchar",
    "started_at": "timestamp",
    "requests": "bigint",
    "input_tokens": "bigint",
    "output_tokens": "bigint",
    "dollars": "double",
    "unconfirmed": "bigint",
}
_WAIT_FOR_OTHERS = 5.0
_WAIT_FOR_HUNCH = 300.0


def with_served(rows: str) -> str:
    """SQL that adds the column `served` if it is absent. Format 1 lacks it until it is next written."""
    return f"(from {rows} union all by name (select null::varchar as served where false))"


ANSWERS = with_served("store.answers")


def _definition(columns: dict[str, str]) -> str:
    return ", ".join(f"{name} {kind}" for name, kind in columns.items())


_SCHEMA = f"""
    create table draft.meta as
        select {FORMAT_VERSION} as format_version, uuid()::varchar as store_id, 0::bigint as batches;
    create table draft.answers ({_definition(ANSWER_COLUMNS)}, batch bigint);
    create table draft.ledger ({_definition(LEDGER_COLUMNS)});
"""


_MIGRATION = f"""
    begin;
    alter table store.answers add column served varchar;
    update store.meta set format_version = {FORMAT_VERSION};
    commit;
"""


class Version(NamedTuple):
    history: str
    """Stays the same for as long as rows are only added, and only by hunch."""
    stamp: str
    """The file's `file_stamp`, which is empty when there is no file."""
    write: str
    """Tells apart two writes that the file system's clock does not."""


class Database:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.folder = path.with_name(f"{path.name}.journal")
        """Holds the journals, claims and locks."""
        self.indexes = self.folder / "indexes"
        self.journal_folders = frozenset([self.folder])
        self._connect = partial(private_duckdb, temp_directory=str(self.folder / "spill"))
        self._private = PerProcess(self._connect)
        self._lock = ForkSafeLock()
        self._settled = Version("", "", "")

    def journals(self) -> list[Path]:
        return sorted(path for folder in self.journal_folders for path in folder.glob("*.jsonl"))

    def version(self) -> Version:
        """Lets readers tell what has happened without opening the file."""
        version = self._version_now()
        if version.stamp and not version.write and version != self._settled:
            # Either the file was changed from outside, or a write is under way and will be recorded.
            with self._locked(write=False, wait=True):
                version = self._settled = self._version_now()
        return version

    def _version_now(self) -> Version:
        stamp = file_stamp(self.path)
        with suppress(OSError, TypeError, ValueError):
            if (recorded := Version(*(self.folder / "generation").read_text().split())).stamp == stamp:
                return recorded
        return Version(stamp, stamp, "")

    @contextmanager
    def open(
        self, *, write: bool = False, wait: bool = True, removing: bool = False, apart: bool = False
    ) -> Iterator[DuckDBPyConnection]:
        """A connection with the file, created if need be, attached as `store`. A write is atomic.

        With `apart` it has a DuckDB of its own, whose settings may be changed.
        """
        with (
            self._locked(write=write, wait=wait),
            self._connect() if apart else self._private.get().cursor() as connection,
        ):
            if not self.path.exists():
                self._build(connection, _SCHEMA).replace(self.path)
            history = uuid.uuid4().hex if removing else self._version_now().history
            with self._attached(connection, write=write, wait=wait):
                if write:
                    connection.begin()
                yield connection
                if write:
                    connection.commit()
            if write:
                version = Version(history, file_stamp(self.path), uuid.uuid4().hex)
                (self.folder / "generation").write_text(" ".join(version))
            if removing:
                shutil.rmtree(self.indexes, ignore_errors=True)

    def compact(self) -> None:
        """Rewrite the file, because DuckDB does not give back the space of deleted rows."""
        with self._locked(write=True, wait=True), self._private.get().cursor() as connection:
            with self._attached(connection, write=True, wait=True):
                draft = self._build(connection, "checkpoint store; copy from database store to draft;")
            stat = self.path.stat()
            for owner in ((-1, stat.st_gid), (stat.st_uid, -1)) if hasattr(os, "chown") else ():
                with suppress(OSError):
                    os.chown(draft, *owner)
            shutil.copymode(self.path, draft)
            draft.replace(self.path)

    @contextmanager
    def _locked(self, *, write: bool, wait: bool) -> Iterator[None]:
        # DuckDB takes `?` for the start of a URL's query, even through a link, and `\` for a separator.
        if odd := re.search(r"[?\\]", "/".join(self.path.parts[1:])):
            raise StoreError(
                f"DuckDB cannot keep a store at {self.path}, because the path has a `{odd[0]}` in it; "
                "nothing asked. Rename that part, or point HUNCH_STORE at a path without one."
            )
        with self._lock, self.translating_errors(), ExitStack() as held:
            timeout = _WAIT_FOR_HUNCH if wait else _WAIT_FOR_OTHERS
            try:
                make_ignored_folder(self.folder)
                held.enter_context(FileLock(self.folder / "store.lock", timeout=timeout, poll_interval=0.005))
            except OSError as error:
                # Where nothing can be written, DuckDB's own lock on the file is enough for reading.
                if write or not is_read_only(error) or not self.path.exists():
                    raise
            yield

    @contextmanager
    def _attached(self, connection: DuckDBPyConnection, *, write: bool, wait: bool) -> Iterator[None]:
        self._attach(connection, write=write, wait=wait)
        try:
            if self._format(connection) < FORMAT_VERSION and write:
                connection.execute(_MIGRATION).fetchall()
            yield
        finally:
            with suppress(duckdb.Error):
                connection.rollback()
            connection.execute("detach store").fetchall()

    @contextmanager
    def translating_errors(self) -> Iterator[None]:
        try:
            yield
        except Timeout as error:
            raise StoreError(
                f"Another hunch process has kept the store {self.path} locked for too long. "
                "Nothing is lost. Let it finish, or stop it, and run again."
            ) from error
        except (OSError, duckdb.Error) as error:
            if isinstance(error, duckdb.Error):
                # After some errors, such as a full disk, a DuckDB instance refuses every later query.
                self._private = PerProcess(self._connect)
            if is_read_only(error):
                raise StoreError(
                    f"The store {self.path} cannot be written: {error}. What it held is kept. New answers "
                    "need a store that can keep them: allow writing, or point HUNCH_STORE at a copy."
                ) from error
            raise StoreError(
                f"The store {self.path} cannot be used: {str(error).splitlines()[0]}. What it held is kept. "
                "Check disk space and permissions. If it is damaged, restore it or move it aside."
            ) from error

    def _build(self, connection: DuckDBPyConnection, script: str) -> Path:
        """A new file, built aside and then renamed, so that a crash cannot leave half a store."""
        draft = self.folder / "draft.duckdb"
        for leftover in self.folder.glob("draft.duckdb*"):
            leftover.unlink()
        connection.execute(f"attach {literal(draft)} as draft (storage_version 'v1.2.0')").fetchall()
        try:
            connection.execute(f"{script} checkpoint draft").fetchall()
        finally:
            connection.execute("detach draft").fetchall()
        return draft

    def _attach(self, connection: DuckDBPyConnection, *, write: bool, wait: bool) -> None:
        deadline = time.monotonic() + (_WAIT_FOR_OTHERS if wait else 0)
        options = "type duckdb" if write else "type duckdb, read_only"
        while True:
            try:
                connection.execute(f"attach {literal(self.path)} as store ({options})").fetchall()
                return
            except duckdb.Error as error:
                if (holder := lock_holder(error)) is None:
                    raise
                if time.monotonic() >= deadline:
                    raise StoreError(
                        f"The store {self.path} is held open by {holder}. Nothing is lost. "
                        "Close it there and run again."
                    ) from error
                time.sleep(0.05)

    def _format(self, connection: DuckDBPyConnection) -> int:
        try:
            found = connection.execute("select format_version from store.meta").fetchall()
        except (duckdb.CatalogException, duckdb.BinderException) as error:
            raise StoreError(
                f"{self.path} is a DuckDB file but not an answer store. It was left as it is. "
                "Point HUNCH_STORE at a file of its own."
            ) from error
        if found not in ([(1,)], [(FORMAT_VERSION,)]):
            raise StoreError(
                f"The store {self.path} has format {found[0][0] if found else 'unknown'}, and this release "
                f"reads up to {FORMAT_VERSION}. It was left as it is. Upgrade hunch-duckdb."
            )
        return int(found[0][0])


def is_read_only(error: Exception) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.EROFS, errno.EACCES, errno.EPERM)


def add_rows(connection: DuckDBPyConnection, answers: str | None, ledger: str | None) -> tuple[int, int]:
    """Insert what the store lacks from two relations, and count it. An answer already stored stays."""
    added = [0, 0]
    if answers:
        connection.execute("update store.meta set batches = batches + 1").fetchall()
        added[0] = _add_answers(connection, answers)
    if ledger:
        [(added[1],)] = connection.execute(f"""
            insert into store.ledger
            select distinct on (entry) {", ".join(LEDGER_COLUMNS)}
            from {ledger} anti join store.ledger using (entry)
        """).fetchall()
    return added[0], added[1]


def _add_answers(connection: DuckDBPyConnection, answers: str) -> int:
    # A number takes much less room in the join than the question's text.
    new = f"""
        {answers} as given anti join store.answers as kept on hash(given.question) = hash(kept.question)
            and given.state_high = kept.state_high and given.state_low = kept.state_low
    """
    [(count, distinct)] = connection.execute(
        f"select count(*), count(distinct hash({ANSWER_KEY})) from {new}"
    ).fetchall()
    if not count:
        return 0
    # Removing repeats is slow, and there are seldom any. Unlike `distinct on`, a window can spill to disk.
    earliest = f"qualify lag(true) over (partition by {ANSWER_KEY} order by asked_at) is null"
    # Sorted, so that a lookup reads only the row groups of its own questions.
    [(added,)] = connection.execute(f"""
        insert into store.answers by name
        select {", ".join(ANSWER_COLUMNS)}, (select batches from store.meta) as batch
        from {new} {earliest if distinct < count else ""}
        order by {ANSWER_KEY}
    """).fetchall()
    return int(added)
