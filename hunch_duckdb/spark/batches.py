"""On the executors: the pipeline over a batch whose stored answers Spark has joined on. Nothing is asked.

A batch is the project's input columns, then one column of answers for each judgment looked up so far.
"""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hunch_duckdb.errors import StoreError
from hunch_duckdb.pipeline.missing import Collect
from hunch_duckdb.pipeline.pipeline import Pipeline
from hunch_duckdb.pipeline.resolver import Resolver
from hunch_duckdb.pipeline.run import OnError, Run
from hunch_duckdb.remote.request import PendingRequest
from hunch_duckdb.spark.broadcast import JobBroadcast, Worker
from hunch_duckdb.spec.questions import Question
from hunch_duckdb.sql.cast import cast_to_text
from hunch_duckdb.store.index import Index, Keys, Values
from hunch_duckdb.store.reader import AnswerShape

KEY_SCHEMA = "high bigint, low bigint"
REQUEST_SCHEMA = "state_high bigint, state_low bigint, state string, questions array<string>"

_NOT_THERE = (
    "it was not in the DataFrame when judge_frame ran, and evaluating the result never asks "
    "(cache or save an input that can change)"
)


class Step(NamedTuple):
    """One judgment's questions on one engine."""

    judgment: str
    escalation: str | None

    def resolver(self, pipeline: Pipeline) -> Resolver:
        return pipeline.resolver(pipeline.project.judgments[self.judgment], escalation=self.escalation)


class _Joined:
    """A batch, with the answers that came with it in the store's place."""

    def __init__(self, worker: Worker, columns: Sequence[pa.Array], on_error: OnError = "null") -> None:
        names = worker.project.columns
        self.inputs = {name: cast_to_text(pa.chunked_array([columns[n]])) for n, name in enumerate(names)}
        self.missing = Collect(_NOT_THERE)
        self.run = Run((), on_error, self.missing, lookup=self)
        self._answers: list[pa.Table] = []
        for column in columns[len(names) :]:
            found = pa.Table.from_struct_array(column.flatten())
            for row in found.filter(found["error"].is_valid()).to_pylist():
                self.run.failed[row["question"], (row["state_high"], row["state_low"])] = row["error"]
            self._answers.append(found.filter(found["error"].is_null()))

    def find(self, questions: Mapping[str, AnswerShape], keys: Keys) -> dict[str, Values]:
        index = Index({key: shape.reduced_width for key, shape in questions.items()})
        for answers in self._answers:
            index.add(_unpacked(answers, questions))
        return index.find(keys)


def _unpacked(answers: pa.Table, questions: Mapping[str, AnswerShape]) -> Iterator[tuple[str, Keys, Values]]:
    for question, shape in questions.items():
        if not len(rows := answers.filter(pc.equal(answers["question"], question))):
            continue
        values = pc.list_flatten(rows["probabilities"]).to_numpy()
        widths = pc.list_value_length(rows["probabilities"]).to_numpy()
        if (widths != shape.width).any() or not ((values >= 0) & (values <= 1)).all():
            raise StoreError(
                f"The store holds answers to the question {question} that are not its probabilities. "
                "It was left as it is. Remove the files that hold them, or restore the store."
            )
        keys = Keys(rows["state_high"].to_numpy(), rows["state_low"].to_numpy())
        yield question, keys, shape.reduce(values.reshape(-1, shape.width))


def state_keys(broadcast: JobBroadcast, name: str, columns: Sequence[pa.Array]) -> pa.Array:
    """The key of each row's state in one judgment, or NULL where the row does not reach it."""
    worker = broadcast.open()
    batch, judgment = _Joined(worker, columns), worker.project.judgments[name]
    upstream = worker.pipeline.judge(batch.inputs, batch.run, only=judgment.lineage[:-1])
    reached, _, states = worker.pipeline.prepare(judgment, upstream)
    keys = pa.StructArray.from_arrays([pa.array(half) for half in states.keys], ["high", "low"])
    return keys.take(pa.array(reached.cumsum() - 1, mask=~reached))


def lacking(
    broadcast: JobBroadcast, step: Step, batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    """What one step would have to ask, as rows of REQUEST_SCHEMA."""
    worker = broadcast.open()
    judgment = worker.project.judgments[step.judgment]
    for rows in batches:
        batch = _Joined(worker, rows.columns)
        worker.pipeline.judge(batch.inputs, batch.run, only=judgment.lineage)
        if requests := batch.missing.requests.get((judgment.name, step.escalation or judgment.spec.model)):
            high, low = np.array([pending.key for pending in requests], np.int64).T
            states = [json.dumps(pending.state, ensure_ascii=False) for pending in requests]
            questions = [list(pending.questions) for pending in requests]
            yield pa.record_batch(
                {"state_high": high, "state_low": low, "state": states, "questions": questions}
            )


def request_from(row: Mapping[str, Any], questions: Mapping[str, Question]) -> PendingRequest:
    """A row of REQUEST_SCHEMA, read back."""
    lacking = {key: question for key, question in questions.items() if key in row["questions"]}
    return PendingRequest(0, (row["state_high"], row["state_low"]), json.loads(row["state"]), lacking)


def answers(broadcast: JobBroadcast, on_error: OnError, columns: Sequence[pa.Array]) -> pa.Array:
    worker = broadcast.open()
    batch = _Joined(worker, columns, on_error)
    return worker.pipeline.judge(batch.inputs, batch.run).answers()
