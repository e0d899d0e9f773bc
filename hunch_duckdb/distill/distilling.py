"""`hunch distill` from end to end: collect labels, hold out, train, measure, write."""

import logging
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from hunch_duckdb.datasets.dataset import open_datasets
from hunch_duckdb.distill.cascade import Cascade, HeldOut
from hunch_duckdb.distill.choosing import choose, kinds_to_try
from hunch_duckdb.distill.dependents import dependents, promising_student
from hunch_duckdb.distill.forecast import Forecast
from hunch_duckdb.distill.grades import Grade, grade
from hunch_duckdb.distill.guarantee import disagreements_allowed
from hunch_duckdb.distill.holdout import hold_out, training_rows
from hunch_duckdb.distill.planning import Plan, Spending, plan_on_budget
from hunch_duckdb.distill.pricing import Prices, is_paid
from hunch_duckdb.distill.recalibrating import Recalibrator
from hunch_duckdb.distill.thresholds import every_value, owners_of, step_for
from hunch_duckdb.distill.training import Trained, Trainer
from hunch_duckdb.distill.training_set import NO_LABEL, Positions, TrainingSet, Trust, build_training_set
from hunch_duckdb.distill.writing import (
    apply_student,
    require_editable,
    require_usable,
    student_name,
    write_student,
)
from hunch_duckdb.engines.registry import Engine, engine_class
from hunch_duckdb.engines.student.folder import MANIFEST, Kind, folder_of, read_manifest
from hunch_duckdb.errors import HunchError
from hunch_duckdb.files import writing
from hunch_duckdb.measure.calibration_results import Calibrated, save
from hunch_duckdb.measure.database import MetricsDatabase
from hunch_duckdb.measure.preflight import warn_of_missing_gold
from hunch_duckdb.measure.reviews import reviews_path
from hunch_duckdb.pipeline.loading import pipeline_for
from hunch_duckdb.pipeline.pipeline import Pipeline
from hunch_duckdb.pipeline.run import Run
from hunch_duckdb.remote.budget import Budget
from hunch_duckdb.spec.models import DEFAULT_MODEL
from hunch_duckdb.spec.project import Judgment, Project
from hunch_duckdb.store.location import find_store

_TO_BALANCE = (200, 5000)
"""The fewest and the most unanswered states on which thresholds are chosen together."""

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
    dollars: tuple[float, float] | None
    """For a million distinct rows: the teacher alone, and the cascade."""
    unanswered: int
    """Rows of the source that had no chance to be held out, because they have no stored answer."""
    calibrated: Calibrated | None


class Distiller:
    """Makes a student for a project's last judgment. Whatever can be refused early is refused here."""

    def __init__(
        self,
        project: Project,
        *,
        written: Judgment | None = None,
        folder: Path | None = None,
        source: str | None = None,
        agreement: float | None = None,
        apply: bool = False,
    ) -> None:
        """`written` is the judgment before --model replaced its engine. `apply` also edits its file."""
        self._given = judgment = project.last
        self._source, self._agreement, self._apply = source, agreement, apply
        if judgment.spec.union:
            raise HunchError(
                f"{judgment.name} only merges. Distill one of its branches: --node {judgment.spec.union[0]}"
            )
        written = written or judgment
        earlier = earlier_student(written)
        self._before = read_manifest(earlier) if earlier and (earlier / MANIFEST).exists() else None
        if earlier_student(judgment):
            judgment = _as_teacher(judgment, self._before.teacher if self._before else DEFAULT_MODEL)
        self._folder = Path(os.path.relpath(folder or earlier or judgment.base / "students" / judgment.name))
        require_usable(self._folder, None if earlier and not folder else judgment.name)
        self._renewing = earlier is not None
        self._recalibrator = Recalibrator(written) if apply and written.calibration else None
        self._project, self._judgment = project, judgment
        self._pipeline = self._pipeline_with(judgment)

    def from_stored(self, kind: Kind | None, holdout: float | None = None) -> Distilled:
        """Nothing is asked. An earlier student is trained again as the kind that it was."""
        judgment, agreement = self._judgment, self._agreement
        if agreement and (earlier_student(self._given) or self._given.models[1:]):
            raise HunchError(
                f"--agreement needs a random sample of one teacher's answers, but {judgment.name} already "
                "escalates or uses a student. Give --budget to draw one, or distill from the teacher's spec."
            )
        every = self._read(promising=agreement is not None, with_gold=True)
        useful = (every.trust() > Trust.NONE) | (bool(agreement) & (every.teacher() != NO_LABEL).any(axis=0))
        trainer = Trainer(judgment, training_set := every.only(useful))
        held = hold_out(training_set, holdout, agreement)
        offered = np.arange(len(held), len(training_set))
        kind = kind or (self._before.student if self._before else None)
        kinds = [kind] if kind else kinds_to_try(training_set, offered, judgment.spec.model)
        candidates = [trainer.train(each, training_rows(training_set, offered, each)) for each in kinds]
        trained = choose(candidates)
        held_out, cascade, dollars = HeldOut(trainer, trained, held), None, None
        if agreement:
            unseen, teacher = np.flatnonzero(~useful), self._pipeline.engine(judgment)
            cascade, dollars = _promise(trainer, trained, held_out, teacher, every, unseen, agreement)
        unpaid = Run((Budget(0),))
        done = self._write(trainer, trained, held, held_out, cascade, trainer.rows_a_second(trained), unpaid)
        answered = min(every.copies[each != NO_LABEL].sum() for each in every.teacher())
        return replace(
            done,
            losses={each.manifest.student: each.loss for each in candidates},
            unused=len(offered) - len(trained.rows),
            dollars=dollars,
            unanswered=int(every.source_rows - answered),
        )

    def on_budget(self, kind: Kind | None, spending: Spending) -> tuple[Plan, Distilled | None]:
        """Nothing is written if the budget falls short, or if it covers the teacher alone."""
        judgment = self._judgment
        if judgment.models[1:]:
            raise HunchError(
                f"--budget needs one teacher that answers every row, but {judgment.name} escalates from "
                f"{judgment.spec.model} to {judgment.models[1]}. Remove `escalate`, or name the second with "
                "--model."
            )
        has_gold = any(each.gold for each in judgment.questions.values()) or reviews_path(judgment).exists()
        trainer = Trainer(judgment, self._read(promising=True, with_gold=has_gold))
        plan, taught = plan_on_budget(
            self._pipeline, trainer, spending, kind, self._agreement, renewing=self._renewing
        )
        return plan, taught and self._write(trainer, *taught)

    def _read(self, *, promising: bool, with_gold: bool) -> TrainingSet:
        self._keep_promises(promising=promising)
        if self._apply:
            require_editable(self._judgment, self._folder, promising=promising)
        # A promise is about the teacher's own answers, before any calibration corrects them.
        judgment = replace(self._judgment, calibration=None) if promising else self._judgment
        [dataset] = open_datasets(self._pipeline_with(judgment), source=self._source)
        warn_of_missing_gold(dataset)
        training_set = build_training_set(dataset, judgment, imitate=promising, with_gold=with_gold)
        if self._recalibrator:
            self._recalibrator.require_gold(training_set)
        return training_set

    def _keep_promises(self, *, promising: bool) -> None:
        """No spec may be left with a new student under the thresholds and promise of an earlier one."""
        file, folder = self._given.file, self._folder
        assert file
        renewed = file.resolve() if promising and self._apply else None
        for other in dependents(folder, self._given.base):
            if other.resolve() != renewed:
                raise HunchError(
                    f"{os.path.relpath(other)} has thresholds that suit only the student now in {folder}, "
                    "which was left as it is. Renew both by distilling that spec with --budget and --apply, "
                    "or choose another --output."
                )
        if self._apply and not promising and promising_student(file):
            raise HunchError(
                f"{self._given.label} has thresholds that suit only the student that it uses now, and was "
                "left as it is. Give --budget to renew them too, or leave out --apply."
            )

    def _recalibrated(self, trained: Trained, cascade: Cascade | None, run: Run) -> Calibrated | None:
        """On a copy of the student, so that a failure leaves the spec and any earlier student as they are."""
        if not self._recalibrator:
            return None
        judgment, parent = self._judgment, self._folder.resolve().parent
        written = [each.escalate for each in self._given.questions.values() if each.escalate]
        behind = [judgment.spec.model] if cascade else written
        models = [student_name(judgment, self._folder), *dict.fromkeys(behind)]
        with writing(parent):
            parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".", dir=parent) as trial:
            write_student(Path(trial), trained.manifest, trained.arrays, judgment, cascade)
            return self._recalibrator.fit(Path(trial), models, self._source, self._pipeline.store.path, run)

    def _pipeline_with(self, judgment: Judgment) -> Pipeline:
        judgments = {**self._project.judgments, judgment.name: judgment}
        return pipeline_for(replace(self._project, judgments=judgments), None)

    def _write(
        self,
        trainer: Trainer,
        trained: Trained,
        held: Positions,
        held_out: HeldOut,
        cascade: Cascade | None,
        speed: float,
        run: Run,
    ) -> Distilled:
        judgment, folder, store = self._judgment, self._folder, self._pipeline.store.path
        predicted = zip(trainer.training_set.by_question.items(), held_out.predicted.label, strict=True)
        with MetricsDatabase() as db:
            grades = {
                name: grade(
                    db, targets, trained.rows, held, label, cascade.escalated[name] if cascade else None
                )
                for (name, targets), label in predicted
            }
        calibrated = self._recalibrated(trained, cascade, run)
        spec, kept = write_student(folder, trained.manifest, trained.arrays, judgment, cascade)
        for path in kept:
            log.warning("The spec in that folder had been edited, and is kept as %s.", path)
        if earlier_student(self._given) and self._given.models[1:] and not cascade:
            log.warning(
                "The thresholds were kept, but any agreement was promised for the earlier student. For a new "
                "promise, distill with --budget."
            )
        if self._apply:
            spec = apply_student(judgment, folder, cascade)
            save([calibrated] if calibrated else [])
        elif (cascade or judgment.upstream) and find_store(folder.resolve()) != store:
            log.warning("%s will not find the stored answers. Set HUNCH_STORE=%s", spec, store)
        if judgment.spec.calibration and not calibrated:
            log.warning(
                "%s was fitted to another engine, so %s does not use it. Run `hunch calibrate` on that spec.",
                *(judgment.spec.calibration, spec),
            )
        kind, rows = trained.manifest.student, len(trained.rows)
        return Distilled(
            kind, {}, speed, folder, spec, rows, len(held), 0, grades, cascade, None, 0, calibrated
        )


def _promise(
    trainer: Trainer,
    trained: Trained,
    held_out: HeldOut,
    teacher: Engine,
    every: TrainingSet,
    unseen: Positions,
    agreement: float,
) -> tuple[Cascade, tuple[float, float] | None]:
    """The cascade, and a million rows' dollars without and with it. `unseen` states have no label."""
    judgment, held_p = trainer.judgment, held_out.predicted.p
    series, size = every_value(owners := owners_of(judgment)), held_p.shape[1]
    if len(owners) > 1 and teacher.remote and len(unseen) >= _TO_BALANCE[0]:
        states = every.states.take(unseen[: _TO_BALANCE[1]])
        p = trainer.predict(trainer.student(trained, exact=False), states).p
        prices, missing = Prices.of(teacher, judgment, states), np.ones(p.shape, np.bool_)
        forecast = Forecast(p, owners, prices, missing, np.ones(len(states)), len(states))
        cheapest = forecast.cheapest(step_for(disagreements_allowed(size, agreement) / size))
        series = cheapest if cheapest.together else series
    cascade = held_out.cascade(held_out.thresholds_for(series, agreement), agreement)
    if not is_paid(teacher):
        return cascade, None
    prices = Prices.of(teacher, judgment, trainer.training_set.states[:size])
    sent = np.array(list(cascade.escalated.values()))
    alone, behind = (float(prices.by_state(each).mean() * 1e6) for each in (np.ones_like(sent), sent))
    return cascade, (alone, behind)


def earlier_student(judgment: Judgment) -> Path | None:
    return (
        folder_of(judgment.spec.model, judgment.base) if engine_class(judgment.spec.model).trained else None
    )


def _as_teacher(judgment: Judgment, teacher: str) -> Judgment:
    """A student never learns from itself: its spec stands for the engine behind it, or for its teacher."""
    model = next((each.escalate for each in judgment.questions.values() if each.escalate), teacher)
    questions = {name: replace(question, escalate=None) for name, question in judgment.questions.items()}
    return replace(judgment, spec=judgment.spec.model_copy(update={"model": model}), questions=questions)
