import json

import pytest
from click.testing import CliRunner

from hunch_duckdb.cli import main
from hunch_duckdb.hook.install import SETTINGS, install

THEIRS = {
    "permissions": {"deny": ["Read(./.env)"]},
    "env": {"GREETING": "héllo"},
    "hooks": {
        "PreToolUse": [{"matcher": "Bash", "hooks": [{"type": "command", "command": "./lint.sh"}]}],
        "Stop": [],
    },
}


def hook(verb, folder, code=0):
    result = CliRunner().invoke(main, ["hook", verb, str(folder)], catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result.output


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture
def settings(tmp_path):
    (tmp_path / SETTINGS).parent.mkdir()
    return tmp_path / SETTINGS


def test_installing_twice_is_installing_once_and_uninstalling_leaves_nothing(tmp_path):
    hook("install", tmp_path)
    once = contents(tmp_path)
    assert "already has the hook" in hook("install", tmp_path)
    assert contents(tmp_path) == once
    hook("uninstall", tmp_path)
    assert "no hook to remove" in hook("uninstall", tmp_path)
    assert contents(tmp_path) == {}


def test_other_settings_a_link_and_the_files_mode_are_kept(tmp_path, settings):
    real = tmp_path / "shared.json"
    real.write_text(json.dumps(THEIRS))
    real.chmod(0o600)
    settings.symlink_to(real)
    hook("install", tmp_path)
    installed = json.loads(real.read_text())
    ours = installed["hooks"]["PreToolUse"].pop()
    assert installed == THEIRS
    assert (ours["matcher"], ours["hooks"][0]["type"], ours["hooks"][0]["timeout"]) == (
        "Bash|PowerShell|Monitor",
        "command",
        30,
    )
    hook("uninstall", tmp_path)
    assert json.loads(real.read_text()) == THEIRS
    assert (settings.is_symlink(), real.stat().st_mode & 0o777) == (True, 0o600)


def test_a_hook_added_beside_ours_survives(project):
    settings = json.loads((project / SETTINGS).read_text())
    settings["hooks"]["PreToolUse"][0]["hooks"].append(theirs := {"type": "command", "command": "./log.sh"})
    (project / SETTINGS).write_text(json.dumps(settings))
    hook("uninstall", project)
    assert json.loads((project / SETTINGS).read_text())["hooks"]["PreToolUse"][0]["hooks"] == [theirs]


def test_an_edited_guard_is_neither_replaced_nor_removed(project):
    (project / "hunch/command_guard.yml").write_text("# mine")
    edited = contents(project / "hunch")
    hook("install", project)
    hook("uninstall", project)
    assert contents(project / "hunch") == edited
    assert not (project / SETTINGS).exists()


@pytest.mark.parametrize(
    "text",
    [
        "{,}",
        "[]",
        '{"hooks": []}',
        '{"hooks": {"PreToolUse": {}}}',
        '{"hooks": {"PreToolUse": [{"hooks": [1]}]}}',
    ],
)
@pytest.mark.parametrize("verb", ["install", "uninstall"])
def test_settings_that_cannot_be_understood_are_left_alone(verb, text, tmp_path, settings):
    settings.write_text(text)
    before = contents(tmp_path)
    assert "nothing changed" in hook(verb, tmp_path, code=1)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("neighbours", [[], [{"type": "command", "command": "./lint.sh"}]])
def test_installing_again_adds_monitor_to_the_guard_of_the_first_release_alone(tmp_path, neighbours):
    install(tmp_path)
    settings = json.loads((tmp_path / SETTINGS).read_text())
    [current] = settings["hooks"]["PreToolUse"]
    settings["hooks"]["PreToolUse"] = [{"matcher": "Bash|PowerShell", "hooks": current["hooks"] + neighbours}]
    (tmp_path / SETTINGS).write_text(json.dumps(settings))
    install(tmp_path)
    others = [{"matcher": "Bash|PowerShell", "hooks": neighbours}] if neighbours else []
    assert json.loads((tmp_path / SETTINGS).read_text())["hooks"]["PreToolUse"] == [*others, current]
    assert "Monitor" in current["matcher"].split("|")
