"""`judge_frame`: a spec's answers as more columns of a pandas, Polars or Arrow table."""

import logging
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import duckdb
import pyarrow as pa

from hunch_duckdb.compat import private_duckdb
from hunch_duckdb.errors import ArgumentError, SourceError
from hunch_duckdb.pipeline.loading import PathInput, load
from hunch_duckdb.pipeline.missing import DryRun
from hunch_duckdb.pipeline.pipeline import Pipeline
from hunch_duckdb.pipeline.run import OnError, Run
from hunch_duckdb.process import between_forks
from hunch_duckdb.remote.budget import Budget, format_dollars
from hunch_duckdb.remote.tally import Tally
from hunch_duckdb.sources.file import BATCH_ROWS
from hunch_duckdb.sources.names import find_column
from hunch_duckdb.spec.flat_columns import side_by_side, with_field
from hunch_duckdb.spec.loading import SpecInput
from hunch_duckdb.spec.project import AnswerColumn

Frame = TypeVar("Frame")

_TEXT_TYPES = (pa.string(), pa.large_string(), pa.string_view())
_SECONDS_BEFORE_BAR = 0.5

log = logging.getLogger("hunch")


def judge_frame(
    frame: Frame,
    spec: SpecInput | Pipeline,
    *,
    store: PathInput | None = None,
    max_cost: float | Budget | None = None,
    on_error: OnError = "fail",
) -> Frame:
    """A pandas DataFrame, Polars DataFrame or Arrow Table, with the spec's flat answer columns added.

    The frame that is given does not change. If the estimate is over `max_cost`, nothing is asked; with no cap
    set it is $5. With `on_error="null"`, a row that cannot be answered gets a missing label and the reason in
    `<question>_error`, instead of raising.
    """
    library, pipeline = _library_of(frame), load(spec, max_cost=max_cost, store=store)
    project, run = pipeline.project, pipeline.new_run(on_error=on_error)
    columns = with_field(side_by_side(project), "error") if on_error == "null" else side_by_side(project)
    names = [name for name in library.names(frame) if isinstance(name, str)]
    _refuse_shared_names(names, columns)
    texts = pa.table({name: _texts(frame, library, find_column(name, names)) for name in project.columns})

    def judge(run: Run) -> pa.Table:
        batches = (pipeline.judge(inputs, run) for inputs in _batches(texts))
        return pa.concat_tables(
            pa.table({name: judged.column(column) for name, column in columns.items()}) for judged in batches
        )

    # When every answer is stored, this is the only pass. Otherwise it gives the bar its total.
    answers = judge(replace(run, on_missing=(dry_run := DryRun())))
    if dry_run.incomplete:
        with _showing_progress(run, project.name, sum(e.to_ask for e in dry_run.estimates.values())) as shown:
            answers = shown.within_cap(judge)
    for reason, count in run.tally.failures.most_common(3):
        log.warning("%s: %d answers failed and are missing: %s", project.name, count, reason)
    result: Frame = library.joined(frame, answers)
    return result


class _Library(NamedTuple):
    table: str
    """The name of its class of tables."""
    names: Callable[[Any], Sequence[object]]
    one_column: Callable[[Any, str], Any]
    """A table of that column alone, as Arrow unless only DuckDB knows how SQL reads it."""
    joined: Callable[[Any, pa.Table], Any]


def _pandas_column(frame: Any, name: str) -> Any:
    column = frame[name]
    is_text = isinstance(column.dtype, sys.modules["pandas"].StringDtype)
    return pa.table({name: column}) if is_text else column.reset_index(drop=True).to_frame()


def _pandas_joined(frame: Any, answers: pa.Table) -> Any:
    added = answers.to_pandas().set_axis(frame.index).rename_axis(columns=frame.columns.name)
    added.attrs = frame.attrs  # `concat` keeps only the attrs that both sides have.
    return sys.modules["pandas"].concat([frame, added], axis=1)


def _arrow_joined(table: pa.Table, answers: pa.Table) -> pa.Table:
    for field, column in zip(answers.schema, answers.columns, strict=True):
        table = table.append_column(field, column)
    return table


_LIBRARIES = {
    "pandas": _Library("DataFrame", lambda frame: frame.columns, _pandas_column, _pandas_joined),
    "polars": _Library(
        "DataFrame",
        lambda frame: frame.columns,
        lambda frame, name: frame.get_column(name).to_frame().to_arrow(),
        lambda frame, answers: frame.hstack(sys.modules["polars"].from_arrow(answers)),
    ),
    "pyarrow": _Library(
        "Table", lambda table: table.column_names, lambda table, name: table.select([name]), _arrow_joined
    ),
}


def _library_of(frame: object) -> _Library:
    # Whoever has a table has imported its library, so none is imported here.
    for module, library in _LIBRARIES.items():
        if isinstance(frame, getattr(sys.modules.get(module), library.table, ())):
            return library
    raise ArgumentError(
        "judge_frame takes a pandas DataFrame, a Polars DataFrame or an Arrow Table, not "
        f"{type(frame).__module__.partition('.')[0]}.{type(frame).__name__}; nothing asked. "
        "Collect a lazy frame first. For Spark, use hunch_duckdb.spark.judge_frame."
    )


def _refuse_shared_names(names: Sequence[str], columns: Mapping[str, AnswerColumn]) -> None:
    taken = set(map(str.casefold, columns))
    if shared := [name for name in names if name.casefold() in taken]:
        raise SourceError(
            f"The DataFrame already has {', '.join(map(repr, shared))}, which the answers would replace; "
            "nothing asked. Drop or rename them, or rename the question."
        )


def _texts(frame: object, library: _Library, name: str) -> pa.ChunkedArray:
    """DuckDB reads and casts the column, as it does in a query of the frame, so the answers are shared."""
    try:
        column = library.one_column(frame, name)
        if isinstance(column, pa.Table) and column[0].type in _TEXT_TYPES:
            return column[0]
        # From a sample, DuckDB would take a column of objects for whole numbers and round a later 1.5.
        with between_forks, private_duckdb(pandas_analyze_sample=max(len(column), 1)) as connection:
            connection.execute("set arrow_large_buffer_size = true").register("frame", column)
            return connection.sql("select #1::varchar from frame").to_arrow_table()[0]
    except (duckdb.Error, pa.ArrowException, UnicodeError) as error:
        raise SourceError(
            f"The column {name!r} cannot be read as text; nothing asked. Convert it to strings first. {error}"
        ) from error


def _batches(texts: pa.Table) -> Iterator[dict[str, pa.Array]]:
    """There is always one, so that even no rows have a shape."""
    for start in range(0, max(len(texts), 1), BATCH_ROWS):
        rows = texts.slice(start, BATCH_ROWS)
        yield {name: rows[name].cast(pa.string()).combine_chunks() for name in rows.column_names}


@contextmanager
def _showing_progress(run: Run, name: str, answers: int) -> Iterator[Run]:
    """A bar in a terminal or a notebook. Anywhere else, the run logs its progress as SQL does."""
    if not (sys.stderr and sys.stderr.isatty()) and "ipykernel" not in sys.modules:
        yield run
        return
    # Not tqdm.auto, which warns in a notebook that lacks ipywidgets.
    from tqdm import tqdm

    def show(_: str, tally: Tally) -> None:
        done = tally.saved + tally.failures.total()
        bar.total = max(answers, done)  # The estimate leaves out escalations.
        if tally.charges.dollars:
            bar.set_postfix_str(format_dollars(tally.charges.dollars), refresh=False)
        bar.update(done - bar.n)

    with tqdm(desc=name, total=answers, unit=" answers", delay=_SECONDS_BEFORE_BAR) as bar:
        yield replace(run, on_progress=show)
        show(name, run.tally)
        bar.total = bar.n  # A `where` may have left fewer to ask.
