"""Loaded specs, kept from one call to the next."""

import json
import os
from functools import lru_cache
from pathlib import Path
from weakref import WeakKeyDictionary

from hunch_duckdb.engines.registry import url_variables
from hunch_duckdb.files import file_stamp
from hunch_duckdb.pipeline.loading import load
from hunch_duckdb.pipeline.pipeline import Pipeline
from hunch_duckdb.spec.loading import SpecInput, spec_files

_nodes = WeakKeyDictionary[Pipeline, dict[str, Pipeline]]()


def only_node(pipeline: Pipeline, node: str) -> Pipeline:
    """One judgment and what it needs upstream, on the same store, cap and account in the ledger."""
    known = _nodes.setdefault(pipeline, {})
    if node not in known:
        narrowed = Pipeline(pipeline.project.only(node), pipeline.store, pipeline.budget)
        narrowed.id = pipeline.id
        known[node] = narrowed
    return known[node]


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
