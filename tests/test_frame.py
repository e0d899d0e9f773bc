import datetime as dt
import sys
from decimal import Decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from hunch_duckdb import frame as frame_module
from hunch_duckdb import judge_frame, register
from hunch_duckdb.errors import ArgumentError, BudgetError, RowError, SourceError
from tests.loopback import error
from tests.specs import TEAM, URGENT, spec

KINDS = {"pandas": pa.Table.to_pandas, "polars": pl.from_arrow, "arrow": lambda table: table}
MOMENT = dt.datetime(2026, 3, 1, 9, 30, 0, 250_000)
TYPED = pa.table(
    {
        "text": ["a\r\nb", None],
        "whole": [10**15, None],
        "real": [1e21, float("nan")],
        "single": pa.array([0.1, 2], pa.float32()),
        "money": [Decimal("1.50"), None],
        "flag": [True, None],
        "day": [MOMENT.date(), None],
        "moment": [MOMENT, None],
        "zoned": pa.array([MOMENT, None], pa.timestamp("us", "Asia/Tokyo")),
        "wait": [dt.timedelta(days=1, seconds=5), None],
        "plan": pa.array(["free", None]).dictionary_encode(),
        "tags": [["a b", "c,d"], []],
        "nested": [{"size": 2, "name": "it's"}, None],
    }
)


@pytest.fixture(params=KINDS)
def make(request):
    return KINDS[request.param]


def test_answers_follow_the_columns_in_order_and_the_same_kind_returns(make, engine, monkeypatch):
    monkeypatch.setattr(frame_module, "BATCH_ROWS", 2)
    bodies = ["p=0.9 pick=tech", None, "p=0.3 pick=sales", "p=0.9 pick=tech", "p=0.1 pick=billing"]
    frame = make(pa.table({"n": pa.array([3, None, 1, 2, 9], pa.int8()), "Body": bodies}))
    triage = spec(questions={"urgent": URGENT | {"act": 0.8}, "team": TEAM}, where="n < 4")
    judged = judge_frame(frame, triage)
    assert type(judged) is type(frame)
    assert frame.shape == (5, 2)
    assert pa.table(judged).select(["n", "Body"]) == pa.table(frame)
    assert pa.table(judged).drop_columns(["n", "Body"]).to_pydict() == {
        "urgent": ["yes", None, "no", "yes", None],
        "urgent_p": [0.9, None, 0.7, 0.9, None],
        "urgent_pyes": [0.9, None, 0.3, 0.9, None],
        "urgent_route": ["act", None, "review", "act", None],
        "team": ["tech", None, "sales", "tech", None],
        "team_p": [1, None, 1, 1, None],
    }
    assert len(engine.calls) == 2
    assert pa.table(judge_frame(frame[:0], triage)).schema == pa.table(judged).schema


def test_pandas_keeps_its_index_dtypes_and_attrs(engine):
    index = pd.MultiIndex.from_tuples([("b", 1), ("a", 2), ("b", 1)], names=["shop", "n"])
    columns = {"body": pd.Categorical(["p=0.9", "p=0.2", None]), 7: pd.array([1, None, 3], "Int16")}
    frame = pd.DataFrame(columns, index).rename_axis(columns="field")
    frame.attrs["origin"] = "export"
    judged = judge_frame(frame, spec())
    pd.testing.assert_frame_equal(judged.iloc[:, :2], frame)
    assert judged.attrs == {"origin": "export"}
    assert judged["urgent"].fillna("").tolist() == ["yes", "no", ""]


def test_every_type_is_the_text_that_sql_sends(make, engine, con):
    frame, typed = make(TYPED), spec(state=TYPED.column_names)
    judged = judge_frame(frame, typed)
    sent = engine.calls[0].state if engine.calls[0].state["text"] else engine.calls[1].state
    assert [sent[name] for name in ("text", "flag", "day", "plan")] == ["a\nb", "true", "2026-03-01", "free"]
    register(con, typed)
    in_sql = con.sql(f"select t({', '.join(TYPED.column_names)}).urgent.p from frame").fetchall()
    assert [p for (p,) in in_sql] == pa.table(judged)["urgent_p"].to_pylist()
    assert len(engine.calls) == 2


def test_a_rare_value_in_a_column_of_objects_is_not_rounded(engine):
    judge_frame(pd.DataFrame({"body": pd.Series([1] * 2501 + [1.5] + [1] * 2500, dtype=object)}), spec())
    assert "1.5" in [call.state for call in engine.calls]


def test_nothing_is_asked_when_the_estimate_is_over_the_cap(engine):
    with pytest.raises(BudgetError, match="Would ask 100 answers in 100 requests"):
        judge_frame(pa.table({"body": range(100)}), spec(), max_cost=0.00005)
    assert engine.calls == []


def test_a_failed_row_raises_or_is_explained(engine):
    engine.fault = lambda call, reply: error(400, "rejected") if "bad" in call.text else None
    frame = pl.DataFrame({"body": ["p=0.9", "bad"]})
    with pytest.raises(RowError, match='the row "bad"'):
        judge_frame(frame, spec())
    judged = judge_frame(frame, spec(), on_error="null")
    assert judged["urgent"].to_list() == ["yes", None]
    assert judged["urgent_error"].str.contains("rejected").to_list() == [None, True]


@pytest.mark.parametrize(
    ("frame", "kind", "message"),
    [
        (pl.LazyFrame({"body": ["a"]}), ArgumentError, "not polars.LazyFrame"),
        (pd.Series(["a"]), ArgumentError, "not pandas.Series"),
        (pd.DataFrame({"bodies": ["a"]}), SourceError, "no column 'body'"),
        (pd.DataFrame([["a", "b"]], columns=["body", "body"]), SourceError, "2 columns named 'body'"),
        (pa.table({"body": ["a"], "Urgent": ["yes"]}), SourceError, "already has 'Urgent'"),
        (pd.DataFrame({"body": [1j]}), SourceError, "'body' cannot be read as text"),
    ],
)
def test_a_frame_that_cannot_be_judged_is_refused_before_asking(frame, kind, message, engine):
    with pytest.raises(kind, match=message):
        judge_frame(frame, spec())
    assert engine.calls == []


def test_a_bar_is_shown_only_while_asking(engine, capsys, monkeypatch):
    monkeypatch.setattr(frame_module, "_SECONDS_BEFORE_BAR", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    frame = pa.table({"body": ["a", "b", "a"]})
    judge_frame(frame, spec())
    assert "2/2" in (last := capsys.readouterr().err.split("\r")[-1])
    assert "$0.0" in last
    judge_frame(frame, spec())
    assert capsys.readouterr().err == ""
