"""Reads the dicts that a user's Python function yields."""

import sys
import traceback
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from types import ModuleType

from hunch_duckdb.errors import SourceError, suggest
from hunch_duckdb.sources.file import ReadOptions, SourceFile, batches_of_mappings
from hunch_duckdb.sources.formats import Location
from hunch_duckdb.sources.values import as_cell


def read_rows(locations: Sequence[Location], options: ReadOptions) -> Iterator[SourceFile]:
    for each in locations:
        rows, place_of = function_rows(each.path, each.member), each.place_of_row
        yield SourceFile(batches_of_mappings(rows, options.spelling, place_of), place_of, path=each.path)


def read_header(location: Location, options: ReadOptions) -> None:
    """Only running the function would tell."""


def function_rows(path: Path, name: str) -> Iterator[dict[str, str | None]]:
    """Runs the user's file, which may import its neighbours, and then the function."""
    folder = str(path.absolute().parent)
    module = ModuleType(f"_hunch_source_{path.stem}")
    module.__file__ = file = str(path.absolute())
    sys.path.insert(0, folder)
    sys.modules[module.__name__] = module  # Dataclasses and pydantic look their module up here.
    try:
        exec(compile(path.read_bytes(), file, "exec", dont_inherit=True), vars(module))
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
                cells = {str(column): as_cell(value) for column, value in row.items()}
            except SourceError as error:
                raise SourceError(f"{path}:{name}, row {number}: {error}") from None
            yield cells
    except SourceError:
        raise
    except (Exception, SystemExit) as error:
        lines = [each.lineno for each in traceback.extract_tb(error.__traceback__) if each.filename == file]
        place = f"{path}, line {lines[-1]}" if lines else str(path)
        raise SourceError(f"{place}: the source raised {type(error).__name__}: {error}") from error
    finally:
        sys.modules.pop(module.__name__, None)
        if folder in sys.path:
            sys.path.remove(folder)
