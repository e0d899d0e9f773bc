"""Which of a spec's exposures a change affects, and on how many rows."""

from collections.abc import Iterator, Mapping, Sequence

from hunch_duckdb.measure.database import MetricsDatabase
from hunch_duckdb.measure.diff_results import AffectedExposure, JudgmentDiff
from hunch_duckdb.spec.checks import expected_labels
from hunch_duckdb.spec.models import Exposure
from hunch_duckdb.spec.project import Judgment
from hunch_duckdb.spec.quoting import literal


def affected_exposures(
    db: MetricsDatabase, old: Judgment, new: Judgment, diff: JudgmentDiff, moved: Mapping[str, str]
) -> Iterator[AffectedExposure]:
    """An exposure is affected when a row's label or route moves into or out of what it relies on.

    `moved` is the SQL for each changed question's rows that moved.
    """
    gone = (*diff.removed, *diff.renamed.values())
    exposures = {each.name: (owner, each) for owner in (old, new) for each in owner.spec.exposures}
    for owner, exposure in exposures.values():
        named = exposure.uses or (*diff.questions, *gone)
        through, selects, every_row = [], [], False
        for name, labels in (named if isinstance(named, Mapping) else dict.fromkeys(named)).items():
            for question, label in _relied_on(owner, name, labels):
                moves = diff.changes[question].moves if question in diff.changes else []
                if question in gone:
                    every_row = True
                elif any(label in (None, each.old_label, each.new_label) for each in moves):
                    which = f"{literal(label)} in (old_label, new_label)" if label else "true"
                    selects.append(f"select row_key from ({moved[question]}) where {which}")
                else:
                    continue
                through.append(name)
        if through:
            count = f"select count(distinct row_key) as rows from ({' union all '.join(selects)})"
            rows = diff.rows if every_row else db.query(count)[0]["rows"]
            yield as_affected(new, exposure, list(dict.fromkeys(through)), rows)


def _relied_on(owner: Judgment, name: str, labels: Sequence[str] | None) -> list[tuple[str, str | None]]:
    """Each question behind one entry of `uses`, with a label that matters, or None if all do."""
    if name in owner.metrics:
        read = (owner.own_columns.get(column) for column in owner.metrics[name].columns)
        return [(question.name, None) for column in read if column for question in column.questions]
    if not labels:
        return [(name, None), *((each.name, None) for each in owner.multis.get(name, ()))]
    relied = (each for label in labels for each in expected_labels(owner, name, label).items())
    return [(each, label) for each, label in relied if name in owner.questions or label == "yes"]


def as_affected(
    judgment: Judgment, exposure: Exposure, through: list[str], rows: int | None = None
) -> AffectedExposure:
    return AffectedExposure(exposure.name, exposure.kind, exposure.owner, judgment.name, through, rows)
