"""Series of thresholds for `below`, each step of which sends more rows to the teacher. No label is read."""

from dataclasses import dataclass, replace

import numpy as np

from hunch_duckdb.distill.training_set import Numbers, Positions
from hunch_duckdb.spec.project import Judgment

ERRORS = np.append(np.geomspace(1, 1e-4, 600), 0)
"""At each step of a `balanced` series, the most that the student expects any question to disagree."""
_VALUES = np.arange(1, 10_001) / 10_000
"""What `below` may be. A student's p lies between the first and the last."""


@dataclass(frozen=True)
class Thresholds:
    below: Numbers
    """A row for each of the spec's questions, and a column for each step."""
    owners: Positions
    """For each question as asked, its row. A multi's options share one."""
    together: bool

    @property
    def steps(self) -> int:
        return int(self.below.shape[1])

    def at(self, steps: int | list[int]) -> "Thresholds":
        """A series of just one step, which may differ from question to question."""
        return replace(self, below=self.below[np.arange(len(self.below)), steps][:, None])

    def sent_from(self, p: Numbers) -> Positions:
        """For each question as asked and each state, the first step at which the teacher answers it."""
        first = np.array([self.below[row].searchsorted(p[n], "right") for n, row in enumerate(self.owners)])
        return np.broadcast_to(first.min(axis=0), first.shape) if self.together else first


def owners_of(judgment: Judgment) -> Positions:
    names = list(judgment.spec.questions)
    return np.array([names.index(each.multi or each.name) for each in judgment.questions.values()])


def every_value(owners: Positions) -> Thresholds:
    """For questions that are asked apart, and so can each find their own step."""
    return Thresholds(np.tile(_VALUES, (owners.max() + 1, 1)), owners, together=False)


def balanced(p: Numbers, owners: Positions, *, together: bool) -> Thresholds:
    """Each step raises a threshold only as far as its question needs to get down to the step's error.

    `p` is the student's on a random sample. When questions go together, a row that one of them sends is put
    right for the others too, so their thresholds stay lower.
    """
    count, size = owners.max() + 1, p.shape[1]
    least = np.array([p[owners == row].min(axis=0) for row in range(count)])
    order = least.argsort(axis=1)
    doubt = np.array([1 - p[owners == row].prod(axis=0) for row in range(count)]) / size
    least, doubt = np.take_along_axis(least, order, 1), np.take_along_axis(doubt, order, 1)
    kept = np.ones((1 if together else count, size), np.bool_)
    below, now, errors = np.ones((count, len(ERRORS))), np.full(count, _VALUES[0]), doubt.sum(axis=1)
    for step, allowed in enumerate(ERRORS[:-1]):
        for row in np.flatnonzero(errors > allowed).tolist():
            mine = kept[0 if together else row]
            removed = (doubt[row] * mine[order[row]]).cumsum()
            if removed[-1] > allowed:
                last = removed.searchsorted(removed[-1] - allowed)
                now[row] = _VALUES[_VALUES.searchsorted(least[row, last], "right")]
                sent = least[row].searchsorted(now[row])
                mine[order[row, :sent]] = False
                removed -= removed[sent - 1]
            errors[row] = removed[-1]
        below[:, step] = now
    return Thresholds(below, owners, together)


def step_for(error: float) -> int:
    """The first step of a `balanced` series at which the student expects at most this disagreement."""
    return int((max(error, 0) < ERRORS).sum())
