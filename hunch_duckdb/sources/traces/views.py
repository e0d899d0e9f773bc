"""The rows that each `view` makes of a session."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from hunch_duckdb.sources.traces.session import Reply, Request, Session, ToolCall

Row = tuple[str, ...]


class View(NamedTuple):
    columns: Sequence[str]
    rows: Callable[[str, Session], Iterator[Row]]


def _turns(name: str, session: Session) -> Iterator[Row]:
    """The last turn is no row, because the person has not reacted to it yet."""
    requests = [(at, each) for at, each in enumerate(session.events) if isinstance(each, Request)]
    for number, ((start, request), (end, reaction)) in enumerate(pairwise(requests)):
        events = session.events[start:end]
        replies = [each.text for each in events if isinstance(each, Reply)]
        if replies and not request.is_interruption:
            yield (
                f"{name}#{number}",
                name,
                request.at,
                request.text,
                replies[-1],
                reaction.text,
                *_work(events),
            )


def _runs(name: str, session: Session) -> Iterator[Row]:
    requests = [each for each in session.events if isinstance(each, Request)]
    if 0 < len(requests) < len(session.events):
        last = "\n---\n".join([each.text for each in session.events if isinstance(each, Reply)][-3:])
        yield name, name, requests[0].at, requests[0].text, last, str(len(requests)), *_work(session.events)


def _commands(name: str, session: Session) -> Iterator[Row]:
    request, turn, number = "", -1, 0
    for each in session.events:
        if isinstance(each, Request):
            request, turn, number = request if each.is_interruption else each.text, turn + 1, 0
        elif isinstance(each, ToolCall) and each.command is not None:
            key = f"{name}#{'start' if turn < 0 else turn}.{number}"
            outcome = each.rejected, each.failed
            yield key, name, each.at, request, each.cwd, each.tool, each.command, each.description, *outcome
            number += 1


def _work(events: Sequence[object]) -> Row:
    calls = [each for each in events if isinstance(each, ToolCall)]
    edits, ran_after_edit = 0, ""
    for call in calls:
        if call.rejected not in ("", "no"):
            continue
        if call.is_edit:
            edits, ran_after_edit = edits + 1, "no"
        elif edits and call.command is not None:
            ran_after_edit = "yes"
    return str(len(calls)), str(edits), ran_after_edit


_START, _WORK = ("id", "session", "at", "request"), ("tools", "edits", "ran_after_edit")
VIEWS = {
    "turns": View((*_START, "final_reply", "next_message", *_WORK), _turns),
    "runs": View((*_START, "final_messages", "human_messages", *_WORK), _runs),
    "commands": View((*_START, "cwd", "tool", "command", "description", "rejected", "failed"), _commands),
}
