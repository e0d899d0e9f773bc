import getpass
import sys
import textwrap
from collections import Counter
from pathlib import Path
from typing import Any

import click

from hunch_duckdb.cli import options
from hunch_duckdb.cli.diff import open_against
from hunch_duckdb.cli.session import Session, command_run
from hunch_duckdb.cli.terminal import say, say_wrapped, shown_path
from hunch_duckdb.display import counted, one_line, printable
from hunch_duckdb.errors import suggest
from hunch_duckdb.measure.database import MetricsDatabase
from hunch_duckdb.measure.diffing import judge_both
from hunch_duckdb.measure.queue import KINDS, Item, review_queue
from hunch_duckdb.measure.reviews import Verdict, VerdictLog, reviews_path
from hunch_duckdb.reporting.text import WIDTH
from hunch_duckdb.reporting.wording import state_text
from hunch_duckdb.spec.checks import match_label
from hunch_duckdb.spec.prompt import as_text

_DROPPING_KEYS = {"a": "ambiguous", "c": "needs_context"}


@click.command("review")
@options.spec_path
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
    list_only: bool,
    audit: int,
    limit: int | None,
    question: str | None,
    reviewer: str | None,
    against: str | None,
    **shared: Any,
) -> None:
    """Build gold in the terminal, one key for each verdict.

    It shows the rows where --against differs, those whose verdict has lapsed, those where the model and the
    answer key disagree, a random audit, and those below `act`. Each verdict is saved at once to
    JUDGMENT.reviews.csv, beside the spec.

    \b
    Example:
      hunch review hunch/triage.yml --audit 50
    """
    session = Session(path, **shared)
    project = session.pipeline.project
    known = [name for each in project.judgments.values() for name in (*each.multis, *each.questions)]
    if question is not None and question not in known:
        problem = f"there is no such question. {suggest(question, known)}"
        raise click.BadParameter(problem, param_hint="--question")
    old = open_against(path, against, session.node) if against else None
    datasets = session.datasets()
    with command_run(session.pipeline, session.on_error) as run:
        judged = judge_both(datasets, old, project, run, keep_distribution=True)
    if run.tally.saved:
        say(f"{run.tally}.")
    with MetricsDatabase() as db:
        queue = review_queue(db, judged, audits=audit, only=session.node, question=question)
        if not queue:
            say("Nothing to review. For a larger random audit, raise --audit.")
            return
        kinds = ", ".join(f"{count:,} {kind}" for kind, count in Counter(item.kind for item in queue).items())
        say_wrapped(f"{len(queue):,} to review: {kinds}", bold=True)
        if list_only:
            for item in queue[:limit]:
                _list(item)
        else:
            _Reviewing(db, queue[:limit], reviewer or getpass.getuser()).run()


def _title(item: Item) -> str:
    return f"{item.judgment.name}.{item.question.name}, row {one_line(item.shown_id, 40)}"


def _list(item: Item) -> None:
    labels = {"key": item.key, "against": item.against}
    others = "".join(f", {who} {label}" for who, label in labels.items() if label)
    say_wrapped(f"{_title(item)}: {item.label} (p {item.p:.2f}){others}", f"  {item.kind:<10}")
    say(f"{'':12}{one_line(state_text(item.state), WIDTH - 12)}")


class _Reviewing:
    def __init__(self, db: MetricsDatabase, queue: list[Item], reviewer: str) -> None:
        self._queue, self._reviewer = queue, reviewer
        self._logs = {reviews_path(item.judgment): VerdictLog(item.judgment, db.con) for item in queue}
        self._passed: list[VerdictLog | None] = []
        """The log that each finished item's verdict went to, or None if the item was skipped."""

    def run(self) -> None:
        try:
            while len(self._passed) < len(self._queue) and self._step(self._queue[len(self._passed)]):
                pass
        finally:
            say()
            for path, log in self._logs.items():
                say(f"Saved {counted(len(log), 'verdict')} to {shown_path(path)}")

    def _step(self, item: Item) -> bool:
        """Show one row and act on a key. False means stop."""
        choices = _choices(item)
        _show(item, choices, f"{len(self._passed) + 1}/{len(self._queue)}")
        while (key := _read_key()) != "q":
            if key == "u" and self._passed:
                self._undo()
            elif key == "s":
                self._passed.append(None)
            elif verdict := self._verdict(item, key, choices):
                log = self._logs[reviews_path(item.judgment)]
                log.add(verdict)
                self._passed.append(log)
                saved = f"{verdict.label} ({verdict.verdict})" if verdict.label else verdict.verdict
                say_wrapped(saved, "  saved: ", color="green")
            else:
                continue
            return len(self._passed) < len(self._queue) or self._last_chance()
        return False

    def _last_chance(self) -> bool:
        say("\nThat was the last one. Press u to undo it, or any other key to finish.")
        if _read_key() == "u":
            self._undo()
        return True

    def _undo(self) -> None:
        if (log := self._passed.pop()) is not None:
            log.undo()
        say("  undone", color="yellow")

    def _verdict(self, item: Item, key: str, choices: dict[str, str]) -> Verdict | None:
        if key in _DROPPING_KEYS:
            return item.verdict(_DROPPING_KEYS[key], "", self._reviewer)
        if key == "b" and _both(item):
            return item.verdict("both_ok", "|".join(_both(item)), self._reviewer)
        label = _typed_label(item) if key == "/" else choices.get(key)
        return item.picked(label, self._reviewer) if label else None


def _both(item: Item) -> list[str]:
    """A label that the other spec had and this one lacks cannot become gold."""
    return item.rivals if item.against in (None, *item.question.labels) else []


def _choices(item: Item) -> dict[str, str]:
    """Maps keys to labels. Up to nine options keep the spec's order; of more, the likeliest are offered."""
    labels = item.question.labels
    if item.question.type != "choice":
        return dict(zip("yn" if item.question.type == "noul" else "0123456789", labels, strict=False))
    offered = [*labels, *(label for label in item.keyed if label not in labels)]
    if len(offered) > 9:
        odds, named = item.odds, (*item.keyed, item.against, item.label)
        offered.sort(key=lambda label: (label not in named, -odds.get(label, 0)))
    return dict(zip("123456789", offered, strict=False))


def _show(item: Item, choices: dict[str, str], progress: str) -> None:
    say(f"\n{'-' * WIDTH}")
    say_wrapped(f"{progress} {_title(item)}: {KINDS[item.kind]}", bold=True)
    state = item.state
    for name, text in ({"": state} if isinstance(state, str) else state).items():
        say(f"\n  {name}:" if name else "", color="cyan")
        for line in printable(text).splitlines():
            say(textwrap.fill(line, WIDTH, initial_indent="  | ", subsequent_indent="  | ") or "  |")
    say()
    say_wrapped(as_text(item.question.prompt.instructions), "  ", bold=True)
    odds, prompt = item.odds, item.question.prompt
    described = dict(zip(prompt.labels, prompt.descriptions, strict=True))
    for key, label in choices.items():
        said = {"model": [item.label], "answer key": item.keyed, "--against": [item.against or ""]}
        marks = ", ".join(who for who, labels in said.items() if label in labels)
        text = f"{label}  <- {marks}" if marks else label
        say_wrapped(text, f"  {key}  {odds.get(label, 0):4.0%}  ", color="yellow" if marks else None)
        if described.get(label) and item.question.type != "score":
            say(f"{'':13}{one_line(as_text(described[label]), WIDTH - 13)}")
    has_unlisted = len(item.question.labels) > len(choices)
    more = ["b both right"] * bool(_both(item)) + ["/ type a label"] * has_unlisted
    say("\n  " + "  ".join(more) if more else "")
    say("  a ambiguous  c needs context  s skip  u undo  q quit")


def _read_key() -> str:
    """The end of input quits. A key that sends an escape sequence comes whole, and so means nothing."""
    try:
        return (click.getchar() if sys.stdin.isatty() else sys.stdin.read(1)).lower() or "q"
    except EOFError:
        return "q"


def _typed_label(item: Item) -> str | None:
    click.echo("  label: ", nl=False)
    typed = sys.stdin.readline().strip()
    if not (label := match_label(item.question, typed)):
        nearest = suggest(typed, item.question.labels)
        say_wrapped(f"That is not a label. {nearest} Press / to try again.", "  ")
    return label
