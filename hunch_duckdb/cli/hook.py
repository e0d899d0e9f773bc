import io
import os
import sys
from pathlib import Path

import click

from hunch_duckdb.cli import options
from hunch_duckdb.cli.terminal import say
from hunch_duckdb.hook import guard, install, protocol

_project = click.argument(
    "project", default=".", type=click.Path(exists=True, file_okay=False, path_type=Path)
)


@click.group("hook")
def command() -> None:
    """Guard a coding agent's shell commands: Claude Code asks you before a risky one runs.

    \b
    Example:
      hunch hook install
    """


def _report(changes: install.Changes) -> None:
    for path, change in changes.items():
        say(f"{path}: {change}")


@command.command("install")
@_project
@click.option(
    "--log/--no-log",
    default=None,
    help="Keep each command, redacted, for --traffic.  [default: off, or as installed before]",
)
def install_(project: Path, log: bool | None) -> None:
    """Copy the guard and its examples into PROJECT's hunch/ folder, and add the hook to its settings."""
    _report(install.install(project, log=log))
    say("\nThe guard sends each command, redacted, to Jev. Set TYPESAFE_API_KEY where Claude Code runs;")
    say(f"without it, every command asks you. To measure the guard: hunch test {project / protocol.SPEC}")


@command.command("uninstall")
@_project
def uninstall(project: Path) -> None:
    """Remove the hook from PROJECT's settings, and the guard's files unless you edited them."""
    _report(install.uninstall(project))


@command.command("run")
@click.argument("spec", required=False, type=click.Path(readable=False, path_type=Path))
@click.option(
    "--deadline",
    type=click.FloatRange(0, protocol.LONGEST_DEADLINE_SECONDS),
    default=protocol.DEADLINE_SECONDS,
    show_default=True,
    metavar="SECONDS",
    help="Ask a person if there is no answer by then.",
)
@click.option("--log", is_flag=True, help="Keep the command, redacted, for --traffic.")
@options.max_cost
def run(spec: Path | None, deadline: float, log: bool, max_cost: float | None) -> None:
    """Read a PreToolUse event on standard input, and ask for a person if SPEC objects or cannot answer.

    SPEC is the project's hunch/command_guard.yml unless given. Nothing is printed when there is no objection,
    which leaves the command to Claude Code's own permissions.
    """
    spec = spec or Path(os.environ.get("CLAUDE_PROJECT_DIR", "."), protocol.SPEC)
    event = sys.stdin.buffer if sys.stdin else io.BytesIO()
    if reason := guard.check(event, spec, deadline=deadline, max_cost=max_cost, log=log):
        say(protocol.ask_a_person(reason))
    # An orderly exit could hang or fail, and Claude Code would then ignore the decision.
    os._exit(0)
