"""Reads the rows that `judge(log=True)` kept."""

import time
from collections.abc import Iterator, Sequence

from hunch_duckdb.errors import SourceError
from hunch_duckdb.sources.file import ReadOptions, SourceFile, batches_of_mappings
from hunch_duckdb.sources.formats import Location
from hunch_duckdb.sources.names import fold


def read_rows(locations: Sequence[Location], options: ReadOptions) -> Iterator[SourceFile]:
    for each in locations:
        batches = batches_of_mappings(_rows(each, options.key), options.spelling, each.place_of_row)
        yield SourceFile(batches, each.place_of_row, path=each.path)


def read_header(location: Location, options: ReadOptions) -> None:
    """Each row has the fields that it was given, and there may be none yet."""


def _rows(location: Location, key: str | None) -> Iterator[dict[str, str]]:
    from hunch_duckdb.store.traffic import TrafficLog

    log, names = TrafficLog(location.path), [name.strip() for name in location.member.split(",")]
    keys: set[str] = set()
    is_empty = True
    for hashed, logged in log.rows(names):
        row, is_empty = logged.row, False
        spelled = {fold(name): name for name in row}
        if key:
            # A row that was edited and judged again has the same key, and so have keys that were redacted.
            given = row.pop(spelled.get(fold(key), key), "")
            row = {key: f"{given}#{hashed}" if given in keys else given or hashed, **row}
            keys.add(row[key])
        seen = {
            "logged_calls": str(logged.calls),
            "logged_first_at": _utc(logged.first_at),
            "logged_last_at": _utc(logged.last_at),
        }
        yield row | {name: value for name, value in seen.items() if name not in spelled}
    if is_empty:
        others = [each.judgment for each in log.summary()]
        advice = (
            f'It has rows for {", ".join(others)}: choose a `node`, or the source "traffic({others[0]})".'
            if others
            else "Rows are logged by judge(..., log=True), beside the store that it uses. "
            f'If that is another one, read the source "traffic(STORE:{names[0]})".'
        )
        raise SourceError(f"No traffic is logged for {', '.join(names)} in {log.path}. {advice}")


def _utc(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(seconds))
