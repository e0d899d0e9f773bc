"""The student in front of its teacher: each question's `act`, and what the pair would do."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from hunch_duckdb.distill.guarantee import lowest_act, lowest_act_by_rows
from hunch_duckdb.distill.training_set import NO_LABEL, Positions, TrainingSet
from hunch_duckdb.engines.registry import Engine
from hunch_duckdb.pipeline.decisions import Decisions, Mask
from hunch_duckdb.spec.project import Judgment

_PRICED_ROWS = 5000
_MOST_REPEATED = 5000


@dataclass(frozen=True)
class Guarantee:
    """One question of the spec, on the held-out rows. A multi's whole set must agree."""

    act: float
    rows: int
    agreement: float
    kept_local: float


@dataclass(frozen=True)
class Cascade:
    teacher: str
    guarantees: Mapping[str, Guarantee]
    escalated: Mapping[str, Mask]
    """For each question as asked, the held-out states that would go to the teacher."""
    kept_local: float
    """The share of rows that need no request at all."""
    dollars: tuple[float, float] | None
    """For a million distinct rows: the teacher alone, and the cascade."""
    unanswered: int
    """Rows of the source that have no stored answer."""


def most_repeated(training_set: TrainingSet, held: Positions) -> Positions:
    """Beside the held-out ones, the states that stand for several rows."""
    others = np.setdiff1d(np.flatnonzero(training_set.copies > 1), held)
    return others[np.argsort(-training_set.copies[others], kind="stable")[:_MOST_REPEATED]]


def plan_cascade(
    judgment: Judgment,
    teacher: Engine,
    training_set: TrainingSet,
    held: Positions,
    repeated: Positions,
    decisions: Mapping[str, Decisions],
    agreement: float,
) -> Cascade:
    """`decisions` are the student's on the held-out states, and then on the repeated ones."""
    checked = np.concatenate([held, repeated])
    is_held = np.arange(len(checked)) < len(held)
    escalated: dict[str, Mask] = {}
    guarantees, fewest = {}, training_set.source_rows
    for name in judgment.spec.questions:
        names = [question.name for question in judgment.multis.get(name) or [judgment.questions[name]]]
        taught = np.array([training_set.by_question[each].teacher for each in names])
        answered = (taught != NO_LABEL).all(axis=0)
        fewest = min(fewest, int(training_set.copies[answered].sum()))
        p = np.array([decisions[each].p for each in names])
        differs = np.array([decisions[each].label for each in names]) != taught[:, checked]
        compared, every_wrong_at = answered[checked] & is_held, (p * differs).max(axis=0)
        wrong_at = every_wrong_at[compared]
        # A repeated state counts for its copies, and the other held-out states share the remaining rows.
        rows = np.where(answered[checked], training_set.copies[checked], 0).astype(np.float64)
        if (single := rows == 1).any():
            rows[single] = (training_set.copies[answered].sum() - rows[~single].sum()) / single.sum()
        act = max(lowest_act(wrong_at, agreement), lowest_act_by_rows(every_wrong_at, rows, agreement))
        escalated |= dict(zip(names, p[:, is_held] < act, strict=True))
        local = p.min(axis=0)[compared] >= act
        guarantees[name] = Guarantee(act, len(wrong_at), float((wrong_at < act).mean()), float(local.mean()))
    kept_local = 1 - float(np.logical_or.reduce(list(escalated.values())).mean())
    dollars = _dollars(judgment, teacher, training_set, held[:_PRICED_ROWS], escalated)
    return Cascade(
        teacher.model, guarantees, escalated, kept_local, dollars, training_set.source_rows - fewest
    )


def _dollars(
    judgment: Judgment,
    teacher: Engine,
    training_set: TrainingSet,
    held: Positions,
    escalated: Mapping[str, Mask],
) -> tuple[float, float] | None:
    if not teacher.remote or not (price := teacher.price):
        return None
    table = training_set.states.take(held)
    states = (table.column(0) if isinstance(judgment.spec.state, str) else table).to_pylist()

    def cost(row: int, names: list[str]) -> float:
        size = teacher.max_questions or len(judgment.questions)
        requests = (names[start : start + size] for start in range(0, len(names), size))
        asked = ({name: judgment.questions[name].prompt for name in request} for request in requests)
        return sum(price.of(teacher.likely_tokens(states[row], prompts), 1) for prompts in asked)

    alone = sum(cost(row, list(judgment.questions)) for row in range(len(held)))
    behind = sum(cost(row, [name for name in escalated if escalated[name][row]]) for row in range(len(held)))
    return alone * 1e6 / len(held), behind * 1e6 / len(held)
