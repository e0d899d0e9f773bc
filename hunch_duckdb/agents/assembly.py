"""What a spec made from a class and a spec made from an agent have in common."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from hunch_duckdb.errors import HunchError, suggest
from hunch_duckdb.pipeline.checks import load_project
from hunch_duckdb.spec.yaml_text import as_written

Questions = dict[str, dict[str, Any]]
_DECISION_APIS = ("openai-decisions", "openrouter-decisions", "google-decisions", "cloudflare-decisions")


def engine_name(provider: str, model: str) -> str | None:
    """A Pydantic AI model as a spec's `model`, if it is a decision model."""
    if provider in _DECISION_APIS:
        return f"{provider}:{model}"
    if provider == "typesafe" and model.startswith("jev-"):
        return model
    return f"systemone:{model}" if provider in ("typesafe", "system-one") else None


def judgment_name(name: str) -> str:
    words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name).lower()
    return re.sub(r"^[\W\d_]+", "", re.sub(r"\W+", "_", words)).rstrip("_") or "decision"


def named_once(questions: Iterable[tuple[str, dict[str, Any]]]) -> Questions:
    named: Questions = {}
    for name, question in questions:
        if named.setdefault(name, question) is not question:
            raise HunchError(f"Two fields both make the question {name!r}, as `.` becomes `__`. Rename one.")
    return named


def add_settings(questions: Questions, settings: Mapping[str, Mapping[str, Any]]) -> None:
    """Add `act`, `gold` and the like. A field's name stands for every question that it makes."""
    for name, given in settings.items():
        nested = [each for each in questions if each.startswith(f"{name}__")]
        if not (names := [name] if name in questions else nested):
            raise HunchError(f"There is no question named {name!r}. {suggest(name, questions)}")
        if not isinstance(given, Mapping) or {"type", "instructions", "criteria"} & {*given}:
            raise HunchError(
                f"The settings for {name} must be a dict such as {{'act': 0.9}}. Its type, instructions and "
                "criteria come from the field, so change them there."
            )
        if "gold" in given and names[1:]:
            raise HunchError(f"{name} makes several questions. Give each its own gold: {', '.join(names)}.")
        for each in names:
            questions[each] |= given


def checked_spec(extra: Mapping[str, Any], **spec: Any) -> dict[str, Any]:
    """Plain data without the keys that are None. Raises SpecError unless it loads."""
    given = {name: value for name, value in {**spec, **extra}.items() if value is not None}
    load_project(given)
    plain: dict[str, Any] = as_written(given)
    return plain
