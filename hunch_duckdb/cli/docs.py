import shlex
from pathlib import Path
from typing import Any

import click

from hunch_duckdb.cli import options
from hunch_duckdb.cli.session import Session
from hunch_duckdb.cli.terminal import complain, say
from hunch_duckdb.errors import HunchError
from hunch_duckdb.files import refuse_to_overwrite, write_text
from hunch_duckdb.measure.results import Options
from hunch_duckdb.measure.results_file import find_results, latest_path, restore_states, staleness
from hunch_duckdb.reporting.html import PAGE_MARK, as_html


@click.command("docs")
@options.spec_path
@click.option("--output", "-o", type=options.FILE, help="The page.  [default: NAME.report.html]")
@options.selection
def command(path: Path, output: Path | None, **shared: Any) -> None:
    """Write a report of each judgment's quality, as one HTML page that needs no network.

    It shows the numbers of the last `hunch test` with the same options, and says if they are stale. It asks
    nothing. The page quotes the most confident mistakes as the model saw them, so share it as you would those
    rows.

    \b
    Example:
      hunch docs hunch/triage.yml --output report.html
    """
    if output and output.suffix.lower() not in (".html", ".htm"):
        raise click.BadParameter("the file's name must end in .html.", param_hint="--output")
    output = output or Path(f"{latest_path(path).stem}.report.html")
    refuse_to_overwrite(output, PAGE_MARK)
    chosen, pipeline = Options(**shared), Session(path, **shared).pipeline
    stale = {}
    if results := find_results(path, pipeline.project, chosen):
        stale = staleness(pipeline.project, results)
        try:
            restore_states(pipeline, results)
        except HunchError as error:
            complain(f"The mistakes are shown without their text: {error}")
    ledger = pipeline.store.ledger().to_pylist() if pipeline.store.path.exists() else []
    write_text(output, as_html(pipeline.project, results, stale, ledger))
    test = shlex.join(["hunch", "test", str(path), *(f"--{k}={v}" for k, v in chosen.given.items())])
    for name in pipeline.project.judgments:
        if name not in stale:
            complain(f"{name} has no numbers yet. Run `{test}` first.")
        elif stale[name]:
            complain(f"{name} has stale numbers (changed: {', '.join(stale[name])}). Run `{test}` again.")
    say(f"Wrote {output}")
