import duckdb
import pytest

from hunch_duckdb.store import transfer
from hunch_duckdb.store.store import Store


@pytest.mark.parametrize("megabytes", [transfer._MEGABYTES, 1])
def test_the_earliest_answer_is_added_once_even_if_the_memory_limit_is_too_low(
    megabytes, store_path, monkeypatch
):
    monkeypatch.setattr(transfer, "_MEGABYTES", megabytes)
    answers = duckdb.sql("""
        select
            md5((i % 2)::varchar) as question, i % 30000 // 2 as state_high, 0 as state_low,
            if(i < 30000, 0.75, 0.25) as p_yes, null::double[] as probabilities, 'jev-1.14.0' as model,
            timestamp '2026-01-01' - to_seconds(i) as asked_at
        from range(60000) r(i)
    """).to_arrow_table()
    store = Store(store_path)
    assert [transfer.import_answers(store, answers) for _ in range(2)] == [30000, 0]
    with store.database.open() as connection:
        assert connection.sql("select p_yes, count(*) from store.answers group by 1").fetchall() == [
            (0.25, 30000)
        ]
