import io
import json
import shutil
import subprocess
import sys
from hashlib import sha256
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hunch_duckdb import HunchError, judge, load, register
from hunch_duckdb.distill.features import Features
from hunch_duckdb.distill.fitting import Linear
from hunch_duckdb.engines.student import Student
from hunch_duckdb.engines.student.folder import Head, Manifest, wording_of
from hunch_duckdb.engines.student.linear import LinearModel, probabilities
from hunch_duckdb.engines.student.ngrams import ngrams
from hunch_duckdb.spec.prompt import Prompt
from tests.distill.school import GRADED_TEAM, answers, distilled, hunch, labels, messages, saved
from tests.specs import ANGER, TEAM, URGENT, spec, write_spec

FOLDER = Path("students/t")
AWKWARD = ["", " \n ", "\0", "😀", "退款", "x" * 5000, "refund " * 3000, "\u0301", "A\u2028b"]


def engine_of(path):
    pipeline = load(path)
    return pipeline.engine(pipeline.project.last), pipeline.project.last.questions["team"].prompt


@pytest.mark.parametrize("student", ["fast", "accurate"])
def test_a_student_answers_new_rows_alike_in_any_batch(con, student):
    hunch("distill", saved(messages(90)), "--student", student)
    fresh = messages(30, seed=1)
    texts = [row["body"] for row in fresh]
    assert labels(con, FOLDER / "t.yml", texts) == [row["gold_team"] for row in fresh]
    assert judge(FOLDER / "t.yml", body=texts[0])["team"]["p"] > 0.8
    assert judge(FOLDER / "t.yml", body=texts[0])["team"]["cached"] == (student == "accurate")
    engine, prompt = engine_of(FOLDER / "t.yml")
    assert engine.stored == (student == "accurate")
    texts += [text[:700] for text in AWKWARD]
    [together] = engine.answer(pa.table({"body": texts}), [prompt])
    alone = [engine.answer(pa.table({"body": [text]}), [prompt])[0][0] for text in texts]
    assert np.array_equal(together, alone)
    assert together.sum(axis=1) == pytest.approx(1)


@settings(max_examples=12)
@given(st.lists(st.text(max_size=30) | st.sampled_from(AWKWARD), min_size=1, max_size=8))
def test_the_engine_scores_any_text_as_training_did(texts):
    states = pa.table({"a": texts * 2 + ["only once"], "b": [*texts[::-1], *texts, "here"]})
    features = Features(states, None)
    weights = np.random.default_rng(0).normal(size=(features.matrices[0].shape[1], 2))
    prompt = Prompt("noul", "?")
    heads = [Head(name="q", wording=wording_of(prompt), outputs=2)]
    manifest = Manifest(
        student="fast", teacher="none", encoder=None, state=("a", "b"), preparation="", questions=heads
    )
    arrays = features.arrays([Linear(weights, np.zeros(2), np.ones(2))])
    [found] = Student("", LinearModel(manifest, arrays)).answer(states, [prompt])
    assert found == pytest.approx(probabilities(features.matrices[0] @ weights)[:, :1], abs=0.02)


def test_ngram_hashes_are_pinned_because_saved_students_rely_on_them():
    [found] = ngrams(pa.array(["\uff28i, 你"]))
    assert (found.word_buckets.tolist(), found.pairs.items.tolist(), int(found.spellings.items.sum())) == (
        [1015350, 374168, 555032],
        [697117, 875869, 884330],
        6249873,
    )


@pytest.mark.parametrize("student", ["fast", "accurate"])
def test_every_question_type_is_learned_from_several_columns(con, student):
    tones = ["kindly", "annoyed", "furious"]
    rows = [
        row
        | {
            "subject": f"{tones[n // 3 % 3]} {'asap' if n % 2 else 'whenever'}",
            "gold_urgent": n % 2,
            "gold_anger": n // 3 % 3,
            "gold_tags": "|".join(["money"] * (n % 3 == 0) + ["rush"] * (n % 2)) or "-",
        }
        for n, row in enumerate(messages(120))
    ]
    tags = {"type": "multi", "instructions": "Which apply?", "criteria": {"money": None, "rush": None}}
    asked = {"team": TEAM, "urgent": URGENT, "anger": ANGER, "tags": tags}
    questions = {name: question | {"gold": f"gold_{name}"} for name, question in asked.items()}
    register(
        con, distilled(saved(rows, state=["subject", "body"], questions=questions), "--student", student)
    )
    [(first, second)] = con.sql(
        "select t('furious asap', 'my refund'), t('kindly whenever', 'a crash')"
    ).fetchall()
    assert [each["label"] for each in first.values()] == ["billing", "yes", "2:Furious", "yes", "yes"]
    assert [each["label"] for each in second.values()] == ["tech", "no", "0:Calm", "no", "no"]
    assert first["anger"]["score"] > 1.5


def test_other_scripts_and_the_end_of_a_long_text_are_read(con):
    phrases = {
        "billing": ["我想申请退款", "верните деньги", "ขอเงินคืน"],
        "tech": ["应用程序崩溃了", "приложение сломалось", "แอปค้าง"],
        "sales": ["请给我报价", "хочу скидку", "ขอใบเสนอราคา"],
    }
    rows = [
        row | {"body": f"{phrases[row['gold_team']][n // 3 % 3]}{n}"} for n, row in enumerate(messages(90))
    ]
    unseen = ["退款在哪里", "Приложения сломались", "ต้องการใบเสนอราคาด่วน", "so " * 400_000 + "崩溃了"]
    assert labels(con, distilled(saved(rows)), unseen) == ["billing", "tech", "sales", "tech"]


def test_a_fast_student_needs_no_encoder_no_training_library_and_no_store(store_path, monkeypatch, tmp_path):
    path = distilled(saved(messages(60)))
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "empty"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    script = f"""
import sys
sys.modules.update(dict.fromkeys(["sklearn", "scipy", "onnxruntime"]))
from hunch_duckdb.cli import main
main(["lint", "{path.as_posix()}"], standalone_mode=False)
assert "numpy" not in sys.modules
main(["run", "{path.as_posix()}", "--output", "out.csv"], standalone_mode=False)
main(["distill", "t.yml"])
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "install the `distill` extra" in result.stderr
    assert len(Path("out.csv").read_text().splitlines()) == 61
    assert not store_path.exists()


def test_the_folder_is_repeatable_and_holds_numbers_and_no_row_text():
    rows = messages(60)
    rows[0]["body"] += " zxqvjwk"
    distilled(path := saved(rows), "--holdout", 0)
    distilled(path, "--holdout", 0, "--output", "students/again")
    for file in FOLDER.iterdir():
        assert file.read_bytes() == Path("students/again", file.name).read_bytes()
        assert b"invoice" not in file.read_bytes()
    with np.load(FOLDER / "arrays.npz", allow_pickle=False) as arrays:
        assert all(array.dtype.kind in "iuf" for array in arrays.values())
        assert len(arrays["learned_0"]) == 60
        [found] = ngrams(pa.array(["invoice zxqvjwk"]))
        assert np.isin(found.word_buckets, arrays["words_0_buckets"]).tolist() == [True, False]


def test_the_key_follows_the_content_and_not_the_place(con):
    def identity(folder):
        return engine_of(spec(model=f"distilled:{folder}", questions={"team": TEAM}))[0].identity

    hunch("distill", saved(messages(45)))
    shutil.copytree(FOLDER, "copy")
    assert identity(FOLDER) == identity("copy")
    assert labels(con, FOLDER / "t.yml", ["my refund"]) == ["billing"]
    swapped = {"billing": "tech", "tech": "billing", "sales": "sales"}
    hunch("distill", saved([row | {"gold_team": swapped[row["gold_team"]]} for row in messages(45)]))
    assert identity(FOLDER) != identity("copy")
    assert labels(con, FOLDER / "t.yml", ["my refund"]) == ["tech"]


def test_a_changed_question_or_state_is_refused_until_it_is_distilled_again(con):
    distilled(saved(messages(150)))
    base = {"model": "distilled:students/t", "source": "rows.csv", "questions": {"team": GRADED_TEAM}}
    reworded = {"questions": {"team": GRADED_TEAM | {"instructions": "Whose is it?"}}}
    reordered = {"team": TEAM | {"criteria": dict(reversed(TEAM["criteria"].items()))}}
    behind = {"team": TEAM | {"act": 0.9, "escalate": {"model": "distilled:gone"}}}
    for changes, expected in [
        (reworded, "questions.team: distilled:students/t was not trained on this question"),
        ({"questions": reordered}, "wording or options have changed"),
        ({"state": ["id", "body"]}, "was trained on the state ['body']"),
        ({"clip": {"body": 5}}, "another `redact` or `clip`"),
        ({"model": "distilled:gone"}, "model: There is no student in"),
        ({"questions": behind}, "questions.team.escalate.model: There is no student in"),
    ]:
        assert expected in hunch("lint", write_spec(Path(), **base | changes), code=2)
    with pytest.raises(HunchError, match="wording"):
        engine_of(FOLDER / "t.yml")[0].answer(pa.table({"body": ["x"]}), [Prompt("noul", "Other?")])
    renamed = spec(**base | {"questions": {"who": TEAM | {"act": 0.5}}})
    assert answers(con, renamed, ["my refund"])[0]["who"]["route"] == "act"
    distilled(path := write_spec(Path(), **base | reworded))
    assert labels(con, path, ["my refund"]) == ["billing"]


def test_a_damaged_newer_or_pickled_folder_is_refused():
    path = distilled(saved(messages(30)))
    manifest, arrays = (
        json.loads((FOLDER / "student.json").read_bytes()),
        (FOLDER / "arrays.npz").read_bytes(),
    )

    def repacked(**changes):
        np.savez(packed := io.BytesIO(), **dict(np.load(io.BytesIO(arrays))) | changes)
        return {"arrays_sha256": sha256(packed.getvalue()).hexdigest()}, packed.getvalue()

    for changes, content, expected in [
        ({"format": 2}, arrays, "has format 2"),
        ({"questions": None}, arrays, "student.json is missing, or is not what"),
        ({"encoder": "other"}, arrays, "another version of the encoder"),
        ({}, arrays[:-1], "arrays.npz is missing, or is not what"),
        (*repacked(bias=np.array([{}, {}, {}])), "is not what"),
        (*repacked(bias=np.zeros(2)), "is not what"),
        (*repacked(bias=np.full(3, np.nan)), "is not what"),
    ]:
        (FOLDER / "student.json").write_text(json.dumps(manifest | changes))
        (FOLDER / "arrays.npz").write_bytes(content)
        with pytest.raises(HunchError, match=expected):
            judge(path, body="my refund")
