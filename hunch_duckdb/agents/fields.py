"""An output type as flat fields. They are read from its JSON Schema, as Pydantic AI reads them."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, Literal

from pydantic import PydanticUserError, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import CoreSchema, core_schema

from hunch_duckdb.errors import HunchError

Schema = Mapping[str, Any]
Kind = Literal["bool", "float", "choice", "list", "dict"]

BARE_OUTPUT = "response"
"""What Pydantic AI calls an output that is not a class with fields."""
_LEVEL_NAMES = "hunchLevelNames"


def question_name(dotted: str) -> str:
    """A dot would read as a step into a struct in SQL."""
    return dotted.replace(".", "__")


@dataclass(frozen=True)
class OutputField:
    path: tuple[str, ...]
    schema: Schema
    optional: bool
    defaults: frozenset[tuple[str, ...]]
    """The paths that have a default, among its own and those of the classes around it."""
    parents: tuple[Schema, ...] = ()
    """The fields that it is nested in, outermost first."""

    @property
    def dotted(self) -> str:
        return ".".join(self.path)

    @property
    def name(self) -> str:
        return question_name(self.dotted)

    @property
    def kind(self) -> Kind | None:
        """None for a type that no question can fill."""
        schema, values = self.schema, list(self.options)
        if schema.get("type") == "boolean" or (values and all(type(each) is bool for each in values)):
            return None if self.optional else "bool"
        if schema.get("type") == "number" and schema.get("minimum") == 0 and schema.get("maximum", 0) > 0:
            return None if self.optional or "multipleOf" in schema else "float"
        if not values or not all(type(each) in (str, int) for each in values):
            return None
        if schema.get("type") == "array":
            return None if self.optional or {"minItems", "maxItems"} & {*schema} else "list"
        if schema.get("type") == "object":
            of_booleans = schema.get("additionalProperties") == {"type": "boolean"}
            return "dict" if of_booleans and not self.optional else None
        return "choice"

    @property
    def options(self) -> dict[Any, str | None]:
        """The values that it picks among, with their descriptions."""
        schema = self.schema.get("items") or self.schema.get("propertyNames") or self.schema
        branches = schema.get("anyOf", [schema])
        values = [(branch, branch.get("enum", [branch.get("const")])) for branch in branches]
        if not all(isinstance(value, str | int) for _, listed in values for value in listed):
            return {}
        return {
            value: branch.get("description") if "anyOf" in schema and "const" in branch else None
            for branch, listed in values
            for value in listed
        }

    @property
    def labels(self) -> dict[str, Any]:
        """Each option by the label that Pydantic AI offers it under."""
        labelled: dict[str, Any] = {}
        for value in self.options:
            label = str(value)
            while not isinstance(value, str) and (label in self.options or label in labelled):
                label += " (number)"
            labelled[label] = value
        return labelled

    @property
    def levels(self) -> dict[int, str] | None:
        """For an IntEnum or a rubric, the text of each level, lowest first."""
        options, names = self.options, self.schema.get(_LEVEL_NAMES, {})
        rubric = {"minimum", "maximum"} <= {*self.schema} and all(options.values())
        if self.kind != "choice" or not (names or rubric):
            return None
        return {value: options[value] or names[str(value)].replace("_", " ") for value in sorted(options)}


class _Schemas(GenerateJsonSchema):
    def enum_schema(self, schema: core_schema.EnumSchema) -> dict[str, Any]:
        """JSON Schema forgets that these numbers were an IntEnum, and what they were called."""
        names = {str(member.value): member.name for member in schema["members"]}
        added = {_LEVEL_NAMES: names} if issubclass(schema["cls"], IntEnum) else {}
        return super().enum_schema(schema) | added

    def handle_invalid_for_json_schema(self, schema: CoreSchema | Any, error_info: str) -> dict[str, Any]:
        """An empty schema, so that the field is refused by name like any other that cannot be asked."""
        return {}


def _generator() -> type[GenerateJsonSchema]:
    """Only Pydantic AI reads the docstrings of enum members, and a class that wants it has imported it."""
    theirs = getattr(sys.modules.get("pydantic_ai.tools"), "GenerateToolJsonSchema", None)
    return type("Schemas", (_Schemas, theirs), {}) if theirs else _Schemas


def output_fields(output_type: Any) -> tuple[list[OutputField], bool]:
    """The fields, nested ones included, and whether the type is bare rather than a class."""
    try:
        schema = TypeAdapter(output_type).json_schema(schema_generator=_generator())
    except (PydanticUserError, AttributeError) as error:
        raise HunchError(f"{output_type!r} is not a Pydantic class or a type that Pydantic knows.") from error
    definitions = schema.get("$defs", {})
    bare = "properties" not in _resolved(schema, definitions)
    root = {"properties": {BARE_OUTPUT: schema}, "required": [BARE_OUTPUT]} if bare else schema
    return list(schema_fields(root, definitions)), bare


def schema_fields(
    schema: Schema,
    definitions: Schema,
    path: tuple[str, ...] = (),
    defaults: frozenset[tuple[str, ...]] = frozenset(),
    inside: tuple[str, ...] = (),
    parents: tuple[Schema, ...] = (),
) -> Iterator[OutputField]:
    model = _resolved(schema, definitions)
    for name, written in model.get("properties", {}).items():
        here = (*path, name)
        defaulted = defaults if name in model.get("required", ()) else defaults | {here}
        branches = [each for each in written.get("anyOf", ()) if each.get("type") != "null"]
        optional = len(branches) < len(written.get("anyOf", ()))
        if optional:
            own = {key: value for key, value in written.items() if key != "anyOf"}
            written = (branches[0] if len(branches) == 1 else {"anyOf": branches}) | own
        field = _resolved(written, definitions)
        reference = written.get("$ref", "")
        if field.get("properties") and not optional and reference not in inside:
            within = (*inside, *filter(None, [reference]))
            yield from schema_fields(field, definitions, here, defaulted, within, (*parents, written))
        else:
            for keyword in {"items", "propertyNames"} & {*field}:
                field[keyword] = _resolved(field[keyword], definitions)
            yield OutputField(here, field, optional, defaulted, parents)


def settings_of(fields: Iterable[OutputField]) -> dict[str, Any]:
    """Each field's `hunch` settings, after those of the fields that it is nested in."""
    return {
        "__".join(map(question_name, field.path[:depth])): schema["hunch"]
        for field in fields
        for depth, schema in enumerate((*field.parents, field.schema), 1)
        if "hunch" in schema
    }


def _resolved(schema: Schema, definitions: Schema) -> dict[str, Any]:
    """What is written beside a reference wins over the definition."""
    return {**definitions.get(schema.get("$ref", "").rpartition("/")[2], {}), **schema}
