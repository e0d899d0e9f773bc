"""On the driver: fetching a hosted engine's answers in waves, under one cap and one concurrency.

Spark repeats a task whenever it sees fit, and a task that is lost reports nothing. So a task's allowance is
set aside and written to the ledger before it starts, only its first attempt may send, and what it does not
report as unspent counts as spent. For "first" to mean that, each task is a job of its own over rows that the
driver hands it: without a shuffle there is no failed fetch to restart the count, and Spark does not speculate
on a lone task.
"""

import logging
import math
import time
import uuid
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial, reduce
from pathlib import Path

import pyarrow as pa
from pyspark import inheritable_thread_target
from pyspark.sql import SparkSession

from hunch_duckdb.engines.remote import RemoteEngine
from hunch_duckdb.errors import EngineError, HunchError
from hunch_duckdb.pipeline.pipeline import name_state, row_error
from hunch_duckdb.pipeline.run import Run
from hunch_duckdb.remote.billing import Billing, EncodedRequest, enforceable_price, reserve_in_all
from hunch_duckdb.remote.budget import format_dollars
from hunch_duckdb.remote.client import DEFAULT_CEILING, total_concurrency
from hunch_duckdb.remote.request import PendingRequest
from hunch_duckdb.remote.sender import ATTEMPTS
from hunch_duckdb.spark.batches import Step
from hunch_duckdb.spark.broadcast import JobBroadcast
from hunch_duckdb.spark.fetch import Task, TaskResult, send_task
from hunch_duckdb.spark.parquet_store import ParquetStore
from hunch_duckdb.store.journal import Account, Charge, Entries, charge_line

FIRST_ROWS = 250
_MOST_ROWS = 16_000
_GROW_UNDER_SECONDS = 30.0
_MOST_BYTES = 32 << 20
_RETRIED_ROWS = 8
"""An allowance covers one attempt at every request, and every retry of this many."""
_FRUITLESS_WAVES = 3
_POLL_SECONDS = 0.1

log = logging.getLogger("hunch")


class Waves:
    def __init__(
        self,
        spark: SparkSession,
        broadcast: JobBroadcast,
        store: ParquetStore,
        step: Step,
        engine: RemoteEngine,
        run: Run,
    ) -> None:
        self._spark, self._store, self._engine, self._run = spark, store, engine, run
        self._judgment, self._send_task = step.judgment, partial(send_task, broadcast, step)
        # One process keeps up with any hosted rate limit, and alone it paces the whole job.
        self._most_tasks = math.ceil(total_concurrency() / DEFAULT_CEILING)
        self._again: deque[PendingRequest] = deque()
        self._billing = Billing()
        self._served: dict[str, set[str]] = {}

    def send_all(self, requests: Iterable[PendingRequest], questions: Collection[str]) -> None:
        """Afterwards each answer is in the folder or in `run.failed`."""
        self._served = self._store.served_versions(questions)
        fresh, rows, fruitless = iter(requests), FIRST_ROWS, 0
        while True:
            began, done = time.monotonic(), self._done()
            try:
                if not (asked := self._wave(fresh, rows)):
                    return
                fruitless = 0 if self._done() > done else fruitless + 1
                if fruitless == _FRUITLESS_WAVES:
                    raise EngineError(
                        f"{fruitless} waves in a row brought no answer from {self._engine.model}. "
                        "Check that the service is up, and look in Spark's log for lost tasks."
                    )
            except (HunchError, KeyboardInterrupt) as error:
                raise self._run.tally.added_to(error, self._judgment) from error
            if self._run.on_error == "fail":
                self._raise_failures(asked)
            self._run.on_progress(self._judgment, self._run.tally)
            if not fruitless and time.monotonic() - began < _GROW_UNDER_SECONDS:
                rows = min(2 * rows, _MOST_ROWS)

    def _done(self) -> int:
        return self._run.tally.saved + len(self._run.failed)

    def _wave(self, fresh: Iterator[PendingRequest], rows: int) -> list[PendingRequest]:
        if not (tasks := self._next_tasks(fresh, rows)):
            return []
        set_aside, charged = _total(task.allowance for task in tasks), Charge()
        try:
            self._record(set_aside)
            charged = set_aside
            results = self._send(tasks)
            charged = _total(
                result.charge if isinstance(result, TaskResult) else task.allowance
                for task, result in zip(tasks, results, strict=True)
            )
        finally:
            self._run.tally.add(charge=charged)
            for budget in self._run.budgets:
                budget.settle(set_aside.dollars, charged.dollars)
        if answers := [r.answers for r in results if isinstance(r, TaskResult) and len(r.answers)]:
            self._store.add_answers(pa.concat_tables(answers))
            self._run.tally.add(saved=sum(map(len, answers)))
        if charged != set_aside:
            self._record(charged.plus(set_aside, -1))
        for task, result in zip(tasks, results, strict=True):
            self._note(task, result)
        return [pending for task in tasks for pending in task.requests]

    def _next_tasks(self, fresh: Iterator[PendingRequest], rows: int) -> list[Task]:
        """The next wave's tasks, with their allowances reserved."""
        budgets = self._run.budgets
        cap = min((budget.cap for budget in budgets if budget.cap is not None), default=None)
        # One task goes alone until a reply has shown how the server bills.
        taken = [self._take(fresh, rows) for _ in range(self._most_tasks if self._billing.known else 1)]
        tasks: list[Task] = []
        for requests, attempts in taken:
            if not requests or (allowance := self._reserve(attempts, wait=not tasks)) is None:
                self._again.extend(requests)
                continue
            concurrency, on_error = total_concurrency() // self._most_tasks, self._run.on_error
            tasks.append(Task(requests, allowance, concurrency, on_error, cap, self._billing, self._served))
        return tasks

    def _reserve(self, attempts: Sequence[Charge], *, wait: bool) -> Charge | None:
        """An allowance for at least the first request. Another job may hold the rest of a shared budget."""
        budgets, worst = self._run.budgets, _total(attempts)
        least = attempts[0].dollars if attempts else 0
        retries = sum(sorted(each.dollars for each in attempts)[-_RETRIED_ROWS:]) * (ATTEMPTS - 1)
        while True:
            dollars = max(least, min(worst.dollars + retries, *(budget.unreserved for budget in budgets)))
            if reserve_in_all(budgets, dollars):
                return worst._replace(dollars=dollars)
            if not wait:
                return None
            for budget in budgets:
                budget.require(least)
            time.sleep(_POLL_SECONDS)

    def _take(self, fresh: Iterator[PendingRequest], rows: int) -> tuple[list[PendingRequest], list[Charge]]:
        """The next rows, and the worst case of each request that they make."""
        requests: list[PendingRequest] = []
        attempts, size, price = [], 0, enforceable_price(self._engine, self._run.budgets)
        while len(requests) < rows and size < _MOST_BYTES:
            if (pending := self._again.popleft() if self._again else next(fresh, None)) is None:
                break
            requests.append(pending)
            for part in pending.split(self._engine.max_questions):
                planned = EncodedRequest.planned(self._engine, part)
                size += sum(len(request.content) for request in planned)
                if not self._engine.too_long(part.state, part.prompts):
                    attempts.append(_total([self._billing.worst_case(each, price) for each in planned]))
        return requests, attempts

    def _send(self, tasks: Sequence[Task]) -> list[TaskResult | BaseException | None]:
        def as_job(task: Task) -> TaskResult | None:
            return self._spark.sparkContext.parallelize([task], 1).map(self._send_task).collect()[0]

        with ThreadPoolExecutor(len(tasks)) as threads:
            jobs = [threads.submit(inheritable_thread_target(self._spark)(as_job), each) for each in tasks]
        return [job.exception() or job.result() for job in jobs]

    def _note(self, task: Task, result: TaskResult | BaseException | None) -> None:
        """Raise what stopped a task, or queue what it left."""
        if error := result.error if isinstance(result, TaskResult) else result:
            raise error
        if not isinstance(result, TaskResult):
            log.warning(
                "%s: a task was lost. Its %d rows will be asked again, and its %s counts as spent.",
                self._judgment,
                len(task.requests),
                format_dollars(task.allowance.dollars),
            )
            self._again.extend(task.requests)
            return
        self._billing = self._billing.merged(result.billing)
        for row in result.answers.select(["question", "served"]).drop_null().to_pylist():
            self._served.setdefault(row["question"], set()).add(row["served"])
        self._run.failed.update(result.failed)
        for reason in result.failed.values():
            self._run.tally.add(failure=reason)
        keys = (result.answers[name].to_pylist() for name in ("question", "state_high", "state_low"))
        settled = {(question, (high, low)) for question, high, low in zip(*keys, strict=True)}
        settled.update(result.failed)
        left = (
            pending.only({q for q in pending.questions if (q, pending.key) not in settled})
            for pending in task.requests
        )
        self._again.extend(pending for pending in left if pending.questions)

    def _raise_failures(self, requests: Sequence[PendingRequest]) -> None:
        failed = self._run.failed
        if rows := [each for each in requests if any((key, each.key) in failed for key in each.questions)]:
            question = next(question for question in rows[0].questions if (question, rows[0].key) in failed)
            row, name = name_state(rows[0].state), rows[0].questions[question].name
            reason = failed[question, rows[0].key]
            raise row_error(self._judgment, row, name, reason, len(rows) - 1, self._run.tally)

    def _record(self, charge: Charge) -> None:
        account, entries = Account(self._run.id, None, self._judgment, self._engine.model), Entries()
        entries.add(Path(uuid.uuid4().hex), [charge_line(account, charge).encode()])
        self._store.add_ledger(entries.ledger_table())


def _total(charges: Iterable[Charge]) -> Charge:
    return reduce(Charge.plus, charges, Charge())
