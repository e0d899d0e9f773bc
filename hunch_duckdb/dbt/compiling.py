"""A dbt that compiles a selection, for `hunch cost` and `hunch fill`."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from duckdb import DuckDBPyConnection

from hunch_duckdb.dbt import manifest
from hunch_duckdb.dbt.functions import load_functions
from hunch_duckdb.dbt.manifest import Json, Model, SpecTest
from hunch_duckdb.dbt.profile import Profile
from hunch_duckdb.dbt.published import describe
from hunch_duckdb.dbt.settings import BUY_ON_READ_VARIABLE, Settings, read_settings
from hunch_duckdb.errors import HunchError


@dataclass(frozen=True)
class Compiled:
    profile: Profile
    settings: Settings
    models: list[Model]
    tests: list[SpecTest]
    whole_models: dict[str, str]
    full_refresh: bool
    is_everything: bool
    """Whether nothing was left out of the selection."""


class Dbt(ABC):
    """One dbt, in this process or as a program."""

    loads_plugins: bool

    def __init__(self, options: Mapping[str, str], variables: Mapping[str, Any]) -> None:
        """`options` are those that every dbt command takes, such as `project_dir`."""
        self._options, self._variables = options, variables

    def compile(self, selection: Sequence[str], *, full_refresh: bool, filling: bool) -> Compiled:
        """Every call of a judgment is compiled as a call of its SQL function, even with no plugin."""
        profile = Profile.find(self._options, self._variables)
        settings = read_settings(profile.plugin_config or {}, {}, profile.target)
        variables = {**self._variables, BUY_ON_READ_VARIABLE: False}
        if filling or not self.loads_plugins or profile.plugin_config is None:
            functions = load_functions(profile.project_dir, settings.specs, settings)
            variables["hunch_filling"] = {name: describe(each, settings) for name, each in functions.items()}
        with TemporaryDirectory() as scratch:
            # A target path of its own keeps the last build's artifacts, which `dbt retry` and `state:` read.
            options = {**self._options, "target_path": scratch, "vars": json.dumps(variables, default=str)}
            shared = [
                part for name, value in options.items() for part in (f"--{name.replace('_', '-')}", value)
            ]
            parsed, selected = self._select(selection, shared, Path(scratch))
            if not (needed := manifest.to_compile(parsed, selected)) and not any(
                manifest.spec_tests(parsed, selected)
            ):
                raise HunchError("The selection matches no model. Check it with `dbt ls`.")
            names = [f"fqn:{'.'.join(parsed['nodes'][each]['fqn'])}" for each in needed]
            arguments = [
                "--indirect-selection",
                "empty",
                *(["--full-refresh"] if full_refresh else []),
                *shared,
            ]
            compiled = self._compile([*arguments, "--select", *names], Path(scratch)) if names else parsed
        models = list(manifest.models(compiled, selected, self._seed_types))
        tests = list(manifest.spec_tests(compiled, selected))
        return Compiled(
            profile, settings, models, tests, manifest.whole_models(compiled), full_refresh, not selection
        )

    @abstractmethod
    def warehouse(self, profile: Profile) -> AbstractContextManager[DuckDBPyConnection]:
        """A cursor on the target's database."""

    @abstractmethod
    def _select(self, selection: Sequence[str], shared: Sequence[str], target: Path) -> tuple[Json, set[str]]:
        """The manifest, and the unique ids that the selection names."""

    @abstractmethod
    def _compile(self, arguments: Sequence[str], target: Path) -> Json:
        """The manifest, with compiled SQL."""

    @abstractmethod
    def _seed_types(self, file: Path, config: Json) -> dict[str, str]:
        """The type that `dbt seed` would give each column. DuckDB would guess others."""
