"""Typed rows: a Parquet file, or a table or view in a DuckDB file."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import duckdb

from hunch_duckdb.errors import SourceError
from hunch_duckdb.sources.location import Location, literal_path
from hunch_duckdb.spec.quoting import identifier, literal

_NESTED = ("list", "array", "struct", "map")


def label(location: Location) -> str:
    return f"{location.path}:{location.member}" if location.member else str(location.path)


@contextmanager
def open_as_text(location: Location) -> Iterator[duckdb.DuckDBPyRelation]:
    """Every column as DuckDB spells it, so that a row has the same key here as in a SQL call."""
    is_table = location.kind == "duckdb"
    try:
        with duckdb.connect(
            str(location.path.absolute()) if is_table else ":memory:", read_only=is_table
        ) as con:
            if is_table:
                parts = re.findall(r'"([^"]+)"|([^."]+)', location.member)
                rows = con.sql("from " + ".".join(identifier(quoted or bare) for quoted, bare in parts))
            else:
                # Folders such as `zip=007` hold a column, whose text a guessed type would change.
                path = literal(literal_path(location.path))
                rows = con.sql(
                    f"from read_parquet({path}, hive_partitioning = true, hive_types_autocast = false)"
                )
            cells = [
                f"{'to_json' if kind.id in _NESTED else ''}({name})::varchar as {name}"
                for name, kind in zip(map(identifier, rows.columns), rows.types, strict=True)
            ]
            yield rows.select(", ".join(cells))
    except (duckdb.Error, OSError) as error:
        reason = " ".join(str(error).split("\n\n")[0].split())
        if "lock" in reason or "different configuration" in reason:
            reason += (
                ". Close the connection that has the file open for writing, or export the table to Parquet."
            )
        raise SourceError(f"{label(location)} cannot be read: {reason}") from error
