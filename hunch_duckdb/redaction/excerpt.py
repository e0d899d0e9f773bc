"""Outside text made fit for an error message."""

from collections.abc import Sequence

import pyarrow as pa

from hunch_duckdb.redaction import redactor_for


def safe_excerpt(text: str, length: int, rules: Sequence[str] = ()) -> str:
    """Short, on one line, and without secrets or email addresses, whatever the spec redacts."""
    start = pa.array([text[: length + 2000].encode(errors="replace")], pa.string())
    masked: str = redactor_for("secrets", "emails", *rules)(start)[0].as_py()
    printable = "".join(character if character.isprintable() else " " for character in masked[:length])
    return printable + ("…" if len(masked) > length else "")
