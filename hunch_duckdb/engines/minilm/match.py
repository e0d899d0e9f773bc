"""How closely rows resemble phrases, as whole sentences and word by word."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from hunch_duckdb.engines.encoder import UNKNOWN, Encoder, Vectors, unit
from hunch_duckdb.engines.minilm.phrases import Reading

Matches = NDArray[np.float64]
"""Row by phrase by the cosines below. NaN where the row or the phrase has nothing to read."""

SENTENCE = 0  # Of the two texts, each as a whole.
AVERAGE_WORD = 1  # Each word of the phrase against its nearest in the row: the mean,
BEST_WORD = 2  # and the highest.
AFFIRMED = 3  # The highest, leaving out the row's words that follow a negation.

# The vocabulary's not, no, never, nothing, without, cannot, and the t of n't.
_NEGATIONS = (2025, 2053, 2196, 2498, 2302, 3685, 1056)
_NEGATION_REACH = 6


@dataclass(frozen=True)
class Target:
    """A question's phrases, encoded."""

    reading: Reading
    sentences: Vectors
    words: Vectors
    starts: NDArray[np.intp]
    """Where each phrase begins in `words`."""
    readable: NDArray[np.bool_]

    @classmethod
    def encode(cls, encoder: Encoder, reading: Reading) -> "Target":
        tokens: list[list[Vectors]] = [[] for _ in reading.phrases]
        readable = np.zeros(len(tokens), bool)
        for windows in encoder.windows(reading.phrases):
            readable[windows.rows[_readable(windows.ids)]] = True
            for phrase, vectors in zip(windows.rows, windows.tokens, strict=True):
                tokens[phrase].append(vectors)
        whole = [np.concatenate(parts) for parts in tokens]
        words = [vectors[1:-1] if len(vectors) > 2 else vectors for vectors in whole]
        return cls(
            reading,
            unit(np.array([vectors.sum(axis=0) for vectors in whole])),
            unit(np.concatenate(words)),
            np.cumsum([0, *map(len, words[:-1])]),
            readable,
        )

    def compare(self, sentences: Vectors, words: Vectors, negated: NDArray[np.bool_]) -> Matches:
        # Not a matrix product: its last bits vary with the batch, and its threads starve onnxruntime's.
        whole = np.vecdot(sentences[:, None], self.sentences)
        pairs = np.vecdot(words[:, :, None], self.words)
        nearest = pairs.max(axis=1).astype(np.float64)
        affirmed = pairs.max(axis=1, where=~negated[..., None], initial=0)
        cosines = [
            whole,
            np.add.reduceat(nearest, self.starts, axis=1) / np.diff([*self.starts, len(self.words)]),
            np.maximum.reduceat(nearest, self.starts, axis=1),
            np.maximum.reduceat(affirmed, self.starts, axis=1),
        ]
        return np.where(self.readable[:, None], np.stack(cosines, axis=-1), np.nan)


def match(encoder: Encoder, states: pa.Table, targets: Sequence[Target]) -> list[Matches]:
    """Each cosine is the highest over the windows of the columns that the question is about."""
    found = [np.full((states.num_rows, len(target.starts), 4), np.nan) for target in targets]
    for column in states.column_names:
        readers = [pair for pair in zip(targets, found, strict=True) if column in pair[0].reading.columns]
        if not readers:
            continue
        for windows in encoder.windows([text or "" for text in states[column].to_pylist()]):
            keep = _readable(windows.ids)
            if keep.any():
                tokens = windows.tokens[keep]
                sentences, words = unit(tokens.sum(axis=1)), unit(tokens[:, 1:-1])
                negated = _negated(windows.ids[keep, 1:-1])
                for target, matches in readers:
                    np.fmax.at(matches, windows.rows[keep], target.compare(sentences, words, negated))
    return found


def _readable(ids: NDArray[np.int64]) -> NDArray[np.bool_]:
    return np.asarray((ids[:, 1:-1] != UNKNOWN).any(axis=1))


def _negated(ids: NDArray[np.int64]) -> NDArray[np.bool_]:
    negations = np.isin(ids, _NEGATIONS)
    reached = np.zeros_like(negations)
    for distance in range(1, _NEGATION_REACH + 1):
        reached[:, distance:] |= negations[:, :-distance]
    return reached
