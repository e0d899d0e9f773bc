"""The terms of one piece of work, and the tally of what it did."""

import logging
import threading
import time
import uuid
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, get_args

from hunch_duckdb.display import counted
from hunch_duckdb.errors import ArgumentError, BudgetError, suggest
from hunch_duckdb.judging.budget import Budget, format_dollars
from hunch_duckdb.judging.needs import Need
from hunch_duckdb.process import ForkSafeLock
from hunch_duckdb.store.index import Keys, Values
from hunch_duckdb.store.journal import Charge, StateKey
from hunch_duckdb.store.reader import Wanted

OnError = Literal["fail", "null"]

_REPORT_EVERY_SECONDS = 5.0

log = logging.getLogger("hunch")


class Tally:
    """Counts answers, not rows. Any thread may add to it."""

    def __init__(self) -> None:
        self.saved = 0
        self.charges = Charge()
        self.failures: Counter[str] = Counter()
        """Failed answers, by reason."""
        self._lock = ForkSafeLock()
        self._report_at: float | None = None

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

    def __str__(self) -> str:
        failed = f", {self.failures.total():,} failed" if self.failures else ""
        # No dollars are shown for an engine whose price is unknown: "$0.00" would be a claim.
        dollars = f", {format_dollars(self.charges.dollars)}" if self.charges.dollars else ""
        spend = (
            counted(self.charges.requests, "request") + dollars if self.charges.requests else "nothing paid"
        )
        return f"{counted(self.saved, 'new answer')} saved{failed} ({spend})"


@dataclass
class Quote:
    """What one judgment still needs from one engine."""

    rows: int = 0
    stored: int = 0
    to_ask: int = 0
    requests: int = 0
    dollars: float | None = 0.0
    """None when the engine's price is unknown."""
    at_most: bool = False
    """Some rows are counted although an upstream answer, not known yet, may keep them from being asked."""
    first_request: dict[str, Any] | None = None

    def __str__(self) -> str:
        bound = "up to " if self.at_most else ""
        price = "at an unknown price" if self.dollars is None else f"about {format_dollars(self.dollars)}"
        cost = f" in {counted(self.requests, 'request')}, {price}" if self.requests else ""
        return (
            f"{bound}{self.rows:,} rows: {self.stored:,} answers stored, {bound}{self.to_ask:,} to ask{cost}"
        )


@dataclass
class Preview:
    """Under a preview nothing is sent: missing answers stay missing and are counted here."""

    compute_local: bool = False
    """Let free local engines answer, so that what follows from their answers is priced exactly."""
    quotes: dict[tuple[str, str], Quote] = field(default_factory=dict)
    """By judgment and model."""
    lock: threading.Lock = field(default_factory=threading.Lock, repr=False)
    incomplete: bool = False
    """Whether any answer was missing."""
    _counted: set[int] = field(default_factory=set, repr=False)

    def add(self, judgment: str, model: str, *, rows: int = 0, stored: int = 0) -> Quote:
        with self.lock:
            quote = self.quotes.setdefault((judgment, model), Quote())
            quote.rows += rows
            quote.stored += stored
            return quote

    def is_new(self, question: str, state: StateKey) -> bool:
        """Whether this answer has not been counted yet. A short hash is enough for an estimate."""
        size = len(self._counted)
        self._counted.add(hash((question, state)))
        return len(self._counted) > size

    @property
    def dollars(self) -> float:
        return sum(quote.dollars or 0 for quote in self.quotes.values())


class Given(Protocol):
    """Stored answers that the caller has looked up, in a store that the pipeline cannot reach."""

    def find(self, questions: Mapping[str, Wanted], keys: Keys) -> dict[str, Values]: ...

    def lacks(self, judgment: str, model: str, needs: Sequence[Need]) -> None: ...


def log_progress(judgment: str, tally: Tally) -> None:
    # A warning, because Python shows nothing less by default, and this is money being spent.
    if tally.report_is_due():
        log.warning("%s: %s so far", judgment, tally)


@dataclass(frozen=True)
class Run:
    """Copies made with `dataclasses.replace` share the id, the tally and the failures."""

    budgets: tuple[Budget, ...]
    """Every one of these caps holds."""
    on_error: OnError = "fail"
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    node: str | None = None
    preview: Preview | None = None
    refusal: str | None = None
    """If set, nothing may be bought, and this says why."""
    given: Given | None = None
    """If set, it takes the store's place, and is told what is missing. Nothing is asked."""
    concurrency: int | None = None
    """This run's part of HUNCH_CONCURRENCY, when several processes share that total."""
    on_progress: Callable[[str, Tally], None] = log_progress
    stops_on_interrupt: bool = True
    """False in a server, whose own handler lets requests finish."""
    cancelled: Callable[[], bool] = lambda: False
    """Whether the caller has given up, as with `con.interrupt()`. No request starts after that."""
    tally: Tally = field(default_factory=Tally)
    failed: dict[tuple[str, StateKey], str] = field(default_factory=dict)
    """Why each answer failed, so that one piece of work does not ask for it twice."""

    def __post_init__(self) -> None:
        if self.on_error not in get_args(OnError):
            raise ArgumentError(
                f"on_error cannot be {self.on_error!r}. {suggest(str(self.on_error), get_args(OnError))}"
            )

    def fail(self, question: str, state: StateKey, reason: str) -> None:
        self.failed[question, state] = reason
        self.tally.add(failure=reason)

    def require_affordable(self, preview: Preview) -> None:
        """Refuse work whose estimate is over a cap, before any of it is bought."""
        for budget in self.budgets:
            if not budget.could_cover(preview.dollars):
                quotes = [quote for quote in preview.quotes.values() if quote.requests]
                bound = "up to " if any(quote.at_most for quote in quotes) else ""
                raise BudgetError(
                    f"Would ask {bound}{sum(q.to_ask for q in quotes):,} answers in "
                    f"{sum(q.requests for q in quotes):,} requests "
                    f"(about {format_dollars(preview.dollars)}), above {budget.description}; "
                    f"nothing asked. {budget.advice}"
                )
