"""Store the answers that production has already paid for, under the keys that a spec will look for."""

import json
import re
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, cast
from urllib.parse import urlsplit

import pyarrow as pa

from hunch_duckdb.agents.assembly import engine_name
from hunch_duckdb.engines.registry import model_problem, open_engine
from hunch_duckdb.engines.remote import same_model
from hunch_duckdb.engines.systemone import SystemOneFormat, read_answer
from hunch_duckdb.errors import EngineError
from hunch_duckdb.pipeline.keys import question_key, state_keys
from hunch_duckdb.sources.file import BATCH_ROWS
from hunch_duckdb.sources.otel import DecideSpan, decide_spans
from hunch_duckdb.spec.prompt import Prompt
from hunch_duckdb.store.journal import Answer, Entries
from hunch_duckdb.store.store import Store
from hunch_duckdb.store.transfer import import_answers


class Imported(NamedTuple):
    spans: int
    """How many spans had content."""
    usable: int
    new: int
    notes: list[str]
    """What was left out, and why."""


class _UnusableError(Exception):
    """No spec would send this span's request. The text says why."""


def import_spans(store: Store, files: Sequence[Path]) -> Imported:
    """Every file is read before anything is stored. No spend is recorded: that was production's."""
    reader = _AnswerReader(store)
    rows, tables = reader.rows(files), []
    while batch := list(islice(rows, BATCH_ROWS)):
        tables.append(Entries(answers=batch).answer_table())
    new = import_answers(store, pa.concat_tables(tables)) if tables else 0
    notes = [f"{count:,} {what.replace('{s}', 's' * (count > 1))}" for what, count in reader.skipped.items()]
    return Imported(reader.spans, reader.usable, new, notes)


class _AnswerReader:
    def __init__(self, store: Store) -> None:
        self.skipped = Counter[str]()
        self.spans = self.usable = 0
        self._engines = cache(_engines)
        self._served = cache(lambda question: store.writer.served_versions([question]))

    def rows(self, files: Sequence[Path]) -> Iterator[Answer]:
        for span in decide_spans(files, self.skipped):
            self.spans += 1
            try:
                yield from self._rows_of(span)
            except _UnusableError as reason:
                self.skipped[f"decide span{{s}} skipped: {reason}"] += 1

    def _rows_of(self, span: DecideSpan) -> Iterator[Answer]:
        if not span.answers or not span.response_model:
            raise _UnusableError("the request failed")
        engines = self._engines(
            span.provider, span.request_model, span.response_model, span.server_address, span.server_port
        )
        shape, texts = _state(span)
        keys = state_keys([pa.array([text], pa.string()) for text in texts])
        high, low, served = int(keys.high[0]), int(keys.low[0]), span.response_model
        at = datetime.fromisoformat(span.time).timestamp() if span.time else time.time()
        for name, question in span.questions.items():
            try:
                prompt = Prompt(**question)
                probabilities = read_answer(span.answers.get(name), prompt)
            except (TypeError, ValueError):
                self.skipped["answer{s} skipped: missing, invalid, or to a question that no spec asks"] += 1
                continue
            self.usable += 1
            for engine in engines:
                question_hash = question_key(engine.identity, shape, prompt)
                if engine.other_version(served, self._served(question_hash)):
                    note = f"answer{{s}} stored only for {served}: {engine.model} has another version's"
                    self.skipped[note] += 1
                    continue
                self._served(question_hash).add(served)
                yield Answer(question_hash, high, low, probabilities, engine.model, at, served)


def _engines(
    provider: str, asked: str, served: str, host: str | None, port: int | None
) -> list[SystemOneFormat]:
    """The engines that would have got this reply: a spec may name the model as asked or as served."""
    names = dict.fromkeys([served, *([asked] if same_model(asked, served) else [])])
    models = [model for name in names if (model := engine_name(provider, name)) and not model_problem(model)]
    if not models:
        raise _UnusableError(f"{provider}:{served} is not a pinned decision model")
    try:
        engines = [cast(SystemOneFormat, open_engine(model, Path())) for model in models]
    except EngineError as error:
        raise _UnusableError(str(error)) from error
    if not engines[0].is_served_at(host, port):
        theirs, ours = f"{host}:{port}" if port else host, urlsplit(engines[0].endpoint.url).netloc
        raise _UnusableError(
            f"{theirs} answered, but hunch asks {ours}. Set {engines[0].url_variable} to that server."
        )
    return engines


def _state(span: DecideSpan) -> tuple[str | list[str], list[str]]:
    """The `state` of a spec that sends the same, and its columns' text."""
    try:
        state: Any = json.loads(span.state) if span.state_is_json else span.state
    except ValueError:
        raise _UnusableError("the state was cut short") from None
    texts = list(state.values()) if isinstance(state, dict) else [state]
    if not texts or not all(isinstance(text, str) for text in texts):
        raise _UnusableError("the state is a conversation or a nested structure, which a spec does not send")
    if any("\r" in text for text in texts):
        raise _UnusableError("the state has a carriage return, which a spec sends as a line feed")
    if any(re.search(r"<image \d+>", text) for text in texts):
        raise _UnusableError("the answer depends on an image")
    return list(state) if isinstance(state, dict) else "prompt", texts
