"""What every command that judges rows does before and after."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import ClassVar

from hunch_duckdb.datasets.dataset import Dataset, open_datasets
from hunch_duckdb.errors import ArgumentError, StoreError
from hunch_duckdb.pipeline.checks import load_project
from hunch_duckdb.pipeline.loading import PathInput, pipeline_for
from hunch_duckdb.pipeline.pipeline import Pipeline
from hunch_duckdb.pipeline.run import OnError, Run
from hunch_duckdb.remote.budget import Budget
from hunch_duckdb.remote.tally import Tally
from hunch_duckdb.sources.needed import source_text
from hunch_duckdb.spec.loading import SpecInput
from hunch_duckdb.spec.project import Project
from hunch_duckdb.store.store import Store

_FLUSH_SECONDS = 30.0

log = logging.getLogger("hunch")


def command_budget(project: Project, max_cost: float | Budget | None, name: str = "--max-cost") -> Budget:
    if isinstance(max_cost, Budget):
        return max_cost
    if max_cost is None and project.target.max_cost is not None:
        return Budget(project.target.max_cost, name=f"targets.{project.target_name}.max_cost")
    return Budget(max_cost, name=name)


def chosen_source(source: PathInput | None, traffic: bool) -> str | None:
    if not traffic:
        return source_text(source)
    if source:
        raise ArgumentError("Give source or traffic, not both.")
    from hunch_duckdb.online.background import flush

    flush(_FLUSH_SECONDS)  # In a notebook, this process may have logged the rows a moment ago.
    return "traffic()"


def require_count(name: str, value: object, least: int) -> None:
    if isinstance(value, bool) or not isinstance(value, int) or value < least:
        raise ArgumentError(f"{name} must be a whole number, {least} or more, not {value!r}.")


@dataclass(frozen=True)
class Session:
    """The options that most commands share, and what they open. Nothing is read until it is needed."""

    spec: SpecInput | Pipeline
    base: PathInput = "."
    source: str | None = None
    model: str | None = None
    node: str | None = None
    sample: int | None = None
    target: str | None = None
    max_cost: float | Budget | None = None
    on_error: OnError = "fail"

    cap_name: ClassVar[str] = "max_cost"

    def __post_init__(self) -> None:
        if self.sample is not None:
            require_count("sample", self.sample, 1)
        if isinstance(self.spec, Pipeline) and (self.model or self.target):
            raise ArgumentError(
                "What load() returns has its engines already; nothing asked. "
                "To choose a model or a target, pass the spec itself."
            )

    @property
    def path(self) -> Path | None:
        """The spec's file or folder. A spec that was built in Python has none."""
        if isinstance(self.spec, Pipeline):
            file = self.project.last.file
            return self.project.base if file and self.project.nested else file
        return Path(self.base, self.spec).expanduser() if isinstance(self.spec, str | os.PathLike) else None

    @cached_property
    def project(self) -> Project:
        """Every judgment, whatever `node` is."""
        if isinstance(self.spec, Pipeline):
            return self.spec.project
        return load_project(self.spec, self.base, model=self.model, target=self.target)

    @cached_property
    def pipeline(self) -> Pipeline:
        project = self.project.only(self.node) if self.node else self.project
        budget = command_budget(self.project, self.max_cost, self.cap_name)
        if isinstance(self.spec, Pipeline):
            return Pipeline(project, self.spec.store, self.spec.budget if self.max_cost is None else budget)
        return pipeline_for(project, budget)

    @cached_property
    def tally(self) -> Tally:
        return Tally()

    def datasets(self) -> list[Dataset]:
        sample = self.sample or self.pipeline.project.target.sample
        return open_datasets(self.pipeline, source=self.source, sample=sample)

    def running(self) -> AbstractContextManager[Run]:
        return command_run(
            self.pipeline.store, self.pipeline.new_run(on_error=self.on_error, tally=self.tally)
        )


def report_failed_push(error: StoreError, *, lost_answers: bool) -> None:
    """It is an error only if the team lacks answers that this run paid for."""
    if lost_answers:
        raise error
    log.warning("%s", error)


@contextmanager
def command_run(
    store: Store, run: Run, on_failed_push: Callable[..., None] = report_failed_push
) -> Iterator[Run]:
    """One run for the whole command, so that its cap is a total. It saves, and reports failures."""

    def save(*, must_push: bool) -> None:
        if run.tally.saved or run.tally.charges.requests:
            store.writer.checkpoint_if_free()
        try:
            if store.shared:
                store.shared.push(if_changed=True)
        except StoreError as error:
            on_failed_push(error, lost_answers=must_push)

    try:
        yield run
    except BaseException:
        if run.tally.saved or run.tally.charges.requests:
            save(must_push=False)
        raise
    for reason, count in run.tally.failures.most_common(5):
        log.warning("%s answers failed, and will be asked again next time: %s", f"{count:,}", reason)
    save(must_push=bool(run.tally.charges.requests))
