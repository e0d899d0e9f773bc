import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hunch_duckdb import judge, load, register
from hunch_duckdb.pipeline.keys import question_key, state_keys
from hunch_duckdb.spec.prompt import Prompt
from hunch_duckdb.store.index import Index, Keys
from hunch_duckdb.store.location import find_store
from tests.loopback import Loopback
from tests.specs import TEAM, THREE, URGENT, as_in_sql, judge_rows, spec

# Few values, so that halves of keys collide.
HIGH = st.integers(-3, 3) | st.sampled_from([-(2**63), -(2**62), 2**61, 2**62, 2**63 - 1])
KEY = st.tuples(HIGH, st.integers(0, 2))


def keys(pairs):
    return Keys(*np.array(pairs, np.int64).reshape(-1, 2).T)


@given(
    st.lists(st.tuples(st.sets(st.sampled_from("ab"), min_size=1), st.lists(KEY, min_size=1))), st.lists(KEY)
)
def test_the_index_behaves_like_a_dict(additions, wanted):
    def value(question, key):
        return [ord(question) * 100 + key[0] % 1009 * 1000 + key[1]]

    index, known = Index({"a": 1, "b": 1}), set()
    for questions, added in additions:
        index.add((q, keys(added), np.array([value(q, key) for key in added], float)) for q in questions)
        known |= {(question, key) for question in questions for key in added}
    for question, found in index.find(keys(wanted)).items():
        expected = [value(question, key)[0] if (question, key) in known else np.nan for key in wanted]
        np.testing.assert_array_equal(found[:, 0], expected)


def test_keys_never_change():
    prompt = Prompt("choice", "Équipe?", {"a": None, "b": "B"})
    assert (
        question_key("jev-1.14.0 at api.typesafe.ai", ["x", "y"], prompt)
        == "5b9ee65870c47bb13a95330068e62941"
    )
    # The first 128 bits of `printf 'é\rb' | sha256sum`.
    high, low = state_keys([pa.array(["é"]), pa.array(["b"])])
    assert (
        high.astype(">i8").tobytes() + low.astype(">i8").tobytes()
    ).hex() == "3a3d832833bafcd050bb2925ccf0f2ca"


@pytest.mark.parametrize(
    "change",
    [
        {"model": "jev-1.16.0"},
        {"state": ["body"]},
        {"questions": {"team": TEAM | {"criteria": dict(reversed(TEAM["criteria"].items()))}}},
    ],
)
def test_whatever_the_engine_sees_is_in_the_key(engine, change):
    first = spec(questions={"team": TEAM})
    for each in (first, first | change) * 2:
        judge(load(each), body="x")
    assert len(engine.calls) == 2


def test_another_server_is_another_answer(engine, monkeypatch):
    asked = spec(model="systemone:laya", questions={"urgent": URGENT})
    judge(asked, body="x")
    with Loopback() as other:
        monkeypatch.setenv("HUNCH_SYSTEMONE_URL", other.url)
        judge(asked, body="x")
        assert len(other.calls) == len(engine.calls) == 1


def test_small_and_large_lookups_agree_and_see_later_checkpoints(con, engine):
    register(con, writer := load(spec(questions=THREE)))
    expected = judge_rows(con, 300)
    writer.store.writer.checkpoint()
    reader = load(spec(questions=THREE), max_cost=0)
    assert [as_in_sql(judge(reader, body=f"row {n}.")) for n in range(12)] == expected[:12]
    later = judge_rows(con, 2, start=300)
    writer.store.writer.checkpoint()
    register(con, reader)
    assert judge_rows(con, 302) == expected + later


def test_the_store_is_the_nearest_one_or_else_at_the_repository_root(tmp_path, monkeypatch):
    monkeypatch.delenv("HUNCH_STORE")
    folder = tmp_path / "repo" / "evals" / "deep"
    folder.mkdir(parents=True)
    assert find_store(folder) == folder / ".hunch" / "store.duckdb"
    (tmp_path / "repo" / ".git").mkdir()
    assert find_store(folder) == tmp_path / "repo" / ".hunch" / "store.duckdb"
    load(spec(), store=(near := folder.parent / ".hunch" / "store.duckdb")).store.create()
    assert find_store(folder) == near


def test_a_store_in_the_users_folder_hides_nothing_of_theirs_from_git(tmp_path):
    load(spec(), store=tmp_path / "answers.duckdb").store.create()
    assert not (tmp_path / ".gitignore").exists()
