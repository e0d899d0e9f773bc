"""A spec to a pipeline."""

import os

from hunch_duckdb.pipeline.checks import load_project
from hunch_duckdb.pipeline.pipeline import Pipeline
from hunch_duckdb.remote.budget import Budget
from hunch_duckdb.spec.loading import SpecInput
from hunch_duckdb.spec.project import Project
from hunch_duckdb.store.location import find_store, relative_to
from hunch_duckdb.store.shared import open_store

PathInput = str | os.PathLike[str]


def load(
    spec: SpecInput | Pipeline,
    base: PathInput = ".",
    *,
    max_cost: float | Budget | None = None,
    store: PathInput | None = None,
) -> Pipeline:
    """Read and check a spec: a file, a folder, a dict or a list of dicts. Nothing is asked.

    `base` is what a relative path, and the paths inside a dict, are relative to. `max_cost` is dollars, or a
    Budget to share. `store` is the store's file. Given what `load` returned, it changes only what is passed.
    """
    budget = max_cost if max_cost is None or isinstance(max_cost, Budget) else Budget(max_cost)
    if isinstance(spec, Pipeline):
        if budget is None and store is None:
            return spec
        return pipeline_for(spec.project, budget or spec.budget, store or spec.store.path)
    return pipeline_for(load_project(spec, base), budget, store)


def pipeline_for(project: Project, budget: Budget | None, store: PathInput | None = None) -> Pipeline:
    store = store or relative_to(project.base, project.target.store)
    shared = relative_to(project.base, project.target.shared_store)
    return Pipeline(project, open_store(find_store(project.base, store), shared), budget)


def columns(project: SpecInput | Pipeline) -> list[str]:
    """The SQL function's arguments: state columns in order, then where-columns as written."""
    return list(load(project).project.columns)
