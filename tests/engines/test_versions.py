"""A name such as gpt-4o moves from one snapshot to the next. Their answers must not mix."""

import asyncio

import duckdb
import pytest
from click.testing import CliRunner

from hunch_duckdb import ajudge, judge, load, register
from hunch_duckdb.cli import main
from hunch_duckdb.errors import EngineError
from tests.specs import as_in_sql, judge_rows, spec

ALIAS = spec(model="openai:gpt-4o")
MAY, AUGUST = "gpt-4o-2024-05-13", "gpt-4o-2024-08-06"


def serve(engine, version):
    engine.fault = lambda _, reply: reply.update(model=version)


def test_a_change_within_a_query_stops_it(con, engine, store_path):
    engine.fault = lambda call, reply: reply.update(model=MAY if call.number < 5 else AUGUST)
    register(con, pipeline := load(ALIAS), on_error="null")
    with pytest.raises(duckdb.Error, match=f"now answered by '{AUGUST}'.*came from '{MAY}'.*pin one version"):
        judge_rows(con, 300)
    assert len(engine.calls) < 30
    pipeline.store.writer.checkpoint()
    with duckdb.connect(store_path) as store:
        assert store.sql("select served, count(*) from answers group by all").fetchall() == [(MAY, 5)]


def test_a_later_change_leaves_stored_answers_readable_and_both_ways_forward_work(engine):
    serve(engine, MAY)
    stored = judge(first := load(ALIAS), body="old")
    first.store.writer.checkpoint()
    serve(engine, AUGUST)
    with pytest.raises(EngineError, match="`hunch store prune --model openai:gpt-4o`"):
        judge(later := load(ALIAS), body="new")
    assert (as_in_sql(judge(later, body="old")), len(engine.calls)) == (as_in_sql(stored), 2)
    assert judge(spec(model=f"openai:{AUGUST}"), body="new")
    assert CliRunner().invoke(main, ["store", "prune", "--model", "openai:gpt-4o", "-y"]).exit_code == 0
    assert judge(later, body="new")


def test_the_first_calls_cannot_mix_versions_by_being_at_once(engine):
    async def reply_together(call, reply):
        await both.wait()
        reply.update(model=(MAY, AUGUST)[call.number])

    async def two_calls():
        return await asyncio.gather(*(ajudge(ALIAS, body=text) for text in "xy"), return_exceptions=True)

    both, engine.fault = asyncio.Barrier(2), reply_together
    assert {type(result) for result in asyncio.run(two_calls())} == {dict, EngineError}


def test_another_spelling_of_one_version_is_no_change(engine):
    for version in ("gpt-4o", MAY, f"openai/{MAY.upper()}", "gpt-4o", None):
        serve(engine, version)
        judge(ALIAS, body=f"row {len(engine.calls)}")
    assert len(engine.calls) == 5
