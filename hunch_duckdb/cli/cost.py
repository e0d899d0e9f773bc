from typing import Any

import click

from hunch_duckdb.cli.dbt_options import dbt_options, find_dbt
from hunch_duckdb.cli.terminal import show
from hunch_duckdb.dbt.pricing import Pricing
from hunch_duckdb.reporting.cost import model_cost_lines


@click.command("cost", context_settings={"ignore_unknown_options": True})
@dbt_options
def command(selection: list[str], full_refresh: bool, **given: Any) -> None:
    """Show what building dbt models would ask and cost. Nothing is sent, and no table changes.

    SELECTION is dbt's own: --select, --exclude, --selector and --state. By default every model is priced.
    Parents need not be built yet. Exits 1 if the estimate is over the cap.

    \b
    Example:
      hunch cost --select +decisions
    """
    dbt = find_dbt(**given)
    compiled = dbt.compile(selection, full_refresh=full_refresh, filling=False)
    pricing = Pricing(compiled.profile.project_dir, compiled.settings)
    with dbt.warehouse(compiled.profile) as cursor:
        prices = pricing.price(cursor, compiled.models)
    show(model_cost_lines(prices, pricing.computed))
    pricing.require_affordable(prices)
