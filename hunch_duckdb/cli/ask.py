import shlex
from pathlib import Path

import click
import yaml

from hunch_duckdb.cli import options
from hunch_duckdb.cli.session import Session, command_run
from hunch_duckdb.cli.terminal import say, show
from hunch_duckdb.datasets.dataset import judge_datasets, open_datasets
from hunch_duckdb.reporting.ask import as_terminal, collect_answers
from hunch_duckdb.spec.models import CsvSettings
from hunch_duckdb.starter.from_question import ACT, write_spec


@click.command("ask")
@click.argument("question")
@click.argument("rows", type=click.Path(exists=True, path_type=Path))
@click.option("--options", "choices", metavar="A,B,C", help="Choose one of these, instead of yes or no.")
@click.option("--state", metavar="A,B", help="The columns that the model sees. By default, those with prose.")
@click.option("--name", help="The spec's name. By default, made from the question.")
@click.option("--csv", metavar="YAML", help="The spec's `csv` settings, such as '{encoding: cp1252}'.")
@options.model
@options.sample
@options.max_cost
def command(
    question: str,
    rows: Path,
    choices: str | None,
    state: str | None,
    name: str | None,
    csv: str | None,
    model: str | None,
    sample: int | None,
    max_cost: float | None,
) -> None:
    """Ask QUESTION of each row of a file, and show the split and the least certain rows.

    It writes a spec in this folder, and runs it on the free local model unless --model is given.

    \b
    Examples:
      hunch ask "Is the customer asking for a refund?" messages.csv
      hunch ask "Which team?" messages.csv --options billing,delivery,account
    """
    if choices and not _listed(choices):
        raise click.BadParameter("list the options, as in billing,delivery.", param_hint="--options")
    settings = _csv_settings(csv) if csv else None
    path = write_spec(question, rows, _listed(choices), _listed(state), name=name, csv=settings, model=model)
    pipeline = Session(path, max_cost=max_cost).pipeline
    say(f"Wrote {path}. {pipeline.project.last.spec.model} reads: {', '.join(pipeline.project.columns)}")
    with command_run(pipeline) as run:
        answers = judge_datasets(open_datasets(pipeline, sample=sample), run, collect_answers)
    show(as_terminal(answers, ACT))
    quoted = shlex.quote(str(path))
    say(f"\n{run.tally}.\nNext: hunch run {quoted} --output answers.csv")
    say(f"To find out how often it is right: hunch review {quoted}")


def _csv_settings(written: str) -> CsvSettings:
    try:
        return CsvSettings.model_validate(yaml.safe_load(written))
    except (yaml.YAMLError, ValueError) as error:
        advice = "give any of encoding, delimiter and skip, as in '{encoding: cp1252, skip: 1}'."
        raise click.BadParameter(advice, param_hint="--csv") from error


def _listed(written: str | None) -> list[str]:
    return [each.strip() for each in (written or "").split(",") if each.strip()]
