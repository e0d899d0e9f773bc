"""Writes the queue as a sheet for someone to fill in."""

import csv
import io
import re
from collections.abc import Sequence
from pathlib import Path

from hunch_duckdb.display import printable
from hunch_duckdb.errors import ArgumentError
from hunch_duckdb.files import digest, write_atomically, writing
from hunch_duckdb.measure.reviews import reviews_path, spreadsheet_safe
from hunch_duckdb.review.queue import Item, JudgmentQueue
from hunch_duckdb.review.sampling import sample_end
from hunch_duckdb.review.sheet import (
    REFERENCE,
    Column,
    Reference,
    Stamp,
    audits_in_order,
    columns_of,
    loosely,
)
from hunch_duckdb.review.votes import disagreement
from hunch_duckdb.review.workbook import as_workbook
from hunch_duckdb.sources.location import would_read
from hunch_duckdb.spec.project import ROW_NUMBER

# A spreadsheet that expects semicolons or tabs starts a cell after one, or after a line break, quoted or not.
# A dash or the like is left alone unless it could call something, because lists are written with them.
_INNER_FORMULA = re.compile(r"""(?<=[;\t\n])(?=[ "]*(?:=|[@+-][^;\t\n]*[(|]))""")


def check_destination(path: Path) -> None:
    if path.suffix.lower() not in (".xlsx", ".csv"):
        raise ArgumentError(f"Cannot tell the format of {path}. End it in .xlsx or .csv.")
    if path.exists():
        raise ArgumentError(
            f"{path} exists, and may hold someone's answers. Choose another name, or remove it."
        )


def export_sheet(
    queues: Sequence[JudgmentQueue],
    waiting: Sequence[Item],
    path: Path,
    *,
    audits: int,
    name: str | None,
    limit: int | None,
) -> int:
    """Returns the number of rows, at most `limit`. `audits` and `name` are those that made `waiting`."""
    queue = _only_queue(queues, waiting, path)
    judgment, dataset = queue.judgment, queue.sides.dataset
    texts = dict(list({item.state_hash: item for item in waiting}.items())[:limit])
    # An audit that the limit cuts short ends at the first row that is left out.
    audits = min([audits, *(i.draw - 1 for i in waiting if i.kind == "audit" and i.state_hash not in texts)])
    stamp = Stamp(judgment.name, audits, len(texts), dataset.source.num_rows, sample_end(dataset))
    columns = [
        each for each in columns_of(judgment) if name in (None, each.name, *(q.name for q in each.questions))
    ]
    drawn = (item.state_hash for item in audits_in_order(queue.items(audits, name, texts)))
    items = [
        texts[text]
        for text in _shuffled(list(texts), [each for each in dict.fromkeys(drawn) if each in texts])
    ]

    cells = [_shown(item, dataset.key) for item in items]
    names = list(dict.fromkeys(name for row in cells for name in row))
    taken = {
        loosely(each) for each in (REFERENCE, "reviewer", *(column.name for column in columns_of(judgment)))
    }
    header = [f"{name} (source)" if loosely(name) in taken else name for name in names]
    table = [[*header, *(each.name for each in columns), REFERENCE]]
    for item, row in zip(items, cells, strict=True):
        reference = Reference(
            stamp, item.state_hash, [_tag(queue, each, item.state_hash) for each in columns]
        )
        table.append(
            [*(printable(row.get(name, "")) for name in names), *[""] * len(columns), str(reference)]
        )
    data = as_workbook(table, judgment, columns) if path.suffix.lower() == ".xlsx" else _as_csv(queue, table)
    with writing(path):
        write_atomically(path, data)
    return len(items)


def _only_queue(queues: Sequence[JudgmentQueue], waiting: Sequence[Item], path: Path) -> JudgmentQueue:
    """One judgment's rows could give away another's answers, so each gets a file of its own."""
    judgments = {item.judgment for item in waiting}
    queue, *others = (each for each in queues if each.judgment in judgments)
    if others:
        names = ", ".join(each.judgment.name for each in (queue, *others))
        raise ArgumentError(
            f"A sheet holds one judgment, and several have rows waiting. Add --node with one of: {names}."
        )
    if path.name.endswith(".reviews.csv") or path.resolve() == reviews_path(queue.judgment).resolve():
        raise ArgumentError(f"{path} would be taken for a review file. Choose another name.")
    if would_read(*queue.sides.dataset.origin, path):
        raise ArgumentError(f"{path} would become part of the source. Choose another name or folder.")
    return queue


def _shuffled(texts: list[str], drawn: list[str]) -> list[str]:
    """Hashes give an order that has nothing to do with the answers.

    The drawn texts then trade places to follow the draw, so that a sheet half filled holds a smaller audit.
    """
    is_drawn, in_order = set(drawn), iter(drawn)
    return [next(in_order) if text in is_drawn else text for text in sorted(texts, key=digest)]


def _shown(item: Item, key: str) -> dict[str, str]:
    batch, row = item.evaluation.locate(item.position)
    state = item.state
    if isinstance(state, str):
        state = {batch.asker(item.judgment, row).spec.state_columns[0]: state}
    return {"row" if key == ROW_NUMBER else key: item.shown_id} | state


def _tag(queue: JudgmentQueue, column: Column, state_hash: str) -> str:
    votes = column.votes(queue.votes.get(state_hash, ()))
    is_contested = any(disagreement(votes, each.name) for each in column.questions)
    return column.tag(state_hash, len(votes) if is_contested else 0)


def _as_csv(queue: JudgmentQueue, table: list[list[str]]) -> bytes:
    text = io.StringIO()
    table = [[_INNER_FORMULA.sub("'", cell) for cell in row] for row in table]
    # Quotes keep a text in one cell for a spreadsheet that splits at semicolons as well as commas.
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(spreadsheet_safe(queue.evaluation.db.con, table))
    # Without the byte order mark, Excel reads UTF-8 as a local code page.
    return text.getvalue().encode("utf-8-sig")
