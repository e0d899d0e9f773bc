"""The rows that `judge(log=True)` keeps. They are text, so they lie beside the store and never in it.

The file is SQLite's, because many processes write a few rows at a time, which DuckDB does not allow.
"""

import json
import math
import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from hunch_duckdb.errors import ArgumentError, StoreError
from hunch_duckdb.files import digest
from hunch_duckdb.process import between_forks
from hunch_duckdb.store.location import make_ignored_folder

LIMIT_VARIABLE = "HUNCH_TRAFFIC_MB"
_DEFAULT_MEGABYTES = 100
_WAIT_SECONDS = 30.0
_SCHEMA = """
    pragma auto_vacuum = full;
    create table if not exists traffic (
        judgment text, hash text, count integer, first_at real, last_at real, row text,
        unique (judgment, hash)
    );
    create index if not exists by_age on traffic (last_at);
"""


class LoggedRow(NamedTuple):
    row: dict[str, str]
    calls: int
    first_at: float
    last_at: float

    @property
    def hash(self) -> str:
        return digest(sorted(self.row.items()))


class Summary(NamedTuple):
    judgment: str
    rows: int
    calls: int
    first_at: float
    last_at: float


def size_limit() -> float:
    """In bytes."""
    written = os.environ.get(LIMIT_VARIABLE, "").strip()
    with suppress(ValueError):
        if 0.1 <= (megabytes := float(written or _DEFAULT_MEGABYTES)) <= math.inf:
            return megabytes * 1e6
    raise ArgumentError(f"{LIMIT_VARIABLE} must be a number of megabytes, 0.1 or more, not {written!r}.")


class TrafficLog:
    def __init__(self, path: Path) -> None:
        self.path = path

    @classmethod
    def beside(cls, store: Path) -> "TrafficLog":
        store = store.resolve()
        return cls(store.with_name(f"{store.name}.traffic") / "rows.sqlite")

    def add(self, judgments: Sequence[str], rows: Iterable[LoggedRow]) -> None:
        """Keep each row under each name. Past the size limit, the rows seen longest ago make room."""
        limit = size_limit()
        values = [(each.hash, *each[1:], json.dumps(each.row, ensure_ascii=False)) for each in rows]
        with self._open(write=True) as db:
            db.executemany(
                """
                insert into traffic values (?, ?, ?, ?, ?, ?) on conflict (judgment, hash) do update
                set count = count + excluded.count, last_at = max(last_at, excluded.last_at)
                """,
                ((name, *each) for each in values for name in judgments),
            )
            in_use = """
                select (page_count - freelist_count) * page_size
                from pragma_page_count, pragma_freelist_count, pragma_page_size
            """
            oldest = (
                "select rowid from traffic order by last_at limit (select count(*) / 50 + 1 from traffic)"
            )
            while db.execute(in_use).fetchone()[0] > limit:
                if not db.execute(f"delete from traffic where rowid in ({oldest})").rowcount:
                    break

    def rows(self, judgments: Sequence[str]) -> Iterator[tuple[str, LoggedRow]]:
        """The distinct rows logged under any of the names, with their hashes, in the order first seen."""
        found = self._read(
            f"""
            select hash, row, max(count), min(first_at), max(last_at) from traffic
            where judgment in ({", ".join("?" * len(judgments))}) group by hash order by min(rowid)
            """,
            judgments,
        )
        return ((hashed, LoggedRow(json.loads(row), *seen)) for hashed, row, *seen in found)

    def summary(self) -> list[Summary]:
        query = "select judgment, count(*), sum(count), min(first_at), max(last_at) from traffic group by 1"
        return [Summary(*each) for each in self._read(query, ())]

    def prune(self, *, judgment: str | None, before: float, dry_run: bool) -> int:
        """Count, and unless `dry_run` erase, the rows that were last seen before a time."""
        matching, given = (
            "from traffic where last_at < ? and judgment = coalesce(?, judgment)",
            (before, judgment),
        )
        if dry_run or not self.path.exists():
            return sum(count for (count,) in self._read(f"select count(*) {matching}", given))
        with self._open(write=True) as db:
            return db.execute(f"delete {matching}", given).rowcount

    def _read(self, query: str, given: Sequence[object]) -> list[sqlite3.Row]:
        """All at once, because writers wait for a reader."""
        with self._translating_errors():
            if not self.path.exists():
                return []
        with self._open(write=False) as db:
            # The first writer may not have made the table yet.
            has_table = db.execute("select 1 from sqlite_master where name = 'traffic'").fetchall()
            return db.execute(query, given).fetchall() if has_table else []

    @contextmanager
    def _open(self, *, write: bool) -> Iterator[sqlite3.Connection]:
        """One transaction. SQLite forbids a connection that is open across a fork."""
        with between_forks, self._translating_errors():
            if write and not self.path.exists():
                self.path.parent.mkdir(0o700, parents=True, exist_ok=True)
                make_ignored_folder(self.path.parent)
                with suppress(FileExistsError):
                    self.path.touch(0o600, exist_ok=False)
            with closing(sqlite3.connect(self.path, _WAIT_SECONDS)) as db, db:
                if write:
                    is_new = not db.execute("select 1 from sqlite_master where name = 'by_age'").fetchall()
                    db.executescript(f"{_SCHEMA * is_new} pragma secure_delete = on; begin immediate;")
                yield db

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            raise StoreError(
                f"The traffic log {self.path} cannot be used: {error}. Stored answers are not affected. Only "
                "its owner can open it. If it is damaged, delete it."
            ) from error
