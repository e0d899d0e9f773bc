import math
import shlex
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import click

from hunch_duckdb.cli import options
from hunch_duckdb.cli.terminal import say, say_table
from hunch_duckdb.display import one_line, percent
from hunch_duckdb.engines.student.folder import ARRAYS, Kind
from hunch_duckdb.errors import HunchError
from hunch_duckdb.pipeline.checks import load_project
from hunch_duckdb.remote.budget import format_dollars

if TYPE_CHECKING:
    from hunch_duckdb.distill.cascade import Cascade
    from hunch_duckdb.distill.distilling import Distilled

_RARE_SHOWN = 10


@click.command("distill")
@options.spec_path
@click.option(
    "--student",
    type=click.Choice(get_args(Kind)),
    help="fast reads words, accurate adds their meaning, and probe also reads the question. By default, "
    "cross-validation chooses.",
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
def command(
    path: Path,
    student: Kind | None,
    output: Path | None,
    holdout: float | None,
    agreement: float | None,
    source: str | None,
    model: str | None,
    node: str | None,
) -> None:
    """Train a free local student from reviews, gold and stored answers, in that order of trust.

    It asks nothing. It writes a folder to commit, with a spec that uses the student. Some providers' terms
    restrict training on their answers: check yours.

    \b
    Examples:
      hunch distill hunch/triage.yml
      hunch distill hunch/triage.yml --student fast --agreement 0.98
    """
    if math.isnan((holdout or 0) + (agreement or 0)):
        raise click.UsageError("--holdout and --agreement take a number between 0 and 1.")
    if agreement and holdout == 0:
        raise click.UsageError("--agreement is measured on held-out rows, so --holdout cannot be 0.")
    if not find_spec("sklearn"):
        raise HunchError(
            "Training needs scikit-learn: install the `distill` extra. Using a student does not."
        )
    from hunch_duckdb.distill.distilling import distill, earlier_student

    # A spec whose student is out of date is just what this command is for.
    project = load_project(path, retraining=True)
    if not node and len(project.judgments) > 1:
        raise click.UsageError(f"A student learns one judgment. Give --node: {', '.join(project.judgments)}.")
    name = node or project.last.name
    earlier = earlier_student(project.only(name).last)
    project = (load_project(path, model=model, retraining=True) if model else project).only(name)
    done = distill(
        project, student, earlier=earlier, folder=output, source=source, holdout=holdout, agreement=agreement
    )
    held = f"{done.held_out:,} held out" + (
        f", {done.unused:,} more than a student takes" if done.unused else ""
    )
    say(f"Trained the {done.kind} student on {done.trained:,} distinct rows; {held}.")
    if len(done.losses) > 1:
        losses = ", ".join(f"{kind} {loss:.3f}" for kind, loss in done.losses.items())
        say(f"It is the quickest kind with about the lowest cross-validated log loss: {losses}.")
    say(f"It answers about {float(f'{done.rows_a_second:.2g}'):,.0f} rows a second on this machine.\n")
    _show_grades(done)
    _show_rare(done)
    if done.cascade and agreement:
        _show_cascade(done.cascade, agreement)
    say(f"\nWrote {done.folder} ({(done.folder / ARRAYS).stat().st_size / 1e6:.2f} MB). Nothing was asked.")
    rows = ["--source", source] if source else []
    say(f"Next: hunch run {shlex.join([str(done.spec), *rows])} --output answers.csv")


def _share(measured: dict[str, Any] | None) -> str:
    if not measured:
        return "not measured"
    interval = f"{measured['low']:.0%} to {measured['high']:.0%}"
    return f"{percent(measured['value'])} ({interval}) of {measured['rows']:,}"


def _show_grades(done: "Distilled") -> None:
    say_table(
        ["question", "reviews", "gold", "answers", "right when held out"],
        (
            [one_line(name, 30), *(f"{rows:,}" for rows in grade.taught.values()), _share(grade.accuracy)]
            for name, grade in done.grades.items()
        ),
    )
    if unused := sum(grade.unused_answers for grade in done.grades.values()):
        say(f"Left out {unused:,} answers of the local engine: this much gold teaches better without them.")


def _show_rare(done: "Distilled") -> None:
    rare = [(name, answer) for name, grade in done.grades.items() for answer in grade.rare]
    if not rare:
        return
    rare.sort(key=lambda each: each[1].recall["value"] if each[1].recall else 0)
    whose = "The cascade's recall of the teacher's" if done.cascade else "The student's recall of them"
    say(f"\nWarning: an overall figure can hide misses on rare answers. {whose}:", color="yellow")
    say_table(
        ["question", "answer", "taught", "recall when held out"],
        (
            [one_line(name, 20), one_line(answer.label, 28), f"{answer.taught:,}", _share(answer.recall)]
            for name, answer in rare[:_RARE_SHOWN]
        ),
        text_columns=2,
    )
    if rare[_RARE_SHOWN:]:
        say(f"  and {len(rare) - _RARE_SHOWN:,} more, none with a lower measured recall.")


def _show_cascade(cascade: "Cascade", agreement: float) -> None:
    say(
        f"\nWith {cascade.teacher} behind it, each question agrees with that teacher on at least "
        f"{agreement * 100:g}% of distinct rows, with 95% confidence:"
    )
    say_table(
        ["question", "act", "held out", "agreed", "kept local"],
        (
            [one_line(name, 30), f"{p.act:g}", f"{p.rows:,}", percent(p.agreement), percent(p.kept_local)]
            for name, p in cascade.guarantees.items()
        ),
    )
    say(f"{percent(cascade.kept_local)} of rows are kept local, and never reach the teacher.")
    if cascade.dollars:
        alone, behind = map(format_dollars, (round(each, 2) for each in cascade.dollars))
        say(f"A million rows would cost about {behind} instead of {alone}.")
    if cascade.unanswered:
        say(
            f"{cascade.unanswered:,} rows have no stored answer. The promise covers them only if the "
            "answered rows were drawn at random, as --sample draws them."
        )
