"""The arguments and options that several commands share."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click

FILE = click.Path(dir_okay=False, path_type=Path)

spec_path = click.argument("path", type=click.Path(exists=True, path_type=Path))
model = click.option("--model", metavar="MODEL", help="Use this engine instead of the spec's.")
node = click.option("--node", metavar="JUDGMENT", help="Only this judgment, and what it needs upstream.")
sample = click.option(
    "--sample", type=click.IntRange(min=1), metavar="N", help="Only N rows, the same each time."
)
target = click.option(
    "--target",
    metavar="NAME",
    help="Use this one of the spec's `targets`, and of dbt's for a dbt(...) source.",
)
max_cost = click.option(
    "--max-cost",
    type=click.FloatRange(min=0),
    metavar="DOLLARS",
    help="The most that this command may spend, or inf.  [default: 5, unless HUNCH_MAX_COST is set]",
)
on_error = click.option(
    "--on-error",
    type=click.Choice(["fail", "null"]),
    default="fail",
    show_default=True,
    help="For a row that gets no answer: stop, or go on with its label empty.",
)
against = click.option(
    "--against", metavar="git:REF|PATH", help="The other spec: this one at a git revision, or another path."
)


def source(command: Callable[..., Any]) -> Callable[..., Any]:
    """Two options, which reach the command as one `source`."""

    @click.option("--source", metavar="SOURCE", help="Read these rows instead of the spec's.")
    @click.option("--traffic", is_flag=True, help="Read the rows that judge(log=True) has kept instead.")
    @wraps(command)
    def with_source(*, source: str | None, traffic: bool, **others: Any) -> Any:
        if source and traffic:
            raise click.UsageError("Give --source or --traffic, not both.")
        return command(source="traffic()" if traffic else source, **others)

    return with_source


def selection(command: Callable[..., Any]) -> Callable[..., Any]:
    return source(model(node(sample(target(command)))))
