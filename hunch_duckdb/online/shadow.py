"""A shadow: a second spec that answers logged rows, so that comparing it later costs nothing."""

import math
from collections.abc import Callable
from functools import lru_cache

from hunch_duckdb.online.pipelines import cached_pipeline
from hunch_duckdb.pipeline.pipeline import Pipeline
from hunch_duckdb.remote.budget import process_budget
from hunch_duckdb.remote.daily_budget import DailyBudget
from hunch_duckdb.spec.loading import SpecInput

DEFAULT_DOLLARS_A_DAY = 1.0


def open_shadow(shadow: SpecInput | Pipeline, live: Pipeline, warn: Callable[[str], None]) -> Pipeline:
    """It always has a cap. Unless it comes loaded, it uses the live spec's store."""
    pipeline = cached_pipeline(shadow)
    if pipeline.budget is None or pipeline.budget.cap is None:
        pipeline = _capped(pipeline, shadow if isinstance(shadow, Pipeline) else live)
    judgments = pipeline.project.judgments.values()
    if any(pipeline.engine(each, model).remote for each in judgments for model in each.models):
        for budget in filter(None, (pipeline.budget, process_budget)):
            if budget.left < math.inf and (budget is process_budget or budget.shares_total_with(live.budget)):
                warn(
                    f"The shadow {pipeline.project.name} and the live spec both spend from "
                    f"{budget.description}, so the shadow can bring the live spec to its cap. Give each a "
                    "DailyBudget with a name of its own instead."
                )
    return pipeline


@lru_cache(maxsize=16)
def _capped(pipeline: Pipeline, with_store: Pipeline) -> Pipeline:
    return Pipeline(pipeline.project, with_store.store, DailyBudget(DEFAULT_DOLLARS_A_DAY, name="shadow"))
