"""`local:minilm`: answers by how much a row resembles a question's words. See docs/minilm.md."""

import hashlib
from collections.abc import Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Self

from hunch_duckdb.engines.minilm.phrases import Reading, read
from hunch_duckdb.engines.protocol import LocalEngine, Probabilities
from hunch_duckdb.spec.prompt import Prompt

if TYPE_CHECKING:
    import pyarrow as pa

    from hunch_duckdb.engines.minilm.match import Matches

METHOD = 1
"""Raise this with any change to the phrases, matching or formulas, so that stored answers lapse."""


class MiniLM(LocalEngine):
    model = "local:minilm"
    weak_teacher = True

    def __init__(self) -> None:
        from hunch_duckdb.engines.encoder import Encoder
        from hunch_duckdb.engines.minilm.match import Target, match
        from hunch_duckdb.engines.minilm.scaling import Scaling

        self._encoder, self._scaling = Encoder(), Scaling()
        self._match = partial(match, self._encoder)
        self._target = lru_cache(maxsize=1024)(partial(Target.encode, self._encoder))

    @classmethod
    def open(cls, model: str, base: Path) -> Self:
        return cls()

    @property
    def identity(self) -> str:
        described = f"{METHOD}:{self._encoder.identity}:{self._scaling}"
        return f"{self.model}@{hashlib.sha256(described.encode()).hexdigest()[:32]}"

    def answer(self, states: "pa.Table", prompts: Sequence[Prompt]) -> list[Probabilities]:
        return list(map(self._scaling.probabilities, prompts, *self._matches(states, prompts)))

    def similarities(self, states: "pa.Table", prompts: Sequence[Prompt]) -> list[tuple[Reading, "Matches"]]:
        """For each prompt, how it was read, and how much each row resembles its yes side or each option."""
        readings, matches = self._matches(states, prompts)
        return [
            (
                reading,
                self._scaling.similarity(found, reading)
                if prompt.type != "noul"
                else self._scaling.yes_similarity(found, reading),
            )
            for prompt, reading, found in zip(prompts, readings, matches, strict=True)
        ]

    def _matches(
        self, states: "pa.Table", prompts: Sequence[Prompt]
    ) -> tuple[list[Reading], list["Matches"]]:
        readings = [read(prompt, states.column_names) for prompt in prompts]
        return readings, self._match(states, [self._target(reading) for reading in readings])
