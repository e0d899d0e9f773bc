"""From probabilities to label, p and route."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from hunch_duckdb.spec.prompt import Prompt
from hunch_duckdb.spec.questions import Question
from hunch_duckdb.store.index import Values

Codes = NDArray[np.int32]
Mask = NDArray[np.bool_]
"""One true or false for each row of a batch."""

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


def summarize_with_lead(prompt: Prompt, distributions: Values) -> Values:
    summary = summarize(prompt, distributions)
    if prompt.type != "choice":
        return summary
    second = np.partition(distributions, -2)[:, -2] if prompt.width > 1 else 0
    return np.column_stack([summary, summary[:, 0] - second])


@dataclass
class Decisions:
    """One question's answers for a batch. Where there is none, `p` is NaN and the codes mean nothing."""

    question: Question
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
    unsure: Mask | None = None
    """Where the engine's own p, before anything adjusts it, is below the question's `below`."""
    raw: "Decisions | None" = None
    """These decisions before calibration, if it corrected them."""
    stale: Mask | None = None
    """The rows that keep their answer to an earlier wording, if any can."""

    @cached_property
    def unanswered(self) -> Mask:
        return np.isnan(self.p)

    def answered_by(self, model: str) -> Mask:
        return np.asarray(np.array([name == model for name in self.engines])[self.engine] & ~self.unanswered)

    def overridden(self, rows: Mask, other: "Decisions") -> "Decisions":
        """These decisions, with `other`'s in the given rows. Its labels must be among this question's."""
        position = np.array([self.question.labels.index(label) for label in other.question.labels], np.int32)
        distribution = self.distribution
        if distribution is not None and other.distribution is not None:
            widened = np.zeros_like(distribution)
            widened[:, position] = other.distribution
            distribution = np.where(rows[:, None], widened, distribution)
        errors = {row: reason for row, reason in self.errors.items() if not rows[row]}
        stale = None if other.stale is None else other.stale & rows
        if self.stale is not None:
            stale = np.where(rows, False if stale is None else stale, self.stale)
        return Decisions(
            self.question,
            np.where(rows, position[other.label], self.label),
            np.where(rows, other.p, self.p),
            np.where(rows, other.value, self.value),
            np.where(rows, other.route, self.route),
            np.where(rows, other.engine + len(self.engines), self.engine),
            (*self.engines, *other.engines),
            distribution,
            errors | {row: reason for row, reason in other.errors.items() if rows[row]},
            stale=stale,
        )


def decide(
    question: Question,
    model: str,
    found: Values,
    errors: Mapping[int, str],
    *,
    keep_distribution: bool,
    path_p: Values | None,
) -> Decisions:
    """`found` holds distributions, or else their summaries. `path_p` is the chance that a chain holds."""
    summary = summarize(question.prompt, found) if keep_distribution else found
    if question.type == "noul":
        value = summary[:, 0]
        label, p = (value < 0.5).astype(np.int32), np.maximum(value, 1 - value)
    else:
        value, p = summary[:, -1], summary[:, 0]
        label = np.fmax(summary[:, 1], 0).astype(np.int32)
    unsure = p.round(DECIMALS) < question.below if question.below else None
    p, route = p_and_route(question, label, p, path_p)
    distribution, engine = None, np.zeros(len(p), np.int32)
    if keep_distribution:
        every_label = np.column_stack([value, 1 - value]) if question.type == "noul" else found
        distribution = every_label.round(DECIMALS)
    return Decisions(question, label, p, value, route, engine, (model,), distribution, dict(errors), unsure)


def p_and_route(question: Question, label: Codes, p: Values, path_p: Values | None) -> tuple[Values, Codes]:
    p = (p if path_p is None else p * path_p).round(DECIMALS)
    if question.act:
        return p, (p >= np.array(question.act).take(label)).astype(np.int32)
    return p, np.full(len(p), ROUTES.index(""), np.int32)


def undecided(question: Question, rows: int, *, keep_distribution: bool) -> Decisions:
    nothing, zeros = np.full(rows, np.nan), np.zeros(rows, np.int32)
    distribution = np.full((rows, len(question.labels)), np.nan) if keep_distribution else None
    return Decisions(question, zeros, nothing, nothing, zeros, zeros, ("",), distribution)
