"""`distilled:<folder>`: a linear model of n-grams, and for `accurate` of MiniLM's vectors."""

import io
from collections.abc import Mapping, Sequence
from hashlib import sha256
from pathlib import Path
from typing import Any, Self
from zipfile import BadZipFile

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from hunch_duckdb.engines.encoder import DIMENSIONS, Encoder, Vectors
from hunch_duckdb.engines.protocol import LocalEngine, Probabilities
from hunch_duckdb.engines.student.folder import (
    ARRAYS,
    MANIFEST,
    RETRAIN,
    Manifest,
    damaged,
    folder_of,
    preparation_of,
    read_arrays,
    read_manifest,
)
from hunch_duckdb.engines.student.ngrams import BLOCKS, BUCKETS, Ngrams, ngrams
from hunch_duckdb.errors import EngineError
from hunch_duckdb.spec.checks import Findings
from hunch_duckdb.spec.project import Judgment
from hunch_duckdb.spec.prompt import Prompt

Arrays = Mapping[str, NDArray[Any]]
Scores = NDArray[np.float64]

DIRECTIONS = 2048
_SHARPNESS = 1.5
_DOUBT = 2e-4
"""Spread evenly over the labels. A student is never certain, so `act: 1` leaves every row to its teacher."""


class Student(LocalEngine):
    trained = True

    def __init__(self, model: str, manifest: Manifest, arrays: Arrays) -> None:
        self.model, self._manifest, self._arrays = model, manifest, arrays
        self.stored = manifest.encoder is not None
        self._encoder = Encoder() if manifest.encoder else None
        self._bounds = np.cumsum([0, *(head.outputs for head in manifest.questions)])
        self._columns = [_Column(arrays, number) for number in range(len(manifest.state))]

    @classmethod
    def open(cls, model: str, base: Path) -> Self:
        folder = folder_of(model, base)
        manifest = read_manifest(folder)
        if manifest.encoder not in (None, Encoder.identity):
            raise EngineError(f"{model} was trained on another version of the encoder: {RETRAIN}.")
        try:
            with np.load(io.BytesIO(read_arrays(folder, manifest)), allow_pickle=False) as archive:
                arrays = dict(archive)
            if not _fits(manifest, arrays):
                raise damaged(folder, ARRAYS)
            return cls(model, manifest, arrays)
        except (ValueError, LookupError, TypeError, EOFError, BadZipFile) as error:
            raise damaged(folder, ARRAYS) from error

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
        return f"distilled@{sha256(self._manifest.model_dump_json().encode()).hexdigest()[:32]}"

    def answer(self, states: pa.Table, prompts: Sequence[Prompt]) -> list[Probabilities]:
        if problem := self._manifest.state_problem(states.column_names):
            raise EngineError(f"{self.model} {problem}")
        heads = [self._head(prompt) for prompt in prompts]
        scores = self._scores(states)
        return [
            probabilities(scores[:, self._bounds[head] : self._bounds[head + 1]])[:, : prompt.width]
            for head, prompt in zip(heads, prompts, strict=True)
        ]

    def learned_from(self, prompt: Prompt, state_hashes: NDArray[np.int64]) -> NDArray[np.bool_]:
        return np.isin(state_hashes, self._arrays[f"learned_{self._head(prompt)}"])

    def _head(self, prompt: Prompt) -> int:
        if (position := self._manifest.position(prompt)) is None:
            raise EngineError(f"{self.model} {self._manifest.wording_problem(prompt)}")
        return position

    def _scores(self, states: pa.Table) -> Scores:
        scores = np.tile(self._arrays["bias"], (len(states), 1))
        for number, column in enumerate(self._columns if len(states) else ()):
            texts = states.column(number).combine_chunks()
            scores += np.vstack([column.scores(each) for each in ngrams(texts)]) * self._arrays["scale"]
        if self._encoder and len(states):
            found = fourier_features(self._encoder, states, self._arrays["directions"])
            shares = np.einsum("rw,ow->ro", found, self._arrays["waves"].astype(np.float32))
            scores += soft_log(shares + self._arrays["waves_bias"]) * self._arrays["waves_slope"]
        return scores


class _Column:
    """One state column's weights. A table's first row stands for every n-gram that the student lacks."""

    def __init__(self, arrays: Arrays, number: int) -> None:
        self._words, self._letters = (arrays[f"{block}_{number}"] for block in BLOCKS)
        self._word_rows, self._letter_rows = (_rows(arrays[f"{block}_{number}_buckets"]) for block in BLOCKS)

    def scores(self, found: Ngrams) -> Scores:
        words = found.words.through(self._word_rows.take(found.word_buckets)).sums(self._words)
        words += found.pairs.through(self._word_rows).sums(self._words)
        letters = found.words.sums(found.spellings.through(self._letter_rows).sums(self._letters))
        return _normalised(words) + _normalised(letters)


def _rows(buckets: NDArray[np.uint32]) -> NDArray[np.int32]:
    rows = np.zeros(BUCKETS, np.int32)
    rows[buckets] = np.arange(1, len(buckets) + 1)
    return rows


def _normalised(sums: NDArray[np.int64]) -> Scores:
    """The last column has summed the n-grams' rarity, which is the text's squared length as a vector."""
    return sums[:, :-1] / np.sqrt(sums[:, -1:])


def fourier_features(encoder: Encoder, states: pa.Table, directions: NDArray[np.int8]) -> Vectors:
    """Random Fourier features: a linear model of them acts like nearest neighbours, yet keeps no row."""
    vectors = np.hstack([encoder.embed(column.to_pylist()) for column in states.columns])
    # Never a matrix product in this file: BLAS rounds a row differently from one size of batch to another.
    angles = np.einsum("rd,wd->rw", vectors, directions.astype(np.float32))
    angles *= (_SHARPNESS / states.num_columns) ** 0.5
    found: Vectors = np.hstack([np.cos(angles), np.sin(angles)]) * len(directions) ** -0.5
    return found


def soft_log(shares: Scores) -> Scores:
    """A regression estimates each label's share. This is like its logarithm, but takes zero and below."""
    return 0.4 * np.arcsinh(10 * shares)


def probabilities(scores: Scores) -> Probabilities:
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    shares: Probabilities = odds * ((1 - _DOUBT) / odds.sum(axis=1, keepdims=True)) + _DOUBT / odds.shape[1]
    return shares


def _fits(manifest: Manifest, arrays: Arrays) -> bool:
    outputs = sum(head.outputs for head in manifest.questions)
    shapes: dict[str, tuple[int, ...]] = {"bias": (outputs,), "scale": (outputs,)}
    for number in range(len(manifest.state)):
        for name in (f"{block}_{number}" for block in BLOCKS):
            shapes[name] = (len(arrays[f"{name}_buckets"]) + 1, outputs + 1)
    if manifest.encoder:
        shapes["directions"] = (DIRECTIONS, DIMENSIONS * len(manifest.state))
        shapes |= {"waves": (outputs, 2 * DIRECTIONS), "waves_bias": (outputs,), "waves_slope": (outputs,)}
    return (
        all(arrays[name].shape == shape for name, shape in shapes.items())
        and all(f"learned_{head}" in arrays for head in range(len(manifest.questions)))
        and all(np.isfinite(array).all() for array in arrays.values())
    )
