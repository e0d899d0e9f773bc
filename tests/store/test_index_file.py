import shutil

import duckdb
import numpy as np
import pytest

from hunch_duckdb import judge, load, register
from hunch_duckdb.store import index_file, reader, store
from hunch_duckdb.store.database import Database, Version
from hunch_duckdb.store.index import Keys, Segment
from hunch_duckdb.store.transfer import prune
from tests.specs import THREE, URGENT, judge_rows, spec

ASKED = spec(questions=THREE)


def fill(count, start=0, asked=ASKED):
    with duckdb.connect() as con:
        register(con, pipeline := load(asked))
        answers = judge_rows(con, count, start)
    pipeline.store.writer.checkpoint()
    return answers


def read_anew(count, asked=ASKED):
    """As a new process would, with no answers in memory and nothing to spend."""
    store._per_file.cache_clear()
    with duckdb.connect() as con:
        register(con, asked, max_cost=0)
        return judge_rows(con, count)


def saved(store_path):
    return sorted(Database(store_path).indexes.glob("*"))


def test_a_saved_index_gives_the_same_answers_without_reading_the_table(engine, monkeypatch):
    expected = fill(30)
    assert read_anew(30) == expected
    monkeypatch.delattr(reader.Reader, "_read_new")
    assert read_anew(30) == expected


@pytest.mark.parametrize("small_index", [0, 1000])
def test_answers_stored_since_are_added_to_it(engine, monkeypatch, store_path, small_index):
    monkeypatch.setattr(reader, "_SMALL_INDEX_ANSWERS", small_index)
    expected = fill(40)
    read_anew(40)
    [before] = [file.read_bytes() for file in saved(store_path)]
    expected += fill(2, start=40)
    assert read_anew(42) == read_anew(42) == expected
    assert (saved(store_path)[0].read_bytes() != before) == bool(small_index)


def test_a_large_store_is_searched_by_key_for_a_few_rows(engine, monkeypatch, store_path):
    monkeypatch.setattr(reader, "_SMALL_STORE_BYTES", 0)
    expected = fill(12)
    store._per_file.cache_clear()
    pipeline = load(ASKED, max_cost=0)
    assert judge(pipeline, body="row 0.")["team"]["p"] == expected[0]["team"]["p"]
    assert not saved(store_path)
    found = [judge(pipeline, body=f"row {n}.")["team"]["p"] for n in range(12)]
    assert found == [each["team"]["p"] for each in expected]
    assert saved(store_path)


def test_pruned_answers_do_not_come_back_from_it(engine, store_path):
    fill(5)
    read_anew(5)
    prune(store.Store(store_path), model=ASKED["model"], older_than=None, dry_run=False)
    assert not saved(store_path)
    with pytest.raises(duckdb.Error, match="is reached"):
        read_anew(5)


def test_a_change_from_outside_is_seen(engine, store_path):
    fill(5)
    read_anew(5)
    with duckdb.connect(store_path) as outside:
        outside.execute("update answers set p_yes = 0.125 where p_yes is not null")
    assert {each["urgent"]["p_yes"] for each in read_anew(5)} == {0.125}
    assert len(saved(store_path)) == 1


@pytest.mark.parametrize("kept", [0, 100, -10])
def test_a_cut_file_is_written_again(engine, store_path, kept):
    expected = fill(5)
    read_anew(5)
    [file] = saved(store_path)
    whole = file.read_bytes()
    file.unlink()
    file.write_bytes(whole[:kept])
    assert read_anew(5) == expected
    assert file.read_bytes() == whole


def test_reading_goes_on_where_it_cannot_be_saved(engine, store_path):
    expected = fill(5)
    shutil.rmtree(folder := Database(store_path).indexes, ignore_errors=True)
    folder.write_text("")
    assert read_anew(5) == expected


def test_only_the_newest_are_kept(engine, monkeypatch, store_path):
    monkeypatch.setattr(index_file, "_MOST_FILES", 2)
    for wording in "abc":
        fill(2, asked=(asked := spec(questions={"q": URGENT | {"instructions": wording}})))
        read_anew(2, asked)
    assert len(saved(store_path)) == 2


def test_overwriting_it_does_not_change_what_a_process_has_loaded(store_path):
    file, keys = index_file.IndexFile(Database(store_path), "n"), Keys(np.arange(3), np.arange(3))
    file.save(index_file.SavedIndex((Segment.of(keys, {"q": np.ones((3, 1))}),), Version("h", "s", "w"), 1))
    [segment], [path] = file.load("h").segments, saved(store_path)
    path.write_bytes(bytes(path.stat().st_size))
    assert segment.values["q"].tolist() == [[1.0]] * 3
