"""Reads typed rows from a Parquet file, or a table or view in a DuckDB file."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import duckdb

from hunch_duckdb.compat import literal_path, lock_holder, private_duckdb
from hunch_duckdb.errors import SourceError
from hunch_duckdb.sources.file import BATCH_ROWS, ReadOptions, SourceFile, text_batch
from hunch_duckdb.sources.formats import Location
from hunch_duckdb.spec.quoting import identifier, literal

_NESTED = ("list", "array", "struct", "map")


def read_rows(locations: Sequence[Location], options: ReadOptions) -> Iterator[SourceFile]:
    return (SourceFile(_batches(each, options), each.place_of_row, path=each.path) for each in locations)


def read_header(location: Location, options: ReadOptions) -> Sequence[str]:
    with _open_as_text(location) as rows:
        return rows.columns


def _batches(location: Location, options: ReadOptions) -> Iterator[Any]:
    with _open_as_text(location) as rows:
        names = options.spelling.of(rows.columns, str(location))
        yield text_batch(names, [[] for _ in names])
        for batch in rows.to_arrow_reader(BATCH_ROWS):
            yield batch.rename_columns(names)


@contextmanager
def _open_as_text(location: Location) -> Iterator[duckdb.DuckDBPyRelation]:
    """Every column as DuckDB spells it, so that a row has the same key here as in a SQL call."""
    path, table = location.path.absolute(), location.member
    try:
        # A database is opened as the user would open it, so that its views find their tables.
        with duckdb.connect(path, read_only=True) if table else private_duckdb() as con:
            if table:
                parts = re.findall(r'"([^"]+)"|([^."]+)', table)
                rows = con.sql("from " + ".".join(identifier(quoted or bare) for quoted, bare in parts))
            else:
                # Folders such as `zip=007` hold a column, whose text a guessed type would change.
                options = "hive_partitioning = true, hive_types_autocast = false"
                rows = con.sql(f"from read_parquet({literal(literal_path(path))}, {options})")
            cells = [
                f"{'to_json' if kind.id in _NESTED else ''}({name})::varchar as {name}"
                for name, kind in zip(map(identifier, rows.columns), rows.types, strict=True)
            ]
            yield rows.select(", ".join(cells))
    except (duckdb.Error, OSError) as error:
        reason = " ".join(str(error).split("\n\n")[0].split())
        if lock_holder(error):
            reason += (
                ". Close the connection that has the file open for writing, or export the table to Parquet."
            )
        raise SourceError(f"{location} cannot be read: {reason}") from error
