"""A spec's questions in the form that is asked: a multi becomes one yes/no for each option."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from hunch_duckdb.spec.models import NONE_OPTION, QuestionSpec, TwoSidedAct
from hunch_duckdb.spec.prompt import Prompt, PromptType, as_text


@dataclass(frozen=True)
class Question:
    name: str
    prompt: Prompt
    labels: tuple[str, ...]
    """The prompt's labels; in a union, those of every branch."""
    act: tuple[float, ...] | None = None
    """The p needed to act, for each label."""
    gold: str | None = None
    escalate: str | None = None
    multi: str | None = None
    option: str | None = None
    below: float | None = None
    """`escalate` is asked when the first engine's own p is below this. If None, `act` decides."""
    together: bool = False
    agreement: float | None = None

    @property
    def type(self) -> PromptType:
        return self.prompt.type

    @property
    def flat_columns(self) -> dict[str, str]:
        """Each flat column's name, and the field of the answer that it holds."""
        columns = {self.name: "label", f"{self.name}_p": "p"}
        if self.type == "noul":
            columns[f"{self.name}_pyes"] = "p_yes"
        if self.act:
            columns[f"{self.name}_route"] = "route"
        if self.escalate:
            columns[f"{self.name}_by"] = "engine"
        return columns


def expand(name: str, question: QuestionSpec) -> Iterator[Question]:
    def ask(name: str, prompt: Prompt, multi: str | None = None, option: str | None = None) -> Question:
        act = question.act
        sides = (act.yes, act.no) if isinstance(act, TwoSidedAct) else (act or 0,) * len(prompt.labels)
        escalate = question.escalate.model_dump() if question.escalate else {}
        model, acts = escalate.pop("model", None), sides if act else None
        return Question(name, prompt, prompt.labels, acts, question.gold, model, multi, option, **escalate)

    options = question.criteria if isinstance(question.criteria, Mapping) else {}
    if question.type == "multi":
        for option, description in options.items():
            described = f"{option} ({as_text(description)})" if description else option
            instructions = f"{as_text(question.instructions)}\nDoes this apply: {described}?"
            yield ask(f"{name}__{option}", Prompt("noul", instructions), name, option)
    else:
        criteria = {**options, NONE_OPTION: question.none} if question.none else question.criteria
        yield ask(name, Prompt(question.type, question.instructions, criteria))


def multis_of(questions: Iterable[Question]) -> dict[str, tuple[Question, ...]]:
    grouped: dict[str, tuple[Question, ...]] = {}
    for question in questions:
        if question.multi:
            grouped[question.multi] = (*grouped.get(question.multi, ()), question)
    return grouped
