import json
from functools import partial
from pathlib import Path

import click

from hunch_duckdb.cli import options
from hunch_duckdb.cli.terminal import say
from hunch_duckdb.errors import Problem, SpecError
from hunch_duckdb.pipeline.checks import load_project
from hunch_duckdb.sources.needed import check_header, require_target
from hunch_duckdb.spec.schema import json_schema
from hunch_duckdb.spec.suggestions import suggestions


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
        try:
            check = partial(check_header, replacement=source)
            project = load_project(path, model=model, target=target, check=check)
            require_target(project, source)
        except SpecError as error:
            problems += error.problems
        else:
            say(f"{path}: ok ({', '.join(project.judgments)})")
            for judgment in project.judgments.values():
                for suggestion in suggestions(judgment):
                    say(f"{judgment.label}: {suggestion}", color="yellow")
    if problems:
        raise SpecError(problems)
