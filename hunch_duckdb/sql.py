"""The SQL door: a spec as a DuckDB function."""

import logging
import threading
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

import pyarrow as pa
from duckdb import DuckDBPyConnection

from hunch_duckdb.call_sites import CALL_SITE, Interrupts, add_call_site, by_call_site
from hunch_duckdb.errors import StoppedError
from hunch_duckdb.judging.budget import Budget
from hunch_duckdb.judging.judged import Judged, answer_type, probabilities_type
from hunch_duckdb.judging.loading import PathInput, load
from hunch_duckdb.judging.pipeline import Pipeline
from hunch_duckdb.judging.run import OnError, Run
from hunch_duckdb.process import PerProcess, between_forks, private_duckdb
from hunch_duckdb.query_watch import QueryWatch
from hunch_duckdb.spec.loading import SpecInput
from hunch_duckdb.spec.quoting import identifier, literal
from hunch_duckdb.udf import create_function

_TEXT_TYPES = (pa.string(), pa.large_string(), pa.string_view())
_REQUESTS_WORTH_ADVICE = 20
# A function cannot see the query that calls it, so it cannot tell whether this happened.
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
    name = name or pipeline.project.name
    function = SqlFunction(con, pipeline)
    run = pipeline.new_run(on_error=on_error)
    arguments = pipeline.project.columns
    unadvised = threading.Lock()

    def judge(whole: bool, run: Run, *given: pa.ChunkedArray) -> pa.Array:
        judged = function.judge(given, run, whole=whole)
        if run.tally.charges.requests > _REQUESTS_WORTH_ADVICE and unadvised.acquire(blocking=False):
            log.warning("%s: %s. %s", name, run.tally, _FILTER_FIRST)
        return judged.probabilities() if whole else judged.answers()

    def judge_until_interrupted(whole: bool, returns: pa.DataType, *given: pa.ChunkedArray) -> pa.Array:
        return interrupts.run(
            lambda cancelled: judge(whole, replace(run, cancelled=cancelled), *given), returns, len(given[0])
        )

    interrupts = Interrupts.of(con)
    parameters = ", ".join(map(identifier, arguments))
    texts = ", ".join(f"{identifier(argument)}::varchar" for argument in arguments)
    for public, returns, whole in (
        (name, answer_type(pipeline.project, errors=on_error == "null"), False),
        (f"{name}_probabilities", probabilities_type(pipeline.project), True),
    ):
        # Cursors do not see temporary macros and reach this function directly, which casts for itself.
        create_function(con, public, len(arguments), returns, partial(judge, whole, run))
        hidden = f"_hunch_call_{public}"
        call = by_call_site(partial(judge_until_interrupted, whole, returns))
        create_function(con, hidden, 1 + len(arguments), returns, call)
        add_call_site(con)
        con.execute(f"""
            create or replace temp macro {identifier(public)}({parameters})
            as system.main.{identifier(hidden)}({CALL_SITE}, {texts})
        """).fetchall()
    return name


class SqlFunction:
    """Turns the arguments that DuckDB passes into a batch for the pipeline."""

    def __init__(self, con: DuckDBPyConnection | None, pipeline: Pipeline) -> None:
        """Without `con`, whose queries it watches, a failure stands for as long as its run."""
        self._pipeline = pipeline
        self._queries = None if con is None else QueryWatch(con)
        self._private = PerProcess(lambda: private_duckdb(threads=1))

    def judge(self, arguments: Sequence[pa.ChunkedArray], run: Run, *, whole: bool = False) -> Judged:
        failures = run.tally.failures.copy()
        texts = {
            name: self.as_text(given)
            for name, given in zip(self._pipeline.project.columns, arguments, strict=True)
        }
        try:
            with self._queries.calling(run) if self._queries else nullcontext():
                judged = self._pipeline.judge(texts, run, whole=whole)
        except StoppedError as stop:
            log.warning("%s", stop)  # DuckDB replaces it with "Query interrupted".
            raise
        for reason, count in (run.tally.failures - failures).most_common(3):
            log.warning("%s: %d answers failed and are NULL: %s", self._pipeline.project.name, count, reason)
        judged.coded = True
        return judged

    def as_text(self, argument: pa.ChunkedArray) -> pa.Array:
        if argument.type not in _TEXT_TYPES:
            # Arrow spells numbers and times differently from DuckDB, which would change the keys.
            with between_forks, self._private.get().cursor() as cursor:
                if zone := _time_zone(argument.type):
                    cursor.execute(f"set TimeZone = {literal(zone)}").fetchall()
                argument = (
                    cursor.from_arrow(pa.table({"v": argument}))
                    .project("v::varchar")
                    .to_arrow_table()
                    .column(0)
                )
        array = argument.chunk(0) if argument.num_chunks == 1 else argument.combine_chunks()
        return array if array.type == pa.string() else array.cast(pa.string())


def _time_zone(kind: pa.DataType) -> str | None:
    nested = (_time_zone(kind.field(n).type) for n in range(kind.num_fields))
    return getattr(kind, "tz", None) or next(filter(None, nested), None)
