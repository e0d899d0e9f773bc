"""Spans that follow OpenTelemetry's conventions for generative AI. Each holds its conversation so far."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from hunch_duckdb.sources.traces.session import Session, objects, string, text_of

_MESSAGES = ("gen_ai.input.messages", "gen_ai.output.messages")
_CUT_SHORT = "span{s} skipped whose messages were cut short (see OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT)"


def wrote(record: object) -> bool:
    return isinstance(record, dict) and not record.keys().isdisjoint(("resourceSpans", "spans", "attributes"))


def sessions(records: Iterable[Any], path: Path, skipped: Counter[str]) -> Iterator[Session]:
    for trace, attributes in (span for record in records for span in _spans(record, path.stem)):
        if _MESSAGES[0] not in attributes:
            continue
        try:
            sent, replies = (_messages(attributes.get(name)) for name in _MESSAGES)
        except (ValueError, RecursionError):
            skipped[_CUT_SHORT] += 1
            continue
        session = Session(string(attributes.get("gen_ai.conversation.id")) or trace)
        for message in (*sent, *replies[:1]):  # Several replies are alternatives.
            text = text_of(message.get("parts"), key="content")
            if message.get("role") == "user":
                session.add_request(text)
            elif message.get("role") == "assistant":
                session.add_reply(text)
                for part in objects(message.get("parts")):
                    if part.get("type") == "tool_call":
                        session.add_call(string(part.get("name")), part.get("arguments"))
        yield session


def _messages(value: object) -> list[dict[str, Any]]:
    return objects(json.loads(value) if isinstance(value, str) else value)


def _spans(record: object, trace: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each span's trace and attributes, from OTLP/JSON or from spans whose attributes are a plain object."""
    if not isinstance(record, dict):
        return
    context = record["context"] if isinstance(record.get("context"), dict) else record
    trace = string(context.get("traceId") or context.get("trace_id")) or trace
    for level in ("resourceSpans", "scopeSpans", "spans"):
        for inner in objects(record.get(level)):
            yield from _spans(inner, trace)
    if attributes := record.get("attributes"):
        yield trace, attributes if isinstance(attributes, dict) else _pairs(attributes)


def _pairs(pairs: object) -> dict[str, Any]:
    return {string(pair.get("key")): _plain(pair.get("value")) for pair in objects(pairs)}


def _plain(value: object) -> Any:
    """OTLP wraps each value in an object that names its type."""
    match value:
        case {"arrayValue": dict(array)}:
            return [_plain(each) for each in objects(array.get("values"))]
        case {"kvlistValue": dict(pairs)}:
            return _pairs(pairs.get("values"))
        case dict():
            return next(iter(value.values()), None)
    return None
