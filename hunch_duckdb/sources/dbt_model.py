"""Reads a dbt model, seed or snapshot. dbt itself copies the rows out, since only it knows where they are."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from hunch_duckdb.errors import SourceError
from hunch_duckdb.sources.file import ReadOptions, SourceFile
from hunch_duckdb.sources.formats import Location, format_of_file

COPY_TO_VARIABLE = "HUNCH_COPY_ROWS_TO"
"""Tells the query where to write, and tells the plugin to load no specs, since one may be awaiting repair."""

# Colours, times, and dbt 2's banner and stack trace.
_NOISE = re.compile(r"\x1b\[[\d;]*m|\d\d:\d\d:\d\d  |={5,} [\w ]+ ={5,}|\n +0: (?s:.*)")

# The cast is made in the database, because Parquet has no exact type for some of DuckDB's.
_COPY = r"""
{{% set model = ref("{name}") %}}
{{% if execute %}}{{% call statement("hunch_rows") %}}
    copy (
        select if(
            regexp_matches(typeof(columns(*)), '^(STRUCT|MAP)|\]$'),
            to_json(columns(*))::varchar,
            columns(*)::varchar
        ) as "\0"
        from {{{{ model }}}}
    ) to '{{{{ env_var("{variable}") | replace("'", "''") }}}}' (format parquet)
{{% endcall %}}{{% endif %}}
select 1
"""


def read_rows(locations: Sequence[Location], options: ReadOptions) -> Iterator[SourceFile]:
    [model] = locations
    yield SourceFile(_batches(model, options), lambda row: f"dbt({model.member}), row {row + 1}")


def read_header(location: Location, options: ReadOptions) -> None:
    """The model may not be built yet."""


def _batches(location: Location, options: ReadOptions) -> Iterator[Any]:
    with TemporaryDirectory() as folder:
        file = Path(folder, "rows.parquet")
        _copy_rows(location, file)
        copy = Location(format_of_file(file), file)
        for each in copy.format.reader.read_rows([copy], options):
            yield from each.batches


def _copy_rows(location: Location, file: Path) -> None:
    target, _, name = location.member.rpartition(":")
    program = shutil.which("dbt") or shutil.which("dbt", path=Path(sys.executable).parent)
    if not program:
        raise SourceError(f"dbt({name}) needs the `dbt` program, which is not on PATH. Install dbt.")
    on_target = [f"--target={target}"] if target else []
    environment = os.environ | {COPY_TO_VARIABLE: str(file), "DBT_PROJECT_DIR": str(location.path)}
    if profiles := environment.get("DBT_PROFILES_DIR"):
        environment["DBT_PROFILES_DIR"] = str(Path(profiles).expanduser().resolve())
    # --no-write-json keeps the last build's artifacts, which `dbt retry` and `state:` read.
    query = _COPY.format(name=name, variable=COPY_TO_VARIABLE)
    done = subprocess.run(
        [Path(program).absolute(), "show", "--inline", query, "--quiet", "--no-write-json", *on_target],
        cwd=location.path,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        check=False,
    )
    if done.returncode or not file.exists():
        said = " ".join(_NOISE.sub("", done.stdout).split())[:600]
        if "__dbt__cte__" in said:
            raise SourceError(f"dbt({name}) is ephemeral, so it has no rows. Make it a view or a table.")
        build = " ".join(["dbt build --select", f"+{name}", *on_target])
        advice = f" If it is not built yet, run `{build}`." if "Catalog Error" in said else ""
        raise SourceError(f"dbt({name}) cannot be read; nothing asked.{advice} dbt said: {said}")
