import json
from pathlib import Path

import click

from hunch_duckdb.cli import options
from hunch_duckdb.cli.session import open_pipeline
from hunch_duckdb.cli.terminal import say
from hunch_duckdb.datasets.dataset import estimate_datasets, open_datasets
from hunch_duckdb.pipeline.missing import require_affordable
from hunch_duckdb.remote.budget import format_dollars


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
    for (judgment, engine), estimate in dry_run.estimates.items():
        say(f"{judgment} on {engine}", bold=True)
        if estimate.first_request:
            say(json.dumps(estimate.first_request, indent=2, ensure_ascii=False))
            if estimate.at_most:
                say("Any upstream answer in its state is shown empty until that is stored.")
        say(f"{estimate}\n")
    dollars = sum(estimate.dollars or 0 for estimate in dry_run.estimates.values())
    unknown = any(estimate.dollars is None for estimate in dry_run.estimates.values())
    more = ", and more at an unknown price" if unknown else ""
    say(f"Estimate: {format_dollars(dollars)}{more}. Nothing was sent.")
    questions = (
        question
        for judgment in pipeline.project.judgments.values()
        for question in judgment.questions.values()
    )
    if dry_run.incomplete and any(question.escalate for question in questions):
        say("Escalations of answers that are not stored yet are not counted.")
    require_affordable(dry_run.estimates.values(), run.budgets)
