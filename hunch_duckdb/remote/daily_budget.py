"""A cap for each day, which every process on one store shares."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock

from hunch_duckdb.errors import ArgumentError, StoreError
from hunch_duckdb.process import ForkSafeLock, PerProcess
from hunch_duckdb.remote.budget import ROUNDING, Budget, format_dollars
from hunch_duckdb.store.database import Database
from hunch_duckdb.store.location import make_ignored_folder

_LOCK_SECONDS = 10.0


def today() -> str:
    return time.strftime("%Y-%m-%d", time.gmtime())


@dataclass
class _InFlight:
    """What this process has reserved, and the day whose total includes it."""

    dollars: float = 0.0
    day: str = ""
    lock: ForkSafeLock = field(default_factory=ForkSafeLock)


class DailyBudget(Budget):
    """Dollars for each day in UTC, shared by every process that uses this name on the same store.

    As in the ledger, an attempt is charged its worst case before it is sent, and its reply corrects that. So
    what another process has in flight counts as spent, and stays spent if that process dies.
    """

    def __init__(self, cap: float, *, name: str = "daily") -> None:
        if cap is None:
            raise ArgumentError("A DailyBudget needs a number of dollars, 0 or more, or inf.")
        if not isinstance(name, str) or not re.fullmatch(r"[a-z0-9_-]{1,64}", name):
            raise ArgumentError(f"A budget's name is up to 64 of a-z, 0-9, _ and -, not {name!r}.")
        super().__init__(cap, name=name)
        self._database: Database | None = None
        self._in_flight = PerProcess(_InFlight)

    def keep_in(self, database: Database) -> None:
        if self._database and self._database.path != database.path:
            raise ArgumentError(
                f"The budget {self.name!r} is counted in {self._database.path}, so it cannot also cap a spec "
                f"that uses {database.path}. Give both specs one `store`, or each its own budget."
            )
        self._database = database

    def shares_total_with(self, other: Budget | None) -> bool:
        return isinstance(other, DailyBudget) and (other.name, other._database) == (self.name, self._database)

    @property
    def spent(self) -> float:  # type: ignore[override]
        """Today's, by every process."""
        if not self._database or not self._file(today()).exists():
            return 0.0
        with self._locked() as (mine, total):
            return max(0.0, round(total - mine.dollars, 12))

    @property
    def unreserved(self) -> float:
        return max(0.0, self.left - self._in_flight.get().dollars)

    @property
    def description(self) -> str:
        return f"the budget {self.name!r} of {format_dollars(self.cap or 0)} a day"

    @property
    def advice(self) -> str:
        return "It starts again at midnight UTC. To go on now, raise it."

    def try_reserve(self, dollars: float) -> bool:
        with self._locked() as (mine, total):
            if fits := self.cap is None or dollars <= max(0.0, self.cap - total) + ROUNDING:
                self._write(mine.day, total + dollars)
                mine.dollars += dollars
            return fits

    def settle(self, reserved: float, charged: float) -> None:
        with self._in_flight.get().lock:
            try:
                with self._locked() as (mine, total):
                    self._write(mine.day, max(0.0, total - reserved + charged))
            except StoreError:
                pass  # The worst case stays charged, and the answer that was paid for must still be saved.
            finally:
                rest = self._in_flight.get().dollars - reserved
                self._in_flight.get().dollars = rest if rest > 1e-12 else 0.0

    def _file(self, day: str) -> Path:
        assert self._database
        return self._database.folder / "daily" / f"{self.name}.{day}"

    @contextmanager
    def _locked(self) -> Iterator[tuple[_InFlight, float]]:
        """Gives the day's total, which nobody else changes meanwhile."""
        if not self._database:
            raise ArgumentError("A DailyBudget is counted in a store. Pass it to load() or register().")
        mine, folder = self._in_flight.get(), self._database.folder
        with mine.lock, self._database.translating_errors():
            if not (folder / "daily").exists():
                make_ignored_folder(folder)
                (folder / "daily").mkdir(exist_ok=True)
            with FileLock(folder / "daily" / f"{self.name}.lock", _LOCK_SECONDS, poll_interval=0.0005):
                total = self._read(day := today())
                if mine.day != day and mine.dollars:
                    # Requests that are in flight at midnight are settled in the new day.
                    self._write(day, total := total + mine.dollars)
                mine.day = day
                yield mine, total

    def _read(self, day: str) -> float:
        try:
            if (total := float(self._file(day).read_bytes() or 0)) >= 0:
                return total
        except FileNotFoundError:
            return 0.0
        except ValueError:
            pass
        raise StoreError(
            f"{self._file(day)} should hold the dollars spent today, and is damaged; nothing asked. "
            "Write the number there, or delete the file to count from 0."
        )

    def _write(self, day: str, total: float) -> None:
        # One write of a fixed width, in place, so that a killed process leaves the old total or the new.
        with (path := self._file(day)).open("r+b" if path.exists() else "wb", buffering=0) as file:
            file.write(f"{round(total, 12)!r:<31}\n".encode())
