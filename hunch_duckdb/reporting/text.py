"""Lines that fit an 80-column terminal, and Markdown in which users' text stays text."""

import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from hunch_duckdb.display import one_line, printable

WIDTH = 80


class Styled(NamedTuple):
    """The style is kept apart from the text, because escape codes are removed from all text when printed."""

    text: str
    color: str | None = None
    bold: bool | None = None


Lines = Iterator[str | Styled]


def plain(lines: Iterable[str | Styled]) -> str:
    return printable("\n".join(line if isinstance(line, str) else line.text for line in lines))


def wrapped(text: str, first: str = "", *, color: str | None = None, bold: bool | None = None) -> Styled:
    """`first` starts the first line, and the others are indented to match."""
    flat, indent = " ".join(printable(text).split()), " " * len(first)
    lines = textwrap.fill(flat, WIDTH, initial_indent=first, subsequent_indent=indent, break_on_hyphens=False)
    return Styled(lines, color, bold)


def table(header: Sequence[str], rows: Iterable[Sequence[str]], *, text_columns: int = 1) -> Lines:
    """The first `text_columns` are aligned to the left, and the rest, which hold numbers, to the right."""
    lines = [header, *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for number, line in enumerate(lines):
        cells = enumerate(zip(line, widths, strict=True))
        aligned = (cell.ljust(width) if n < text_columns else cell.rjust(width) for n, (cell, width) in cells)
        yield Styled(f"  {'  '.join(aligned)}".rstrip(), bold=number == 0 or None)


def markdown(text: str, width: int = 300) -> str:
    """Plain words as they are, and anything else as code, where GitHub makes no links, mentions or emoji."""
    flat = one_line(text, width)
    if re.fullmatch(r"(?:[^\W_]|[ ,;%()'=?+-]|(?<=[^\W_])_(?=[^\W_])|[.:](?= |$)|(?<=\d)\.(?=\d))*", flat):
        return flat
    fence = "`" * (max(map(len, re.findall("`+", flat)), default=0) + 1)
    return f"{fence} {flat} {fence}"


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Every cell below the header is escaped, because it may hold users' text."""
    # A table is split into cells before code is recognised, and a backslash before `\|` would undo it.
    escaped = ([re.sub(r"(\\*)\|", r"\1\1\\|", markdown(cell)) for cell in row] for row in rows)
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *escaped])
