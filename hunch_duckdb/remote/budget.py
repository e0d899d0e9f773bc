"""A hard cap on spend."""

import math
import os
import threading
from contextlib import suppress
from dataclasses import dataclass, field

from hunch_duckdb.errors import ArgumentError, BudgetError
from hunch_duckdb.process import PerProcess

CAP_VARIABLE = "HUNCH_MAX_COST"
DEFAULT_CAP = 5.0
ROUNDING = 1e-15


@dataclass
class _Reservations:
    dollars: float = 0.0
    lock: threading.Lock = field(default_factory=threading.Lock)


class Budget:
    """Dollars that everything given this object may spend in total, from any thread. `inf` means no cap.

    Each attempt reserves its worst case before it is sent.
    """

    spent = 0.0

    def __init__(self, cap: float | None = None, *, name: str = "max_cost") -> None:
        self._cap, self.name = _checked(cap, name), name
        # A forked child would wait for ever for the requests that its parent had in flight.
        self._reservations = PerProcess(_Reservations)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(cap={self.cap}, spent={self.spent:.6f})"

    @property
    def cap(self) -> float | None:
        """None when no cap is set."""
        return self._cap

    @cap.setter
    def cap(self, cap: float | None) -> None:
        self._cap = _checked(cap, self.name)

    @property
    def needs_price(self) -> bool:
        """Whether to refuse an engine whose price is unknown, because this cap could not be enforced."""
        return self.left < math.inf

    @property
    def left(self) -> float:
        return math.inf if (cap := self.cap) is None else max(0.0, cap - self.spent)

    @property
    def unreserved(self) -> float:
        return max(0.0, self.left - self._reservations.get().dollars)

    @property
    def description(self) -> str:
        return f"{self.name} {format_dollars(self.cap or 0)}"

    @property
    def advice(self) -> str:
        return f"Raise {self.name} to go on."

    def shares_total_with(self, other: "Budget | None") -> bool:
        return other is self

    def could_cover(self, dollars: float) -> bool:
        """Whether it would fit if every request in flight turned out to be free."""
        return dollars <= self.left + ROUNDING

    def require(self, dollars: float) -> None:
        if not self.could_cover(dollars):
            raise BudgetError(
                f"{self.description} is reached: {format_dollars(self.spent)} is spent, and the next "
                f"request could cost {format_dollars(dollars)}. {self.advice}"
            )

    def try_reserve(self, dollars: float) -> bool:
        """Reserve them if they fit beside what is reserved already. `settle` ends the reservation."""
        reservations = self._reservations.get()
        with reservations.lock:
            if fits := self.could_cover(dollars + reservations.dollars):
                reservations.dollars += dollars
            return fits

    def settle(self, reserved: float, charged: float) -> None:
        reservations = self._reservations.get()
        with reservations.lock:
            self.spent += charged
            rest = reservations.dollars - reserved
            reservations.dollars = round(rest, 15) if rest > 1e-12 else 0.0


class EnvironmentBudget(Budget):
    """One total, held to whatever HUNCH_MAX_COST says at the moment."""

    def __init__(self) -> None:
        super().__init__(name=CAP_VARIABLE)

    @property  # type: ignore[misc]
    def cap(self) -> float | None:
        return _environment_cap()


class DefaultBudget(Budget):
    """Stops a mistake on a large table. It holds only while the user has set no cap of their own."""

    def __init__(self, given: Budget) -> None:
        super().__init__(name=given.name)
        self._given = given

    @property  # type: ignore[misc]
    def cap(self) -> float | None:
        return DEFAULT_CAP if self._given.cap is None and _environment_cap() is None else None

    @property
    def needs_price(self) -> bool:
        return False

    @property
    def description(self) -> str:
        return f"the default cap of {format_dollars(DEFAULT_CAP)}"

    @property
    def advice(self) -> str:
        return f"To go on, set {self.name} or {CAP_VARIABLE} to more dollars, or to inf for no cap."


def _environment_cap() -> float | None:
    if not (written := os.environ.get(CAP_VARIABLE, "").strip()):
        return None
    with suppress(ValueError):
        if (cap := float(written)) >= 0:
            return cap
    raise ArgumentError(f"{CAP_VARIABLE} must be a plain number, 0 or more, or inf, not {written!r}.")


def _checked(cap: object, name: str) -> float | None:
    if cap is None or (isinstance(cap, int | float) and not isinstance(cap, bool) and cap >= 0):
        return cap
    raise ArgumentError(f"{name} must be a number of dollars, 0 or more, or inf, not {cap!r}.")


process_budget = EnvironmentBudget()


def budgets_for(
    given: Budget | None, *, total: Budget = process_budget, default_cap: bool = True
) -> tuple[Budget, ...]:
    """Every cap on one run: the given one, HUNCH_MAX_COST, and the default while neither is set."""
    given = given or Budget()
    _environment_cap()  # A value that is no number is refused now, not at the first request.
    return (given, total, DefaultBudget(given)) if default_cap else (given, total)


def format_dollars(dollars: float) -> str:
    """Cents for large sums, three significant digits for small ones, and never an exponent."""
    if dollars == math.inf:
        return "inf"
    decimals = 2 if dollars >= 1 or dollars < 1e-12 else 2 - math.floor(math.log10(dollars))
    whole, _, fraction = f"{dollars:,.{decimals}f}".partition(".")
    return f"${whole}.{fraction.rstrip('0'):0<2}"
