"""Estimates of cost for a terminal, from `hunch compile` and `hunch cost`."""

import json
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from hunch_duckdb.pipeline.missing import CostEstimate, DryRun
from hunch_duckdb.remote.budget import format_dollars
from hunch_duckdb.reporting.text import Lines, Styled, table

if TYPE_CHECKING:
    from hunch_duckdb.dbt.pricing import ModelCost


def dry_run_lines(dry_run: DryRun) -> Lines:
    for (judgment, engine), estimate in dry_run.estimates.items():
        yield Styled(f"{judgment} on {engine}", bold=True)
        if estimate.first_request:
            yield json.dumps(estimate.first_request, indent=2, ensure_ascii=False)
            if estimate.at_most:
                yield "Any upstream answer in its state is shown empty until that is stored."
        yield f"{estimate}\n"
    yield _total(dry_run.estimates.values())


def model_cost_lines(costs: Sequence["ModelCost"], computed: int) -> Lines:
    """`computed` is how many answers local engines gave while the models were priced."""
    rows = []
    for cost in costs:
        rows += [(cost.model.name, *names, *_cells(each)) for names, each in cost.estimates.items()]
        if not cost.estimates and cost.model.sql:
            rows.append((cost.model.name, "", "", *_cells(CostEstimate())))
    header = ("model", "judgment", "engine", "distinct rows", "stored", "to ask", "requests", "estimate")
    if rows:
        yield from table(header, rows, text_columns=3)
    else:
        yield "Building the selected models calls no judgment."
    yield from (f"{cost.model.name}: {cost.caveat}." for cost in costs if cost.caveat)
    if sum(bool(cost.estimates) for cost in costs) > 1:
        yield "An answer that several models need is counted for the first."
    if computed:
        yield f"{computed:,} free local answers were computed and stored, to price the rest."
    yield _total([estimate for cost in costs for estimate in cost.estimates.values()])


def _cells(estimate: CostEstimate) -> tuple[str, ...]:
    to_ask = f"{'up to ' if estimate.at_most else ''}{estimate.to_ask:,}"
    dollars = "unknown" if estimate.dollars is None else format_dollars(estimate.dollars)
    return f"{estimate.rows:,}", f"{estimate.stored:,}", to_ask, f"{estimate.requests:,}", dollars


def _total(estimates: Collection[CostEstimate]) -> str:
    more = ", and more at an unknown price" if any(each.dollars is None for each in estimates) else ""
    dollars = sum(each.dollars or 0 for each in estimates)
    return f"Estimate: {format_dollars(dollars)}{more}. Nothing was sent."
