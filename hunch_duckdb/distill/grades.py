"""How the student does on the held-out rows, measured by the dbt package's `accuracy`."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from hunch_duckdb.distill.training_set import NO_LABEL, Lesson, Positions, Trust
from hunch_duckdb.measure.database import MetricsDatabase, Row
from hunch_duckdb.pipeline.decisions import Decisions, Mask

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
    lesson: Lesson,
    rows: Positions,
    held: Positions,
    said: Decisions,
    escalated: Mask | None,
) -> Grade:
    """With `escalated`, recall is the cascade's, of the teacher's answers."""
    trust, label = lesson.trust[rows], lesson.label[rows]
    counts = np.bincount(label[trust > Trust.NONE], minlength=len(lesson.question.labels))
    accuracy = _accuracy(db, said.label, lesson.label[held], [])
    if escalated is None:
        recalls = _accuracy(db, said.label, lesson.label[held], ["wanted"])
    else:
        teacher = lesson.teacher[held]
        recalls = _accuracy(db, np.where(escalated, teacher, said.label), teacher, ["wanted"])
    by_label = {row["wanted"]: row for row in recalls}
    rare = np.flatnonzero(counts < max(RARE_SHARE * counts.sum(), RARE_ROWS)).tolist()
    return Grade(
        {level: int((trust == level).sum()) for level in (Trust.REVIEW, Trust.GOLD, Trust.ANSWER)},
        lesson.unused_answers,
        accuracy[0] if accuracy else None,
        [RareAnswer(lesson.question.labels[each], int(counts[each]), by_label.get(each)) for each in rare],
    )


def _accuracy(db: MetricsDatabase, said: np.ndarray, wanted: Positions, groups: list[str]) -> list[Row]:
    if not (known := wanted != NO_LABEL).any():
        return []
    table = db.table(pa.table({"said": said[known], "wanted": wanted[known]}))
    answer = "struct_pack(label := said::varchar, p := 1::double, p_yes := null::double)"
    return db.rows("accuracy", table, answer=answer, gold="wanted", group_by_columns=groups)
