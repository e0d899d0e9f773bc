"""The default engine. Quality is checked on the base model, and everything else on the small one."""

import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from hunch_duckdb import HunchError, register
from hunch_duckdb.engines.flan_t5 import FlanT5
from hunch_duckdb.pipeline import pacing
from hunch_duckdb.spec.models import DEFAULT_MODEL
from hunch_duckdb.spec.prompt import Prompt
from tests.distill.school import hunch
from tests.specs import ANGER, TEAM, URGENT, spec, write_spec

SMALL = "local:google/flan-t5-small"
COMPLAINT = Prompt("noul", "Is the writer complaining?")
UNHAPPY = "It broke after two days and nobody answers the phone. What a waste of money."
HAPPY = "It arrived early and works beautifully. I would buy it again."


@pytest.fixture(scope="module")
def base():
    return FlanT5.open(DEFAULT_MODEL, Path())


@pytest.fixture(scope="module")
def small():
    return FlanT5.open(SMALL, Path())


def ask(engine, prompt, *texts):
    return engine.answer(pa.table({"text": list(texts)}), [prompt])[0]


def linked(engine, folder):
    """A folder with the engine's downloaded files."""
    folder.mkdir()
    for file in engine.checkpoint._download():
        (folder / file.name).symlink_to(file.resolve())
    return folder


def test_it_answers_what_a_row_shows_without_naming(base):
    unhappy, happy = ask(base, COMPLAINT, UNHAPPY, HAPPY)[:, 0]
    assert unhappy > 0.5 > happy
    mood = Prompt("choice", "What is the sentiment?", {"negative": None, "positive": None})
    assert ask(base, mood, UNHAPPY, HAPPY).argmax(axis=1).tolist() == [0, 1]
    stars = Prompt("score", "How positive is this review?", ["negative", "neutral", "positive"])
    assert ask(base, stars, UNHAPPY, HAPPY).argmax(axis=1).tolist() == [0, 2]


def test_it_compares_one_column_with_another(base):
    first = ["Acme cordless drill, model DX-200, blue"] * 2
    pairs = pa.table({"first": first, "second": ["blue DX-200 cordless drill by Acme", "Oak dining table"]})
    [found] = base.answer(pairs, [Prompt("noul", "Do these two listings describe the same product?")])
    assert found[0, 0] > 0.5 > found[1, 0]
    chat = {
        "user_message": ["How do I reset my password?"] * 2,
        "bot_reply": ["Click Forgot password on the login page.", "Our kettles come in three colours."],
    }
    [found] = base.answer(pa.table(chat), [Prompt("noul", "Does the reply answer the question?")])
    assert found[0, 0] > found[1, 0] < 0.5


def test_columns_that_are_not_compared_are_read_as_one_text(base):
    tickets = pa.table(
        {
            "subject": ["Opening hours", "Broken kettle"],
            "body": ["When does the shop open on Sunday?", "Please refund my payment."],
        }
    )
    for asked in (
        "Is the customer asking for a refund?",
        "Based on the subject and body, does the customer ask for a refund?",
        "According to the email, does the customer want a refund?",
    ):
        [found] = base.answer(tickets, [Prompt("noul", asked)])
        assert found[1, 0] > 0.5 > found[0, 0]


def test_among_many_options_it_finds_the_right_one_or_the_catch_all(base):
    names = "billing delivery password returns sizing warranty coupons privacy stock jobs recycling other"
    prompt = Prompt("choice", "What is the message about?", dict.fromkeys(names.split()))
    found = ask(base, prompt, "I forgot my password.", "Who won the chess match in Oslo?")
    assert [prompt.labels[each] for each in found.argmax(axis=1)] == ["password", "other"]
    assert np.allclose(found.sum(axis=1), 1)


def test_it_is_unsure_where_it_cannot_know(base):
    foreign = [
        "Barangnya rusak setelah dua hari, saya sangat kecewa.",
        "二日で壊れました。最悪です。",
        "Este producto es horrible y no funciona.",
        "Das Paket ist nie angekommen, eine Frechheit.",
    ]
    assert np.abs(ask(base, COMPLAINT, *foreign) - 0.5).max() <= 0.15
    assert np.abs(ask(base, Prompt("noul", "Is the writer not happy?"), UNHAPPY, HAPPY) - 0.5).max() <= 0.15


@pytest.mark.parametrize(
    ("asked", "sure"),
    [
        ("Which is NOT mentioned?", False),
        ("Which topics are missing?", False),
        ("Which is mentioned? Do not guess.", True),
    ],
)
def test_a_multi_is_unsure_when_its_question_negates(con, asked, sure):
    question = {
        "type": "multi",
        "instructions": asked,
        "criteria": {"refund": None, "parcel": None},
    }
    register(con, spec(model=DEFAULT_MODEL, questions={"absent": question}))
    [(found,)] = con.sql("select to_json(t('Please refund my payment.'))").fetchall()
    assert (max(map(float, re.findall(r'"p":([\d.]+)', found))) > 0.65) == sure


def test_a_row_with_no_letters_is_not_a_yes(small):
    assert ask(small, COMPLAINT, "", "   ", "???", "12345").tolist() == [[0.49]] * 4


def test_the_end_of_a_long_text_is_read(base):
    filler = "The meeting covered the garden, the car park and the spring calendar. " * 40
    prompt = Prompt("noul", "Does the writer ask for a refund?")
    without, asked = ask(base, prompt, filler, filler + "Please refund my payment in full.")[:, 0]
    assert asked > 0.5 > without


def test_an_answer_does_not_depend_on_its_batch(small):
    texts = [UNHAPPY, "one two", "six ten", "a </s> b", HAPPY * 30, ""]
    prompts = [
        COMPLAINT,
        Prompt("choice", "Which?", {"a": "goods", "b": None}),
        Prompt("score", "How?", ["x", "y"]),
    ]
    together = small.answer(pa.table({"text": texts}), prompts)
    for row, text in enumerate(texts):
        alone = small.answer(pa.table({"text": [text]}), prompts)
        assert [each[0].tolist() for each in alone] == [each[row].tolist() for each in together]


def test_every_kind_of_question_runs_through_sql_and_is_stored(con, monkeypatch):
    questions = {
        "urgent": URGENT
        | {"instructions": {"question": "Is `body` urgent?", "policy": {"urgent": ["outages"]}}},
        "team": TEAM | {"none": "Nothing fits"},
        "anger": ANGER,
        "tags": {
            "type": "multi",
            "instructions": "What is mentioned?",
            "criteria": {"money": None, "bug": None},
        },
    }
    asked = spec(model=SMALL, state=["subject", "body"], questions=questions)
    query = "select t('Help', 'The site is down.'), t(null, 'Thanks!')"
    register(con, asked)
    first = con.sql(query).fetchall()
    assert all(0 < each[name]["p"] < 1 for each in first[0] for name in ("urgent", "team", "anger"))
    monkeypatch.setattr(FlanT5, "answer", None)
    register(con, asked)
    assert con.sql(query).fetchall() == first


def test_long_work_is_announced_once(con, caplog, monkeypatch):
    monkeypatch.setattr(pacing, "_LONG_SECONDS", 0)
    register(con, spec(model="local:minilm", questions={"urgent": URGENT}))
    con.sql("select count(t('row ' || n)) from range(600) r(n)").fetchall()
    [said] = [message for message in caplog.messages if "hunch distill" in message]
    assert "for the next 600 new rows" in said


def test_a_folder_is_converted_once_despite_a_kill_and_a_race(small, tmp_path):
    linked(small, tmp_path / "tuned")
    script = (
        "import pathlib, pyarrow; from hunch_duckdb.engines.flan_t5 import FlanT5, Prompt\n"
        "engine = FlanT5.open('local:tuned', pathlib.Path())\n"
        "prompt = Prompt('score', 'How good?', ['bad', 'good'])\n"
        "print(engine.answer(pyarrow.table({'text': ['Fine.']}), [prompt])[0].tolist())"
    )

    def start():
        environment = os.environ | {"HF_ASSETS_CACHE": str(tmp_path / "assets")}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path, env=environment, **pipes)

    killed = start()
    while not list(tmp_path.rglob("*.draft")) and killed.poll() is None:
        time.sleep(0.01)
    killed.kill()
    killed.communicate()
    printed, logged = zip(*(each.communicate() for each in [start(), start()]), strict=True)
    expected = ask(small, Prompt("score", "How good?", ["bad", "good"]), "Fine.").tolist()
    assert np.allclose([json.loads(each) for each in printed], [expected, expected])
    assert "".join(logged).count("Preparing") == 1


def test_a_folder_of_another_model_is_refused(small, tmp_path):
    config = linked(small, tmp_path / "other") / "config.json"
    config.unlink()
    config.write_text('{"model_type": "bert"}')
    with pytest.raises(HunchError, match="is not a Flan-T5 model"):
        ask(FlanT5.open("local:other", tmp_path), COMPLAINT, HAPPY)


@pytest.mark.parametrize(
    ("changes", "code", "message"),
    [
        ({"model": "local:MoritzLaurer/deberta-v3-base-zeroshot-v2.0"}, 2, "only assists"),
        ({"questions": {"q": ANGER | {"criteria": ["1", "2", "3"]}}}, 0, "each level in words"),
        ({"model": "local:someone/flan-t5-tuned"}, 2, "OWNER/NAME@COMMIT"),
        ({"model": SMALL, "questions": {"q": URGENT | {"instructions": "Is it? " * 600}}}, 2, "reads 4,000"),
        ({"questions": {"q": TEAM | {"criteria": {"billing": None, "Other": None}}}}, 0, "with `none:`"),
    ],
)
def test_lint_says_what_to_change(tmp_path, changes, code, message):
    assert message in " ".join(hunch("lint", write_spec(tmp_path, **changes), code=code).split())
