"""The first of a series of thresholds at which a student, with its teacher behind it, keeps a promise.

The cascade differs from the teacher only where the student is wrong and answers, so a later step can only
raise agreement. Steps are tested from the last one down with the exact binomial (Clopper-Pearson) bound,
stopping at the first that fails. A fixed sequence of tests needs no correction for their number: to end on a
step that breaks the promise, the scan must pass the last such one, and that is a single test. This holds
only if the held-out rows had no say in the student or in the series.
"""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.stats import beta, binom

CONFIDENCE = 0.95


def rows_needed(agreement: float) -> int:
    """With fewer held-out rows, even no disagreement at all proves nothing."""
    return math.ceil(math.log(1 - CONFIDENCE) / math.log(agreement))


def disagreements_allowed(rows: int, agreement: float) -> int:
    chances = binom.cdf(np.arange(rows + 1), rows, 1 - agreement)
    return int((chances <= 1 - CONFIDENCE).sum()) - 1


def agreement_bound(agreed: int, rows: int) -> float:
    """The most that can be promised of thresholds that were chosen without these rows."""
    return float(beta.ppf(1 - CONFIDENCE, agreed, rows - agreed + 1)) if agreed else 0.0


def first_step(agrees_from: NDArray[np.intp], agreement: float) -> int:
    """`agrees_from` is the step from which each held-out state gets the teacher's label. -1 is the last."""
    allowed = disagreements_allowed(len(agrees_from), agreement)
    return -1 if allowed < 0 else int(np.sort(agrees_from)[::-1][allowed])


def first_step_by_rows(agrees_from: NDArray[np.intp], rows: NDArray[np.float64], agreement: float) -> int:
    """The bound counts each state once, so this keeps a much-repeated one from hiding behind it."""
    order = np.argsort(-agrees_from, kind="stable")
    return int(agrees_from[order[(rows[order].cumsum() <= (1 - agreement) * rows.sum()).sum()]])
