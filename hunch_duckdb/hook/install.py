"""Put the guard's files and its hook into a project, and take them out again."""

import json
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.resources import files
from pathlib import Path
from typing import Any

from hunch_duckdb.errors import HunchError
from hunch_duckdb.files import write_atomically
from hunch_duckdb.hook.protocol import EVENT, SHELL_TOOLS, SPEC, TIMEOUT_SECONDS, ask_a_person

SETTINGS = ".claude/settings.json"
_FILES = (SPEC, "hunch/commands.csv")
_EARLIER_TOOLS = "Bash|PowerShell"
"""The matcher that 0.1.0 wrote. Installing again replaces it; one that a person chose is kept."""
_RUN = "-m hunch_duckdb hook run"
_LOG = " --log"
_PROJECT = '"$CLAUDE_PROJECT_DIR"'

Changes = dict[str, str]
"""What happened to each file, by its path in the project."""


def hook_command(project: Path, python: Path, *, log: bool = False) -> str:
    # Relative where it can be, so that the settings work in every clone that has the same environment.
    program = shlex.quote(python.as_posix())
    if python.is_relative_to(project):
        program = f"{_PROJECT}/{shlex.quote(python.relative_to(project).as_posix())}"
    reason = "the guard could not start, so this command is unchecked. Run: hunch hook install"
    # -P keeps the working folder's modules out of the guard. Claude Code lets a command through when its
    # hook fails, so a failure is turned into a question.
    return f"{program} -P {_RUN} {_PROJECT}/{SPEC}{_LOG * log} || echo {shlex.quote(ask_a_person(reason))}"


def install(project: Path, python: Path | None = None, *, log: bool | None = None) -> Changes:
    """Files that exist are kept, and so is everything else in the settings. So is logging, unless given."""
    project = project.absolute()
    changes: Changes = {}
    with _translating_errors():
        settings = _read_settings(project / SETTINGS)
        for name in _FILES:
            path = project / name
            changes[name] = "kept" if path.exists() else "written"
            if not path.exists():
                write_atomically(path, _shipped(name))
        before = json.dumps(settings)
        groups = settings.setdefault("hooks", {}).setdefault(EVENT, [])
        if log is None:
            hooks = (hook for group in groups for hook in group["hooks"] if _is_ours(hook))
            log = any(f"{_LOG} " in hook["command"] for hook in hooks)
        command = hook_command(project, python or Path(sys.executable), log=log)
        _drop_ours(groups, [group for group in groups if group.get("matcher") == _EARLIER_TOOLS])
        ours = [hook for group in groups for hook in group["hooks"] if _is_ours(hook)]
        if not ours:
            ours = [{"type": "command"}]
            groups.append({"matcher": SHELL_TOOLS, "hooks": ours})
        for hook in ours:
            hook.update(command=command, timeout=TIMEOUT_SECONDS)
        changes[SETTINGS] = "already has the hook" if json.dumps(settings) == before else "hook added"
        if json.dumps(settings) != before:
            _write_settings(project / SETTINGS, settings)
    return changes


def uninstall(project: Path) -> Changes:
    """Files that were edited are kept."""
    with _translating_errors():
        changes = {SETTINGS: "hook removed" if _remove_hook(project / SETTINGS) else "has no hook to remove"}
        present = [name for name in _FILES if (project / name).exists()]
        # They go or stay together: an edited spec still needs its rows.
        edited = any((project / name).read_bytes() != _shipped(name) for name in present)
        for name in present:
            changes[name] = "kept, because the guard was edited" if edited else "removed"
            if not edited:
                _remove(project / name)
    return changes


def _remove_hook(path: Path) -> bool:
    settings = _read_settings(path)
    groups = settings.get("hooks", {}).get(EVENT, [])
    if not _drop_ours(groups, groups):
        return False
    for parent, name in ((settings["hooks"], EVENT), (settings, "hooks")):
        if not parent[name]:
            del parent[name]
    if settings or path.is_symlink():
        _write_settings(path, settings)
    else:
        _remove(path)
    return True


def _drop_ours(groups: list[Any], among: list[Any]) -> bool:
    """Remove the guard from some of the groups, and any group that this empties. True if it was there."""
    holding = [group for group in among if any(map(_is_ours, group["hooks"]))]
    for group in holding:
        group["hooks"] = [hook for hook in group["hooks"] if not _is_ours(hook)]
        if not group["hooks"]:
            groups.remove(group)
    return bool(holding)


def _is_ours(hook: dict[str, Any]) -> bool:
    return _RUN in str(hook.get("command"))


def _shipped(name: str) -> bytes:
    return (files("hunch_duckdb.hook") / "files" / Path(name).name).read_bytes()


def _read_settings(path: Path) -> dict[str, Any]:
    try:
        settings: dict[str, Any] = json.loads(path.read_bytes().strip() or "{}") if path.exists() else {}
        groups = settings.get("hooks", {}).get(EVENT, [])
        if isinstance(groups, list) and all(type(hook) is dict for each in groups for hook in each["hooks"]):
            return settings
    except ValueError as error:
        raise HunchError(f"{path} is not valid JSON ({error}); nothing changed. Repair it first.") from error
    except (AttributeError, KeyError, TypeError):
        pass
    shape = f'{{"hooks": {{"{EVENT}": [{{"hooks": […]}}]}}}}'
    raise HunchError(f"{path} is not shaped as {shape}; nothing changed.")


def _write_settings(path: Path, settings: dict[str, Any]) -> None:
    """Atomically, because Claude Code may be reading the file."""
    text = json.dumps(settings, indent=2, ensure_ascii=False) + "\n"
    write_atomically(path, text.encode(errors="backslashreplace"))


def _remove(path: Path) -> None:
    path.unlink()
    with suppress(OSError):  # The folder goes only if that emptied it.
        path.parent.rmdir()


@contextmanager
def _translating_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        advice = "Put that right, and run this again."
        raise HunchError(f"{error.filename}: {error.strerror}. {advice}") from error
