"""`judge` and `ajudge`: one row at a time, with the same keys and store as SQL."""

import asyncio
import json
import os
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from hunch_duckdb.engines.registry import url_variables
from hunch_duckdb.errors import ArgumentError, SourceError
from hunch_duckdb.files import file_stamp
from hunch_duckdb.pipeline.loading import load
from hunch_duckdb.pipeline.missing import DryRun
from hunch_duckdb.pipeline.pipeline import Pipeline
from hunch_duckdb.process import PerProcess, between_forks
from hunch_duckdb.sources.values import cell_text
from hunch_duckdb.spec.loading import SpecInput, spec_files

_NOT_FIELDS = ("max_cost", "store", "on_error", "node", "shadow")
"""Extra fields are ignored, but a cap must not be."""

# An event loop's own pool has about as many threads as cores, which is too few rows at once.
_asking_threads = PerProcess(lambda: ThreadPoolExecutor(64, "hunch"))
# These are apart, so that a stored row never queues behind rows that are being asked.
_lookup_threads = PerProcess(lambda: ThreadPoolExecutor(4, "hunch-lookup"))


def judge(spec: SpecInput | Pipeline, row: Mapping[str, Any] | None = None, /, **fields: Any) -> Any:
    """Decide one row, given as a dict, as keywords, or both.

    Returns `{question: {"label", "p", "route", ...}}`, or None where a `where` excludes the row. A folder
    gives one of those for each judgment. Pass what `load` returns to set a cap or a store.
    """
    return _prepare(spec, row, fields)()


async def ajudge(spec: SpecInput | Pipeline, row: Mapping[str, Any] | None = None, /, **fields: Any) -> Any:
    """`judge`, without blocking the event loop. Once it is cancelled, it starts no request."""
    loop, dry_run, cancelled = asyncio.get_running_loop(), DryRun(), threading.Event()

    def look_up() -> tuple[Callable[..., Any], Any]:
        decide = _prepare(spec, row, fields)
        return decide, decide(on_missing=dry_run)

    decide, stored = await loop.run_in_executor(_lookup_threads.get(), look_up)
    if not dry_run.incomplete:
        return stored
    try:
        ask = partial(decide, cancelled=cancelled.is_set)
        return await loop.run_in_executor(_asking_threads.get(), ask)
    finally:
        cancelled.set()


def _prepare(
    spec: SpecInput | Pipeline, row: Mapping[str, Any] | None, fields: Mapping[str, Any]
) -> Callable[..., Any]:
    with between_forks:  # Loading imports modules, and a child must not inherit one half imported.
        pipeline = cached_pipeline(spec)
        return partial(_decide, pipeline, _as_batch(pipeline, row, fields))


def _decide(pipeline: Pipeline, batch: Mapping[str, pa.Array], **settings: Any) -> Any:
    # A service must not stop by surprise, so it has no default cap.
    run = pipeline.new_run(id=pipeline.id, default_cap=False, stops_on_ctrl_c=False, **settings)
    return pipeline.judge(batch, run).first_row()


def _as_batch(
    pipeline: Pipeline, row: Mapping[str, Any] | None, fields: Mapping[str, Any]
) -> dict[str, pa.Array]:
    names = pipeline.project.columns
    if misplaced := [name for name in _NOT_FIELDS if name in fields and name not in names]:
        raise ArgumentError(
            f"judge() has no `{misplaced[0]}` setting; nothing asked. For a cap or a store, pass it what "
            "load(spec, max_cost=..., store=...) returns."
        )
    if row is not None and (not hasattr(row, "keys") or hasattr(type(row), "columns")):
        raise SourceError(
            f"A row is a dict, not {type(row).__name__}; nothing asked. Pass {', '.join(names)}. "
            "For a whole table, use register() and SQL."
        )
    given = {**({} if row is None else row), **fields}
    if missing := [name for name in names if name not in given]:
        raise SourceError(
            f"{pipeline.project.name} needs {', '.join(missing)}; nothing asked. Pass {', '.join(names)}."
        )
    try:
        return {name: pa.array([cell_text(given[name])], pa.string()) for name in names}
    except UnicodeEncodeError as error:
        raise SourceError("The row holds half of a character (a lone surrogate); nothing asked.") from error


def cached_pipeline(spec: SpecInput | Pipeline, base: str | os.PathLike[str] = ".") -> Pipeline:
    """Loading takes far longer than a stored row, so it is repeated only when something changes."""
    if isinstance(spec, Pipeline):
        return spec
    try:
        if isinstance(spec, str | os.PathLike):
            stats = ((file, file.stat()) for file in spec_files(Path(base, spec).expanduser()))
            version: object = tuple((file, stat.st_mtime_ns, stat.st_size) for file, stat in stats)
            spec = os.fspath(spec)
        else:
            version = None
        text = json.dumps(spec, default=os.fspath)
    except (OSError, TypeError, ValueError):
        return load(spec, base)
    settings = map(os.environ.get, ("HUNCH_STORE", "HUNCH_SHARED_STORE", *url_variables()))
    circumstances = (version, os.getcwd(), *settings)  # noqa: PTH109
    pipeline = _load(text, os.fspath(base), circumstances)
    # Only a loaded spec can say which calibrations it reads, and they may have been written again.
    judgments = pipeline.project.judgments.values()
    stamps = [file_stamp(each.base / each.spec.calibration) for each in judgments if each.spec.calibration]
    return _load(text, os.fspath(base), (*circumstances, *stamps)) if stamps else pipeline


@lru_cache(maxsize=64)
def _load(spec_json: str, base: str, circumstances: object) -> Pipeline:
    return load(json.loads(spec_json), base)
