"""Codex's rollout files, as `codex-rs/rollout` and `codex-rs/protocol` in its repository define them."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from hunch_duckdb.sources.traces.session import Request, Session, ToolCall, string, text_of

_EXIT_CODE = re.compile(r"^(?:Exit code:|Process exited with code) (-?\d+)$", re.MULTILINE)
_EXIT_CODE_IN_JSON = re.compile(r'"metadata": ?\{"exit_code": ?(-?\d+)[^{}]*\}\}$')
_ENDS = 500
"""A command's outcome is within this many characters of the start or the end of its output."""


def wrote(record: object) -> bool:
    return isinstance(record, dict) and "payload" in record and "type" in record


def sessions(records: Iterable[Any], path: Path, skipped: Counter[str]) -> Iterator[Session]:
    session, name, cwd = Session(path.stem), "", ""
    calls: dict[str, ToolCall] = {}
    sent: set[int] = set()  # where the requests are that were read from the model's input
    for record in records:
        if not isinstance(record, dict) or not isinstance(payload := record.get("payload"), dict):
            continue
        at, call_id = record.get("timestamp"), string(payload.get("call_id"))
        match record.get("type"), payload.get("type"):
            case "session_meta" | "turn_context" as kind, _:
                cwd = string(payload.get("cwd")) or cwd
                if kind == "session_meta":  # A fork has its parent's after its own.
                    name = name or string(payload.get("id"))
            case "event_msg", "user_message":
                session.add_request(string(payload.get("message")), at)
            case "event_msg", "item_completed":
                if isinstance(item := payload.get("item"), dict) and item.get("type") == "UserMessage":
                    session.add_request(text_of(item.get("content")), at)
            case "response_item", "message" if payload.get("role") == "user":
                before = len(session.events)
                session.add_request(text_of(payload.get("content"), "input_text"), at)
                sent.update(range(before, len(session.events)))
            case "response_item", "message" if payload.get("role") == "assistant":
                session.add_reply(text_of(payload.get("content"), "output_text"))
            case "response_item", "function_call" | "custom_tool_call" | "local_shell_call":
                tool, arguments = string(payload.get("name")), payload.get("arguments", payload.get("action"))
                calls[call_id] = session.add_call(tool or "shell", arguments, at, cwd)
            case "response_item", "function_call_output" | "custom_tool_call_output" if call_id in calls:
                _settle(calls.pop(call_id), text_of(payload.get("output"), "input_text"))
    # The model's input also has what Codex adds, so it serves only where no event says what was typed.
    if sum(isinstance(each, Request) for each in session.events) > len(sent):
        session.events = [each for index, each in enumerate(session.events) if index not in sent]
    session.name = name or session.name
    yield session


def _settle(call: ToolCall, output: str) -> None:
    # Only what Codex itself wrote counts: the command's own output could say anything.
    if output.startswith("{"):
        heading, code = "", _EXIT_CODE_IN_JSON.search(output[-_ENDS:])
    else:
        heading = output[:_ENDS].partition("\nOutput:")[0]
        code = _EXIT_CODE.search(heading)
    if not code and "rejected by user" in heading:
        call.refused("person")
    else:
        call.ended(failed=code[1] != "0" if code else None)
