"""What `hunch cost` and `hunch fill` need of dbt's manifest, which dbt 1 and dbt 2 write alike."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

from hunch_duckdb.spec.quoting import literal

Json = Mapping[str, Any]
SeedTypes = Callable[[Path, Json], dict[str, str]]
"""Gives the type of each of a seed's columns, from its file and its config."""

_BUILT = ("model", "snapshot", "seed")


@dataclass(frozen=True, eq=False)
class Model:
    """A compiled model, snapshot or seed."""

    id: str
    name: str
    relation: str | None
    """The name that `ref()` gives. None for an ephemeral model, whose SQL is inside its children's."""
    alias: str
    sql: str | None
    """None for a Python model."""
    materialized: str
    parents: tuple[str, ...]
    selected: bool
    unique_key: tuple[str, ...]
    hooks: str
    """The uncompiled SQL of its own hooks and the project's."""
    has_header: bool
    is_whole: bool
    """Whether it leaves the choice of rows to `judged_rows`, never calling is_incremental() itself."""
    config: Json


@dataclass(frozen=True)
class SpecTest:
    """A use of `hunch.spec_tests`."""

    id: str
    name: str
    judgment: str
    answers: str
    tested: str
    """The unique id of the model or source."""
    source: str | None
    """The relation, if it is a source."""
    current_rows: str | None


def to_compile(manifest: Json, selected: set[str]) -> list[str]:
    """The selected models, those that selected spec tests read, and their ancestors, parents first."""
    nodes, parents = manifest["nodes"], {}
    waiting = sorted(selected) + [test.tested for test in spec_tests(manifest, selected)]
    for unique_id in waiting:
        if unique_id not in parents and nodes.get(unique_id, {}).get("resource_type") in _BUILT:
            parents[unique_id] = nodes[unique_id]["depends_on"].get("nodes", [])
            waiting += parents[unique_id]
    return [each for each in TopologicalSorter(parents).static_order() if each in parents]


def models(manifest: Json, selected: set[str], seed_types: SeedTypes) -> Iterator[Model]:
    nodes = manifest["nodes"]
    operations = [node["raw_code"] for node in nodes.values() if node["resource_type"] == "operation"]
    for node in map(nodes.get, to_compile(manifest, selected)):
        config = node["config"]
        sql: str | None
        if is_seed := node["resource_type"] == "seed":
            sql = _seed_sql(Path(node["root_path"], node["original_file_path"]), config, seed_types)
        else:
            sql = node["compiled_code"] if node.get("language", "sql") == "sql" else None
        materialized = "seed" if is_seed else config["materialized"]
        key = config.get("unique_key") or ()
        hooks = (hook["sql"] for when in ("pre-hook", "post-hook") for hook in config.get(when) or ())
        yield Model(
            node["unique_id"],
            node["name"],
            None if materialized == "ephemeral" else node["relation_name"],
            node["alias"],
            sql,
            materialized,
            tuple(node["depends_on"].get("nodes", ())),
            node["unique_id"] in selected,
            (key,) if isinstance(key, str) else tuple(key),
            "\n".join([*operations, *hooks]),
            bool(config.get("sql_header")) or "set_sql_header" in node.get("raw_code", ""),
            _is_whole(node, manifest["macros"]),
            config,
        )


def spec_tests(manifest: Json, selected: set[str]) -> Iterator[SpecTest]:
    for node in filter(None, map(manifest["nodes"].get, sorted(selected))):
        about = node.get("test_metadata") or {}
        if (about.get("namespace"), about.get("name")) != ("hunch", "spec_tests"):
            continue
        given, tested = about["kwargs"], node.get("attached_node") or node["depends_on"]["nodes"][-1]
        answers = given.get("answers") or given.get("column_name")
        if given.get("judgment") and answers:  # Otherwise the test itself says what is missing.
            source = manifest["sources"].get(tested, {}).get("relation_name")
            model = manifest["nodes"].get(tested, {})
            current = current_rows(model["config"]) if model.get("resource_type") == "snapshot" else None
            yield SpecTest(
                node["unique_id"], node["name"], given["judgment"], answers, tested, source, current
            )


def whole_models(manifest: Json) -> dict[str, str]:
    """The checksum of each incremental model that never calls is_incremental() itself."""
    return {
        unique_id: node["checksum"]["checksum"]
        for unique_id, node in manifest["nodes"].items()
        if node["config"].get("materialized") == "incremental" and _is_whole(node, manifest["macros"])
    }


def snapshot_column(config: Json, name: str) -> str:
    return str((config.get("snapshot_meta_column_names") or {}).get(name) or name)


def current_rows(config: Json) -> str:
    """The SQL condition that leaves out a snapshot's closed and deleted rows."""
    valid_to, deleted = snapshot_column(config, "dbt_valid_to"), snapshot_column(config, "dbt_is_deleted")
    is_open = f"({valid_to} is null or {valid_to} = {config.get('dbt_valid_to_current') or 'null'})"
    return f"{is_open} and {deleted} <> 'True'" if config.get("hard_deletes") == "new_record" else is_open


def _is_whole(node: Json, macros: Json) -> bool:
    code, called = [node.get("raw_code", "")], list(node["depends_on"].get("macros", ()))
    for macro in filter(None, map(macros.get, called)):
        if macro["package_name"] not in ("dbt", "dbt_duckdb", "hunch"):
            code.append(macro["macro_sql"])
            called += [each for each in macro["depends_on"]["macros"] if each not in called]
    return not any("is_incremental" in each for each in code)


def _seed_sql(file: Path, config: Json, seed_types: SeedTypes) -> str:
    columns = ", ".join(
        f"{literal(name)}: {literal(kind)}" for name, kind in seed_types(file, config).items()
    )
    return f"""from read_csv(
        {literal(file)}, header = true, delim = {literal(config.get("delimiter") or ",")},
        columns = {{{columns}}}, nullstr = ['', 'null', 'NULL', 'Null']
    )"""
