"""Opens a text file safely, whatever its encoding, compression or length of line."""

import gzip
import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import StringIO, TextIOWrapper
from itertools import chain
from pathlib import Path

from hunch_duckdb.errors import SourceError
from hunch_duckdb.spec.models import MAX_CELL_BYTES

MAX_ROW_BYTES = 4 * MAX_CELL_BYTES


def line_blocks(text: TextIOWrapper, path: Path, size: int = 2**18) -> Iterator[list[str]]:
    """Whole lines, about `size` characters at a time. A line is refused before it can fill memory."""
    number = 0
    while block := text.read(size) + text.readline(MAX_ROW_BYTES + 1):
        lines = StringIO(block if number else block.removeprefix("\ufeff"), newline="").readlines()
        number += len(lines)
        if lines and len(lines[-1]) > MAX_ROW_BYTES:
            raise SourceError(
                f"{path}, line {number}: this line is over the limit of {MAX_ROW_BYTES >> 20} MB for a row, "
                f"and {MAX_CELL_BYTES >> 20} MB for a cell. Shorten it, or give each row a line of its own."
            )
        yield lines


def bounded_lines(text: TextIOWrapper, path: Path) -> Iterator[str]:
    return chain.from_iterable(line_blocks(text, path))


@contextmanager
def open_text(path: Path, encoding: str | None = None) -> Iterator[TextIOWrapper]:
    """Line ends are kept. Without `encoding`, the first bytes tell UTF-8 from UTF-16 and UTF-32."""
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as raw:
            encoding = encoding or json.detect_encoding(raw.read(4))
            raw.seek(0)
            try:
                text = TextIOWrapper(raw, encoding, newline="")
            except LookupError:
                raise SourceError(
                    f"`csv: {{encoding: {encoding}}}` is not a known encoding. Try utf-8, cp1252 or utf-16."
                ) from None
            try:
                yield text
            except UnicodeError:
                text.seek(0)
                text.reconfigure(errors="replace")
                line = next((n for n, each in enumerate(bounded_lines(text, path), 1) if "\ufffd" in each), 1)
                raise SourceError(
                    f"{path}, line {line}: this is not {encoding.removesuffix('-sig')} text. Save it as "
                    "UTF-8, or name its encoding: `csv: {encoding: cp1252}` for Excel on Windows."
                ) from None
    except (OSError, EOFError, zlib.error) as error:
        raise SourceError(f"{path} cannot be read: {error}") from error
