"""Records who is asking what, so that two threads or processes do not pay for the same answer."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from filelock import FileLock

from hunch_duckdb.process import between_forks
from hunch_duckdb.store.database import Database
from hunch_duckdb.store.journal import LockedFile, StateKey, discard, is_abandoned
from hunch_duckdb.store.location import make_ignored_folder

_SILENCE_SECONDS = 60.0
"""After this long without a sign of life, as under Ctrl-Z, a claim no longer holds others back."""


def claim_name(question: str, state: StateKey) -> str:
    return f"{question[:16]}{state[0]:x}"


class Claim:
    def __init__(self, names: set[str], file: LockedFile | None) -> None:
        self.names, self._file = names, file

    def keep_alive(self) -> None:
        """Call this regularly while requests are in flight. It also lets a waiting fork go ahead."""
        between_forks.pause()
        if self._file:
            with suppress(OSError):
                self._file.path.touch()


@contextmanager
def claim(database: Database, wanted: set[str]) -> Iterator[Claim]:
    """Hold whichever of the wanted names nobody else holds."""
    between_forks.pause()  # A thread that waits for another's answers polls here, and must not block a fork.
    file = None
    try:
        with database.translating_errors():
            make_ignored_folder(database.folder)
            with FileLock(database.folder / "claims.lock", timeout=_SILENCE_SECONDS, poll_interval=0.002):
                if free := wanted.difference(*_held(database, wanted)):
                    file = LockedFile(database.folder, ".claim")
                    file.path.write_text("\n".join(free))
        yield Claim(free, file)
    finally:
        if file:
            file.release()
            with suppress(OSError):
                discard(file.path)


def _held(database: Database, wanted: set[str]) -> Iterator[set[str]]:
    for path in database.folder.glob("*.claim"):
        with suppress(FileNotFoundError):
            shared = wanted.intersection(path.read_text().split())
            silent = time.time() - path.stat().st_mtime > _SILENCE_SECONDS
            if (shared or silent) and is_abandoned(path):
                discard(path)
            elif not silent:
                yield shared
