"""Reads and writes specs as YAML, and remembers the line of every value."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml
from yaml.composer import Composer

from hunch_duckdb.errors import Problem, SpecError

MAX_SPEC_BYTES = 1_000_000
MAX_DEPTH = 60
Place = tuple[str | int, ...]

_TAG = "tag:yaml.org,2002:"


@dataclass
class Document:
    """One spec as plain data, with where it came from."""

    data: Any
    label: str
    base: Path
    file: Path | None = None
    lines: dict[Place, int] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)

    def report(self, place: Place, message: str) -> None:
        known = (place[:length] for length in range(len(place), -1, -1))
        line = next((self.lines[prefix] for prefix in known if prefix in self.lines), None)
        where = ".".join(map(str, place))
        self.problems.append(Problem(self.label, line, f"{where}: {message}" if where else message))


class Loader(Composer, yaml.CSafeLoader):
    """Only plain decimals, true, false and null are typed, so `no`, `007` and `1:30` stay text.

    libyaml parses, because PyYAML's own parser refuses a `?` inside braces. Python composes, because
    libyaml's composer would overflow the C stack on deep nesting.
    """

    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012

    def __init__(self, text: bytes | str) -> None:
        yaml.CSafeLoader.__init__(self, text)
        Composer.__init__(self)


for _name, _pattern in {
    "bool": "true|True|TRUE|false|False|FALSE",
    "null": "~|null|Null|NULL|",
    "int": "[-+]?(0|[1-9][0-9]{0,17})",
    "float": r"[-+]?([0-9]+\.[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,2})?|[0-9]e-[0-9]{1,2}",
    "merge": "<<",
}.items():
    Loader.add_implicit_resolver(_TAG + _name, re.compile(rf"(?:{_pattern})\Z"), None)


def _is_verbatim(place: Place) -> bool:
    """Example cells, option descriptions and levels are text as typed: `1.50` must not become `1.5`."""
    return len(place) == 4 and (place[0], place[2]) in {("examples", "row"), ("questions", "criteria")}


def as_written(spec: object) -> Any:
    """A copy of Python data as it would be read from YAML, where keys and verbatim values are text."""

    def text_where_verbatim(value: Any, place: Place) -> Any:
        if isinstance(value, dict):
            return {key: text_where_verbatim(item, (*place, key)) for key, item in value.items()}
        if isinstance(value, list):
            return [text_where_verbatim(item, (*place, index)) for index, item in enumerate(value)]
        return json.dumps(value) if _is_verbatim(place) and isinstance(value, int | float) else value

    return text_where_verbatim(json.loads(json.dumps(spec, allow_nan=False, default=os.fspath)), ())


class _Builder:
    def __init__(self, loader: Loader, document: Document) -> None:
        self.loader, self.document = loader, document
        self.room = MAX_SPEC_BYTES

    def build(self, node: yaml.Node, place: Place) -> Any:
        # Aliases are expanded here, so a small file can stand for a huge or endless value.
        self.room -= 1 + len(node.value)
        if self.room < -MAX_SPEC_BYTES or len(place) > MAX_DEPTH:
            raise yaml.MarkedYAMLError(problem="too large or too deeply nested", problem_mark=node.start_mark)
        self.document.lines.setdefault(place, node.start_mark.line + 1)
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, place)
        if isinstance(node, yaml.SequenceNode):
            return [self.build(item, (*place, index)) for index, item in enumerate(node.value)]
        if _is_verbatim(place) and node.tag != _TAG + "null":
            return node.value
        return self.loader.construct_object(node)

    def _mapping(self, node: yaml.MappingNode, place: Place) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise yaml.MarkedYAMLError(problem="a key must be text", problem_mark=key.start_mark)
            if key.tag == _TAG + "merge":
                for parent in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    merged = {**self.build(parent, place), **merged}
                continue
            here = (*place, key.value)
            earlier = self.document.lines.get(here)
            self.document.lines[here] = key.start_mark.line + 1
            if key.value in own:
                self.document.report(here, f"this key is repeated (also on line {earlier}). Keep one.")
            own[key.value] = self.build(value, here)
        return {**merged, **own}


def parse_yaml(text: bytes | str, label: str, file: Path) -> Document:
    if len(text) > MAX_SPEC_BYTES:
        raise SpecError([Problem(label, None, f"a spec may be at most {MAX_SPEC_BYTES:,} bytes.")])
    document = Document(None, label, file.parent, file)
    try:
        loader = Loader(text)
        if (root := loader.get_single_node()) is not None:
            document.data = _Builder(loader, document).build(root, ())
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else None
        fix = "Indent with spaces, and put quotes around text that holds ': ' or starts with punctuation."
        raise SpecError([Problem(label, line, f"not valid YAML: {error.problem}. {fix}")]) from error
    except yaml.YAMLError as error:
        reason = str(error).splitlines()[0]
        raise SpecError([Problem(label, None, f"not readable ({reason}). Save it as UTF-8.")]) from error
    except (RecursionError, TypeError, ValueError) as error:
        raise SpecError([Problem(label, None, f"not valid YAML for a spec: {error}.")]) from error
    return document


class Dumper(yaml.SafeDumper):
    """Quotes whatever this loader or any YAML 1.1 reader would take for something other than text."""

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        ours = Loader("").resolve(kind, value, implicit)
        # Where the two disagree nothing is left implicit: text gets quotes, and a number its tag.
        return ours if ours == super().resolve(kind, value, implicit) else None

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        # PyYAML folds these line separators into spaces unless they are escaped.
        return self.represent_scalar(
            _TAG + "str", text, '"' if re.search("[\x85\u2028\u2029]", text) else None
        )


Dumper.add_representer(str, Dumper.represent_text)


def spec_yaml(spec: Mapping[str, Any]) -> str:
    """A spec as YAML that loads back as the same spec."""
    try:
        data = as_written(dict(spec))
    except (TypeError, ValueError, RecursionError) as error:
        raise SpecError([Problem("spec", None, f"a spec is a dict of JSON values ({error}).")]) from error
    return yaml.dump(data, Dumper=Dumper, sort_keys=False, allow_unicode=True, width=110)
