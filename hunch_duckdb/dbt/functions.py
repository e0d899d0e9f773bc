"""Which SQL functions a dbt project's specs make."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from hunch_duckdb.dbt.settings import Settings
from hunch_duckdb.display import counted
from hunch_duckdb.engines.registry import engine_class
from hunch_duckdb.errors import EngineError, Problem, SpecError
from hunch_duckdb.files import digest
from hunch_duckdb.pipeline.checks import load_project
from hunch_duckdb.pipeline.pipeline import Pipeline
from hunch_duckdb.spec.loading import spec_files
from hunch_duckdb.spec.project import Judgment, Project
from hunch_duckdb.store.location import find_store, relative_to
from hunch_duckdb.store.shared import open_store

SPEC_FOLDER = "hunch"
_DEPARTS = "-"
_TEXT_OR_COMMENT = re.compile(r"""'[^']*'|--[^\n]*|/\*.*?(?:\*/|\Z)|("[^"]*")""", re.DOTALL)


@dataclass(frozen=True, eq=False)
class Function:
    path: Path
    """The spec, or the folder of them."""
    pipeline: Pipeline
    """Has the target's engines."""
    written: Project
    """The specs without a target. The generated macro stands for these, so it is the same on every target."""
    sample: int | None = None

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
        """Changes with whatever in the specs can change a result, a retrained student included."""
        students = [
            self.pipeline.engine(judgment, model).identity
            for judgment in self.written.judgments.values()
            for model in judgment.models
            if engine_class(model).trained
        ]
        returned = (self.written.judgments[each.name] for each in self.returned)
        return digest([[(each.name, each.version) for each in returned], students])

    @cached_property
    def substitutes(self) -> list[str]:
        """The engines that the target puts in place of the specs' own."""
        pairs = ((each, self.written.judgments[name]) for name, each in self.project.judgments.items())
        return sorted({used.spec.model for used, written in pairs if used.models != written.models})

    @property
    def departure(self) -> str:
        """How this target departs from the specs, in words. It is empty if it does not."""
        engines = [f"{', '.join(self.substitutes)} in place of the spec's engine"] if self.substitutes else []
        sample = [f"a sample of at most {counted(self.sample, 'distinct row')}"] if self.sample else []
        return " and ".join([*engines, *sample])

    @cached_property
    def fingerprint(self) -> str:
        """32 characters: 8 for the `_shape`, 8 of the version, and 16 for the wording and the engines.

        The engines depend on the environment, so this is in no macro. Where they cannot be opened it has only
        the first 16. Where the target departs from the specs, `departure_of` can tell from it.
        """
        judgments, of_specs = self.project.judgments.values(), self._shape + self.version[:8]
        try:
            engines = [self.pipeline.engine(each, model) for each in judgments for model in each.models]
        except EngineError:  # A server's URL is not set, so nothing can be answered.
            engines = []
        states = [each.spec.model_dump(include={"state", "redact", "clip"}) for each in judgments]
        asked = [{n: (q.prompt.wire, q.escalate) for n, q in each.questions.items()} for each in judgments]
        wording = digest([[engine.identity for engine in engines], states, asked])
        if self.departure:
            return of_specs + wording[:7] + _DEPARTS + digest([self.substitutes, self.sample], 8)
        return of_specs + wording if engines else of_specs

    @property
    def _shape(self) -> str:
        """A hash of what must be the same for a row's earlier answers to stand in for today's."""
        judgments = [
            (
                name,
                each.spec.where,
                sorted((q.name, q.type, sorted(q.labels)) for q in each.questions.values()),
            )
            for name, each in self.project.judgments.items()
        ]
        return digest([judgments, self.substitutes], 8)

    @property
    def on_change(self) -> list[str]:
        """A row's answers are one value in dbt, so each judgment's setting holds for the whole function."""
        return sorted({each.spec.on_change for each in self.project.judgments.values()})

    @cached_property
    def stamp(self) -> str:
        """A hash of what `hunch sync` writes. It leaves out thresholds, which tests read from the spec."""
        return digest([self.version, self.project.columns, [each.spec.description for each in self.returned]])


def departure_of(fingerprint: str) -> str:
    """The part of a fingerprint that stands for a substituted engine or a sample, or else nothing."""
    return fingerprint.partition(_DEPARTS)[2]


def functions_called(sql: str, names: Iterable[str]) -> list[str]:
    code = _TEXT_OR_COMMENT.sub(lambda found: found[1] or " ", sql)
    called = {name.lower() for name in re.findall(r'\b(\w+)"?\s*\(', code)}
    return [name for name in names if {name.lower(), f"{name.lower()}_probabilities"} & called]


def load_functions(
    project_dir: Path, specs: Sequence[str | Path] | None = None, settings: Settings | None = None
) -> dict[str, Function]:
    """One function for each listed file or folder, or else for each spec and subfolder in `hunch/`.

    `settings` choose the specs' target, and win over what it says.
    """
    settings = settings or Settings()
    functions: dict[str, Function] = {}
    problems: list[Problem] = []
    opened = cache(open_store)
    for path, separately in _places(project_dir, specs):
        try:
            written = loaded = load_project(path)
            if settings.model or settings.target in written.target_names:
                loaded = load_project(path, model=settings.model, target=settings.target)
        except SpecError as error:
            problems += error.problems
            continue
        alone = ((each.file or path, loaded.only(name)) for name, each in loaded.judgments.items())
        for place, project in alone if separately else [(path, loaded)]:
            if clash := next((each for each in functions if each.lower() == project.name.lower()), None):
                message = f"makes the function {project.name}, as {functions[clash].path} does. Rename one."
                problems.append(Problem(str(place), None, message))
            shared = relative_to(project_dir, settings.shared_store)
            shared = shared or relative_to(project.base, project.target.shared_store)
            pipeline = Pipeline(project, opened(_store_path(project, project_dir, settings), shared))
            as_written = written.only(project.name) if separately else written
            sample = settings.sample or project.target.sample
            functions[project.name] = Function(place, pipeline, as_written, sample)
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


def _store_path(project: Project, project_dir: Path, settings: Settings) -> Path:
    """A new store starts at the dbt project, where every spec under it and the command line will find it."""
    if chosen := relative_to(project_dir, settings.store) or relative_to(project.base, project.target.store):
        return find_store(project_dir, chosen)
    nearest = find_store(project.base)
    is_inside = project_dir in project.base.parents
    return find_store(project_dir) if is_inside and not nearest.exists() else nearest
