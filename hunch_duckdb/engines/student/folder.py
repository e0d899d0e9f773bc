"""What a student's folder says about itself."""

import json
from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path
from typing import Literal

from hunch_duckdb.errors import EngineError
from hunch_duckdb.spec.models import Spec, SpecModel
from hunch_duckdb.spec.prompt import Prompt

FORMAT = 1
MANIFEST = "student.json"
ARRAYS = "arrays.npz"
RETRAIN = "run `hunch distill` again"

Kind = Literal["fast", "accurate", "probe"]
"""Quickest first."""


class Head(SpecModel):
    """One question that the student answers."""

    name: str
    wording: str
    outputs: int


class Backbone(SpecModel):
    """The model whose hidden states a probe reads. A folder in its name is relative to the student's."""

    model: str
    identity: str


class Manifest(SpecModel):
    format: int = FORMAT
    student: Kind
    teacher: str
    encoder: str | None
    state: tuple[str, ...]
    preparation: str
    questions: tuple[Head, ...]
    arrays_sha256: str = ""
    backbone: Backbone | None = None

    def as_json(self, indent: int | None = None) -> str:
        """Without an empty `backbone`, because this text is part of every answer's key."""
        return self.model_dump_json(indent=indent, exclude=None if self.backbone else {"backbone"})

    def position(self, prompt: Prompt) -> int | None:
        wanted = wording_of(prompt)
        return next((n for n, head in enumerate(self.questions) if head.wording == wanted), None)

    def state_problem(self, columns: Sequence[str]) -> str | None:
        if tuple(columns) == self.state or len(columns) == len(self.state) == 1:
            return None
        return f"was trained on the state {list(self.state)}, not {list(columns)}. Restore it, or {RETRAIN}."

    def wording_problem(self, prompt: Prompt) -> str | None:
        if self.position(prompt) is not None:
            return None
        return (
            "was not trained on this question: it is new, or its wording or options have changed. "
            f"Restore it, or {RETRAIN}."
        )


def wording_of(prompt: Prompt) -> str:
    return _digest(prompt.wire)


def preparation_of(spec: Spec) -> str:
    """Other redaction or clipping makes other states, and training rows would no longer be recognised."""
    return _digest([spec.redact, [spec.clip.get(column) for column in spec.state_columns]])


def _digest(value: object) -> str:
    return sha256(json.dumps(value).encode()).hexdigest()[:32]


def folder_of(model: str, base: Path) -> Path:
    return base / Path(model.partition(":")[2]).expanduser()


def read_manifest(folder: Path) -> Manifest:
    try:
        data = json.loads((folder / MANIFEST).read_bytes())
        if data["format"] != FORMAT:
            raise EngineError(
                f"The student in {folder} has format {data['format']!r:.20}, and this version reads format "
                f"{FORMAT}. Use the hunch-duckdb that wrote it, or {RETRAIN}."
            )
        return Manifest.model_validate(data)
    except OSError as error:
        raise EngineError(
            f"There is no student in {folder} ({MANIFEST}: {error.strerror}). The folder is relative to the "
            "spec. Correct it, or train one with `hunch distill`."
        ) from error
    except (ValueError, LookupError, TypeError) as error:
        raise damaged(folder, MANIFEST) from error


def read_arrays(folder: Path, manifest: Manifest) -> bytes:
    try:
        data = (folder / ARRAYS).read_bytes()
    except OSError as error:
        raise damaged(folder, ARRAYS) from error
    if sha256(data).hexdigest() != manifest.arrays_sha256:
        raise damaged(folder, ARRAYS)
    return data


def damaged(folder: Path, name: str) -> EngineError:
    return EngineError(
        f"{folder / name} is missing, or is not what `hunch distill` wrote. Restore the folder, or {RETRAIN}."
    )
