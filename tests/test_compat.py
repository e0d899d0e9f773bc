"""Each reason in `compat.py`, checked against DuckDB alone. A failure means that a workaround may go."""

import gc
import itertools
import subprocess
import sys
import threading
import weakref

import duckdb
import pytest

from hunch_duckdb.compat import literal_path, lock_holder

ROWS = "create table x as select i, i::varchar as t, if(i < 5, null, 'h') as human from range(9000) r(i)"


def counting(con, during=lambda: None, **options):
    """Adds `f`, and gives the list of its batches' sizes."""
    sizes = []
    con.execute(ROWS)
    function = lambda texts: (sizes.append(len(texts)), during(), texts)[-1]  # noqa: E731
    con.create_function("f", function, ["varchar"], "varchar", type="arrow", **options)
    return sizes


def test_the_calling_connection_refuses_a_query_from_inside_a_function(con):
    counting(con, lambda: con.execute("select 1"))
    with pytest.raises(duckdb.InvalidInputException, match="ResourceInUse"):
        con.execute("select f(t) from x").fetchall()


def test_the_progress_bar_cannot_be_turned_off_in_a_notebook_without_widgets():
    notebook = """
import sys, types
shell = types.SimpleNamespace(config={"IPKernelApp": {}})
sys.modules["IPython"] = types.SimpleNamespace(get_ipython=lambda: shell)
sys.modules["ipywidgets"] = None
import duckdb
duckdb.connect().execute("set enable_progress_bar = false")
"""
    assert (
        "ipywidgets"
        in subprocess.run([sys.executable, "-c", notebook], capture_output=True, text=True).stderr
    )


def test_a_function_outlives_its_callable_and_cannot_be_replaced_from_elsewhere(con):
    def function(text):
        return text

    cursor, callable_ = con.cursor(), weakref.ref(function)
    cursor.create_function("f", function, ["varchar"], "varchar")
    with pytest.raises(duckdb.InvalidInputException):
        con.remove_function("f")
    del cursor, function
    gc.collect()
    assert callable_() is None
    assert con.sql("from duckdb_functions() where function_name = 'f'").fetchall()


def test_a_function_may_take_the_name_of_a_built_in(con):
    con.create_function("age", lambda text: text, ["varchar"], "varchar")
    assert con.sql("select age(timestamp '2000-01-02', timestamp '2000-01-01')").fetchall()[0][0].days == 1


@pytest.mark.parametrize(("side_effects", "rows"), [(False, 3), (True, 9000)])
def test_side_effects_make_a_limit_evaluate_every_row(con, side_effects, rows):
    sizes = counting(con, side_effects=side_effects)
    con.execute("select f(t) from x order by i limit 3").fetchall()
    assert sum(sizes) == rows


def test_a_rollback_removes_a_function_but_not_its_name(con):
    con.begin()
    counting(con)
    con.rollback()
    with pytest.raises(duckdb.NotImplementedException):
        counting(con)


def test_a_repeated_call_escapes_coalesce_unless_a_folded_constant_tells_the_calls_apart(con):
    sizes, sites = counting(con), itertools.count(100)
    con.execute("select coalesce(human, f(t) || 'a'), coalesce(human, f(t) || 'b') from x").fetchall()
    assert sum(sizes) == 9000
    sizes.clear()
    con.create_function("site", lambda: str(next(sites)), [], "varchar")
    con.execute("select coalesce(human, f(t || site())), coalesce(human, f(t || site())) from x").fetchall()
    assert (sum(sizes), next(sites)) == (10, 102)


def test_a_filtered_call_is_evaluated_twice(con):
    sizes = counting(con)
    con.execute("select g from (select f(t) as g from x) where g <> ''").fetchall()
    assert sum(sizes) == 18000


def test_a_cursor_can_count_the_queries_of_its_database(con):
    [(before,)] = con.cursor().execute("select current_query_id()").fetchall()
    con.execute("select 1").fetchall()
    assert con.cursor().execute("select current_query_id()").fetchall() == [(before + 2,)]


@pytest.mark.parametrize(
    "query", ["select f(t) from x limit 1", "create table y as select f(t) from x limit 1"]
)
def test_an_interrupt_lets_the_batch_finish_and_then_discards_its_result(con, query):
    finished = []
    counting(con, lambda: (con.interrupt(), finished.append(True)))
    with pytest.raises(duckdb.InterruptException):
        con.execute(query).fetchall()
    assert finished


def test_an_error_in_the_function_hides_the_interrupt(con):
    counting(con, lambda: con.interrupt() or 1 / 0)
    with pytest.raises(duckdb.InvalidInputException):
        con.execute("select f(t) from x limit 1").fetchall()


def test_a_function_is_called_on_threads_other_than_the_main_one(con):
    threads, both = set(), threading.Event()

    def note(texts):
        threads.add(threading.get_ident())
        both.set() if len(threads) > 1 else both.wait(0.05)
        return texts

    con.execute("set threads = 4; create table big as select i::varchar as t from range(500000) r(i)")
    con.create_function("f", note, ["varchar"], "varchar", type="arrow")
    con.execute("select count(f(t)) from big").fetchall()
    assert threads - {threading.main_thread().ident}


def test_a_path_is_a_glob_unless_it_is_escaped(con, tmp_path):
    for name in ("a[1].csv", "a1.csv"):
        (tmp_path / name).write_text(f"name\n{name}\n")
    assert con.read_csv(str(tmp_path / "a[1].csv"), header=True).fetchall() == [("a1.csv",)]
    assert con.read_csv(literal_path(tmp_path / "a[1].csv"), header=True).fetchall() == [("a[1].csv",)]


def test_a_locked_file_is_told_by_its_message(con, tmp_path):
    with duckdb.connect(tmp_path / "held.duckdb"), pytest.raises(duckdb.Error) as refused:
        con.execute(f"attach '{tmp_path / 'held.duckdb'}'")
    assert lock_holder(refused.value) == "another DuckDB connection in this process"
