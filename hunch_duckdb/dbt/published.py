"""Writes the files that `macros/models/published.sql` reads."""

import json
from collections.abc import Iterable
from typing import Any

import duckdb
from duckdb import DuckDBPyConnection

from hunch_duckdb.dbt.columns import sql_type
from hunch_duckdb.dbt.functions import Function
from hunch_duckdb.dbt.profile import Profile
from hunch_duckdb.dbt.settings import Settings
from hunch_duckdb.engines.registry import engine_class
from hunch_duckdb.engines.student.folder import MANIFEST, folder_of
from hunch_duckdb.errors import HunchError
from hunch_duckdb.files import digest, drafting, write_text, writing
from hunch_duckdb.measure.macros import Macros
from hunch_duckdb.measure.reviews import reviews_path
from hunch_duckdb.pipeline.batch import answer_type
from hunch_duckdb.spec.quoting import literal
from hunch_duckdb.store.location import FOLDER, make_ignored_folder

# Small groups let every core read a part of the file.
_PARQUET = "format parquet, row_group_size 32768"


def describe(function: Function, settings: Settings) -> dict[str, Any]:
    """What the macros need to know of a function to write its call."""
    kind = sql_type(answer_type(function.project, errors=settings.on_error == "null"))
    return {
        "stamp": function.stamp,
        "fingerprint": function.fingerprint,
        "type": kind,
        "sample": function.sample,
        "on_change": function.on_change,
    }


class Published:
    """One target's folder."""

    def __init__(self, profile: Profile, cursor: DuckDBPyConnection) -> None:
        self._profile, self._cursor, self._macros = profile, cursor, Macros()
        self.folder = profile.project_dir / FOLDER / "published" / profile.target
        with writing(self.folder):
            make_ignored_folder(self.folder.parent)
            self.folder.mkdir(parents=True, exist_ok=True)

    def watch(self, function: Function, *, reviews: bool = False) -> dict[str, Any]:
        """The files that decide a function's answers, or with `reviews` its tests, and their digest now."""
        files = [self._profile.file]
        if function.path.is_dir():
            files += [function.path / "*.yml", function.path / "*.yaml"]
        for judgment in function.project.judgments.values():
            students = (model for model in judgment.models if engine_class(model).trained)
            files += [judgment.file] if judgment.file else []
            files += [judgment.base / judgment.spec.calibration] if judgment.spec.calibration else []
            files += [folder_of(model, judgment.base) / MANIFEST for model in students]
            files += [reviews_path(judgment), judgment.base / "*.reviews.csv"] if reviews else []
        home = self._profile.project_dir
        watched = sorted(
            {(each.relative_to(home) if each.is_relative_to(home) else each).as_posix() for each in files}
        )
        [(now,)] = self._cursor.execute(
            self._macros.render("_files_digest", home.as_posix(), watched)
        ).fetchall()
        return {"watched": watched, "digest": now}

    def read(self, name: str) -> dict[str, Any]:
        try:
            return dict(json.loads((self.folder / f"{name}.json").read_bytes()))
        except (OSError, ValueError):
            return {}

    def write(self, name: str, content: dict[str, Any]) -> None:
        write_text(self.folder / f"{name}.json", json.dumps(content))

    def write_rows(self, name: str, about: dict[str, Any], rows: str, *, keep_others: bool = False) -> int:
        """Publish a query's `key` and `value`, and count them. Of rows with one key, any with a value wins.

        The file is named after what gave the answers, so SQL that was compiled for an earlier spec fails.
        """
        file = self.folder / f"{name}.{digest([about['fingerprint'], about.get('type')])}.parquet"
        rows = f"""
            select (key >> 64)::ubigint as _hunch_high, (key & {2**64 - 1})::ubigint as _hunch_low,
                any_value(value) as _hunch_value
            from ({rows}) group by key
        """
        if keep_others and file.exists():
            others = f"from read_parquet({literal(file)}) anti join fresh using (_hunch_high, _hunch_low)"
            rows = f"with fresh as materialized ({rows}) from fresh union all {others}"
        with writing(file):
            try:
                with drafting(file) as draft:
                    copy = f"copy ({rows}) to {literal(draft)} ({_PARQUET})"
                    [(count,)] = self._cursor.execute(copy).fetchall()
            except duckdb.IOException as error:
                raise HunchError(f"{file} cannot be published: {error}. The answers are saved.") from error
            self.write(name, about | {"file": file.name})
            for earlier in set(self.folder.glob(f"{name}.*.parquet")) - {file}:
                earlier.unlink()
        return int(count)

    def key(self, values: Iterable[str]) -> str:
        return self._macros.render("_published_key", list(values))
