"""Compiles a selection with the dbt 1 in this environment, for `hunch cost` and `hunch fill`."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from duckdb import DuckDBPyConnection

from dbt_hunch import internals
from hunch_duckdb.dbt.compiling import Dbt
from hunch_duckdb.dbt.manifest import Json
from hunch_duckdb.dbt.profile import Profile

_QUIET = ("--log-level", "none", "--no-write-json")


class DbtLibrary(Dbt):
    """Its connection is dbt-duckdb's own, so the profile's other plugins and filesystems work."""

    loads_plugins = True

    def warehouse(self, profile: Profile) -> AbstractContextManager[DuckDBPyConnection]:
        return internals.warehouse()

    def _select(self, selection: Sequence[str], shared: Sequence[str], target: Path) -> tuple[Json, set[str]]:
        self._manifest = internals.invoke(["parse", *shared, *_QUIET])
        selected = internals.select([*selection, *shared, *_QUIET], self._manifest)
        return internals.as_json(self._manifest), selected

    def _compile(self, arguments: Sequence[str], target: Path) -> Json:
        internals.invoke(["compile", *_QUIET, *arguments], self._manifest)
        return internals.as_json(self._manifest)

    def _seed_types(self, file: Path, config: Json) -> dict[str, str]:
        return internals.seed_types(file, config)
