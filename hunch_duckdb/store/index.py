"""Answers in memory, in sorted arrays that a whole batch searches at once."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float64]

_KEYS_AT_ONCE = 1 << 15
_STEPS = 2
"""Nearly every key is this close to the start of its bucket."""


class Keys(NamedTuple):
    """The two halves of each state's 128-bit hash."""

    high: NDArray[np.int64]
    low: NDArray[np.int64]

    def take(self, rows: NDArray[np.intp] | NDArray[np.bool_] | list[int]) -> "Keys":
        return Keys(self.high[rows], self.low[rows])

    def same_as(self, other: "Keys") -> bool:
        return np.array_equal(self.high, other.high) and np.array_equal(self.low, other.low)


def concatenate(parts: Iterable[Keys]) -> Keys:
    high, low = zip(*parts, strict=True)
    return Keys(np.concatenate(high), np.concatenate(low))


@dataclass(eq=False)
class Segment:
    """The answers to some questions for one set of states. Questions asked together share one search."""

    keys: Keys
    """In the order of their high halves."""
    values: dict[str, Values]
    starts: NDArray[np.uint32]
    """Hashes are spread evenly, so their first bits say nearly where to look: far quicker than bisecting."""

    @staticmethod
    def of(keys: Keys, values: dict[str, Values]) -> "Segment":
        if (keys.high[1:] < keys.high[:-1]).any():
            order = keys.high.argsort(kind="stable")
            for question in values:
                values[question] = values[question].take(order, axis=0)
            keys = keys.take(order)
        segment = Segment(keys, values, np.zeros((1 << len(keys.high).bit_length()) + 1, np.uint32))
        for start in range(0, len(segment), _KEYS_AT_ONCE):
            buckets = segment._bucket(keys.high[start : start + _KEYS_AT_ONCE])
            sizes = np.bincount(buckets - buckets[0]).astype(np.uint32)
            segment.starts[buckets[0] + 1 : buckets[-1] + 2] += sizes
        segment.starts.cumsum(out=segment.starts)
        return segment

    def __len__(self) -> int:
        return len(self.keys.high)

    def _bucket(self, high: NDArray[np.int64]) -> NDArray[np.int64]:
        bits = len(self).bit_length()
        return (high >> (64 - bits)) + (1 << (bits - 1))

    def locate(self, wanted: Keys) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
        at = self.starts.take(self._bucket(wanted.high)).astype(np.intp)
        for _ in range(_STEPS):
            at += self.keys.high.take(at, mode="clip") < wanted.high
        if (farther := np.flatnonzero(self.keys.high.take(at, mode="clip") < wanted.high)).size:
            at[farther] = self.keys.high.searchsorted(wanted.high[farther])
        while True:
            same_high = self.keys.high.take(at, mode="clip") == wanted.high
            found = same_high & (self.keys.low.take(at, mode="clip") == wanted.low)
            if found.all() or not (collided := same_high & ~found & (at < len(self))).any():
                return at, found
            at += collided


class Index:
    """One thread adds at a time; any number may search meanwhile."""

    def __init__(self, widths: Mapping[str, int], segments: tuple[Segment, ...] = ()) -> None:
        self._widths, self.segments = widths, segments

    def __len__(self) -> int:
        """The number of answers."""
        return sum(len(each) * len(each.values) for each in self.segments)

    def add(self, loaded: Iterable[tuple[str, Keys, Values]]) -> None:
        groups: list[tuple[Keys, dict[str, Values]]] = []
        for question, keys, values in loaded:
            shared = next((group for group in groups if group[0].same_as(keys)), None)
            if shared is None:
                groups.append(shared := (keys, {}))
            shared[1][question] = values
            del keys, values  # These would stay in memory beside their sorted copies.
        for keys, by_question in groups:
            self._push(Segment.of(keys, by_question))

    def _push(self, segment: Segment) -> None:
        # Merging only segments of like size keeps both their number and the copying logarithmic.
        kept = list(self.segments)
        for older in reversed(self.segments):
            if older.values.keys() == segment.values.keys():
                if len(older) > 2 * len(segment):
                    break
                kept.remove(older)
                values = {q: np.concatenate([older.values[q], new]) for q, new in segment.values.items()}
                segment = Segment.of(concatenate([older.keys, segment.keys]), values)
        self.segments = (*kept, segment)

    def find(self, wanted: Keys) -> dict[str, Values]:
        """For each question, a row for each key: NaN where there is no answer."""
        result: dict[str, Values] = {}
        for segment in self.segments if len(wanted.high) else ():
            at, found = segment.locate(wanted)
            complete = found.all()
            for question, values in segment.values.items():
                rows = values.take(at, axis=0, mode="clip")
                if not complete:
                    rows[~found] = np.nan
                earlier = result.get(question)
                result[question] = rows if earlier is None else np.where(np.isnan(earlier), rows, earlier)
        for question in self._widths.keys() - result.keys():
            result[question] = np.full((len(wanted.high), self._widths[question]), np.nan)
        return result
