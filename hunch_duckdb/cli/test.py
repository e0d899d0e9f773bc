from pathlib import Path
from typing import Any

import click

from hunch_duckdb.cli import options
from hunch_duckdb.cli.session import Session, add_step_summary
from hunch_duckdb.cli.terminal import say, say_wrapped, show, shown_path
from hunch_duckdb.commands.test import score_session
from hunch_duckdb.files import refuse_to_overwrite, write_text, writing
from hunch_duckdb.reporting.test import JUNIT_MARK, as_junit, as_markdown, as_terminal
from hunch_duckdb.reporting.wording import conclusion


@click.command("test")
@options.spec_path
@click.option("--junit", type=options.FILE, help="Also write JUnit XML to this file.")
@options.selection
@options.max_cost
@options.on_error
def command(path: Path, junit: Path | None, **shared: Any) -> None:
    """Measure the answers against gold, and enforce the spec's thresholds.

    It asks only for answers that are not stored, and nothing if their estimate is over --max-cost. A finished
    run writes .hunch/target/NAME.json; a stopped one leaves none. Exits 1 if a check fails or the run stops,
    and 2 if a spec is wrong.

    \b
    Example:
      hunch test hunch/triage.yml --max-cost 0.50
    """
    if junit and junit.suffix.lower() != ".xml":
        raise click.BadParameter("the file's name must end in .xml.", param_hint="--junit")
    if junit:
        refuse_to_overwrite(junit, JUNIT_MARK)
        with writing(junit):
            junit.unlink(missing_ok=True)
    session = Session(path, **shared)
    results = score_session(session)
    show(as_terminal(results))
    add_step_summary(as_markdown(results))
    if junit:
        write_text(junit, as_junit(results))
    written = " and ".join(str(shown_path(each)) for each in results.files)
    say(f"{session.tally}.\nWrote {written or 'no results: the store is read-only.'}")
    say_wrapped(conclusion(results), color="green" if results.passed else "red", bold=True)
    raise SystemExit(0 if results.passed else 1)
