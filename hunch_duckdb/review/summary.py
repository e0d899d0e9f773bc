"""What the verdicts now say: each question's accuracy, and how often its reviewers agree."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from hunch_duckdb.display import counted, percent
from hunch_duckdb.measure.database import MetricsDatabase, Row, in_parallel
from hunch_duckdb.measure.evaluation import EvaluationTable
from hunch_duckdb.measure.judging import learned_rows
from hunch_duckdb.measure.reviews import load_reviews
from hunch_duckdb.review.queue import JudgmentQueue
from hunch_duckdb.review.votes import disagreement, load_votes


class Summary(NamedTuple):
    name: str
    value: float | None
    low: float | None
    high: float | None
    accuracy: str
    interval: str
    notes: list[str]


def summarise(queues: Sequence[JudgmentQueue], only: str | None = None) -> list[Summary]:
    """Each question with verdicts, as `hunch test` would measure it. `only` keeps one question or multi."""
    with MetricsDatabase() as db:
        # The queues' own tables are from before the review.
        tables = {id(queue.sides): queue.sides.new for queue in queues}
        fresh = {key: EvaluationTable(db, batches) for key, batches in tables.items()}
        named = len(queues) > 1
        return [each for queue in queues for each in _summaries(fresh[id(queue.sides)], queue, only, named)]


def _summaries(
    evaluation: EvaluationTable, queue: JudgmentQueue, only: str | None, named: bool
) -> list[Summary]:
    db, judgment = evaluation.db, queue.judgment
    if (lines := load_reviews(db, judgment)) is None:
        return []
    agreement = db.rows("reviewer_agreement", db.table(lines))
    votes = load_votes(evaluation, judgment).values() if agreement else ()
    table = evaluation.without(learned_rows(queue.sides.dataset.pipeline, judgment, evaluation.batches))
    names = [only] if only else {each.multi or each.name for each in judgment.questions.values()}
    subjects = [each for each in evaluation.subjects(judgment) if each.review and each.name in names]
    estimates = in_parallel(
        lambda s: db.rows("estimated_accuracy", table, **s.estimate_arguments)[0], subjects
    )
    summaries = []
    for subject, row in zip(subjects, estimates, strict=True):
        questions = [each.name for each in judgment.multis.get(subject.name, ())] or [subject.name]
        contested = sum(bool(disagreement(each, name)) for each in votes for name in questions)
        notes = _accuracy_notes(row) + _agreement_notes(agreement, questions, contested)
        name = f"{judgment.name}.{subject.name}" if named else subject.name
        value, low, high = row["value"], row["low"], row["high"]
        interval = "" if value is None else f"95% interval {percent(low)} to {percent(high)}"
        summaries.append(Summary(name, value, low, high, percent(value), interval, notes))
    return summaries


def _accuracy_notes(row: Row) -> list[str]:
    if row["value"] is None:
        return [f"Not measured: {row['reason']}."]
    if row["basis"] == "gold":
        return [f"Not corrected by reviews yet: {row['missing']}."]
    notes = [f"Estimated from reviews, with {counted(row['audits'], 'random audit')}."]
    return notes + [skipped_note(row["skipped"])] * bool(row["skipped"])


def skipped_note(count: int) -> str:
    return f"{counted(count, 'skipped audit')} will count as wrong until answered."


def _agreement_notes(agreement: list[Row], questions: Collection[str], contested: int) -> list[str]:
    rows = [row for row in agreement if row["question"] in questions]
    if not (texts := sum(row["texts"] for row in rows)):
        return []
    agreed = sum(row["agreed"] for row in rows)
    notes = [f"Reviewers agree on {agreed:,} of {texts:,} shared answers ({percent(agreed / texts)})."]
    return notes + [f"{counted(contested, 'disagreement')} queued for the next review."] * bool(contested)
