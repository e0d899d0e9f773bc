"""Workarounds for how DuckDB opens files."""

import glob
import re
from pathlib import Path


def literal_path(path: Path) -> str:
    """The path for DuckDB, which would take any *, ? or [ in it as a glob."""
    return glob.escape(str(path.absolute()))


def lock_holder(error: Exception) -> str | None:
    """Who has the file, if that is why it would not open. DuckDB says so only in its message."""
    if re.search("Unique file handle conflict|different configuration", str(error)):
        return "another DuckDB connection in this process"
    if named := re.search(r"(?:lock is held|already open) in\s+(.+?\(PID \d+\)|PID \d+)", str(error)):
        return named[1]
    return "another process" if "Could not set lock" in str(error) else None
