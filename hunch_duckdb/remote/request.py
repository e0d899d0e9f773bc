"""The answers that one state lacks."""

from collections.abc import Container, Iterator
from dataclasses import dataclass, replace

from hunch_duckdb.spec.prompt import Prompt, State
from hunch_duckdb.spec.questions import Question
from hunch_duckdb.store.journal import StateKey


@dataclass(eq=False)
class PendingRequest:
    row: int
    """The first row of the batch that has this state."""
    key: StateKey
    state: State
    questions: dict[str, Question]
    """By question key."""

    @property
    def prompts(self) -> dict[str, Prompt]:
        return {question.name: question.prompt for question in self.questions.values()}

    def only(self, questions: Container[str]) -> "PendingRequest":
        return replace(self, questions={key: q for key, q in self.questions.items() if key in questions})

    def asking(self, prompt: Prompt) -> "PendingRequest":
        """One round of its only question."""
        return replace(self, questions={key: replace(q, prompt=prompt) for key, q in self.questions.items()})

    def split(self, most: int | None) -> Iterator["PendingRequest"]:
        """Into as few requests as the engine allows."""
        items = list(self.questions.items())
        for start in range(0, len(items), size := most or len(items)):
            yield replace(self, questions=dict(items[start : start + size]))
