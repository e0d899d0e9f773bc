"""Finds and loads a review file, and appends to it in whatever form it was last saved."""

import csv
import io
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import pyarrow as pa

from hunch_duckdb.display import spreadsheet_safe_sql
from hunch_duckdb.errors import HunchError, SourceError
from hunch_duckdb.files import write_atomically
from hunch_duckdb.measure.database import MetricsDatabase
from hunch_duckdb.sources.names import fold
from hunch_duckdb.sources.reader import open_source
from hunch_duckdb.spec.models import CsvSettings
from hunch_duckdb.spec.project import Judgment


@dataclass(frozen=True)
class Verdict:
    qid: str
    row_id: str
    state_hash: str
    verdict: str
    label: str
    reviewer: str
    at: str
    kind: str
    drawn_from: str
    shown: str


COLUMNS = [each.name for each in fields(Verdict)]
DROPPING = ("ambiguous", "needs_context")
"""The verdicts that take a row out of every measurement."""
_REQUIRED = COLUMNS[:5]
_HEADER = re.compile(r"""[^\r\n]*?(?:([,;\t|])[ "]*state_hash|state_hash[ "]*([,;\t|]))[^\r\n]*""", re.I)


def reviews_path(judgment: Judgment) -> Path:
    return judgment.base / (judgment.spec.reviews or f"{judgment.name}.reviews.csv")


class _File:
    """The file's text, with a header that names every one of `COLUMNS`."""

    def __init__(self, judgment: Judgment, path: Path | None = None) -> None:
        self.path = path = path or reviews_path(judgment)
        self.saved = path.read_bytes() if path.exists() else b""
        # These codecs keep a byte order mark in the text, so it is written back as it was.
        marks = {b"\xff\xfe": "utf-16-le", b"\xfe\xff": "utf-16-be"}
        self.encoding = marks.get(self.saved[:2]) or json.detect_encoding(self.saved).removesuffix("-sig")
        try:
            text = self.saved.decode(self.encoding)
        except UnicodeError:
            if not judgment.root.spec.csv.encoding:
                raise
            self.encoding = judgment.root.spec.csv.encoding
            text = self.saved.decode(self.encoding)
        if not text.strip("\ufeff \r\n"):
            text = ",".join(COLUMNS) + "\n"
        if header := next(filter(None, map(_HEADER.match, re.split("[\r\n]", text.lstrip("\ufeff")))), None):
            self.delimiter = header[1] or header[2]
            [names] = csv.reader([header[0]], delimiter=self.delimiter, skipinitialspace=True)
            self.names = list(map(fold, names))
        if not header or not set(_REQUIRED) <= set(self.names):
            raise SourceError(f"{path} is not a review file: its header must name {', '.join(_REQUIRED)}.")
        above, _, below = text.partition(header[0])
        self.titles = len(re.findall("\r\n|[\r\n]", above))
        self.line_end = "\r\n" if below.startswith("\r\n") else below[:1] or "\n"
        added = [name for name in COLUMNS if name not in self.names]
        self.names += added
        self.text = above + self.delimiter.join([header[0], *added]) + below

    def line(self, cells: Sequence[str]) -> str:
        named, text = dict(zip(COLUMNS, cells, strict=True)), io.StringIO()
        # A spreadsheet that expects another separator would start a formula after it, unless it is quoted.
        is_risky = any(re.search("[,;\t] *[=@+-]", cell) for cell in cells)
        writer = csv.writer(
            text, delimiter=self.delimiter, quoting=csv.QUOTE_ALL if is_risky else csv.QUOTE_MINIMAL
        )
        writer.writerow(named.get(name, "") for name in self.names)
        return text.getvalue().removesuffix("\r\n") + self.line_end

    def save(self, text: str) -> None:
        data, real = text.encode(self.encoding), self.path.resolve()
        real.parent.mkdir(parents=True, exist_ok=True)
        if data.startswith(self.saved):
            with real.open("ab") as file:
                file.write(data[len(self.saved) :])
        else:
            write_atomically(real, data)


def load_reviews(db: MetricsDatabase, judgment: Judgment, path: Path | None = None) -> pa.Table | None:
    """The verdicts as the `read_reviews` macro gives them, or None if there are none."""
    path = path or reviews_path(judgment)
    try:
        file = _File(judgment, path)
        if not file.saved:
            return None
        # The copy has the whole header, which older files lack even where their lines have a `kind`.
        with TemporaryDirectory() as folder:
            (copy := Path(folder, "reviews.csv")).write_bytes(file.text.encode())
            settings = CsvSettings(delimiter=file.delimiter, skip=file.titles)
            try:
                source = open_source(copy.name, copy.parent, csv=settings, key=None, wanted=COLUMNS)
            except SourceError as error:
                raise SourceError(str(error).replace(str(copy), str(path))) from error
        if not source.num_rows:
            return None
        cells = db.table(pa.Table.from_batches(source.batches()).select(COLUMNS))
        numbered = f"(select *, row_number() over () + {file.titles + 1} as line from {cells})"
        verdicts = db.con.sql(f"from {db.macros.render('_verdicts', numbered)}").to_arrow_table()
    except UnicodeError as error:
        raise SourceError(f"{path} is not Unicode text. Save it as CSV UTF-8.") from error
    except (OSError, LookupError, csv.Error, duckdb.Error) as error:
        reason = str(error).splitlines()[0].removeprefix("Invalid Input Error: ")
        raise SourceError(f"Cannot read the reviews in {path}: {reason}. Correct the file.") from error
    return verdicts if verdicts.num_rows else None


def reviewed_questions(judgment: Judgment, verdicts: pa.Table) -> list[str]:
    """Names the questions that have verdicts. A verdict on one option of a multi brings in all of them."""
    named = set(verdicts["qid"].to_pylist())
    return [
        question.name
        for question in judgment.questions.values()
        if any(each.name in named for each in judgment.multis.get(question.multi or "", [question]))
    ]


def spreadsheet_safe(con: duckdb.DuckDBPyConnection, rows: Sequence[Sequence[str]]) -> list[list[str]]:
    """The rows, with an apostrophe before each cell that a spreadsheet would run."""
    safe = f"list_transform(cells, lambda cell: {spreadsheet_safe_sql('cell')})"
    return [cells for (cells,) in con.from_arrow(pa.table({"cells": rows})).project(safe).fetchall()]


class VerdictLog:
    """Saves verdicts at once, and can take back its own."""

    def __init__(self, judgment: Judgment, con: duckdb.DuckDBPyConnection) -> None:
        self._judgment, self._con = judgment, con
        self._written: list[str] = []

    def add(self, *verdicts: Verdict) -> None:
        rows = spreadsheet_safe(self._con, [list(vars(each).values()) for each in verdicts])
        with self._editing() as file:
            lines = "".join(map(file.line, rows))
            file.save(file.text + ("" if file.text.endswith(("\r", "\n")) else file.line_end) + lines)
        self._written.append(lines)

    def undo(self) -> None:
        """Remove what this log last wrote, leaving any lines that were added after it."""
        with self._editing() as file:
            before, found, after = file.text.rpartition(self._written[-1])
            if found:
                file.save(before + after)
        self._written.pop()

    @contextmanager
    def _editing(self) -> Iterator[_File]:
        try:
            yield _File(self._judgment)
        except (OSError, UnicodeError) as error:
            raise HunchError(
                f"Cannot write {reviews_path(self._judgment)}: {error}. "
                "Earlier verdicts are saved, but not this change."
            ) from error
