"""Cuts a local engine's work into pieces of a few seconds, and says early when the whole will be long."""

import logging
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from hunch_duckdb.display import duration

if TYPE_CHECKING:
    from hunch_duckdb.pipeline.run import Run

_FIRST_ROWS, _MOST_ROWS = 8, 256
_SECONDS = 3.0
_LONG_SECONDS = 20.0
QUESTION_BYTES = 150
"""About what reading the question adds to each row."""

log = logging.getLogger("hunch")


def pieces(states: pa.Table, run: "Run", name: str) -> Iterator[NDArray[np.intp]]:
    """Positions in `states`. The caller does each piece's work before it takes the next, which times it."""
    sizes = sum(np.asarray(pc.binary_length(column)) for column in states.columns) + QUESTION_BYTES
    # The models run rows of equal length together.
    order = np.argsort(sizes, kind="stable")
    work = np.append(0, np.cumsum(np.asarray(sizes)[order]))
    start, rows = 0, _FIRST_ROWS
    while start < len(order):
        began, end = time.perf_counter(), min(start + rows, len(order))
        yield order[start:end]
        pace = (time.perf_counter() - began) / (work[end] - work[start])
        # The first piece also loads the model, so its pace misleads.
        if start:
            _announce(run, name, len(order), pace * work[-1])
        fitting = int(np.searchsorted(work, work[end] + _SECONDS / pace)) - end
        start, rows = end, min(max(fitting, _FIRST_ROWS), _MOST_ROWS)


def _announce(run: "Run", name: str, rows: int, seconds: float) -> None:
    """A query does not tell a function how many rows are to come, so this also gives a rate."""
    if seconds >= _LONG_SECONDS and run.tally.first_long_work():
        log.warning(
            "%s takes about %s for the next %s new rows, and %s for 100,000. Answers are saved as they come, "
            "so it is safe to stop. For a large table, `hunch distill` with --budget and --apply puts a "
            "quicker student in front of it.",
            name,
            duration(seconds),
            f"{rows:,}",
            duration(seconds / rows * 100_000),
        )
