"""A team's shared store: Parquet files that are only ever added, so jobs need no lock between them.

Each machine keeps a mirror of those files beside its own store. A pull brings the mirror up to date and
imports the new files. A push exports to the mirror what it lacks, and uploads that.
"""

import atexit
import json
import logging
import math
import os
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from filelock import FileLock

from hunch_duckdb.errors import StoreError
from hunch_duckdb.files import digest, file_stamp, write_atomically
from hunch_duckdb.process import ForkSafeLock, PerProcess
from hunch_duckdb.store import transfer
from hunch_duckdb.store.location import make_ignored_folder
from hunch_duckdb.store.shared_files import SharedFiles
from hunch_duckdb.store.store import Store
from hunch_duckdb.store.transfer import ANSWERS_FOLDER, LEDGER_FOLDER, MixedVersionsError, Moved

VARIABLE = "HUNCH_SHARED_STORE"
_EVERY_SECONDS = 60.0
"""How often a long job pulls and pushes."""
_RETRY_SECONDS = 5.0
"""After a failed pull, the threads that were waiting for it fail too, instead of each trying again."""
_DOWNLOADS_AT_ONCE = 16

log = logging.getLogger("hunch")


def open_store(path: Path, shared: str | None = None) -> Store:
    """A store, joined to the given shared store or else to any that the environment names."""
    store = Store(path)
    if location := shared or os.environ.get(VARIABLE):
        store.shared = SharedStore(store, location)
    return store


@dataclass
class _Progress:
    """What earlier pulls and pushes have done. Losing this record only makes the next ones slower."""

    history: str = ""
    """The store's history. When that changes, answers may have gone, so every file is imported again."""
    imported: list[str] = field(default_factory=list)
    pushed: str = ""
    """The store's contents at the last push."""


class SharedStore:
    def __init__(self, store: Store, location: str) -> None:
        self._store, self.files = store, SharedFiles(location)
        self._mirror = store.database.folder / "shared" / digest(self.files.location)
        self._lock, self._scheduling = ForkSafeLock(), ForkSafeLock()
        self._tried_at = -math.inf
        self._failure: str | None = None
        self._scheduled_by: int | None = None
        self._is_writable = False
        self._timers = PerProcess(list[threading.Timer])

    def pull_if_due(self, *, paid: bool) -> None:
        """Call this when an answer is missing. Only a `paid` engine is stopped by a failure."""
        with self._lock:
            wait = _RETRY_SECONDS if paid and self._failure else _EVERY_SECONDS
            if time.monotonic() - self._tried_at >= wait:
                try:
                    self.pull()
                    self._failure = None
                except StoreError as error:
                    self._failure = str(error)
                    if not paid:
                        log.warning("%s A free engine goes on without it.", error)
                self._tried_at = time.monotonic()
            if paid and self._failure:
                raise StoreError(self._failure)

    def require_writable(self) -> None:
        """Call this before buying. Answers that cannot be pushed would be bought again by everyone else."""
        if not self._is_writable:
            with self._failing("cannot be written", "Nothing is bought until it can."):
                self.files.write(
                    f"{ANSWERS_FOLDER}/_writable", b"hunch writes this before it buys answers.\n"
                )
            self._is_writable = True

    def pull(self) -> Moved:
        with (
            self._failing("cannot be pulled", "Nothing is bought until it can."),
            self._tracked() as progress,
        ):
            return self._pull(progress)

    def push(self, *, if_changed: bool = False) -> Moved:
        """Upload every answer and ledger entry that the shared store lacks."""
        with self._scheduling:
            if timers := self._timers.get():
                timers.pop().cancel()
        try:
            return self._push(if_changed)
        finally:
            # Not earlier, because Python may exit while the timer's thread is pushing.
            with self._scheduling:
                if not timers:
                    atexit.unregister(self._push_or_warn)

    def _push(self, if_changed: bool) -> Moved:
        if not self._store.path.exists():
            return Moved(0, 0)
        self._store.writer.checkpoint_if_free()
        if if_changed and self._progress().pushed == self._contents():
            return Moved(0, 0)
        kept = f"The answers are kept in {self._store.path}, and the next command pushes them."
        with self._failing("cannot be pushed to", kept), self._tracked() as progress:
            self._pull(progress)
            contents, before = self._contents(), self._mirrored()
            moved = transfer.export_parquet(self._store, self._mirror)
            added = sorted(self._mirrored().keys() - before.keys())
            for name in added:
                self.files.write(name, (self._mirror / name).read_bytes())
            progress.imported += added
            if moved.answers:
                self._withdraw_if_mixed(progress, added)
            progress.pushed = contents
            return moved

    def push_soon(self) -> None:
        """Within a minute, or when Python exits."""
        with self._scheduling:
            if not (timers := self._timers.get()):
                self._scheduled_by = os.getpid()
                atexit.register(self._push_or_warn)
                timers.append(timer := threading.Timer(_EVERY_SECONDS, self._push_or_warn))
                timer.daemon = True
                with suppress(RuntimeError):  # No thread can start once Python is exiting.
                    timer.start()

    def _push_or_warn(self) -> None:
        if self._scheduled_by == os.getpid():  # A forked child leaves its parent's answers to the parent.
            try:
                self.push(if_changed=True)
            except StoreError as error:
                log.warning("%s", error)

    def _pull(self, progress: _Progress) -> Moved:
        listed, mirrored = (
            self.files.sizes(ANSWERS_FOLDER) | self.files.sizes(LEDGER_FOLDER),
            self._mirrored(),
        )
        # A file that was removed from the shared store, or never arrived, must be exported again.
        for name in mirrored.keys() - listed.keys():
            (self._mirror / name).unlink()
            progress.pushed = ""
        self._download([name for name in listed if listed[name] != mirrored.get(name)])
        database = self._store.database
        imported = progress.imported if progress.history == database.version().history else []
        moved = Moved(0, 0)
        if new := sorted(listed.keys() - imported):
            moved = transfer.import_files(self._store, self._mirror, new)
        progress.history, progress.imported = database.version().history, sorted(listed)
        return moved

    def _download(self, names: list[str]) -> None:
        def download(name: str) -> None:
            write_atomically(self._mirror / name, self.files.read(name))

        # Python starts no threads while it exits, which is when a program's last push runs.
        if not threading.main_thread().is_alive():
            list(map(download, names))
            return
        with ThreadPoolExecutor(_DOWNLOADS_AT_ONCE) as pool:
            list(pool.map(download, names))

    def _withdraw_if_mixed(self, progress: _Progress, added: list[str]) -> None:
        """Another job may have pushed another version's answers at the same moment."""
        try:
            self._pull(progress)
        except MixedVersionsError:
            for name in added:
                self.files.remove(name)
            raise

    def _mirrored(self) -> dict[str, int]:
        files = self._mirror.rglob("[!.]*.parquet")
        return {file.relative_to(self._mirror).as_posix(): file.stat().st_size for file in files}

    def _contents(self) -> str:
        """Changes whenever the store or one of its journals does."""
        database = self._store.database
        return digest([database.version(), [file_stamp(each) for each in database.journals()]])

    def _progress(self) -> _Progress:
        with suppress(OSError, TypeError, ValueError):
            return _Progress(**json.loads((self._mirror / "progress.json").read_bytes()))
        return _Progress()

    @contextmanager
    def _tracked(self) -> Iterator[_Progress]:
        """Holds the mirror against other threads and processes, and records progress if all goes well."""
        make_ignored_folder(self._store.database.folder)
        self._mirror.mkdir(parents=True, exist_ok=True)
        with FileLock(self._mirror / "mirror.lock"):
            yield (progress := self._progress())
            write_atomically(self._mirror / "progress.json", json.dumps(asdict(progress)).encode())

    @contextmanager
    def _failing(self, what: str, consequence: str) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, StoreError) as error:
            reason = str(error).replace(str(self._mirror), str(self.files)).rstrip(". ")
            if isinstance(error, MixedVersionsError):
                reason = (
                    f"that would mix {error.versions}. To keep the shared store's version, remove yours with "
                    "`hunch store prune --model`. To move to another, start a new shared store"
                )
            raise StoreError(f"The shared store {self.files} {what}: {reason}. {consequence}") from error
