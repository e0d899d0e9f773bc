"""Compiles a selection with dbt, for `hunch cost` to price."""

import json
from collections.abc import Sequence
from graphlib import TopologicalSorter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from dbt_hunch import internals
from dbt_hunch.plugin import settings_in
from hunch_duckdb.dbt.pricing import Model, ModelCost, Pricing
from hunch_duckdb.dbt.settings import BUY_ON_READ_VARIABLE
from hunch_duckdb.errors import HunchError
from hunch_duckdb.spec.quoting import literal

_BUILT = ("model", "snapshot", "seed")


def price_models(
    selection: Sequence[str], options: Sequence[str], variables: dict[str, Any], *, full_refresh: bool
) -> tuple[Pricing, list[ModelCost]]:
    """`selection` is dbt's arguments that choose nodes, and `options` those that every command takes."""
    with TemporaryDirectory() as scratch:
        # A target path of its own keeps the last build's artifacts, which `dbt retry` and `state:` read.
        shared = [*options, "--target-path", scratch, "--log-level", "none", "--no-write-json"]
        shared += ["--vars", json.dumps(variables | {BUY_ON_READ_VARIABLE: False}, default=str)]
        manifest = internals.invoke(["parse", *shared])
        selected = internals.select([*selection, *shared], manifest)
        nodes = _with_ancestors(manifest.nodes, selected)
        if not nodes:
            raise HunchError("The selection matches no model. Check it with `dbt ls`.")
        to_compile = [f"fqn:{'.'.join(node.fqn)}" for node in nodes]
        refresh = ["--full-refresh"] if full_refresh else []
        arguments = ["compile", "--indirect-selection", "empty", *refresh, *shared, "--select", *to_compile]
        internals.invoke(arguments, manifest)
    hooks = [node.raw_code for node in manifest.nodes.values() if node.resource_type == "operation"]
    models = [_as_model(manifest.nodes[node.unique_id], node.unique_id in selected, hooks) for node in nodes]
    with internals.warehouse() as (credentials, cursor):
        pricing = Pricing(internals.current_command().project_dir, settings_in(credentials, {}))
        return pricing, pricing.price(cursor, models)


def _with_ancestors(nodes: dict[str, Any], selected: set[str]) -> list[Any]:
    parents: dict[str, list[str]] = {}
    waiting = sorted(selected)
    for unique_id in waiting:
        if unique_id not in parents and unique_id in nodes and nodes[unique_id].resource_type in _BUILT:
            parents[unique_id] = nodes[unique_id].depends_on_nodes
            waiting += parents[unique_id]
    return [nodes[each] for each in TopologicalSorter(parents).static_order() if each in parents]


def _as_model(node: Any, selected: bool, project_hooks: Sequence[str]) -> Model:
    sql: str | None
    if node.resource_type == "seed":
        file = Path(node.root_path, node.original_file_path)
        types = internals.seed_types(file, node.config)
        columns = ", ".join(f"{literal(name)}: {literal(kind)}" for name, kind in types.items())
        sql = f"""from read_csv(
            {literal(file)}, header = true, delim = {literal(node.config.delimiter)}, columns = {{{columns}}},
            nullstr = ['', 'null', 'NULL', 'Null']
        )"""
    else:
        sql = node.compiled_code if node.language == "sql" else None
    key = node.config.get("unique_key") or ()
    return Model(
        node.unique_id,
        node.name,
        node.relation_name,
        node.alias,
        sql,
        node.config.materialized,
        tuple(node.depends_on_nodes),
        selected,
        (key,) if isinstance(key, str) else tuple(key),
        "\n".join([*project_hooks, *(hook.sql for hook in (*node.config.pre_hook, *node.config.post_hook))]),
        bool(node.config.get("sql_header")) or "set_sql_header" in node.raw_code,
    )
