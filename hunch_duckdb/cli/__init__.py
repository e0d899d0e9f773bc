"""The `hunch` command: one module for each subcommand, and the only code that prints or exits."""

from importlib import import_module
from typing import Any

import click

from hunch_duckdb.cli.terminal import complain, log_to_terminal
from hunch_duckdb.errors import ArgumentError, HunchError, SpecError, StoppedError

# Summaries are kept here so that `hunch --help` imports no command.
COMMANDS = {
    "ask": "Ask one question of a file's rows, and keep it as a spec.",
    "init": "Write a starter spec, or a starter dbt project.",
    "lint": "Check specs, asking nothing.",
    "doctor": "Check the engine, the store and dbt, with one tiny request.",
    "compile": "Show the first request and the cost, sending nothing.",
    "run": "Judge every row and write the answers.",
    "test": "Measure the answers against gold, and enforce the thresholds.",
    "calibrate": "Correct the probabilities from gold, and choose act.",
    "diff": "Show what a change to a spec does to its answers.",
    "review": "Build gold in the terminal, a browser or a spreadsheet.",
    "docs": "Write a report of each judgment's quality, as one HTML page.",
    "distill": "Train a free local student from stored answers and gold.",
    "sync": "Write the dbt macros that let dbt see each spec.",
    "cost": "Price dbt models before building them.",
    "fill": "Get and publish answers for a dbt that has no plugin.",
    "hook": "Guard a coding agent's shell commands.",
    "traffic": "Show or erase the rows that an application has logged.",
    "store": "Show, export, import, merge or prune stored answers.",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"{__name__}.{cmd_name}").command if cmd_name in COMMANDS else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with log_to_terminal():
                return super().invoke(ctx)
        except (KeyboardInterrupt, StoppedError) as error:
            complain(str(error) or "Stopped by Ctrl-C.")
            ctx.exit(130)
        except HunchError as error:
            complain(str(error))
            ctx.exit(2 if isinstance(error, ArgumentError | SpecError) else 1)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="hunch-duckdb")
def main() -> None:
    """Put a model's decisions in a table, and know how often they are right.

    \b
    Start with:
      hunch ask "Is the customer asking for a refund?" messages.csv

    Exit codes: 0 done; 1 a check failed, or the work stopped; 2 a spec or an argument is wrong.
    """
