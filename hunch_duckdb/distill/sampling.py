"""Divides a source's states among their uses, before any is asked.

The states are in the order of their hashes, so each run of them is a random sample. First come those kept for
the promise, then those that calibrate the student's p, then those that show what it would send, and then
those that it may learn from.
"""

from dataclasses import dataclass

import numpy as np

from hunch_duckdb.distill.guarantee import rows_needed
from hunch_duckdb.distill.pricing import Prices, text_bytes
from hunch_duckdb.distill.teacher import Teacher
from hunch_duckdb.distill.training_set import NO_ROWS, Numbers, Positions, TrainingSet
from hunch_duckdb.engines.student.folder import Kind
from hunch_duckdb.errors import HunchError
from hunch_duckdb.pipeline.decisions import Mask

_USUAL_AGREEMENT = 0.95
_FEWEST_STATES = 200
_HELD_OUT = (0.2, 10_000)
"""The most of the budget, and the most states."""
_VALIDATION = (0.08, 3000)
_FEWEST_TO_VALIDATE, _FEWEST_IN_A_ROUND = 30, 40
_MOST_SCORED = {"fast": (150_000, 15_000_000), "accurate": (30_000, 3_000_000)}
"""The states and bytes that a student answers in each round, which takes it a few seconds."""
_FEWEST_SCORED = 3000
_GOLD_KEPT = 0.2
_MUCH_REPEATED = (10, 0.001)
"""Times the usual number of copies, and a share of the source's rows."""


@dataclass(frozen=True)
class Samples:
    held: Positions
    validation: Positions
    asked_first: Positions
    """Those two, and the first rows to learn from."""
    round_size: int
    teachable: Mask
    scored: Positions
    """What each round's student answers. No held-out state is among them."""
    random: int
    """This many of the first scored states are never taught."""
    weights: Numbers
    """How many of the states that are not held out each scored one stands for."""
    prices: Prices


def divide(
    training_set: TrainingSet, has_gold: Mask, teacher: Teacher, kind: Kind, agreement: float | None
) -> Samples:
    size, needed = len(training_set), rows_needed(agreement or _USUAL_AGREEMENT)
    if size < (fewest := max(3 * needed, _FEWEST_STATES)):
        raise HunchError(
            f"To teach a student and keep rows aside for this promise takes {fewest:,} distinct rows, and "
            f"the source has {size:,}. No student was written. Answer so few with `hunch run`."
        )
    # A larger sample costs in proportion, and narrows the bound by its square root. This balances the two.
    best = round(size ** (2 / 3))
    reserved = min(max(min(best, _HELD_OUT[1]), 3 * needed), size // 3)
    to_validate = min(max(int(best / 2.5), _FEWEST_TO_VALIDATE), _VALIDATION[1])
    most, most_bytes = _MOST_SCORED[kind]
    most = min(most, max(int(most_bytes / max(text_bytes(training_set.states).mean(), 1)), _FEWEST_SCORED))
    scored = np.arange(reserved, min(reserved + to_validate + most, size))
    random = to_validate + min(size // 12, most // 3)
    prices = teacher.prices(scored)

    # A paid teacher's list price is used, so that a second attempt draws the same samples.
    whole = prices.by_state(np.ones_like(teacher.missing(scored))).mean() * (
        1 if teacher.paid else teacher.rate
    )
    affordable = teacher.budget / whole if whole else np.inf

    def within_budget(rows: Positions, share: float, fewest: int) -> Positions:
        return (
            rows[: int(np.clip(share * affordable, fewest, len(rows)))]
            if teacher.missing(rows).any()
            else rows
        )

    held = within_budget(np.arange(reserved), _HELD_OUT[0], needed)
    validation = within_budget(scored[:to_validate], _VALIDATION[0], _FEWEST_TO_VALIDATE)
    teachable = np.arange(size) >= reserved + random
    # Tests grade only the rows that a student did not learn from, so it leaves them those with gold.
    teachable[np.flatnonzero(has_gold & teachable)[: int(_GOLD_KEPT * size)]] = False

    round_size = max(len(validation), _FEWEST_IN_A_ROUND)
    taught = (teachable & ~teacher.missing().any(axis=0)).sum()
    first = np.flatnonzero(teachable)[:round_size] if taught < round_size else NO_ROWS
    # A stored answer always stands, so the student cannot get a much-repeated row wrong once it is asked.
    copies = training_set.copies
    repeated = np.flatnonzero(
        copies >= max(_MUCH_REPEATED[0] * copies.mean(), _MUCH_REPEATED[1] * copies.sum())
    )
    repeated = repeated[np.argsort(-copies[repeated], kind="stable")][:round_size]
    asked_first = np.unique(np.concatenate([held, validation, first, repeated]))

    weights = np.ones(len(scored))
    weights[len(validation) : random] += (size - len(scored) - len(held)) / (random - len(validation))
    return Samples(held, validation, asked_first, round_size, teachable, scored, random, weights, prices)
