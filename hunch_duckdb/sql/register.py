"""`register`: a spec as a function on the user's own connection."""

import logging
import threading
from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa
from duckdb import DuckDBPyConnection

from hunch_duckdb.compat import Interrupts, QueryWatch
from hunch_duckdb.pipeline.batch import JudgedBatch
from hunch_duckdb.pipeline.loading import PathInput, load
from hunch_duckdb.pipeline.pipeline import Pipeline
from hunch_duckdb.pipeline.run import OnError
from hunch_duckdb.remote.budget import Budget
from hunch_duckdb.spec.loading import SpecInput
from hunch_duckdb.sql.function import SqlFunction

_REQUESTS_WORTH_ADVICE = 20
# A function cannot see its query, so every run that sends many requests gets this advice once.
_FILTER_FIRST = (
    "DuckDB may call a function before it applies a filter or a LIMIT: "
    "to pay for fewer rows, choose them in a subquery first."
)

log = logging.getLogger("hunch")


def register(
    con: DuckDBPyConnection,
    spec: SpecInput | Pipeline,
    *,
    name: str | None = None,
    max_cost: float | Budget | None = None,
    store: PathInput | None = None,
    on_error: OnError = "fail",
) -> str:
    """Add a spec to a connection as `name(...)` and `name_probabilities(...)`, and return the name.

    `max_cost` is a total in dollars over every query, or a Budget to share. With no cap set it is $5. With
    `on_error="null"`, a row that cannot be answered gets a NULL label and the reason in `error`, instead of
    failing the query.
    """
    pipeline = load(spec, max_cost=max_cost, store=store)
    function, run = SqlFunction(pipeline, on_error, name), pipeline.new_run(on_error=on_error)
    queries = QueryWatch(con, run.failed, on_error == "null")
    not_yet_advised = threading.Lock()

    def judge(caller: int, arguments: Sequence[pa.ChunkedArray], keep_distribution: bool) -> JudgedBatch:
        # Every connection to the database shares this function, but each has its own interrupts.
        with queries.calling(), Interrupts.with_id(caller).watching() as cancelled:
            judged = function.judge(arguments, replace(run, cancelled=cancelled), keep_distribution)
        if run.tally.charges.requests > _REQUESTS_WORTH_ADVICE and not_yet_advised.acquire(blocking=False):
            log.warning("%s: %s. %s", function.name, run.tally, _FILTER_FIRST)
        return judged

    function.add_to(con, judge, on_cursors=True)
    con.execute(function.macros(id(Interrupts.of(con)))).fetchall()
    return function.name
