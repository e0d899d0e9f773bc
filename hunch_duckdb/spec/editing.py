"""Sets values in a spec's file, and leaves the rest of its text as the user wrote it."""

import codecs
import copy
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from hunch_duckdb.errors import HunchError
from hunch_duckdb.files import write_atomically, writing
from hunch_duckdb.spec.yaml_text import Dumper, Loader, Place, parse_yaml

_ALIAS = "alias"
_ENCODINGS = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}


def set_values(file: Path, values: Mapping[Place, Any], *, dry_run: bool = False) -> bool:
    """Set each place, such as `("questions", "team", "act")`, to a JSON value. A missing key is added.

    The file changes atomically or not at all. Gives whether anything differs. `dry_run` only checks that the
    edit can be made.
    """
    with writing(file):
        before = file.read_bytes()
    wanted = copy.deepcopy(parse_yaml(before, str(file), file).data)
    mark = next((each for each in _ENCODINGS if before.startswith(each)), b"")
    encoding = _ENCODINGS.get(mark, "utf-8")
    text = before[len(mark) :].decode(encoding)
    try:
        for place, value in values.items():
            _put(wanted, place, value)
        for place in values:
            text = _edited(text, place, wanted)
        after = mark + text.encode(encoding)
        reread = parse_yaml(after, str(file), file)
        is_exact = reread.data == wanted and not reread.problems
    except (HunchError, yaml.YAMLError, LookupError, TypeError):
        is_exact = False
    if not is_exact:
        edits = "; ".join(f"{'.'.join(map(str, at))}: {_written(to, True)}" for at, to in values.items())
        raise HunchError(
            f"{file} was left as it is, because it cannot be edited without changing other values. The usual "
            f"cause is a YAML anchor (&), alias (*) or merge (<<). Write those out, or set by hand: {edits}"
        )
    if after != before and not dry_run:
        with writing(file):
            write_atomically(file, after)
    return after != before


class _Marks(Loader):
    """An alias becomes a node of its own, so that its marks are where it stands and not at its anchor."""

    def compose_node(self, parent: Any, index: Any) -> Any:
        if not self.check_event(yaml.AliasEvent):
            return super().compose_node(parent, index)
        event: Any = self.get_event()
        return yaml.ScalarNode(_ALIAS, "", event.start_mark, event.end_mark)


def _put(data: Any, place: Place, value: Any) -> None:
    for step in place[:-1]:
        if isinstance(data, dict) and data.get(step) is None:
            data[step] = {}
        data = data[step]
    data[place[-1]] = json.loads(json.dumps(value))


def _at(data: Any, place: Place) -> Any:
    for step in place:
        data = data[step]
    return data


def _edited(text: str, place: Place, wanted: Any) -> str:
    """The text, with one place holding what it does in `wanted`."""
    try:
        if _at(parse_yaml(text, "", Path()).data, place) == _at(wanted, place):
            return text
    except (LookupError, TypeError):
        pass  # The place is not there yet.
    node: Any = _Marks(text).get_single_node()
    in_flow = False
    for depth, step in enumerate(place):
        if node.tag == _ALIAS:
            raise LookupError(step)
        if isinstance(node, yaml.ScalarNode):
            return _replaced(text, node, _at(wanted, place[:depth]), in_flow)
        in_flow = bool(node.flow_style)
        children = {k.value: v for k, v in node.value} if isinstance(node, yaml.MappingNode) else node.value
        if isinstance(children, dict) and step not in children:
            return _added(text, node, str(step), _at(wanted, place[: depth + 1]), at_top=depth == 0)
        node = children[step]
    value = _at(wanted, place)
    keys = {key.value for key, _ in node.value} if isinstance(node, yaml.MappingNode) else None
    if isinstance(value, dict) and keys is not None and keys <= value.keys():
        for key in value:
            text = _edited(text, (*place, key), wanted)
        return text
    return _replaced(text, node, value, in_flow)


def _replaced(text: str, node: Any, value: Any, in_flow: bool) -> str:
    start, end = node.start_mark.index, _last(node).end_mark.index
    end = start + len(text[start:end].rstrip())
    if anchor := re.match(r"&\S+\s*", text[start:end]):
        start += anchor.end()
    written, head = _written(value, in_flow, getattr(node, "style", None)), text[:start]
    # A block that began on the next line becomes a value beside its key, unless a comment lies between.
    if (start == end or _is_block(node)) and re.search(r"(^|[\r\n])[^#\r\n]*:\s*\Z", head[-1000:]):
        head = f"{head.rstrip()} "
    return head + written + text[end:]


def _added(text: str, mapping: Any, key: str, value: Any, *, at_top: bool) -> str:
    entry = f"{_written(key, mapping.flow_style)}: {_written(value, mapping.flow_style)}"
    if mapping.flow_style:
        at = mapping.value[-1][1].end_mark.index if mapping.value else mapping.end_mark.index - 1
        return f"{text[:at]}{', ' if mapping.value else ''}{entry}{text[at:]}"
    first: yaml.Mark = mapping.value[0][0].start_mark
    new_line: str = next(iter(re.findall(r"\r\n?|\n", text)), "\n") + " " * first.column
    # A line after block text could change that text. At the top, a setting belongs above the long sections.
    ends = [
        _last(each).end_mark.index
        for _, each in mapping.value
        if getattr(_last(each), "style", None) not in ("|", ">") and not (at_top and _is_block(each))
    ]
    if not ends:
        return text[: first.index] + entry + new_line + text[first.index :]
    at = ends[-1] + len(re.split(r"[\r\n]", text[ends[-1] :], maxsplit=1)[0])
    return text[:at] + new_line + entry + text[at:]


def _is_block(node: Any) -> bool:
    return isinstance(node, yaml.CollectionNode) and not node.flow_style


def _last(node: Any) -> Any:
    """The node that ends another's text. A block's own end lies past the comments that follow it."""
    while _is_block(node):
        node = node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1]
    return node


def _written(value: Any, in_flow: bool, style: str | None = None) -> str:
    """A value on one line. Text keeps the quotes of what it replaces."""
    if isinstance(value, str) and (style == '"' or not value.isprintable()):
        return json.dumps(value, ensure_ascii=not value.isprintable())
    if isinstance(value, str) and style == "'":
        return "'" + value.replace("'", "''") + "'"
    flow = bool(in_flow) or isinstance(value, dict | list)
    listed = yaml.dump(
        [value], Dumper=Dumper, default_flow_style=flow, sort_keys=False, allow_unicode=True, width=1 << 30
    )
    return listed[1:-2] if flow else listed[2:-1]
