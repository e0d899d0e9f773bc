"""All output goes through here, so that no row can carry an escape code to the terminal."""

import logging
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

from hunch_duckdb.display import printable
from hunch_duckdb.reporting.text import Styled, wrapped

if TYPE_CHECKING:
    from pathlib import Path  # Importing it would slow `hunch --help`.

_CLEAR_LINE = "\r\x1b[K"


def say(text: str = "", *, color: str | None = None, bold: bool | None = None) -> None:
    _clear_status()
    plain = printable(text)
    click.echo(click.style(plain, fg=color, bold=bold) if color or bold else plain)


def complain(text: str) -> None:
    _clear_status()
    click.echo(printable(text), err=True)


def show_status(text: str) -> None:
    """One line on a terminal, which the next output replaces."""
    click.echo(_CLEAR_LINE + printable(text)[:79], err=True, nl=False)


def _clear_status() -> None:
    if sys.stderr.isatty():
        show_status("")


def show(lines: Iterable[str | Styled]) -> None:
    for line in lines:
        text, color, bold = Styled(line) if isinstance(line, str) else line
        say(text, color=color, bold=bold)


def say_wrapped(text: str, first: str = "", *, color: str | None = None, bold: bool | None = None) -> None:
    show([wrapped(text, first, color=color, bold=bold)])


def shown_path(path: "Path") -> "Path":
    return path.relative_to(path.cwd()) if path.is_relative_to(path.cwd()) else path


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        complain(record.getMessage())


@contextmanager
def log_to_terminal() -> Iterator[None]:
    log, handler = logging.getLogger("hunch"), _Handler(logging.WARNING)
    log.addHandler(handler)
    # Importing dbt gives the root logger a handler, which would show each line again.
    propagates, log.propagate = log.propagate, False
    try:
        yield
    finally:
        log.propagate = propagates
        log.removeHandler(handler)
