"""The student in front of its teacher: each question's `below`, and what the pair does on held-out rows."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from hunch_duckdb.distill.guarantee import agreement_bound, first_step, first_step_by_rows
from hunch_duckdb.distill.thresholds import Thresholds
from hunch_duckdb.distill.training import Predictions, Trained, Trainer
from hunch_duckdb.distill.training_set import NO_LABEL, Numbers, Positions
from hunch_duckdb.pipeline.decisions import Mask

_MOST_REPEATED = 5000


@dataclass(frozen=True)
class Guarantee:
    """One question of the spec, on the held-out rows. A multi's whole set must agree."""

    below: float
    promised: float
    rows: int
    agreed: float
    kept_local: float


@dataclass(frozen=True)
class Cascade:
    teacher: str
    guarantees: Mapping[str, Guarantee]
    together: bool
    escalated: Mapping[str, Mask]
    """For each question as asked, the held-out states that would go to the teacher."""
    kept_local: float
    """The share of rows that need no request at all."""
    to_review: tuple[float, float] | None
    """The share of rows with an answer below its `act`: the teacher alone, and the cascade."""


class HeldOut:
    """The student beside its teacher, on the held-out states and on those that stand for several rows."""

    def __init__(self, trainer: Trainer, trained: Trained, held: Positions) -> None:
        self._judgment, self._set, self._held = trainer.judgment, trainer.training_set, held
        known = (self._set.teacher() != NO_LABEL).any(axis=0)
        others = np.setdiff1d(np.flatnonzero((self._set.copies > 1) & known), held)
        repeated = others[np.argsort(-self._set.copies[others], kind="stable")[:_MOST_REPEATED]]
        self._checked = np.concatenate([held, repeated])
        # These go through the engine as it will run, so that `below` is set on the numbers it will give.
        self._predicted = trainer.predict(trainer.student(trained), self._checked)
        self._teacher = self._set.teacher(self._checked)

    @property
    def predicted(self) -> Predictions:
        return Predictions._make(each[:, : len(self._held)] for each in self._predicted)

    def thresholds_for(self, series: Thresholds, agreement: float) -> Thresholds:
        """The first step that keeps the promise. Questions that go together must all keep it at one step."""
        steps = [
            max(first_step(held, agreement) % series.steps, first_step_by_rows(every, rows, agreement))
            for held, every, rows in self._agrees_from(series)
        ]
        return series.at(max(steps) if series.together else steps)

    def cascade(self, chosen: Thresholds, agreement: float | None) -> Cascade:
        """Without `agreement`, the held-out rows must have had no say in `chosen`, and set the promise."""
        sent, guarantees = chosen.sent_from(self.predicted.p) == 0, {}
        compared = zip(self._judgment.spec.questions, self._agrees_from(chosen), strict=True)
        for row, (name, (held, every, rows)) in enumerate(compared):
            bound = min(
                agreement_bound(int((held == 0).sum()), len(held)), rows[every == 0].sum() / rows.sum()
            )
            promised, agreed = agreement or int(bound * 1000) / 1000, float((held == 0).mean())
            local = 1 - float(sent[chosen.owners == row].any(axis=0).mean())
            guarantees[name] = Guarantee(float(chosen.below[row, 0]), promised, len(held), agreed, local)
        escalated = dict(zip(self._judgment.questions, sent, strict=True))
        local, teacher = 1 - float(sent.any(axis=0).mean()), self._judgment.spec.model
        return Cascade(teacher, guarantees, chosen.together, escalated, local, self._to_review(sent))

    def _agrees_from(self, series: Thresholds) -> list[tuple[Positions, Positions, Numbers]]:
        """For each of the spec's questions, the step from which a state gets the teacher's label.

        That is given for the held-out states, and for all that are checked with the rows that they stand for.
        """
        steps, found = series.sent_from(self._predicted.p) * (self._predicted.label != self._teacher), []
        for row in range(len(series.below)):
            own = series.owners == row
            answered, every = (self._teacher[own] != NO_LABEL).all(axis=0), steps[own].max(axis=0)
            # A repeated state counts for its copies, and the other held-out states share the remaining rows.
            rows = np.where(answered, self._set.copies[self._checked], 0).astype(np.float64)
            if (single := rows == 1).any():
                rows[single] = (self._set.copies.sum() - rows[~single].sum()) / single.sum()
            found.append((every[: len(self._held)][answered[: len(self._held)]], every, rows))
        return found

    def _to_review(self, sent: Mask) -> tuple[float, float] | None:
        alone, behind, student = [], [], self.predicted
        for n, targets in enumerate(self._set.by_question.values()):
            if targets.question.act and not self._judgment.spec.chain:
                act = np.array(targets.question.act)
                alone.append(targets.teacher_p[self._held] < act[targets.teacher[self._held]])
                behind.append(np.where(sent[n], alone[-1], student.p[n] < act[student.label[n]]))
        return (float(np.any(alone, axis=0).mean()), float(np.any(behind, axis=0).mean())) if alone else None
