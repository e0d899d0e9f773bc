"""Masks secrets, addresses and user names in text, before it is hashed or sent.

An Arrow kernel picks out the rows that may hold something. In those, every rule reads the same text, so the
order of rules cannot hide a match. Passes repeat until nothing changes, which makes the result idempotent.
"""

import hashlib
import re
from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc
import re2

from hunch_duckdb.errors import HunchError
from hunch_duckdb.process import ForkSafeLock
from hunch_duckdb.redaction.rules import (
    PLACEHOLDERS,
    REDACTED,
    SECRET,
    SETS,
    USER,
    Rule,
    compile_pattern,
    pattern_problem,
)

# Arrow compiles its pattern on every call, which costs about as much as looking at this many rows one by one.
_FEW_ROWS = 64
# One search is linear, but `a(.*z)?` reads to the end of the text for every `a`. So after this many matches
# in one text, a search looks only `_LOOKAHEAD` bytes or more past the match that it has.
_UNBOUNDED_SEARCHES = 256
_LOOKAHEAD = 4096
# A placeholder can make a new match beside it (`\b\d` eats a number digit by digit), so passes are limited.
_PASSES = 24
_LOOKBACK = 400
_QUOTE_THEN_BREAK = re.compile(rb"""["'][\s;|&),]""")

Span = tuple[int, int, bytes]
Groups = list[tuple[int, int]]
"""Where a match and each of its groups begin and end, or -1."""
Search = Callable[[bytes, int, int], Groups]


class Redactor:
    """Applies a spec's `redact` list: `secrets`, `emails`, `home` and regular expressions."""

    def __init__(self, rules: Sequence[str]) -> None:
        sets = [each for name, each in SETS.items() if name in rules]
        self._rules: list[Rule] = [rule for each in sets for rule in each.rules]
        clues = [each.clue for each in sets]
        for pattern in dict.fromkeys(rule for rule in rules if rule not in SETS):
            if problem := pattern_problem(pattern):
                raise HunchError(problem)
            self._rules.append(Rule(pattern, REDACTED))
            clues.append(pattern + r"\E" * _leaves_quote_open(pattern))
        self._clue = "|".join(f"(?:{clue})" for clue in clues)
        self._searches = [_searcher(rule.pattern) for rule in self._rules]
        self._which_match = re2.Set.SearchSet()
        for rule in self._rules:
            self._which_match.Add(rule.pattern)
        self._which_match.Compile()
        # Each search lets go of Python's lock, so two threads would spend their time handing it over.
        self._one_batch = ForkSafeLock()

    def __call__(self, texts: pa.Array) -> pa.Array:
        if not self._rules:
            return texts
        if len(texts) <= _FEW_ROWS:
            return self._redact_each(texts)
        suspect = pc.match_substring_regex(texts, self._clue)
        if not suspect.true_count:
            return texts
        distinct = texts.filter(suspect).dictionary_encode()
        with self._one_batch:
            redacted = self._redact_each(distinct.dictionary).take(distinct.indices)
        return pc.replace_with_mask(texts, suspect, redacted)

    def _redact_each(self, texts: pa.Array) -> pa.Array:
        before = texts.cast(pa.binary()).to_pylist()
        after = [self._redact(text) for text in before]
        return texts if after == before else pa.array(after, texts.type)

    def _redact(self, text: bytes) -> bytes:
        for _ in range(_PASSES):
            matching = self._which_match.Match(text)
            if not matching:
                return text
            spans: list[Span] = []
            for position in sorted(matching):
                spans += _spans(self._rules[position], self._searches[position], text)
            if not (spans and (spans := _outside_placeholders(spans, text))):
                return text
            text = _replace(spans, text)
        return REDACTED


def _searcher(pattern: str) -> Search:
    """RE2's own search. The wrapper that imitates `re` takes three times as long, and adds nothing here."""
    return partial(compile_pattern(pattern)._regexp.Match, re2._Anchor.UNANCHORED)


def _leaves_quote_open(pattern: str) -> bool:
    r"""Whether a `\Q` runs to the end, where it would swallow the bracket put around the pattern."""
    try:
        compile_pattern(f"(?:{pattern})")
    except re2.error:
        return True
    return False


def _spans(rule: Rule, search: Search, text: bytes) -> list[Span]:
    spans, position, searches, size, placeholder = [], 0, 0, len(text), rule.placeholder
    while position < size:
        searches += 1
        bounded = searches > _UNBOUNDED_SEARCHES
        groups = _search_nearby(search, text, position) if bounded else search(text, position, size)
        start, end = groups[0]
        if start < 0:
            break
        if placeholder != REDACTED:
            start, end = _last_group(groups)
        if placeholder == SECRET and text[start - 1] in b"\"'" and _follows_a_string(text, start):
            position = start
            continue
        position = end if end > position else position + 1
        if start == end or (masked := text[start:end]) == placeholder != USER:
            continue
        if rule.keep and rule.keep.fullmatch(masked):
            continue
        if placeholder == USER:
            spans.append((start, end, USER % hashlib.sha256(masked).hexdigest()[:4].encode()))
        else:
            spans.append((start, end, placeholder))
    return spans


def _last_group(groups: Groups) -> tuple[int, int]:
    """The group that ends last, or else the whole match."""
    last, latest = groups[0], -1
    for group in groups[1:]:
        if group[1] > latest:
            last, latest = group, group[1]
    return last


def _follows_a_string(text: bytes, start: int) -> bool:
    """In `grep "password=" app.log`, the quote before the seeming value closes a string."""
    if not _QUOTE_THEN_BREAK.match(text, max(start - 1, 0)):
        return False
    # Looking back only so far keeps the time linear.
    _, newline, line = text[max(start - _LOOKBACK, 0) : start - 1].rpartition(b"\n")
    parts = line.split(text[start - 1 : start])
    whole_line = bool(newline) or start <= _LOOKBACK
    return whole_line and len(parts) % 2 == 0 and parts[-2][-1:] in b" \t("


def _search_nearby(search: Search, text: bytes, position: int) -> Groups:
    reach = 2 * _LOOKAHEAD
    while True:
        groups = search(text, position, min(position + reach, len(text)))
        if position + reach >= len(text) or 0 <= groups[0][1] <= position + reach - _LOOKAHEAD:
            return groups
        reach *= 2


def _outside_placeholders(spans: list[Span], text: bytes) -> list[Span]:
    """Drops the spans that lie within placeholders, and widens those that would cut one in two."""
    if b"[" not in text or not (masked := [match.span() for match in PLACEHOLDERS.finditer(text)]):
        return spans

    def around(offset: int) -> tuple[int, int] | None:
        start, end = masked[bisect_right(masked, (offset, len(text))) - 1]
        return (start, end) if start <= offset < end else None

    kept = []
    for start, end, placeholder in spans:
        first, last = around(start), around(end - 1)
        if first is None or first != last:
            kept.append((first[0] if first else start, last[1] if last else end, placeholder))
    return kept


def _replace(spans: list[Span], text: bytes) -> bytes:
    """Overlapping spans become one, under the placeholder of the one that starts first."""
    pieces: list[bytes] = []
    done = 0
    for start, end, placeholder in sorted(spans, key=lambda span: (span[0], -span[1])):
        if start >= done:
            pieces += text[done:start], placeholder
        done = max(done, end)
    return b"".join([*pieces, text[done:]])
