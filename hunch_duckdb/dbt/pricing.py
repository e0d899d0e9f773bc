"""Pricing dbt models: their compiled SQL runs as a dry run, into a database in memory."""

import threading
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
from duckdb import DuckDBPyConnection

from hunch_duckdb.dbt.functions import Function, functions_called
from hunch_duckdb.dbt.incremental import FROZEN
from hunch_duckdb.dbt.invocation import Invocation
from hunch_duckdb.dbt.manifest import Model
from hunch_duckdb.dbt.node import Node
from hunch_duckdb.dbt.settings import Settings
from hunch_duckdb.dbt.stand_ins import StandIns
from hunch_duckdb.engines.registry import engine_class
from hunch_duckdb.errors import HunchError
from hunch_duckdb.pipeline.batch import JudgedBatch
from hunch_duckdb.pipeline.keys import state_keys
from hunch_duckdb.pipeline.missing import CostEstimate, DryRun, require_affordable

FROZEN_ADVICE = (
    "its spec has on_change: freeze and has changed, so it needs --vars '{hunch_allow_change: true}'"
)


@dataclass
class ModelCost:
    model: Model
    estimates: dict[tuple[str, str], CostEstimate] = field(default_factory=dict)
    """By judgment and engine."""
    caveat: str | None = None
    """Why the real price may be higher, or the build may be refused."""


class Pricing(Invocation):
    """An invocation whose functions count the missing answers instead of fetching them."""

    def __init__(self, project_dir: Path, settings: Settings) -> None:
        invocation_id = uuid.uuid4().hex
        self.prefix = f"_hunch_{invocation_id}"
        super().__init__(invocation_id, "cost", project_dir, settings)
        self._dry_run = DryRun()
        self._seen: dict[str, set[int]] = {}
        self._counting = threading.Lock()

    @property
    def computed(self) -> int:
        """How many answers local engines have given."""
        return sum(run.tally.saved for _, run in self._runs)

    def price(self, cursor: DuckDBPyConnection, models: Sequence[Model]) -> list[ModelCost]:
        """`models` are the selected ones and their ancestors, parents first."""
        self.add_functions(cursor)
        self.add_macros(cursor, Node())
        with StandIns(cursor, models, self.functions, self.prefix) as stand_ins:
            self.stand_ins = stand_ins
            return self._price(cursor, stand_ins, models)

    def _price(
        self, cursor: DuckDBPyConnection, stand_ins: StandIns, models: Sequence[Model]
    ) -> list[ModelCost]:
        paying = stand_ins.paying
        incomplete: set[str] = set()  # The models that would hold answers which are not stored yet.
        prices, total = [], DryRun()
        for model in models:
            # Copies share what has been counted, so an answer that two models need is priced once.
            self._dry_run, self._seen = replace(total, estimates={}), {}
            try:
                stand_ins.build(model, self.sampling(cursor, Node()))
            except duckdb.Error as error:
                raise HunchError(f"{model.name} cannot be priced; nothing was sent. {error}") from error
            reads_incomplete = not incomplete.isdisjoint(model.parents)
            runs_hooks = model.selected and model.materialized != "seed"
            hooks_ask = runs_hooks and functions_called(model.hooks, self.functions)
            if hooks_ask or (model.id in paying and model.has_header):
                caveat = "hooks and SQL headers are not run, so it may need more"
                prices.append(ModelCost(model, self._dry_run.estimates, caveat))
            elif model.id in paying:
                caveats = [self._caveat(reads_incomplete), FROZEN_ADVICE if is_frozen(model) else None]
                said = "; ".join(filter(None, caveats))
                prices.append(ModelCost(model, self._dry_run.estimates, said or None))
            elif model.selected and model.sql is None:
                prices.append(ModelCost(model, caveat="a Python model cannot be priced"))
            if reads_incomplete or self._dry_run.incomplete:
                incomplete.add(model.id)
        return prices

    def _caveat(self, reads_incomplete: bool) -> str | None:
        if reads_incomplete:
            return "it reads answers that are not stored yet, so it may need more"
        waiting = {judgment for (judgment, _), estimate in self._dry_run.estimates.items() if estimate.to_ask}
        for function in self.functions.values():
            for name, judgment in function.project.judgments.items():
                remote = engine_class(judgment.spec.model).remote
                if name in waiting and remote and judgment.models[1:]:
                    return "escalations of answers that are not stored yet are not counted"
        return None

    def _call(
        self, function: Function, number: int, given: Sequence[pa.ChunkedArray], keep_distribution: bool
    ) -> JudgedBatch:
        """Counts each distinct row once, however often DuckDB evaluates the call."""
        judge, (_, run) = self._sql_functions[function.name].judge, self._runs[number]
        local_first = _mixes_local_and_paid(function)
        keys = state_keys([column.combine_chunks().cast(pa.string()).fill_null("") for column in given])
        with self._counting:
            seen = self._seen.setdefault(function.name, set())
            fresh = {key: row for row, key in enumerate(keys.high.tolist()) if key not in seen}
            seen.update(fresh)
            if fresh:
                rows = np.fromiter(fresh.values(), np.int64)
                self._dry_run.compute_local = local_first
                taken = [column.take(rows) for column in given]
                judged = judge(taken, replace(run, on_missing=self._dry_run), keep_distribution)
                if len(fresh) == len(keys.high):
                    return judged
        return judge(given, replace(run, on_missing=DryRun(local_first)), keep_distribution)

    def require_affordable(self, prices: Sequence[ModelCost]) -> None:
        require_affordable((each for price in prices for each in price.estimates.values()), self.budgets)


def is_frozen(model: Model) -> bool:
    return model.selected and FROZEN in (model.sql or "")


def _mixes_local_and_paid(function: Function) -> bool:
    """If so, the free engine's answers are computed, since they decide what the paid one is asked."""
    judgments = function.project.judgments.values()
    return len({engine_class(model).remote for each in judgments for model in each.models}) == 2
