from importlib.util import find_spec
from typing import Any

import click
import yaml

from hunch_duckdb.cli.terminal import say, say_table
from hunch_duckdb.errors import HunchError
from hunch_duckdb.remote.budget import format_dollars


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
    rows = []
    for price in prices:
        for (judgment, engine), estimate in price.estimates.items():
            bound = "up to " if estimate.at_most else ""
            counts = (
                f"{estimate.rows:,}",
                f"{estimate.stored:,}",
                f"{bound}{estimate.to_ask:,}",
                f"{estimate.requests:,}",
            )
            dollars = "unknown" if estimate.dollars is None else format_dollars(estimate.dollars)
            rows.append((price.model.name, judgment, engine, *counts, dollars))
        if not price.estimates and price.model.sql:
            rows.append((price.model.name, "", "", "0", "0", "0", "0", format_dollars(0)))
    if rows:
        header = ("model", "judgment", "engine", "distinct rows", "stored", "to ask", "requests", "estimate")
        say_table(header, rows, text_columns=3)
    else:
        say("Building the selected models calls no judgment.")
    for price in prices:
        if price.caveat:
            say(f"{price.model.name}: {price.caveat}.")
    if sum(bool(price.estimates) for price in prices) > 1:
        say("An answer that several models need is counted for the first.")
    if pricing.computed:
        say(f"{pricing.computed:,} free local answers were computed and stored, to price the rest.")
    estimates = [estimate.dollars for price in prices for estimate in price.estimates.values()]
    more = ", and more at an unknown price" if None in estimates else ""
    say(f"Estimate: {format_dollars(sum(filter(None, estimates)))}{more}. Nothing was sent.")
    pricing.require_affordable(prices)
