"""What every command that judges rows does before and after."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import click

from hunch_duckdb.cli.terminal import complain, show_status
from hunch_duckdb.datasets.dataset import Dataset, open_datasets
from hunch_duckdb.errors import StoreError
from hunch_duckdb.files import writing
from hunch_duckdb.pipeline.checks import load_project
from hunch_duckdb.pipeline.loading import pipeline_for
from hunch_duckdb.pipeline.pipeline import Pipeline
from hunch_duckdb.pipeline.run import OnError, Run
from hunch_duckdb.remote.budget import Budget
from hunch_duckdb.remote.tally import Tally
from hunch_duckdb.spec.project import Project
from hunch_duckdb.store.store import Store


def open_pipeline(
    path: Path,
    *,
    model: str | None = None,
    node: str | None = None,
    max_cost: float | None = None,
    target: str | None = None,
) -> Pipeline:
    project = load_project(path, model=model, target=target)
    return pipeline_for(project.only(node) if node else project, command_budget(project, max_cost))


def command_budget(project: Project, max_cost: float | None) -> Budget:
    if max_cost is None and project.target.max_cost is not None:
        return Budget(project.target.max_cost, name=f"targets.{project.target_name}.max_cost")
    return Budget(max_cost, name="--max-cost")


@dataclass(frozen=True)
class Session:
    """The options that most commands share, and what they open. Nothing is read until it is needed."""

    path: Path
    source: str | None
    model: str | None
    node: str | None
    sample: int | None
    target: str | None = None
    max_cost: float | None = None
    on_error: OnError = "fail"

    @cached_property
    def pipeline(self) -> Pipeline:
        return open_pipeline(
            self.path, model=self.model, node=self.node, max_cost=self.max_cost, target=self.target
        )

    def datasets(self) -> list[Dataset]:
        sample = self.sample or self.pipeline.project.target.sample
        return open_datasets(self.pipeline, source=self.source, sample=sample)


@contextmanager
def command_run(pipeline: Pipeline, on_error: OnError = "fail") -> Iterator[Run]:
    """One run for the whole command, so that its cap is a total. It shows progress and reports failures."""
    run = pipeline.new_run(on_error=on_error)
    try:
        yield replace(run, on_progress=_show_progress) if sys.stderr.isatty() else run
    except BaseException:
        if run.tally.saved or run.tally.charges.requests:
            _save(pipeline.store, run, must_push=False)
        raise
    _save(pipeline.store, run, must_push=bool(run.tally.charges.requests))
    for reason, count in run.tally.failures.most_common(5):
        complain(f"{count:,} answers failed, and will be asked again next time: {reason}")


def _save(store: Store, run: Run, *, must_push: bool) -> None:
    """A failure to push waits until the command has shown and written its results."""
    if run.tally.saved or run.tally.charges.requests:
        store.writer.checkpoint_if_free()
    try:
        if store.shared:
            store.shared.push(if_changed=True)
    except StoreError as error:
        click.get_current_context().call_on_close(
            partial(_raise, error) if must_push else partial(complain, str(error))
        )


def _raise(error: StoreError) -> None:
    raise error


def _show_progress(judgment: str, tally: Tally) -> None:
    show_status(f"{judgment}: {tally}")


def add_step_summary(text: str) -> None:
    if name := os.environ.get("GITHUB_STEP_SUMMARY"):
        with writing(Path(name)), Path(name).open("a", encoding="utf-8") as file:
            file.write(f"\n{text}\n")
