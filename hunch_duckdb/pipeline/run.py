"""The settings of one piece of work, such as a command or a registered function, and what it has done."""

import logging
import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, Protocol, TypeVar, get_args

from hunch_duckdb.errors import ArgumentError, suggest
from hunch_duckdb.pipeline.batch import JudgedBatch
from hunch_duckdb.pipeline.decisions import Decisions, Mask
from hunch_duckdb.pipeline.missing import DryRun, Fetch, OnMissing, require_affordable
from hunch_duckdb.pipeline.state import States
from hunch_duckdb.remote.budget import Budget
from hunch_duckdb.remote.request import PendingRequest
from hunch_duckdb.remote.tally import Tally
from hunch_duckdb.spec.project import Judgment
from hunch_duckdb.store.index import Keys, Values
from hunch_duckdb.store.journal import StateKey
from hunch_duckdb.store.reader import AnswerShape

OnError = Literal["fail", "null"]
T = TypeVar("T")

log = logging.getLogger("hunch")


class AnswerLookup(Protocol):
    """Stored answers that came from somewhere other than the store's file, as from a join in Spark."""

    def find(self, shapes: Mapping[str, AnswerShape], keys: Keys) -> dict[str, Values]: ...


def log_progress(judgment: str, tally: Tally) -> None:
    # This is a warning because Python shows nothing less by default, and money is being spent.
    if tally.report_is_due():
        log.warning("%s: %s so far", judgment, tally)


@dataclass(frozen=True)
class Run:
    """Copies made with `dataclasses.replace` share the id, the tally and the failures."""

    budgets: tuple[Budget, ...]
    """Every one of these caps holds."""
    on_error: OnError = "fail"
    on_missing: OnMissing = field(default_factory=Fetch)
    lookup: AnswerLookup | None = None
    """Where stored answers are looked up, if not in the pipeline's store."""
    as_new_rows: bool = False
    """Whether a cascade ignores its teacher's stored answers where it is sure, as a measurement should."""
    with_lead: bool = False
    """Whether a choice's `Decisions.value` is its label's lead over the next, for `judge()`'s margin."""
    earlier: Callable[[Judgment, JudgedBatch, Mask, Mask, States], Mapping[str, Decisions]] | None = None
    """Given what `Pipeline.prepare` found, the earlier answers that stand under `on_change`."""
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    node: str | None = None
    """The dbt node that the ledger charges."""
    concurrency: int | None = None
    """A limit below HUNCH_CONCURRENCY, as for one Spark task. Runs with one limit share a queue."""
    on_progress: Callable[[str, Tally], None] = log_progress
    stops_on_ctrl_c: bool = True
    """False in a server, whose own signal handler lets requests finish."""
    cancelled: Callable[[], bool] = lambda: False
    """Whether the caller has given up, as with `con.interrupt()`. No request starts after that."""
    tally: Tally = field(default_factory=Tally)
    failed: dict[tuple[str, StateKey], str] = field(default_factory=dict)
    """Why each answer failed, by question key and state key, so that it is not asked for twice."""

    def __post_init__(self) -> None:
        if self.on_error not in get_args(OnError):
            raise ArgumentError(
                f"on_error cannot be {self.on_error!r}. {suggest(str(self.on_error), get_args(OnError))}"
            )

    def fail(self, request: PendingRequest, reasons: Mapping[str, str]) -> None:
        """`reasons` are by question key."""
        for question_key, reason in reasons.items():
            self.failed[question_key, request.key] = reason
            self.tally.add(failure=reason)

    def within_cap(self, work: Callable[["Run"], T], check: Callable[[T], None] = lambda _: None) -> T:
        """Estimate, check the cap, and only then pay.

        `work` is done as a dry run first, and that result stands if no answer was missing. Otherwise
        `check` may refuse it, the estimate is held to the caps, and the work is done again for real.
        """
        dry_run = DryRun(compute_local=True)
        result = work(replace(self, on_missing=dry_run))
        if not dry_run.incomplete:
            return result
        check(result)
        del result  # It may hold every row.
        require_affordable(dry_run.estimates.values(), self.budgets)
        return work(self)
