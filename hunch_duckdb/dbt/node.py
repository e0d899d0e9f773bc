"""The dbt node that a cursor belongs to."""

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
    """Its uncompiled source, with that of those views and of the macros which they call."""
    is_python: bool = False
    current_rows: str | None = None
    """For a test of a snapshot, the SQL condition that leaves out closed and deleted rows."""
