"""The file that `hunch calibrate` writes: a correction to the probabilities of each question and engine."""

import json
import re
from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from hunch_duckdb.spec.models import Share, SpecModel

FOLDS = 5
SUFFIX = ".calibration.json"
MARK = '"hunch_calibration"'

Floor = Annotated[float, Field(gt=0, le=1)]


class Scaling(SpecModel):
    """Probabilities become softmax(slope * ln(probability + floor) + offset). A missing offset is 0."""

    slope: Annotated[float, Field(gt=0, le=1000)]
    floor: Floor
    offsets: Mapping[str, Annotated[float, Field(ge=-1000, le=1000)]]


class Curve(SpecModel):
    """A probability of `stated[n]` becomes `corrected[n]`. In between, the line is straight in log-odds."""

    stated: tuple[Share, ...]
    corrected: tuple[Share, ...]
    floor: Floor
    """Added to both sides of the stated odds, so that 0 and 1 have log-odds."""

    @model_validator(mode="after")
    def _rises(self) -> Self:
        rising = all(list(each) == sorted(each) for each in (self.stated, self.corrected))
        if not rising or not len(self.stated) == len(self.corrected) > 1:
            raise ValueError("a curve needs two rising lists of one length")
        return self


class Fit(SpecModel):
    labels: Scaling | None = None
    """For a choice: corrects every label's probability, which can change the label."""
    curve: Curve
    """Then corrects P(yes), or for other types the probability of the label."""


class Correction(SpecModel):
    question: str
    model: str
    fingerprint: str
    """Of the question and its engines. Once it differs, the correction is stale."""
    measured: Mapping[str, int | float] = {}
    """For people: what it did on the gold rows."""
    fit: Fit
    folds: Annotated[tuple[Fit, ...], Field(min_length=FOLDS, max_length=FOLDS)]
    """Each was fitted without one fold of the gold rows, and corrects those rows in place of `fit`."""


class Calibration(SpecModel):
    hunch_calibration: Literal[1]
    """The format's version."""
    corrections: tuple[Correction, ...] = ()
    fitted_rows: Annotated[str, Field(pattern="^([0-9a-f]{8})*$")] = ""
    """The first 32 bits of each gold row's state key. That number, modulo the folds, is its fold."""

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """Raises ValueError for anything but a calibration."""
        return cls.model_validate(json.loads(data))

    @cached_property
    def fitted_bytes(self) -> bytes:
        return bytes.fromhex(self.fitted_rows)

    def of(self, question: str) -> list[Correction]:
        return [each for each in self.corrections if each.question == question]

    def as_text(self) -> str:
        """Indented for a reviewer, except that each fold takes one line."""
        data = self.model_dump(mode="json", exclude_none=True)
        folds = iter([json.dumps(fold) for each in data["corrections"] for fold in each["folds"]])
        for each in data["corrections"]:
            each["folds"] = [None] * FOLDS
        return re.sub(r"(?m)(?<=^ {8})null", lambda _: next(folds), json.dumps(data, indent=2)) + "\n"
