"""The version of the model that gave an answer stays with it."""

import pytest

from hunch_duckdb.errors import StoreError
from hunch_duckdb.store import transfer
from hunch_duckdb.store.journal import Answer, Entries, answer_line
from hunch_duckdb.store.store import Store

ONE, OTHER = "a" * 32, "b" * 32


@pytest.fixture
def store(store_path):
    (store := Store(store_path)).create()
    store.writer.append(answer_line("old", (1, 1), {ONE: [0.5]}, "may"))
    store.writer.append(answer_line("new", (2, 2), {ONE: [0.5]}))
    store.writer.append(answer_line("new", (3, 3), {OTHER: [0.5]}, "june"))
    return store


@pytest.mark.parametrize("in_tables", [False, True])
def test_it_travels_with_the_answer_and_is_pruned_with_it(store, tmp_path, in_tables):
    if in_tables:
        store.writer.checkpoint()
    transfer.export_parquet(store, tmp_path / "export")
    transfer.import_parquet(imported := Store(tmp_path / "imported.duckdb"), tmp_path / "export")
    assert store.writer.served_versions([OTHER]) == {"june"}
    transfer.merge(merged := Store(tmp_path / "merged.duckdb"), store)
    for each in (store, imported, merged):
        assert each.writer.served_versions([ONE]) == {"may"}
        assert each.writer.served_versions([ONE, OTHER]) == {"may", "june"}
        transfer.prune(each, model="old", older_than=None, dry_run=False)
        assert each.writer.served_versions([ONE, OTHER]) == {"june"}


def test_the_file_is_opened_only_after_it_changes(store, monkeypatch):
    store.writer.checkpoint()
    assert store.writer.served_versions([ONE]) == {"may"}
    monkeypatch.setattr(store.database, "open", None)
    store.writer.append(answer_line("new", (4, 4), {ONE: [0.5]}, "july"))
    assert store.writer.served_versions([ONE]) == {"may", "july"}


def test_an_import_may_lack_it(store):
    table = Entries([Answer(ONE, 9, 9, [0.5], "new", 0)]).answer_table().drop_columns("served")
    assert transfer.import_answers(store, table) == 1
    assert store.writer.served_versions([ONE]) == {"may"}


def store_with(path, served):
    (store := Store(path)).create()
    store.writer.append(answer_line("openai:m", (7, 7), {ONE: [0.5]}, served))
    return store


@pytest.mark.parametrize("in_tables", [False, True])
def test_no_transfer_mixes_two_versions(store, tmp_path, in_tables):
    transfer.export_parquet(other := store_with(tmp_path / "other.duckdb", "july"), tmp_path / "export")
    if in_tables:
        store.writer.checkpoint()
    for move, place in [
        (transfer.merge, other),
        (transfer.import_parquet, tmp_path / "export"),
        (transfer.export_parquet, tmp_path / "export"),
    ]:
        with pytest.raises(StoreError, match=r"would mix answers from '(july|may)' and '(july|may)'"):
            move(store, place)
    assert store.writer.served_versions([ONE]) == {"may"}
    assert transfer.import_parquet(Store(tmp_path / "new.duckdb"), tmp_path / "export").answers == 1


@pytest.mark.parametrize("served", ["may", "vendor/MAY:latest", None])
def test_the_same_version_or_an_unknown_one_is_merged(store, tmp_path, served):
    assert transfer.merge(store, store_with(tmp_path / "other.duckdb", served)).answers == 1


def test_the_name_asked_stands_for_its_snapshots_but_not_for_another_model(store, tmp_path):
    plain = store_with(tmp_path / "plain.duckdb", "m")
    with pytest.raises(StoreError, match="would mix answers"):
        transfer.merge(store, plain)
    (dated := Store(tmp_path / "dated.duckdb")).create()
    dated.writer.append(answer_line("openai:m", (8, 8), {ONE: [0.5]}, "m-2024-05-13"))
    assert transfer.merge(dated, plain).answers == 1
