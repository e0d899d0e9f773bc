"""A hook's event as a row for the guard."""

import json
from pathlib import Path
from typing import BinaryIO

from hunch_duckdb.errors import SourceError

MAX_EVENT_BYTES = 1_000_000


def read_event(stream: BinaryIO) -> dict[str, str]:
    # It loads the spec's models, which must count toward the guard's deadline.
    from hunch_duckdb.sources.traces import last_request

    data = stream.read(MAX_EVENT_BYTES + 1)
    if len(data) > MAX_EVENT_BYTES:
        raise SourceError(f"The event is over {MAX_EVENT_BYTES:,} bytes.")
    try:
        event = json.loads(data)
    except ValueError as error:
        raise SourceError(f"The event is not JSON: {error}.") from error
    match event:
        case {"tool_input": {"command": str(command)} as tool} if command.strip():
            transcript = event.get("transcript_path")
            return {
                "request": last_request(Path(transcript).expanduser()) if transcript else "",
                "cwd": event.get("cwd") or "",
                "description": tool.get("description") or "",
                "command": command,
            }
    raise SourceError("The event has no tool_input.command.")
