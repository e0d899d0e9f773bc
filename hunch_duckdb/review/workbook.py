"""Lays out an exported sheet as a workbook, with dropdowns and a sheet of the questions."""

import io
from collections.abc import Sequence
from typing import Any

from xlsxwriter import Workbook
from xlsxwriter.utility import xl_range, xl_range_abs

from hunch_duckdb.display import one_line, printable
from hunch_duckdb.errors import HunchError
from hunch_duckdb.measure.plan import askers_of
from hunch_duckdb.review.queue import descriptions
from hunch_duckdb.review.sheet import DROPPING_CELLS, NO_OPTIONS, REFERENCE, Column
from hunch_duckdb.spec.project import Judgment
from hunch_duckdb.spec.prompt import as_text

_MOST_ROWS = 2**20
_MOST_CHARACTERS = 32_767
_MOST_POINTS = 409
_CUT = "… [A cell holds no more. The model saw the rest too.]"
_GUIDE = (
    "Fill in the yellow cells on the Review sheet. Work from the top, and stop wherever you like.",
    "Please do not skip the hard rows. If one has no right answer, choose (ambiguous) or (needs context).",
    f"You may sort, filter and add columns. Keep the {REFERENCE} column as it is.",
)
_DROPPING = dict(
    zip(
        DROPPING_CELLS,
        ["The text can be read more than one way", "The text does not say enough"],
        strict=True,
    )
)

# The text format keeps a spreadsheet from turning an answer such as 1:2 or -1 into a time or a formula.
_TEXT = {"num_format": "@", "valign": "vcenter", "text_wrap": True, "font_name": "Arial", "font_size": 10}
_CELL = _TEXT | {"border": 1, "border_color": "#DFE3E8", "indent": 1}
_HEADING = _CELL | {"bold": True, "font_color": "#FFFFFF", "bg_color": "#34495E"}
_STYLES = {
    "cell": _CELL | {"quote_prefix": True},
    "answer": _CELL | {"bg_color": "#FFF9E0"},
    "reference": _CELL
    | {"text_wrap": False, "align": "fill", "indent": 0, "font_color": "#9AA3AD", "font_size": 8},
    "heading": _HEADING,
    "question": _HEADING | {"bg_color": "#2563A8"},
    "title": _TEXT | {"bold": True, "font_size": 14, "text_wrap": False},
    "guide": _TEXT | {"text_wrap": False},
}


def as_workbook(table: list[list[str]], judgment: Judgment, columns: Sequence[Column]) -> bytes:
    """`table` starts with its header. Its last columns are `columns`, and then the reference."""
    if len(table) > _MOST_ROWS:
        raise HunchError(f"A workbook holds {_MOST_ROWS - 1:,} rows at most. Add --limit, or export a .csv.")
    data = io.BytesIO()
    with Workbook(data, {"in_memory": True}) as book:
        styles = {name: book.add_format(style) for name, style in _STYLES.items()}
        review, questions = book.add_worksheet("Review"), book.add_worksheet("Questions")
        first_answer = len(table[0]) - len(columns) - 1
        _write_rows(review, styles, table, first_answer, columns)
        ranges = _write_questions(questions, styles, judgment, columns)
        for place, (column, options) in enumerate(zip(columns, ranges, strict=True), first_answer):
            dropdown = {
                "validate": "list",
                "source": f"=Questions!{options}",
                "input_message": one_line(_instructions(judgment, column), 120),
                # The import reads other spellings too, and a multi takes several options.
                "show_error": False,
            }
            review.data_validation(1, place, len(table) - 1, place, dropdown)
        for sheet in (review, questions):
            sheet.hide_gridlines(2)
            sheet.set_landscape()
            sheet.fit_to_pages(1, 0)
    return data.getvalue()


def _write_rows(
    sheet: Any, styles: dict[str, Any], table: list[list[str]], first_answer: int, columns: Sequence[Column]
) -> None:
    last, widths = len(table[0]) - 1, []
    for place, (name, *cells) in enumerate(zip(*table, strict=True)):
        if place < first_answer:
            longest = max(map(len, cells))
            heading, style, width = "heading", "cell", min(100 if longest > 1000 else 70, longest + 4)
        elif place < last:
            longest = max(map(len, [*columns[place - first_answer].labels, *DROPPING_CELLS]))
            heading, style, width = "question", "answer", min(36, longest + 4)
        else:
            heading, style, width = "heading", "reference", 0
        widths.append(max(width, len(name) + 7))
        sheet.set_column(place, place, widths[-1])
        sheet.write_string(0, place, name, styles[heading])
        for row, cell in enumerate(cells, 1):
            if cell:
                sheet.write_string(row, place, _fitted(cell), styles[style])
            else:
                sheet.write_blank(row, place, None, styles[style])
    for row, cells in enumerate(table):
        sheet.set_row(row, _height(cells[:-1], widths))
    sheet.freeze_panes(1, 0)
    sheet.repeat_rows(0)
    sheet.autofilter(0, 0, len(table) - 1, last)
    sheet.set_selection(1, first_answer, 1, first_answer)
    sheet.ignore_errors({"number_stored_as_text": xl_range(1, 0, len(table), last)})


def _write_questions(
    sheet: Any, styles: dict[str, Any], judgment: Judgment, columns: Sequence[Column]
) -> list[str]:
    """Returns the range that holds each column's options."""
    widths = (36, 84)
    for place, width in enumerate(widths):
        sheet.set_column(place, place, width)
    sheet.write_string(0, 0, f"Review of {judgment.name}", styles["title"])
    sheet.set_row(0, 30)
    for row, line in enumerate(_GUIDE, 1):
        sheet.write_string(row, 0, line, styles["guide"])
    ranges = []
    for column in columns:
        first = row + 2
        lines = [(column.name, _instructions(judgment, column)), *_options(judgment, column).items()]
        for row, cells in enumerate(lines, first):
            sheet.set_row(row, _height(cells, widths))
            for place, text in enumerate(cells):
                sheet.write_string(row, place, _fitted(text), styles["question" if row == first else "cell"])
        ranges.append(xl_range_abs(first + 1, 0, row, 0))
    return ranges


def _height(cells: Sequence[str], widths: Sequence[int]) -> int:
    """In points. Not every spreadsheet fits a row to its wrapped text when it opens a file."""
    # A character that takes three bytes is most often twice as wide as one that takes one.
    lines = (
        sum((len(line) + len(line.encode())) // 2 // (width - 3) + 1 for line in cell.split("\n"))
        for cell, width in zip(cells, widths, strict=False)
    )
    return min(_MOST_POINTS, 9 + 13 * max(lines))


def _instructions(judgment: Judgment, column: Column) -> str:
    if not column.is_multi:
        return as_text(column.questions[0].prompt.instructions)
    asked = as_text(askers_of(judgment)[0].spec.questions[column.name].instructions)
    return f"{asked}\nList all that apply, with commas between them."


def _options(judgment: Judgment, column: Column) -> dict[str, str]:
    if not column.is_multi:
        described = descriptions(column.questions[0])
        return {label: described.get(label, "") for label in column.labels} | _DROPPING
    criteria = askers_of(judgment)[0].spec.questions[column.name].criteria
    assert isinstance(criteria, dict)
    options = {label: as_text(criteria.get(label) or "") for label in column.labels}
    return options | {NO_OPTIONS: "None of them applies"} | _DROPPING


def _fitted(text: str) -> str:
    """A spreadsheet counts UTF-16 units, two bytes each."""
    units = printable(text).encode("utf-16-le")
    if len(units) <= 2 * _MOST_CHARACTERS:
        return printable(text)
    return units[: 2 * (_MOST_CHARACTERS - len(_CUT))].decode("utf-16-le", "ignore") + _CUT
