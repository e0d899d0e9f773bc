import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from hunch_duckdb.cli import options
from hunch_duckdb.cli.dbt_options import dbt_options, find_dbt
from hunch_duckdb.cli.terminal import say
from hunch_duckdb.dbt.filling import fill
from hunch_duckdb.display import counted


@click.command("fill", context_settings={"ignore_unknown_options": True})
@dbt_options
@options.max_cost
def command(selection: list[str], full_refresh: bool, max_cost: float | None, **given: Any) -> None:
    """Get the answers that dbt models need, and publish them for a dbt that has no plugin, such as dbt 2.

    SELECTION is dbt's own: --select, --exclude, --selector and --state. By default it is every model and
    test. Give the build the same arguments. No table changes. If the estimate is over the cap, nothing is
    sent.

    \b
    Example:
      hunch fill && dbt build
    """
    dbt = find_dbt(**given)
    with _warning_once():
        compiled = dbt.compile(selection, full_refresh=full_refresh, filling=True)
        with dbt.warehouse(compiled.profile) as cursor, _progress():
            published = fill(compiled, cursor, max_cost)
    for name, rows in published.items():
        say(f"{name}: {counted(rows, 'distinct row')} published for the target {compiled.profile.target}")


@contextmanager
def _warning_once() -> Iterator[None]:
    """The specs are read to compile, to price and to fill, and each reading has the same warnings."""
    log, seen = logging.getLogger("hunch"), set[str]()

    def is_new(record: logging.LogRecord) -> bool:
        is_repeat = record.levelno >= logging.WARNING and record.getMessage() in seen
        seen.add(record.getMessage())
        return not is_repeat

    log.addFilter(is_new)
    try:
        yield
    finally:
        log.removeFilter(is_new)


@contextmanager
def _progress() -> Iterator[None]:
    """Shows the lines that the plugin gives dbt's log: progress, and what each model spent."""
    log, handler = logging.getLogger("hunch"), logging.StreamHandler()
    handler.addFilter(lambda record: record.levelno < logging.WARNING)  # Warnings are shown already.
    level = log.level
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
