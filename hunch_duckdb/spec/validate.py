"""Validates plain data as a `Spec`. It reports every bad value, and keeps the rest for later checks."""

import copy
from collections.abc import Iterator, Mapping
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from hunch_duckdb.errors import suggest
from hunch_duckdb.spec.models import Spec
from hunch_duckdb.spec.yaml_text import Document, Place

_EXPECTED = {
    "act": "expected a number above 0 and at most 1, or {yes: …, no: …} with both sides.",
    "state": "expected a column name or a list of them.",
    "instructions": "expected the question's text, or a YAML structure.",
    "criteria": "expected a map of options, or a list of levels.",
    "baseline": "expected a rule, or {match: a regular expression, columns: [...]}.",
    "by": "expected a column name or a list of them.",
    "higher": "expected two values of the metric's `by`, such as [free, paid].",
    "uses": "expected a list of questions, or a map from question to labels.",
}


def validate(document: Document) -> Spec | None:
    if not isinstance(document.data, Mapping):
        document.report((), "a spec is a YAML map with `judgment`, `state` and `questions`.")
        return None
    data = copy.deepcopy(dict(document.data))
    first_round = True
    while True:
        try:
            return Spec.model_validate(data)
        except ValidationError as failure:
            errors = [(_place(data, error), error) for error in failure.errors()]
        if first_round:
            for place, error in errors:
                document.report(*_explain(place, error))
        first_round = False
        if not all(place for place, _ in errors):
            return None
        # Without the bad values the rest can still be checked, so that one run shows everything.
        for place in sorted({place for place, _ in errors}, key=len, reverse=True):
            _remove(data, place)


def _place(data: Any, error: ErrorDetails) -> Place:
    """The part of pydantic's location that exists in the data: it also names the members of unions."""
    place: list[str | int] = []
    for step in error["loc"]:
        if (isinstance(data, dict) and step in data) or (isinstance(data, list) and isinstance(step, int)):
            data = data[step]  # type: ignore[index]
            place.append(step)
    return tuple(place)


def _remove(data: Any, place: Place) -> None:
    # The whole list is removed, so that the positions in later messages stay true.
    place = place[: next((i for i, step in enumerate(place) if isinstance(step, int)), len(place))]
    for step in place[:-1]:
        data = data.get(step, {})
    data.pop(place[-1], None)


def _explain(place: Place, error: ErrorDetails) -> tuple[Place, str]:
    if place[:1] == ("state",):
        return place[:1], _EXPECTED["state"]
    if len(place) > 2 and place[2] in _EXPECTED and error["type"] != "extra_forbidden":
        return place[:3], _EXPECTED[str(place[2])]
    if error["type"] == "extra_forbidden":
        return place, f"unknown key. {suggest(str(place[-1]), _keys_at(place[:-1]))}"
    if error["type"] == "missing":
        return place, f"`{error['loc'][-1]}` is missing. Add it."
    message = error["msg"].replace("Input should be", "expected").replace("tuple", "list")
    return place, f"{message.split(' or instance of')[0]}, not {error['input']!r:.60}."


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)


def _keys_at(place: Place) -> list[str]:
    model: type[BaseModel] = Spec
    steps = iter(place)
    for step in steps:
        annotation = model.model_fields[str(step)].annotation
        if step in ("questions", "tests", "metrics", "examples", "exposures", "targets"):
            next(steps, None)
        model = next(_models_in(annotation))
    return list(model.model_fields)
