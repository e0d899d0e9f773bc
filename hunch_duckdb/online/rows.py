"""What a caller gives as a row, as text."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass
from enum import Enum
from typing import Any

import pyarrow as pa
from pydantic import BaseModel

from hunch_duckdb.errors import SourceError
from hunch_duckdb.sources.names import fold
from hunch_duckdb.sources.values import cell_text
from hunch_duckdb.spec.project import Project


def fields_of(row: Any, project: Project) -> dict[str, Any]:
    if row is None:
        return {}
    if type(row) is dict or (
        hasattr(row, "keys") and callable(row.keys) and not hasattr(type(row), "columns")
    ):
        return {**row}
    if isinstance(row, BaseModel) or (is_dataclass(row) and not isinstance(row, type)):
        given: dict[str, Any] = _plain(row)
        # The spec may also read a property, or a field that the class leaves out of its dumps.
        others = (name for name in project.columns if name not in given and hasattr(row, name))
        return given | {name: _plain(value) for name in others if not callable(value := getattr(row, name))}
    raise SourceError(
        f"A row is a dict, a Pydantic object or a dataclass, not {type(row).__name__}; nothing asked. "
        f"Pass {', '.join(project.columns)}. For a whole table, use judge_frame(), or register() and SQL."
    )


def _plain(value: Any) -> Any:
    """Objects as dicts and enums as their values, which is how a table would hold them."""
    if isinstance(value, BaseModel):
        value = value.model_dump(by_alias=False)
    elif is_dataclass(value) and not isinstance(value, type):
        value = {each.name: getattr(value, each.name, None) for each in fields(value)}
    if isinstance(value, Mapping):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return _plain(value.value) if isinstance(value, Enum) else value


def texts_read(given: Mapping[str, Any], project: Project) -> dict[str, str]:
    """The columns that the spec reads."""
    names = project.columns
    if missing := [name for name in names if name not in given]:
        raise SourceError(
            f"{project.name} needs {', '.join(missing)}; nothing asked. Pass {', '.join(names)}."
        )
    return {name: cell_text(given[name]) for name in names}


def with_other_fields(texts: Mapping[str, str], given: Mapping[str, Any]) -> dict[str, str]:
    """The row for the log, without the fields that have no text, or whose names a source would refuse."""
    row = dict(texts)
    if len(given) > len(texts):
        taken = {"", *map(fold, texts)}
        for name, value in given.items():
            with suppress(Exception):  # The value's own `__str__` may raise anything.
                if fold(name) not in taken:
                    f"{name}{(text := cell_text(value))}".encode()  # It refuses a lone surrogate.
                    row[name] = text
                    taken.add(fold(name))
    return row


def as_batch(texts: Mapping[str, str]) -> dict[str, pa.Array]:
    try:
        return {name: pa.array([text], pa.string()) for name, text in texts.items()}
    except UnicodeEncodeError as error:
        raise SourceError("The row holds half of a character (a lone surrogate); nothing asked.") from error
