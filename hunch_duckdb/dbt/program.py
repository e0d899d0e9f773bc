"""dbt as a program of its own: dbt 2, or a dbt 1 in another environment."""

import json
import re
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb
from duckdb import DuckDBPyConnection

from hunch_duckdb.dbt.compiling import Dbt
from hunch_duckdb.dbt.manifest import Json
from hunch_duckdb.dbt.profile import Profile
from hunch_duckdb.errors import HunchError
from hunch_duckdb.spec.quoting import identifier, literal

# A seed's column has the first of these types that fits all its values.
_SEED_TYPES = {
    "bigint": r"-?\d{1,18}",
    "double": r"-?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?",
    "boolean": "(?i)true|false",
    "date": r"\d{4}-\d\d-\d\d",
    "timestamp": r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d:\d\d(\.\d+)?Z?)?",
}


class DbtProgram(Dbt):
    loads_plugins = False

    def __init__(self, program: str, options: Mapping[str, str], variables: Mapping[str, Any]) -> None:
        super().__init__(options, variables)
        self._program = program

    @contextmanager
    def warehouse(self, profile: Profile) -> Iterator[DuckDBPyConnection]:
        with duckdb.connect(config=profile.get("config_options") or {}) as con:
            try:
                for statement in _set_up(profile):
                    con.execute(statement).fetchall()
            except duckdb.Error as error:
                # DuckDB quotes the statement after its first line, and that may hold a secret.
                reason = str(error).partition("\n")[0]
                raise HunchError(f"The target {profile.target} cannot be opened: {reason}") from None
            yield con

    def _select(self, selection: Sequence[str], shared: Sequence[str], target: Path) -> tuple[Json, set[str]]:
        listed = self._run("ls", "--output", "json", "--output-keys", "unique_id", *selection, *shared)
        lines = (line for line in listed.splitlines() if line.startswith("{"))
        return _manifest(target), {json.loads(line)["unique_id"] for line in lines}

    def _compile(self, arguments: Sequence[str], target: Path) -> Json:
        self._run("compile", *arguments)
        return _manifest(target)

    def _seed_types(self, file: Path, config: Json) -> dict[str, str]:
        options = f"header = true, all_varchar = true, delim = {literal(config.get('delimiter') or ',')}"
        rows = f"read_csv({literal(file)}, {options}, nullstr = ['', 'null', 'NULL', 'Null'])"
        fits = (
            f"when bool_and(regexp_full_match(columns(*), {literal(pattern)})) then '{kind}'"
            for kind, pattern in _SEED_TYPES.items()
        )
        try:
            with duckdb.connect() as con:
                names = con.sql(f"from {rows}").columns
                [types] = con.sql(f"select case {' '.join(fits)} else 'varchar' end from {rows}").fetchall()
        except duckdb.Error as error:
            raise HunchError(f"The seed {file} cannot be read: {error}") from error
        declared = config.get("column_types") or {}
        return {name: declared.get(name, kind) for name, kind in zip(names, types, strict=True)}

    def _run(self, command: str, *arguments: str) -> str:
        done = subprocess.run(
            [self._program, command, "--quiet", "--write-json", *arguments],
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
        if done.returncode:
            said = re.sub(r"\x1b\[[\d;]*m", "", done.stderr + done.stdout).strip()
            raise HunchError(f"`dbt {command}` failed; nothing was sent.\n{said}")
        return done.stdout


def _manifest(target: Path) -> Json:
    return dict(json.loads((target / "manifest.json").read_bytes()))


def _set_up(profile: Profile) -> Iterator[str]:
    """The statements that make a connection see what dbt's sees. Databases are opened read-only."""
    for extension in profile.get("extensions") or ():
        name, repository = (
            (extension, None) if isinstance(extension, str) else (extension["name"], extension["repo"])
        )
        origin = (
            f" from {repository if repository.isidentifier() else literal(repository)}" if repository else ""
        )
        yield f"install {identifier(name)}{origin}; load {identifier(name)}"
    for name, value in (profile.get("settings") or {}).items():
        yield f"set {identifier(name)} = {literal(str(value))}"
    for number, secret in enumerate(profile.get("secrets") or ()):
        fields = {name: value for name, value in secret.items() if name not in ("name", "persistent")}
        yield f"create secret _hunch_{number} ({_options(fields)})"
    path = str(profile.get("path") or ":memory:")
    database = profile.get("database") or ("memory" if path == ":memory:" else _stem(path))
    if database != "memory":
        exists = path != ":memory:" and (":" in path[2:] or Path(path).expanduser().exists())
        place = literal(path if exists else ":memory:")
        yield f"attach {place} as {identifier(database)} (read_only {exists})"
        yield f"use {identifier(database)}"
    for each in profile.get("attach") or ():
        alias = f" as {identifier(each['alias'])}" if each.get("alias") else ""
        options = {name: each[name] for name in ("type", "secret") if each.get(name)} | (
            each.get("options") or {}
        )
        options["read_only"] = each["path"] != ":memory:"
        yield f"attach if not exists {literal(each['path'])}{alias} ({_options(options)})"


def _stem(path: str) -> str:
    return Path(path.removeprefix("md:").partition("?")[0]).stem


def _options(options: Json) -> str:
    def as_sql(value: Any) -> str:
        return (
            json.dumps(value)
            if isinstance(value, bool | int)
            else literal(value)
            if isinstance(value, str)
            else str(value)
        )

    return ", ".join(f"{name} {as_sql(value)}" for name, value in options.items())
