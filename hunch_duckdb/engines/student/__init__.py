"""`distilled:<folder>`: a student that `hunch distill` trained."""

from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Self

from hunch_duckdb.engines.protocol import LocalEngine, Probabilities
from hunch_duckdb.engines.student.folder import (
    ARRAYS,
    MANIFEST,
    RETRAIN,
    folder_of,
    preparation_of,
    read_arrays,
    read_manifest,
)
from hunch_duckdb.errors import EngineError
from hunch_duckdb.spec.checks import Findings
from hunch_duckdb.spec.project import Judgment
from hunch_duckdb.spec.prompt import Prompt

if TYPE_CHECKING:
    import numpy as np
    import pyarrow as pa
    from numpy.typing import NDArray

    from hunch_duckdb.engines.student.linear import LinearModel


class Student(LocalEngine):
    trained = True

    def __init__(self, model: str, linear: "LinearModel") -> None:
        self.model, self._linear, self._manifest = model, linear, linear.manifest
        self.stored = linear.manifest.encoder is not None

    @classmethod
    def open(cls, model: str, base: Path) -> Self:
        from hunch_duckdb.engines.student.linear import LinearModel

        folder = folder_of(model, base)
        return cls(model, LinearModel.load(folder, read_manifest(folder)))

    @classmethod
    def files(cls, model: str, base: Path) -> list[Path]:
        return [folder_of(model, base) / name for name in (MANIFEST, ARRAYS)]

    @classmethod
    def check(cls, model: str, judgment: Judgment) -> Findings:
        spec, place, folder = judgment.spec, judgment.place_of(model), folder_of(model, judgment.base)
        try:
            read_arrays(folder, manifest := read_manifest(folder))
        except EngineError as error:
            yield place, str(error)
            return
        if problem := manifest.state_problem(spec.state_columns):
            yield ("state",), f"{model} {problem}"
        elif manifest.preparation != preparation_of(spec):
            yield place, f"{model} was trained with another `redact` or `clip`. Restore them, or {RETRAIN}."
        for question in judgment.questions_for(model):
            if problem := manifest.wording_problem(question.prompt):
                yield ("questions", question.multi or question.name), f"{model} {problem}"

    @property
    def identity(self) -> str:
        """The manifest holds the arrays' hash, so this covers the content and not where it is kept."""
        return f"distilled@{sha256(self._manifest.as_json().encode()).hexdigest()[:32]}"

    def answer(self, states: "pa.Table", prompts: Sequence[Prompt]) -> list[Probabilities]:
        if problem := self._manifest.state_problem(states.column_names):
            raise EngineError(f"{self.model} {problem}")
        return self._linear.answer(states, prompts, [self._head(prompt) for prompt in prompts])

    def learned_from(self, prompt: Prompt, state_hashes: "NDArray[np.int64]") -> "NDArray[np.bool_]":
        return self._linear.learned_from(self._head(prompt), state_hashes)

    def _head(self, prompt: Prompt) -> int:
        if (position := self._manifest.position(prompt)) is None:
            raise EngineError(f"{self.model} {self._manifest.wording_problem(prompt)}")
        return position
