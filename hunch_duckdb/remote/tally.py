"""What a run has saved, spent and failed to get."""

import time
from collections import Counter

from hunch_duckdb.display import counted
from hunch_duckdb.process import ForkSafeLock
from hunch_duckdb.remote.budget import format_dollars
from hunch_duckdb.store.journal import Charge

_REPORT_EVERY_SECONDS = 5.0


class Tally:
    """Counts answers, not rows. Any thread may add to it."""

    def __init__(self) -> None:
        self.saved = 0
        self.charges = Charge()
        self.failures: Counter[str] = Counter()
        """Failed answers, by reason."""
        self._lock = ForkSafeLock()
        self._report_at: float | None = None
        self._long_work = False

    def add(self, *, saved: int = 0, charge: Charge | None = None, failure: str = "") -> None:
        with self._lock:
            self.saved += saved
            self.charges = self.charges.plus(charge or Charge())
            self.failures.update([failure] if failure else [])

    def report_is_due(self) -> bool:
        with self._lock:
            now = time.monotonic()
            due = self._report_at is not None and now >= self._report_at
            if due or self._report_at is None:
                self._report_at = now + _REPORT_EVERY_SECONDS
            return due

    def first_long_work(self) -> bool:
        """True once, so that a run says only once how long it will take."""
        with self._lock:
            first, self._long_work = not self._long_work, True
            return first

    def added_to(self, error: BaseException, judgment: str) -> BaseException:
        """The error again, now saying what was kept."""
        kept = f"{self}; running again asks only for the rest."
        return type(error)(f"{judgment}: {str(error) or 'Stopped by Ctrl-C.'} {kept}")

    def __str__(self) -> str:
        failed = f", {self.failures.total():,} failed" if self.failures else ""
        # No dollars are shown for an engine whose price is unknown: "$0.00" would be a claim.
        dollars = f", {format_dollars(self.charges.dollars)}" if self.charges.dollars else ""
        requests = self.charges.requests
        spend = counted(requests, "request") + dollars if requests else "nothing paid"
        return f"{counted(self.saved, 'new answer')} saved{failed} ({spend})"
