from datetime import timedelta
from pathlib import Path

import click

from hunch_duckdb.agents.spans import import_spans
from hunch_duckdb.cli import options
from hunch_duckdb.cli.terminal import say, show
from hunch_duckdb.datasets.dataset import open_datasets
from hunch_duckdb.errors import SourceError
from hunch_duckdb.hunch_ai import import_hunch_ai, is_sqlite
from hunch_duckdb.pipeline.checks import load_project
from hunch_duckdb.pipeline.loading import pipeline_for
from hunch_duckdb.reporting.store import as_terminal, carried_over
from hunch_duckdb.sources.location import find_files
from hunch_duckdb.store import transfer
from hunch_duckdb.store.location import local_path, store_from_here
from hunch_duckdb.store.shared import VARIABLE, SharedStore
from hunch_duckdb.store.store import Store


@click.group("store", invoke_without_command=True)
@click.option("--store", "path", type=options.FILE, help="The store's file.")
@click.pass_context
def command(ctx: click.Context, path: Path | None) -> None:
    """Show the store's size and spend, or move and remove its answers.

    The store is HUNCH_STORE, or the nearest .hunch/store.duckdb at or above this folder, or that of the specs
    in hunch/.

    \b
    Example:
      hunch store
    """
    store = ctx.obj = Store(store_from_here(path))
    if not store.path.exists() and ctx.invoked_subcommand in (None, "export", "push", "prune"):
        say(f"There is no store at {store.path} yet. The first answer creates it.")
        ctx.exit(1 if ctx.invoked_subcommand else 0)
    store.writer.checkpoint_if_free()
    if ctx.invoked_subcommand is None:
        show(as_terminal(store))


_location = click.argument("location", envvar=VARIABLE)


def _report(verb: str, moved: transfer.Moved) -> None:
    say(f"{verb} {moved.answers:,} new answers and {moved.ledger_entries:,} ledger entries.")


@command.command("export")
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.pass_obj
def export(store: Store, folder: Path) -> None:
    """Write answers and spend to FOLDER as Parquet, adding only what it lacks."""
    _report("Exported", transfer.export_parquet(store, local_path(folder)))


@command.command("import")
@click.argument("paths", nargs=-1, required=True)
@click.option(
    "--spec",
    type=click.Path(exists=True, path_type=Path),
    metavar="PATH",
    help="The spec or folder whose answers to take from a store of hunch-ai.",
)
@options.source
@options.model
@click.pass_context
def import_(
    ctx: click.Context, paths: tuple[str, ...], spec: Path | None, source: str | None, model: str | None
) -> None:
    """Add the answers in PATHS. Stored answers stay as they are.

    A folder is one that `hunch store export` wrote. A store of hunch-ai needs --spec, and gives the
    answers for that spec's rows. Any other file or glob holds Pydantic AI's spans, as OTLP/JSON lines.

    \b
    Examples:
      hunch store import traces/*.jsonl
      hunch store import .hunch/store.sqlite --spec hunch/triage.yml
    """
    store: Store = ctx.obj
    folders = [Path(path) for path in paths if local_path(path).is_dir()]
    patterns = [path for path in paths if Path(path) not in folders]
    files = [file for pattern in patterns for file in find_files(pattern, Path.cwd())]
    if spec or source or model or any(map(is_sqlite, files)):
        if not spec:
            raise click.UsageError("A store of hunch-ai holds no rows. Name their spec with --spec.")
        if others := [*folders, *(file for file in files if not is_sqlite(file))]:
            raise click.UsageError(f"--spec is for the store.sqlite of hunch-ai, and {others[0]} is not one.")
        chosen = store.path if ctx.parent and ctx.parent.params["path"] else None
        pipeline = pipeline_for(load_project(spec, model=model), None, chosen)
        datasets = open_datasets(pipeline, source=source)
        for file in files:
            show(carried_over(import_hunch_ai(file, datasets), pipeline.store))
        return
    for folder in folders:
        _report("Imported", transfer.import_parquet(store, folder.resolve()))
    if files:
        imported = import_spans(store, files)
        usable = f"{imported.usable:,} usable in {imported.spans:,} decide spans"
        say(f"Imported {imported.new:,} new answers, of {usable}.")
        for note in imported.notes:
            say(f"  {note}")
        if not imported.usable:
            raise SourceError("No answer in these files can be used; nothing imported.")


@command.command("pull")
@_location
@click.pass_obj
def pull(store: Store, location: str) -> None:
    """Add the answers of the shared store at LOCATION, which is HUNCH_SHARED_STORE by default."""
    _report("Pulled", SharedStore(store, location).pull())


@command.command("push")
@_location
@click.pass_obj
def push(store: Store, location: str) -> None:
    """Add to the shared store at LOCATION what it lacks. LOCATION is HUNCH_SHARED_STORE by default."""
    _report("Pushed", SharedStore(store, location).push())


@command.command("merge")
@click.argument("other", type=options.FILE)
@click.pass_obj
def merge(store: Store, other: Path) -> None:
    """Add the answers and spend of the OTHER store file. Stored answers stay as they are."""
    _report("Merged", transfer.merge(store, Store(local_path(other))))


@command.command("prune")
@click.option("--model", metavar="MODEL", help="Answers from this engine.")
@click.option("--older-than", type=click.IntRange(0, 36_500), metavar="DAYS", help="Answers older than this.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
@click.pass_obj
def prune(store: Store, model: str | None, older_than: int | None, yes: bool) -> None:
    """Remove the answers that match every option given. The ledger is kept."""
    if model is None and older_than is None:
        raise click.UsageError("Say what to remove, with --model or --older-than.")
    age = None if older_than is None else timedelta(days=older_than)
    if not yes and (count := transfer.prune(store, model=model, older_than=age, dry_run=True)):
        click.confirm(f"Remove {count:,} answers? Needing them again means paying again.", abort=True)
    say(f"Removed {transfer.prune(store, model=model, older_than=age, dry_run=False):,} answers.")
