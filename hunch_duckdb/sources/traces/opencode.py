"""What `opencode export` prints, as `session/message-v2.ts` in its repository defines it."""

from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from hunch_duckdb.sources.traces.session import Session, ToolCall, objects, string, text_of


def wrote(record: object) -> bool:
    return isinstance(record, dict) and isinstance(record.get("info"), dict) and "messages" in record


def sessions(records: Iterable[Any], path: Path, skipped: Counter[str]) -> Iterator[Session]:
    for export in filter(wrote, records):
        session = Session(string(export["info"].get("id")) or path.stem)
        for message in objects(export["messages"]):
            parts = [
                p for p in objects(message.get("parts")) if not p.get("synthetic") and not p.get("ignored")
            ]
            info: Any = message.get("info")
            match info:
                case {"role": "user"}:
                    session.add_request(text_of(parts), _time(info))
                case {"role": "assistant"} if not info.get("summary"):
                    session.add_reply(text_of(parts))
                    cwd = folders.get("cwd") if isinstance(folders := info.get("path"), dict) else ""
                    for part in parts:
                        if part.get("type") == "tool" and isinstance(state := part.get("state"), dict):
                            tool = string(part.get("tool"))
                            _settle(session.add_call(tool, state.get("input"), _time(info), cwd), state)
        yield session


def _time(info: dict[str, Any]) -> str:
    match info:
        case {"time": {"created": int(milliseconds)}} if 0 <= milliseconds < 1e14:
            at = datetime.fromtimestamp(milliseconds / 1000, UTC)
            return at.isoformat(timespec="milliseconds").replace("+00:00", "Z")
    return ""


def _settle(call: ToolCall, state: dict[str, Any]) -> None:
    match state:
        case {"status": "error", "error": str(error)} if "The user rejected permission" in error[:50]:
            call.refused("person")
        case {"status": "error"}:
            call.ended(failed=True)
        case {"status": "completed", "metadata": {"exit": int(code)}}:
            call.ended(failed=code != 0)
        case {"status": "completed"}:
            call.ended(failed=None)
