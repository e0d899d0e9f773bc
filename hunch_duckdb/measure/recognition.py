"""Finding the rows that verdicts were given on, after `state`, `redact` or `clip` has changed.

A verdict holds the hash of what its reviewer saw. A hash of the raw row would let anyone test guesses at
redacted text, so its `shown` cell says instead which parts of the row were seen, and those are hashed again.
"""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hunch_duckdb.measure.plan import askers_of
from hunch_duckdb.pipeline.batch import JudgedBatch
from hunch_duckdb.pipeline.state import StatePreparer
from hunch_duckdb.redaction.rules import PLACEHOLDERS, SETS
from hunch_duckdb.sources.names import fold
from hunch_duckdb.spec.project import Judgment

_MARKS = re.compile(f"({PLACEHOLDERS.pattern.decode()}|^…|…$)")
_quoted = json.JSONEncoder(ensure_ascii=False).encode

Outline = list[Any]
"""A cell's length, then what was seen of it: `[start, end]` for its own text, and placeholders."""


def describe_shown(judgment: Judgment, batch: JudgedBatch, row: int) -> str:
    """The `shown` cell for a row. It is empty if clipping cut a placeholder in two."""
    judgment = batch.asker(judgment, row)
    names = judgment.spec.state_columns
    cells = [batch.input(judgment, name).slice(row, 1) for name in names]
    raw, seen = _unredacted(judgment, names, cells), StatePreparer(judgment.spec)(cells).columns
    try:
        outlines = [_outline(whole[0].as_py(), cut[0].as_py()) for whole, cut in zip(raw, seen, strict=True)]
    except ValueError:
        return ""
    return json.dumps(dict(zip(names, outlines, strict=True)), separators=(",", ":"))


def _outline(raw: str, seen: str) -> Outline:
    if raw == seen:
        return [len(raw), [0, len(raw)]]
    outline: Outline = [len(raw)]
    end, pieces = 0, _MARKS.split(seen)
    for n, piece in enumerate(pieces):
        if n % 2:
            outline.append(piece)
        elif piece:
            start = raw.rindex(piece, end) if n == len(pieces) - 1 else raw.index(piece, end)
            outline.append([start, end := start + len(piece)])
    return outline


def _replay(outline: Outline, raw: str) -> str:
    return "".join(part if isinstance(part, str) else raw[part[0] : part[1]] for part in outline[1:])


def _outlines(shown: str) -> dict[str, Outline] | None:
    """Reads a `shown` cell. Returns None if it is empty or an edit has spoiled it."""
    with suppress(ValueError, TypeError, LookupError, AttributeError):
        outlines: dict[str, Outline] = json.loads(shown)
        for each in outlines.values():
            _replay(each, "")
        if outlines and all(type(each[0]) is int for each in outlines.values()):
            return outlines
    return None


def _hashes(names: Sequence[str], texts: Sequence[str]) -> list[str]:
    """Hashes as the `state_hash` macro does. A single column is hashed both with and without its name."""
    quoted = list(map(_quoted, texts))
    named = ", ".join(f"{_quoted(name)}: {text}" for name, text in zip(names, quoted, strict=True))
    forms = [f"{{{named}}}", *quoted] if len(texts) == 1 else [f"{{{named}}}"]
    return [hashlib.sha256(form.encode()).hexdigest()[:16] for form in forms]


def _unredacted(judgment: Judgment, names: Sequence[str], cells: Sequence[pa.Array]) -> Sequence[pa.Array]:
    spec = judgment.spec.model_copy(update={"state": tuple(names), "redact": (), "clip": {}})
    return StatePreparer(spec)(cells).columns


class Recogniser:
    def __init__(self, judgment: Judgment, verdicts: Iterable[Mapping[str, str]]) -> None:
        self._judgment = judgment
        self._without_outline: set[str] = set()
        self._outlined: dict[tuple[str, ...], dict[int, list[tuple[str, list[Outline]]]]] = {}
        """Hashes and outlines, keyed by the columns that were seen and then by their total length."""
        for state_hash, shown in {(each["state_hash"], each["shown"]) for each in verdicts}:
            if outlines := _outlines(shown):
                by_length = self._outlined.setdefault(tuple(outlines), defaultdict(list))
                length = sum(each[0] for each in outlines.values())
                by_length[length].append((state_hash, [*outlines.values()]))
            else:
                self._without_outline.add(state_hash)

    @property
    def states(self) -> list[tuple[str, ...]]:
        """Each list of columns that a verdict says was seen."""
        return sorted(self._outlined)

    def earlier(self, batch: JudgedBatch) -> pa.Array:
        """For each row, the verdicts' hashes that it once had, joined by spaces.

        A `?` follows a hash that leaves some of the text unseen. The row's key must then agree too.
        """
        found: dict[int, set[str]] = defaultdict(set)
        for judgment in askers_of(self._judgment):
            matches = (*self._replayed(judgment, batch), *self._guessed(judgment, batch))
            for row, state_hash, by_key in matches:
                found[row].add(state_hash + "?" * by_key)
        joined = {row: " ".join(sorted(hashes)) for row, hashes in found.items()}
        return pa.array(list(map(joined.get, range(batch.size))), pa.string())

    def _replayed(self, judgment: Judgment, batch: JudgedBatch) -> Iterator[tuple[int, str, bool]]:
        today = {fold(name): name for name in (*batch.inputs, *judgment.inherited_columns)}
        for names, by_length in self._outlined.items():
            if not all(fold(name) in today for name in names):
                continue
            cells = _unredacted(judgment, names, [batch.input(judgment, today[fold(n)]) for n in names])
            lengths = np.sum([np.asarray(pc.utf8_length(each)) for each in cells], axis=0)
            possible = np.isin(lengths, list(by_length)) & batch.outcomes[judgment.name].reached
            for row in np.flatnonzero(possible).tolist():
                raw = [each[row].as_py() for each in cells]
                for state_hash, outlines in by_length[lengths[row]]:
                    seen = list(map(_replay, outlines, raw))
                    if state_hash in _hashes(names, seen):
                        yield row, state_hash, seen != raw

    def _guessed(self, judgment: Judgment, batch: JudgedBatch) -> Iterator[tuple[int, str, bool]]:
        """Without `shown`, the likely earlier specs are tried: other redaction, no clip, fewer columns."""
        if not self._without_outline:
            return
        names, reached = judgment.spec.state_columns, batch.outcomes[judgment.name].reached
        cells = [batch.input(judgment, name).filter(reached) for name in names]
        places = range(len(names))
        sizes = {1, len(names) - 1, len(names)} - {0}
        shapes = [shape for size in sizes for shape in combinations(places, size)]
        tried: list[Sequence[pa.Array]] = []
        for maker in self._makers[judgment.name]:
            columns, fresh = maker(cells).columns, np.ones(len(cells[0]), np.bool_)
            for before in tried:
                fresh &= np.any([np.asarray(pc.not_equal(columns[n], before[n])) for n in places], axis=0)
            if fresh.any():
                tried.append(columns)
            rows = np.flatnonzero(reached)[fresh].tolist()
            for row, *texts in zip(rows, *(each.filter(fresh).to_pylist() for each in columns), strict=True):
                for shape in shapes:
                    hashes = _hashes([names[n] for n in shape], [texts[n] for n in shape])
                    yield from ((row, each, False) for each in self._without_outline.intersection(hashes))

    @cached_property
    def _makers(self) -> dict[str, list[StatePreparer]]:
        return {each.name: list(_earlier_makers(each)) for each in askers_of(self._judgment)}


def _earlier_makers(judgment: Judgment) -> Iterator[StatePreparer]:
    spec = judgment.spec
    patterns = tuple(rule for rule in spec.redact if rule not in SETS)
    sets = [each for size in range(len(SETS) + 1) for each in combinations(SETS, size)]
    redactions = [each + own for each in sets for own in ((), patterns)]
    redactions += [spec.redact[:n] + spec.redact[n + 1 :] for n in range(len(spec.redact))]
    for redact in dict.fromkeys(redactions):
        for clip in ({}, spec.clip) if spec.clip else ({},):
            yield StatePreparer(spec.model_copy(update={"redact": redact, "clip": clip}))
