"""`hunch review` in the terminal: one key for each verdict."""

import sys
import textwrap

import click

from hunch_duckdb.cli.terminal import say, say_wrapped
from hunch_duckdb.display import one_line, printable
from hunch_duckdb.errors import suggest
from hunch_duckdb.reporting.text import WIDTH
from hunch_duckdb.reporting.wording import state_text
from hunch_duckdb.review.queue import KINDS, Item, Option
from hunch_duckdb.review.sheet import loosely
from hunch_duckdb.review.walk import Walk
from hunch_duckdb.spec.checks import match_label
from hunch_duckdb.spec.prompt import as_text

_ACTIONS = {"a": "ambiguous", "c": "needs_context", "s": "skip"}
_MOST_LISTED = 30


def list_item(item: Item) -> None:
    labels = {"key": item.key, "against": item.against}
    others = "".join(f", {who} {label}" for who, label in labels.items() if label)
    answer = "" if item.blind else f": {item.label} (p {item.p:.2f}){others}"
    say_wrapped(f"{_title(item)}{answer}", f"  {item.kind:<10}")
    say(f"{'':12}{one_line(state_text(item.state), WIDTH - 12)}")


def walk_in_terminal(walk: Walk) -> None:
    while walk.item and _step(walk, walk.item):
        if not walk.item:
            say("\nThat was the last one. Press u to undo it, or any other key to finish.")
            if _read_key() == "u":
                _undo(walk)


def _title(item: Item) -> str:
    return f"{item.judgment.name}.{item.question.name}, row {one_line(item.shown_id, 40)}"


def _step(walk: Walk, item: Item) -> bool:
    """Show one row and act on a key. False means stop."""
    options = item.options
    _show(item, options, f"{len(walk.passed) + 1}/{len(walk.queue)}")
    labels = {option.key: option.label for option in options}
    while (key := _read_key()) != "q":
        if key == "u" and walk.passed:
            _undo(walk)
            return True
        if action := "both" if key == "b" and item.rivals else _ACTIONS.get(key):
            choice = walk.decide(action)
        elif label := _typed_label(item) if key == "/" else labels.get(key):
            choice = walk.decide("pick", label)
        else:
            continue
        if key != "s":
            say_wrapped(choice, "  saved: ", color="green")
        return True
    return False


def _undo(walk: Walk) -> None:
    walk.undo()
    say("  undone", color="yellow")


def _show(item: Item, options: list[Option], progress: str) -> None:
    say(f"\n{'-' * WIDTH}")
    say_wrapped(f"{progress} {_title(item)}: {KINDS[item.kind]}", bold=True)
    state = item.state
    for name, text in ({"": state} if isinstance(state, str) else state).items():
        say(f"\n  {name}:" if name else "", color="cyan")
        for line in printable(text).splitlines():
            say(textwrap.fill(line, WIDTH, initial_indent="  | ", subsequent_indent="  | ") or "  |")
    say()
    say_wrapped(as_text(item.question.prompt.instructions), "  ", bold=True)
    for option in (each for each in options if each.key):
        start = f"  {option.key}  " + ("" if item.blind else f"{option.p or 0:4.0%}  ")
        marks = f"  <- {', '.join(option.chosen_by)}" if option.chosen_by else ""
        say_wrapped(option.label + marks, start, color="yellow" if marks else None)
        if option.description:
            say(" " * (len(start) + 2) + one_line(option.description, WIDTH - len(start) - 2))
    unlisted = [option.label for option in options if not option.key]
    # A longer list would push the row off the screen.
    if item.blind and 0 < len(unlisted) <= _MOST_LISTED:
        say_wrapped(", ".join(unlisted), "     ")
    more = ["b both right"] * bool(item.rivals) + ["/ type a label, or part of one"] * bool(unlisted)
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
    typed, labels = sys.stdin.readline().strip(), item.question.labels
    if label := match_label(item.question, typed):
        return label
    fitting = [each for each in labels if loosely(typed) == loosely(each)]
    fitting = fitting or [each for each in labels if loosely(typed) in loosely(each)]
    if len(fitting) == 1:
        return fitting[0]
    found = (
        f"Several fit: {', '.join(fitting)}." if fitting else f"That is not a label. {suggest(typed, labels)}"
    )
    say_wrapped(f"{found} Press / to try again.", "  ")
    return None
