from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from hunch_duckdb.cli import options
from hunch_duckdb.cli.session import Session, add_step_summary, command_run
from hunch_duckdb.cli.terminal import say, say_wrapped, show, shown_path
from hunch_duckdb.files import is_writable, refuse_to_overwrite, write_text, writing
from hunch_duckdb.measure.results import Options
from hunch_duckdb.measure.results_file import latest_path, results_path, write_results
from hunch_duckdb.measure.scoring import score_datasets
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
    session = Session(path, **shared)
    given = Options(session.source, session.model, session.node, session.sample, session.target)
    latest, target = latest_path(path), results_path(path, given)
    # Beside a store that is mounted read-only, the checks still run and decide the exit code.
    kept = [latest, target] if is_writable(latest.parent) else []
    for earlier in filter(None, (*kept, junit)):
        with writing(earlier):
            earlier.unlink(missing_ok=True)
    datasets, settings = session.datasets(), session.pipeline.project.target
    used = replace(given, model=given.model or settings.model, sample=given.sample or settings.sample)
    with command_run(session.pipeline, session.on_error) as run:
        results = score_datasets(datasets, run, path, used)
    show(as_terminal(results))
    add_step_summary(as_markdown(results))
    if junit:
        write_text(junit, as_junit(results))
    write_results(kept, results)
    written = " and ".join(str(shown_path(each)) for each in kept) or "no results: the store is read-only."
    say(f"{run.tally}.\nWrote {written}")
    say_wrapped(conclusion(results), color="green" if results.passed else "red", bold=True)
    raise SystemExit(0 if results.passed else 1)
