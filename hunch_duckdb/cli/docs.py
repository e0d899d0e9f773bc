import shlex
from pathlib import Path

import click

from hunch_duckdb.cli import options
from hunch_duckdb.cli.session import open_pipeline
from hunch_duckdb.cli.terminal import complain, say
from hunch_duckdb.measure.report.page import PAGE_MARK, find_results, render_page, staleness
from hunch_duckdb.measure.results import latest_path, refuse_to_overwrite, write_whole


@click.command("docs")
@options.spec_path
@click.option(
    "--output",
    "-o",
    type=click.Path(dir_okay=False, path_type=Path),
    help="The page.  [default: NAME.report.html]",
)
@options.source
@options.model
@options.node
@options.sample
def command(
    path: Path,
    output: Path | None,
    source: str | None,
    model: str | None,
    node: str | None,
    sample: int | None,
) -> None:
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
    given = {"source": source, "model": model, "node": node, "sample": sample}
    pipeline = open_pipeline(path, model=model, node=node)
    results = find_results(path, pipeline.project, given)
    test = shlex.join(
        ["hunch", "test", str(path), *(f"--{name}={value}" for name, value in given.items() if value)]
    )
    write_whole(output, render_page(pipeline, results))
    for name, judgment in pipeline.project.judgments.items():
        if not results or name not in results["judgments"]:
            complain(f"{name} has no numbers yet. Run `{test}` first.")
        elif changed := staleness(judgment, results):
            complain(f"{name} has stale numbers (changed: {', '.join(changed)}). Run `{test}` again.")
    say(f"Wrote {output}")
