"""The promises hold, by the server's own log, whatever happens in whatever order.

That includes queries, faults, interrupts, forks, checkpoints, restarts, a changed cap and a replaced store.
"""

import itertools
import os
import shutil
import signal
from contextlib import suppress
from functools import partial

import duckdb
import pytest
from aiohttp import web
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from hunch_duckdb import Budget, judge, load, register
from hunch_duckdb.errors import BudgetError, EngineError, RowError
from hunch_duckdb.remote.budget import process_budget
from tests.loopback import error
from tests.specs import TEAM, URGENT, rows, spec

AT_ONCE = {"retry-after": "0"}
FAULTS = {
    "none": lambda reply: None,
    "no usage": lambda reply: reply.__delitem__("usage"),
    "bad answer": lambda reply: next(iter(reply["answers"].values())).update(noul=7, probabilities=None),
    "html": lambda _: web.Response(text="<p>", headers=AT_ONCE),
    **{str(status): lambda _, status=status: error(status, headers=AT_ONCE) for status in (401, 422, 500)},
}
QUERY = st.tuples(
    st.sampled_from(["query", "query", "interrupted query", "query and fork"]),
    st.integers(0, 12),
    st.integers(1, 10),
    st.lists(st.sampled_from(["none"] * 6 + [*FAULTS]), min_size=1, max_size=6),
)
CAP = st.sampled_from([0.0001, 0.0003, 1.0])
STEP = st.one_of(
    QUERY,
    QUERY,
    st.tuples(st.sampled_from(["checkpoint", "back_up", "restore", "delete"])),
    st.tuples(st.just("restart"), st.sampled_from(["fail", "null"])),
    st.tuples(st.just("set_cap"), CAP),
)


class World:
    """One store and one process, with what ought to be true of them."""

    def __init__(self, con, engine, folder, monkeypatch):
        self.con, self.engine, self.folder, self.monkeypatch = con, engine, folder, monkeypatch
        self.budget = Budget(1.0)
        self.truth, self.asked_again, self.backed_up = {}, [], None
        self.requests = 0
        """How many the ledger should show."""
        self.restart("fail")

    def restart(self, on_error):
        asked = spec(questions={"urgent": URGENT, "team": TEAM})
        self.pipeline = load(asked, max_cost=self.budget, store=self.folder / "live" / "store.duckdb")
        register(self.con, self.pipeline, on_error=on_error)

    def set_cap(self, cap):
        self.cap = cap
        self.monkeypatch.setenv("HUNCH_MAX_COST", str(cap))

    def checkpoint(self):
        self.pipeline.store.writer.checkpoint()

    def back_up(self):
        self.pipeline.store.create()
        shutil.rmtree(self.folder / "backup", ignore_errors=True)
        shutil.copytree(self.folder / "live", self.folder / "backup")
        self.backed_up = dict(self.truth), self.requests

    def delete(self):
        shutil.rmtree(self.folder / "live", ignore_errors=True)
        self.truth, self.requests = {}, 0

    def restore(self):
        if self.backed_up:
            self.delete()
            shutil.copytree(self.folder / "backup", self.folder / "live")
            self.truth, self.requests = dict(self.backed_up[0]), self.backed_up[1]

    def serve(self, faults, interrupting, call, reply):
        self.requests += 1
        if interrupting:
            self.con.interrupt()
        if call.text != "ok":  # The dummy row that checks whether the service is up.
            self.asked_again += [name for name in call.body["questions"] if (call.text, name) in self.truth]
        replaced = FAULTS[next(faults)](reply)
        for name, answer in () if replaced is not None else reply["answers"].items():
            if answer.get("noul") != 7:
                label = answer.get("choice") or ("yes" if answer["noul"] >= 0.5 else "no")
                self.truth[call.text, name] = label
        return replaced

    def query(self, kind, start, count, faults):
        self.engine.fault = partial(self.serve, itertools.cycle(faults), "interrupted" in kind)
        self.engine.calls.clear()
        before, left = self.budget.spent, max(0, self.cap - self.budget.spent)
        child = self.fork(start, count) if "fork" in kind else None
        try:
            found = self.con.sql(f"select body, t(body) from {rows(count, start)}").fetchall()
        except duckdb.InterruptException:
            assert "interrupted" in kind
            found = []
        except duckdb.InvalidInputException as stop:
            expected = ["BudgetError", "RowError", "EngineError", *["StoppedError"] * ("interrupted" in kind)]
            assert any(name in str(stop) for name in expected)  # noqa: PT017
            found = []
        finally:
            assert not child or os.waitpid(child, 0)[1] == 0
        for text, answers in found:
            for name, answer in answers.items():
                # The child may have got an answer after it failed here.
                assert answer["label"] in (self.truth.get((text, name)), *[None] * bool(child))
        assert not self.asked_again
        assert self.budget.spent - before <= left + 1e-12
        # A child has a total of its own, which starts from its parent's.
        assert self.engine.spent <= self.budget.spent - before + (left if child else 0) + 1e-12

    def fork(self, start, count):
        """The child asks about the same rows at the same time, and dies without a checkpoint."""
        if child := os.fork():
            return child
        code = 1
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(120)
            for number in range(start + count - 1, start - 1, -3):
                with suppress(BudgetError, EngineError, RowError):
                    judge(self.pipeline, body=f"row {number}.")
            code = 0
        finally:
            os._exit(code)


GOOD = ("query", 0, 5, ["none"])


@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(steps=st.lists(STEP, min_size=4, max_size=10), cap=CAP)
@example(
    steps=[GOOD, ("back_up",), ("query and fork", 3, 9, ["none"]), ("restore",), GOOD, ("delete",), GOOD],
    cap=1.0,
)
@example(
    steps=[GOOD, ("set_cap", 0.0001), ("interrupted query", 5, 9, ["none"]), ("query", 0, 20, ["none"])],
    cap=1.0,
)
def test_nothing_is_lost_paid_twice_stored_bad_or_spent_past_the_cap(
    con, engine, tmp_path_factory, monkeypatch, steps, cap
):
    monkeypatch.setattr(process_budget, "spent", 0.0)
    # A checkpoint in the background would race with the copying.
    monkeypatch.setattr("hunch_duckdb.store.writer._CHECKPOINT_AFTER_SECONDS", 3600)
    world, forked_or_replaced = World(con, engine, tmp_path_factory.mktemp("case"), monkeypatch), False
    world.set_cap(cap)
    for kind, *arguments in steps:
        if "query" in kind:
            world.query(kind, *arguments)
        else:
            getattr(world, kind)(*arguments)
        forked_or_replaced |= kind in ("query and fork", "restore", "delete")
    world.checkpoint()
    ledger = world.pipeline.store.ledger().to_pylist()
    assert sum(entry["requests"] for entry in ledger) == world.requests
    assert forked_or_replaced or sum(entry["dollars"] for entry in ledger) == pytest.approx(
        world.budget.spent
    )
