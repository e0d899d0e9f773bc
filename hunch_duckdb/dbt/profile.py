"""Finds the target in profiles.yml as dbt does. dbt 2 has no Python interface to ask."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

import jinja2
import yaml
from jinja2.sandbox import SandboxedEnvironment

from hunch_duckdb.dbt.generated import find_project
from hunch_duckdb.errors import HunchError, suggest


@dataclass(frozen=True)
class Profile:
    project_dir: Path
    file: Path
    target: str
    written: Mapping[str, Any]
    """The target's entry, with its Jinja not yet rendered."""
    variables: Mapping[str, Any]

    @classmethod
    def find(cls, options: Mapping[str, str], variables: Mapping[str, Any]) -> Self:
        def chosen(name: str) -> str | None:
            given = (os.environ.get(f"{prefix}_{name.upper()}") for prefix in ("DBT_ENGINE", "DBT"))
            return options.get(name) or next(filter(None, given), None)

        project_dir = find_project(Path(chosen("project_dir") or "."))
        places = [Path(given)] if (given := chosen("profiles_dir")) else [Path(), project_dir, Path("~/.dbt")]
        files = [(place / "profiles.yml").expanduser().resolve() for place in places]
        file = next((each for each in files if each.is_file()), files[0])
        try:
            name = chosen("profile") or _rendered(
                _load(project_dir / "dbt_project.yml")["profile"], variables
            )
            profile = _load(file)[name]
            target = chosen("target") or _rendered(profile.get("target", "default"), variables)
            if target not in profile["outputs"]:
                raise HunchError(f"{file} has no target {target!r}. {suggest(target, profile['outputs'])}")
            output = dict(profile["outputs"][target])
        except KeyError as error:
            raise HunchError(
                f"The project's profile cannot be found in {file}: there is no {error}."
            ) from error
        except (
            OSError,
            yaml.YAMLError,
            jinja2.TemplateError,
            AttributeError,
            TypeError,
            ValueError,
        ) as error:
            raise HunchError(f"{file} cannot be read: {error}") from error
        if _rendered(output.get("type"), variables) != "duckdb":
            raise HunchError("The dbt target is not of type duckdb.")
        return cls(project_dir, file, target, output, variables)

    def get(self, field: str) -> Any:
        """One field of the target. Only those that are needed are rendered: dbt's Jinja can do more."""
        try:
            return _rendered(self.written.get(field), self.variables)
        except jinja2.TemplateError as error:
            raise HunchError(f"`{field}` in {self.file} cannot be read: {error}.") from error

    @property
    def plugin_config(self) -> dict[str, Any] | None:
        """None if the target does not list the plugin. dbt 2 ignores the entry, but we read its settings."""
        for entry in self.get("plugins") or ():
            if str(entry.get("module")).partition(".")[0] == "dbt_hunch":
                return dict(entry.get("config") or {})
        return None


def _load(file: Path) -> Any:
    return yaml.safe_load(file.read_bytes())


def _rendered(value: Any, variables: Mapping[str, Any]) -> Any:
    if isinstance(value, dict):
        return {key: _rendered(each, variables) for key, each in value.items()}
    if isinstance(value, list):
        return [_rendered(each, variables) for each in value]
    if not isinstance(value, str) or "{" not in value:
        return value

    def look_up(values: Mapping[str, Any], name: str, default: Any = None) -> Any:
        if name not in values and default is None:
            raise jinja2.TemplateError(f"{name} is not set")
        return values.get(name, default)

    jinja = SandboxedEnvironment()
    jinja.filters |= dict.fromkeys(("as_bool", "as_native", "as_number", "as_text"), str)
    text = jinja.from_string(value).render(
        env_var=partial(look_up, os.environ), var=partial(look_up, variables)
    )
    return yaml.safe_load(text) if re.search(r"\|\s*as_(bool|native|number)", value) else text
