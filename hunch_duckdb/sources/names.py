"""Matching a source's column names to the spec's."""

from collections.abc import Iterable, Sequence

from hunch_duckdb.errors import SourceError


def fold(name: str) -> str:
    return name.strip().casefold()


class Spelling:
    """Gives each column one name across rows and files: the spec's, or else the first one seen."""

    def __init__(self, wanted: Sequence[str]) -> None:
        self._by_folded = {fold(name): name for name in reversed(wanted)}

    def of(self, names: Iterable[str], place: str) -> list[str]:
        spelled: dict[str, int] = {}
        for number, name in enumerate(names, 1):
            name = name.strip() or f"column_{number}"
            name = self._by_folded.setdefault(fold(name), name)
            if name in spelled:
                raise SourceError(
                    f"{place}: the column {name!r} is repeated (columns {spelled[name]} and {number}; case "
                    "and surrounding space do not count). Rename or remove one."
                )
            spelled[name] = number
        return list(spelled)
