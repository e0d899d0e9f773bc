"""From probabilities to label, p and route."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from hunch_duckdb.judging.needs import Mask
from hunch_duckdb.spec.prompt import Prompt
from hunch_duckdb.spec.questions import Ask
from hunch_duckdb.store.index import Values

Codes = NDArray[np.int32]

DECIMALS = 12
"""Without rounding, 1 - 0.07 falls just short of an `act` of 0.93."""
ROUTES = ("review", "act", "")


def summarize(prompt: Prompt, distributions: Values) -> Values:
    """All that a decision needs: P(yes) alone, or p, the label's position and a score's expected level."""
    if prompt.type == "noul":
        return distributions
    starts = np.arange(0, distributions.size, prompt.width)
    if prompt.type == "choice":
        best = distributions.argmax(axis=1)
        return np.column_stack([distributions.take(starts + best), best])
    expected = sum((distributions[:, level] * level for level in range(2, prompt.width)), distributions[:, 1])
    expected = np.minimum(expected.round(DECIMALS), prompt.width - 1)
    nearest = np.fmax(expected + 0.5, 0).astype(np.intp)
    return np.column_stack([distributions.take(starts + nearest), nearest, expected])


@dataclass
class Decisions:
    """One question's answers for a batch. Where there is none, `p` is NaN and the codes mean nothing."""

    ask: Ask
    label: Codes
    p: Values
    value: Values
    """P(yes) of a yes/no, or a score's expected level."""
    route: Codes
    engine: Codes
    engines: Sequence[str]
    distribution: Values | None = None
    """One column for each label, when it was wanted."""
    errors: dict[int, str] = field(default_factory=dict)

    @cached_property
    def unanswered(self) -> Mask:
        return np.isnan(self.p)

    def overridden(self, rows: Mask, other: "Decisions") -> "Decisions":
        """These decisions, with `other`'s in the given rows. Its labels must be among this question's."""
        position = np.array([self.ask.labels.index(label) for label in other.ask.labels], np.int32)
        distribution = self.distribution
        if distribution is not None and other.distribution is not None:
            widened = np.zeros_like(distribution)
            widened[:, position] = other.distribution
            distribution = np.where(rows[:, None], widened, distribution)
        errors = {row: reason for row, reason in self.errors.items() if not rows[row]}
        return Decisions(
            self.ask,
            np.where(rows, position[other.label], self.label),
            np.where(rows, other.p, self.p),
            np.where(rows, other.value, self.value),
            np.where(rows, other.route, self.route),
            np.where(rows, other.engine + len(self.engines), self.engine),
            (*self.engines, *other.engines),
            distribution,
            errors | {row: reason for row, reason in other.errors.items() if rows[row]},
        )


def decide(
    ask: Ask, model: str, found: Values, errors: Mapping[int, str], *, whole: bool, path_p: Values | None
) -> Decisions:
    """`found` holds whole distributions if `whole`, else their summaries. `path_p` is a chain's factor."""
    summary = summarize(ask.prompt, found) if whole else found
    if ask.type == "noul":
        value = summary[:, 0]
        label, p = (value < 0.5).astype(np.int32), np.maximum(value, 1 - value)
    else:
        value, p = summary[:, -1], summary[:, 0]
        label = np.fmax(summary[:, 1], 0).astype(np.int32)
    p = (p if path_p is None else p * path_p).round(DECIMALS)
    if ask.act:
        route = (p >= np.array(ask.act).take(label)).astype(np.int32)
    else:
        route = np.full(len(p), ROUTES.index(""), np.int32)
    distribution = None
    if whole:
        distribution = (np.column_stack([value, 1 - value]) if ask.type == "noul" else found).round(DECIMALS)
    return Decisions(
        ask, label, p, value, route, np.zeros(len(p), np.int32), (model,), distribution, dict(errors)
    )


def undecided(ask: Ask, rows: int, *, whole: bool) -> Decisions:
    nothing, zeros = np.full(rows, np.nan), np.zeros(rows, np.int32)
    distribution = np.full((rows, len(ask.labels)), np.nan) if whole else None
    return Decisions(ask, zeros, nothing, nothing, zeros, zeros, ("",), distribution)
