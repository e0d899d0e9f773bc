"""Brings over the answers in a store of hunch-ai 0.3.

That store has no text, only a hash of each model, state and question. The same hash is made of what this
package would send, so an answer is found only for the very state and question that it was given to.
"""

import hashlib
import json
import sqlite3
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import permutations
from pathlib import Path

import numpy as np

from hunch_duckdb.datasets.dataset import Dataset
from hunch_duckdb.engines.chat import Chat
from hunch_duckdb.engines.plugin import Plugin
from hunch_duckdb.engines.registry import Engine
from hunch_duckdb.engines.systemone import Jev, read_answer
from hunch_duckdb.errors import EngineError, StoreError
from hunch_duckdb.measure.examples import ask_examples
from hunch_duckdb.pipeline.batch import JudgedBatch
from hunch_duckdb.pipeline.missing import OnMissing, Requests
from hunch_duckdb.pipeline.resolver import Resolver
from hunch_duckdb.pipeline.run import Run
from hunch_duckdb.pipeline.state import States
from hunch_duckdb.redaction.excerpt import safe_excerpt
from hunch_duckdb.spec.prompt import Prompt
from hunch_duckdb.store.journal import Answer, Entries
from hunch_duckdb.store.transfer import import_answers

_NOT_FOUND = "hunch-ai has no answer from this model to exactly this text and question"
_ROWS_NAMED = 10
_FIND = "select model, answer, cast(strftime('%s', created_at) as real) from answers where key = ?"
_dumps = json.JSONEncoder(ensure_ascii=False).encode


@dataclass
class LeftOut:
    """The rows of one judgment that lack an answer for one reason."""

    rows: int = 0
    questions: dict[str, None] = field(default_factory=dict)
    first_keys: list[str] = field(default_factory=list)


@dataclass
class CarriedOver:
    rows: int = 0
    new: int = 0
    left_out: defaultdict[tuple[str, str], LeftOut] = field(default_factory=lambda: defaultdict(LeftOut))
    """By judgment and reason."""
    from_chat: Counter[str] = field(default_factory=Counter)
    """By model, the answers to a prompt that hunch-ai laid out in its own way."""


def is_sqlite(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return file.read(16) == b"SQLite format 3\0"
    except OSError:
        return False


def import_hunch_ai(path: Path, datasets: Sequence[Dataset]) -> CarriedOver:
    """Nothing is asked, and no spend is recorded: that was hunch-ai's."""
    carried = CarriedOver()
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as theirs:
            theirs.execute(_FIND, [""])
            theirs.execute("begin")  # Otherwise each lookup would lock the file again.
            copying = _Copy(theirs, carried)
            for dataset in datasets:
                pipeline = dataset.pipeline
                for batch in dataset.batches():
                    judged = pipeline.judge(batch, Run((), "null", copying))
                    _note_left_out(judged, dataset.key, carried)
                    carried.rows += judged.size
                for judgment in pipeline.project.judgments.values():
                    if judgment.spec.examples:
                        ask_examples(pipeline, judgment, Run((), "null", copying))
    except sqlite3.Error as error:
        raise StoreError(
            f"{path} cannot be read as a store of hunch-ai: {error}. {carried.new:,} answers were imported. "
            f"If it is a copy, copy {path.name}-wal too, to a folder that can be written."
        ) from error
    return carried


class _Copy(OnMissing):
    incomplete = True
    """So a row is looked up even if an answer upstream is missing, and is free once that has been asked."""

    def __init__(self, theirs: sqlite3.Connection, carried: CarriedOver) -> None:
        self._theirs, self._carried = theirs, carried

    def handle(self, resolver: Resolver, states: States, requests: Requests, run: Run) -> bool:
        engine, store, answers = resolver.engine, resolver.store(), []
        start = f'{{"model": {_dumps(engine.model)}, "state": '
        ends = {key: _ends(each.prompt, engine) for key, each in resolver.questions.items()}
        versions = {key: store.writer.served_versions([key]) for key in ends}
        for request in requests:
            state = hashlib.sha256((start + _dumps(request.state)).encode())
            for key, question in request.questions.items():
                try:
                    model, answer, at = self._find(state, ends[key])
                    probabilities = read_answer(json.loads(answer), question.prompt)
                    # Only for Jev does hunch-ai record which version answered.
                    if isinstance(engine, Jev) and model not in versions[key]:
                        engine.served_version({"model": model}, versions[key])
                        versions[key].add(model)
                except LookupError:
                    run.failed[key, request.key] = _NOT_FOUND
                except EngineError:
                    run.failed[key, request.key] = f"another version of {engine.model} gave hunch-ai's answer"
                except (ValueError, TypeError):
                    run.failed[key, request.key] = "hunch-ai's answer is not a set of probabilities"
                else:
                    served = model if isinstance(engine, Jev) else None
                    answers.append(
                        Answer(key, *request.key, probabilities, engine.model, at or time.time(), served)
                    )
        if answers:
            self._carried.new += (new := import_answers(store, Entries(answers=answers).answer_table()))
            if isinstance(engine, Chat):
                self._carried.from_chat[engine.model] += new
        return bool(answers)

    def _find(self, state: "hashlib._Hash", ends: list[bytes]) -> tuple[str, str, float | None]:
        for position, end in enumerate(ends):
            key = state.copy()
            key.update(end)
            if found := self._theirs.execute(_FIND, [key.hexdigest()]).fetchone():
                ends.insert(0, ends.pop(position))  # The other rows were probably asked in the same way.
                return tuple(found)
        raise LookupError


def _ends(prompt: Prompt, engine: Engine) -> list[bytes]:
    """The JSON after the state. hunch-ai hashes a question's fields in the order that the spec had them."""
    adapter = (
        "logprobs-v1" if isinstance(engine, Chat) else engine.adapter if isinstance(engine, Plugin) else ""
    )
    last = f', "adapter": {_dumps(adapter)}}}' if adapter else "}"
    return [
        f', "question": {_dumps(dict(order))}{last}'.encode() for order in permutations(prompt.wire.items())
    ]


def _note_left_out(judged: JudgedBatch, key: str, carried: CarriedOver) -> None:
    for name, judgment in judged.project.judgments.items():
        outcome, rows = judged.outcomes[name], defaultdict[str, set[int]](set)
        if judgment.spec.union:
            continue
        for question, decisions in outcome.decisions.items():
            # A blocked row is counted upstream, where its answer is missing.
            for row in np.flatnonzero(decisions.unanswered & outcome.reached & ~outcome.blocked).tolist():
                reason = decisions.errors.get(row, _NOT_FOUND)
                rows[reason].add(row)
                carried.left_out[name, reason].questions[question] = None
        for reason, numbers in rows.items():
            left = carried.left_out[name, reason]
            left.rows += len(numbers)
            for row in sorted(numbers)[: _ROWS_NAMED - len(left.first_keys)]:
                left.first_keys.append(safe_excerpt(str(judged.inputs[key][row]), 60, judgment.spec.redact))
