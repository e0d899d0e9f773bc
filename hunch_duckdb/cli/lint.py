import json
from pathlib import Path

import click

from hunch_duckdb.cli import options
from hunch_duckdb.cli.terminal import say
from hunch_duckdb.commands.lint import lint
from hunch_duckdb.errors import Problem, SpecError
from hunch_duckdb.spec.schema import json_schema


@click.command("lint")
@click.argument("paths", nargs=-1, type=click.Path(exists=True, path_type=Path))
@options.source
@options.model
@options.target
@click.option("--schema", is_flag=True, help="Print the spec's JSON Schema, for editors.")
def command(
    paths: tuple[Path, ...], source: str | None, model: str | None, target: str | None, schema: bool
) -> None:
    """Check specs, or folders of them, and report every problem with its line.

    It reads each source's header. It runs no user code and asks nothing.

    \b
    Example:
      hunch lint hunch/
    """
    if schema:
        say(json.dumps(json_schema(), indent=2))
        return
    if not paths:
        raise click.UsageError("Give a spec, or a folder of specs.")
    problems: list[Problem] = []
    for path in paths:
        result = lint(path, source=source, model=model, target=target)
        problems += result.problems
        if result.passed:
            say(f"{path}: ok ({', '.join(result.judgments)})")
        for suggestion in result.suggestions:
            say(str(suggestion), color="yellow")
    if problems:
        raise SpecError(problems)
