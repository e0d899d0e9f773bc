"""One dbt command: its specs, its budget, and the SQL functions that each of its nodes sees.

A function cannot tell which node is calling, because DuckDB runs it on threads of its own. So every cursor
gets temporary macros under the public names, which also pass the number of that node's run.
"""

import json
import logging
import math
import threading
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
from duckdb import DuckDBPyConnection

from hunch_duckdb.compat import is_taken
from hunch_duckdb.dbt.functions import Function, load_functions
from hunch_duckdb.dbt.node import Node
from hunch_duckdb.dbt.row_facts import facts, facts_type, key_redactor
from hunch_duckdb.dbt.sampling import Sample, SamplingCursor
from hunch_duckdb.dbt.settings import BUY_ON_READ_VARIABLE, Settings
from hunch_duckdb.display import counted
from hunch_duckdb.errors import HunchError, StoreError
from hunch_duckdb.pipeline.batch import JudgedBatch
from hunch_duckdb.pipeline.missing import DryRun, Fetch, Refuse
from hunch_duckdb.pipeline.run import Run
from hunch_duckdb.remote.budget import Budget, EnvironmentBudget, budgets_for, format_dollars
from hunch_duckdb.remote.tally import Tally
from hunch_duckdb.spec.quoting import identifier, literal
from hunch_duckdb.sql.function import SqlFunction, create_function, temp_macro
from hunch_duckdb.store.store import Store

_BUILDING_COMMANDS = ("build", "run", "snapshot", "seed", "retry", "run-operation")
_ALLOW = f"pass --vars '{{{BUY_ON_READ_VARIABLE}: true}}'"

# For unit tests: `{'urgent': hunch_answer('yes')}` stands in for a function's result.
_ANSWER_MACRO = """
    create or replace temp macro hunch_answer(label, p := 1, route := 'act', score := null) as {
        'label': label::varchar, 'p': p::double, 'route': route::varchar,
        'p_yes': (case label::varchar when 'yes' then p when 'no' then 1 - p end)::double,
        'score': score::double, 'engine': null::varchar, 'error': null::varchar
    }
"""

log = logging.getLogger("hunch")


class Invocation:
    prefix = "_hunch"
    """Starts the names of the Python functions that the SQL macros call."""

    def __init__(self, invocation_id: str, command: str, project_dir: Path, settings: Settings) -> None:
        self.id, self._command, self._settings = invocation_id, command, settings
        self.functions = load_functions(project_dir, settings.specs, settings)
        self.budgets = budgets_for(self._budget(), total=EnvironmentBudget())
        self._sql_functions = {
            name: SqlFunction(each.pipeline, settings.on_error, prefix=self.prefix)
            for name, each in self.functions.items()
        }
        self._numbers: dict[Node, int] = {}
        self._runs: list[tuple[Node, Run]] = []
        self._samples: dict[tuple[int, str], Sample] = {}
        """By the node's number and the function's name."""
        self.lock = threading.Lock()
        self._used = False
        self.cancelled = threading.Event()

    @property
    def stores(self) -> list[Store]:
        return list(dict.fromkeys(each.pipeline.store for each in self.functions.values()))

    def require_free_names(self, con: DuckDBPyConnection) -> None:
        """A temporary macro would hide a built-in function from every model."""
        for name, function in self.functions.items():
            if is_taken(con, name):
                raise HunchError(f"DuckDB already has a function {name}. Rename it in {function.path}.")

    def add_functions(self, con: DuckDBPyConnection) -> None:
        """Add the Python functions, which every cursor on the database shares."""
        for name, function in self.functions.items():
            project, facts_of = function.project, partial(self._facts, function)
            self._sql_functions[name].add_to(con, partial(self._call_on_sample, function))
            arity = len(project.columns)
            create_function(con, f"{self.prefix}_facts_{name}", arity, facts_type(project), facts_of)
            create_function(con, f"{self.prefix}_redacted_{name}", 1, pa.string(), key_redactor(project))
        create_function(con, f"{self.prefix}_ledger", 1, pa.string(), self._ledger)
        create_function(con, f"{self.prefix}_spec_tests", 2, pa.string(), self._plan_spec_tests)

    def add_macros(self, cursor: DuckDBPyConnection, node: Node) -> None:
        """Give a node's cursor the public names. They are temporary, so nothing stays in the database."""
        with self.lock:
            if (number := self._numbers.setdefault(node, len(self._runs))) == len(self._runs):
                self._runs.append((node, self._new_run(node)))
        stamps = json.dumps({name: each.stamp for name, each in self.functions.items()})
        about = {
            name.lower(): {"arity": len(f.project.columns), "today": f.fingerprint, "on_change": f.on_change}
            for name, f in self.functions.items()
        }
        statements = [
            f"set variable hunch_stamps = {literal(stamps)}",
            f"set variable hunch_functions = {literal(json.dumps(about))}",
            temp_macro("hunch_spec_tests", ["request"], f"{self.prefix}_spec_tests({number}, request)"),
            _ANSWER_MACRO,
        ]
        for function in self.functions.values():
            columns = list(map(identifier, function.project.columns))
            texts = ", ".join(f"{column}::varchar" for column in columns)
            # Rows enter and leave a sample as the table grows, so `judged_rows` must copy no answers then.
            salt = f" || {literal(self.id)}" if function.sample else ""
            fingerprint = f"'{function.fingerprint}' || md5(to_json([{texts}])::varchar{salt})"
            statements.append(self._sql_functions[function.name].macros(number))
            statements.append(temp_macro(f"{function.name}_fingerprint", columns, fingerprint))
        cursor.execute(";".join(statements)).fetchall()

    def sampling(self, cursor: Any, node: Node) -> Any:
        """The cursor on which to run one model's statements. Call `add_macros` for the node first."""
        samples = {name: Sample(each.sample) for name, each in self.functions.items() if each.sample}
        self._samples |= {(self._numbers[node], name): each for name, each in samples.items()}
        return SamplingCursor(cursor, samples, node.code) if samples else cursor

    def finish(self, *, must_push: bool = False) -> None:
        """Log what each node spent, move the new answers into the store's tables, and push them.

        With `must_push`, a failure to push answers that were paid for is an error and not a warning.
        """
        tallies = ((node, run.tally) for node, run in self._runs)
        busy = [(node, t) for node, t in tallies if t.saved or t.charges.requests or t.failures]
        for node, tally in busy:
            log.info("%s: %s", node.name, tally)
        for name, function in self.functions.items() if self._used or self._command == "test" else ():
            if function.departure:
                log.warning("On this target, %s uses %s.", name, function.departure)
        if self._used:
            requests = sum(tally.charges.requests for _, tally in busy)
            spent = format_dollars(self.budgets[0].spent)
            caps = (f" of {each.description}" for each in self.budgets if each.left < math.inf)
            log.info("%s in all, %s%s", counted(requests, "request"), spent, " and".join(caps))
        for store in self.stores if busy else ():
            store.writer.checkpoint_if_free()
        for shared in filter(None, (store.shared for store in self.stores if self._used)):
            try:
                shared.push(if_changed=True)
            except StoreError as error:
                if must_push and any(tally.charges.requests for _, tally in busy):
                    raise
                log.warning("%s", error)

    def _budget(self) -> Budget:
        """The profile's cap, or else the lowest that the specs give this target."""
        caps = [cap for each in self.functions.values() if (cap := each.project.target.max_cost) is not None]
        if self._settings.max_cost is None and caps:
            return Budget(min(caps), name=f"targets.{self._settings.target}.max_cost")
        return Budget(self._settings.max_cost, name="profiles.yml's max_cost")

    def _new_run(self, node: Node) -> Run:
        def show_progress(judgment: str, tally: Tally) -> None:
            if tally.report_is_due():
                log.info("%s, asking %s: %s so far", node.name, judgment, tally)

        return Run(
            self.budgets,
            on_error=self._settings.on_error,
            id=self.id,
            node=node.id,
            on_missing=Refuse(reason) if (reason := self._refusal(node)) else Fetch(),
            on_progress=show_progress,
            cancelled=self.cancelled.is_set,
        )

    def _refusal(self, node: Node) -> str | None:
        """Why this node may not pay for missing answers, or None if it may."""
        if self._settings.buy_on_read:
            return None
        if node.resource_type == "unit_test":
            return f"A unit test does not buy answers. Supply them by overriding the macro, or {_ALLOW}."
        if node.resource_type == "test" or self._command not in _BUILDING_COMMANDS:
            reader = "A data test" if node.resource_type == "test" else f"`dbt {self._command}`"
            return f"{reader} does not buy answers. Build the model as a table first, or {_ALLOW}."
        return None

    def _call_on_sample(
        self, function: Function, number: int, arguments: Sequence[pa.ChunkedArray], keep_distribution: bool
    ) -> JudgedBatch:
        if sample := self._samples.get((number, function.name)):
            arguments = sample.blank_the_rest(arguments)
        return self._call(function, number, arguments, keep_distribution)

    def _call(
        self, function: Function, number: int, arguments: Sequence[pa.ChunkedArray], keep_distribution: bool
    ) -> JudgedBatch:
        self._used = True
        _, run = self._runs[number]
        return self._sql_functions[function.name].judge(arguments, run, keep_distribution)

    def _facts(self, function: Function, *given: pa.ChunkedArray) -> pa.Array:
        dry_run = Run((), on_error="null", on_missing=DryRun(compute_local=True))
        return facts(function.pipeline, self._sql_functions[function.name].judge(given, dry_run))

    def _plan_spec_tests(self, number: pa.ChunkedArray, requests: pa.ChunkedArray) -> pa.Array:
        from hunch_duckdb.dbt.spec_tests import SpecTests, find_tested

        request = json.loads(requests[0].as_py())
        (node, run), relation = self._runs[number[0].as_py()], request["relation"]
        if node.current_rows:
            relation = f"(from {relation} where {node.current_rows})"
        # Examples are a handful of rows from the spec, not from a table, so a test may pay for them.
        examples_run = replace(run, on_missing=Fetch()) if request["testing"] else None
        self._used |= request["testing"]
        tests = SpecTests(*find_tested(self.functions, request["judgment"]), self.prefix)
        return pa.repeat(json.dumps(tests.plan(relation, request["answers"], examples_run)), len(requests))

    def _ledger(self, rows: pa.ChunkedArray) -> pa.Array:
        entries = [entry for store in self.stores for entry in store.ledger().to_pylist()]
        return pa.repeat(json.dumps(entries, default=str), len(rows))
