"""Text to hashed words, word pairs and letter sequences, on Arrow and NumPy kernels alone.

Letter sequences stay inside a word, so they are worked out once for each distinct word of a batch.
Any change here changes what a saved student's weights mean: raise the folder's format version with it.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Positions = NDArray[np.intp]
Hashes = NDArray[np.uint64]

BITS = 20
BUCKETS = 1 << BITS
BLOCKS = ("words", "letters")
"""Words with their pairs, and letter sequences. Each block is weighted and normalised by itself."""
_LONGEST_SEQUENCE = 5
# Punctuation, emoji and the characters of scripts that are written without spaces are words of their own.
_STANDS_ALONE = r"[^\pL\pN\pM\s]|[\p{Han}\p{Hiragana}\p{Katakana}]"
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_SLICE_BYTES = 1 << 20
_GATHERED_AT_ONCE = 1 << 14


@dataclass(frozen=True)
class Lists:
    """Lists of positions, laid end to end."""

    items: Positions
    lengths: Positions

    @property
    def owners(self) -> Positions:
        return np.repeat(np.arange(len(self.lengths)), self.lengths)

    def distinct(self) -> "Lists":
        """Each item once in its list, so that repetition cannot drown the rest of a long text."""
        packed = np.sort(self.owners << 32 | self.items)
        packed = packed[np.diff(packed, prepend=-1) != 0]
        return Lists(packed & 0xFFFFFFFF, np.bincount(packed >> 32, minlength=len(self.lengths)))

    def through(self, lookup: NDArray[Any]) -> "Lists":
        return Lists(lookup.take(self.items), self.lengths)

    def sums(self, table: NDArray[Any]) -> NDArray[np.int64]:
        """For each list, the sum of its rows of a table. Whole numbers add up alike in any order."""
        totals = np.zeros((len(self.lengths), table.shape[1]), np.int64)
        starts = self.lengths.cumsum() - self.lengths
        # Lists of one length make a rectangle, which NumPy sums several times faster than `reduceat`.
        for length in np.unique(self.lengths).tolist():
            group = np.flatnonzero(self.lengths == length)
            step = max(_GATHERED_AT_ONCE // len(group), 1)
            for first in range(0, length, step):
                places = np.arange(first, min(first + step, length))[:, None] + starts[group]
                totals[group] += table.take(self.items[places], axis=0).sum(axis=0, dtype=np.int64)
        return totals


@dataclass(frozen=True)
class Ngrams:
    words: Lists
    """Each text's words, as positions among the distinct words."""
    pairs: Lists
    """Each text's neighbouring words, as buckets."""
    spellings: Lists
    """Each distinct word's buckets: its letter sequences."""
    word_buckets: Positions
    """Each distinct word's own bucket."""


def ngrams(texts: pa.Array) -> Iterator[Ngrams]:
    """For consecutive slices of the texts, so that memory stays bounded however long they are."""
    slices = np.asarray(pc.binary_length(texts), np.int64).cumsum() // _SLICE_BYTES
    starts = np.flatnonzero(np.diff(slices, prepend=-1)).tolist()
    for start, end in zip(starts, [*starts[1:], len(texts)], strict=False):
        yield _ngrams(texts[start:end])


def _ngrams(texts: pa.Array) -> Ngrams:
    if pc.string_is_ascii(texts).false_count:
        texts = pc.utf8_normalize(texts, "NFKC")
    spaced = pc.replace_substring_regex(pc.utf8_lower(texts), _STANDS_ALONE, r" \0 ")
    split = pc.utf8_split_whitespace(pc.utf8_trim_whitespace(spaced))
    encoded = split.flatten().dictionary_encode()
    words = Lists(np.asarray(encoded.indices, np.intp), np.asarray(split.value_lengths(), np.intp))
    spellings, hashes = _spell(encoded.dictionary.to_pylist())
    # Every text has a word, if only the empty one. The first is paired with the start of the text.
    current = hashes[words.items]
    previous = np.roll(current, 1)
    previous[words.lengths.cumsum() - words.lengths] = 1
    pairs = Lists(_bucket(_mix(previous) + current), words.lengths)
    return Ngrams(words.distinct(), pairs.distinct(), spellings, _bucket(hashes))


def _spell(words: list[str]) -> tuple[Lists, Hashes]:
    """Each word's letter sequences, and its hash. A space marks each end."""
    lengths = np.fromiter(map(len, words), np.intp, len(words)) + 2
    letters = np.frombuffer(f" {'  '.join(words)} ".encode("utf-32-le"), "<u4").astype(np.uint64)
    starts = lengths.cumsum() - lengths
    place = np.arange(len(letters)) - np.repeat(starts, lengths)
    left = np.repeat(lengths, lengths) - place
    sizes = np.arange(2, _LONGEST_SEQUENCE + 1)
    buckets, running = np.empty((len(letters), len(sizes)), np.intp), letters
    for column, size in enumerate(sizes):
        running = running * _MULTIPLIER + np.roll(letters, 1 - size)
        buckets[:, column] = _bucket(running)
    inside = sizes <= left[:, None]
    spellings = Lists(buckets[inside], np.add.reduceat(inside.sum(axis=1), starts))
    return spellings, np.add.reduceat(_mix(letters + (place.astype(np.uint64) << np.uint64(32))), starts)


def _mix(values: Hashes) -> Hashes:
    values = values * _MULTIPLIER
    values = (values ^ (values >> np.uint64(32))) * _MULTIPLIER
    return values ^ (values >> np.uint64(29))


def _bucket(hashes: Hashes) -> Positions:
    return (_mix(hashes) >> np.uint64(64 - BITS)).astype(np.intp)
