"""`lint`: check a spec, asking nothing. It imports nothing heavy, so that it starts quickly."""

import os
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from hunch_duckdb.display import printable
from hunch_duckdb.errors import Problem, SpecError
from hunch_duckdb.pipeline.checks import load_project
from hunch_duckdb.sources.needed import check_header, require_target, source_text
from hunch_duckdb.spec.loading import SpecInput
from hunch_duckdb.spec.suggestions import suggestions

if TYPE_CHECKING:
    from hunch_duckdb.pipeline.pipeline import Pipeline


@dataclass(frozen=True, repr=False)
class LintResult:
    judgments: list[str]
    """Their names, if the spec has no problems."""
    problems: list[Problem]
    suggestions: list[Problem]
    """Advice about what is valid, but likely to answer badly."""

    @property
    def passed(self) -> bool:
        return not self.problems

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        lines = [f"ok ({', '.join(self.judgments)})"] if self.passed else []
        return printable("\n".join([*lines, *map(str, self.problems + self.suggestions)]))


def lint(
    spec: "SpecInput | Pipeline",
    base: str | os.PathLike[str] = ".",
    *,
    source: str | os.PathLike[str] | None = None,
    model: str | None = None,
    target: str | None = None,
) -> LintResult:
    """Find every problem in a spec, as `hunch lint` does. It reads each source's header, and runs no code."""
    replacement = source_text(source)
    if hasattr(spec, "project"):  # What `load` returned is read again, since its problems need their lines.
        judgments, base = spec.project.judgments.values(), spec.project.base
        if file := spec.project.last.file:
            spec = base if spec.project.nested else file
        else:
            spec = [
                each.spec.model_dump(mode="json", exclude_unset=True, by_alias=True) for each in judgments
            ]
    try:
        check = partial(check_header, replacement=replacement)
        project = load_project(spec, base, model=model, target=target, check=check)
        require_target(project, replacement)
    except SpecError as error:
        return LintResult([], list(error.problems), [])
    advice = [Problem(j.label, None, each) for j in project.judgments.values() for each in suggestions(j)]
    return LintResult(list(project.judgments), [], advice)
