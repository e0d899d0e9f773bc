"""Which of a spec's exposures a change affects."""

from collections.abc import Iterator, Mapping, Sequence

from hunch_duckdb.measure.diff_results import (
    AffectedExposure,
    JudgmentDiff,
)
from hunch_duckdb.spec.checks import expected_labels
from hunch_duckdb.spec.models import Exposure
from hunch_duckdb.spec.project import Judgment

_Moved = dict[str, set[str | None]]
"""For each question, the labels that rows moved into or out of."""


def affected_exposures(old: Judgment, new: Judgment, diff: JudgmentDiff) -> Iterator[AffectedExposure]:
    """An exposure is affected when a row's label or route moves into or out of what it relies on."""
    moved: _Moved = {name: set() for name in diff.questions}
    for name, change in diff.changes.items():
        moved[name] = {label for move in change.moves for label in (move.old_label, move.new_label)}
    moved |= {name: set(old.questions[name].labels) for name in (*diff.removed, *diff.renamed.values())}
    exposures = {each.name: (owner, each) for owner in (old, new) for each in owner.spec.exposures}
    for owner, exposure in exposures.values():
        uses = exposure.uses if isinstance(exposure.uses, Mapping) else dict.fromkeys(exposure.uses or moved)
        if touched := [name for name, labels in uses.items() if _touches(owner, name, labels, moved)]:
            yield as_affected(new, exposure, touched)


def _touches(owner: Judgment, name: str, labels: Sequence[str] | None, moved: _Moved) -> bool:
    if name in owner.metrics:
        read = (owner.own_columns.get(column) for column in owner.metrics[name].columns)
        return any(moved.get(question.name) for column in read if column for question in column.questions)
    if not labels:
        return bool(moved.get(name)) or any(moved.get(each.name) for each in owner.multis.get(name, ()))
    relied = (each for label in labels for each in expected_labels(owner, name, label).items())
    is_multi = name not in owner.questions
    return any(label in moved.get(each, ()) for each, label in relied if not is_multi or label == "yes")


def as_affected(judgment: Judgment, exposure: Exposure, through: list[str]) -> AffectedExposure:
    return AffectedExposure(exposure.name, exposure.kind, exposure.owner, judgment.name, through)
