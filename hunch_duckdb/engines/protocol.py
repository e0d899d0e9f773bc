"""What every engine says about itself. To add one, subclass `LocalEngine` or `RemoteEngine`.

Lint imports each engine that a spec names, so an engine's module should import nothing heavy up front.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self, TypeAlias

from hunch_duckdb.spec.checks import Findings
from hunch_duckdb.spec.project import Judgment
from hunch_duckdb.spec.prompt import Prompt

if TYPE_CHECKING:
    import numpy as np
    import pyarrow as pa
    from numpy.typing import NDArray

Probabilities: TypeAlias = "NDArray[np.float64]"
"""One row for each state and `Prompt.width` columns."""


class BaseEngine(ABC):
    model: str
    """As the spec writes it."""
    stored = True
    """False when computing an answer is quicker than looking it up."""
    trained = False
    """True for a student. It has learned from the user's rows, and does not read the question."""
    weak_teacher = False
    """True when a little gold teaches a student better than this engine's answers do."""
    max_options: int | None = None

    @classmethod
    @abstractmethod
    def open(cls, model: str, base: Path) -> Self:
        """Downloads and sends nothing. A path in the model's name is relative to `base`."""

    @property
    @abstractmethod
    def identity(self) -> str:
        """Changes whenever the answers could, because it is part of every key."""

    @classmethod
    def name_problem(cls, model: str) -> str | None:
        """Why this engine cannot answer under that name."""
        return None

    @classmethod
    def files(cls, model: str, base: Path) -> list[Path]:
        """The user's files that the engine is made from."""
        return []

    @classmethod
    def check(cls, model: str, judgment: Judgment) -> Findings:
        """For lint: why those files do not fit the judgment."""
        yield from ()


class LocalEngine(BaseEngine):
    """Answers in this process, for free."""

    remote: Literal[False] = False

    @abstractmethod
    def answer(self, states: "pa.Table", prompts: Sequence[Prompt]) -> list[Probabilities]:
        """Answer every prompt for every row of text columns. Called from several threads at once."""

    def learned_from(self, prompt: Prompt, state_hashes: "NDArray[np.int64]") -> "NDArray[np.bool_] | bool":
        """Which states, given by the high half of their keys, it was trained on for this question."""
        return False
