"""What dbt is working on."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Node:
    """A model, test or other node. dbt's housekeeping connections have the default one."""

    id: str | None = None
    name: str = "dbt"
    resource_type: str | None = None
    materialized: str | None = None
    relation: str | None = None
    on_schema_change: str | None = None
    tables: tuple[str, ...] = ()
    """The project's tables that it reads, directly or through views."""
    code: str = field(default="", compare=False)
    """As written: its own, that of those views, and that of the macros which they call."""
    is_python: bool = False
