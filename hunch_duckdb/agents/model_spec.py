"""A Pydantic class as a spec: each field is a question."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from hunch_duckdb.agents.assembly import add_settings, checked_spec, judgment_name, named_once
from hunch_duckdb.agents.fields import OutputField, output_fields, settings_of
from hunch_duckdb.errors import HunchError, suggest
from hunch_duckdb.spec.models import DEFAULT_MODEL

_SUPPORTED = (
    "Use bool, a Literal or Enum (which may be optional), a list of one, an IntEnum, a float with ge=0 and "
    "le=…, or a class of these."
)


def spec_from_model(
    cls: Any,
    *,
    state: str | Sequence[str],
    source: str | os.PathLike[str] | None = None,
    judgment: str | None = None,
    model: str = DEFAULT_MODEL,
    key: str | None = "id",
    questions: Mapping[str, Mapping[str, Any]] | None = None,
    **spec: Any,
) -> dict[str, Any]:
    """A spec that asks each field's description. Other keywords become keys of the spec.

    For a bare type such as `bool`, `description` is the question.
    `json_schema_extra={"hunch": {...}}` on a field, or `questions={field: {...}}` here, adds `act` and the
    like. `json_schema_extra={"options": {...}}` describes a field's options.
    """
    fields, bare = output_fields(cls)
    if unsupported := [field.dotted for field in fields if not _is_supported(field)]:
        owner, names = "The output" if bare else cls.__name__, ", ".join(unsupported)
        raise HunchError(f"{owner} has fields that no question can fill: {names}. {_SUPPORTED}")
    asked = named_once((field.name, _question(field)) for field in fields)
    for field in fields if bare else ():
        # A bare type has no field whose name or description could be the question.
        if not field.schema.get("description") and spec.get("description"):
            asked[field.name]["instructions"] = spec["description"]
        elif not field.schema.get("description") and field.kind in ("bool", "float"):
            raise HunchError('A bare type asks nothing by itself. Add the question: description="Is it …?".')
    add_settings(asked, settings_of(fields))
    add_settings(asked, questions or {})
    name = judgment or judgment_name("" if bare else cls.__name__)
    return checked_spec(
        spec, judgment=name, model=model, key=key, state=state, questions=asked, source=source
    )


def _is_supported(field: OutputField) -> bool:
    return field.kind is not None and not (field.optional and field.levels)


def _question(field: OutputField) -> dict[str, Any]:
    *context, own = (
        schema.get("description") or name.replace("_", " ")
        for name, schema in zip(field.path, (*field.parents, field.schema), strict=True)
    )
    # Without the context, a class that is nested twice would ask one question for both.
    instructions = {"context": context, "question": own} if context else own
    if field.kind in ("bool", "float"):
        sides = _described(field, {"true": field.options.get(True), "false": field.options.get(False)})
        criteria = {side: text for side, text in sides.items() if text}
        return {"type": "noul", "instructions": instructions} | ({"criteria": criteria} if criteria else {})
    if levels := field.levels:
        texts = _described(field, {str(value): text for value, text in levels.items()})
        return {"type": "score", "instructions": instructions, "criteria": list(texts.values())}
    options = _described(field, {label: field.options[value] for label, value in field.labels.items()})
    kind = "choice" if field.kind == "choice" else "multi"
    question = {"type": kind, "instructions": instructions, "criteria": options}
    return question | ({"none": "None of these."} if field.optional else {})


def _described(field: OutputField, options: dict[str, Any]) -> dict[str, Any]:
    given = field.schema.get("options", {})
    if not isinstance(given, Mapping):
        raise HunchError(f"`options` on {field.dotted} must be a dict from option to description.")
    for option in sorted(given.keys() - options.keys()):
        raise HunchError(f"{field.dotted} has no option {option!r} to describe. {suggest(option, options)}")
    return options | dict(given)
