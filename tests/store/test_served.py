"""The version of the model that gave an answer stays with it."""

import pytest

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


@pytest.mark.parametrize("folded", [False, True])
def test_it_travels_with_the_answer_and_is_pruned_with_it(store, tmp_path, folded):
    if folded:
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
