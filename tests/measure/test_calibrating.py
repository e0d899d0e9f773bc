import json

import numpy as np
import pytest
import yaml

from hunch_duckdb import judge, register
from hunch_duckdb.errors import SpecError
from tests.dbt_support import DbtProject
from tests.measure.helpers import GOLDEN_TEAM, GOLDEN_URGENT, HEADER, flat, verdict_line
from tests.programs import git
from tests.specs import ANGER, TEAM, as_in_sql


def engine_rows(count, sureness=3, seed=0):
    """Yes/no rows whose stated log-odds are `sureness` times the true ones, and the true P(yes) of each."""
    chance = np.random.default_rng(seed)
    odds = chance.normal(0, 1.8, count)
    stated, true = (1 / (1 + np.exp(-scale * odds)) for scale in (sureness, 1))
    gold = np.where(chance.random(count) < true, "yes", "no")
    return [(f"p={p:.4f}", each) for p, each in zip(stated, gold, strict=True)], true


def p_yes(stated):
    return judge("t.yml", body=f"p={stated} a new row")["urgent"]["p_yes"]


def corrections(work):
    return json.loads((work.folder / "t.calibration.json").read_bytes())["corrections"]


@pytest.fixture
def calibrated(work):
    work.rows(engine_rows(400)[0])
    work.spec(
        questions={"urgent": GOLDEN_URGENT | {"act": 0.9}}, tests={"urgent": {"max_calibration_error": 0.08}}
    )
    assert work.hunch("calibrate").exit_code == 0
    return work


def test_a_failed_check_names_the_command_that_fixes_it_everywhere(work, engine, con):
    rows, _ = engine_rows(400)
    work.rows([*rows, *[("p=0.5 without gold", "")] * 5])
    work.spec(
        questions={"urgent": GOLDEN_URGENT | {"act": 0.9}}, tests={"urgent": {"max_calibration_error": 0.08}}
    )
    assert judge("t.yml", body="p=0.95")["urgent"]["route"] == "act"
    result = work.hunch("calibrate")
    assert (result.exit_code, len(engine.calls)) == (0, 401)
    assert "Kept." in result.output
    answer = as_in_sql(judge("t.yml", body="p=0.95"))["urgent"]
    assert (answer["route"], answer["p_yes"]) == ("review", pytest.approx(0.73, abs=0.07))
    register(con, "t.yml")
    [(in_sql, odds)] = con.sql("select t('p=0.95').urgent, t_probabilities('p=0.95').urgent").fetchall()
    assert (in_sql, odds["yes"], len(engine.calls)) == (answer, answer["p_yes"], 401)
    assert work.hunch("test").exit_code == 0
    assert work.hunch("docs").exit_code == 0
    urgent, [saved] = work.judgment["questions"]["urgent"], corrections(work)
    assert urgent["calibration_error"] == pytest.approx(
        saved["measured"]["calibration_error_after"], abs=5e-4
    )
    assert urgent["uncalibrated"]["calibration_error"] > 0.1
    work.spec(tests={"urgent": {"max_calibration_error": 0.08}})
    assert "Run `hunch calibrate t.yml --question urgent`" in flat(work.hunch("test"))


def test_the_error_on_fresh_rows_is_small(calibrated, con):
    rows, true = engine_rows(500, seed=1)
    register(con, "t.yml")
    found = con.execute("select t(unnest(?)).urgent.p_yes", [[text for text, _ in rows]]).fetchall()
    assert np.abs(np.ravel(found) - true).mean() < 0.05


def test_no_row_is_corrected_by_a_fit_that_saw_its_gold(calibrated):
    rows, _ = engine_rows(400)
    text = f"{rows[0][0]} (row 1)"
    own, other = judge("t.yml", body=text)["urgent"]["p_yes"], p_yes(rows[0][0][2:])
    calibrated.rows([(rows[0][0], "no" if rows[0][1] == "yes" else "yes"), *rows[1:]])
    calibrated.hunch("calibrate")
    assert judge("t.yml", body=text)["urgent"]["p_yes"] == own
    assert p_yes(rows[0][0][2:]) != other


def test_a_truthful_engine_and_scarce_gold_change_nothing(work):
    spec = work.spec().read_bytes()
    work.rows(engine_rows(400, sureness=1)[0])
    result = work.hunch("calibrate")
    assert (result.exit_code, "Not kept" in result.output) == (0, True)
    work.rows(engine_rows(29)[0])
    result = work.hunch("calibrate")
    assert result.exit_code == 1
    assert "and has 29" in flat(result)
    assert (work.folder / "t.yml").read_bytes() == spec
    assert not list(work.folder.glob("*.json"))


def test_a_changed_question_or_engine_makes_it_stale(calibrated):
    file, named = calibrated.folder / "t.calibration.json", {"calibration": "t.calibration.json"}
    calibrated.rows(engine_rows(5)[0])
    before = corrections(calibrated)
    assert "earlier correction stays" in flat(calibrated.hunch("calibrate"))
    assert corrections(calibrated) == before
    assert "is not corrected" in flat(calibrated.hunch("run", "--model", "systemone:jev-1.14.0"))
    for change in (
        {"model": "jev-1.15.0"},
        {"questions": {"urgent": GOLDEN_URGENT | {"instructions": "Now?"}}},
    ):
        calibrated.spec(**named, **change)
        result = calibrated.hunch("lint")
        assert result.exit_code == 2
        assert "is stale for urgent" in result.output
        with pytest.raises(SpecError, match=r"hunch calibrate t\.yml"):
            p_yes(0.9)
    assert "is stale for urgent" in calibrated.hunch("calibrate").output
    calibrated.rows(engine_rows(400, sureness=1)[0])
    calibrated.hunch("calibrate")
    assert (corrections(calibrated), p_yes(0.9)) == ([], 0.9)
    file.write_text("<<<<<<< HEAD")
    assert "it is damaged" in flat(calibrated.hunch("lint"))
    file.unlink()
    assert "t.calibration.json cannot be read" in flat(calibrated.hunch("lint"))


def test_diff_reads_the_calibration_of_the_old_revision(calibrated):
    for step in ("init", "add t.*", "commit -m Start"):
        git(*step.split())
    assert "No answer changes" in calibrated.hunch("diff", "--against", "git:HEAD").output
    calibrated.rows([(text, "yes" if n % 2 else gold) for n, (text, gold) in enumerate(engine_rows(400)[0])])
    calibrated.hunch("calibrate")
    assert "significantly better" in calibrated.hunch("diff", "--against", "git:HEAD").output


def test_accuracy_sets_act_and_keeps_the_comments(calibrated):
    spec = calibrated.folder / "t.yml"
    spec.write_text(f"# Ours.\n{spec.read_text()}")
    assert calibrated.hunch("calibrate", "--accuracy", "0.75").exit_code == 0
    text = spec.read_text()
    assert text.startswith("# Ours.\n")
    assert 0.5 <= yaml.safe_load(text)["questions"]["urgent"]["act"] < 0.85
    result = calibrated.hunch("calibrate", "--accuracy", "0.999")
    assert (result.exit_code, "act is unchanged" in result.output, spec.read_text()) == (1, True, text)


def test_weights_move_the_correction_to_the_population(work):
    work.rows([("p=0.5", gold, gold) for gold in ["yes", "no"] * 100], ["body", "gold", "drawn_as"])
    work.spec(weights={"by": "drawn_as", "population": {"yes": 0.1, "no": 0.9}})
    work.hunch("calibrate")
    assert p_yes(0.5) == pytest.approx(0.1, abs=0.01)


def reviewed(work, *groups):
    """Each group is a count, a row's text, its cell in the answer key, and a verdict's label and kind."""
    rows = [each for count, *each in groups for _ in range(count)]
    work.rows([(text, key) for text, key, *_ in rows])
    lines = [
        verdict_line(n, {"body": f"{text} (row {n})"}, "labeled", *verdict)
        for n, (text, _, *verdict) in enumerate(rows, 1)
        if verdict
    ]
    (work.folder / "t.reviews.csv").write_text(HEADER + "".join(lines))
    work.spec()
    return work.hunch("calibrate")


def test_reviews_that_were_not_drawn_at_random_do_not_bias_it(work):
    result = reviewed(
        work,
        *[
            (64, "p=0.99", "", "yes", "audit"),
            (16, "p=0.99", "", "no", "audit"),
            (100, "p=0.99", "", "no", "shadow"),
        ],
        *[(4, "p=0.6", "", "yes", "audit"), (16, "p=0.6", "", "no", "audit")],
        *[(40, "p=0.6", "", "yes", "uncertain"), (160, "p=0.6", "", "no", "uncertain")],
    )
    assert "300 rows with gold" in result.output
    assert corrections(work)[0]["measured"]["accuracy_before"] == pytest.approx(0.68)
    assert (p_yes(0.99), p_yes(0.6)) == pytest.approx((0.8, 0.2), abs=0.03)
    result = reviewed(work, (50, "p=0.6", "", "yes", "uncertain"), (50, "p=0.6", "", "no", "uncertain"))
    assert (result.exit_code, "a random audit" in flat(result)) == (1, True)


def test_an_audit_that_overturns_the_key_stands_for_the_rows_not_audited(work):
    reviewed(
        work,
        (24, "p=0.99", "yes", "yes", "audit"),
        (6, "p=0.99", "yes", "no", "audit"),
        (270, "p=0.99", "yes"),
    )
    assert p_yes(0.99) == pytest.approx(0.8, abs=0.02)


def test_a_choice_gets_new_labels_and_a_score_keeps_its_own(work, con):
    chance, (first, second, *_) = np.random.default_rng(0), TEAM["criteria"]
    picks = chance.choice([first, second], 200)
    rows = [(f"pick={p}@0.9 pick=2@0.99", second, chance.choice(["2", "0"], p=[0.6, 0.4])) for p in picks]
    work.rows(rows, ["body", "gold", "level"])
    work.spec(questions={"team": GOLDEN_TEAM, "anger": ANGER | {"gold": "level"}})
    text = f"pick={first}@0.9 pick=2@0.99"
    before = judge("t.yml", body=text)
    work.hunch("calibrate")
    after = judge("t.yml", body=text)
    assert (before["team"]["label"], after["team"]["label"]) == (first, second)
    assert 0 < after["team"]["margin"] <= after["team"]["p"]
    assert after["team"]["margin"] != before["team"]["margin"]
    assert after["anger"] == before["anger"] | {"p": pytest.approx(0.6, abs=0.08), "cached": True}
    register(con, "t.yml")
    [(odds,)] = con.execute("select t_probabilities(?)", [text]).fetchall()
    for name, answer in after.items():
        assert (odds[name][answer["label"]], sum(odds[name].values())) == pytest.approx((answer["p"], 1))


def test_a_cascade_is_corrected_for_each_engine_and_escalates_the_same_rows(work, engine):
    work.rows(engine_rows(400, sureness=4)[0])
    work.spec(questions={"urgent": GOLDEN_URGENT | {"act": 0.99, "escalate": {"model": "jev-1.15.0"}}})
    work.hunch("run")
    asked = len(engine.calls)
    result = work.hunch("calibrate", "--accuracy", "0.7")
    assert "first add `below` to its `escalate`" in flat(result)
    assert corrections(work)
    work.hunch("run")
    assert len(engine.calls) == asked


def test_dbt_gets_the_corrected_answers_and_the_segments(work):
    work.rows(
        [(*row, "de" if n < 5 else "en") for n, row in enumerate(engine_rows(150)[0])],
        ["body", "gold", "lang"],
    )
    tests = {"urgent": {"max_calibration_error": 0.5, "min_accuracy": 0.6, "by": "lang", "min_rows": 6}}
    work.spec("hunch", source="../rows.csv", tests=tests)
    profile = {"type": "duckdb", "path": "warehouse.duckdb", "plugins": [{"module": "dbt_hunch"}]}
    gate = {"hunch.spec_tests": {"arguments": {"judgment": "t", "answers": "answers"}}}
    files = {
        "profiles.yml": yaml.safe_dump({"scratch": {"target": "dev", "outputs": {"dev": profile}}}),
        "models/decided.sql": "select *, {{ t(body='body') }} as answers from read_csv('rows.csv')",
        "models/schema.yml": yaml.safe_dump({"models": [{"name": "decided", "data_tests": [gate]}]}),
    }
    project = DbtProject.create(work.folder, files)
    assert work.hunch("sync", path="hunch/t.yml").exit_code == 0
    assert "macros/hunch/t.sql" in work.hunch("calibrate", path="hunch/t.yml").output
    work.hunch("test", path="hunch/t.yml")
    run, checks = project.run("build"), work.judgment["questions"]["urgent"]["checks"]
    assert (run.exit_code, len(checks)) == (0, 4), run.output
    assert all(check["message"] in run.output for check in checks)


def test_one_question_leaves_the_others_as_they_were(work):
    work.rows(engine_rows(150)[0])
    questions = {"urgent": GOLDEN_URGENT, "other": GOLDEN_URGENT | {"instructions": "Other?", "act": 0.99}}
    work.spec(questions=questions)
    work.hunch("calibrate")
    questions["other"]["instructions"] = "Reworded?"
    spec = work.spec(questions=questions, calibration="t.calibration.json")
    assert "is stale for other" in work.hunch("calibrate", "--question", "urgent", "--accuracy", "0.6").output
    assert yaml.safe_load(spec.read_text())["questions"]["other"]["act"] == 0.99


def test_audits_that_are_unlike_the_key_stand_for_the_rows_outside_it(work):
    groups = [(95, "p=0.99", "yes"), (5, "p=0.99", "no"), (6, "p=0.99", "", "yes"), (24, "p=0.99", "", "no")]
    reviewed(work, *groups, (370, "p=0.99", ""))
    assert p_yes(0.99) == pytest.approx(0.2 * 0.95 + 0.8 * 0.2, abs=0.03)
    work.spec(tests={"urgent": {"min_accuracy": 0.6, "by": "urgent"}})
    work.hunch("test")
    urgent = work.judgment["questions"]["urgent"]
    assert (urgent["checks"][1]["value"], urgent["checks"][1]["passed"]) == (pytest.approx(0.35), False)
    assert urgent["labels"][1]["value"] == pytest.approx(0.35)


def test_lapsed_verdicts_stop_it_setting_act(work):
    reviewed(work, (50, "p=0.99", "", "yes"), (50, "p=0.01", "", "no"), (20, "p=0.99 old", "", "no"))
    (rows := work.folder / "rows.csv").write_text(rows.read_text().replace("old", "new"))
    result = work.hunch("calibrate", "--accuracy", "0.9")
    assert (result.exit_code, "act is unchanged: 20 verdicts lapsed" in flat(result)) == (1, True)
