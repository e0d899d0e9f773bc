"""Any Arrow column as the text that DuckDB casts it to. Arrow's own spelling would change the keys."""

import pyarrow as pa

from hunch_duckdb.compat import shared_duckdb
from hunch_duckdb.process import between_forks
from hunch_duckdb.spec.quoting import literal


def cast_to_text(column: pa.ChunkedArray) -> pa.Array:
    if column.type not in (pa.string(), pa.large_string(), pa.string_view()):
        with between_forks, shared_duckdb.get().cursor() as cursor:
            if zone := _time_zone(column.type):
                cursor.execute(f"set TimeZone = {literal(zone)}").fetchall()
            column = cursor.from_arrow(pa.table({"v": column})).project("v::varchar").to_arrow_table()[0]
    array = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    return array if array.type == pa.string() else array.cast(pa.string())


def _time_zone(kind: pa.DataType) -> str | None:
    nested = (_time_zone(kind.field(n).type) for n in range(kind.num_fields))
    return getattr(kind, "tz", None) or next(filter(None, nested), None)
