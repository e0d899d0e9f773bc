"""What there is to learn from: each distinct state, with its verdict, gold or stored answer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from hunch_duckdb.datasets.dataset import Dataset
from hunch_duckdb.engines.registry import engine_class
from hunch_duckdb.measure.evaluation import resolve_gold
from hunch_duckdb.pipeline.batch import JudgedBatch
from hunch_duckdb.pipeline.decisions import Decisions, Mask
from hunch_duckdb.pipeline.missing import OnMissing, Requests
from hunch_duckdb.pipeline.resolver import Resolver
from hunch_duckdb.pipeline.run import Run
from hunch_duckdb.pipeline.state import States
from hunch_duckdb.spec.project import Judgment
from hunch_duckdb.spec.questions import Question
from hunch_duckdb.store.index import Keys, concatenate

Positions = NDArray[np.intp]
Numbers = NDArray[np.float64]

NO_LABEL = -1
NO_ROWS: Positions = np.empty(0, np.intp)
_NO_GOLD = pa.table(dict.fromkeys(("label", "origin"), pa.array([], pa.string())))
_GOLD_BEATS_WEAK_TEACHER = 30


class Trust(IntEnum):
    NONE = 0
    ANSWER = 1
    GOLD = 2
    REVIEW = 3


@dataclass(frozen=True)
class Targets:
    """One question's label for each state, as a position among its labels, and where that came from."""

    question: Question
    label: Positions
    trust: Positions
    teacher: Positions
    teacher_p: NDArray[np.float64]
    unused_answers: int
    """A weak teacher's answers that were passed over, because there is enough gold to do better."""

    def only(self, rows: Mask) -> "Targets":
        kept = (self.label[rows], self.trust[rows], self.teacher[rows], self.teacher_p[rows])
        return Targets(self.question, *kept, self.unused_answers)

    def follow_teacher(self) -> None:
        """Make the teacher's answers the only labels."""
        self.label[:] = self.teacher
        self.trust[:] = np.where(self.teacher == NO_LABEL, Trust.NONE, Trust.ANSWER)


@dataclass(frozen=True)
class TrainingSet:
    """Distinct states in the order of their hashes: a shuffle that is the same each time."""

    states: pa.Table
    keys: Keys
    copies: Positions
    """How many rows of the source have each state."""
    by_question: Mapping[str, Targets]
    source_rows: int
    blocked: int
    """The source's other rows, which wait for an upstream answer."""

    def __len__(self) -> int:
        return len(self.copies)

    def only(self, rows: Mask) -> "TrainingSet":
        kept = {name: targets.only(rows) for name, targets in self.by_question.items()}
        states, keys = self.states.filter(rows), self.keys.take(rows)
        return replace(self, states=states, keys=keys, copies=self.copies[rows], by_question=kept)

    def trust(self) -> Positions:
        """For each state, the highest among its labels."""
        highest: Positions = np.maximum.reduce([targets.trust for targets in self.by_question.values()])
        return highest

    def teacher(self, rows: Positions | slice = slice(None)) -> Positions:
        """The teacher's labels, with a row for each question and a column for each state."""
        return np.array([targets.teacher[rows] for targets in self.by_question.values()])


class _LeaveMissing(OnMissing):
    def handle(self, resolver: Resolver, states: States, requests: Requests, run: Run) -> bool:
        return False


def build_training_set(
    dataset: Dataset, judgment: Judgment, *, imitate: bool, with_gold: bool = True
) -> TrainingSet:
    """Every state, with or without a label. Nothing is asked. `imitate` keeps a weak teacher's answers."""
    run = dataset.pipeline.new_run(on_missing=_LeaveMissing(), on_error="null")
    batches = [dataset.pipeline.judge(batch, run) for batch in dataset.batches()]
    outcomes = [batch.outcomes[judgment.name] for batch in batches]
    reached = np.concatenate([outcome.reached for outcome in outcomes])
    asked = reached & ~np.concatenate([outcome.blocked for outcome in outcomes])
    prepared = [outcome.states for outcome in outcomes if outcome.states is not None]
    keys = concatenate(each.keys for each in prepared).take(asked[reached])
    _, first, state_of, copies = np.unique(
        keys.low, return_index=True, return_inverse=True, return_counts=True
    )
    states = pa.concat_tables(each.table for each in prepared).take(np.flatnonzero(asked[reached])[first])

    gold = resolve_gold(judgment, batches) if with_gold else {}
    by_question = {
        name: _targets(
            question,
            gold[name].filter(asked) if gold else _NO_GOLD,
            _answers(judgment, question, batches)[asked],
            state_of,
            imitate,
        )
        for name, question in judgment.questions.items()
    }
    blocked = int(reached.sum()) - len(state_of)
    return TrainingSet(states, keys.take(first), copies, by_question, len(state_of), blocked)


def _answers(judgment: Judgment, question: Question, batches: Sequence[JudgedBatch]) -> NDArray[np.float64]:
    """For each row: the stored label, its p, and whether a weak teacher gave it."""

    def of(decisions: Decisions) -> NDArray[np.float64]:
        engines = [engine_class(model) for model in decisions.engines]
        trained, weak = np.array([(each.trained, each.weak_teacher) for each in engines])[decisions.engine].T
        label = np.where(decisions.unanswered | trained, NO_LABEL, decisions.label)
        return np.column_stack([label, decisions.p, weak])

    return np.vstack([of(batch.outcomes[judgment.name].decisions[question.name]) for batch in batches])


def _targets(
    question: Question, gold: pa.Table, answers: NDArray[np.float64], state_of: Positions, imitate: bool
) -> Targets:
    size = int(state_of.max(initial=-1)) + 1
    by_state = np.empty((size, 3))
    by_state[state_of] = answers
    teacher, weak = by_state[:, 0].astype(np.intp), by_state[:, 2].astype(np.bool_)
    label, trust = np.full(size, NO_LABEL), np.full(size, Trust.NONE, np.intp)
    origin, written = np.asarray(gold["origin"]), np.asarray(gold["label"])
    positions = {name.casefold(): position for position, name in enumerate(question.labels)}
    for source, level in (("source", Trust.GOLD), ("review", Trust.REVIEW)):
        votes: dict[int, list[int]] = {}
        for row in np.flatnonzero(origin == source):
            # A row that was routed to the wrong branch has gold that this question cannot give.
            cell = written[row].casefold()
            accepted = [cell] if cell in positions else cell.split("|")
            known = [positions[each] for each in accepted if each in positions]
            state = state_of[row]
            votes.setdefault(state, []).extend([teacher[state]] if teacher[state] in known else known[:1])
        for state, cast in votes.items():
            if cast:
                label[state], trust[state] = np.bincount(cast).argmax(), level

    dropped = np.zeros(size, np.bool_)
    dropped[state_of[np.flatnonzero(origin == "dropped")]] = True
    dropped &= trust < Trust.REVIEW
    label[dropped], trust[dropped] = NO_LABEL, Trust.NONE
    answered = (trust == Trust.NONE) & (teacher != NO_LABEL) & ~dropped
    known_labels = label[trust > Trust.NONE]
    enough = (
        len(known_labels) >= max(_GOLD_BEATS_WEAK_TEACHER, len(question.labels)) and np.ptp(known_labels) > 0
    )
    unused = answered & weak & (enough and not imitate)
    answered &= ~unused
    label[answered], trust[answered] = teacher[answered], Trust.ANSWER
    return Targets(question, label, trust, teacher, by_state[:, 1], int(unused.sum()))
