"""A student's arithmetic: a linear model of n-grams.

`accurate` adds one of MiniLM's vectors, and `probe` adds one of Flan-T5's hidden state to those two.
"""

import io
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, cast
from zipfile import BadZipFile

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from hunch_duckdb.engines.encoder import DIMENSIONS, Encoder, Vectors
from hunch_duckdb.engines.flan_t5 import FlanT5
from hunch_duckdb.engines.protocol import Probabilities
from hunch_duckdb.engines.registry import open_engine
from hunch_duckdb.engines.student.folder import ARRAYS, RETRAIN, Manifest, damaged, read_arrays
from hunch_duckdb.engines.student.ngrams import BLOCKS, BUCKETS, Ngrams, ngrams
from hunch_duckdb.errors import EngineError
from hunch_duckdb.spec.prompt import Prompt

Arrays = Mapping[str, NDArray[Any]]
Scores = NDArray[np.float64]
Inner = Callable[[Vectors, Vectors], Vectors]

DIRECTIONS = 2048
_SHARPNESS = 1.5
_DOUBT = 2e-4
"""Spread evenly over the labels. A student is never certain, so `act: 1` leaves every row to its teacher."""


def exact_inner(rows: Vectors, weights: Vectors) -> Vectors:
    """Like `np.inner`, but without BLAS, which rounds a row differently from one size of batch to another."""
    products: Vectors = np.einsum("rw,ow->ro", rows, weights)
    return products


class LinearModel:
    def __init__(
        self,
        manifest: Manifest,
        arrays: Arrays,
        backbone: FlanT5 | None = None,
        encoder: Encoder | None = None,
        inner: Inner = exact_inner,
    ) -> None:
        self.manifest, self._arrays, self._backbone, self._inner = manifest, arrays, backbone, inner
        self._encoder = (encoder or Encoder()) if manifest.encoder else None
        self._bounds = np.cumsum([0, *(head.outputs for head in manifest.questions)])
        self._columns = [_Column(arrays, number) for number in range(len(manifest.state))]

    @classmethod
    def load(cls, folder: Path, manifest: Manifest) -> "LinearModel":
        backbone = cast(FlanT5, open_engine(manifest.backbone.model, folder)) if manifest.backbone else None
        read = backbone and backbone.features_identity
        if manifest.encoder not in (None, Encoder.identity) or read != (
            manifest.backbone and manifest.backbone.identity
        ):
            raise EngineError(
                f"The student in {folder} was trained on another version of the encoder: {RETRAIN}."
            )
        try:
            with np.load(io.BytesIO(read_arrays(folder, manifest)), allow_pickle=False) as archive:
                arrays = dict(archive)
            if not _fits(manifest, arrays):
                raise damaged(folder, ARRAYS)
            return cls(manifest, arrays, backbone)
        except (ValueError, LookupError, TypeError, EOFError, BadZipFile) as error:
            raise damaged(folder, ARRAYS) from error

    def answer(
        self, states: pa.Table, prompts: Sequence[Prompt], heads: Sequence[int]
    ) -> list[Probabilities]:
        """`heads` are the prompts' positions among the manifest's questions."""
        scores = self._scores(states)
        by_head = [scores[:, self._bounds[head] : self._bounds[head + 1]] for head in heads]
        if self._backbone and len(states):
            named = states.rename_columns(list(self.manifest.state))
            for n, hidden in enumerate(self._backbone.hidden_states(named, prompts)):
                by_head[n] = by_head[n] + self._regression("probe", hidden, heads[n])
        return [probabilities(each)[:, : prompt.width] for each, prompt in zip(by_head, prompts, strict=True)]

    def learned_from(self, head: int, state_hashes: NDArray[np.int64]) -> NDArray[np.bool_]:
        return np.isin(state_hashes, self._arrays[f"learned_{head}"])

    def _scores(self, states: pa.Table) -> Scores:
        scores = np.tile(self._arrays["bias"], (len(states), 1))
        for number, column in enumerate(self._columns if len(states) else ()):
            texts = states.column(number).combine_chunks()
            scores += np.vstack([column.scores(each) for each in ngrams(texts)]) * self._arrays["scale"]
        if self._encoder and len(states):
            found = fourier_features(self._encoder, states, self._arrays["directions"], self._inner)
            scores += self._regression("waves", found)
        return scores

    def _regression(self, name: str, features: Vectors, head: int | None = None) -> Scores:
        """The scores that one stored regression gives, for every output or for one question's."""
        outputs = slice(None) if head is None else slice(*self._bounds[head : head + 2])
        weights, bias, slope = (self._arrays[name + part][outputs] for part in ("", "_bias", "_slope"))
        shares: Any = self._inner(features, weights.astype(np.float32)) + bias
        scores: Scores = soft_log(shares) * slope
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


def fourier_features(
    encoder: Encoder, states: pa.Table, directions: NDArray[np.int8], inner: Inner
) -> Vectors:
    """Random Fourier features: a linear model of them acts like nearest neighbours, yet keeps no row."""
    vectors = np.hstack([encoder.embed(column.to_pylist()) for column in states.columns])
    angles = inner(vectors, directions.astype(np.float32))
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
    if manifest.backbone:
        shapes |= {
            "probe": (outputs, arrays["probe"].shape[-1]),
            "probe_bias": (outputs,),
            "probe_slope": (outputs,),
        }
    return (
        all(arrays[name].shape == shape for name, shape in shapes.items())
        and all(f"learned_{head}" in arrays for head in range(len(manifest.questions)))
        and all(np.isfinite(array).all() for array in arrays.values())
    )
