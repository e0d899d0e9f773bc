"""Rows that arrive as objects: the lines of a JSON lines file, and what a Python function yields."""

import json
import sys
import traceback
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from decimal import Decimal
from importlib.machinery import SourceFileLoader
from numbers import Number
from pathlib import Path
from types import ModuleType
from typing import Any

from hunch_duckdb.errors import SourceError, suggest
from hunch_duckdb.sources.location import bounded_lines, open_text

# Tables, columns and arrays are known by what they offer, so that none of their libraries is imported.
_TABLE_ATTRIBUTES = ("columns", "__array__", "__array_interface__", "__arrow_c_array__", "__arrow_c_stream__")


class _Number(str):
    """A JSON number as it was typed. DuckDB's JSON reader would turn 1.50 into 1.5."""

    __slots__ = ()


def cell_text(value: object) -> str:
    """As SQL would spell it, `to_json` for lists and dicts, so that a row has one key everywhere."""
    return _as_cell(value) or ""


def _as_cell(value: object) -> str | None:
    """None for a missing value."""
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
    return kind.__str__ is object.__str__ and (
        kind.__repr__ is object.__repr__ or _library(value) == "builtins"
    )


def _as_json(value: object) -> str:
    if isinstance(value, _Number):
        return value
    value = _unwrapped(value)
    if isinstance(value, Mapping):
        return "{" + ",".join(f"{_as_json(str(k))}:{_as_json(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join(map(_as_json, value)) + "]"
    return json.dumps(value, ensure_ascii=False, default=_as_cell)


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    found = dict(pairs)
    if len(found) < len(pairs):
        raise ValueError("an object repeats a name")
    return found


def json_lines(path: Path) -> Iterator[tuple[int, dict[str, str | None]]]:
    """Each object's line number and cells."""
    decoder = json.JSONDecoder(
        parse_float=_Number, parse_int=_Number, parse_constant=_Number, object_pairs_hook=_without_repeats
    )
    with open_text(path) as text:
        for number, line in enumerate(bounded_lines(text, path), 1):
            if line.isspace():
                continue
            try:
                row = decoder.decode(line)
                if not isinstance(row, dict):
                    raise ValueError("this is not an object")
                cells = {name: _as_cell(value) for name, value in row.items()}
            except (ValueError, RecursionError) as error:
                reason = f"not valid JSON ({error.msg})" if isinstance(error, json.JSONDecodeError) else error
                raise SourceError(
                    f"{path}, line {number}: {reason}. Write one whole JSON object on each line."
                ) from None
            if cells:
                yield number, cells


def function_rows(path: Path, name: str) -> Iterator[dict[str, str | None]]:
    """Runs the user's file, which may import its neighbours, and then the function."""
    folder = str(path.absolute().parent)
    module = ModuleType(f"_hunch_source_{path.stem}")
    module.__file__ = file = str(path.absolute())
    sys.path.insert(0, folder)
    sys.modules[module.__name__] = module  # Dataclasses and pydantic look their module up here.
    try:
        exec(
            SourceFileLoader.source_to_code(SourceFileLoader(name, file), path.read_bytes(), file),
            vars(module),
        )
        function = getattr(module, name, None)
        if not callable(function):
            public = [n for n, value in vars(module).items() if callable(value) and not n.startswith("_")]
            raise SourceError(f"{path} has no function {name!r}. {suggest(name, public)}")
        rows = function()
        if not isinstance(rows, Iterable):
            raise SourceError(f"{name}() in {path} returned {type(rows).__name__}. It must yield dicts.")
        for number, row in enumerate(rows, 1):
            if not isinstance(row, Mapping) or not row:
                kind = "an empty dict" if isinstance(row, Mapping) else f"a {type(row).__name__}"
                raise SourceError(f"{path}:{name}, row {number}: this is {kind}. Yield a dict for each row.")
            try:
                cells = {str(column): _as_cell(value) for column, value in row.items()}
            except SourceError as error:
                raise SourceError(f"{path}:{name}, row {number}: {error}") from None
            yield cells
    except SourceError:
        raise
    except (Exception, SystemExit) as error:
        lines = [
            frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file
        ]
        place = f"{path}, line {lines[-1]}" if lines else str(path)
        raise SourceError(f"{place}: the source raised {type(error).__name__}: {error}") from error
    finally:
        sys.modules.pop(module.__name__, None)
        if folder in sys.path:
            sys.path.remove(folder)
