"""A calibrated spec's corrections for its new student, so that its `act` means what it did."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from hunch_duckdb.datasets.dataset import open_datasets
from hunch_duckdb.distill.training_set import TrainingSet, Trust
from hunch_duckdb.errors import BudgetError, EngineError, HunchError
from hunch_duckdb.files import refuse_to_overwrite
from hunch_duckdb.measure.calibrating import FEWEST_ROWS, calibrate_datasets
from hunch_duckdb.measure.calibration_results import Attempt, Calibrated
from hunch_duckdb.pipeline.checks import calibration_fingerprint, is_current, load_project
from hunch_duckdb.pipeline.loading import pipeline_for
from hunch_duckdb.pipeline.run import Run
from hunch_duckdb.spec.calibration import MARK, SUFFIX, Calibration, Correction
from hunch_duckdb.spec.project import Judgment


class Recalibrator:
    """The student is fitted to the gold. The teacher keeps its corrections wherever they are current."""

    def __init__(self, judgment: Judgment) -> None:
        """`judgment` is the spec as the user wrote it, while any earlier student is still in its folder."""
        assert judgment.calibration
        assert judgment.file
        self._judgment, self._earlier = judgment, judgment.calibration
        self._questions = [name for name in judgment.questions if self._earlier.of(name)]
        self._current: list[str] = []
        with suppress(EngineError):  # The earlier student is missing or damaged.
            self._current = [
                name
                for name in self._questions
                if all(is_current(each, judgment) for each in self._earlier.of(name))
            ]
        refuse_to_overwrite(judgment.file.with_suffix(SUFFIX), MARK)

    def require_gold(self, training_set: TrainingSet) -> None:
        """Before anything is paid for."""
        for name in self._questions:
            if (found := int((training_set.by_question[name].trust > Trust.ANSWER).sum())) < FEWEST_ROWS:
                raise self._refusal(f"{name} needs {FEWEST_ROWS} distinct rows with gold, and has {found}")

    def fit(
        self, trial: Path, models: Sequence[str], source: str | None, store: Path, run: Run
    ) -> Calibrated:
        """`trial` is a folder with the new student and its spec. `models` are their names in the user's."""
        project = load_project(trial, read=None).only(self._judgment.name)
        judgment, names = project.last, dict(zip(project.last.models, models, strict=True))
        datasets = open_datasets(pipeline_for(project, None, store), source=source)
        try:
            [found] = calibrate_datasets(datasets, run, node=judgment.name)
        except BudgetError as error:
            raise self._refusal(
                "some rows with gold need the teacher, which takes a larger --budget"
            ) from error
        attempts: list[Attempt] = []
        corrections: list[Correction] = []
        for attempt in (each for each in found.attempts if each.question in self._questions):
            name, model = attempt.question, names[attempt.model]
            is_student = attempt.model == judgment.spec.model
            if not is_student and name in self._current and model in self._judgment.models:
                kept = [each for each in self._earlier.of(name) if each.model == model]
            elif attempt.after:
                kept = [each for each in found.calibration.of(name) if each.model == attempt.model]
                attempts.append(replace(attempt, model=model))
            else:
                raise self._refusal(f"of the rows of {name} that {model} would answer, {attempt.reason}")
            fingerprint = calibration_fingerprint(judgment, judgment.questions[name])
            corrections += [c.model_copy(update={"model": model, "fingerprint": fingerprint}) for c in kept]
        fitted = (self._earlier.fitted_rows, found.calibration.fitted_rows)
        rows = sorted({each[n : n + 8] for each in fitted for n in range(0, len(each), 8)})
        calibration = Calibration(
            hunch_calibration=1, corrections=tuple(corrections), fitted_rows="".join(rows)
        )
        return Calibrated(self._judgment, calibration, attempts)

    def _refusal(self, reason: str) -> HunchError:
        return HunchError(
            f"{self._judgment.label} is calibrated, and its new student cannot be: {reason}. No file was "
            "changed, and no answer will be paid for again. Add gold, or remove the `calibration` line and "
            "run `hunch calibrate` afterwards."
        )
