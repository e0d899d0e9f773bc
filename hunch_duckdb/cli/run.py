from pathlib import Path
from typing import Any

import click

from hunch_duckdb.cli import options
from hunch_duckdb.cli.session import Session
from hunch_duckdb.cli.terminal import say
from hunch_duckdb.commands.run import run_session
from hunch_duckdb.display import counted


@click.command("run")
@options.spec_path
@click.option("--output", "-o", metavar="FILE", help="A .csv, .tsv or .parquet file, or FILE.duckdb:TABLE.")
@options.selection
@options.max_cost
@options.on_error
@click.option("--allow-change", is_flag=True, help="Accept an edit that the spec's `on_change` would refuse.")
def command(path: Path, output: str | None, allow_change: bool, **shared: Any) -> None:
    """Judge every row, asking only for the answers that are not stored.

    With --output it writes the source's columns and the answers. Without, it writes each judgment's key and
    answers as Parquet under .hunch/target/. If the estimate is over --max-cost, it asks nothing.

    \b
    Example:
      hunch run hunch/triage.yml --output triage.csv --max-cost 0.50
    """
    session = Session(path, **shared)
    result = run_session(session, output, allow_change=allow_change)
    say(f"Judged {'a sample of ' if result.sampled else ''}{result.rows:,} rows; {session.tally}.")
    if result.stale:
        say(f"Kept {counted(result.stale, 'answer')} to an earlier wording, marked in the _stale columns.")
    for each in result.outputs:
        say(f"Wrote {each}")
