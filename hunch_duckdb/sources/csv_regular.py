"""Parses with Arrow the start of a CSV file, for as long as Python's parser would give the same cells."""

from collections.abc import Iterator, Sequence
from io import TextIOWrapper

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

_BLOCK_CHARACTERS = 2**19


def regular_rows(text: TextIOWrapper, delimiter: str, names: Sequence[str]) -> Iterator[tuple[pa.Array, int]]:
    """Blocks of rows as structs, each with its number of lines. A block of no lines marks the file's end.

    It stops before a block with a stray quote or carriage return, a row of another width, or a huge row.
    """
    if not delimiter.isascii() or not (delimiter.isprintable() or delimiter == "\t"):
        return
    code = rf"\x{ord(delimiter):02x}"
    # Arrow would read past a misplaced quote.
    well_quoted = rf'\A(?:(?:"(?:[^"\r]|\r\n|"")*"|[^"{code}\r\n]*)(?:{code}|\r?\n))*\z'
    options = (
        csv.ReadOptions(use_threads=False, block_size=16 * _BLOCK_CHARACTERS, column_names=list(names)),
        csv.ParseOptions(delimiter=delimiter, newlines_in_values=True, ignore_empty_lines=False),
        csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(names, pa.string())),
    )
    while block := _block(text):
        # Arrow would drop a byte order mark.
        if not block.endswith(b"\n") or block.startswith("\ufeff".encode()):
            return
        is_quoted = b'"' in block
        if (is_quoted or b"\r" in block) and not pc.match_substring_regex(block, well_quoted).as_py():
            return
        try:
            [rows] = csv.read_csv(pa.py_buffer(block), *options).to_batches()
        except pa.ArrowInvalid:
            return
        yield rows.to_struct_array(), block.count(b"\n") if is_quoted else len(rows)
    yield pa.array([], pa.struct(dict.fromkeys(names, pa.string()))), 0


def _block(text: TextIOWrapper) -> bytes:
    """Whole records, unless the last is too long to wait for."""
    parts, room = [text.read(_BLOCK_CHARACTERS)], _BLOCK_CHARACTERS
    quotes = parts[0].count('"') if '"' in parts[0] else 0
    while line := text.readline(room):
        parts.append(line)
        room, quotes = room - len(line), quotes + line.count('"')
        if quotes % 2 == 0:
            break
    if parts[-1] and room and not parts[-1].endswith(("\r", "\n")):
        parts.append("\n")  # The file ends without one.
    return "".join(parts).encode()
