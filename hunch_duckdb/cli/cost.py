from importlib.util import find_spec
from typing import Any

import click
import yaml

from hunch_duckdb.cli.terminal import show
from hunch_duckdb.errors import HunchError
from hunch_duckdb.reporting.cost import model_cost_lines


def _read_variables(_context: click.Context, _parameter: click.Parameter, text: str) -> dict[str, Any]:
    try:
        if isinstance(variables := yaml.safe_load(text), dict):
            return variables
    except yaml.YAMLError:
        pass
    raise click.BadParameter("give a YAML mapping, such as '{day: 2026-01-31}'.")


def _flags(**given: str | None) -> list[str]:
    return [part for name, value in given.items() if value for part in (f"--{name.replace('_', '-')}", value)]


@click.command("cost", context_settings={"ignore_unknown_options": True})
@click.argument("selection", nargs=-1, type=click.UNPROCESSED)
@click.option("--full-refresh", "-f", is_flag=True, help="Price incremental models over all their rows.")
@click.option("--project-dir", metavar="PATH", help="As in dbt.")
@click.option("--profiles-dir", metavar="PATH", help="As in dbt.")
@click.option("--profile", metavar="NAME", help="As in dbt.")
@click.option("--target", metavar="NAME", help="As in dbt.")
@click.option(
    "--vars", "variables", default="{}", metavar="YAML", callback=_read_variables, help="As in dbt."
)
def command(
    selection: tuple[str, ...], full_refresh: bool, variables: dict[str, Any], **options: str | None
) -> None:
    """Show what building dbt models would ask and cost. Nothing is sent, and no table changes.

    SELECTION is dbt's own: --select, --exclude, --selector and --state. By default every model is priced.
    Parents need not be built yet. Exits 1 if the estimate is over the cap.

    \b
    Example:
      hunch cost --select +decisions
    """
    if find_spec("dbt") is None:
        raise HunchError("This needs dbt-duckdb: install the `dbt` extra.")
    from dbt_hunch.cost import price_models

    chosen = ["--select", *selection] if selection and not selection[0].startswith("-") else selection
    pricing, prices = price_models(chosen, _flags(**options), variables, full_refresh=full_refresh)
    show(model_cost_lines(prices, pricing.computed))
    pricing.require_affordable(prices)
