from pathlib import Path

import click

from hunch_duckdb.cli import options
from hunch_duckdb.cli.session import command_run, open_pipeline
from hunch_duckdb.cli.terminal import say
from hunch_duckdb.datasets.dataset import open_datasets
from hunch_duckdb.datasets.output import chosen_output, default_outputs, write_outputs
from hunch_duckdb.pipeline.run import OnError


@click.command("run")
@options.spec_path
@click.option("--output", "-o", metavar="FILE", help="A .csv, .tsv or .parquet file, or FILE.duckdb:TABLE.")
@options.source
@options.model
@options.node
@options.sample
@options.max_cost
@options.on_error
def command(
    path: Path,
    output: str | None,
    source: str | None,
    model: str | None,
    node: str | None,
    sample: int | None,
    max_cost: float | None,
    on_error: OnError,
) -> None:
    """Judge every row, asking only for the answers that are not stored.

    With --output it writes the source's columns and the answers. Without, it writes each judgment's key and
    answers as Parquet under .hunch/target/. If the estimate is over --max-cost, it asks nothing.

    \b
    Example:
      hunch run hunch/triage.yml --output triage.csv --max-cost 0.50
    """
    pipeline = open_pipeline(path, model=model, node=node, max_cost=max_cost)
    datasets = open_datasets(pipeline, source=source, sample=sample)
    outputs = [chosen_output(datasets, output)] if output else default_outputs(datasets)
    with command_run(pipeline, on_error) as run:
        rows = write_outputs(outputs, run)
        say(f"Judged {rows:,} rows; {run.tally}.")
    for each in outputs:
        say(f"Wrote {each}")
