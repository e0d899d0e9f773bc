"""Reads coding agents' session files as rows. Each file's format is told from its content."""

import json
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from hunch_duckdb.errors import SourceError
from hunch_duckdb.sources.file import ReadOptions, SourceFile, batches_of_mappings, text_batch
from hunch_duckdb.sources.formats import Location
from hunch_duckdb.sources.text import open_text
from hunch_duckdb.sources.traces import claude_code, codex, cursor, genai, opencode
from hunch_duckdb.sources.traces.session import Request, Session
from hunch_duckdb.sources.traces.views import VIEWS, Row
from hunch_duckdb.spec.models import MAX_CELL_BYTES

_FORMATS = (claude_code, codex, cursor, opencode, genai)
_UNFINISHED = "unfinished last line{s} skipped"
_DAMAGED = "damaged line{s} skipped"
_UNKNOWN = "file{s} skipped that held no session"
_SUBAGENTS = "file{s} skipped that held only a subagent's or Claude Code's own messages"
_TOO_LARGE = f"row{{s}} skipped with a cell over {MAX_CELL_BYTES >> 20} MB"
_TAIL_BYTES = 8_000_000
_HALF_A_CHARACTER = re.compile("[\ud800-\udfff]")


def read_header(location: Location, options: ReadOptions) -> Sequence[str]:
    return VIEWS[options.view or "turns"].columns


def read_rows(locations: Sequence[Location], options: ReadOptions) -> Iterator[SourceFile]:
    """The files are read as one, because a session may be in several of them."""
    view, skipped = VIEWS[options.view or "turns"], Counter[str]()
    # A copied file, and each span of a conversation, repeat a session's start. The longest one is kept.
    longest: dict[tuple[str, str], tuple[int, str, Path, list[Row]]] = {}
    namesakes = Counter[str]()
    for _, path, _ in locations:
        for session in _sessions(path, skipped):
            identity = session.name, session.first_request
            if identity not in longest:
                namesakes[session.name] += 1
                number = namesakes[session.name]
                longest[identity] = 0, session.name + (f"~{number}" if number > 1 else ""), path, []
            most, name, _, _ = longest[identity]
            if len(session.events) >= most:
                longest[identity] = len(session.events), name, path, list(view.rows(name, session))
    if skipped[_UNKNOWN] == len(locations):
        raise SourceError(
            f"{locations[0].path} holds no session{', nor does any other match' * (len(locations) > 1)}. "
            "traces(...) reads the session files of Claude Code, Codex and Cursor, OpenCode's exports, and "
            "OpenTelemetry spans that have gen_ai.input.messages."
        )
    places: list[tuple[Path, str]] = []

    def rows() -> Iterator[dict[str, str]]:
        for _, _, path, of_session in longest.values():
            for row in of_session:
                if (cells := _storable(row)) is None:
                    skipped[_TOO_LARGE] += 1
                    continue
                places.append((path, cells[0]))
                yield dict(zip(view.columns, cells, strict=True))

    def place_of(index: int) -> str:
        return "{}, row {}".format(*places[index])

    empty = text_batch(options.spelling.of(view.columns, "traces(...)"), [[] for _ in view.columns])
    yield SourceFile(
        chain([empty], batches_of_mappings(rows(), options.spelling, place_of)), place_of, skipped
    )


def last_request(transcript: Path) -> str:
    """The `request` that the `commands` view will give to the next command in a transcript of Claude Code.

    Only the end is read. The file is still being written, so it may be absent or end in half a line.
    """
    try:
        with transcript.open("rb") as stream:
            stream.seek(max(0, stream.seek(0, os.SEEK_END) - _TAIL_BYTES))
            lines = stream.readlines()
    except FileNotFoundError:
        return ""
    for line in reversed(lines):
        try:
            record = _parsed(line.decode(errors="replace"))
        except (ValueError, RecursionError):
            continue
        [session] = claude_code.sessions([record], transcript, Counter())
        for each in session.events:
            if isinstance(each, Request) and not each.is_interruption:
                return _mended(each.text)
    return ""


def _mended(text: str) -> str:
    """Agents cut text in the middle of an emoji, and nobody can be asked to repair a session's file."""
    return text if text.isascii() else _HALF_A_CHARACTER.sub("\ufffd", text)


def _storable(row: Row) -> Row | None:
    cells = tuple(map(_mended, row))
    if max(map(len, cells)) > MAX_CELL_BYTES // 4 and any(len(c.encode()) > MAX_CELL_BYTES for c in cells):
        return None
    return cells


def _sessions(path: Path, skipped: Counter[str]) -> Iterator[Session]:
    records = _records(path, skipped)
    for first in records:
        if format_ := next((each for each in _FORMATS if each.wrote(first)), None):
            found = False
            for session in format_.sessions(chain([first], records), path, skipped):
                found = True
                if session.events:
                    yield session
                elif format_ is claude_code:
                    skipped[_SUBAGENTS] += 1
            if found:
                return
    skipped[_UNKNOWN] += 1


def _records(path: Path, skipped: Counter[str]) -> Iterator[Any]:
    """The JSON value on each line, or the one value of a file that is indented."""
    with open_text(path) as text:
        text.reconfigure(errors="replace", newline="\n")  # The writing may have stopped inside a character.
        first = text.readline()
        for line in [first + text.read()] if first.strip() in ("{", "[") else chain([first], text):
            try:
                value = _parsed(line)
            except (ValueError, RecursionError):
                # An agent that crashes leaves half a line, and writes on after it when it is resumed.
                if line.strip():
                    skipped[_DAMAGED if line.endswith("\n") else _UNFINISHED] += 1
            else:
                yield from value if isinstance(value, list) else [value]


def _parsed(line: str) -> Any:
    try:
        return from_json(line)
    except ValueError:
        return json.loads(line)  # It is slower, but takes half of a character.
