"""The spec's JSON Schema, for editors. `spec.schema.json` at the package's root is this, saved."""

from typing import Any

from hunch_duckdb.spec.models import Spec


def json_schema() -> dict[str, Any]:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **Spec.model_json_schema()}
