"""`run`: judge every row, and write the answers."""

import os
from dataclasses import dataclass

from hunch_duckdb.commands.session import Session, chosen_source
from hunch_duckdb.datasets.history import History
from hunch_duckdb.datasets.output import chosen_output, default_outputs, write_outputs
from hunch_duckdb.pipeline.loading import PathInput
from hunch_duckdb.pipeline.pipeline import Pipeline
from hunch_duckdb.pipeline.run import OnError
from hunch_duckdb.remote.budget import Budget
from hunch_duckdb.spec.loading import SpecInput


@dataclass(frozen=True)
class RunResult:
    rows: int
    sampled: bool
    """Whether the source has more rows than were judged."""
    saved: int
    """New answers."""
    stale: int
    """Answers that were kept from an earlier wording, under `on_change: new_rows_only`."""
    failed: int
    cost: float
    outputs: list[str]


def run(
    spec: SpecInput | Pipeline,
    base: PathInput = ".",
    *,
    output: PathInput | None = None,
    source: PathInput | None = None,
    traffic: bool = False,
    model: str | None = None,
    node: str | None = None,
    sample: int | None = None,
    target: str | None = None,
    max_cost: float | Budget | None = None,
    on_error: OnError = "fail",
    allow_change: bool = False,
) -> RunResult:
    """Judge every row, asking only for the answers that are not stored, as `hunch run` does."""
    session = Session(
        spec, base, chosen_source(source, traffic), model, node, sample, target, max_cost, on_error
    )
    return run_session(session, None if output is None else os.fspath(output), allow_change=allow_change)


def run_session(session: Session, output: str | None, *, allow_change: bool = False) -> RunResult:
    datasets, tally = session.datasets(), session.tally
    outputs = [chosen_output(datasets, output)] if output else default_outputs(datasets)
    history = History(datasets, session.model, allow_change=allow_change)
    history.require_allowed()
    with session.running() as run:
        rows = write_outputs(outputs, run, history)
    sampled = any(each.sampled for each in datasets)
    written = list(map(str, outputs))
    return RunResult(
        rows, sampled, tally.saved, history.stale, tally.failures.total(), tally.charges.dollars, written
    )
