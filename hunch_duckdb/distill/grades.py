"""How the student does on the held-out rows, measured by the dbt package's `accuracy`."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from hunch_duckdb.distill.training_set import NO_LABEL, Positions, Targets, Trust
from hunch_duckdb.measure.database import MetricsDatabase, Row
from hunch_duckdb.pipeline.decisions import Mask

RARE_SHARE = 0.05
RARE_ROWS = 10


@dataclass(frozen=True)
class RareAnswer:
    label: str
    taught: int
    recall: Row | None


@dataclass(frozen=True)
class Grade:
    taught: dict[Trust, int]
    unused_answers: int
    accuracy: Row | None
    """The student alone, against the most trusted label of each held-out row."""
    rare: list[RareAnswer]


def grade(
    db: MetricsDatabase,
    targets: Targets,
    rows: Positions,
    held: Positions,
    predicted: Positions,
    escalated: Mask | None,
) -> Grade:
    """With `escalated`, recall is the cascade's, of the teacher's answers."""
    trust, label = targets.trust[rows], targets.label[rows]
    counts = np.bincount(label[trust > Trust.NONE], minlength=len(targets.question.labels))
    accuracy = _accuracy(db, predicted, targets.label[held], [])
    if escalated is None:
        recalls = _accuracy(db, predicted, targets.label[held], ["expected"])
    else:
        teacher = targets.teacher[held]
        recalls = _accuracy(db, np.where(escalated, teacher, predicted), teacher, ["expected"])
    by_label = {row["expected"]: row for row in recalls}
    rare = np.flatnonzero(counts < max(RARE_SHARE * counts.sum(), RARE_ROWS)).tolist()
    return Grade(
        {level: int((trust == level).sum()) for level in (Trust.REVIEW, Trust.GOLD, Trust.ANSWER)},
        targets.unused_answers,
        accuracy[0] if accuracy else None,
        [RareAnswer(targets.question.labels[each], int(counts[each]), by_label.get(each)) for each in rare],
    )


def _accuracy(
    db: MetricsDatabase, predicted: np.ndarray, expected: Positions, groups: list[str]
) -> list[Row]:
    if not (known := expected != NO_LABEL).any():
        return []
    table = db.table(pa.table({"predicted": predicted[known], "expected": expected[known]}))
    answer = "struct_pack(label := predicted::varchar, p := 1::double, p_yes := null::double)"
    return db.rows("accuracy", table, answer=answer, gold="expected", group_by_columns=groups)
