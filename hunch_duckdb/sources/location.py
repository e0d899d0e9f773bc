"""Finds the files that a `source` names."""

import glob
import os
import re
from fnmatch import fnmatch
from pathlib import Path

from hunch_duckdb.errors import SourceError
from hunch_duckdb.sources.formats import CALL, Location, format_of_call, format_of_file, suffix_of

_UNREADABLE = {
    ".numbers": "Save the sheet as .xlsx or CSV UTF-8.",
    **dict.fromkeys([".duckdb", ".db"], "Name a table: duckdb(file:table)."),
    ".py": "Name a function: py(file.py:function).",
}
_DBT_MODEL = re.compile(r"""\s*dbt\(\s*['"]?(?:([^\s:'"]+)\s*:\s*)?([\w.-]+)['"]?\s*\)\s*""")


def locate(source: str, base: Path) -> list[Location]:
    """One location for each file of the source, in the order of their paths."""
    if not (call := CALL.fullmatch(source)):
        paths = find_files(_parquet_glob(source, base) or source, base)
        for path in paths:
            if advice := _UNREADABLE.get(suffix_of(path)):
                raise SourceError(f"{path} cannot be read as rows. {advice}")
        return [Location(format_of_file(path), path) for path in paths]
    called, pattern, member = format_of_call(call[1]), call[2].strip(), ""
    if called.call == "dbt":
        if not (model := _DBT_MODEL.fullmatch(source)):
            raise SourceError(f"The source {source} names no model. Write dbt(model) or dbt(target:model).")
        member = ":".join(filter(None, model.groups()))
        return [Location(called, _dbt_project(base), member)]
    if called.call == "traffic":
        from hunch_duckdb.store.location import find_store
        from hunch_duckdb.store.traffic import TrafficLog

        store, _, member = map(str.strip, pattern.rpartition(":"))
        log = TrafficLog.beside(base / Path(store).expanduser() if store else find_store(base))
        return [Location(called, log.path, member)]
    if called.usage:
        pattern, _, member = map(str.strip, pattern.rpartition(":"))
        if not pattern or not member:
            raise SourceError(f"The source {source} is incomplete. Write it as {called.usage}.")
    return [Location(called, path, member) for path in find_files(pattern, base)]


def is_dbt_model(source: str | None) -> bool:
    return bool(_DBT_MODEL.fullmatch(source or ""))


def is_traffic(source: str | None) -> bool:
    return bool((call := CALL.fullmatch(source or "")) and call[1] == "traffic")


def on_target(source: str, target: str | None) -> str:
    """A dbt model's source, on this target unless it names one. Other sources stay as they are."""
    model = _DBT_MODEL.fullmatch(source)
    return f"dbt({target}:{model[2]})" if target and model and not model[1] else source


def _dbt_project(base: Path) -> Path:
    """The project that holds the spec, or else the one that dbt would use here."""
    starts = (base.resolve(), Path(os.environ.get("DBT_PROJECT_DIR", ".")).resolve())
    for folder in (folder for start in starts for folder in (start, *start.parents)):
        if (folder / "dbt_project.yml").is_file():
            return folder
    raise SourceError(f"There is no dbt_project.yml in or above {base}. Set DBT_PROJECT_DIR to its folder.")


def _parquet_glob(source: str, base: Path) -> str | None:
    """The glob for a folder that holds one Parquet data set, as DuckDB, Spark and Arrow write it."""
    folder = base / Path(source).expanduser()
    files = (path for path in folder.rglob("[!._]*") if path.is_file())
    # Other files mean a folder of something else, such as a Delta table, which keeps rows that it deleted.
    if not folder.is_dir() or {path.suffix for path in files} != {".parquet"}:
        return None
    return f"{glob.escape(source)}/**/*.parquet"


def find_files(pattern: str, base: Path) -> list[Path]:
    pattern = str(Path(pattern).expanduser())
    path = base / pattern
    if path.is_file():
        return [path]
    if path.is_dir():
        raise SourceError(f"{path} is a folder. Name its files with a glob, such as {pattern}/*.csv.")
    # Path.glob refuses absolute patterns, and takes hidden files such as an editor's lock files.
    matches = (base / name for name in glob.glob(pattern, root_dir=base, recursive=True))  # noqa: PTH207
    if files := sorted(match for match in matches if match.is_file()):
        return files
    raise SourceError(f"No file matches {path}. A spec's paths are relative to the spec.")


def would_read(source: str, base: Path, file: Path) -> bool:
    """Whether a source would match a file, once that exists."""
    source = _parquet_glob(source, base) or source
    pattern = os.path.normpath(Path(glob.escape(str(base.resolve())), Path(source).expanduser()))
    return fnmatch(str(file.resolve()), pattern.replace("**/", "*")) and (
        "**" in source or len(file.resolve().parts) == len(Path(pattern).parts)
    )
