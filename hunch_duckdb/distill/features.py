"""Training rows as matrices, and weights on those matrices as the arrays that a student reads."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy import sparse

from hunch_duckdb.distill.fitting import Linear
from hunch_duckdb.engines.encoder import DIMENSIONS, Encoder
from hunch_duckdb.engines.student.linear import DIRECTIONS, fourier_features
from hunch_duckdb.engines.student.ngrams import BLOCKS, BUCKETS, Lists, Ngrams, ngrams

_FEWEST_ROWS = 2
"""An n-gram of one row alone, such as a name or an account number, leaves no trace."""
_MOST_NGRAMS = 50_000
"""For each block of each column, which bounds the folder's size."""
_RARITY_STEPS = 8
_LARGEST_WEIGHT = np.iinfo(np.int8).max


@dataclass(frozen=True)
class _Block:
    name: str
    buckets: NDArray[np.intp]
    rarity: NDArray[np.float64]
    """Inverse document frequency in whole steps: first that of an unknown n-gram, then each one's."""


class Features:
    def __init__(self, states: pa.Table, encoder: Encoder | None) -> None:
        columns = [column.combine_chunks() for column in states.columns]
        found = (each for number, texts in enumerate(columns) for each in _blocks(number, texts))
        self._blocks, matrices = zip(*found, strict=True)
        self._ngram_length = len(self._blocks) ** -0.5
        matrix = sparse.hstack(matrices, format="csr")
        matrix.data *= self._ngram_length
        self.matrices = [matrix]
        if encoder:
            shape = (DIRECTIONS, DIMENSIONS * len(columns))
            self._directions = np.random.default_rng(0).choice(np.array([-1, 1], np.int8), shape)
            self.matrices.append(fourier_features(encoder, states, self._directions, np.inner))

    def arrays(self, fitted: Sequence[Linear]) -> dict[str, NDArray[Any]]:
        """From a model of each matrix, with a column for each label of each question."""
        machine, *regressions = fitted
        weights = machine.weights * machine.slope
        parts = np.split(weights, np.cumsum([len(block.buckets) for block in self._blocks[:-1]]))
        tables = [
            np.vstack([np.zeros(weights.shape[1]), part])
            * np.sqrt(block.rarity)[:, None]
            * self._ngram_length
            for block, part in zip(self._blocks, parts, strict=True)
        ]
        largest = np.max([np.abs(table).max(axis=0) for table in tables], axis=0)
        scale = np.where(largest > 0, largest / _LARGEST_WEIGHT, 1)
        arrays: dict[str, NDArray[Any]] = {"scale": scale, "bias": machine.bias * machine.slope}
        for block, table in zip(self._blocks, tables, strict=True):
            arrays[block.name] = np.column_stack([(table / scale).round(), block.rarity]).astype(np.int8)
            arrays[f"{block.name}_buckets"] = block.buckets.astype(np.uint32)
        for regression in regressions:
            arrays["directions"] = self._directions
            arrays["waves"] = np.ascontiguousarray(regression.weights.T, np.float16)
            arrays |= {"waves_bias": regression.bias, "waves_slope": regression.slope}
        return arrays


def _blocks(column: int, texts: pa.Array) -> Iterator[tuple[_Block, Any]]:
    for name, slices in zip(BLOCKS, zip(*map(_counts, ngrams(texts)), strict=True), strict=True):
        counts = sparse.vstack(slices, format="csr")
        rows = np.bincount(counts.indices, minlength=BUCKETS)
        commonest = np.argsort(-rows, kind="stable")[:_MOST_NGRAMS]
        # Bucket 0 keeps the matrix from being empty when no two rows have anything in common.
        buckets = np.union1d([0], commonest[rows[commonest] >= _FEWEST_ROWS])
        rarity = (_RARITY_STEPS * (1 + np.log((1 + len(texts)) / (1 + np.append(1, rows[buckets]))))).round()
        known = counts[:, buckets]
        # Unknown n-grams lengthen a text too, so that a few familiar ones in a strange text count for little.
        lengths = np.sqrt(known @ (rarity[1:] - rarity[0]) + counts.sum(axis=1) * rarity[0])
        known.data = known.data * np.sqrt(rarity[1:])[known.indices]
        known.data /= np.repeat(lengths, np.diff(known.indptr))
        known.sort_indices()
        yield _Block(f"{name}_{column}", buckets, rarity), known


def _counts(found: Ngrams) -> tuple[Any, Any]:
    words = _matrix(found.words.through(found.word_buckets), BUCKETS) + _matrix(found.pairs, BUCKETS)
    return words, _matrix(found.words, len(found.word_buckets)) @ _matrix(found.spellings, BUCKETS)


def _matrix(lists: Lists, width: int) -> Any:
    # These matrices are most of training's memory, and liblinear takes only 32-bit indices.
    places = (lists.owners.astype(np.int32), lists.items.astype(np.int32))
    cells = (np.ones(len(lists.items), np.float32), places)
    return sparse.csr_array(cells, shape=(len(lists.lengths), width))
