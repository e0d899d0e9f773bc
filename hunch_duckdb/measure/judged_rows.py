"""Every judged batch of a source, in bounded memory."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import fields, replace
from functools import cached_property, partial
from typing import Any, TypeVar, overload

import numpy as np
import pyarrow as pa

from hunch_duckdb.pipeline.batch import JudgedBatch, JudgmentOutcome
from hunch_duckdb.pipeline.decisions import Decisions
from hunch_duckdb.pipeline.state import StatePreparer, States
from hunch_duckdb.sources.spill import LazyMapping, SpillFile
from hunch_duckdb.spec.project import Judgment

T = TypeVar("T", JudgedBatch, JudgmentOutcome, Decisions)
Inputs = Mapping[str, pa.Array]

_BYTES_IN_MEMORY = 2**26


class JudgedRows(Sequence[JudgedBatch]):
    """The first 64 MB stay as they are. Of later batches only the numbers are kept, in a temporary file.

    Their text is read from the source again, and their states are prepared again, if anything needs them.
    """

    def __init__(self, count: int, inputs: Callable[[int], Inputs], judge: Callable[[Inputs], JudgedBatch]):
        """`inputs` gives the columns of each of `count` batches, as often as it is asked."""
        self.inputs, self._spill = inputs, SpillFile()
        self._kept: list[JudgedBatch] = []
        self._spilled: list[Callable[..., JudgedBatch]] = []
        room = _BYTES_IN_MEMORY
        for index in range(count):
            batch = judge(inputs(index))
            if room > 0:
                self._kept.append(batch)
                room -= _bytes(batch)
            else:
                outcomes = {name: self._outcome(each) for name, each in batch.outcomes.items()}
                self._spilled.append(partial(_restored, self._numbers(batch, "inputs", "outcomes"), outcomes))

    def __len__(self) -> int:
        return len(self._kept) + len(self._spilled)

    @overload
    def __getitem__(self, index: int) -> JudgedBatch: ...
    @overload
    def __getitem__(self, index: slice) -> list[JudgedBatch]: ...
    def __getitem__(self, index: int | slice) -> JudgedBatch | list[JudgedBatch]:
        if isinstance(found := range(len(self))[index], range):
            return [self[each] for each in found]
        if found < len(self._kept):
            return self._kept[found]
        return self._spilled[found - len(self._kept)](self.inputs(found))

    def _numbers(self, whole: T, *left_out: str) -> Callable[..., T]:
        """Spills the arrays. What it returns makes the whole again, given the fields that were left out."""
        kind = type(whole)
        given = {each.name: getattr(whole, each.name) for each in fields(whole) if each.name not in left_out}
        loaders: dict[str, Callable[[], Any]] = {}
        for name, value in list(given.items()):
            if isinstance(value, np.ndarray):
                loaders[name] = self._spill.numbers(given.pop(name))
            elif isinstance(value, Decisions):
                loaders[name] = self._numbers(given.pop(name))
        return lambda **rest: kind(**given, **{name: load() for name, load in loaders.items()}, **rest)

    def _outcome(self, outcome: JudgmentOutcome) -> Callable[[], JudgmentOutcome]:
        decisions = {name: self._numbers(each) for name, each in outcome.decisions.items()}
        load = self._numbers(outcome, "decisions", "states")
        return lambda: load(decisions=LazyMapping(decisions))


def _restored(
    load: Callable[..., JudgedBatch], outcomes: Mapping[str, Callable[[], JudgmentOutcome]], inputs: Inputs
) -> JudgedBatch:
    # The states are prepared from a batch that lacks them, or the cycle would keep both in memory.
    bare = load(inputs=inputs, outcomes=LazyMapping(outcomes))

    def with_states(judgment: Judgment) -> JudgmentOutcome:
        outcome = bare.outcomes[judgment.name]
        if judgment.spec.union:
            return outcome
        columns = _PreparedColumns(bare, judgment)
        is_bare = isinstance(judgment.spec.state, str)
        return replace(outcome, states=States(judgment.spec.state_columns, columns, is_bare))

    loaders = {name: partial(with_states, bare.project.judgments[name]) for name in outcomes}
    return load(inputs=inputs, outcomes=LazyMapping(loaders))


class _PreparedColumns(Sequence[pa.Array]):
    def __init__(self, batch: JudgedBatch, judgment: Judgment) -> None:
        self._batch, self._judgment = batch, judgment

    @cached_property
    def _columns(self) -> Sequence[pa.Array]:
        batch, judgment = self._batch, self._judgment
        reached = batch.outcomes[judgment.name].reached
        cells = [batch.input(judgment, name).filter(reached) for name in judgment.spec.state_columns]
        return StatePreparer(judgment.spec)(cells).columns

    def __len__(self) -> int:
        return len(self._judgment.spec.state_columns)

    def __getitem__(self, index: int | slice) -> Any:
        return self._columns[index]


def _bytes(batch: JudgedBatch) -> int:
    def arrays() -> Iterator[Any]:
        yield from (batch.inputs[name] for name in batch.project.columns)
        for outcome in batch.outcomes.values():
            for decisions in outcome.decisions.values():
                yield from (each for each in vars(decisions).values() if isinstance(each, np.ndarray))

    return sum(each.nbytes for each in arrays())
