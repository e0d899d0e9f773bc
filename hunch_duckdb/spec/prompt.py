"""A question as an engine receives it: no name, thresholds or gold."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

PromptType = Literal["noul", "choice", "score"]
State = str | dict[str, str]
"""What an engine sees of a row: one column's text, or several by name."""


def as_text(value: Any) -> str:
    """Instructions or a description as one string, for engines that take no structure."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


@dataclass(frozen=True)
class Prompt:
    type: PromptType
    instructions: Any
    criteria: Mapping[str, Any] | Sequence[Any] | None = None

    @cached_property
    def wire(self) -> dict[str, Any]:
        """The System One form, which is also what an answer's key covers."""
        sent = {"type": self.type, "instructions": self.instructions}
        return {**sent, "criteria": self.criteria} if self.criteria else sent

    @cached_property
    def size(self) -> int:
        """Characters on the wire."""
        return len(as_text(self.wire))

    @cached_property
    def labels(self) -> tuple[str, ...]:
        if self.type == "noul":
            return ("yes", "no")
        if self.type == "choice":
            return tuple(self.criteria or ())
        return tuple(f"{level}:{as_text(text)}" for level, text in enumerate(self.criteria or ()))

    @cached_property
    def descriptions(self) -> tuple[Any, ...]:
        """What the spec says about each label, or None."""
        if self.type == "score":
            return tuple(self.criteria or ())
        described = self.criteria if isinstance(self.criteria, Mapping) else {}
        return tuple(map(described.get, ("true", "false") if self.type == "noul" else self.labels))

    @property
    def width(self) -> int:
        """How many probabilities make an answer: P(yes) alone, or one for each label."""
        return 1 if self.type == "noul" else len(self.labels)
