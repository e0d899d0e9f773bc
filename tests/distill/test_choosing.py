"""The probe, and how `hunch distill` chooses among the kinds."""

import itertools
import json
import shutil
from pathlib import Path

import pytest

from hunch_duckdb.engines.flan_t5 import FlanT5
from tests.distill.school import answers, hunch, messages, saved
from tests.engines.test_flan_t5 import SMALL, linked
from tests.specs import TEAM


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_quickest_kind_is_kept_when_words_are_enough():
    output = hunch("distill", saved(messages(150), model=SMALL))
    assert "Trained the fast student" in output
    assert "probe 0." in output
    assert "rows a second" in output


def test_a_probe_is_chosen_when_the_answer_takes_reading_both_columns():
    things = [
        "piano",
        "ladder",
        "banana",
        "guitar",
        "wallet",
        "candle",
        "pillow",
        "hammer",
        "camera",
        "bottle",
    ]
    rows = [
        {
            "id": f"{colour}{n}{shift}",
            "ordered": f"a {colour} {things[n]}",
            "received": f"a {colour} {things[n - shift]}",
        }
        | {"gold": "no" if shift else "yes"}
        for colour, n, shift in itertools.product(["red", "big", "old", "new"], range(10), [0, 3])
    ]
    question = {"type": "noul", "instructions": "Did they receive what they ordered?", "gold": "gold"}
    path = saved(rows, state=["ordered", "received"], questions={"same": question})
    assert "Trained the probe student" in hunch("distill", path)


def test_a_probe_that_could_only_copy_a_local_engine_is_not_tried():
    hunch("run", path := saved(messages(30), model="local:minilm", questions={"team": TEAM}))
    output = hunch("distill", path)
    assert "accurate 0." in output
    assert "probe" not in output


def test_a_probe_on_a_model_in_a_folder_moves_with_the_project_and_retrains(con, tmp_path, monkeypatch):
    Path("project").mkdir()
    monkeypatch.chdir("project")
    linked(FlanT5.open(SMALL, Path()), Path("tuned"))
    hunch("distill", saved(messages(30), model="local:tuned"), "--student", "probe")
    monkeypatch.chdir(shutil.move(Path.cwd(), tmp_path / "moved"))
    student, texts = Path("students/t/t.yml"), ["my invoice is wrong", "the login shows an error"]
    together = answers(con, student, texts)
    assert [each["team"]["label"] for each in together] == ["billing", "tech"]
    monkeypatch.setenv("HUNCH_STORE", str(tmp_path / "other.duckdb"))
    assert answers(con, student, texts[1:]) == together[1:]
    assert "Trained the probe student" in hunch("distill", student)
    assert json.loads(Path("students/t/student.json").read_text())["backbone"]["model"] == "local:../../tuned"
