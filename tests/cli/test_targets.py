import json
from pathlib import Path

from tests.cli.test_commands import folder, hunch, saved  # noqa: F401
from tests.specs import URGENT

CHECKED = {"metrics": {"m": {"rule": "urgent == 'yes'"}}, "tests": {"m": {"max_rate": 1}}}


def test_a_target_sets_the_engine_sample_store_and_cap_and_flags_win(engine, store_path):
    dev = {"model": "jev-1.13.0", "sample": 5, "store": "dev/store.duckdb"}
    spec = saved(Path("specs"), source="../rows.csv", targets={"dev": dev, "ci": {"max_cost": 0}}, **CHECKED)
    output = " ".join(hunch("test", spec, "--target", "dev", "--junit", "out.xml").split())
    said = "This run used the target dev, the engine jev-1.13.0, a sample of at most 5 rows."
    assert said in output
    assert said in Path("out.xml").read_text()
    assert [call.body["model"] for call in engine.calls] == ["jev-1.13.0"] * 5
    assert Path("specs/dev/store.duckdb").exists()
    assert not store_path.exists()
    assert json.loads((store_path.parent / "target/t.json").read_bytes())["options"]["sample"] == 5
    assert "numbers" not in hunch("docs", spec, "--target", "dev")
    assert "no numbers yet" in hunch("docs", spec)

    hunch("run", spec, "--target", "dev", "--sample", 2, "--model", "jev-1.14.0")
    assert [call.body["model"] for call in engine.calls[5:]] == ["jev-1.14.0"] * 2
    assert "targets.ci.max_cost" in hunch("run", spec, "--target", "ci", code=1)
    assert "Did you mean 'dev'" in hunch("run", spec, "--target", "deev", code=2)
    assert "own engine" in hunch("calibrate", spec, "--target", "dev", code=2)
    assert len(engine.calls) == 7
    hunch("run", spec, "--target", "ci", "--max-cost", 1)


def test_distilling_keeps_to_the_targets_cap_and_never_applies_its_engine(engine):
    Path("rows.csv").write_text("id,body\n" + "".join(f"{n},row {n}\n" for n in range(400)))
    spec = saved(targets={"dev": {"model": "jev-1.13.0"}, "ci": {"max_cost": 0}})
    before, distill = spec.read_text(), ("distill", spec, "--student", "fast", "--budget", 0.004, "--apply")
    assert "changes the spec for every target" in hunch(*distill, "--target", "dev", code=2)
    assert "targets.ci.max_cost" in hunch(*distill, "--target", "ci", code=1)
    assert (engine.calls, spec.read_text()) == ([], before)


def test_adding_a_target_makes_no_results_stale(engine):
    hunch("test", saved(**CHECKED))
    assert "stale" not in hunch("docs", saved(targets={"dev": {"sample": 1}}, **CHECKED))


def test_diff_runs_a_spec_from_before_the_target_on_its_engine_too(engine):
    old = saved(Path("old"), questions={"urgent": URGENT | {"instructions": "Is it pressing?"}})
    hunch(
        "diff",
        saved(targets={"dev": {"model": "jev-1.13.0", "sample": 2}}),
        "--against",
        old,
        "--target",
        "dev",
    )
    assert [call.body["model"] for call in engine.calls] == ["jev-1.13.0"] * 4


def test_lint_reports_a_bad_target_and_specs_that_disagree():
    output = hunch(
        "lint", saved(targets={"dev": {"sampel": 5, "sample": 0}, "ci": 3}), "--target", "ci", code=2
    )
    assert "Did you mean 'sample'" in output
    assert len(output.splitlines()) == 3
    for name, rows in (("a", 1), ("b", 2)):
        saved(Path("both"), judgment=name, source="../rows.csv", targets={"dev": {"sample": rows}})
    assert "targets.dev.sample: differs" in hunch("lint", "both", "--target", "dev", code=2)


def test_a_target_with_its_own_engine_does_not_pay_a_cascades_teacher(engine):
    Path("rows.csv").write_text("id,body\n1,p=0.6\n")
    escalate = {"model": "jev-1.15.0", "below": 0.9, "agreement": 0.95}
    spec = saved(
        questions={"urgent": URGENT | {"escalate": escalate}}, targets={"dev": {"model": "jev-1.13.0"}}
    )
    hunch("run", spec, "--target", "dev")
    assert [call.body["model"] for call in engine.calls] == ["jev-1.13.0"]
    hunch("run", spec)
    assert engine.calls[-1].body["model"] == "jev-1.15.0"
