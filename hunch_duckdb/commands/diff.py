"""`diff`: what a change to a spec does to its answers."""

import logging
import os
from dataclasses import dataclass

from hunch_duckdb.commands.session import Session, chosen_source, require_count
from hunch_duckdb.errors import ArgumentError, SpecError
from hunch_duckdb.measure.baseline import load_against
from hunch_duckdb.measure.diff_results import ProjectDiff
from hunch_duckdb.measure.diffing import diff_datasets
from hunch_duckdb.measure.pairing import pair_judgments
from hunch_duckdb.pipeline.checks import load_project
from hunch_duckdb.pipeline.loading import PathInput
from hunch_duckdb.pipeline.pipeline import Pipeline
from hunch_duckdb.pipeline.run import OnError
from hunch_duckdb.remote.budget import Budget
from hunch_duckdb.reporting.diff import as_line, as_markdown, as_terminal, conclusion
from hunch_duckdb.reporting.text import plain
from hunch_duckdb.spec.loading import SpecInput
from hunch_duckdb.spec.project import Project

log = logging.getLogger("hunch")


@dataclass(repr=False)
class DiffResult(ProjectDiff):
    cost: float
    source: str | None
    """What replaced the spec's own source, if anything did."""

    @property
    def passed(self) -> bool:
        """Whether `hunch diff --fail-on-regression` would exit 0."""
        return not (self.regressed or self.incomplete or self.drop_ruled_out is False)

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return f"<{as_line(self)}>"

    def __str__(self) -> str:
        return plain([*as_terminal(self, self.source), conclusion(self)])

    def _repr_markdown_(self) -> str:
        return as_markdown(self, self.source)


def diff(
    spec: SpecInput | Pipeline,
    base: PathInput = ".",
    *,
    against: SpecInput | Pipeline | None = None,
    max_drop: float | None = None,
    gold_only: bool = False,
    limit: int = 10,
    source: PathInput | None = None,
    traffic: bool = False,
    model: str | None = None,
    node: str | None = None,
    sample: int | None = None,
    target: str | None = None,
    max_cost: float | Budget | None = None,
    on_error: OnError = "fail",
) -> DiffResult:
    """Compare a spec with an older one on today's rows, as `hunch diff` does.

    `against` is another spec, or "git:REF". `model` alone compares that engine with the spec's own.
    """
    if against is None and not model:
        raise ArgumentError('Say what to compare with: against="git:REF", against=SPEC or model=MODEL.')
    if max_drop is not None and not (isinstance(max_drop, int | float) and 0 < max_drop < 1):
        raise ArgumentError(f"max_drop must be a share between 0 and 1, such as 0.02, not {max_drop!r}.")
    require_count("limit", limit, 0)
    session = Session(
        spec, base, chosen_source(source, traffic), model, node, sample, target, max_cost, on_error
    )
    return diff_session(session, against, limit=limit, max_drop=max_drop, gold_only=gold_only)


def diff_session(
    session: Session,
    against: SpecInput | Pipeline | None,
    *,
    limit: int,
    max_drop: float | None,
    gold_only: bool,
) -> DiffResult:
    new, path = session.pipeline.project, session.path
    itself = path.resolve() if path else session.spec
    old = open_against(session, itself if against is None else against)
    old = old or Project(new.name, {}, new.base, nested=True)
    datasets = session.datasets() if old.judgments else []
    name = _named(session.spec if against is None else against)
    with session.running() as run:
        found = diff_datasets(
            datasets, old, new, run, against=name, limit=limit, max_drop=max_drop, gold_only=gold_only
        )
    return DiffResult(**vars(found), cost=session.tally.charges.dollars, source=session.source)


def open_against(session: Session, against: SpecInput | Pipeline) -> Project | None:
    """The old side. None when it does not have the spec, or the chosen judgment, yet."""
    node, target = session.node, session.target

    def load(*, model: str | None = None, target: str | None = None) -> Project | None:
        if isinstance(against, Pipeline):
            return against.project
        if not isinstance(against, str | os.PathLike):
            return load_project(against, session.base, model=model, target=target)
        return load_against(session.path, os.fspath(against), session.base, model=model, target=target)

    try:
        old = load(target=target)
        if old and target not in old.target_names and (model := session.pipeline.project.target.model):
            # The old spec is from before the target, and would otherwise ask the production engine.
            old = load(model=model)
    except SpecError:
        log.warning("The spec at %s cannot be loaded:", _named(against))
        raise
    if old and node:
        old_name = node if node in old.judgments else pair_judgments(old, session.project).get(node)
        if old_name:
            return old.only(old_name)
    if old is None or (node and old.nested):
        log.warning("%s is new: %s does not have it.", node or session.path, _named(against))
        return None
    return old


def _named(spec: SpecInput | Pipeline) -> str:
    return os.fspath(spec) if isinstance(spec, str | os.PathLike) else "the given spec"
