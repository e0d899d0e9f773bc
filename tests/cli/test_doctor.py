import pytest
from click.testing import CliRunner

from hunch_duckdb import judge, load
from hunch_duckdb.cli import main
from tests.loopback import KEY, MODEL, chat_reply, error
from tests.specs import URGENT, write_spec


@pytest.fixture
def hunch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, code=0):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == code, result.output
        assert KEY not in result.output
        return " ".join(result.output.split())

    return run


def test_each_engine_is_asked_once_every_time_and_only_the_cost_is_kept(engine, hunch, tmp_path):
    escalating = URGENT | {"act": 0.9, "escalate": {"model": "systemone:big"}}
    path = write_spec(tmp_path, questions={"urgent": escalating}, source="missing.csv")
    for _ in range(2):
        report = hunch("doctor", path)
    assert [call.body["model"] for call in engine.calls] == [MODEL, "big"] * 2
    for expected in (engine.url, "from TYPESAFE_API_KEY", "$0.042 as input", "Set HUNCH_SYSTEMONE_PRICE"):
        assert expected in report
    store = load(path).store
    assert store.ledger()["requests"].to_pylist() == [1] * 4
    assert not store.journaled().answers


@pytest.mark.parametrize(
    ("settings", "arguments", "advice"),
    [
        ({"TYPESAFE_API_KEY": ""}, [], "There is no key. Set TYPESAFE_API_KEY"),
        ({"TYPESAFE_BASE_URL": "nowhere"}, [], "Set TYPESAFE_BASE_URL"),
        ({}, ["--max-cost", 0], "Raise --max-cost"),
        ({"HUNCH_STORE": "t.yml/store.duckdb"}, [], "is not a folder"),
        ({"HUNCH_STORE": "t.yml"}, [], "It was not asked"),
    ],
)
def test_a_wrong_setting_is_named_and_nothing_is_sent(
    settings, arguments, advice, engine, hunch, monkeypatch, tmp_path
):
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    assert advice in hunch("doctor", write_spec(tmp_path), *arguments, code=1)
    assert not engine.calls


@pytest.mark.parametrize(
    ("fault", "advice"),
    [
        (lambda *_: error(401, f"bad key {KEY}"), "Check the model, OPENAI_API_KEY"),
        (lambda *_: error(404, "Not Found"), "the base URL in OPENAI_BASE_URL"),
        (lambda _, reply: reply["choices"][0].update(logprobs=None), "Choose a model that gives logprobs"),
        (lambda call, _: chat_reply(call.body["model"], {"Well": 0.9, "Yes": 0.1}), "gave no probabilities"),
    ],
)
def test_an_engine_that_cannot_answer_fails(fault, advice, engine, hunch):
    engine.fault = fault
    report = hunch("doctor", "--model", "openai:gpt-4.1-mini", code=1)
    assert advice in report
    assert "running again" not in report


@pytest.mark.parametrize(
    ("deployment", "served", "advice"),
    [
        ("prod", "gpt-4o-2024-08-06", "set HUNCH_AZURE_PRICE=2.5,10."),
        ("gpt-4o", "gpt-4o", "set HUNCH_AZURE_PRICE=2.5,10."),
        ("prod", "prod", "the default cap cannot protect you"),
    ],
)
def test_an_unpriced_deployment_is_told_which_caps_hold(
    deployment, served, advice, engine, hunch, monkeypatch
):
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", engine.url)
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", KEY)
    engine.fault = lambda _, reply: reply.update(model=served)
    report = hunch("doctor", "--model", f"azure:{deployment}")
    assert "a cap of your own will ask nothing" in report
    assert advice in report


def test_a_version_that_has_moved_since_the_stored_answers_fails(engine, hunch, tmp_path):
    engine.fault = lambda call, reply: reply.update(model=f"jev-1.14.{min(call.number, 1)}")
    judge(path := write_spec(tmp_path, model="jev-1.14"), body="a")
    assert "stored answers came from 'jev-1.14.0'" in hunch("doctor", path, code=1)


def test_each_step_of_a_dbt_set_up_is_checked(engine, hunch, tmp_path, monkeypatch):
    monkeypatch.delenv("DBT_PROFILES_DIR", raising=False)
    path = write_spec(tmp_path / "hunch")
    (tmp_path / "dbt_project.yml").write_text("name: shop\nprofile: shop\n")
    (profiles := tmp_path / "profiles.yml").write_text("shop: {target: a, outputs: {a: {type: duckdb}}}")
    report = hunch("doctor", path, code=1)
    for advice in ("Add `plugins:", "run `dbt deps`", "`hunch sync` would change 2 files"):
        assert advice in report
    (tmp_path / "dbt_packages/hunch").mkdir(parents=True)
    hunch("sync")
    profiles.write_text(profiles.read_text().replace("duckdb", "duckdb, plugins: [{module: dbt_hunch}]"))
    assert "loads the plugin" in hunch("doctor", path)
    profiles.write_text(
        profiles.read_text().replace("dbt_hunch", "dbt_hunch, config: {store: profiles.yml/s}")
    )
    assert "is not a folder" in hunch("doctor", path, code=1)
    profiles.write_text(profiles.read_text().replace("store:", "max_cots:"))
    assert "Did you mean 'max_cost'" in hunch("doctor", path, code=1)


def test_a_warning_is_not_repeated_by_the_root_logger(engine, hunch, tmp_path, caplog):
    path = write_spec(tmp_path, calibration="t.calibration.json")
    assert "is calibrated for another engine" in hunch("doctor", path, "--model", "systemone:big")
    assert not caplog.records
