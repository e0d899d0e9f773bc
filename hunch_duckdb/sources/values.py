"""Turns a Python value into the text of a cell."""

import json
import re
from collections.abc import Iterator, Mapping
from datetime import datetime
from decimal import Decimal
from numbers import Number
from typing import Any

from hunch_duckdb.errors import SourceError

# Tables, columns and arrays are known by what they offer, so that none of their libraries is imported.
_TABLE_ATTRIBUTES = ("columns", "__array__", "__array_interface__", "__arrow_c_array__", "__arrow_c_stream__")
_DEFAULT_REPR = re.compile(r"<.* at 0x[0-9a-fA-F]+>", re.DOTALL)


class JsonNumber(str):
    """A JSON number as it was typed. DuckDB's JSON reader would turn 1.50 into 1.5."""

    __slots__ = ()


def cell_text(value: object) -> str:
    return as_cell(value) or ""


def as_cell(value: object) -> str | None:
    """The value as SQL would spell it, so that a row has one key everywhere. A missing value is None."""
    if isinstance(value, str):
        return str.__str__(value)
    value = _unwrapped(value)
    if _is_missing(value):
        return None
    if isinstance(value, datetime) and value.microsecond and not value.tzinfo:
        return str(value).rstrip("0")
    if isinstance(value, bool | Mapping | list | tuple):
        return _as_json(value)
    if _has_no_text(value):
        raise SourceError(
            f"A value of type {type(value).__name__} has no text to judge, only a printout; nothing asked. "
            "Give one row at a time, with text, a number, a date, a list or a dict in each field."
        )
    return str(value)


def _library(value: object) -> str:
    return str(type(value).__module__).partition(".")[0]


def _unwrapped(value: Any) -> object:
    if _library(value) == "numpy" and type(value).__name__ in ("bool", "ndarray", "MaskedConstant"):
        return value.tolist()
    return value.as_py() if _library(value) == "pyarrow" and hasattr(value, "as_py") else value


def _is_missing(value: object) -> bool:
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return True
    if isinstance(value, Decimal):
        return value.is_nan()
    # NaN and NumPy's NaT are the values that differ from themselves.
    return (isinstance(value, float) or _is_numpy_scalar(value)) and bool(value != value)


def _is_numpy_scalar(value: object) -> bool:
    return _library(value) == "numpy" and getattr(value, "ndim", None) == 0


def _has_no_text(value: object) -> bool:
    kind: Any = type(value)
    if isinstance(value, Number | str) or _is_numpy_scalar(value):
        return False
    if isinstance(value, bytes | bytearray | Iterator) or any(hasattr(kind, a) for a in _TABLE_ATTRIBUTES):
        return True
    # Some classes define a `repr` or `str` that only repeats the default, with its memory address.
    return bool(_DEFAULT_REPR.fullmatch(str(value))) or (
        kind.__str__ is object.__str__ and _library(value) == "builtins"
    )


def _as_json(value: object) -> str:
    if isinstance(value, JsonNumber):
        return value
    value = _unwrapped(value)
    if isinstance(value, Mapping):
        return "{" + ",".join(f"{_as_json(str(k))}:{_as_json(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join(map(_as_json, value)) + "]"
    return json.dumps(value, ensure_ascii=False, default=as_cell)
