import math
import os
import shlex
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, get_args

import click

from hunch_duckdb.cli import options
from hunch_duckdb.cli.terminal import say, show
from hunch_duckdb.engines.student.folder import ARRAYS, Kind
from hunch_duckdb.errors import ArgumentError, BudgetError, HunchError
from hunch_duckdb.pipeline.checks import load_project
from hunch_duckdb.remote.budget import DEFAULT_CAP, Budget
from hunch_duckdb.spec.project import Project

if TYPE_CHECKING:
    from hunch_duckdb.distill.distilling import Distilled, Distiller

_MINUTES = 60


@click.command("distill")
@options.spec_path
@click.option(
    "--budget",
    type=click.FloatRange(min=0),
    metavar="DOLLARS",
    help="Ask the teacher, and plan a cascade in which teaching and the rest of the source cost this much.",
)
@click.option(
    "--minutes",
    type=click.FloatRange(min=0, min_open=True),
    metavar="N",
    help=f"With --budget, how long a free teacher may work on the whole source.  [default: {_MINUTES}]",
)
@click.option("--apply", is_flag=True, help="Edit the spec to use the student, and sync its dbt macros.")
@click.option(
    "--student",
    type=click.Choice(get_args(Kind)),
    help="fast reads words, accurate adds their meaning, and probe also reads the question. By default, "
    "cross-validation chooses, or with --budget the number of rows.",
)
@click.option(
    "--output",
    "-o",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="The student's folder. By default, students/<judgment> beside the spec.",
)
@click.option(
    "--holdout",
    type=click.FloatRange(0, 1, max_open=True),
    metavar="SHARE",
    help="The share of rows kept from training. By default 0.2, up to 500 rows; 0.3 with --agreement.",
)
@click.option(
    "--agreement",
    type=click.FloatRange(0.5, 1, max_open=True),
    metavar="SHARE",
    help="Write a cascade that agrees with the teacher on this share of rows, with 95% confidence.",
)
@options.source
@options.model
@options.node
@options.target
def command(
    path: Path,
    budget: float | None,
    minutes: float | None,
    apply: bool,
    student: Kind | None,
    output: Path | None,
    holdout: float | None,
    agreement: float | None,
    source: str | None,
    model: str | None,
    node: str | None,
    target: str | None,
) -> None:
    """Train a free local student, and write it to a folder to commit.

    With --budget it asks the spec's model, in rounds, and reaches the highest agreement with it that the
    budget allows, or --agreement as cheaply as it can. Without, it asks nothing, and learns from reviews,
    gold and stored answers. Some providers' terms restrict training on their answers: check yours.

    \b
    Examples:
      hunch distill hunch/triage.yml --budget 5 --apply
      hunch distill hunch/triage.yml --student fast --agreement 0.98
    """
    if math.isnan((holdout or 0) + (agreement or 0) + (minutes or 0)):
        raise click.UsageError(
            "--holdout and --agreement take a number between 0 and 1, and --minutes a number."
        )
    if agreement and holdout == 0:
        raise click.UsageError("--agreement is measured on held-out rows, so --holdout cannot be 0.")
    if minutes and budget is None:
        raise click.UsageError("--minutes goes with --budget. For a free teacher, give --budget 0.")
    if budget is not None and holdout is not None:
        raise click.UsageError("--budget chooses how many rows to hold out. Leave out --holdout.")
    if budget is not None and student == "probe":
        raise click.UsageError(
            "A probe is too slow to choose its own rows. Give fast or accurate with --budget."
        )
    if not find_spec("sklearn"):
        raise HunchError(
            "Training needs scikit-learn: install the `distill` extra. Using a student does not."
        )
    from hunch_duckdb.distill.distilling import Distiller
    from hunch_duckdb.reporting.distill import student_lines

    # A spec whose student is out of date is just what this command is for.
    project = load_project(path, retraining=True)
    if not node and len(project.judgments) > 1:
        raise click.UsageError(f"A student learns one judgment. Give --node: {', '.join(project.judgments)}.")
    name = node or project.last.name
    written = project.only(name).last
    if model or target:
        project = load_project(path, model=model, target=target, retraining=True)
    project = project.only(name)
    if apply and not model and (teacher := project.last.spec.model) != written.spec.model:
        raise ArgumentError(
            f"--apply changes the spec for every target, and the target {target} would put a student of "
            f"{teacher} in place of {written.spec.model}; nothing asked. Choose another target, or leave out "
            "--apply. To learn from that engine on purpose, name it with --model."
        )
    distiller = Distiller(
        project, written=written, folder=output, source=source, agreement=agreement, apply=apply
    )
    rest = [*(["--source", source] if source else []), *(["--target", target] if target else [])]
    if budget is None:
        done, asked = distiller.from_stored(student, holdout), "Nothing was asked."
        show(student_lines(done))
    elif planned := _on_budget(distiller, project, student, budget, minutes or _MINUTES):
        done, asked, left = planned
        rest += ["--max-cost", f"{left:.2f}"] if left > DEFAULT_CAP else []
    else:
        return
    say(f"\nWrote {done.folder} ({(done.folder / ARRAYS).stat().st_size / 1e6:.2f} MB). {asked}")
    in_dbt = apply and _sync(project)
    for each, settings in project.last.spec.targets.items() if apply else ():
        if settings.model:
            say(f"The target {each} still uses {settings.model}. For the student, remove its `model`.")
    run = f"hunch run {shlex.join([str(done.spec), *rest])} --output answers.csv"
    say(f"Next: dbt build, or {run}" if in_dbt else f"Next: {run}")


def _on_budget(
    distiller: "Distiller", project: Project, kind: Kind | None, dollars: float, minutes: float
) -> "tuple[Distilled, str, float] | None":
    """The student, what was asked, and the dollars left for the rest. None if no student is needed."""
    from hunch_duckdb.cli.session import command_run
    from hunch_duckdb.commands.session import command_budget
    from hunch_duckdb.distill.planning import Spending
    from hunch_duckdb.pipeline.loading import pipeline_for
    from hunch_duckdb.reporting.distill import plan_lines, round_line, student_lines

    budget = Budget(dollars, name="--budget")
    with command_run(pipeline_for(project, budget), "null") as run:
        # --budget also covers later commands, so it does not replace the target's cap on this one.
        run = replace(run, budgets=(*run.budgets, command_budget(project, None)))
        plan, done = distiller.on_budget(kind, Spending(run, minutes, lambda each: say(round_line(each))))
    show([*(student_lines(done) if done else ()), *plan_lines(plan)])
    if plan.shortfall:
        raise BudgetError(f"{plan.shortfall} No student was written, and no answer will be paid for again.")
    return (done, f"{run.tally}.", budget.left if plan.paid else 0) if done else None


def _sync(project: Project) -> bool:
    """Whether any dbt macro was written."""
    from hunch_duckdb.dbt.generated import sync_after_edit

    assert project.last.file
    say(f"Edited {project.last.label} to use it.")
    changes = sync_after_edit(project.last.file)
    for change in changes:
        say(f"Wrote {os.path.relpath(change.path)}")
    return bool(changes)
