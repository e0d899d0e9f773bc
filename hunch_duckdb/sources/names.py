"""Matching a source's column names to the spec's."""

from collections.abc import Iterable, Sequence

from hunch_duckdb.errors import SourceError, suggest


def fold(name: str) -> str:
    return name.strip().casefold()


def find_column(name: str, columns: Sequence[str]) -> str:
    """A DataFrame's column of this name, or else the one that differs only in case."""
    exact = [column for column in columns if column == name]
    found = exact or [column for column in columns if column.casefold() == name.casefold()]
    if len(found) != 1:
        problem = f"{len(found)} columns named {name!r}. Rename the others."
        raise SourceError(
            f"The DataFrame has {problem if found else f'no column {name!r}. {suggest(name, columns)}'}"
        )
    return found[0]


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
