import shutil
from pathlib import Path

import pytest

import hunch_duckdb
from tests.cli.test_commands import folder, hunch, read, saved  # noqa: F401
from tests.loopback import error, odds
from tests.specs import TEAM, URGENT

ACTING = URGENT | {"act": 0.8}
REVERSED = ACTING | {"instructions": "Is it NOT urgent?"}


@pytest.fixture(autouse=True)
def rows(folder, engine):  # noqa: F811
    engine.odds = lambda text, asked: 1 - odds(text, asked) if "NOT" in str(asked) else odds(text, asked)
    Path("rows.csv").write_text("id,body,gold\na,p=0.9 pick=tech@0.7,yes\nb,p=0.3 pick=billing,no\n")


def add_row(line):
    Path("rows.csv").write_text(f"{Path('rows.csv').read_text()}{line}\n")


def keeping(urgent=ACTING, team=TEAM, **changes):
    return saved(**{"questions": {"urgent": urgent, "team": team}, "on_change": "new_rows_only"} | changes)


def run(spec, *arguments, columns=("urgent", "urgent_stale")):
    hunch("run", spec, "-o", "out.parquet", *arguments)
    return {row["id"]: tuple(row[name] for name in columns) for row in read("out.parquet")}


def test_only_new_and_edited_rows_are_asked_the_new_wording_and_the_rest_are_marked(engine):
    assert run(keeping()) == {"a": ("yes", False), "b": ("no", False)}
    Path("rows.csv").write_text(Path("rows.csv").read_text().replace("p=0.3", "p=0.4"))
    add_row("c,p=0.9 pick=tech@0.7,yes")
    spec = keeping(REVERSED)
    estimate = hunch("compile", spec)
    assert "3 to ask in 2 requests" in estimate
    assert "would keep 1 answer to" in estimate

    columns = ("urgent", "urgent_p", "urgent_route", "urgent_stale", "team_stale")
    expected = {
        "a": ("yes", 0.9, "act", True, False),
        "b": ("yes", 0.6, "review", False, False),
        "c": ("no", 0.9, "act", False, False),
    }
    assert run(spec, columns=columns) == expected
    assert len(engine.calls) == 4
    # The store now has the new wording's answer to a's text, and a sample leaves the other rows alone.
    run(spec, "--sample", 1)
    assert run(spec, columns=columns) == expected
    assert "Kept 1 answer to an earlier wording" in hunch("run", spec, "-o", "out.csv")
    assert [row["urgent_stale"] for row in read("out.csv")] == [True, False, False]
    assert hunch_duckdb.run(spec).stale == 1
    assert [row["urgent_stale"] for row in read(".hunch/target/t.parquet")] == [True, False, False]
    assert run(keeping()) == {"a": ("yes", False), "b": ("yes", True), "c": ("no", True)}
    assert len(engine.calls) == 4


def test_measuring_and_the_other_interfaces_get_todays_wording():
    checked = {"tests": {"urgent": {"min_accuracy": 0.9}}}
    run(spec := keeping(ACTING | {"gold": "gold"}, **checked))
    hunch("test", spec)
    assert run(keeping(REVERSED | {"gold": "gold"}, **checked))["a"] == ("yes", True)
    hunch("test", spec, code=1)
    assert hunch_duckdb.judge(spec, body="p=0.9 pick=tech@0.7")["urgent"]["label"] == "no"
    assert run(spec)["a"] == ("yes", True)


def test_an_answer_is_kept_only_for_the_same_type_and_options(engine):
    run(keeping())
    reordered = TEAM | {"criteria": dict(reversed(TEAM["criteria"].items()))}
    columns = ("team", "team_p", "team_stale")
    assert run(keeping(team=reordered), columns=columns)["b"] == ("billing", 1, True)
    assert len(engine.calls) == 2
    wider = TEAM | {"criteria": TEAM["criteria"] | {"legal": None}}
    assert run(keeping(REVERSED, wider), columns=("urgent_stale", "team_stale"))["a"] == (True, False)
    assert [list(call.body["questions"]) for call in engine.calls[2:]] == [["team"]] * 2
    as_choice = {"type": "choice", "instructions": "Urgent?", "criteria": {"yes": None, "no": None}}
    assert run(keeping(as_choice, wider))["a"][1] is False


def test_a_new_act_reaches_the_rows_of_todays_wording(engine):
    run(keeping())
    assert run(keeping(URGENT | {"act": 0.6}), columns=("urgent_route", "urgent_stale"))["b"] == (
        "act",
        False,
    )


def test_kept_answers_outlast_the_store_and_a_reask_replaces_them(engine):
    run(keeping(key=None), columns=())
    Path("rows.csv").write_text("id,body\nb,p=0.3 pick=billing\n")
    hunch("store", "prune", "--older-than", 0, "--yes")
    assert run(keeping(REVERSED, key=None)) == {"b": ("no", True)}
    assert run(keeping(REVERSED, key=None, on_change="reask"), columns=("urgent",)) == {"b": ("yes",)}
    assert run(keeping(REVERSED, key=None)) == {"b": ("yes", False)}


def test_a_trial_engine_a_copy_of_the_spec_and_a_failure_leave_no_answers_to_keep(engine):
    run(keeping(), "--model", "jev-1.13.0")
    run(keeping(targets={"dev": {"model": "jev-1.13.0"}}), "--target", "dev")
    run(shutil.copy(keeping(), "copy.yml"))
    engine.fault = lambda call, reply: error(400) if "p=0.3" in call.text else None
    assert run(keeping(REVERSED), "--on-error", "null") == {"a": ("no", False), "b": (None, None)}
    engine.fault = None
    assert run(keeping()) == {"a": ("no", True), "b": ("no", False)}


def test_downstream_judgments_read_the_kept_answers(engine):
    def project(team, urgent):
        specs = Path("specs")
        kept = {"on_change": "new_rows_only"}
        saved(specs, source="../rows.csv", questions={"team": team}, **kept)
        below = {"source": "ref(t)", "questions": {"urgent": urgent}, "chain": True}
        saved(specs, judgment="faults", where="team == 'tech'", **below, **kept)
        saved(specs, judgment="others", where="team != 'tech'", **below)
        (specs / "all.yml").write_text("judgment: merged\nunion: [faults, others]\nquestion: urgent\n")
        return specs

    columns = ("team", "urgent", "urgent_p", "urgent_stale")
    assert run(project(TEAM, URGENT), columns=columns)["a"] == ("tech", "yes", 0.63, False)
    reordered = TEAM | {"criteria": dict(reversed(TEAM["criteria"].items()))}
    assert run(project(reordered, URGENT), columns=columns)["a"] == ("tech", "yes", 0.63, False)
    assert len(engine.calls) == 4
    assert run(project(reordered, REVERSED), columns=columns) == {
        "a": ("tech", "yes", 0.63, True),
        "b": ("billing", "yes", 0.7, False),
    }


def test_setting_it_together_with_the_edit_does_not_pay_for_history_unasked(engine):
    run(keeping(on_change="reask"), columns=())
    assert "urgent_stale" not in read("out.parquet")[0]
    run(keeping(REVERSED, on_change="reask"), "--sample", 1, columns=())
    run(keeping(), "--sample", 1)
    assert "would ask urgent about every row again" in hunch("run", keeping(REVERSED), code=1)
    run(keeping())
    assert run(keeping(REVERSED))["a"] == ("yes", True)
    assert len(engine.calls) == 3


def test_freeze_refuses_an_edit_until_it_is_allowed(engine):
    hunch("run", keeping(on_change="reask"))
    hunch("run", keeping(on_change="freeze", description="Words for people may change."))
    for edited in (URGENT | {"act": 0.7}, REVERSED):
        assert "has changed since its last run" in hunch("run", keeping(edited, on_change="freeze"), code=1)
    assert "2 to ask" in (estimate := hunch("compile", "t.yml"))
    assert "needs --allow-change" in estimate
    hunch("run", "t.yml", "--allow-change", "--max-cost", 0, code=1)
    with pytest.raises(hunch_duckdb.HunchError, match="allow_change=True"):
        hunch_duckdb.run("t.yml")
    assert len(engine.calls) == 2
    hunch("run", "t.yml", "--allow-change")
    assert run("t.yml", columns=("urgent",)) == {"a": ("no",), "b": ("yes",)}


@pytest.mark.parametrize("suffix", ["json", "parquet"])
def test_a_damaged_history_is_never_taken_for_an_empty_one(suffix, engine):
    run(keeping())
    next(Path(".hunch/store.duckdb.history").glob(f"*.{suffix}")).write_text("[")
    assert "cannot be read" in hunch("run", keeping(REVERSED), code=1)
    assert len(engine.calls) == 2
