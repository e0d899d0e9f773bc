"""A command's session in a terminal: it shows progress, and names the cap as the option is spelt."""

import os
import sys
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import Any

import click

from hunch_duckdb.cli.terminal import show_status
from hunch_duckdb.commands import session
from hunch_duckdb.errors import StoreError
from hunch_duckdb.files import writing
from hunch_duckdb.pipeline.pipeline import Pipeline
from hunch_duckdb.pipeline.run import OnError, Run, log_progress
from hunch_duckdb.remote.tally import Tally


class Session(session.Session):
    cap_name = "--max-cost"

    def running(self) -> AbstractContextManager[Run]:
        return command_run(self.pipeline, self.on_error, tally=self.tally)


def command_run(
    pipeline: Pipeline, on_error: OnError = "fail", **settings: Any
) -> AbstractContextManager[Run]:
    on_progress = _show_progress if sys.stderr.isatty() else log_progress
    run = pipeline.new_run(on_error=on_error, on_progress=on_progress, **settings)
    return session.command_run(pipeline.store, run, _report_later)


def _report_later(error: StoreError, *, lost_answers: bool) -> None:
    """A failure to push waits until the command has shown and written its results."""
    report = partial(session.report_failed_push, error, lost_answers=lost_answers)
    click.get_current_context().call_on_close(report)


def _show_progress(judgment: str, tally: Tally) -> None:
    show_status(f"{judgment}: {tally}")


def add_step_summary(text: str) -> None:
    if name := os.environ.get("GITHUB_STEP_SUMMARY"):
        with writing(Path(name)), Path(name).open("a", encoding="utf-8") as file:
            file.write(f"\n{text}\n")
