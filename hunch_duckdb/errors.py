"""Every failure the library raises. A message says what happened, what was kept and what to do."""

from collections.abc import Iterable
from dataclasses import dataclass


class HunchError(Exception):
    pass


@dataclass(frozen=True)
class Problem:
    file: str
    line: int | None
    message: str

    def __str__(self) -> str:
        place = self.file if self.line is None else f"{self.file}:{self.line}"
        return f"{place}: {self.message}"


class SpecError(HunchError):
    """A spec is invalid. `problems` holds every problem found."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = tuple(sorted(dict.fromkeys(problems), key=lambda p: (p.file, p.line or 0)))
        super().__init__(self.problems)

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))


class ArgumentError(HunchError):
    """An argument or a setting is wrong."""


class SourceError(HunchError):
    """Rows cannot be read, or lack a column."""


class StoreError(HunchError):
    """The store cannot be read or written."""


class BudgetError(HunchError):
    """Asking would pass the cap."""


class EngineError(HunchError):
    """The engine cannot answer at all."""


class RowError(HunchError):
    """One row could not be answered."""


class StoppedError(HunchError):
    """Ctrl-C or a cancellation stopped the asking."""


def suggest(wrong: str, valid: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest valid one, or else a list of them."""
    from difflib import get_close_matches

    names = list(valid)
    by_folded = {name.casefold(): name for name in names}
    if close := get_close_matches(wrong.casefold(), by_folded, n=1):
        return f"Did you mean {by_folded[close[0]]!r}?"
    more = ", …" if len(names) > 20 else ""
    return f"Choose from: {', '.join(names[:20])}{more}." if names else "There are none to choose from."
