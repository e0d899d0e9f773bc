"""`local:<repository or folder>`: Flan-T5, a model that follows instructions. See docs/local-model.md."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Self

from hunch_duckdb.engines.flan_t5 import wording
from hunch_duckdb.engines.flan_t5.checkpoint import ENTAILMENT, Checkpoint
from hunch_duckdb.engines.minilm import MiniLM
from hunch_duckdb.engines.protocol import LocalEngine, Probabilities
from hunch_duckdb.errors import EngineError
from hunch_duckdb.files import digest
from hunch_duckdb.spec.checks import Findings
from hunch_duckdb.spec.models import DEFAULT_MODEL
from hunch_duckdb.spec.project import Judgment
from hunch_duckdb.spec.prompt import Prompt

if TYPE_CHECKING:
    import pyarrow as pa

    from hunch_duckdb.engines.encoder import Vectors

METHOD = 1
"""Raise this with any change to the wording, the windows or the formulas, so that stored answers lapse."""
_LONGEST_QUESTION = 4000
"""In characters, with its options. The model's time and memory grow with the square of its input."""


class FlanT5(LocalEngine):
    weak_teacher = True

    def __init__(self, model: str, checkpoint: Checkpoint) -> None:
        from hunch_duckdb.engines.flan_t5.evidence import Models
        from hunch_duckdb.engines.flan_t5.scaling import Scaling

        deberta, minilm = Checkpoint.find(ENTAILMENT, Path()), MiniLM()
        self.model, self.checkpoint = model, checkpoint
        self.models, self._scaling = Models(checkpoint, deberta, minilm), Scaling()
        self.features_identity = digest([METHOD, checkpoint.identity, minilm.identity], 32)
        """Changes whenever the hidden states could."""
        self._identity = digest([self.features_identity, deberta.identity, repr(self._scaling)], 32)

    @classmethod
    def open(cls, model: str, base: Path) -> Self:
        return cls(model, _checkpoint(model, base))

    @classmethod
    def files(cls, model: str, base: Path) -> list[Path]:
        return _checkpoint(model, base).local_files

    @classmethod
    def check(cls, model: str, judgment: Judgment) -> Findings:
        try:
            _checkpoint(model, judgment.base)
        except EngineError as error:
            yield judgment.place_of(model), str(error)
        for question in judgment.questions_for(model):
            longest = sorted(wording.options(question.prompt), key=len, reverse=True)
            if (size := len(wording.question(question.prompt, longest))) > _LONGEST_QUESTION:
                fix = "Shorten it, or use another engine."
                problem = (
                    f"has {size:,} characters with its options, and {model} reads {_LONGEST_QUESTION:,}."
                )
                yield ("questions", question.multi or question.name), f"{problem} {fix}"

    @property
    def identity(self) -> str:
        return f"flan-t5@{self._identity}"

    def answer(self, states: "pa.Table", prompts: Sequence[Prompt]) -> list[Probabilities]:
        return list(map(self._scaling.probabilities, prompts, self.models.evidence(states, prompts)))

    def hidden_states(self, states: "pa.Table", prompts: Sequence[Prompt]) -> "Iterator[Vectors]":
        """For each prompt, the decoder's last state for each row. It has seen the question."""
        return self.models.hidden_states(states, prompts)


def _checkpoint(model: str, base: Path) -> Checkpoint:
    checkpoint = Checkpoint.find(model.partition(":")[2], base)
    if checkpoint.name == ENTAILMENT:
        raise EngineError(
            f"{ENTAILMENT} only assists a Flan-T5 model. Use {DEFAULT_MODEL}, which includes it."
        )
    return checkpoint
