"""Which kind of student to keep, when none was asked for."""

from collections.abc import Sequence
from typing import get_args

from hunch_duckdb.distill.pricing import text_bytes
from hunch_duckdb.distill.training import Trained
from hunch_duckdb.distill.training_set import Positions, TrainingSet, Trust
from hunch_duckdb.engines.registry import engine_class
from hunch_duckdb.engines.student.folder import Kind

MOST_PROBE_ANSWERS = 4000
"""Rows times questions. Each takes a pass through Flan-T5, so this is a few minutes' work."""
_RELATIVE_SLACK, _ABSOLUTE_SLACK = 0.05, 0.01
_MOST_FOR_ACCURATE = (100_000, 10_000_000)
"""Distinct rows and bytes. Each goes through MiniLM, so this is about five minutes' work."""
_QUICK_TEACHER = 150
"""Rows a second. `accurate` would gain little on a free teacher that is this quick."""


def kind_for_size(training_set: TrainingSet, teacher_speed: float) -> Kind:
    """The kind that learns most from each answer, among those that can get through the whole source."""
    rows, size = _MOST_FOR_ACCURATE
    is_small = len(training_set) <= rows and text_bytes(training_set.states).sum() <= size
    return "accurate" if is_small and teacher_speed < _QUICK_TEACHER else "fast"


def kinds_to_try(training_set: TrainingSet, rows: Positions, teacher: str) -> Sequence[Kind]:
    questions = training_set.by_question.values()
    has_gold = any((each.trust[rows] > Trust.ANSWER).any() for each in questions)
    # A probe is about as slow as the default engine, so one that only copies a local engine gains nothing.
    probe = len(rows) * len(questions) <= MOST_PROBE_ANSWERS and (
        has_gold or not engine_class(teacher).weak_teacher
    )
    return [kind for kind in get_args(Kind) if probe or kind != "probe"]


def choose(candidates: Sequence[Trained]) -> Trained:
    """The first, and so the quickest, whose cross-validated loss is close to the lowest."""
    enough = min(each.loss for each in candidates) * (1 + _RELATIVE_SLACK) + _ABSOLUTE_SLACK
    return next(each for each in candidates if each.loss <= enough)
