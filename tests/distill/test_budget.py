"""`hunch distill --budget` and `--apply`."""

import csv
import random
import re
from collections import Counter
from hashlib import sha256
from pathlib import Path

import numpy as np
import pytest

from hunch_duckdb import load
from hunch_duckdb.distill.planning import Option, Plan
from hunch_duckdb.reporting.distill import plan_lines
from tests.distill.school import answers, hunch, messages, saved, write_rows
from tests.loopback import DOLLARS_PER_TOKEN, MODEL, error
from tests.specs import ANGER, TEAM, URGENT, write_spec

WORDS = [f"{a}{b}{c}" for a in "bdfgk" for b in "aeiou" for c in "lmnprs"]
WEIGHTS = dict(zip(WORDS, np.random.default_rng(0).standard_t(2, (len(WORDS), 4)), strict=True))
ROWS = 700
FAST = ["--student", "fast"]
SPEC = f"""# Who gets what.
judgment: t
model: '{MODEL}'  # pinned
source: rows.csv
key: id
state: body
questions:
  team:
    type: choice
    instructions: Which team?
    criteria: {{billing: Money, tech: Faults, sales: }}
    act: 0.8  # agreed with support

  urgent: {{type: noul, instructions: Is it urgent?}}
"""


def teacher(text, question):
    """Each word leans towards some answers, so more rows keep teaching more."""
    total = sum(WEIGHTS.get(word, np.zeros(4)) for word in text.split())
    if question["type"] == "noul":
        return float(total[3] > 0 if "urgent" in question["instructions"] else total[0] > 0)
    names = question["criteria"] if question["type"] == "choice" else "012"
    return {name: float(n == total[:3].argmax()) for n, name in enumerate(names)}


def rows(count, seed=0):
    chance = random.Random(seed)
    texts = (" ".join(chance.choices(WORDS, 1 / np.arange(3, len(WORDS) + 3), k=4)) for _ in range(count))
    return [{"id": f"{seed}-{n}", "body": f"{text} {seed}x{n}"} for n, text in enumerate(texts)]


@pytest.fixture
def spec(engine):
    engine.odds = teacher
    write_rows(rows(ROWS))
    (path := Path("t.yml")).write_text(SPEC)
    return path


def paid_twice(engine):
    asked = Counter(
        (call.text, name) for call in engine.calls if call.status == 200 for name in call.body["questions"]
    )
    return [each for each, times in asked.items() if times > 1]


def agreement(found, texts):
    right = (
        (list(TEAM["criteria"])[np.argmax(list(teacher(text, TEAM).values()))], teacher(text, URGENT))
        for text in texts
    )
    return np.mean(
        [(a == team, (b == "yes") == urgent) for (a, b), (team, urgent) in zip(found, right, strict=True)], 0
    )


def test_one_command_fits_the_whole_source_into_the_budget(spec, engine, con):
    preview = hunch("distill", spec, "--budget", 0.006, *FAST)
    assert spec.read_text() == SPEC
    asked = len(engine.calls)
    output = hunch("distill", spec, "--budget", 0.006, "--apply", *FAST)
    assert len(engine.calls) == asked
    assert re.search(r"  team +[\d.]+% .*", output)[0] in preview
    assert "teacher alone" in output
    assert "Your `act` routes" in output

    edited = spec.read_text()
    assert re.sub(r"(\n    |, )escalate: \{.*?\}", "", edited) == SPEC.replace(MODEL, "distilled:students/t")
    hunch("run", spec, "--output", "out.csv")
    assert 0.005 < engine.spent <= 0.006
    assert not paid_twice(engine)

    promised = [each.agreement for each in load(spec).project.last.questions.values()]
    assert min(promised) > 0.75
    texts = [row["body"] for row in rows(400, seed=1)]
    found = [(each["team"]["label"], each["urgent"]["label"]) for each in answers(con, spec, texts)]
    assert (agreement(found, texts) >= promised).all()
    # The spec's thresholds belong to this student, so it is not replaced behind them.
    for options in ([], ["--apply"], ["--budget", 1]):
        assert "suit only the student" in hunch("distill", spec, *options, code=1)
    assert spec.read_text() == edited


def test_too_small_a_budget_is_a_hard_cap_and_says_what_would_do(spec, engine):
    options = ["--agreement", 0.95, "--apply", *FAST]
    assert "Give at least --budget 0.00" in hunch("distill", spec, "--budget", 0.001, *options, code=1)
    assert engine.calls == []
    for _ in range(2):
        output = hunch("distill", spec, "--budget", 0.003, *options, code=1)
        assert 0 < engine.spent <= 0.003
    assert (spec.read_text(), Path("students").exists()) == (SPEC, False)

    needed = float(re.search(r"95% agreement takes --budget ([\d.]+\d)", output)[1])
    hunch("distill", spec, "--budget", needed, *options)
    hunch("run", spec, "--output", "out.csv")
    assert engine.spent <= needed
    with Path("out.csv").open() as file:
        out = list(csv.DictReader(file))
    assert agreement([(r["team"], r["urgent"]) for r in out], [r["body"] for r in out]).min() >= 0.95
    assert "Edited t.yml" in hunch("distill", spec, "--budget", 1, *options)


def test_an_interrupted_run_resumes_and_pays_for_nothing_twice(spec, engine):
    engine.fault = lambda call, reply: error(401) if call.number >= 190 else None
    hunch("distill", spec, "--budget", 0.006, *FAST, code=1)
    assert not Path("students").exists()
    engine.fault = None
    hunch("distill", spec, "--budget", 0.006, "--apply", *FAST)
    hunch("run", spec)
    assert engine.spent <= 0.006
    assert not paid_twice(engine)


def test_the_plan_follows_a_bill_that_is_above_the_estimate(spec, engine):
    engine.fault = lambda call, reply: reply["usage"].update(input_tokens=int(1.5 * call.tokens))
    hunch("distill", spec, "--budget", 0.009, "--apply", *FAST)
    hunch("run", spec)
    assert 0.007 < sum(int(1.5 * call.tokens) for call in engine.calls) * DOLLARS_PER_TOKEN <= 0.009


def test_the_held_out_answers_have_no_say_in_the_teaching(spec, engine, monkeypatch):
    def taught(name):
        monkeypatch.setenv("HUNCH_STORE", str(Path(f"{name}/store.duckdb").absolute()))
        output = hunch("distill", spec, "--budget", 1, "--agreement", 0.9, "--output", f"s_{name}", *FAST)
        held = int(re.search(r"(\d+) held out", output)[1])
        return held, Path(f"s_{name}/arrays.npz").read_bytes(), load(f"s_{name}/t.yml").project.last.questions

    held, student, questions = taught("first")
    by_hash = sorted(
        rows(ROWS), key=lambda row: int.from_bytes(sha256(row["body"].encode()).digest()[8:16], signed=True)
    )
    changed = {row["body"] for row in by_hash[:held]}
    engine.odds = lambda text, question: teacher("other" if text in changed else text, question)
    _, again, stricter = taught("second")
    assert again == student
    assert stricter["team"].below > questions["team"].below


def test_no_student_is_made_when_the_budget_covers_the_teacher(spec, engine):
    said = hunch("distill", spec, "--budget", 5, "--apply")
    assert f"covers the teacher alone. Measuring it took ${engine.spent:.3g}" in said
    assert (spec.read_text(), len(engine.calls)) == (SPEC, 32)


def test_stored_answers_teach_for_free(spec, engine):
    hunch("run", spec)
    assert "nothing paid" in hunch("distill", spec, "--budget", 0, "--agreement", 0.9, *FAST)
    assert len(engine.calls) == ROWS


def test_it_works_with_gold_redaction_repeats_failures_and_every_type(engine):
    engine.odds = teacher
    engine.fault = lambda call, reply: error(422) if call.text.endswith("77") else None
    source = [row | {"gold": ""} for row in rows(500)]
    for row in source[:40]:
        row["gold"] = max(odds := teacher(row["body"], TEAM), key=odds.get)
    source += [{"id": n, "body": "auto reply to ann@example.com", "gold": ""} for n in range(100)]
    tags = {"type": "multi", "instructions": "Which apply?", "criteria": {"urgent": None, "money": None}}
    questions = {"team": TEAM | {"gold": "gold"}, "anger": ANGER, "tags": tags}
    path = saved(source, questions=questions, redact=["emails"], tests={"team": {"min_accuracy": 0.5}})
    hunch("distill", path, "--budget", 1, "--agreement", 0.9, "--apply", *FAST)
    [repeated] = [call.text for call in engine.calls if call.text.startswith("auto reply")]
    assert "ann@" not in repeated
    write_rows(source[:40])
    assert "on 40 rows" in " ".join(hunch("test", path).split())


def calibrated(engine, gold_rows):
    """Its teacher is always right, but leans to yes. Only with the correction does `act` let a no through."""
    engine.odds = lambda text, question: 0.5 * teacher(text, question) + 0.45
    source = [row | {"gold": ""} for row in rows(500)]
    for row in source[:gold_rows]:
        row["gold"] = "yes" if teacher(row["body"], URGENT) else "no"
    hunch("calibrate", path := saved(source, questions={"urgent": URGENT | {"gold": "gold", "act": 0.8}}))
    return path


def test_a_calibrated_spec_stays_calibrated(engine):
    path = calibrated(engine, 200)
    [before] = load(path).project.last.calibration.corrections
    output = hunch("distill", path, "--budget", 1, "--agreement", 0.8, "--apply", *FAST)
    assert "t.urgent on distilled:students/t" in output
    after = {each.model: each.fit for each in load(path).project.last.calibration.corrections}
    assert after[MODEL] == before.fit
    hunch("run", path, "--output", "out.csv")
    with Path("out.csv").open() as file:
        routes = {row["urgent_route"] for row in csv.DictReader(file) if row["urgent_by"] == MODEL}
    assert routes == {"act"}
    assert not paid_twice(engine)
    assert [each.name for each in Path("students").iterdir()] == ["t"]


def test_a_spec_is_left_alone_if_its_student_cannot_be_calibrated(engine):
    path = calibrated(engine, 40)
    before = path.read_text(), Path("t.calibration.json").read_text()
    # So strict a promise leaves the student too few of the rows with gold.
    output = hunch("distill", path, "--budget", 1, "--agreement", 0.98, "--apply", *FAST, code=1)
    assert "that distilled:students/t would answer" in output
    asked = len(engine.calls)
    write_rows([row | {"gold": ""} for row in rows(500, seed=1)])
    assert "with gold, and has 0" in hunch("distill", path, "--budget", 0.005, "--apply", code=1)
    assert len(engine.calls) == asked
    assert (path.read_text(), Path("t.calibration.json").read_text()) == before
    assert not Path("students/t").exists()


def test_no_other_student_gets_an_applied_promise(spec):
    hunch("distill", spec, "--budget", 0.006, "--apply", "--output", "far/off/t", *FAST)
    before = spec.read_text(), Path("far/off/t/student.json").read_text()
    Path("copy.yml").write_text(SPEC)
    for arguments in (
        ["far/off/t/t.yml"],
        ["far/off/t/t.yml", "--budget", 1, "--agreement", 0.9, "--apply"],
        ["copy.yml", "--output", "far/off/t"],
        [spec, "--apply", "--output", "other"],
    ):
        assert "t.yml has thresholds that suit only" in hunch("distill", *arguments, code=1)
    assert (spec.read_text(), Path("far/off/t/student.json").read_text()) == before
    spec.write_text(SPEC)
    hunch("distill", "far/off/t/t.yml")


def test_a_changed_question_is_taught_again_even_if_the_budget_covers_the_teacher(spec):
    hunch("distill", spec, "--budget", 0.006, "--apply", *FAST)
    hunch("run", spec)
    spec.write_text(spec.read_text().replace("Which team?", "Whose is it?"))
    hunch("distill", spec, "--budget", 1, "--apply", *FAST)
    hunch("lint", spec)
    assert min(each.agreement for each in load(spec).project.last.questions.values()) > 0.9


def test_a_row_of_the_table_that_beats_the_chosen_one_is_pointed_out():
    def advice(sent):
        options = [Option(0.94, 0.7, 7, 1, chosen=True), Option(0.95, sent, 3, 1), Option(1, 1, 10, 1)]
        return "--agreement 0.95" in str(list(plan_lines(Plan(True, 1, options))))

    assert (advice(0.3), advice(0.8)) == (True, False)


def test_a_free_engine_teaches_too(engine):
    path = saved(messages(300), model="local:minilm", questions={"team": TEAM})
    output = hunch("distill", path, "--budget", 0, "--agreement", 0.9, "--apply", *FAST)
    assert "$" not in output
    assert load(path).project.last.models == ["distilled:students/t", "local:minilm"]
    hunch("run", path)
    assert engine.calls == []


def test_a_downstream_judgment_needs_its_upstream_answers_first(engine):
    engine.odds = teacher
    write_rows(rows(600))
    write_spec(Path("specs"), judgment="gate", source="../rows.csv", key="id")
    path = write_spec(Path("specs"), source="ref(gate)", where="urgent == 'yes'", questions={"team": TEAM})
    options = ["--node", "t", "--budget", 1, "--agreement", 0.9, "--apply", *FAST]
    assert "600 rows wait for an answer from gate" in hunch("distill", "specs", *options, code=1)
    hunch("run", "specs", "--node", "gate")
    assert "Next: hunch run specs " in hunch("distill", "specs", *options)
    assert "distilled:students/t" in path.read_text()
    assert all(teacher(call.text, URGENT) for call in engine.calls[600:])


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        (SPEC.replace("urgent: {", "urgent: &u {") + "  again: *u\n", [], "anchor"),
        (SPEC.replace(MODEL, "systemone:mine"), [], "price of systemone:mine is unknown"),
        (SPEC.replace("act: 0.8", "act: 0.8\n    escalate: {model: jev-1.16.0}"), [], "one teacher"),
        (SPEC, ["--agreement", 0.999], "takes 8,985 distinct rows"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_is_paid(
    spec, engine, monkeypatch, text, options, expected
):
    monkeypatch.setenv("HUNCH_SYSTEMONE_URL", engine.url)
    spec.write_text(text)
    assert expected in hunch("distill", spec, "--budget", 0.005, "--apply", *options, code=1)
    assert (engine.calls, spec.read_text()) == ([], text)


@pytest.mark.parametrize(
    "options", [["--budget", "nan"], ["--minutes", 5], ["--budget", 1, "--holdout", 0.2], ["--budget", -1]]
)
def test_options_that_make_no_sense_are_refused(spec, options):
    hunch("distill", spec, *options, code=2)


def test_apply_syncs_the_dbt_macros_and_needs_no_budget():
    Path("dbt_project.yml").write_text("name: p\n")
    write_rows(messages(60))
    path = write_spec(Path("hunch"), source="../rows.csv", questions={"team": TEAM | {"gold": "gold_team"}})
    hunch("sync")
    assert "Wrote macros/hunch/t.sql" in hunch("distill", path, "--apply", *FAST)
    assert "up to date" in hunch("sync", "--check")
