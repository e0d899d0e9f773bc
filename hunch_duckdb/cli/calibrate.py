from pathlib import Path

import click

from hunch_duckdb.cli import options
from hunch_duckdb.cli.session import command_run
from hunch_duckdb.cli.terminal import say, show, shown_path
from hunch_duckdb.commands.session import command_budget
from hunch_duckdb.datasets.dataset import open_datasets
from hunch_duckdb.dbt.generated import sync_after_edit
from hunch_duckdb.errors import ArgumentError, HunchError, suggest
from hunch_duckdb.measure.calibrating import calibrate_datasets
from hunch_duckdb.measure.calibration_results import save
from hunch_duckdb.pipeline.checks import load_project
from hunch_duckdb.pipeline.loading import pipeline_for
from hunch_duckdb.reporting.calibration import as_terminal


@click.command("calibrate")
@options.spec_path
@click.option(
    "--accuracy",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    metavar="SHARE",
    help="Also set the lowest act that keeps this accuracy with 95% confidence.",
)
@click.option("--question", metavar="NAME", help="Only this question. The others keep what they have.")
@click.option("--node", metavar="JUDGMENT", help="Only this judgment of a folder.")
@options.source
@options.target
@options.max_cost
def command(
    path: Path,
    accuracy: float | None,
    question: str | None,
    node: str | None,
    source: str | None,
    target: str | None,
    max_cost: float | None,
) -> None:
    """Correct each question's probabilities from gold and reviews.

    A correction is kept only if it helps on rows that it was not fitted to. It is written beside the spec, as
    NAME.calibration.json, and the spec is edited to name it. Commit both. Only rows with gold and no stored
    answer are asked. Exits 1 if nothing could be fitted, or no act reaches --accuracy.

    \b
    Example:
      hunch calibrate hunch/triage.yml --accuracy 0.95
    """
    project = load_project(path, target=target, read=None)
    for name, own in load_project(path, read=None).judgments.items() if target else ():
        if (model := project.judgments[name].spec.model) != own.spec.model:
            raise ArgumentError(
                f"A calibration is for the spec's own engine, {own.spec.model}, and the target {target} "
                f"uses {model}; nothing asked. Choose another target, or none."
            )
    project = project.only(node) if node else project
    names = [name for each in project.judgments.values() for name in (*each.multis, *each.questions)]
    if question and question not in names:
        raise ArgumentError(f"There is no question named {question!r}. {suggest(question, names)}")
    pipeline = pipeline_for(project, command_budget(project, max_cost))
    datasets = open_datasets(pipeline, source=source)
    with command_run(pipeline) as run:
        results = calibrate_datasets(datasets, run, accuracy=accuracy, question=question, node=node)
    show(as_terminal(results))
    written = save(results)
    say(f"{run.tally}.")
    say("\n".join(f"Wrote {shown_path(each)}" for each in written) or "Nothing was changed.")
    load_project(path)  # This reports a correction that is still stale.
    for spec in filter(None, (each.judgment.file for each in results if written)):
        for change in sync_after_edit(spec):
            say(f"Wrote {shown_path(change.path)}")
    if not any(attempt.after for each in results for attempt in each.attempts):
        raise HunchError(
            f"Nothing could be fitted. Add gold with `hunch review {project.last.command_path}`."
        )
    if any(not advice.act for each in results for advice in each.acts.values()):
        raise HunchError(
            "--accuracy was not reached for every question. More gold, or a lower one, may reach it."
        )
