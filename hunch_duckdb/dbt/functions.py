"""Which SQL functions a dbt project's specs make."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from hunch_duckdb.engines.registry import engine_class
from hunch_duckdb.errors import EngineError, Problem, SpecError
from hunch_duckdb.files import digest
from hunch_duckdb.pipeline.checks import load_project
from hunch_duckdb.pipeline.pipeline import Pipeline
from hunch_duckdb.spec.loading import spec_files
from hunch_duckdb.spec.project import Judgment, Project
from hunch_duckdb.store.location import find_store
from hunch_duckdb.store.store import Store

SPEC_FOLDER = "hunch"
_TEXT_OR_COMMENT = re.compile(r"""'[^']*'|--[^\n]*|/\*.*?(?:\*/|\Z)|("[^"]*")""", re.DOTALL)


@dataclass(frozen=True, eq=False)
class Function:
    path: Path
    """The spec, or the folder of them."""
    pipeline: Pipeline

    @property
    def name(self) -> str:
        return self.project.name

    @property
    def project(self) -> Project:
        return self.pipeline.project

    @property
    def returned(self) -> list[Judgment]:
        """The judgments whose answers are in the result."""
        return list(self.project.judgments.values()) if self.project.nested else [self.project.last]

    @cached_property
    def version(self) -> str:
        """Changes with whatever can change a result, a retrained student included."""
        students = [
            self.pipeline.engine(judgment, model).identity
            for judgment in self.project.judgments.values()
            for model in judgment.models
            if engine_class(model).trained
        ]
        return digest([[(each.name, each.version) for each in self.returned], students])

    @cached_property
    def fingerprint(self) -> str:
        """The version and a hash of the engines, which depend on the environment and so are in no macro."""
        judgments = self.project.judgments.values()
        try:
            engines = [self.pipeline.engine(each, model) for each in judgments for model in each.models]
        except EngineError:  # A server's URL is not set, so nothing can be answered.
            return self.version
        return self.version + digest([engine.identity for engine in engines])

    @cached_property
    def stamp(self) -> str:
        """A hash of what `hunch sync` writes. It leaves out thresholds, which tests read from the spec."""
        return digest([self.version, self.project.columns, [each.spec.description for each in self.returned]])


def functions_called(sql: str, names: Iterable[str]) -> list[str]:
    code = _TEXT_OR_COMMENT.sub(lambda found: found[1] or " ", sql)
    called = {name.lower() for name in re.findall(r'\b(\w+)"?\s*\(', code)}
    return [name for name in names if {name.lower(), f"{name.lower()}_probabilities"} & called]


def load_functions(project_dir: Path, specs: Sequence[str | Path] | None = None) -> dict[str, Function]:
    """One function for each listed file or folder, or else for each spec and subfolder in `hunch/`."""
    functions: dict[str, Function] = {}
    problems: list[Problem] = []
    open_store = cache(Store)
    for path, separately in _places(project_dir, specs):
        try:
            loaded = load_project(path)
        except SpecError as error:
            problems += error.problems
            continue
        alone = ((each.file or path, loaded.only(name)) for name, each in loaded.judgments.items())
        for place, project in alone if separately else [(path, loaded)]:
            if clash := next((each for each in functions if each.lower() == project.name.lower()), None):
                message = f"makes the function {project.name}, as {functions[clash].path} does. Rename one."
                problems.append(Problem(str(place), None, message))
            store = open_store(_store_path(project, project_dir))
            functions[project.name] = Function(place, Pipeline(project, store))
    if problems:
        raise SpecError(problems)
    return functions


def _places(project_dir: Path, specs: Sequence[str | Path] | None) -> list[tuple[Path, bool]]:
    """Each path to load, and whether its judgments are functions of their own."""
    if specs:
        return [((project_dir / Path(spec).expanduser()).resolve(), False) for spec in specs]
    home = (project_dir / SPEC_FOLDER).resolve()
    folders = [home, *sorted(home.glob("[!.]*"))]
    return [(folder, folder == home) for folder in folders if folder.is_dir() and spec_files(folder)]


def _store_path(project: Project, project_dir: Path) -> Path:
    """A new store starts at the dbt project, where every spec under it and the command line will find it."""
    nearest = find_store(project.base)
    is_inside = project_dir in project.base.parents
    return find_store(project_dir) if is_inside and not nearest.exists() else nearest
