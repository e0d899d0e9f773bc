"""A source's column names, for lint: no user code runs, and neither Arrow nor NumPy is imported."""

from collections.abc import Sequence
from pathlib import Path

from hunch_duckdb.sources.csv_layout import find_layout
from hunch_duckdb.sources.location import Location, locate
from hunch_duckdb.sources.names import Spelling, missing_column
from hunch_duckdb.sources.values import json_lines
from hunch_duckdb.spec.models import CsvSettings

__all__ = ["header_of", "missing_column"]

_MOST_FILES = 20
# Any line of a JSON lines file may bring a new column, so only the whole file tells.
_MOST_JSON_BYTES = 2**20


def header_of(source: str, base: Path, *, csv: CsvSettings, wanted: Sequence[str]) -> list[str] | None:
    """The named columns as `open_source` spells them, or None when they cannot be known quickly."""
    spelling = Spelling(wanted)
    columns: dict[str, None] = {}
    locations = locate(source, base)
    if len(locations) > _MOST_FILES:
        return None
    for location in locations:
        if (names := _names(location, csv, wanted)) is None:
            return None
        columns |= dict.fromkeys(spelling.of(filter(str.strip, names), source))
    return list(columns)


def _names(location: Location, csv: CsvSettings, wanted: Sequence[str]) -> Sequence[str] | None:
    if location.kind == "csv":
        return find_layout(location.path, csv, wanted).header
    if location.kind == "jsonl" and location.path.stat().st_size <= _MOST_JSON_BYTES:
        spelling = Spelling(wanted)
        shapes = dict.fromkeys(tuple(row) for _, row in json_lines(location.path))
        return list({name: None for shape in shapes for name in spelling.of(shape, "")})
    if location.kind in ("parquet", "duckdb"):
        from hunch_duckdb.sources.tables import open_as_text

        with open_as_text(location) as rows:
            return rows.columns
    return None
