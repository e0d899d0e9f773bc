"""What a student would send to its teacher, on rows that stand for the rest of the source."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hunch_duckdb.distill.pricing import Prices
from hunch_duckdb.distill.thresholds import Thresholds, balanced
from hunch_duckdb.distill.training_set import Numbers, Positions
from hunch_duckdb.pipeline.decisions import Mask

_MOST_TO_BALANCE = 10_000
_SPARE = 0.02


@dataclass(frozen=True)
class Forecast:
    """Its states are not among the held-out ones, so any choice may rest on it."""

    p: Numbers
    owners: Positions
    prices: Prices
    missing: Mask
    """The answers that are not stored."""
    weights: Numbers
    """How many states each stands for."""
    sample: int
    """This many of the first states are a random sample that the student did not learn from."""

    @cached_property
    def series(self) -> list[Thresholds]:
        """With the questions apart, and together if a request can hold them all."""
        p = self.p[:, : min(self.sample, _MOST_TO_BALANCE)]
        fits = 1 < len(self.owners) <= self.prices.most_questions
        return [balanced(p, self.owners, together=each) for each in (False, True)[: 1 + fits]]

    def price(self, thresholds: Thresholds) -> Numbers:
        return self.prices.by_step(thresholds, self.p, self.missing, self.weights)

    def most(self, thresholds: Thresholds) -> Numbers:
        """The price with room for error: two standard deviations of the sample's, and a little more."""
        whole = self.prices.by_state(self.missing)
        variance = self.prices.by_step(
            thresholds, self.p, self.missing, self.weights * (self.weights - 1) * whole
        )
        most: Numbers = self.price(thresholds) * (1 + _SPARE) + 2 * np.sqrt(variance)
        return most

    def cheapest(self, step: int) -> Thresholds:
        return min(self.series, key=lambda each: self.price(each)[step])

    def last_within(self, price: float) -> int:
        """The last step that some series can pay for. The first sends nothing."""
        return max(int((self.most(each) <= price).sum()) - 1 for each in self.series)
