"""Masking secrets and personal details in text."""

from functools import lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hunch_duckdb.redaction.redactor import Redactor


@lru_cache(maxsize=32)
def redactor_for(*rules: str) -> "Redactor":
    """Its patterns are slow to import and compile, so that happens once, and only where a spec redacts."""
    from hunch_duckdb.redaction.redactor import Redactor

    return Redactor(rules)
