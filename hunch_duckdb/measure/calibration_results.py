"""What `hunch calibrate` finds, and how it is saved beside the spec."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from hunch_duckdb.files import refuse_to_overwrite, write_text
from hunch_duckdb.measure.results import ActAdvice
from hunch_duckdb.spec.calibration import MARK, SUFFIX, Calibration, Correction
from hunch_duckdb.spec.editing import set_values
from hunch_duckdb.spec.project import Judgment
from hunch_duckdb.spec.yaml_text import Place


@dataclass(frozen=True)
class Figures:
    calibration_error: float
    brier: float
    accuracy: float
    automated: float
    """The share that is routed `act`."""


@dataclass
class Attempt:
    """One question on one engine. `after` is cross-validated. Without figures, nothing was fitted."""

    question: str
    model: str
    rows: int
    before: Figures | None = None
    after: Figures | None = None
    kept: bool = False
    reason: str | None = None


@dataclass
class Calibrated:
    judgment: Judgment
    calibration: Calibration
    attempts: list[Attempt]
    acts: dict[str, ActAdvice] = field(default_factory=dict)


def save(results: Sequence[Calibrated]) -> list[Path]:
    """Write each calibration beside its spec, and edit the spec. Gives the files that were written."""
    edits = [(each, file, _edits(each, file)) for each in results if (file := each.judgment.file)]
    for _, file, values in edits:
        set_values(file, values, dry_run=True)
        if ("calibration",) in values:
            refuse_to_overwrite(file.with_suffix(SUFFIX), MARK)
    written = []
    for each, file, values in edits:
        if ("calibration",) in values:
            write_text(file.with_suffix(SUFFIX), each.calibration.as_text())
            written.append(file.with_suffix(SUFFIX))
        written += [file] if set_values(file, values) else []
    return written


def _edits(result: Calibrated, file: Path) -> dict[Place, object]:
    values: dict[Place, object] = {
        ("questions", n, "act"): each.act for n, each in result.acts.items() if each.act
    }
    if result.calibration.corrections or result.judgment.spec.calibration:
        values["calibration",] = file.with_suffix(SUFFIX).name
    return values


def read_earlier(judgment: Judgment) -> Calibration:
    with suppress(OSError, ValueError):  # One that cannot be read is replaced.
        if name := judgment.spec.calibration:
            return Calibration.from_bytes((judgment.base / name).read_bytes())
    return new_calibration([], "")


def new_calibration(corrections: Sequence[Correction], fitted_rows: str) -> Calibration:
    return Calibration(hunch_calibration=1, corrections=tuple(corrections), fitted_rows=fitted_rows)
