import getpass
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from shlex import quote
from typing import Any

import click

from hunch_duckdb.cli import options
from hunch_duckdb.cli.review_keys import list_item, walk_in_terminal
from hunch_duckdb.cli.session import Session, command_run
from hunch_duckdb.cli.terminal import complain, say, say_wrapped, shown_path
from hunch_duckdb.commands.diff import open_against
from hunch_duckdb.display import counted, one_line
from hunch_duckdb.errors import ArgumentError, suggest
from hunch_duckdb.measure.database import MetricsDatabase
from hunch_duckdb.measure.diffing import judge_both
from hunch_duckdb.measure.reviews import Verdict, reviews_path
from hunch_duckdb.review.exporting import check_destination, export_sheet
from hunch_duckdb.review.importing import import_sheet
from hunch_duckdb.review.queue import JudgmentQueue, judgment_queues, review_queue
from hunch_duckdb.review.returned import ReturnedSheet
from hunch_duckdb.review.sampling import sampled_to
from hunch_duckdb.review.summary import skipped_note, summarise
from hunch_duckdb.review.walk import Walk


@click.command("review")
@options.spec_path
@click.option("--web", is_flag=True, help="Review on a page in your browser.")
@click.option(
    "--export", type=options.FILE, metavar="FILE", help="Write the queue as .xlsx or .csv, to be filled in."
)
@click.option(
    "--import",
    "returned",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Save the answers in a file that --export wrote.",
)
@click.option("--list", "list_only", is_flag=True, help="Only print the queue.")
@click.option(
    "--audit",
    type=click.IntRange(0, 10**9),
    default=30,
    show_default=True,
    metavar="N",
    help="The size of each question's random audit, in all.",
)
@click.option("--limit", type=click.IntRange(min=1), metavar="N", help="Only the first N of the queue.")
@click.option("--question", metavar="NAME", help="Only this question.")
@click.option("--reviewer", metavar="NAME", help="The name saved with each verdict.  [default: your login]")
@options.against
@options.selection
@options.max_cost
@options.on_error
def command(
    path: Path,
    web: bool,
    export: Path | None,
    returned: Path | None,
    list_only: bool,
    audit: int,
    limit: int | None,
    question: str | None,
    reviewer: str | None,
    against: str | None,
    **shared: Any,
) -> None:
    """Build gold in the terminal, in a browser or in a spreadsheet.

    The queue holds the rows where --against differs, those whose verdict has lapsed, those where the model
    and the answer key disagree, those where reviewers disagree, a blind random audit, and those below `act`.
    Verdicts are saved to JUDGMENT.reviews.csv, beside the spec.

    \b
    Examples:
      hunch review hunch/triage.yml --audit 50
      hunch review hunch/triage.yml --web
      hunch review hunch/triage.yml --export queue.xlsx
      hunch review hunch/triage.yml --import queue.xlsx --reviewer ann
    """
    if sum(map(bool, (web, export, returned, list_only))) > 1:
        raise click.UsageError("Give only one of --web, --export, --import and --list.")
    session = Session(path, **shared)
    if returned:
        if limit or question:
            raise click.UsageError("--import takes the whole file, without --limit or --question.")
        return _import(session, ReturnedSheet(returned), against, reviewer)
    project = session.pipeline.project
    known = [name for each in project.judgments.values() for name in (*each.multis, *each.questions)]
    if question is not None and question not in known:
        problem = f"there is no such question. {suggest(question, known)}"
        raise click.BadParameter(problem, param_hint="--question")
    if export:
        check_destination(export)
    with _open_queues(session, against) as queues:
        if not (queue := review_queue(queues, audit, question)):
            return say("Nothing to review. For a larger random audit, raise --audit.")
        kinds = ", ".join(f"{count:,} {kind}" for kind, count in Counter(item.kind for item in queue).items())
        say_wrapped(f"{len(queue):,} to review: {kinds}", bold=True)
        if export:
            rows = export_sheet(queues, queue, export, audits=audit, name=question, limit=limit)
            say(f"Wrote {counted(rows, 'row')} to {export}. When they are filled in, run:")
            source = f" --source {quote(session.source)}" if session.source else ""
            model = f" --model {quote(session.model)}" if session.model else ""
            target = f" --target {quote(session.target)}" if session.target else ""
            start = f"hunch review {quote(str(path))}{source}{model}{target}"
            say(f"  {start} --import {quote(str(export))} --reviewer NAME")
        elif list_only:
            for item in queue[:limit]:
                list_item(item)
        else:
            _review(Walk(queue[:limit], reviewer or getpass.getuser()), queues, question, web)
    return None


@contextmanager
def _open_queues(
    session: Session, against: str | None, sample_end: int | None = None
) -> Iterator[list[JudgmentQueue]]:
    project = session.pipeline.project
    old = open_against(session, against) if against else None
    datasets = [each if sample_end is None else sampled_to(each, sample_end) for each in session.datasets()]
    with command_run(session.pipeline, session.on_error) as run:
        judged = judge_both(datasets, old, project, run, keep_distribution=True)
    if run.tally.saved:
        say(f"{run.tally}.")
    with MetricsDatabase() as db:
        yield judgment_queues(db, judged, session.node)


def _review(walk: Walk, queues: list[JudgmentQueue], question: str | None, web: bool) -> None:
    try:
        if web:
            from hunch_duckdb.review.server import serve

            serve(
                walk, lambda: summarise(queues, question), lambda at: say(f"Open {at}\nPress Ctrl-C to stop.")
            )
        else:
            walk_in_terminal(walk)
    finally:
        say()
        for path in walk.logs:
            lines = (
                line
                for item, line in zip(walk.queue, walk.passed, strict=False)
                if reviews_path(item.judgment) == path
            )
            _say_saved([line for line in lines if line], path)
        if walk.skipped_audits:
            say(skipped_note(walk.skipped_audits))


def _say_saved(lines: Sequence[Verdict], path: Path) -> None:
    say(f"Saved {counted(sum(line.verdict != 'skipped' for line in lines), 'verdict')} to {shown_path(path)}")


def _import(session: Session, sheet: ReturnedSheet, against: str | None, reviewer: str | None) -> None:
    names = {name.casefold(): name for name in session.pipeline.project.judgments}
    if not (name := names.get(sheet.stamp.judgment.casefold())):
        exported = one_line(sheet.stamp.judgment, 60)
        raise ArgumentError(
            f"{sheet.path} was exported from the judgment {exported}, which {session.path} lacks."
        )
    with _open_queues(replace(session, node=name), against, sheet.stamp.sample_end) as queues:
        imported = import_sheet(queues[0], sheet, reviewer or getpass.getuser(), is_named=bool(reviewer))
        for warning in imported.warnings:
            complain(warning)
        if imported.verdicts:
            _say_saved(imported.verdicts, reviews_path(queues[0].judgment))
        else:
            say(f"Nothing new in {sheet.path}.")
        if blank := sum(line.verdict == "skipped" for line in imported.verdicts):
            say(f"Recorded {counted(blank, 'blank audit cell')} as skipped.")
        if imported.unchanged:
            say(f"{counted(imported.unchanged, 'verdict')} had been saved before.")
        for each in summarise(queues) if imported.verdicts else ():
            say(
                f"\n{each.name}" + (f": accuracy {each.accuracy}, {each.interval}" if each.interval else ""),
                bold=True,
            )
            for note in each.notes:
                say_wrapped(note, "  ")
