"""A pipeline as SQL functions, for `register` and dbt alike.

A query calls a temporary macro under the spec's name. The macro casts the arguments to text, and passes them
to a hidden Python function with a number that says who is calling.
"""

import logging
from collections.abc import Callable, Sequence
from functools import partial

import duckdb
import pyarrow as pa
from duckdb import DuckDBPyConnection
from duckdb.sqltypes import DuckDBPyType

from hunch_duckdb import compat
from hunch_duckdb.errors import StoppedError
from hunch_duckdb.pipeline.batch import JudgedBatch, answer_type, probabilities_type
from hunch_duckdb.pipeline.pipeline import Pipeline
from hunch_duckdb.pipeline.run import OnError, Run
from hunch_duckdb.spec.quoting import identifier
from hunch_duckdb.sql.cast import cast_to_text

Judge = Callable[[int, Sequence[pa.ChunkedArray], bool], JudgedBatch]
"""Takes the caller's number, the arguments and `keep_distribution`, and calls `SqlFunction.judge`
with that caller's `Run`."""

log = logging.getLogger("hunch")


class SqlFunction:
    """`name(...)` and `name_probabilities(...)`."""

    def __init__(
        self, pipeline: Pipeline, on_error: OnError, name: str | None = None, prefix: str = "_hunch"
    ) -> None:
        project = pipeline.project
        self._pipeline, self._prefix, self.name = pipeline, prefix, name or project.name
        self._returns = {
            self.name: answer_type(project, errors=on_error == "null"),
            f"{self.name}_probabilities": probabilities_type(project),
        }

    def add_to(self, con: DuckDBPyConnection, judge: Judge, *, on_cursors: bool = False) -> None:
        """Add the Python functions to the connection's database.

        Cursors do not see temporary macros. `on_cursors` gives them functions under the public names.
        """
        arity = len(self._pipeline.project.columns)
        for name, returns in self._returns.items():
            call = partial(self._call, judge, name)
            if on_cursors:
                create_function(con, name, arity, returns, partial(call, [pa.scalar(0)]))
            create_function(con, f"{self._prefix}_call_{name}", 2 + arity, returns, compat.by_call_site(call))
        compat.add_call_site(con, self.name)

    def macros(self, caller: int) -> str:
        """The SQL that gives one connection the public names. It writes nothing to the database."""
        columns = list(map(identifier, self._pipeline.project.columns))
        texts = (f"{each}::varchar" for each in columns)
        arguments = ", ".join([compat.call_site(self.name), str(caller), *texts])
        return ";".join(
            temp_macro(name, columns, f"system.main.{identifier(f'{self._prefix}_call_{name}')}({arguments})")
            for name in self._returns
        )

    def judge(
        self, arguments: Sequence[pa.ChunkedArray], run: Run, keep_distribution: bool = False
    ) -> JudgedBatch:
        failures, project = run.tally.failures.copy(), self._pipeline.project
        texts = dict(zip(project.columns, map(cast_to_text, arguments), strict=True))
        try:
            judged = self._pipeline.judge(texts, run, keep_distribution=keep_distribution)
        except StoppedError as stop:
            log.warning("%s", stop)  # DuckDB replaces the message with "Query interrupted".
            raise
        # A copy, because another thread may add a reason during the subtraction.
        for reason, count in (run.tally.failures.copy() - failures).most_common(3):
            log.warning("%s: %d answers failed and are NULL: %s", project.name, count, reason)
        judged.dictionary_encoded = True
        return judged

    def _call(
        self, judge: Judge, name: str, caller: pa.ChunkedArray, *arguments: pa.ChunkedArray
    ) -> pa.Array:
        wants_probabilities = name != self.name
        try:
            judged = judge(caller[0].as_py(), arguments, wants_probabilities)
        except compat.QueryInterruptedError:
            return pa.nulls(len(arguments[0]), self._returns[name])
        return judged.probabilities() if wants_probabilities else judged.answers()


def temp_macro(name: str, parameters: Sequence[str], body: str) -> str:
    return f"create or replace temp macro {identifier(name)}({', '.join(parameters)}) as {body}"


def create_function(
    con: DuckDBPyConnection, name: str, arity: int, returns: pa.DataType, call: Callable[..., pa.Array]
) -> None:
    """A vectorized function that every connection to the database sees. It replaces our earlier one."""
    compat.replace_function(con, name, arity, _duckdb_type(con, returns), call)


def _duckdb_type(con: DuckDBPyConnection, kind: pa.DataType) -> DuckDBPyType:
    if pa.types.is_struct(kind):
        return con.struct_type({field.name: _duckdb_type(con, field.type) for field in kind})
    if pa.types.is_map(kind):
        return con.map_type(_duckdb_type(con, kind.key_type), _duckdb_type(con, kind.item_type))
    if pa.types.is_boolean(kind):
        return duckdb.sqltypes.BOOLEAN
    return duckdb.sqltypes.DOUBLE if pa.types.is_floating(kind) else duckdb.sqltypes.VARCHAR
