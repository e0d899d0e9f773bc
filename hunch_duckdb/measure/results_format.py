"""Results as JSON: the results file, the receipt, and the JSON Schema of both. None holds a row's text."""

import json
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from hunch_duckdb.measure.results import VERSION, ProjectResult
from hunch_duckdb.spec.statistics import STATISTICS

RECEIPT_MARK = '"command": "test"'
_NOT_IN_RECEIPT = ("finished_at", "git_sha", "cost", "fingerprint", "message", "digest")
"""These vary with the moment, the checkout or the working folder. A digest would let a text be guessed."""


def as_json(results: ProjectResult, left_out: tuple[str, ...] = ()) -> str:
    def as_stored(fields: list[tuple[str, Any]]) -> dict[str, Any]:
        stored: dict[str, Any] = {}
        for name, value in fields:
            if name not in ("state", *left_out):
                stored |= value if name == "statistics" else {name: value}
        return stored

    return json.dumps(asdict(results, dict_factory=as_stored), indent=1, allow_nan=False) + "\n"


def as_receipt(results: ProjectResult, spec: Path) -> str:
    """The same text for the same answers. Numbers are rounded, since sums differ in their last digits."""
    text = as_json(replace(results, spec=spec.resolve().name), _NOT_IN_RECEIPT)
    rounded = json.loads(text, parse_float=lambda number: round(float(number), 6) + 0.0)
    return json.dumps(rounded, indent=1) + "\n"


def read_results(path: Path) -> ProjectResult | None:
    """None unless the file holds results that this version can read."""
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
        stored = json.loads(path.read_bytes())
        for judgment in stored["judgments"].values():
            for subject in (*judgment["questions"].values(), *judgment["metrics"].values()):
                for each in (subject, *subject.get("segments", ())):
                    each["statistics"] = {s.macro: each[s.macro] for s in STATISTICS if s.macro in each}
        if stored["version"] == VERSION:
            return TypeAdapter(ProjectResult).validate_python(stored)
    return None


def results_schema() -> dict[str, Any]:
    schema = TypeAdapter(ProjectResult).json_schema()
    for each in (schema, *schema["$defs"].values()):
        properties = each["properties"]
        properties.pop("state", None)
        if statistics := properties.pop("statistics", None):
            properties |= {statistic.macro: statistics["additionalProperties"] for statistic in STATISTICS}
        required = each.get("required", ())
        each["required"] = [name for name in required if name in properties and name not in _NOT_IN_RECEIPT]
    schema["properties"]["version"] = {"const": VERSION}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **schema,
        "title": "hunch test results",
    }
