import math
import time
from pathlib import Path

import click

from hunch_duckdb.cli import options
from hunch_duckdb.cli.terminal import say, shown_path
from hunch_duckdb.display import counted
from hunch_duckdb.errors import ArgumentError, suggest
from hunch_duckdb.store.location import store_from_here
from hunch_duckdb.store.traffic import TrafficLog, size_limit


@click.group("traffic", invoke_without_command=True)
@click.option("--store", "path", type=options.FILE, help="The file of the store that the log is beside.")
@click.pass_context
def command(ctx: click.Context, path: Path | None) -> None:
    """Show or erase the rows that judge(log=True) has kept.

    To use them, give --traffic to test, diff, review or distill.

    \b
    Example:
      hunch traffic
    """
    log = ctx.obj = TrafficLog.beside(store_from_here(path))
    if ctx.invoked_subcommand:
        return
    if not (summary := log.summary()):
        say(f"No traffic is logged in {shown_path(log.path)}.")
        return
    say(f"{shown_path(log.path)}: {log.path.stat().st_size / 1e6:,.2f} MB of {size_limit() / 1e6:g} MB")
    for each in summary:
        first, last = (
            time.strftime("%Y-%m-%d %H:%M", time.gmtime(at)) for at in (each.first_at, each.last_at)
        )
        seen = f"{counted(each.rows, 'row')} from {counted(each.calls, 'call')}"
        say(f"  {each.judgment}: {seen}, {first} to {last} UTC")


@command.command("prune")
@click.option("--judgment", metavar="NAME", help="Rows logged for this judgment.")
@click.option(
    "--older-than",
    type=click.IntRange(0, 36_500),
    metavar="DAYS",
    help="Rows not seen for this long; 0 is all.",
)
@click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
@click.pass_obj
def prune(log: TrafficLog, judgment: str | None, older_than: int | None, yes: bool) -> None:
    """Erase the logged rows that match every option given. Their stored answers are kept."""
    if judgment is None and older_than is None:
        raise click.UsageError("Say what to erase, with --judgment or --older-than.")
    names = [each.judgment for each in log.summary()]
    if judgment is not None and names and judgment not in names:
        raise ArgumentError(f"No traffic is logged for {judgment!r}. {suggest(judgment, names)}")
    before = time.time() - older_than * 86_400 if older_than else math.inf
    if not yes and (count := log.prune(judgment=judgment, before=before, dry_run=True)):
        click.confirm(f"Erase {counted(count, 'logged row')}?", abort=True)
    say(f"Erased {counted(log.prune(judgment=judgment, before=before, dry_run=False), 'logged row')}.")
