"""The `decide` spans that Pydantic AI records, read from OTLP/JSON lines."""

import json
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb

from hunch_duckdb.compat import literal_path, private_duckdb
from hunch_duckdb.errors import SourceError
from hunch_duckdb.sources.file import ReadOptions, SourceFile, batches_of_mappings, text_batch
from hunch_duckdb.sources.formats import Location
from hunch_duckdb.sources.text import MAX_ROW_BYTES, bounded_lines, open_text
from hunch_duckdb.spec.prompt import as_text

_COLUMNS = ("id", "time", "model", "prompt")
_NO_CONTENT = "decide span{s} recorded without content skipped"
_FAILED = "decide span{s} of a failed request skipped"
_REPEATED = "decide span{s} exported twice skipped"
_UNFINISHED = "unfinished last line{s} skipped"
_NO_DECISIONS = "file{s} without decide spans"
_NOT_A_PROMPT = "decide span{s} with a conversation or structure as the state, read as JSON text"

_SHAPE = """{"resourceSpans": [{"scopeSpans": [{"spans": [{
    "spanId": "VARCHAR", "startTimeUnixNano": "BIGINT",
    "attributes": [{"key": "VARCHAR", "value": {"stringValue": "VARCHAR", "intValue": "VARCHAR"}}]
}]}]}]}"""

# A line that is not JSON reads as NULL, and comes out as one row marked `broken`.
_DECIDE_SPANS = f"""
    with exports as (
        select json is null as broken, from_json(json, '{_SHAPE}').resourceSpans as resources
        from read_ndjson_objects(
            $path, ignore_errors = true, hive_partitioning = false, maximum_object_size = {MAX_ROW_BYTES}
        )
    ),
    spans as (
        select broken, unnest(if(broken, [null], flatten([
            scope.spans for scope in flatten([resource.scopeSpans for resource in resources])
        ]))) as span
        from exports
    ),
    described as (
        select
            broken,
            span,
            [attribute.key for attribute in span.attributes] as keys,
            [coalesce(a.value.stringValue, a.value.intValue) for a in span.attributes] as texts
        from spans
    )
    select
        broken,
        span.spanId,
        strftime(make_timestamp(span.startTimeUnixNano // 1000), '%Y-%m-%dT%H:%M:%S.%fZ'),
        [texts[list_position(keys, name)] for name in [
            'gen_ai.provider.name', 'gen_ai.request.model', 'gen_ai.response.model',
            'server.address', 'server.port',
            'logfire.json_schema', 'pydantic_ai.decision.state', 'pydantic_ai.decision.questions',
            'pydantic_ai.decision.answers', 'pydantic_ai.decision.thresholds'
        ]]
    from described
    where broken or texts[list_position(keys, 'gen_ai.operation.name')] = 'decide'
"""


@dataclass(frozen=True)
class DecideSpan:
    """One request to a decision model. Questions and answers are as they were sent and received."""

    file: Path
    id: str
    time: str
    provider: str
    request_model: str
    response_model: str | None
    server_address: str | None
    server_port: int | None
    state: str
    state_is_json: bool
    questions: dict[str, Any]
    answers: dict[str, Any]  # empty when the request failed
    yes_threshold: float


def decide_spans(files: Sequence[Path], skipped: Counter[str]) -> Iterator[DecideSpan]:
    """The spans that have content, each once, in file order. What is left out is counted in `skipped`."""
    seen: set[tuple[str, str]] = set()
    for path in files:
        decisions = broken_lines = 0
        for broken, span_id, time, attributes in _query(path):
            if broken:
                broken_lines += 1
                continue
            decisions += 1
            if (span_id, time) in seen:
                skipped[_REPEATED] += 1
            elif span := _span(path, span_id or "", time or "", attributes):
                yield span
            else:
                skipped[_NO_CONTENT] += 1
            if span_id:
                seen.add((span_id, time))
        if broken_lines:
            _refuse_damage(path)
            skipped[_UNFINISHED] += 1
        if not decisions:
            skipped[_NO_DECISIONS] += 1


def _query(path: Path) -> Iterator[tuple[Any, ...]]:
    try:
        # Each thread would hold buffers of several times the longest line allowed.
        with private_duckdb(threads=1) as con:
            result = con.execute(_DECIDE_SPANS, {"path": literal_path(path)})
            while rows := result.fetchmany(2048):
                yield from rows
    except duckdb.Error as error:
        reason = str(error).splitlines()[0]
        raise SourceError(f"{path} cannot be read as OTLP/JSON lines: {reason}") from error


def _refuse_damage(path: Path) -> None:
    """Only a line that has no end yet may be broken: the exporter is still writing it."""
    with open_text(path) as text:
        text.reconfigure(errors="replace")  # The writing may have stopped inside a character.
        for number, line in enumerate(bounded_lines(text, path), 1):
            if line.endswith("\n") and not line.isspace():
                try:
                    json.loads(line)
                except (ValueError, RecursionError):
                    raise SourceError(
                        f"{path}, line {number}: not valid JSON. otel(...) reads one OTLP/JSON export on "
                        "each line, as the Collector's file exporter writes. Repair or remove the line."
                    ) from None


def _span(path: Path, span_id: str, time: str, attributes: list[Any]) -> DecideSpan | None:
    provider, asked, answered, address, port, schema, state, questions, answers, thresholds = attributes
    if state is None:
        return None
    try:
        return DecideSpan(
            file=path,
            id=span_id,
            time=time,
            provider=provider or "",
            request_model=asked or "",
            response_model=answered,
            server_address=address,
            server_port=int(port) if port else None,
            state=state,
            state_is_json="pydantic_ai.decision.state" in _object(schema).get("properties", {}),
            questions=_object(questions),
            answers=_object(answers),
            yes_threshold=float(_object(thresholds).get("boolean", 0.5)),
        )
    except (ValueError, TypeError) as error:
        raise _unreadable(path, span_id) from error


def _object(text: str | None) -> dict[str, Any]:
    return {**json.loads(text)} if text else {}


def _unreadable(path: Path, span_id: str) -> SourceError:
    return SourceError(
        f"{path}, span {span_id}: its attributes are not as Pydantic AI writes them. If they were cut short, "
        "raise OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT where the agent runs."
    )


def read_header(location: Location, options: ReadOptions) -> None:
    """Any span may bring a new column."""


def read_rows(locations: Sequence[Location], options: ReadOptions) -> Iterator[SourceFile]:
    """The files are read as one, because a span may have been exported to two of them."""
    skipped = Counter[str]()
    places: list[tuple[Path, str]] = []

    def rows() -> Iterator[dict[str, str]]:
        for span in decide_spans([each.path for each in locations], skipped):
            if not span.answers:
                skipped[_FAILED] += 1
                continue
            places.append((span.file, span.id))
            skipped[_NOT_A_PROMPT] += span.state_is_json
            yield _row(span)

    def place_of(index: int) -> str:
        return "{}, span {}".format(*places[index])

    def batches() -> Iterator[Any]:
        yield text_batch(options.spelling.of(_COLUMNS, "otel(...)"), [[] for _ in _COLUMNS])
        yield from batches_of_mappings(rows(), options.spelling, place_of)

    yield SourceFile(batches(), place_of, skipped)


def _row(span: DecideSpan) -> dict[str, str]:
    row = dict(zip(_COLUMNS, (span.id, span.time, span.response_model or "", span.state), strict=True))
    try:
        for question, answer in span.answers.items():
            column = "live_" + question.replace(".", "__")
            row |= {column + suffix: str(cell) for suffix, cell in _live(answer, span.yes_threshold).items()}
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise _unreadable(span.file, span.id) from error
    return row


def _live(answer: dict[str, Any], yes_threshold: float) -> dict[str, object]:
    """What production decided, as a question's flat columns by suffix."""
    probabilities = answer.get("probabilities") or {}
    match answer["type"]:
        case "noul":
            p_yes = answer["noul"]
            label, p = ("yes", p_yes) if p_yes >= yes_threshold else ("no", round(1 - p_yes, 12))
            return {"": label, "_p": p, "_pyes": p_yes}
        case "choice":
            return {"": answer["choice"], "_p": probabilities.get(answer["choice"], "")}
        case "score":
            level = str(math.floor(answer["score"] + 0.5))
            text = as_text((answer.get("legend") or {}).get(level, ""))
            return {"": f"{level}:{text}", "_p": probabilities.get(level, "")}
    return {}
