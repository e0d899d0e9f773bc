"""Which states are kept from training, and whether there are enough on both sides."""

import math

import numpy as np

from hunch_duckdb.distill.guarantee import CONFIDENCE, rows_needed
from hunch_duckdb.distill.pricing import text_bytes
from hunch_duckdb.distill.training_set import NO_LABEL, Positions, TrainingSet, Trust
from hunch_duckdb.engines.student.folder import Kind
from hunch_duckdb.errors import HunchError

FEWEST_TO_TRAIN = 10
MOST_ROWS = {"fast": 50_000, "accurate": 20_000, "probe": 2_000}
MOST_BYTES = 20_000_000
_ROWS_OF_ANY_LENGTH = 500
_TO_MEASURE = (0.2, 500)
_TO_PROMISE = (0.3, 10_000)
"""The share held out by default, and the most rows."""


def hold_out(training_set: TrainingSet, share: float | None, agreement: float | None) -> Positions:
    """The states that are kept from training. No label has a say in which they are."""
    size = len(training_set)
    usual, most = _TO_PROMISE if agreement else _TO_MEASURE
    if share is None:
        share, most = usual, max(most, 5 * rows_needed(agreement) if agreement else 0)
    else:
        most = size
    held = np.arange(min(int(size * share + 1e-9), most))
    if agreement:
        _require_held_out(training_set, held, share, agreement)
    return held


def training_rows(training_set: TrainingSet, offered: Positions, kind: Kind) -> Positions:
    """As many of the offered states as this kind of student takes, the most trusted first."""
    rows = offered[np.argsort(-training_set.trust()[offered], kind="stable")[: MOST_ROWS[kind]]]
    fitting = int((text_bytes(training_set.states.take(rows)).cumsum() <= MOST_BYTES).sum())
    rows = np.sort(rows[: max(fitting, _ROWS_OF_ANY_LENGTH)])
    for name, targets in training_set.by_question.items():
        if (found := int((targets.trust[rows] > Trust.NONE).sum())) < FEWEST_TO_TRAIN:
            raise HunchError(
                f"{name} has {found} distinct rows to learn from, and needs at least {FEWEST_TO_TRAIN}. "
                "Nothing was written. Let the teacher be asked with --budget, store answers with "
                "`hunch run`, give verdicts with `hunch review`, or name a `gold` column."
            )
    return rows


def _require_held_out(training_set: TrainingSet, held: Positions, share: float, agreement: float) -> None:
    needed = rows_needed(agreement)
    for name, targets in training_set.by_question.items():
        answered = targets.teacher != NO_LABEL
        if (found := int(answered[held].sum())) < needed:
            short = math.ceil(needed / share) - int(answered.sum())
            more = short if short > 0 else math.ceil((needed - found) / share)
            raise HunchError(
                f"To promise {agreement * 100:g}% agreement with {CONFIDENCE:.0%} confidence, {name} needs "
                f"{needed:,} held-out rows with a stored answer, and has {found:,}. Nothing was written. "
                f"With {share * 100:g}% held out, that takes {more:,} more distinct rows answered by the "
                "teacher. Store them with `hunch run`, raise --holdout or lower --agreement."
            )
