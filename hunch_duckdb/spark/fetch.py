"""On the executors: getting missing answers, through a scratch store that lasts for one task."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyspark import TaskContext

from hunch_duckdb.errors import BudgetError, HunchError
from hunch_duckdb.pipeline.pipeline import Pipeline
from hunch_duckdb.pipeline.run import OnError, Run
from hunch_duckdb.pipeline.state import States
from hunch_duckdb.remote.billing import Billing
from hunch_duckdb.remote.budget import CAP_VARIABLE, Budget, process_budget
from hunch_duckdb.remote.client import shared_client
from hunch_duckdb.remote.request import PendingRequest
from hunch_duckdb.spark.batches import Step, request_from
from hunch_duckdb.spark.broadcast import JobBroadcast
from hunch_duckdb.store.database import ANSWER_COLUMNS, Database
from hunch_duckdb.store.journal import Charge, StateKey
from hunch_duckdb.store.store import Store
from hunch_duckdb.store.writer import Writer

Served = Mapping[str, set[str]]
"""By question, the model versions behind the answers in the job's store."""


@dataclass(frozen=True)
class Task:
    """One task's part of a wave, and of the job's limits."""

    requests: Sequence[PendingRequest]
    allowance: Charge
    """The task spends no more than these dollars."""
    concurrency: int
    on_error: OnError
    job_cap: float | None
    billing: Billing
    served: Served


class TaskResult(NamedTuple):
    answers: pa.Table
    charge: Charge
    failed: dict[tuple[str, StateKey], str]
    error: BaseException | None
    billing: Billing


class _Allowance(Budget):
    @property
    def needs_price(self) -> bool:
        """The driver has refused an unknown price already, if the job's cap needs one."""
        return False


class _ScratchWriter(Writer):
    def __init__(self, database: Database, served: Served) -> None:
        super().__init__(database)
        self._elsewhere = served

    def served_versions(self, questions: Collection[str]) -> set[str]:
        return super().served_versions(questions).union(*(self._elsewhere.get(q, ()) for q in questions))


class _ScratchStore(Store):
    """It starts empty, but its answers must come from the same model versions as the job's store's."""

    def __init__(self, path: Path, served: Served) -> None:
        super().__init__(path)
        self._served = served

    @cached_property
    def writer(self) -> Writer:
        return _ScratchWriter(self.database, self._served)


def compute(
    broadcast: JobBroadcast, step: Step, batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    """A local engine's answers. They are free, so Spark may repeat this task as it likes."""
    for batch in batches:
        with _scratch(broadcast, {}) as pipeline:
            questions = step.resolver(pipeline).questions
            _ask(pipeline, step, [request_from(row, questions) for row in batch.to_pylist()], Run(()))
            yield from _answers_in(pipeline.store).to_batches()


def send_task(broadcast: JobBroadcast, step: Step, task: Task) -> TaskResult | None:
    """A hosted engine's answers, or None from a repeat: the first attempt may have spent the allowance."""
    context = TaskContext.get()
    if context is None or context.attemptNumber() > 0:
        return None
    with _scratch(broadcast, task.served) as pipeline:
        engine = step.resolver(pipeline).engine
        assert engine.remote
        # The allowance was worked out from what the driver knows, so the task starts from the same.
        meter = shared_client.get().meter(engine)
        meter.billing, budgets = task.billing, (_Allowance(task.allowance.dollars),)
        run = Run(budgets, task.on_error, concurrency=task.concurrency, stops_on_ctrl_c=False)
        error = None
        try:
            _refuse_a_lower_cap_here(task.job_cap)
            # Only the driver knows whether the job's cap is reached when an allowance runs out.
            with suppress(BudgetError):
                _ask(pipeline, step, task.requests, run)
        except HunchError as stopped:
            # Without this task's own tally, which the driver replaces with the job's.
            error = stopped.__cause__ if isinstance(stopped.__cause__, HunchError) else stopped
        return TaskResult(_answers_in(pipeline.store), run.tally.charges, run.failed, error, meter.billing)


def _refuse_a_lower_cap_here(job_cap: float | None) -> None:
    if (here := process_budget.cap) is not None and (job_cap is None or here < job_cap):
        raise BudgetError(
            f"{CAP_VARIABLE} is set on an executor, where it cannot be the job's total. "
            "Set it on the driver, or pass max_cost."
        )


@contextmanager
def _scratch(broadcast: JobBroadcast, served: Served) -> Iterator[Pipeline]:
    with TemporaryDirectory() as folder:
        yield broadcast.open().pipeline_on(_ScratchStore(Path(folder, "store.duckdb"), served))


def _ask(pipeline: Pipeline, step: Step, requests: Sequence[PendingRequest], run: Run) -> None:
    spec, resolver = pipeline.project.judgments[step.judgment].spec, step.resolver(pipeline)
    cells = ([each.state] if isinstance(each.state, str) else each.state.values() for each in requests)
    columns = [pa.array(column, pa.string()) for column in zip(*cells, strict=True)]
    only = {name: np.array([key in r.questions for r in requests]) for name, key in resolver.keys.items()}
    resolver.resolve(States(spec.state_columns, columns, isinstance(spec.state, str)), run, only)


def _answers_in(store: Store) -> pa.Table:
    store.writer.checkpoint()
    with store.database.open() as connection:
        return connection.sql(f"select {', '.join(ANSWER_COLUMNS)} from store.answers").to_arrow_table()
