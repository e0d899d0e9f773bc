"""`hunch fill`: gets the answers that a coming build needs, and publishes them for plain SQL to read."""

import hashlib
import logging
import uuid
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import duckdb
import pyarrow as pa
from duckdb import DuckDBPyConnection
from filelock import FileLock

from hunch_duckdb.dbt.compiling import Compiled
from hunch_duckdb.dbt.functions import Function, departure_of, functions_called
from hunch_duckdb.dbt.invocation import Invocation
from hunch_duckdb.dbt.manifest import Model, SpecTest
from hunch_duckdb.dbt.node import Node
from hunch_duckdb.dbt.pricing import FROZEN_ADVICE, Pricing, is_frozen
from hunch_duckdb.dbt.published import Published, describe
from hunch_duckdb.dbt.spec_tests import PUBLISHED_RELATION, SpecTests, find_tested
from hunch_duckdb.dbt.staleness import holds_todays_answers
from hunch_duckdb.dbt.stand_ins import StandIns
from hunch_duckdb.errors import HunchError
from hunch_duckdb.pipeline.batch import JudgedBatch
from hunch_duckdb.remote.budget import Budget, EnvironmentBudget, budgets_for
from hunch_duckdb.spec.quoting import identifier

log = logging.getLogger("hunch")


def fill(compiled: Compiled, cursor: DuckDBPyConnection, max_cost: float | None = None) -> dict[str, int]:
    """Estimate, check the cap, and only then pay. Gives how many rows are published for each function."""
    if frozen := next((each for each in compiled.models if is_frozen(each)), None):
        raise HunchError(f"{frozen.name}: {FROZEN_ADVICE}; nothing asked.")
    pricing = Pricing(compiled.profile.project_dir, compiled.settings)
    if max_cost is not None:
        pricing.budgets = budgets_for(Budget(max_cost, name="--max-cost"), total=EnvironmentBudget())
    prices = pricing.price(cursor, compiled.models)
    for model, (column, kind) in pricing.stand_ins.outgrown.items():
        _require_room(model, column, kind, compiled.full_refresh)
    published = Published(compiled.profile, cursor)
    for model in pricing.stand_ins.growing:
        for name in functions_called(model.sql or "", pricing.functions):
            _refuse_to_mix(model, pricing.functions[name], published.read(name).get("fingerprint", ""))
    pricing.require_affordable(prices)
    return _Filling(compiled, pricing.budgets).fill(cursor, published)


def _require_room(model: Model, column: str, kind: str, full_refresh: bool) -> None:
    """DuckDB would silently drop a new question when it casts the answers to the column's old type."""
    refreshes = model.materialized == "incremental" and model.config.get("full_refresh") is not False
    if model.config.get("on_schema_change") == "sync_all_columns" or (refreshes and full_refresh):
        return
    advice = "Fill and build it with --full-refresh, or run" if refreshes else "Run"
    raise HunchError(
        f"{model.name}.{column} has no room for today's questions; nothing asked. {advice} this first: "
        f"alter table {model.relation} alter {identifier(column)} type {kind}"
    )


def _refuse_to_mix(model: Model, function: Function, last_fingerprint: str) -> None:
    """Rows from a sample or a substituted engine never share a table with rows judged otherwise."""
    if departure_of(last_fingerprint) != departure_of(function.fingerprint):
        fix = (
            "drop the snapshot" if model.materialized == "snapshot" else "fill and build with --full-refresh"
        )
        raise HunchError(
            f"{model.name} holds rows from before the target's `model` or `sample` for {function.name} "
            f"changed, and new rows would be mixed with them; nothing asked. "
            f"Build this target in a schema of its own, or {fix}."
        )


class _Filling(Invocation):
    """An invocation that builds its models in memory, and keeps what each function was given and returned."""

    def __init__(self, compiled: Compiled, budgets: tuple[Budget, ...]) -> None:
        invocation_id = uuid.uuid4().hex
        self.prefix = f"_hunch_{invocation_id}"
        super().__init__(invocation_id, "build", compiled.profile.project_dir, compiled.settings)
        self._compiled, self.budgets = compiled, budgets
        self._batches: defaultdict[str, list[pa.Table]] = defaultdict(list)
        self._error: HunchError | None = None

    def fill(self, cursor: DuckDBPyConnection, published: Published) -> dict[str, int]:
        """Gives how many rows are now published for each function."""
        models, tests = self._compiled.models, self._compiled.tests
        # Before the slow part, so that a spec which is edited meanwhile counts as changed.
        about = {name: describe(f, self._settings) | published.watch(f) for name, f in self.functions.items()}
        self.add_functions(cursor)
        try:
            with StandIns(
                cursor, models, self.functions, self.prefix, (t.tested for t in tests)
            ) as stand_ins:
                views = "\n".join(each.sql or "" for each in models if each.materialized == "view")
                for model in models:
                    node = Node(model.id, model.name, code=views)
                    with self._working_on(cursor, node, model.id in stand_ins.paying) as sampling:
                        stand_ins.build(model, sampling)
                with FileLock(published.folder / ".lock"):
                    for test in tests:
                        with self._working_on(cursor, Node(test.id, test.name), True):
                            self._publish_test(published, stand_ins, test)
                    published.write("whole-models", self._compiled.whole_models)
                    counts = {name: self._publish(cursor, published, name, about[name]) for name in about}
        except BaseException:
            self.finish()
            raise
        self.finish(must_push=True)
        return counts

    @contextmanager
    def _working_on(
        self, cursor: DuckDBPyConnection, node: Node, is_charged: bool
    ) -> Iterator[DuckDBPyConnection]:
        """Charges the node, and gives the cursor that keeps it within the target's sample."""
        self.add_macros(cursor, node := node if is_charged else Node())
        try:
            yield self.sampling(cursor, node)
        except duckdb.Error as error:
            if self._error:  # DuckDB has wrapped it in its own words and a traceback.
                raise self._error from None
            raise HunchError(f"{node.name} cannot be filled. Any answers are saved. {error}") from error

    def _publish(
        self, cursor: DuckDBPyConnection, published: Published, name: str, about: dict[str, Any]
    ) -> int:
        rows = f"select 0::uhugeint as key, null::{about['type']} as value where false"
        if batches := self._batches.pop(name, None):
            cursor.register(table := f"{self.prefix}_{name}", pa.concat_tables(batches))
            rows = (
                f"select {published.key(batches[0].column_names[:-1])} as key, value from {identifier(table)}"
            )
        return published.write_rows(name, about, rows, keep_others=not self._compiled.is_everything)

    def _publish_test(self, published: Published, stand_ins: StandIns, test: SpecTest) -> None:
        function, judgments = find_tested(self.functions, test.judgment)
        self._used = True  # Its examples may be paid for.
        about = published.watch(function, reviews=True)
        tests = SpecTests(function, judgments, self.prefix, published=True)
        plan = tests.plan(PUBLISHED_RELATION, test.answers, self._runs[-1][1])
        model: Model | None = next((each for each in self._compiled.models if each.id == test.tested), None)
        relation = stand_ins.redirected(
            (model.relation or f"(\n{model.sql}\n)") if model else test.source or ""
        )
        if not (columns := stand_ins.columns(f"from {relation}")):
            log.warning("%s is not published, because its model cannot be read until it is built.", test.name)
            return
        # Answers that were worked out just now are today's. Those in a built table may not be.
        condition = "true"
        if not model or function.name in stand_ins.old_answers[model.id]:
            condition = holds_todays_answers(function, test.answers, self.prefix, columns)
        if test.current_rows:
            plan["sql"] = plan["sql"].replace(
                PUBLISHED_RELATION, f"(from {PUBLISHED_RELATION} where {test.current_rows})"
            )
        about |= plan | {"function": function.name, "fingerprint": function.fingerprint}
        about |= {"judgment": test.judgment, "answers": test.answers}
        name = f"test-{hashlib.md5(test.id.encode(), usedforsecurity=False).hexdigest()}"
        published.write_rows(name, about, tests.rows_to_publish(relation, test.answers, condition))

    def _call_on_sample(
        self, function: Function, number: int, arguments: Sequence[pa.ChunkedArray], keep_distribution: bool
    ) -> JudgedBatch:
        try:
            judged = super()._call_on_sample(function, number, arguments, keep_distribution)
        except HunchError as error:
            self._error = self._error or error
            raise
        # Copied, because DuckDB reuses the memory of the arguments.
        texts = {f"a{n}": pa.concat_arrays(each.cast(pa.string()).chunks) for n, each in enumerate(arguments)}
        answers = replace(judged, dictionary_encoded=False).answers()
        self._batches[function.name].append(pa.table(texts | {"value": answers}))
        return judged
