"""A batch's results, and the shapes that they are handed out in."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hunch_duckdb.pipeline.decisions import ROUTES, Codes, Decisions, Mask
from hunch_duckdb.pipeline.state import States
from hunch_duckdb.spec.project import BRANCH, AnswerColumn, Judgment, Project
from hunch_duckdb.spec.prompt import State
from hunch_duckdb.spec.questions import Question
from hunch_duckdb.store.index import Values

_NUMBERS = ("p", "p_yes", "score")
_TYPES = {np.dtype(each): pa.from_numpy_dtype(each) for each in (np.float64, np.int32, np.int64)}


@dataclass
class JudgmentOutcome:
    """One judgment over a batch."""

    reached: Mask
    """The rows that passed `where`, here and upstream."""
    blocked: Mask
    """The reached rows that cannot be asked, because an upstream answer that they need is missing."""
    decisions: dict[str, Decisions]
    states: States | None = None
    """What the model saw of the reached rows. A union has none of its own."""
    branch: Codes | None = None
    """For a union, the position of the branch that each row took."""


def answer_fields(question: Question, *, errors: bool) -> list[str]:
    optional = {"score": question.type == "score", "engine": question.escalate, "error": errors}
    return ["label", "p", "route", "p_yes", *(name for name, present in optional.items() if present)]


def answer_type(project: Project, *, errors: bool) -> pa.DataType:
    def answer(question: Question) -> pa.DataType:
        names = answer_fields(question, errors=errors)
        return pa.struct({name: pa.float64() if name in _NUMBERS else pa.string() for name in names})

    def of(judgment: Judgment) -> pa.DataType:
        answers = {name: answer(question) for name, question in judgment.questions.items()}
        return pa.struct(answers | ({BRANCH: pa.string()} if judgment.spec.union else {}))

    return project.shaped(of, pa.struct)


def probabilities_type(project: Project) -> pa.DataType:
    odds = pa.map_(pa.string(), pa.float64())
    return project.shaped(lambda judgment: pa.struct(dict.fromkeys(judgment.questions, odds)), pa.struct)


def _field_data(decisions: Decisions, name: str) -> Values | tuple[Codes, Sequence[str | None]]:
    """Numbers, or codes with the text of each."""
    if name == "p_yes" and decisions.question.type != "noul":
        return np.full(len(decisions.p), np.nan)
    if name in _NUMBERS:
        return decisions.p if name == "p" else decisions.value
    if name == "error":
        codes = np.zeros(len(decisions.p), np.int32)
        codes[list(decisions.errors)] = np.arange(1, len(decisions.errors) + 1)
        return codes, (None, *decisions.errors.values())
    return {
        "label": (decisions.label, decisions.question.labels),
        "route": (decisions.route, ROUTES),
        "engine": (decisions.engine, decisions.engines),
    }[name]


def _validity(present: Mask) -> pa.Buffer | None:
    is_whole = np.count_nonzero(present) == len(present)
    return None if is_whole else pa.py_buffer(np.packbits(present, bitorder="little"))


@lru_cache(maxsize=1024)
def _texts(texts: tuple[str | None, ...]) -> pa.Array:
    return pa.array(texts, pa.string())


def _array(values: Values | Codes, present: Mask) -> pa.Array:
    """Unlike `pa.array`, this does not import numpy.ma, which takes longer than a small query."""
    kind, data = _TYPES[values.dtype], pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(kind, len(values), [_validity(present), data])


def _struct(children: Mapping[str, pa.Array], present: Mask) -> pa.Array:
    if (validity := _validity(present)) is None:
        return pa.StructArray.from_arrays(list(children.values()), list(children))
    kind = pa.struct({name: child.type for name, child in children.items()})
    return pa.Array.from_buffers(kind, len(present), [validity], children=list(children.values()))


@dataclass
class JudgedBatch:
    project: Project
    inputs: Mapping[str, pa.Array]
    has_input: Mask
    """False where every input is NULL. Such a row is not asked."""
    with_error_field: bool
    outcomes: dict[str, JudgmentOutcome] = field(default_factory=dict)
    dictionary_encoded: bool = False
    """Whether labels are handed out dictionary-encoded, which is quicker for DuckDB to read."""

    @property
    def size(self) -> int:
        return len(self.has_input)

    def answers(self) -> pa.Array:
        """What the SQL function returns."""
        return self._per_project(self.answers_of)

    def answers_of(self, judgment: Judgment) -> pa.Array:
        outcome = self.outcomes[judgment.name]
        children = {name: self.answer_to(judgment, name) for name in outcome.decisions}
        if judgment.spec.union:
            children[BRANCH] = self.column(judgment.own_columns[BRANCH])
        return _struct(children, outcome.reached)

    def answer_to(self, judgment: Judgment, question: str) -> pa.Array:
        outcome = self.outcomes[judgment.name]
        names = answer_fields(outcome.decisions[question].question, errors=self.with_error_field)
        return _struct({each: self._field(outcome, question, each) for each in names}, outcome.reached)

    def probabilities(self) -> pa.Array:
        """For each question, a map from label to probability."""

        def of(judgment: Judgment) -> pa.Array:
            outcome = self.outcomes[judgment.name]
            return _struct({name: _as_map(each) for name, each in outcome.decisions.items()}, outcome.reached)

        return self._per_project(of)

    def uncalibrated(self, judgment: Judgment) -> "JudgedBatch":
        """This batch, with the judgment's decisions as its engines gave them."""
        outcome = self.outcomes[judgment.name]
        raw = replace(outcome, decisions={name: each.raw or each for name, each in outcome.decisions.items()})
        return replace(self, outcomes={**self.outcomes, judgment.name: raw})

    def first_row(self) -> Any:
        """`answers()[0]` as Python values, without the cost of building Arrow arrays for one row."""

        def of(judgment: Judgment) -> Any:
            outcome = self.outcomes[judgment.name]
            if not outcome.reached[0]:
                return None
            row: dict[str, Any] = {name: _first_answer(each) for name, each in outcome.decisions.items()}
            return row if outcome.branch is None else {**row, BRANCH: judgment.spec.union[outcome.branch[0]]}

        return self.project.shaped(of, dict)

    def input(self, judgment: Judgment, name: str) -> pa.Array:
        """A column as this judgment's state or rule reads it: an upstream answer, or the caller's."""
        answer = judgment.inherited_columns.get(name)
        column = self.inputs[name] if answer is None else self.column(answer)
        return column if column.type == pa.string() else column.cast(pa.string())

    def column(self, column: AnswerColumn) -> pa.Array:
        outcome = self.outcomes[column.judgment]
        if column.field == "branch":
            branches = pa.array(self.project.judgments[column.judgment].spec.union)
            return branches.take(pa.array(outcome.branch, mask=~outcome.reached))
        if column.field == "options":
            return _joined_options([outcome.decisions[question.name] for question in column.questions])
        if column.field == "stale":
            each = outcome.decisions[column.questions[0].name]
            stale = np.zeros(self.size, np.bool_) if each.stale is None else each.stale
            return pa.array(stale, mask=each.unanswered)
        return self._field(outcome, column.questions[0].name, column.field)

    def states(self, judgment: Judgment) -> pa.Array:
        """Each row's state as it was sent, redacted and clipped: a struct, or text for a bare state."""
        states, reached = self.outcomes[judgment.name].states, self.outcomes[judgment.name].reached
        assert states is not None, "a union's states are those of its branches"
        sent = states.columns[0] if states.bare else pa.StructArray.from_arrays(states.columns, states.names)
        return sent.take(pa.array(reached.cumsum() - 1, mask=~reached))

    def asker(self, judgment: Judgment, row: int) -> Judgment:
        """The judgment that asked about a row: itself, or for a union the branch that the row took."""
        branch = self.outcomes[judgment.name].branch
        return judgment if branch is None else self.asker(judgment.upstream[branch[row]], row)

    def state(self, judgment: Judgment, row: int) -> State:
        outcome = self.outcomes[self.asker(judgment, row).name]
        assert outcome.states is not None
        return outcome.states.sent([int(outcome.reached[:row].sum())])[0]

    def _per_project(self, of: Callable[[Judgment], pa.Array]) -> pa.Array:
        return self.project.shaped(of, lambda children: _struct(children, self.has_input))

    def _field(self, outcome: JudgmentOutcome, question: str, name: str) -> pa.Array:
        decisions = outcome.decisions[question]
        data = _field_data(decisions, name)
        if not isinstance(data, tuple):
            return _array(data, data == data)
        # A failed answer keeps its route, `review`, so that whoever reads that queue sees the row.
        present = outcome.reached if name in ("route", "error") else ~decisions.unanswered
        codes = _array(data[0], present)
        texts = pa.array(data[1], pa.string()) if name == "error" else _texts(tuple(data[1]))
        if self.dictionary_encoded:
            return pa.DictionaryArray.from_arrays(codes, texts, safe=False)
        return texts.take(codes)


def _first_answer(decisions: Decisions) -> dict[str, str | float | None]:
    answer = {}
    for name in answer_fields(decisions.question, errors=False):
        data = _field_data(decisions, name)
        value = data[1][data[0][0]] if isinstance(data, tuple) else float(data[0])
        answer[name] = value if value == value else None
    return answer


def _as_map(decisions: Decisions) -> pa.Array:
    assert decisions.distribution is not None
    answered, width = ~decisions.unanswered, len(decisions.question.labels)
    offsets = pa.array(np.concatenate([[0], answered.cumsum()]) * width, pa.int32())
    labels = pa.array(decisions.question.labels).take(np.tile(np.arange(width), answered.sum()))
    values = pa.array(decisions.distribution[answered].ravel())
    return pa.MapArray.from_arrays(offsets, labels, values, mask=pa.array(~answered))


def _joined_options(options: Sequence[Decisions]) -> pa.Array:
    """A multi's flat column: the options that apply, or NULL unless every one was answered."""
    labels = {each.question.option: pa.array(each.label, mask=each.unanswered) for each in options}
    parts = [pa.array([f"|{option}", ""]).take(codes) for option, codes in labels.items()]
    return pc.utf8_slice_codeunits(pc.binary_join_element_wise(*parts, ""), 1)
