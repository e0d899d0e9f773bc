"""The limits that hold for a whole process, and the only state that it shares: the cap and the pace."""

from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

from hunch_duckdb.judging.budget import CAP_VARIABLE as CAP_VARIABLE
from hunch_duckdb.judging.budget import Budget, DefaultBudget, EnvironmentBudget
from hunch_duckdb.judging.interrupts import Interrupts
from hunch_duckdb.process import PerProcess

if TYPE_CHECKING:
    from hunch_duckdb.judging.transport import Transport

process_budget = EnvironmentBudget()


def environment_budget() -> Budget:
    """A new total at HUNCH_MAX_COST, for a host such as dbt that runs many invocations in one process."""
    return EnvironmentBudget()


def budgets_for(
    given: Budget | None, *, total: Budget | None = None, default_cap: bool = True
) -> tuple[Budget, ...]:
    """Every cap on one piece of work: the given one, HUNCH_MAX_COST, and the default while neither is set.

    `total` counts against HUNCH_MAX_COST in place of the process's own total.
    """
    given, total = given or Budget(), total or process_budget
    total.require(0)  # A value that is no number is refused now, not at the first request.
    return (given, total, DefaultBudget(given)) if default_cap else (given, total)


def _start_transport() -> "Transport":
    # Imported late: the HTTP stack takes longer to load than most stored queries take to run.
    from hunch_duckdb.judging.transport import Transport

    return Transport()


transport = PerProcess(_start_transport)
interrupts = PerProcess(Interrupts)
# An event loop's default pool has about as many threads as cores, too few rows at once for `ajudge`.
waiting_threads = PerProcess(lambda: ThreadPoolExecutor(64, "hunch"))
# Apart from those, so that a stored row never queues behind rows that are being asked.
lookup_threads = PerProcess(lambda: ThreadPoolExecutor(4, "hunch-lookup"))
