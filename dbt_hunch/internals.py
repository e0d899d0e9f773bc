"""Everything that reaches past dbt-duckdb's plugin interface into dbt itself."""

import io
import json
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from dbt.adapters.factory import FACTORY
from dbt.flags import get_flags
from dbt_common.events.base_types import EventLevel
from dbt_common.events.contextvars import get_node_info
from dbt_common.events.event_manager_client import add_callback_to_manager
from dbt_common.events.functions import fire_event
from dbt_common.events.types import Note
from dbt_common.invocation import get_invocation_id

from hunch_duckdb.dbt.manifest import Json, current_rows
from hunch_duckdb.dbt.node import Node
from hunch_duckdb.errors import HunchError


class Command(NamedTuple):
    invocation_id: str
    name: str
    project_dir: Path
    variables: dict[str, Any]


def current_command() -> Command:
    flags = get_flags()  # type: ignore[no-untyped-call]
    name = {"generate": "docs generate", "freshness": "source freshness"}.get(flags.WHICH, flags.WHICH)
    folder = Path(getattr(flags, "PROJECT_DIR", None) or ".").resolve()
    return Command(get_invocation_id(), name, folder, dict(getattr(flags, "VARS", None) or {}))


def current_target() -> str:
    adapter: Any = FACTORY.adapters["duckdb"]
    return str(adapter.config.target_name)


def current_node() -> Node:
    """Call this on one of dbt's own threads, since no other knows its node."""
    info = get_node_info()
    if not info:
        return Node()
    node = Node(info["unique_id"], info["node_name"], info["resource_type"], info["materialized"])
    manifest: Any = FACTORY.adapters["duckdb"].get_macro_resolver()
    nodes = getattr(manifest, "nodes", {})
    if (found := nodes.get(node.id)) is None:
        return node
    tables, queries, parents = [], [found], list(found.depends_on_nodes)
    for parent in filter(None, map(nodes.get, parents)):
        if parent.config.materialized in ("view", "ephemeral"):
            queries.append(parent)
            parents += [each for each in parent.depends_on_nodes if each not in parents]
        else:
            tables.append(parent.relation_name)
    return replace(
        node,
        relation=found.relation_name,
        on_schema_change=found.config.get("on_schema_change"),
        tables=tuple(tables),
        code="\n".join(_code_of(queries, manifest.macros)),
        is_python=getattr(found, "language", None) == "python",
        current_rows=_current_rows(nodes.get(getattr(found, "attached_node", None))),
    )


def _current_rows(tested: Any) -> str | None:
    return current_rows(tested.config.to_dict()) if tested and tested.resource_type == "snapshot" else None


def _code_of(nodes: Sequence[Any], macros: dict[str, Any]) -> Iterator[str]:
    """The source of the nodes and of the macros which they call, apart from dbt's and this package's."""
    yield from (node.raw_code for node in nodes)
    called = list(dict.fromkeys(each for node in nodes for each in node.depends_on.macros))
    for macro in filter(None, map(macros.get, called)):
        if macro.package_name not in ("dbt", "dbt_duckdb", "hunch"):
            yield macro.macro_sql
            called += [each for each in macro.depends_on.macros if each not in called]


class _DbtLog(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        level = EventLevel.WARN if record.levelno >= logging.WARNING else EventLevel.INFO
        fire_event(Note(msg=f"hunch: {record.getMessage()}"), level)


def log_to_dbt_until_the_end(then: Callable[[], None]) -> None:
    """Send hunch's log to dbt's, and call `then` when the command ends, however it ends.

    An on-run-end hook would miss `show` and `run-operation`, and projects without the dbt package.
    """
    log, handler = logging.getLogger("hunch"), _DbtLog()
    level, propagate = log.level, log.propagate
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False

    def watch(event: Any) -> None:
        if event.info.name == "CommandCompleted":
            try:
                then()
            finally:
                log.removeHandler(handler)
                log.setLevel(level)
                log.propagate = propagate

    add_callback_to_manager(watch)


def invoke(arguments: Sequence[str], manifest: Any = None) -> Any:
    """Run a dbt command in this process, and give its result."""
    from dbt.cli.main import dbtRunner

    outcome = dbtRunner(manifest).invoke(list(arguments))
    if not outcome.success:
        raise HunchError(f"`dbt {arguments[0]}` failed: {outcome.exception or 'run it to see why.'}")
    return outcome.result


def select(arguments: Sequence[str], manifest: Any) -> set[str]:
    """The unique ids that a selection names."""
    with redirect_stdout(io.StringIO()):
        listed = invoke(["ls", "--output", "json", "--output-keys", "unique_id", *arguments], manifest)
    return {json.loads(line)["unique_id"] for line in listed}


def as_json(manifest: Any) -> Json:
    """The parts of a manifest that hunch reads, as manifest.json has them."""
    parts = {"nodes": manifest.nodes, "sources": manifest.sources, "macros": manifest.macros}
    return {name: {key: each.to_dict() for key, each in part.items()} for name, part in parts.items()}


def seed_types(file: Path, config: Json) -> dict[str, str]:
    from dbt.adapters.duckdb.impl import DuckDBAdapter
    from dbt_common.clients.agate_helper import from_csv

    try:
        table = from_csv(str(file), text_columns=config["column_types"], delimiter=config["delimiter"])
    except (OSError, ValueError) as error:
        raise HunchError(f"dbt cannot read the seed {file}: {error}") from error
    return {
        name: config["column_types"].get(name) or DuckDBAdapter.convert_type(table, position)
        for position, name in enumerate(table.column_names)
    }


@contextmanager
def warehouse() -> Iterator[Any]:
    """A cursor on the database of the last command's target."""
    adapter: Any = FACTORY.adapters.get("duckdb")
    if adapter is None:
        raise HunchError("The dbt target is not of type duckdb.")
    with adapter.connection_named("hunch"):
        yield adapter.connections.get_thread_connection().handle.cursor()
