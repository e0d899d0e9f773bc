"""Answers, back into the Pydantic class that their questions came from."""

import json
import os
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from hunch_duckdb.agents.fields import BARE_OUTPUT, OutputField, output_fields, question_name
from hunch_duckdb.errors import HunchError, suggest
from hunch_duckdb.spec.loading import SpecInput
from hunch_duckdb.spec.models import NONE_OPTION

if TYPE_CHECKING:
    from hunch_duckdb.pipeline.pipeline import Pipeline

T = TypeVar("T")
Answer = Mapping[str, Any]
Answers = Mapping[str, Answer | None]


def judge_model(
    cls: type[T],
    spec: "SpecInput | Pipeline",
    /,
    base: str | os.PathLike[str] = ".",
    *,
    row: object = None,
    **fields: Any,
) -> T:
    """Decide one row and return it as `cls`. Columns named `base` or `row` go in the dict `row`."""
    from hunch_duckdb.online.judging import judge
    from hunch_duckdb.online.pipelines import cached_pipeline

    return to_model(cls, judge(cached_pipeline(spec, base), row, **fields))


def to_model(cls: type[T], answers: Answers | None, *, threshold: float = 0.5) -> T:
    """One judgment's answers, from `judge` or the SQL function, as an instance of `cls`.

    `threshold` is the P(yes) from which a bool is true, as `decision_boolean_threshold` is for an agent.
    """
    if answers is None:
        raise HunchError(
            "The row was not asked, as when `where` excludes it, so there is nothing to convert."
        )
    if not 0 <= threshold <= 1:
        raise HunchError(f"threshold must be from 0 to 1, not {threshold!r}.")
    fields, bare = output_fields(cls)
    values = [(field, _value(field, answers, threshold)) for field in fields]
    # As in Pydantic AI, "none of these" leaves a default to apply: the field's, or else its whole class's.
    given = [(each, value) for each, value in values if value is not None or each.path not in each.defaults]
    filled = {field.path[:length] for field, _ in given for length in range(len(field.path))}
    data: dict[str, Any] = {}
    for field in fields:
        for length in range(len(field.path)):
            if (parent := field.path[:length]) in field.defaults and parent not in filled:
                break
            _at(data, parent)
    for field, value in given:
        _at(data, field.path[:-1])[field.path[-1]] = value
    try:
        # Through JSON, where even a strict class takes an Enum by its value.
        return TypeAdapter(cls).validate_json(json.dumps(data[BARE_OUTPUT] if bare else data))
    except ValidationError as error:
        raise HunchError(f"The class refuses these answers. {error}") from error


def _at(data: dict[str, Any], path: tuple[str, ...]) -> dict[str, Any]:
    for step in path:
        data = data.setdefault(step, {})
    return data


def _value(field: OutputField, answers: Answers, threshold: float) -> Any:
    def is_yes(name: str) -> bool:
        answer = _answer(answers, name if name in answers else question_name(name))
        return bool(answer["label"] == "yes" if threshold == 0.5 else _p_yes(name, answer) >= threshold)

    match field.kind:
        case "bool":
            if (label := _answer(answers, field.name)["label"]) not in ("yes", "no"):
                raise _foreign(field, label)
            return is_yes(field.name)
        case "float":
            return _p_yes(field.name, _answer(answers, field.name)) * field.schema["maximum"]
        case "list":
            return [value for label, value in field.labels.items() if is_yes(f"{field.name}__{label}")]
        case "dict":
            return {value: is_yes(f"{field.name}__{label}") for label, value in field.labels.items()}
        case "choice":
            return _picked(field, _answer(answers, field.name)["label"])
    raise HunchError(f"No question can fill the field {field.dotted}. Remove it, or change its type.")


def _picked(field: OutputField, label: str) -> Any:
    if label in field.labels:
        return field.labels[label]
    if field.optional and re.fullmatch(f"{NONE_OPTION}|none_*", label):
        return None
    level = re.match(r"(\d+):", label)
    if level and all(type(value) is int for value in field.options) and int(level[1]) < len(field.options):
        return sorted(field.options)[int(level[1])]
    raise _foreign(field, label)


def _foreign(field: OutputField, label: str) -> HunchError:
    return HunchError(
        f"{field.dotted} cannot hold the answer {label!r}. Make the spec from this class again."
    )


def _answer(answers: Answers, name: str) -> Answer:
    if name not in answers:
        raise HunchError(f"The answers have no question {name!r}. {suggest(name, answers)}")
    answer = answers[name]
    if not isinstance(answer, Mapping) or answer.get("label") is None:
        raise HunchError(f"{name} has no label: it was not asked, or it failed. Judge the row again.")
    return answer


def _p_yes(name: str, answer: Answer) -> float:
    if answer.get("p_yes") is None:
        raise HunchError(f"{name} has no p_yes. Pass the whole answer to a yes/no question.")
    return float(answer["p_yes"])
