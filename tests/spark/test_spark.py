"""One file, so that however the suite is split, its tests share one cluster."""

import asyncio
import os
import shutil
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from unittest.mock import patch

import duckdb
import psutil
import pyarrow as pa
import pytest
from pyspark import SparkContext
from pyspark.errors import PythonException
from pyspark.sql import functions
from pyspark.sql.pandas.types import from_arrow_schema

from hunch_duckdb import Budget, HunchError, load, register
from hunch_duckdb.errors import BudgetError, EngineError, RowError, SourceError, StoreError
from hunch_duckdb.spark import judge_frame
from hunch_duckdb.spark.waves import FIRST_ROWS
from hunch_duckdb.store.store import Store
from hunch_duckdb.store.transfer import export_parquet, import_parquet
from tests.distill import school
from tests.loopback import DOLLARS_PER_TOKEN, KEY, MODEL, Loopback, error
from tests.programs import needs
from tests.spark.cluster import local_cluster
from tests.specs import ANGER, TEAM, THREE, spec, write_spec

ONE_REQUEST = 300 * DOLLARS_PER_TOKEN
QUICK_START = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Xms512m -Xverify:none"
SETTINGS = {
    # Any task that outlasts its fellows gets a second copy.
    "spark.speculation": "true",
    "spark.speculation.quantile": "0.5",
    "spark.speculation.multiplier": "3",
    "spark.speculation.minTaskRuntime": "1s",
    # These jobs end before compiling for speed pays off.
    "spark.driver.extraJavaOptions": QUICK_START,
    "spark.executor.extraJavaOptions": QUICK_START,
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.codegen.factoryMode": "NO_CODEGEN",
    "spark.python.daemon.module": "tests.spark.warm_daemon",
    "spark.locality.wait": "0",
    "spark.sql.session.timeZone": "Asia/Kolkata",
}


@pytest.fixture(scope="module")
def server():
    with Loopback() as server:
        yield server


@pytest.fixture(scope="module")
def spark(server, tmp_path_factory):
    """Only the executors have the key."""
    needs("java", f"{os.environ.get('JAVA_HOME')}/bin/java")
    theirs = ("HUNCH_", "TYPESAFE_", "OPENAI_", "DEEPSEEK_", "OPENROUTER_")
    clean = {name: value for name, value in os.environ.items() if not name.startswith(theirs)}
    engine = {"TYPESAFE_BASE_URL": server.url, "TYPESAFE_API_KEY": KEY, "HUNCH_SYSTEMONE_URL": server.url}
    with ExitStack() as stack:
        with patch.dict(os.environ, clean | engine, clear=True):
            session = stack.enter_context(local_cluster(2, tmp_path_factory.mktemp("spark"), SETTINGS))
        yield session


@pytest.fixture(autouse=True)
def engine(server, monkeypatch, isolated):
    monkeypatch.setenv("TYPESAFE_BASE_URL", server.url)
    monkeypatch.setenv("HUNCH_SYSTEMONE_URL", server.url)
    server.calls.clear()
    server.fault, server.limit, server.latency, server.most_in_flight = None, None, 0.0, 0
    return server


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "shared [answers]"


def frame(spark, count, distinct=None):
    return spark.range(count).selectExpr("id", f"'row ' || (id % {distinct or count}) || '.' as body")


def results(judged):
    return judged.toArrow().sort_by("id").column(judged.columns[-1]).to_pylist()


def in_duckdb(con, project, table, **options):
    name = register(con, project, **options)
    con.register("given", table)
    arguments = ", ".join(f'"{column}"' for column in load(project).project.columns)
    return (
        con.sql(f"select {name}({arguments}) from given order by id").to_arrow_table().column(0).to_pylist()
    )


def ledger(folder, totals="sum(requests), sum(dollars), sum(unconfirmed)"):
    files = [str(file).replace("[", "[[]") for file in folder.glob("ledger-v1/**/*.parquet")]
    return duckdb.execute(f"select {totals} from read_parquet(?)", [files]).fetchall()[0]


def kill_the_executor_that_is_asking():
    """It is the one with a journal open."""
    for process in psutil.Process(SparkContext._gateway.proc.pid).children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if any(file.path.endswith(".jsonl") for file in process.open_files()):
                executor = next(parent for parent in process.parents() if parent.name() == "java")
                executor.kill()
                return executor
    raise AssertionError("no executor is asking")


def test_each_distinct_row_is_asked_once_and_gets_the_answer_that_duckdb_gives(
    spark, engine, folder, con, monkeypatch
):
    rows, three = frame(spark, 3000, 1000), spec(questions=THREE)
    judged = judge_frame(rows, three, store=folder)
    assert len(engine.calls) == len({call.text for call in engine.calls}) == 1000
    assert judged.columns == ["id", "body", "t"]
    found = results(judged)
    assert judged.where("t.urgent.label = 'yes'").count() == sum(g["urgent"]["label"] == "yes" for g in found)
    assert results(judge_frame(rows, three, store=folder, max_cost=0)) == found
    assert len(engine.calls) == 1000
    assert ledger(folder) == (1000, pytest.approx(engine.spent), 0)
    files = [file for file in folder.rglob("*") if file.is_file()]
    assert not any(secret in file.read_bytes() for file in files for secret in (KEY.encode(), b"row 1"))

    monkeypatch.setenv("TYPESAFE_API_KEY", KEY)
    assert in_duckdb(con, three, rows.toArrow()) == found
    assert len(engine.calls) == 2000


def test_answers_move_both_ways_and_typed_columns_have_duckdbs_keys(
    spark, engine, folder, con, store_path, monkeypatch
):
    monkeypatch.setenv("TYPESAFE_API_KEY", KEY)
    at = datetime(2024, 2, 29, 1, 2, 3, 450000)
    values = {
        "text": "é\r\n'",
        "big": 1e20,
        "money": Decimal("1.50"),
        "flag": True,
        "day": date(2024, 2, 29),
        "clock": at,
        "instant": at.replace(tzinfo=UTC),
        "list": ["a b", None, "c,d"],
        "record": {"x": 1.0},
        "bytes": b"\x00a",
    }
    table = pa.Table.from_pylist([{"id": n, **values} for n in range(5)] + [{"id": 5}])
    table = table.append_column("small", pa.array([0.1] * 6, pa.float32()))
    table = table.append_column("pairs", pa.array([[("k", 1)]] * 6, pa.map_(pa.string(), pa.int32())))
    typed = spec(state=table.column_names)
    con.execute("set TimeZone = 'Asia/Kolkata'").fetchall()
    in_duckdb(con, typed, table.slice(0, 3))
    export_parquet(Store(store_path), folder)

    rows = spark.createDataFrame(table, from_arrow_schema(table.schema, prefer_timestamp_ntz=True))
    found = results(judge_frame(rows, typed, store=folder))
    assert len(engine.calls) == 6
    import_parquet(Store(store_path), folder)
    assert in_duckdb(con, typed, table) == found
    assert len(engine.calls) == 6
    spend = Store(store_path).ledger().to_pylist()
    assert [entry["requests"] for entry in spend] == [3, 3]
    assert spend[1]["started_at"] - spend[0]["started_at"] < timedelta(hours=1)


def test_a_project_is_decided_as_in_duckdb_with_the_same_requests(
    spark, engine, folder, con, tmp_path, monkeypatch
):
    project = tmp_path / "tree"
    unsure = TEAM | {"act": 0.8, "escalate": {"model": "systemone:big"}}
    write_spec(project, judgment="top", redact=["emails"], questions={"team": unsure})
    for team in ("billing", "tech"):
        write_spec(
            project,
            judgment=team,
            source="ref(top)",
            state=["body", "team"],
            redact=["emails"],
            where=f"team == '{team}' and size > 3",
            chain=True,
            questions={"anger": ANGER | {"act": 0.5}},
        )
    (project / "all.yml").write_text("judgment: merged\nunion: [billing, tech]\nquestion: anger\n")
    rows = [{"id": n, "body": f"row {n % 40} from a{n}@example.com", "size": n % 7} for n in range(80)]
    table = pa.Table.from_pylist([*rows, {"id": 80, "size": 9}, {"id": 81}])
    engine.fault = lambda call, _: error(422, f"refused {call.text}") if "row 7 " in call.text else None

    judged = judge_frame(spark.createDataFrame(table), project, store=folder, on_error="null")
    found, sent = results(judged), [call.body for call in engine.calls]
    assert {body["model"] for body in sent} == {MODEL, "big"}
    assert "@example.com" not in str(sent)
    assert found[7]["top"]["team"]["error"] == "HTTP 422: refused [row text]]"
    assert {g["merged"]["_branch"] for g in found[:80] if g["merged"]} == {"billing", "tech"}
    assert found[81] is None

    engine.calls.clear()
    monkeypatch.setenv("TYPESAFE_API_KEY", KEY)
    assert in_duckdb(con, project, table, on_error="null") == found
    assert sorted(str(call.body) for call in engine.calls) == sorted(map(str, sent))


def test_a_failed_row_is_named_and_the_others_are_kept(spark, engine, folder, con, store_path):
    engine.fault = lambda call, _: error(422, "refused") if call.text == "row 7." else None
    with pytest.raises(
        RowError, match=r'the row "row 7\." has no answer to urgent: HTTP 422.*29 new answers'
    ):
        judge_frame(frame(spark, 30), spec(), store=folder)
    assert import_parquet(Store(store_path), folder).answers == 29


def test_an_outage_stops_the_job_without_a_retry_by_spark_or_the_key_in_its_message(spark, engine, folder):
    engine.fault = lambda *_: error(401, f"invalid key {KEY}")
    with pytest.raises(EngineError, match=r"invalid key \[key\]"):
        judge_frame(frame(spark, 1000), spec(model="jev-1.14"), store=folder)
    assert len(engine.calls) <= FIRST_ROWS
    assert ledger(folder)[1:] == (pytest.approx(0, abs=1e-12), 0)


def test_the_cap_is_a_total_over_executors_and_a_slow_task_gets_no_second_copy(
    spark, engine, folder, monkeypatch
):
    monkeypatch.setenv("HUNCH_CONCURRENCY", "512")
    engine.fault = lambda *_: asyncio.sleep(3) if len(engine.calls) == FIRST_ROWS + 1 else None
    budget = Budget(1200 * ONE_REQUEST)
    with pytest.raises(BudgetError, match=r"max_cost \S+ is reached.*running again asks only for the rest"):
        judge_frame(frame(spark, 3000), spec(), store=folder, max_cost=budget)
    assert ledger(folder, "arg_min(requests, started_at), max(requests)") == (FIRST_ROWS, 4 * FIRST_ROWS)
    assert 0.99 * budget.cap < engine.spent <= budget.cap
    assert budget.spent == pytest.approx(engine.spent) == ledger(folder)[1]
    assert len(engine.calls) == len({call.text for call in engine.calls})


def test_two_jobs_share_a_budget_on_a_server_that_bills_more_than_expected(spark, engine, folder):
    def job(question):
        with pytest.raises(BudgetError, match="is reached"):
            judge_frame(frame(spark, 600), spec(questions={"q": question}), store=folder, max_cost=budget)

    engine.latency, engine.fault = 0.02, lambda _, reply: reply["usage"].update(input_tokens=3000)
    budget = Budget(300 * 3000 * DOLLARS_PER_TOKEN)
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(job, [TEAM, ANGER]))
    assert 295 <= len(engine.calls) <= 300
    assert budget.spent == pytest.approx(len(engine.calls) * 3000 * DOLLARS_PER_TOKEN) == ledger(folder)[1]


def test_a_job_has_the_default_cap_until_inf_lifts_it(spark, engine, folder):
    engine.fault = lambda _, reply: reply["usage"].update(cost=0.3)
    for model in (MODEL, "systemone:unpriced"):
        engine.calls.clear()
        with pytest.raises(BudgetError, match=r"default cap of \$5\.00"):
            judge_frame(frame(spark, 30), spec(model=model), store=folder)
        assert 3 < 0.3 * len(engine.calls) <= 5
    judge_frame(frame(spark, 30), spec(model=model), store=folder, max_cost=float("inf"))
    assert len(engine.calls) == 30


def test_another_version_of_the_model_stops_this_job_and_the_next(
    spark, engine, folder, store_path, monkeypatch
):
    monkeypatch.setenv("HUNCH_CONCURRENCY", "8")  # Requests that are in flight at the change still count.
    engine.fault = lambda _, reply: reply.update(model=f"jev-1.14.{int(len(engine.calls) > FIRST_ROWS)}")
    for _ in range(2):
        with pytest.raises(EngineError, match=r"now answered by 'jev-1\.14\.1'.*came from 'jev-1\.14\.0'"):
            judge_frame(frame(spark, 400), spec(model="jev-1.14"), store=folder)
    assert len(engine.calls) < FIRST_ROWS + 50
    assert import_parquet(Store(store_path), folder).answers == FIRST_ROWS


def test_the_drivers_concurrency_and_a_pause_hold_for_the_whole_job(spark, engine, folder, monkeypatch):
    monkeypatch.setenv("HUNCH_CONCURRENCY", "3")
    engine.latency, tenth = 0.05, engine.received + 9
    engine.fault = lambda call, _: error(429, "slow", {"retry-after": "1"}) if call.number == tenth else None
    judge_frame(frame(spark, 20), spec(), store=folder)
    assert engine.most_in_flight == 3
    assert len(engine.calls) == 21
    assert engine.calls[-1].at > engine.calls[9].at + 1


def test_a_local_engine_answers_on_the_executors_and_is_stored(spark, folder, con, store_path):
    local, rows = spec(model="local:minilm", questions=THREE), frame(spark, 40, 20)
    found = results(judge_frame(rows, local, store=folder))
    assert in_duckdb(con, local, rows.toArrow()) == found
    assert import_parquet(Store(store_path.with_name("other.duckdb")), folder).answers == 60


def test_a_student_travels_with_the_job(spark, engine, folder, con, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TYPESAFE_API_KEY", KEY)
    student = school.distilled(school.saved(school.messages(90)))
    table = pa.Table.from_pylist(school.messages(30, seed=1))
    judged = judge_frame(spark.createDataFrame(table), student, store=folder)
    expected = in_duckdb(con, student, table)
    shutil.rmtree(student.parent)
    assert results(judged) == expected


def test_evaluating_never_asks_about_a_row_that_appeared_since(spark, engine, folder, tmp_path):
    text = tmp_path / "text"
    text.write_text("before")
    read = functions.udf(lambda: Path(text).read_text(), useArrow=False)
    judged = judge_frame(spark.range(1, numPartitions=1).withColumn("body", read()), spec(), store=folder)
    text.write_text("after")
    with pytest.raises(PythonException, match="was not in the DataFrame when judge_frame ran"):
        judged.collect()
    assert [call.text for call in engine.calls] == ["before"]


def test_mistakes_are_refused_before_anything_is_asked(spark, engine, folder, tmp_path, monkeypatch):
    rows = frame(spark, 3)
    with pytest.raises(SourceError, match=r"no column 'bodi'\. Did you mean 'body'"):
        judge_frame(rows, spec(state="bodi"), store=folder)
    with pytest.raises(SourceError, match="already has a column 'id'"):
        judge_frame(rows, spec(judgment="id"), store=folder)
    with pytest.raises(HunchError, match="foreachBatch"):
        judge_frame(spark.readStream.format("rate").load(), spec(), store=folder)
    with pytest.raises(BudgetError, match="price of systemone:m is unknown"):
        judge_frame(rows, spec(model="systemone:m"), store=folder, max_cost=1)
    (tmp_path / "file").touch()
    with pytest.raises(StoreError, match="cannot write"):
        judge_frame(rows, spec(), store=tmp_path / "file")
    monkeypatch.setenv("HUNCH_TYPESAFE_PRICE", "5")
    with pytest.raises(EngineError, match=r"PRICE 5 on the driver, but .*PRICE unset on an executor"):
        judge_frame(rows, spec(), store=folder)
    assert engine.calls == []


def test_a_killed_executor_costs_only_its_wave_and_its_spend_counts_against_the_cap(spark, engine, folder):
    killed = []

    def kill_in_the_second_wave(*_):
        if len(engine.calls) > FIRST_ROWS + 60 and not killed:
            killed.append(kill_the_executor_that_is_asking())

    # Enough for every row once, but not for the lost wave's worst case as well.
    engine.fault, budget = kill_in_the_second_wave, Budget(420 * ONE_REQUEST)
    with pytest.raises(BudgetError):
        judge_frame(frame(spark, 400), spec(), store=folder, max_cost=budget)
    assert killed
    assert engine.spent <= ledger(folder)[1] == pytest.approx(budget.spent)
    assert budget.spent <= budget.cap + 1e-12

    killed.clear()
    first_wave = {call.text for call in engine.calls[:FIRST_ROWS]}
    engine.calls.clear()
    found = results(judge_frame(frame(spark, 800), spec(), store=folder))
    asked = Counter(call.text for call in engine.calls)
    assert killed
    assert all(g["urgent"]["label"] for g in found)
    assert asked.keys() == {f"row {n}." for n in range(800)} - first_wave
    assert {asked[call.text] for call in engine.calls[:FIRST_ROWS]} == {1}
    assert max(asked.values()) == 2


def test_bytes_that_are_not_text_are_replaced(spark, engine, tmp_path):
    rows = spark.sql("select cast(x'41ff42' as string) as body")
    assert judge_frame(rows, spec(), store=tmp_path / "shared").first().t.urgent.label
    assert [call.state for call in engine.calls] == ["A\ufffdB"]
