"""Reads a file with one JSON object on each line."""

import json
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path

from hunch_duckdb.errors import SourceError
from hunch_duckdb.sources.file import ReadOptions, SourceFile, batches_of_mappings
from hunch_duckdb.sources.formats import Location
from hunch_duckdb.sources.text import bounded_lines, open_text
from hunch_duckdb.sources.values import JsonNumber, as_cell

# Any line may bring a new column, so finding the header means reading the whole file.
_MOST_BYTES_FOR_HEADER = 2**20


def read_rows(locations: Sequence[Location], options: ReadOptions) -> Iterator[SourceFile]:
    for _, path, _ in locations:
        rows, place_of = (row for _, row in json_lines(path)), partial(_place_of, path)
        yield SourceFile(batches_of_mappings(rows, options.spelling, place_of), place_of, path=path)


def read_header(location: Location, options: ReadOptions) -> Sequence[str] | None:
    if location.path.stat().st_size > _MOST_BYTES_FOR_HEADER:
        return None
    shapes = dict.fromkeys(tuple(row) for _, row in json_lines(location.path))
    return list({name: None for shape in shapes for name in options.spelling.of(shape, "")})


def _place_of(path: Path, index: int) -> str:
    return next((f"{path}, line {line}" for line, _ in islice(json_lines(path), index, None)), str(path))


def _unique(pairs: list[tuple[str, object]]) -> dict[str, object]:
    found = dict(pairs)
    if len(found) < len(pairs):
        raise ValueError("an object repeats a name")
    return found


def json_lines(path: Path) -> Iterator[tuple[int, dict[str, str | None]]]:
    """Each object's line number and cells."""
    decoder = json.JSONDecoder(
        parse_float=JsonNumber, parse_int=JsonNumber, parse_constant=JsonNumber, object_pairs_hook=_unique
    )
    with open_text(path) as text:
        for number, line in enumerate(bounded_lines(text, path), 1):
            if line.isspace():
                continue
            try:
                row = decoder.decode(line)
                if not isinstance(row, dict):
                    raise ValueError("this is not an object")
                cells = {name: as_cell(value) for name, value in row.items()}
            except (ValueError, RecursionError) as error:
                reason = f"not valid JSON ({error.msg})" if isinstance(error, json.JSONDecodeError) else error
                raise SourceError(
                    f"{path}, line {number}: {reason}. Write one whole JSON object on each line."
                ) from None
            if cells:
                yield number, cells
