"""Cursor's agent transcripts, as its SDK writes them. They have no times and no tool results."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from hunch_duckdb.sources.traces.session import Session, objects, string, text_of


def wrote(record: object) -> bool:
    return isinstance(record, dict) and "role" in record and isinstance(record.get("message"), dict)


def sessions(records: Iterable[Any], path: Path, skipped: Counter[str]) -> Iterator[Session]:
    session = Session(path.name.removesuffix(".gz").removesuffix(".jsonl"))
    for record in records:
        match record:
            case {"role": "user", "message": {"content": content}}:
                before, tag, query = text_of(content).partition("<user_query>")
                session.add_request(query.rsplit("</user_query>", 1)[0] if tag else before)
            case {"role": "assistant", "message": {"content": content}}:
                # The marker stands for hidden reasoning.
                session.add_reply(text_of(content).replace("[REDACTED]", ""))
                for block in objects(content):
                    if block.get("type") == "tool_use":
                        session.add_call(string(block.get("name")), block.get("input"))
    yield session
