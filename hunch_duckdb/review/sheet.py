"""What an exported sheet and its import agree on: the columns, and the reference that ends each row.

The reference holds all that the import needs, so a sheet can come back to any checkout. It tells nothing of
the model's answer, or of why the row was chosen.
"""

import re
from collections.abc import Iterable, Sequence
from hashlib import md5
from typing import NamedTuple

from hunch_duckdb.files import digest
from hunch_duckdb.review.queue import Item
from hunch_duckdb.review.votes import Vote
from hunch_duckdb.spec.project import Judgment
from hunch_duckdb.spec.questions import Question

REFERENCE = "hunch_ref"
NO_OPTIONS = "(none)"
DROPPING_CELLS = {"(ambiguous)": "ambiguous", "(needs context)": "needs_context"}
_REFERENCE = re.compile(
    r"([^:]+):(\d{1,12})\.(\d{1,12})\.(\d{1,12})\.(\d{1,12}):([0-9a-f]{16}):((?:[0-9a-f]{6})+)", re.I
)


class Stamp(NamedTuple):
    """How a sheet was drawn. It is the same on every row."""

    judgment: str
    audits: int
    rows: int
    source_rows: int
    sample_end: int


class Reference(NamedTuple):
    stamp: Stamp
    state_hash: str
    tags: Sequence[str]
    """One for each column of answers."""

    def __str__(self) -> str:
        judgment, *numbers = self.stamp
        return f"{judgment}:{'.'.join(map(str, numbers))}:{self.state_hash}:{''.join(self.tags)}"


def parse_reference(cell: str) -> Reference | None:
    if not (found := _REFERENCE.fullmatch(cell.strip())):
        return None
    stamp = Stamp(found[1], *map(int, found.group(2, 3, 4, 5)))
    return Reference(stamp, found[6].lower(), re.findall(".{6}", found[7].lower()))


class Column:
    """A column of answers: one question, or all the options of a multi."""

    def __init__(self, name: str, questions: Sequence[Question]) -> None:
        self.name, self.questions = name, questions
        self.is_multi = questions[0].multi is not None
        self.labels = (
            [each.option or "" for each in questions] if self.is_multi else list(questions[0].labels)
        )
        self._fingerprint = digest([(each.name, each.prompt.wire, each.labels) for each in questions])

    def votes(self, votes: Iterable[Vote]) -> list[Vote]:
        return [vote for vote in votes if any(vote.question == each.name for each in self.questions)]

    def tag(self, state_hash: str, votes: int) -> str:
        """Ties a cell to today's question. `votes` counts those whose disagreement it is asked to settle."""
        return digest([self._fingerprint, state_hash, votes], 6)


def columns_of(judgment: Judgment) -> list[Column]:
    names = dict.fromkeys(each.multi or each.name for each in judgment.questions.values())
    return [Column(name, judgment.multis.get(name) or [judgment.questions[name]]) for name in names]


def audits_in_order(items: Iterable[Item]) -> list[Item]:
    """The audits among the items, in the order of the draw, across all groups and questions."""
    audits = (item for item in items if item.kind == "audit")
    return sorted(audits, key=lambda item: md5(item.row_id.encode(), usedforsecurity=False).digest())


def loosely(text: str) -> str:
    return " ".join(re.split(r"[\s_-]+", text.casefold())).strip()
