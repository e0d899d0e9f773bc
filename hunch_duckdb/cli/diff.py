import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from hunch_duckdb.cli import options
from hunch_duckdb.cli.session import Session, add_step_summary
from hunch_duckdb.cli.terminal import complain, say, say_wrapped, show
from hunch_duckdb.commands.diff import diff_session
from hunch_duckdb.reporting.diff import as_markdown, as_terminal, conclusion


@click.command("diff")
@options.spec_path
@options.against
@click.option("--model", metavar="MODEL", help="Use this engine on the new side. Alone, it compares engines.")
@click.option("--fail-on-regression", is_flag=True, help="Exit 1 if the new answers are significantly worse.")
@click.option(
    "--max-drop",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    metavar="SHARE",
    help="Exit 1 unless a larger drop in accuracy is ruled out with 95% confidence.",
)
@click.option("--gold-only", is_flag=True, help="Compare, and ask about, only the rows with gold.")
@click.option(
    "--format", "style", type=click.Choice(["text", "markdown", "json"]), default="text", show_default=True
)
@click.option(
    "--limit",
    type=click.IntRange(0, 10**9),
    default=10,
    show_default=True,
    metavar="N",
    help="List this many flips for each question.",
)
@options.source
@options.node
@options.sample
@options.target
@options.max_cost
@options.on_error
def command(
    path: Path,
    against: str | None,
    fail_on_regression: bool,
    max_drop: float | None,
    gold_only: bool,
    style: str,
    limit: int,
    **shared: Any,
) -> None:
    """Show what a change to a spec does to its answers.

    The old and the new spec both run on today's rows, gold and reviews. Only answers that are not stored are
    asked, under one cap. It exits 0 whatever changed, unless --fail-on-regression or --max-drop is given.

    \b
    Examples:
      hunch diff hunch/triage.yml --against git:origin/main
      hunch diff hunch/triage.yml --against git:origin/main --max-drop 0.02 --gold-only
      hunch diff hunch/triage.yml --model jev-1.14.0 --max-cost 0.50
    """
    session = Session(path, **shared)
    if not against and not session.model:
        raise click.UsageError(
            "Say what to compare with: --against git:REF, --against PATH or --model MODEL."
        )
    diff = diff_session(session, against or None, limit=limit, max_drop=max_drop, gold_only=gold_only)
    add_step_summary(markdown := as_markdown(diff, diff.source))
    if style == "text":
        show([*as_terminal(diff, diff.source), f"{session.tally}."])
        say_wrapped(
            conclusion(diff),
            color="red" if diff.regressed or diff.drop_ruled_out is False else None,
            bold=True,
        )
    else:
        say(markdown if style == "markdown" else json.dumps(asdict(diff), indent=2))
        complain(f"{session.tally}.")
    failed = not diff.passed if fail_on_regression else diff.drop_ruled_out is False
    raise SystemExit(1 if failed else 0)
