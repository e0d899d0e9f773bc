"""Claude Code's transcripts, as the Claude Agent SDK reads them."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from hunch_duckdb.sources.traces.session import Session, ToolCall, objects, string, text_of

_REFUSED_BY = {"user-rejected": "person", "permission-rule": "rule", "automode": "classifier"}
"""By the start of `toolDenialKind`. Its other values mean that the call was interrupted."""
_REFUSED_BY_TEXT = {
    "The user doesn't want to proceed with this tool use": "person",
    "Permission for this action was denied by the Claude Code auto mode classifier": "classifier",
    "Permission to use ": "rule",
}
"""Older versions have only the start of the error."""


def wrote(record: object) -> bool:
    return isinstance(record, dict) and "sessionId" in record and "type" in record


def sessions(records: Iterable[Any], path: Path, skipped: Counter[str]) -> Iterator[Session]:
    session, seen = Session(path.stem), set[str]()
    calls: dict[str, ToolCall] = {}
    for record in records:
        if not isinstance(record, dict) or not isinstance(message := record.get("message"), dict):
            continue
        if record.get("isSidechain") or record.get("isMeta") or record.get("isCompactSummary"):
            continue
        if uuid := string(record.get("uuid")):
            if uuid in seen:
                continue
            seen.add(uuid)
        # A resumed session may start with the entries of the one that it continues.
        session.name = string(record.get("sessionId")) or session.name
        kind, content, at = record.get("type"), message.get("content"), record.get("timestamp")
        if kind == "user":
            results = [block for block in objects(content) if block.get("type") == "tool_result"]
            for result in results:
                if call := calls.pop(string(result.get("tool_use_id")), None):
                    _settle(call, result, string(record.get("toolDenialKind")))
            origin = record.get("origin")
            if not results and (not isinstance(origin, dict) or origin.get("kind") == "human"):
                session.add_request(text_of(content), at)
        elif kind == "assistant" and message.get("model") != "<synthetic>":  # No model wrote those.
            session.add_reply(text_of(content))
            for block in objects(content):
                if block.get("type") == "tool_use":
                    call = session.add_call(
                        string(block.get("name")), block.get("input"), at, record.get("cwd")
                    )
                    calls[string(block.get("id"))] = call
    yield session


def _settle(call: ToolCall, result: dict[str, Any], denial: str) -> None:
    failed = bool(result.get("is_error"))
    error = text_of(result.get("content")) if failed else ""
    said, starts = (denial, _REFUSED_BY) if denial else (error, _REFUSED_BY_TEXT)
    if by := said and next((by for start, by in starts.items() if said.startswith(start)), None):
        call.refused(by)
    else:
        call.ended(failed=None if denial else failed)
