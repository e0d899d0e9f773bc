"""`hunch distill` from end to end: collect labels, hold out, train, measure, write. Nothing is asked."""

import logging
import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from hunch_duckdb.datasets.dataset import open_datasets
from hunch_duckdb.distill.cascade import Cascade, most_repeated, plan_cascade
from hunch_duckdb.distill.choosing import choose, kinds_to_try
from hunch_duckdb.distill.grades import Grade, grade
from hunch_duckdb.distill.holdout import split
from hunch_duckdb.distill.training import train
from hunch_duckdb.distill.training_set import Positions, TrainingSet, build_training_set
from hunch_duckdb.distill.writing import require_usable, write_student
from hunch_duckdb.engines.flan_t5 import FlanT5
from hunch_duckdb.engines.registry import engine_class
from hunch_duckdb.engines.student import Student
from hunch_duckdb.engines.student.folder import MANIFEST, Kind, folder_of, read_manifest
from hunch_duckdb.engines.student.linear import LinearModel
from hunch_duckdb.errors import HunchError
from hunch_duckdb.measure.database import MetricsDatabase
from hunch_duckdb.measure.preflight import warn_of_missing_gold
from hunch_duckdb.pipeline.decisions import Decisions, decide
from hunch_duckdb.pipeline.loading import pipeline_for
from hunch_duckdb.spec.models import DEFAULT_MODEL
from hunch_duckdb.spec.project import Judgment, Project
from hunch_duckdb.store.index import Values
from hunch_duckdb.store.location import find_store

_BATCH = 2048

log = logging.getLogger("hunch")


@dataclass(frozen=True)
class Distilled:
    kind: Kind
    losses: Mapping[Kind, float]
    """The cross-validated log loss of each kind that was tried."""
    rows_a_second: float
    folder: Path
    spec: Path
    trained: int
    held_out: int
    unused: int
    """Rows past the most that one student takes."""
    grades: Mapping[str, Grade]
    cascade: Cascade | None


def distill(
    project: Project,
    kind: Kind | None,
    *,
    earlier: Path | None = None,
    folder: Path | None = None,
    source: str | None = None,
    holdout: float | None = None,
    agreement: float | None = None,
) -> Distilled:
    """Train a student for the project's last judgment. One in `earlier` is trained again as it was."""
    judgment = project.last
    _require_teachable(judgment, agreement)
    before = read_manifest(earlier) if earlier and (earlier / MANIFEST).exists() else None
    kind = kind or (before.student if before else None)
    if earlier_student(judgment):
        judgment = _as_teacher(judgment, before.teacher if before else DEFAULT_MODEL)
    retrained = earlier is not None and folder is None
    folder = Path(os.path.relpath(folder or earlier or judgment.base / "students" / judgment.name))
    require_usable(folder, None if retrained else judgment.name)
    pipeline = pipeline_for(replace(project, judgments={**project.judgments, judgment.name: judgment}), None)
    [dataset] = open_datasets(pipeline, source=source)
    warn_of_missing_gold(dataset)
    training_set = build_training_set(dataset, judgment, imitate=agreement is not None)
    rows, held = split(training_set, kind or "accurate", holdout, agreement)
    teacher = engine_class(judgment.spec.model)
    kinds = [kind] if kind else kinds_to_try(training_set, rows, free_teacher=teacher.weak_teacher)
    backbone = FlanT5.open(judgment.spec.model if teacher is FlanT5 else DEFAULT_MODEL, judgment.base)
    candidates = [
        train(judgment.spec, training_set, split(training_set, each, holdout, agreement)[0], each, backbone)
        for each in kinds
    ]
    manifest, arrays, rows, _ = choose(candidates)
    student = Student("", LinearModel(manifest, arrays, backbone if manifest.backbone else None))

    # The held-out rows go through the engine itself, so that `act` is set on the numbers it will give.
    repeated = most_repeated(training_set, held) if agreement else held[:0]
    answers = _answers(student, judgment, training_set, np.concatenate([held, repeated]))
    decisions, cascade = _decided(judgment, [each[: len(held)] for each in answers]), None
    if agreement:
        engine, checked = pipeline.engine(judgment), _decided(judgment, answers)
        cascade = plan_cascade(judgment, engine, training_set, held, repeated, checked, agreement)
    with MetricsDatabase() as db:
        grades = {
            name: grade(
                db, targets, rows, held, decisions[name], cascade.escalated[name] if cascade else None
            )
            for name, targets in training_set.by_question.items()
        }
    spec, kept = write_student(folder, manifest, arrays, judgment, cascade)
    for path in kept:
        log.warning("The spec in that folder had been edited, and is kept as %s.", path)
    if earlier_student(project.last) and project.last.models[1:]:
        log.warning(
            "`act` was kept, but any agreement was promised for the earlier student. For a new promise, "
            "distill the teacher's spec with --agreement."
        )
    if (cascade or judgment.upstream) and find_store(folder.resolve()) != pipeline.store.path:
        log.warning("%s will not find the stored answers. Set HUNCH_STORE=%s", spec, pipeline.store.path)
    unused = len(training_set.hashes) - len(rows) - len(held)
    losses = {each.manifest.student: each.loss for each in candidates}
    speed = _rows_a_second(student, judgment, training_set)
    return Distilled(
        manifest.student, losses, speed, folder, spec, len(rows), len(held), unused, grades, cascade
    )


def _rows_a_second(student: Student, judgment: Judgment, training_set: TrainingSet) -> float:
    """Batches grow until one takes long enough to time. A small set repeats its rows."""
    for size in (16, 128, _BATCH):
        started = time.perf_counter()
        _answers(student, judgment, training_set, np.arange(size) % len(training_set.hashes))
        if (seconds := time.perf_counter() - started) > 0.1:
            break
    return size / seconds


def _answers(
    student: Student, judgment: Judgment, training_set: TrainingSet, rows: Positions
) -> list[Values]:
    prompts = [question.prompt for question in judgment.questions.values()]
    batches = np.array_split(rows, len(rows) // _BATCH + 1)
    parts = [student.answer(training_set.states.take(batch), prompts) for batch in batches]
    return [np.vstack(found) for found in zip(*parts, strict=True)]


def _decided(judgment: Judgment, answers: Sequence[Values]) -> dict[str, Decisions]:
    return {
        question.name: decide(question, "", found, {}, keep_distribution=True, path_p=None)
        for question, found in zip(judgment.questions.values(), answers, strict=True)
    }


def earlier_student(judgment: Judgment) -> Path | None:
    return (
        folder_of(judgment.spec.model, judgment.base) if engine_class(judgment.spec.model).trained else None
    )


def _require_teachable(judgment: Judgment, agreement: float | None) -> None:
    if judgment.spec.union:
        raise HunchError(
            f"{judgment.name} only merges. Distill one of its branches: --node {judgment.spec.union[0]}"
        )
    if agreement and judgment.spec.chain:
        raise HunchError(
            f"{judgment.name} has `chain`, so its `act` weighs the upstream answer too, and --agreement "
            "cannot set it. Remove `chain`, or distill without --agreement."
        )
    if agreement and (earlier_student(judgment) or judgment.models[1:]):
        raise HunchError(
            f"--agreement needs one teacher that answers every row, but {judgment.name} already escalates or "
            "uses a student. Distill from a spec whose `model` is the teacher, with no `escalate`."
        )


def _as_teacher(judgment: Judgment, teacher: str) -> Judgment:
    """A student never learns from itself: its spec stands for the engine behind it, or for its teacher."""
    model = next((each.escalate for each in judgment.questions.values() if each.escalate), teacher)
    questions = {name: replace(question, escalate=None) for name, question in judgment.questions.items()}
    return replace(judgment, spec=judgment.spec.model_copy(update={"model": model}), questions=questions)
