"""A new engine is one class and one row of the table."""

import sys
import types

import numpy as np
import pytest

from hunch_duckdb import judge, load, register
from hunch_duckdb.engines.protocol import LocalEngine
from hunch_duckdb.engines.registry import ENGINES
from hunch_duckdb.errors import SpecError
from tests.specs import TEAM, spec


class Keyword(LocalEngine):
    max_options = 2
    identity = property(lambda self: self.model)

    @classmethod
    def open(cls, model, base):
        engine = cls()
        engine.model = model
        return engine

    def answer(self, states, prompts):
        found = [[0.9 if self.model.split(":")[1] in text else 0.1] for text in states[0].to_pylist()]
        return [np.array(found) for _ in prompts]


def test_lint_sql_and_judge_all_learn_of_it_from_the_table(con, monkeypatch):
    monkeypatch.setitem(sys.modules, "hunch_duckdb.engines.keyword", types.SimpleNamespace(Keyword=Keyword))
    monkeypatch.setitem(ENGINES, "keyword:<word>", "keyword.Keyword")
    register(con, fire := spec(model="keyword:fire"))
    assert con.sql("select t('fire!').urgent.label, t('calm').urgent.label").fetchall() == [("yes", "no")]
    assert judge(fire, body="fire!")["urgent"]["p"] == 0.9
    with pytest.raises(SpecError, match="can weigh 2 options at most"):
        load(spec(model="keyword:fire", questions={"team": TEAM}))
    with pytest.raises(SpecError, match="Did you mean 'keyword:<word>'"):
        load(spec(model="keywrd:word"))
