"""Plugins are installed as pip would leave them, and found through their entry points."""

import sys
import textwrap
import tomllib
from pathlib import Path

import pytest
from aiohttp import web
from click.testing import CliRunner
from markdown_it import MarkdownIt

from hunch_duckdb import judge, load, register
from hunch_duckdb.cli import main
from hunch_duckdb.engines.plugin import installed_plugins
from hunch_duckdb.errors import BudgetError, EngineError, RowError, SpecError
from hunch_duckdb.remote import sender
from hunch_duckdb.remote.client import shared_client
from tests.loopback import KEY, Loopback, error
from tests.specs import ANGER, TEAM, URGENT, judge_rows, spec, write_spec

MINE = spec(model="mine:1")
ANSWERING = """
calls = []
async def answer(model, state, questions):
    calls.append(state)
    return {"answers": dict.fromkeys(questions, {"noul": 0.9}), "cost": 0.01, "tokens": 7}
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    def install(source, prefix="mine", version="1.0", module="my_engine"):
        (info := tmp_path / "site" / f"{module}-1.dist-info").mkdir(parents=True, exist_ok=True)
        (info / "METADATA").write_text(f"Name: {module}\nVersion: {version}\n")
        (info / "entry_points.txt").write_text(f"[hunch.engines]\n{prefix} = {module}\n")
        (info.parent / f"{module}.py").write_text(textwrap.dedent(source))
        monkeypatch.syspath_prepend(info.parent)
        sys.modules.pop(module, None)
        installed_plugins.cache_clear()

    async def no_wait(*_):
        pass

    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(sender, "_back_off", no_wait)
    yield install
    shared_client.get()._meters.clear()  # Plugins here share a name, and each bills in its own way.
    installed_plugins.cache_clear()


def calls():
    return sys.modules["my_engine"].calls


def test_the_plugin_in_the_docs(install, monkeypatch):
    class Scorer(Loopback):
        async def _respond(self, call):
            return web.json_response({"probability": 0.8}) if call.number else error(429, "", {})

    page = (Path(__file__).parents[2] / "docs/engine-plugins.md").read_text(encoding="utf-8")
    source, project, _ = (each.content for each in MarkdownIt().parse(page) if each.type == "fence")
    [(prefix, module)] = tomllib.loads(project)["project"]["entry-points"]["hunch.engines"].items()
    install(source, prefix, module=module)
    with Scorer() as server:
        monkeypatch.setenv("SCORER_URL", server.url)
        monkeypatch.delenv("SCORER_TOKEN", raising=False)
        pipeline = load(spec(model="scorer:v3"), max_cost=1)
        with pytest.raises(EngineError, match="Set SCORER_TOKEN"):
            judge(pipeline, body="Now!")
        monkeypatch.setenv("SCORER_TOKEN", KEY)
        assert judge(pipeline, body="Now!")["urgent"]["p"] == 0.8
        assert pipeline.budget.spent == 0.001
        assert server.calls[1].body == {"model": "v3", "text": "Now!", "question": "Is it urgent?"}
        assert "0.80 that a rain" in CliRunner().invoke(main, ["doctor", "--model", "scorer:v3"]).output


@pytest.mark.parametrize(
    "declared", ["def worst_cost(*_): return 0.01", "def worst_cost(*_): return 1e-4", ""]
)
def test_the_cap_holds_whatever_the_plugin_declares(declared, install, con):
    install(ANSWERING + declared)
    register(con, MINE, max_cost=0.1)
    with pytest.raises(Exception, match="max_cost"):
        judge_rows(con, 50)
    assert 8 <= len(calls()) <= 10
    [entry] = load(MINE).store.ledger().to_pylist()
    assert (entry["dollars"], entry["input_tokens"]) == (pytest.approx(0.01 * len(calls())), 7 * len(calls()))


def test_a_call_that_gives_no_cost_is_charged_at_its_worst_cost(install):
    install(ANSWERING.replace('"cost": 0.01, ', "") + "def worst_cost(*_): return 0.01")
    pipeline = load(MINE, max_cost=0.025)
    with pytest.raises(BudgetError):
        [judge(pipeline, body=text) for text in "abc"]
    assert (calls(), pipeline.budget.spent) == (["a", "b"], 0.02)


@pytest.mark.parametrize(
    ("status", "questions", "raised", "spent"),
    [(401, "a", EngineError, 0), (422, "a", RowError, 0), (429, "ab", BudgetError, 0.01)],
)
def test_a_refusal_is_charged_only_if_part_may_be_paid_for(status, questions, raised, spent, install):
    install(f"""
        calls = []
        class Refused(Exception): status_code = {status}
        def worst_cost(*_): return 0.01
        async def answer(model, state, questions):
            calls.append(state)
            raise Refused
    """)
    asked = {name: {"type": "noul", "instructions": f"Is it {name}?"} for name in questions}
    pipeline = load(MINE | {"questions": asked}, max_cost=0.015)
    with pytest.raises(raised):
        judge(pipeline, body="a")
    assert (len(calls()), pipeline.budget.spent) == (1, spent)


def test_its_worst_cost_is_the_estimate_and_is_refused_before_any_call(install, tmp_path):
    install(ANSWERING + "def worst_cost(*_): return 0.25")
    (tmp_path / "rows.csv").write_text("id,body\n1,a\n2,b\n")
    path = write_spec(tmp_path, model="mine:1", source="rows.csv", key="id")
    assert "about $0.50" in CliRunner().invoke(main, ["compile", str(path)]).output
    with pytest.raises(BudgetError):
        judge(load(MINE, max_cost=0.2), body="a")
    assert not calls()


@pytest.mark.parametrize(("adapter", "asked_again"), [("", True), ("adapter = 'a'", False)])
def test_a_new_release_asks_again_unless_its_adapter_is_the_same(adapter, asked_again, install):
    for version in ("1.0", "2.0"):
        install(ANSWERING + adapter, version=version)
        judge(load(MINE), body="a")
    assert bool(calls()) == asked_again


def test_answers_are_validated_and_the_good_ones_kept(install):
    install("""
        import numpy as np
        async def answer(model, state, questions):
            questions["team"]["criteria"].clear()
            anger, team = {"probabilities": {2: np.float32(1)}}, {"probabilities": {"tech": 1}}
            return {"answers": {"urgent": {"noul": 1.5}, "team": team, "anger": anger}}
    """)
    with pytest.raises(RowError, match=r"1\.5 as a probability"):
        judge(load(MINE | {"questions": {"urgent": URGENT, "team": TEAM, "anger": ANGER}}), body="a")
    kept = judge(load(MINE | {"questions": {"team": TEAM, "anger": ANGER}}), body="a")
    assert [each["label"] for each in kept.values()] == ["tech", "2:Furious"]


def test_no_more_calls_are_in_flight_than_it_allows(install, con):
    install("""
        import asyncio
        concurrency, calls, now = 2, [], []
        async def answer(model, state, questions):
            now.append(1); calls.append(len(now)); await asyncio.sleep(0.001); now.pop()
            return {"answers": dict.fromkeys(questions, {"noul": 0.9})}
    """)
    register(con, MINE)
    judge_rows(con, 30)
    assert max(calls()) == 2


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("import not_installed", "cannot be imported"),
        ("", "has no `answer`"),
        ("def answer(*_): return {}", "async def"),
        ("async def answer(*_): return []", "a dict under `answers`"),
        ("async def answer(*_): return {'answers': {}, 'cost': -1}", "-1 as its `cost`"),
        ("async def answer(*_): raise SystemExit('no server')", "it exited: no server"),
        ("async def answer(_, state, q): raise ValueError(f'bad: {state}')", "raised ValueError"),
        (ANSWERING + "def worst_cost(*_): return float('nan')", "nan as its `worst_cost`"),
        (ANSWERING + "concurrency = 0", "`concurrency` of 0"),
    ],
)
def test_a_broken_plugin_is_named_without_the_row(source, message, install):
    install(source)
    with pytest.raises(EngineError, match=message) as raised:
        judge(load(MINE), body="my private words about the invoice")
    assert "private" not in str(raised.value)


def test_lint_knows_the_prefix_and_runs_none_of_its_code(install, tmp_path):
    install("raise RuntimeError")
    assert CliRunner().invoke(main, ["lint", str(write_spec(tmp_path, model="mine:1"))]).exit_code == 0
    with pytest.raises(SpecError, match="Did you mean 'mine:<model>'"):
        load(spec(model="mien:model"))


def test_a_prefix_has_one_owner(install, engine):
    install(ANSWERING, "systemone", module="usurper")
    assert "usurper is ignored" in CliRunner().invoke(main, ["doctor", "--model", "systemone:x"]).output
    assert len(engine.calls) == 1
    install(ANSWERING)
    install(ANSWERING, module="another")
    with pytest.raises(EngineError, match="installed twice"):
        judge(load(MINE), body="a")
