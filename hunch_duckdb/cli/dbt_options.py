"""What `hunch cost` and `hunch fill` share: dbt's own arguments, and the dbt that they are given to."""

import shutil
import sysconfig
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import click
import yaml

from hunch_duckdb.dbt.compiling import Dbt
from hunch_duckdb.dbt.program import DbtProgram
from hunch_duckdb.errors import HunchError


def _read_variables(_context: click.Context, _parameter: click.Parameter, text: str) -> dict[str, Any]:
    try:
        if isinstance(variables := yaml.safe_load(text), dict):
            return variables
    except yaml.YAMLError:
        pass
    raise click.BadParameter("give a YAML mapping, such as '{day: 2026-01-31}'.")


def _read_selection(_context: click.Context, _parameter: click.Parameter, given: Sequence[str]) -> list[str]:
    return ["--select", *given] if given and not given[0].startswith("-") else list(given)


def dbt_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for add in (
        click.option(
            "--vars", "variables", default="{}", metavar="YAML", callback=_read_variables, help="As in dbt."
        ),
        click.option("--target", "-t", metavar="NAME", help="As in dbt."),
        click.option("--profile", metavar="NAME", help="As in dbt."),
        click.option("--profiles-dir", metavar="PATH", help="As in dbt."),
        click.option("--project-dir", metavar="PATH", help="As in dbt."),
        click.option("--full-refresh", "-f", is_flag=True, help="Take all the rows of incremental models."),
        click.argument("selection", nargs=-1, type=click.UNPROCESSED, callback=_read_selection),
    ):
        command = add(command)
    return command


def find_dbt(variables: dict[str, Any], **given: str | None) -> Dbt:
    """The `dbt` on the PATH, which is the one that will build. This environment's runs in-process."""
    options, program = {name: value for name, value in given.items() if value}, shutil.which("dbt")
    is_ours = not program or Path(program).resolve().parent == Path(sysconfig.get_path("scripts")).resolve()
    if is_ours and find_spec("dbt_common"):
        from dbt_hunch.compiling import DbtLibrary

        return DbtLibrary(options, variables)
    if not program:
        raise HunchError("This needs dbt. Put yours on the PATH, or install the `dbt` extra.")
    return DbtProgram(program, options, variables)
