"""Rows as the traffic log keeps them."""

import json
from collections.abc import Sequence

import pyarrow as pa

from hunch_duckdb.pipeline.state import StatePreparer
from hunch_duckdb.redaction import redactor_for
from hunch_duckdb.sources.names import fold
from hunch_duckdb.sources.needed import needed_columns
from hunch_duckdb.spec.project import Project

_ANY_VALUE = "a1b2c3d4e5f6g7h8=x"
"""`secrets` masks this after each name that it knows, and nowhere else."""


def root_names(project: Project) -> list[str]:
    """The judgments that read a source, under whose names rows are logged."""
    return [name for name, each in project.judgments.items() if not each.upstream]


def redact_in_place(rows: Sequence[dict[str, str]], asked: Project, whole: Project) -> None:
    """A state column is masked as it was for asking, so that it finds its stored answer again.

    Any other column is masked by every rule that `whole` has. Nothing is clipped, since the next spec may
    clip less.
    """
    by_column: dict[str, list[dict[str, str]]] = {}
    for row in rows:
        for name in row:
            by_column.setdefault(name, []).append(row)
    named = {fold(need.column) for each in whole.judgments.values() for need in needed_columns(each)}
    for name, having in by_column.items():
        readers = [each.spec for each in asked.judgments.values() if name in each.spec.state_columns]
        rules = [rule for spec in readers for rule in spec.redact] if readers else whole.redact
        if rules:
            recipe = {"state": name, "redact": tuple(dict.fromkeys(rules)), "clip": {}}
            prepare = StatePreparer(asked.last.spec.model_copy(update=recipe))
            [masked] = prepare([pa.array([row[name] for row in having], pa.string())]).columns
            for row, text in zip(having, masked.to_pylist(), strict=True):
                row[name] = text
        if "secrets" in rules and fold(name) not in named and _is_secret(name, _ANY_VALUE):
            for row in having:
                row[name] = "[SECRET]" if _is_secret(name, row[name]) else row[name]


def _is_secret(name: str, value: str) -> bool:
    """Nothing but its field's name may show that a value is a password."""
    field = pa.array([json.dumps({name: value})])
    return not redactor_for("secrets")(field).equals(field)
