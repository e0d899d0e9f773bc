"""Asking the teacher within a budget, and keeping count across attempts at the same job."""

import json
import math
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from hashlib import sha256

import numpy as np

from hunch_duckdb.distill.pricing import Prices, is_paid
from hunch_duckdb.distill.training_set import NO_LABEL, Numbers, Positions, TrainingSet
from hunch_duckdb.errors import EngineError
from hunch_duckdb.files import digest, write_atomically
from hunch_duckdb.pipeline.decisions import Mask, decide
from hunch_duckdb.pipeline.pipeline import Pipeline
from hunch_duckdb.pipeline.run import Run
from hunch_duckdb.pipeline.state import States
from hunch_duckdb.remote.billing import enforceable_price
from hunch_duckdb.spec.project import Judgment
from hunch_duckdb.store.location import make_ignored_folder

_BATCH = 2048
_WARM_UP_ROWS, _TRIAL_ROWS = 2, 30


@dataclass
class _Measured:
    """Totals over what has been asked: its `Prices`, and what it really took."""

    price: float = 0.0
    dollars: float = 0.0
    seconds: float = 0.0


class Teacher:
    """Its answers go to the store and into the training set.

    A cost is dollars for a paid teacher, and seconds for a free one. A job is one set of questions on one
    set of states. What earlier attempts at it spent counts against the budget, so a run can resume.
    """

    def __init__(
        self, pipeline: Pipeline, judgment: Judgment, training_set: TrainingSet, run: Run, minutes: float
    ) -> None:
        self._judgment, self._set, self._resolver = judgment, training_set, pipeline.resolver(judgment)
        self.engine, self._budget = self._resolver.engine, run.budgets[0]
        if self.engine.remote:
            enforceable_price(self.engine, run.budgets)
        self.paid = is_paid(self.engine)
        self.budget = self._budget.left if self.paid else minutes * 60
        self.failed = np.zeros(len(training_set), np.bool_)
        job = digest([sorted(self._resolver.questions), sha256(training_set.keys.low.tobytes()).hexdigest()])
        run.tally.first_long_work()  # Otherwise a slow teacher would advise the user to distill.
        self.run = replace(run, id=f"distill-{job}")
        if self.engine.remote and pipeline.store.path.exists():
            ledger = pipeline.store.ledger().select(["run", "dollars"]).to_pylist()
            self._budget.settle(0, sum(each["dollars"] for each in ledger if each["run"] == self.run.id))
        self._file, self._measured = pipeline.store.target / "distill" / f"{job}.json", _Measured()
        with suppress(OSError, ValueError, TypeError):
            self._measured = _Measured(**json.loads(self._file.read_bytes()))

    @property
    def spent(self) -> float:
        return self._budget.spent if self.paid else self._measured.seconds

    @property
    def left(self) -> float:
        return max(self.budget - self.spent, 0)

    @property
    def pace(self) -> float | None:
        """Seconds for each unit of `Prices`, once anything has been asked."""
        return self._measured.seconds / self._measured.price if self._measured.price else None

    @property
    def rate(self) -> float:
        """The cost of each unit of `Prices`. Bills differ from the estimate, so this follows them."""
        if not self.paid:
            return self.pace or 0
        return self._measured.dollars / self._measured.price if self._measured.price else 1

    def price_of(self, cost: float) -> float:
        """The reverse of `rate`."""
        return cost / self.rate if self.rate else math.inf

    def prices(self, rows: Positions) -> Prices:
        return Prices.of(self.engine, self._judgment, self._set.states.take(rows))

    def missing(self, rows: Positions | slice = slice(None)) -> Mask:
        missing: Mask = self._set.teacher(rows) == NO_LABEL
        return missing

    def price_to_ask(self, rows: Positions) -> Numbers:
        return self.prices(rows).by_state(self.missing(rows))

    def try_out(self) -> None:
        """Learn the teacher's real price and pace from a few rows, unless they are known."""
        if not self._measured.price:
            rows = np.flatnonzero(self.missing().any(axis=0))
            # The first rows also load a local model, so they are timed only if there are no others.
            first = _WARM_UP_ROWS if len(rows) > _WARM_UP_ROWS else 0
            self._ask(rows[:first])
            self.ask(rows[first : first + _TRIAL_ROWS])

    def ask(self, rows: Positions) -> None:
        tally, measured = self.run.tally, self._measured
        for batch in np.array_split(rows, len(rows) // _BATCH + 1):
            if not (missing := self.missing(batch)).any():
                continue
            saved, dollars, began = tally.saved, tally.charges.dollars, time.perf_counter()
            self._ask(batch[missing.any(axis=0)])
            seconds, got = time.perf_counter() - began, missing & ~self.missing(batch)
            # Another process may have stored some of them meanwhile.
            ours = min((tally.saved - saved) / max(got.sum(), 1), 1)
            measured.price += float(self.prices(batch).by_state(got).sum() * ours)
            measured.dollars += tally.charges.dollars - dollars
            measured.seconds += seconds
            with suppress(OSError):  # Without the file, the next attempt measures again.
                make_ignored_folder(self._file.parent.parent)
                write_atomically(self._file, json.dumps(asdict(measured)).encode())
            self.failed[batch] = self.missing(batch).any(axis=0)
            if (failed := self.failed[batch].sum()) > len(batch) / 2:
                [(reason, _)] = tally.failures.most_common(1)
                raise EngineError(
                    f"{self.engine.model} gave no answer for {failed:,} of {len(batch):,} rows: {reason}. "
                    f"No student was written. {tally}."
                )

    def _ask(self, rows: Positions) -> None:
        if not len(rows):
            return
        table, spec = self._set.states.take(rows), self._judgment.spec
        columns = [column.combine_chunks() for column in table.columns]
        states = States(spec.state_columns, columns, isinstance(spec.state, str))
        for name, (values, errors) in self._resolver.resolve(states, self.run).items():
            targets = self._set.by_question[name]
            found = decide(targets.question, "", values, errors, keep_distribution=False, path_p=None)
            targets.teacher[rows] = np.where(found.unanswered, NO_LABEL, found.label)
            targets.teacher_p[rows] = found.p
            targets.follow_teacher()
