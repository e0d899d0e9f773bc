from pathlib import Path
from typing import Any

import click

from hunch_duckdb.cli import options
from hunch_duckdb.cli.session import Session
from hunch_duckdb.cli.terminal import say, show
from hunch_duckdb.datasets.dataset import estimate_datasets
from hunch_duckdb.datasets.history import History
from hunch_duckdb.display import counted
from hunch_duckdb.pipeline.missing import require_affordable
from hunch_duckdb.reporting.cost import dry_run_lines


@click.command("compile")
@options.spec_path
@options.selection
@options.max_cost
def command(path: Path, **shared: Any) -> None:
    """Show what a run would send and cost. Nothing is sent, and no key is needed.

    For each judgment: the first request, exactly as it would go, and how many answers are stored and how many
    would be asked. Exits 1 if the estimate is over the cap.

    \b
    Example:
      hunch compile hunch/triage.yml --model jev-1.14.0
    """
    session = Session(path, **shared)
    history = History(datasets := session.datasets(), session.model)
    run = session.pipeline.new_run(earlier=history.find)
    dry_run = estimate_datasets(datasets, run)
    show(dry_run_lines(dry_run))
    if history.stale:
        kept = counted(history.stale, "answer")
        say(f"`hunch run` would keep {kept} to an earlier wording. Other commands would ask those again.")
    for reason in history.refusals():
        say(f"`hunch run` needs --allow-change. {reason}")
    judgments = session.pipeline.project.judgments.values()
    if dry_run.incomplete and any(each.escalate for j in judgments for each in j.questions.values()):
        say("Escalations of answers that are not stored yet are not counted.")
    require_affordable(dry_run.estimates.values(), run.budgets)
