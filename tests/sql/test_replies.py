"""Nothing that is not a sound answer is stored, and one bad row costs only that row."""

import asyncio
import logging
import threading

import duckdb
import pytest
from aiohttp import web

from hunch_duckdb import Budget, register
from tests.loopback import KEY, error
from tests.specs import TEAM, THREE, URGENT, judge_rows, rows, spec


def on_row(number, act):
    return lambda call, reply: act(reply) if call.text == f"row {number}." else None


def setting(question, **fields):
    return lambda reply: reply["answers"][question].update(fields)


@pytest.mark.parametrize(
    ("question", "spoil", "reason"),
    [
        ("urgent", setting("urgent", noul=float("nan")), "gives nan as a probability"),
        ("urgent", setting("urgent", noul=1.7), "gives 1.7"),
        ("urgent", setting("urgent", noul=-0.4), "gives -0.4"),
        ("urgent", setting("urgent", noul=None), "gives None"),
        ("urgent", setting("urgent", noul=True), "gives True"),
        ("urgent", setting("urgent", type="refusal"), "of type 'refusal'"),
        ("urgent", lambda reply: reply["answers"].update(urgent=None), "no answer to this question"),
        ("team", lambda reply: reply["answers"].__delitem__("team"), "no answer to this question"),
        ("team", setting("team", choice="legal"), "not offered"),
        ("team", setting("team", probabilities={"legal": 1}), "not offered"),
        ("team", setting("team", probabilities={}), "no probabilities"),
        ("team", setting("team", probabilities={"billing": 0.9, "tech": 0.9}), "add up to 1.8"),
        ("anger", setting("anger", probabilities={"1": 0.5, "3": 0.5}), "not offered"),
    ],
)
def test_a_bad_answer_is_named_and_asked_again_while_the_good_ones_are_kept(
    con, engine, question, spoil, reason
):
    register(con, spec(questions=THREE), max_cost=(budget := Budget(1)))
    engine.fault = on_row(1, spoil)
    with pytest.raises(duckdb.Error, match=f'the row "row 1." has no answer to {question}: .*{reason}'):
        judge_rows(con, 3)
    assert budget.spent == pytest.approx(engine.spent)
    engine.fault = None
    assert all(answer["label"] for row in judge_rows(con, 3) for answer in row.values())
    assert [(call.text, list(call.body["questions"])) for call in engine.calls[3:]] == [
        ("row 1.", [question])
    ]


def test_one_bad_row_among_many_is_all_that_a_rerun_asks(con, engine):
    register(con, spec())
    engine.fault = on_row(900, setting("urgent", noul=None))
    with pytest.raises(duckdb.Error, match=r"row 900\..*1,249 new answers saved"):
        judge_rows(con, 1250)
    engine.fault = None
    judge_rows(con, 1250)
    assert len(engine.calls) == 1251


def test_on_error_null_gives_a_null_label_with_its_reason_and_asks_again_next_time(con, engine, caplog):
    register(con, spec(questions={"urgent": URGENT | {"act": 0.9}}), on_error="null")
    engine.fault = on_row(1, lambda _: error(422, "cannot read this"))
    first, failed, last = (row["urgent"] for row in judge_rows(con, 3))
    assert failed == {
        "label": None,
        "p": None,
        "route": "review",
        "p_yes": None,
        "error": "HTTP 422: cannot read this",
    }
    assert (first["error"], last["error"]) == (None, None)
    assert "1 answers failed and are NULL: HTTP 422: cannot read this" in caplog.text
    engine.fault = None
    assert judge_rows(con, 3)[1]["urgent"]["label"]
    assert len(engine.calls) == 4


def test_a_failure_stands_for_the_whole_query(con, engine):
    register(con, spec(), on_error="null")
    engine.fault = lambda call, _: error(422) if call.number < 10 else None
    failed = con.sql(
        f"select g.urgent.error from (select t(body) g from {rows(10)}) where g.urgent.label is null"
    )
    assert failed.fetchall() == [("HTTP 422: injected",)] * 10
    assert len(engine.calls) == 10


def test_when_every_row_fails_the_default_stops_early(con, engine):
    register(con, spec())
    engine.fault = lambda *_: error(422)
    with pytest.raises(duckdb.Error, match="is not answering: HTTP 422"):
        judge_rows(con, 500)
    assert len(engine.calls) < 30


def test_many_bad_rows_stop_the_default_early(con, engine):
    register(con, spec())
    engine.fault = lambda call, _: error(422) if call.number % 2 else None
    with pytest.raises(duckdb.Error, match="more rows of its batch failed"):
        judge_rows(con, 500)
    assert len(engine.calls) < 100


@pytest.mark.parametrize(
    "broken",
    [
        lambda: error(500, headers={"retry-after": "0"}),
        lambda: error(400, "API key not valid", headers={"retry-after": "0"}),
        lambda: {"answers": {}, "error": "backend down"},
    ],
)
def test_a_service_that_dies_midway_gets_little_more_than_was_in_flight(con, engine, monkeypatch, broken):
    monkeypatch.setenv("HUNCH_CONCURRENCY", "40")
    register(con, spec(), on_error="null")
    engine.latency, engine.fault = 0.02, lambda call, _: broken() if call.number >= 200 else None
    with pytest.raises(duckdb.Error, match=r"EngineError.*200 new answers saved"):
        judge_rows(con, 1000)
    assert len(engine.calls) <= 200 + 40 + 20


def test_a_short_outage_is_waited_out(con, engine):
    register(con, spec())
    engine.fault = lambda call, _: (
        error(500, headers={"retry-after": "0"}) if 50 <= call.number < 63 else None
    )
    assert all(row["urgent"]["label"] for row in judge_rows(con, 200))


def test_a_row_that_moderation_forbids_fails_alone(con, engine):
    register(con, spec(), on_error="null")
    engine.fault = on_row(7, lambda _: error(403, "your input was flagged"))
    for _ in range(2):
        assert [n for n, row in enumerate(judge_rows(con, 20)) if row["urgent"]["error"]] == [7]


def test_a_failure_stands_beside_another_function_and_another_cursor(con, engine):
    def spoil_once(call, reply):
        if call.text == "row 7." and (name := next(iter(reply["answers"]))) in unspoiled:
            unspoiled.remove(name)
            reply["answers"][name] = None

    unspoiled, engine.fault = {"urgent", "team"}, spoil_once
    register(con, spec(), on_error="null")
    register(con, spec(judgment="u", questions={"team": TEAM}), on_error="null")
    assert con.sql(f"""
        select id, x.urgent.label, y.team.label from (select *, t(body) x, u(body) y from {rows(10)})
        where x.urgent.label is null and y.team.label is null
    """).fetchall() == [(7, None, None)]

    def keep_busy(cursor):
        while not done.is_set():
            cursor.sql("select 1").fetchall()

    unspoiled, done = {"urgent"}, threading.Event()
    (other := threading.Thread(target=keep_busy, args=[con.cursor()])).start()
    try:
        judged = f"(select *, t(body).urgent as x from {rows(10)})"
        failed = con.sql(f"select id, x.label from {judged} where x.label is null").fetchall()
    finally:
        done.set()
        other.join()
    assert (failed, len(engine.calls)) == ([(7, None)], 12)


def test_options_that_were_rounded_to_zero_excuse_no_excess(con, engine):
    register(con, spec(questions={"team": TEAM | {"criteria": {f"o{n}": None for n in range(200)}}}))
    engine.fault = lambda _, reply: reply["answers"]["team"].update(probabilities={"o1": 1, "o2": 1})
    with pytest.raises(duckdb.Error, match="add up to 2"):
        judge_rows(con, 1)


def test_a_reply_from_another_version_is_refused_but_counted(con, engine):
    register(con, spec(), max_cost=(budget := Budget(1)), on_error="null")
    engine.fault = lambda _, reply: reply.update(model="jev-1.16.0")
    with pytest.raises(duckdb.Error, match=r"'jev-1\.16\.0' answered.* 0 new answers saved"):
        judge_rows(con, 100)
    assert len(engine.calls) <= 8
    assert budget.spent == pytest.approx(engine.spent)


@pytest.mark.parametrize(
    "first_reply",
    [
        lambda: error(503, headers={"retry-after": "0"}),
        lambda: error(429, headers={"retry-after": "Wed, 21 Oct 2015 07:28:00 GMT"}),
        lambda: error(429, headers={"retry-after": "-5"}),
        lambda: error(429, headers={"retry-after": "nan"}),
        lambda: error(429, headers={"retry-after": "soon"}),
        lambda: error(429, headers={"retry-after": "Wed, 21 Oct"}),
        lambda: error(402, headers={"retry-after": "0"}),
        lambda: error(529, headers={"retry-after-ms": "5", "retry-after": "3600"}),
        lambda: web.Response(text="<html>Please sign in</html>", headers={"retry-after": "0"}),
        lambda: web.json_response({"error": {"message": "try later"}}, headers={"retry-after": "0"}),
    ],
)
def test_a_passing_fault_is_retried_and_never_stored(con, engine, first_reply):
    register(con, spec())
    engine.fault = lambda call, _: first_reply() if call.number == 0 else None
    assert con.sql("select t('p=0.8').urgent.p_yes").fetchall() == [(0.8,)]
    assert len(engine.calls) == 2


@pytest.mark.parametrize(
    ("response", "message"),
    [
        (lambda: error(401), "HTTP 401"),
        (lambda: error(403), "HTTP 403"),
        (lambda: error(402, {"error_type": "billing_error"}), "HTTP 402: billing_error"),
        (lambda: error(400, {"error_type": "api_usage_error", "message": "no such model"}), "no such model"),
        (lambda: error(500, headers={"retry-after": "0"}), "HTTP 500"),
        (lambda: error(429, headers={"retry-after": "3600"}), "Try again later"),
        (
            lambda: web.json_response({"error": {"details": [{"retryDelay": "3600s"}]}}, status=429),
            "Try again later",
        ),
        (lambda: error(307, headers={"location": "/elsewhere"}), "HTTP 307"),
    ],
)
def test_a_fault_of_the_service_stops_everything_early_whatever_on_error_says(con, engine, response, message):
    register(con, spec(), on_error="null")
    engine.fault = lambda *_: response()
    with pytest.raises(duckdb.Error, match=f"EngineError.*{message}"):
        judge_rows(con, 100)
    assert len(engine.calls) <= 20


@pytest.mark.parametrize("status", [429, 503])
@pytest.mark.parametrize(
    "wait",
    ["inf", "9" * 400, *(f"Fri, 31 Dec {year} 23:59:59 GMT" for year in (2999, 9999, 10000, 10**20))],
    ids=lambda wait: wait[:30],
)
def test_a_wait_that_is_far_too_long_stops_at_once(con, engine, status, wait):
    register(con, spec())
    engine.fault = lambda *_: error(status, headers={"retry-after": wait})
    with pytest.raises(duckdb.Error, match=r"EngineError.*asks for a wait of over 90 seconds"):
        judge_rows(con, 1)
    assert len(engine.calls) == 1


def test_running_out_of_credit_is_not_waited_out(con, engine):
    register(con, spec(model="openai:gpt-4o"))
    body = {"error": {"type": "insufficient_quota", "code": "credit_balance_exhausted", "message": "Top up"}}
    engine.fault = lambda *_: web.json_response(body, status=429)
    with pytest.raises(duckdb.Error, match="HTTP 429: Top up"):
        judge_rows(con, 1)
    assert len(engine.calls) == 1


def test_rows_that_always_break_the_server_fail_alone_even_when_only_they_are_left(con, engine):
    register(con, spec(), on_error="null")
    engine.fault = lambda call, _: error(500, headers={"retry-after": "0"}) if "7" in call.text else None
    for _ in range(2):
        assert [n for n, row in enumerate(judge_rows(con, 40)) if row["urgent"]["error"]] == [7, 17, 27, 37]


def test_a_service_that_refuses_for_ever_is_given_up_on(con, engine):
    register(con, spec())
    engine.fault = lambda *_: error(429, headers={"retry-after": "0"})
    with pytest.raises(duckdb.Error, match="Try again later"):
        judge_rows(con, 1)
    assert len(engine.calls) == 17


def test_an_oversized_reply_is_refused(con, engine):
    register(con, spec())
    engine.fault = lambda _, reply: reply.update(padding="x" * 8_000_000)
    with pytest.raises(duckdb.Error, match="the reply is over 8,000,000 bytes"):
        judge_rows(con, 1)


def test_an_answer_to_a_truncated_row_is_refused(con, engine):
    register(con, spec(model="systemone:laya"))
    engine.fault = lambda _, reply: reply["usage"].update(truncated=True)
    with pytest.raises(duckdb.Error, match=r"only part of the row.*`clip`"):
        judge_rows(con, 1)


def test_a_row_over_the_token_limit_is_named_before_anything_is_paid(con, engine):
    register(con, spec())
    with pytest.raises(duckdb.Error, match=r'the row "huge huge.*reads 32,000\. Shorten it with `clip`'):
        con.sql("select t(b) from (values ('fine'), (repeat('huge ', 50000))) v(b)").fetchall()
    with pytest.raises(duckdb.Error, match="reads 32,000"):
        con.sql("select t(repeat('注文はまだ', 27000))").fetchall()
    with pytest.raises(duckdb.Error, match="the most is 16,777,216"):
        con.sql("select t(repeat('x', 17000000))").fetchall()
    assert engine.calls == []


def test_no_key_or_row_text_reaches_the_store_a_log_or_a_message(
    con, engine, monkeypatch, store_path, caplog
):
    caplog.set_level(logging.DEBUG)
    secret_row = "select t('mail ann@example.com the Zanzibar password: hunter2-x9')"
    register(con, spec(redact=["secrets", "emails"], questions={"urgent": URGENT, "team": TEAM}))
    engine.fault = lambda _, reply: reply["answers"]["team"].update(
        probabilities={"billing": f"Bearer {KEY}"}
    )
    with pytest.raises(duckdb.Error) as bad_row:
        con.sql(secret_row).fetchall()
    monkeypatch.setenv("TYPESAFE_API_KEY", "plainwrongkey")
    with pytest.raises(duckdb.Error, match="HTTP 401") as bad_key:
        con.sql(secret_row).fetchall()
    shown = f"{bad_row.value} {bad_key.value} {caplog.text} {engine.calls[0].state}"
    stored = b"".join(file.read_bytes() for file in store_path.parent.rglob("*") if file.is_file())
    assert b"urgent" not in stored
    for secret in (KEY, "plainwrongkey", "ann@example.com", "hunter2"):
        assert secret not in shown
        assert secret.encode() not in stored
    assert b"Zanzibar" not in stored


def test_a_429_pauses_every_request(con, engine):
    async def refuse_the_first(call, _):
        if call.number == 0:
            return error(429, headers={"retry-after": "0.5"})
        await asyncio.sleep(0.1)
        return None

    register(con, spec())
    engine.fault = refuse_the_first
    judge_rows(con, 8)
    assert min(call.at for call in engine.calls[4:]) >= engine.calls[0].at + 0.5


def test_concurrency_grows_by_itself_up_to_a_ceiling_that_functions_share(con, engine, monkeypatch):
    monkeypatch.setenv("HUNCH_CONCURRENCY", "12")
    engine.latency = 0.05
    register(con, spec())
    register(con, spec(judgment="u", questions={"team": TEAM}))

    async def both():
        await asyncio.gather(*(asyncio.to_thread(judge_rows, con.cursor(), 100, 0, name) for name in "tu"))

    asyncio.run(both())
    assert 8 < engine.most_in_flight <= 12
