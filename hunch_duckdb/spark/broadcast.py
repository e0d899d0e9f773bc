"""What travels to the executors: the checked spec and each student's files. Never a key."""

import os
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory

from pyspark import Broadcast, SparkContext

from hunch_duckdb.engines.registry import Engine, engine_class
from hunch_duckdb.errors import EngineError
from hunch_duckdb.pipeline.pipeline import Pipeline
from hunch_duckdb.spec.project import Project
from hunch_duckdb.store.store import Store


@dataclass(frozen=True)
class _PackedEngine:
    model: str
    description: str
    files: Mapping[str, bytes] = field(compare=False)


@dataclass(frozen=True)
class _Contents:
    project: Project
    engines: Mapping[tuple[str, Path], _PackedEngine]


@dataclass(frozen=True)
class JobBroadcast:
    id: str
    contents: "Broadcast[_Contents]" = field(compare=False)

    @classmethod
    def pack(cls, context: SparkContext, pipeline: Pipeline) -> "JobBroadcast":
        engines = {
            (model, judgment.base): _pack(pipeline.engine(judgment, model), judgment.base)
            for judgment in pipeline.project.judgments.values()
            for model in judgment.models
        }
        return cls(uuid.uuid4().hex, context.broadcast(_Contents(pipeline.project, engines)))

    def open(self) -> "Worker":
        return _worker(self)


class Worker:
    """A job as one of an executor's Python processes sees it."""

    def __init__(self, contents: _Contents) -> None:
        self.project = contents.project
        self._engines = {key: _unpack(packed) for key, packed in contents.engines.items()}
        self.pipeline = self.pipeline_on(None)

    def pipeline_on(self, store: Store | None) -> Pipeline:
        return Pipeline(self.project, store, engines=self._engines)


def _describe(engine: Engine) -> str:
    """What the driver and the executors must agree on, or keys, destination or spend would be wrong."""
    if not engine.remote:
        return engine.identity
    variable = engine.price_variable
    return f"at {engine.endpoint.url} with {variable} {os.environ.get(variable, '').strip() or 'unset'}"


def _pack(engine: Engine, base: Path) -> _PackedEngine:
    files = {file.name: file.read_bytes() for file in engine.files(engine.model, base)}
    return _PackedEngine(engine.model, _describe(engine), files)


# Spark reuses a Python process for many tasks, so these caches make loading happen once in each.
@lru_cache(maxsize=32)
def _worker(broadcast: JobBroadcast) -> Worker:
    return Worker(broadcast.contents.value)


@lru_cache(maxsize=32)
def _unpack(packed: _PackedEngine) -> Engine:
    with TemporaryDirectory() as folder:
        for name, data in packed.files.items():
            Path(folder, name).write_bytes(data)
        here = f"{packed.model.partition(':')[0]}:." if packed.files else packed.model
        engine = engine_class(here).open(here, Path(folder))
    engine.model = packed.model
    if (description := _describe(engine)) != packed.description:
        raise EngineError(
            f"{packed.model} is {packed.description} on the driver, but {description} on an executor. "
            "Give both the same settings and the same release of hunch-duckdb. Only API keys may differ."
        )
    return engine
