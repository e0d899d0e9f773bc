"""Removing a row's text from a server's error message, because reasons end up in tables, files and logs.

A server may escape, cut, reorder or respell what it quotes. So the row is not searched for as a whole:
each word of the message is dropped if it could have come from the row.
"""

import re
import unicodedata
from itertools import groupby

from hunch_duckdb.spec.prompt import State

_LONGEST_MESSAGE = 2000
_FRAGMENT = 8
"""A word that shares this many letters with the row is the row's, even if other text is joined to it."""
_PIECES = re.compile(
    r"""(?P<encoded>
        \\+(?:[uUx]\{?[0-9a-fA-F]{0,8}\}?|[0-7]{3}|[nrtbf])  # JSON, Python and C escapes
        | %(?:25)*[0-9a-fA-F]{2} | &(?:amp;)*\#?\w+;  # URL and HTML escapes
        | (?=[a-zA-Z+/]*[0-9]|[a-zA-Z+/]*[A-Z]{2})[a-zA-Z0-9+/]{16,}  # Base64 and hexadecimal
    ) | [a-zA-Z]+ | [0-9]+ | [^\x00-\x7f]+""",
    re.VERBOSE,
)
_COMMON_WORDS = re.compile(
    "a|an|and|are|at|be|by|can|cannot|content|context|error|exceeds|field|for|in|input|invalid|is|it|key|"
    "length|limit|long|mandatory|maximum|model|must|no|not|of|on|or|please|reasoning|request|state|text|that|"
    "the|this|to|token|tokens|too|value|was|with|you|your",
    re.IGNORECASE,
)
_MOST_COMMON_WORDS = 4
"""So few common words in a row say nothing about the row, and the message needs them."""


def without_quotes(message: str, state: State) -> str:
    """The message, with `[row text]` for each stretch that may quote the state."""
    message = message[:_LONGEST_MESSAGE]
    text = state if isinstance(state, str) else " ".join(state.values())
    letters, is_ascii = _letters(text), text.isascii()

    def is_quoted(piece: re.Match[str]) -> bool:
        if piece["encoded"]:
            return True
        if not piece[0].isascii():
            return not is_ascii
        word = piece[0].lower()
        return any(word[n : n + _FRAGMENT] in letters for n in range(max(1, len(word) - _FRAGMENT + 1)))

    kept, end = [], 0
    for quoted, group in groupby(_PIECES.finditer(message), is_quoted):
        run = list(group)
        common = len(run) <= _MOST_COMMON_WORDS and all(_COMMON_WORDS.fullmatch(each[0]) for each in run)
        if quoted and not common:
            kept += [message[end : run[0].start()], "[row text]"]
            end = run[-1].end()
    return "".join(kept) + message[end:]


def _letters(text: str) -> str:
    """Only the letters and digits, in lower case and without accents."""
    return re.sub("[^a-z0-9]+", "", unicodedata.normalize("NFKD", text).casefold())
