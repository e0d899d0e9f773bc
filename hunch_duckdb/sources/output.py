"""Writes a table to a CSV, TSV or Parquet file, or into a DuckDB file. It appears whole or not at all."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from hunch_duckdb.compat import private_duckdb
from hunch_duckdb.display import spreadsheet_safe_sql
from hunch_duckdb.errors import ArgumentError, SourceError
from hunch_duckdb.sources.csv_layout import find_layout
from hunch_duckdb.sources.file import BATCH_ROWS
from hunch_duckdb.sources.location import locate
from hunch_duckdb.sources.needed import Origin
from hunch_duckdb.spec.models import CsvSettings
from hunch_duckdb.spec.quoting import identifier, literal

_DATABASE = re.compile(r"duckdb\((.+):([^:]+)\)|(.+\.(?:duckdb|ddb|db))(?::(.+))?", re.IGNORECASE)
_DELIMITERS = {".csv": ",", ".tsv": "\t"}


class Destination(NamedTuple):
    path: Path
    table: str = ""
    """Set when `path` is a DuckDB database."""

    def __str__(self) -> str:
        return f"{self.path}:{self.table}" if self.table else str(self.path)

    @property
    def bare_table(self) -> str:
        """The table's name in one spelling, to compare it with another."""
        name = self.table.replace('"', "").casefold()
        return name.removeprefix(f"{self.path.stem.casefold()}.").removeprefix("main.")

    def is_read_by(self, origin: Origin) -> bool:
        with suppress(SourceError, OSError):
            tables = (each.member for each in locate(*origin) if self.path.samefile(each.path))
            return any(not each or self._replace(table=each).bare_table == self.bare_table for each in tables)
        return False

    def present_columns(self) -> list[str] | None:
        """The columns of what would be replaced. None if there is nothing, and empty if it is unreadable."""
        if not self.path.exists() or not self.path.stat().st_size:
            return None
        if self.table:
            with self._connect() as connection, suppress(duckdb.CatalogException):
                return connection.sql(f"from {'.'.join(self._schema_and_table())}").columns
            return None
        with suppress(SourceError, pa.ArrowException, OSError):
            if self.path.suffix.lower() == ".parquet":
                return list(pq.read_schema(self.path).names)
            return find_layout(self.path, CsvSettings(skip=0), []).header
        return []

    @contextmanager
    def draft(self) -> Iterator[Path]:
        """A temporary Parquet file to fill and then `publish`. Entering fails if that could not succeed."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        if self.table and self.path.exists():
            self._connect().close()
        # Beside the output, because a rename is atomic only within one file system.
        with TemporaryDirectory(prefix=".hunch-draft-", dir=self.path.parent) as folder:
            yield Path(folder, "rows.parquet")

    def publish(self, draft: Path) -> None:
        finished = draft.with_suffix(self.path.suffix.lower())
        if self.table or finished != draft:
            with self._connect() as connection, pq.ParquetFile(draft) as file:
                rows = pa.RecordBatchReader.from_batches(file.schema_arrow, file.iter_batches(BATCH_ROWS))
                connection.register("judged", rows)
                if self.table:
                    schema, table = self._schema_and_table()
                    connection.execute(f"""
                        create schema if not exists {schema};
                        create or replace table {schema}.{table} as from judged
                    """).fetchall()
                    return
                _write_text(connection, file.schema_arrow, finished)
        finished.replace(self.path)

    def _connect(self) -> duckdb.DuckDBPyConnection:
        connection = private_duckdb()
        if self.table:
            connection.execute(f"attach {literal(self.path.resolve())} as output (type duckdb)").fetchall()
        return connection

    def _schema_and_table(self) -> tuple[str, str]:
        *schema, table = map(identifier, self.table.split(".", 1))
        return f"output.{schema[0] if schema else 'main'}", table


def parse_destination(written: str, default_table: str) -> Destination:
    if match := _DATABASE.fullmatch(written):
        return Destination(Path(match[1] or match[3]).expanduser(), match[2] or match[4] or default_table)
    if Path(written).suffix.lower() not in (*_DELIMITERS, ".parquet"):
        raise ArgumentError(
            f"Cannot tell the format of {written}. End it in .csv, .tsv, .parquet or .duckdb:TABLE."
        )
    return Destination(Path(written).expanduser())


def _write_text(connection: duckdb.DuckDBPyConnection, schema: pa.Schema, path: Path) -> None:
    safe = spreadsheet_safe_sql("name")
    headers = connection.execute(f"select {safe} from unnest(?) as names(name)", [schema.names]).fetchall()
    cells = []
    for column, (header,) in zip(schema, headers, strict=True):
        name = identifier(column.name)
        cell = f"nullif({spreadsheet_safe_sql(name)}, '')" if column.type == pa.string() else name
        cells.append(f"{cell} as {identifier(header)}")
    options = f"format csv, header, delimiter {literal(_DELIMITERS[path.suffix])}"
    rows = f"select {', '.join(cells)} from judged"
    connection.execute(f"copy ({rows}) to {literal(path.resolve())} ({options})").fetchall()
