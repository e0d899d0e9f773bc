"""What happens to an answer that is not stored: it is fetched, refused, counted or collected."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from hunch_duckdb.display import counted
from hunch_duckdb.errors import BudgetError
from hunch_duckdb.pipeline.decisions import Mask
from hunch_duckdb.pipeline.fetch import fetch
from hunch_duckdb.pipeline.state import States
from hunch_duckdb.remote.budget import Budget, format_dollars
from hunch_duckdb.remote.request import PendingRequest
from hunch_duckdb.store.index import Values

if TYPE_CHECKING:
    from hunch_duckdb.pipeline.resolver import Resolver
    from hunch_duckdb.pipeline.run import Run

Requests = list[PendingRequest]


class OnMissing(ABC):
    incomplete = False
    """Whether an answer has been left missing that a real run would have fetched."""

    @abstractmethod
    def handle(self, resolver: "Resolver", states: States, requests: Requests, run: "Run") -> bool:
        """Deal with one batch's missing answers, and say whether any may have been stored."""

    def note_lookup(  # noqa: B027
        self, resolver: "Resolver", found: Mapping[str, Values], only: Mapping[str, Mask] | None
    ) -> None:
        """Told of every batch, with the answers found for each question name."""

    def note_upper_bound(self, judgment: str, model: str) -> None:  # noqa: B027
        """Told when rows were handled although a missing upstream answer may yet exclude them."""


@dataclass
class Fetch(OnMissing):
    """Asks the engine, and stores its answers."""

    def handle(self, resolver: "Resolver", states: States, requests: Requests, run: "Run") -> bool:
        if requests := _sendable(resolver, requests, run):
            fetch(resolver, states, requests, run)
        return bool(requests)


@dataclass
class Refuse(Fetch):
    """Pays for nothing. A free engine still answers."""

    reason: str

    def handle(self, resolver: "Resolver", states: States, requests: Requests, run: "Run") -> bool:
        if resolver.engine.remote and (requests := _sendable(resolver, requests, run)):
            raise BudgetError(
                f"{resolver.judgment} needs answers that are not stored; nothing asked. {self.reason}"
            )
        return not resolver.engine.remote and super().handle(resolver, states, requests, run)


@dataclass
class Collect(OnMissing):
    """Keeps the requests for the caller to send, as Spark does. Until then their answers count as failed."""

    reason: str
    requests: dict[tuple[str, str], Requests] = field(default_factory=dict)
    """By judgment and model."""

    def handle(self, resolver: "Resolver", states: States, requests: Requests, run: "Run") -> bool:
        self.requests[resolver.judgment, resolver.engine.model] = requests
        run.failed.update({(key, each.key): self.reason for each in requests for key in each.questions})
        return False


@dataclass
class CostEstimate:
    """What one judgment still needs from one engine."""

    rows: int = 0
    stored: int = 0
    to_ask: int = 0
    requests: int = 0
    dollars: float | None = 0.0
    """None when the engine's price is unknown."""
    at_most: bool = False
    """Whether a missing upstream answer may yet exclude some of these rows."""
    first_request: dict[str, Any] | None = None

    def __str__(self) -> str:
        bound = "up to " if self.at_most else ""
        price = "at an unknown price" if self.dollars is None else f"about {format_dollars(self.dollars)}"
        cost = f" in {counted(self.requests, 'request')}, {price}" if self.requests else ""
        to_ask = f"{bound}{self.to_ask:,} to ask{cost}"
        return f"{bound}{self.rows:,} rows: {self.stored:,} answers stored, {to_ask}"


@dataclass
class DryRun(Fetch):
    """Sends nothing. It counts and prices the missing answers, and leaves them missing."""

    compute_local: bool = False
    """Let free engines answer, so that what follows from their answers is priced exactly."""
    estimates: dict[tuple[str, str], CostEstimate] = field(default_factory=dict)
    """By judgment and model."""
    incomplete: bool = False
    _counted: set[int] = field(default_factory=set, repr=False)
    """A short hash of each answer counted so far, which is exact enough for an estimate."""
    _lock: threading.Lock = field(default_factory=threading.Lock, repr=False)

    def handle(self, resolver: "Resolver", states: States, requests: Requests, run: "Run") -> bool:
        if self.compute_local and not resolver.engine.remote:
            return super().handle(resolver, states, requests, run)
        for request in _sendable(resolver, requests, run):
            with self._lock:
                self.incomplete = True
                new = {key for key in request.questions if hash((key, request.key)) not in self._counted}
                self._counted.update(hash((key, request.key)) for key in new)
                if new:
                    self._price(resolver, request.only(new))
        return False

    def note_lookup(
        self, resolver: "Resolver", found: Mapping[str, Values], only: Mapping[str, Mask] | None
    ) -> None:
        present = {name: ~np.isnan(values[:, 0]) for name, values in found.items()}
        wanted = only or {name: np.ones_like(rows) for name, rows in present.items()}
        with self._lock:
            estimate = self._estimate(resolver.judgment, resolver.engine.model)
            estimate.rows += int(np.logical_or.reduce(list(wanted.values())).sum())
            if resolver.engine.stored:
                estimate.stored += sum(int((rows & wanted[name]).sum()) for name, rows in present.items())

    def note_upper_bound(self, judgment: str, model: str) -> None:
        self._estimate(judgment, model).at_most = True

    def _estimate(self, judgment: str, model: str) -> CostEstimate:
        return self.estimates.setdefault((judgment, model), CostEstimate())

    def _price(self, resolver: "Resolver", request: PendingRequest) -> None:
        engine = resolver.engine
        estimate = self._estimate(resolver.judgment, engine.model)
        estimate.to_ask += len(request.questions)
        if not engine.remote:
            questions = {name: prompt.wire for name, prompt in request.prompts.items()}
            body = {"state": request.state, "questions": questions}
            estimate.first_request = estimate.first_request or body
            return
        price = engine.price
        for part in request.split(engine.max_questions):
            estimate.requests += len(engine.planned(part.prompts))
            estimate.first_request = estimate.first_request or engine.body(part.state, part.prompts)
            tokens = engine.likely_tokens(part.state, part.prompts)
            estimate.dollars = None if price is None else (estimate.dollars or 0) + price.of(tokens, 1)


def require_affordable(estimates: Iterable[CostEstimate], budgets: Sequence[Budget]) -> None:
    """Refuse work whose estimate is over a cap, before any of it is paid for."""
    paid = [each for each in estimates if each.requests]
    dollars = sum(each.dollars or 0 for each in paid)
    for budget in budgets:
        if not budget.could_cover(dollars):
            bound = "up to " if any(each.at_most for each in paid) else ""
            raise BudgetError(
                f"Would ask {bound}{sum(each.to_ask for each in paid):,} answers in "
                f"{sum(each.requests for each in paid):,} requests (about {format_dollars(dollars)}), "
                f"above {budget.description}; nothing asked. {budget.advice}"
            )


def _sendable(resolver: "Resolver", requests: Requests, run: "Run") -> Requests:
    """The requests within the engine's limit. The others fail, which by default ends the batch."""
    if not (engine := resolver.engine).remote:
        return requests
    fitting = []
    for request in requests:
        if reason := engine.too_long(request.state, request.prompts):
            run.fail(request, dict.fromkeys(request.questions, reason))
        else:
            fitting.append(request)
    return [] if len(fitting) < len(requests) and run.on_error == "fail" else fitting
