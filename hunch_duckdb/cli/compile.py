from pathlib import Path

import click

from hunch_duckdb.cli import options
from hunch_duckdb.cli.session import open_pipeline
from hunch_duckdb.cli.terminal import say, show
from hunch_duckdb.datasets.dataset import estimate_datasets, open_datasets
from hunch_duckdb.pipeline.missing import require_affordable
from hunch_duckdb.reporting.cost import dry_run_lines


@click.command("compile")
@options.spec_path
@options.source
@options.model
@options.node
@options.sample
@options.max_cost
def command(
    path: Path,
    source: str | None,
    model: str | None,
    node: str | None,
    sample: int | None,
    max_cost: float | None,
) -> None:
    """Show what a run would send and cost. Nothing is sent, and no key is needed.

    For each judgment: the first request, exactly as it would go, and how many answers are stored and how many
    would be asked. Exits 1 if the estimate is over the cap.

    \b
    Example:
      hunch compile hunch/triage.yml --model jev-1.14.0
    """
    pipeline = open_pipeline(path, model=model, node=node, max_cost=max_cost)
    run = pipeline.new_run()
    dry_run = estimate_datasets(open_datasets(pipeline, source=source, sample=sample), run)
    show(dry_run_lines(dry_run))
    judgments = pipeline.project.judgments.values()
    if dry_run.incomplete and any(each.escalate for j in judgments for each in j.questions.values()):
        say("Escalations of answers that are not stored yet are not counted.")
    require_affordable(dry_run.estimates.values(), run.budgets)
