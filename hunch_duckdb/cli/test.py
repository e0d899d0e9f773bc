import json
from pathlib import Path
from typing import Any

import click

from hunch_duckdb.cli import options
from hunch_duckdb.cli.session import Session, add_step_summary
from hunch_duckdb.cli.terminal import say, say_wrapped, show, shown_path
from hunch_duckdb.commands.test import score_session
from hunch_duckdb.files import refuse_to_overwrite, write_text, writing
from hunch_duckdb.measure.results_format import results_schema
from hunch_duckdb.reporting.test import JUNIT_MARK, as_junit, as_markdown, as_terminal
from hunch_duckdb.reporting.wording import conclusion


def _print_schema(context: click.Context, _: click.Parameter, wanted: bool) -> None:
    if wanted:
        say(json.dumps(results_schema(), indent=2))
        context.exit()


@click.command("test")
@options.spec_path
@click.option("--junit", type=options.FILE, help="Also write JUnit XML to this file.")
@click.option("--receipt", is_flag=True, help="Also write the results beside the spec, to be committed.")
@click.option(
    "--schema",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_print_schema,
    help="Print the JSON Schema of the results file.",
)
@options.selection
@options.max_cost
@options.on_error
def command(path: Path, junit: Path | None, receipt: bool, **shared: Any) -> None:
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
    results = score_session(session, receipt=receipt)
    show(as_terminal(results))
    add_step_summary(as_markdown(results))
    if junit:
        write_text(junit, as_junit(results))
    say(f"{session.tally}.")
    for each in filter(None, (*results.files, results.receipt)):
        say(f"Wrote {shown_path(each)}")
    if not results.files:
        say("Wrote no results: the store is read-only.")
    say_wrapped(conclusion(results), color="green" if results.passed else "red", bold=True)
    raise SystemExit(0 if results.passed else 1)
