"""Turns a sheet that has come back into verdicts. Either all of it is readable and saved, or none of it."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import pyarrow as pa

from hunch_duckdb.display import counted
from hunch_duckdb.errors import ArgumentError, SourceError, suggest
from hunch_duckdb.measure.plan import stand_in_answer
from hunch_duckdb.measure.reviews import Verdict, VerdictLog
from hunch_duckdb.redaction.excerpt import safe_excerpt
from hunch_duckdb.review.queue import Item, JudgmentQueue
from hunch_duckdb.review.returned import ReturnedSheet, SheetRow
from hunch_duckdb.review.sheet import (
    DROPPING_CELLS,
    NO_OPTIONS,
    REFERENCE,
    Column,
    audits_in_order,
    columns_of,
    loosely,
)
from hunch_duckdb.review.votes import disagreement
from hunch_duckdb.sources.names import fold
from hunch_duckdb.spec.questions import Question

_UNFINISHED = 5
"""With this many blank audit rows at its end, a sheet was put down before they were reached."""
_DROPPING = {loosely(name): verdict for cell, verdict in DROPPING_CELLS.items() for name in (cell, verdict)}


class _Meaning(NamedTuple):
    labels: tuple[str, ...] = ()
    dropped_as: str = ""


class _Answer(NamedTuple):
    meaning: _Meaning
    settles: int
    """How many votes the text had when it was exported to be settled, or else 0."""


@dataclass
class Imported:
    verdicts: list[Verdict] = field(default_factory=list)
    """The new lines of the review file."""
    unchanged: int = 0
    warnings: list[str] = field(default_factory=list)


def import_sheet(queue: JudgmentQueue, sheet: ReturnedSheet, reviewer: str, *, is_named: bool) -> Imported:
    """`is_named` says that the user gave `reviewer`, who may then correct earlier verdicts."""
    result = _Import(queue, sheet, reviewer).run(is_named)
    if result.verdicts:
        VerdictLog(queue.judgment, queue.evaluation.db.con).add(*result.verdicts)
    return result


class _Import:
    def __init__(self, queue: JudgmentQueue, sheet: ReturnedSheet, reviewer: str) -> None:
        self._queue, self._sheet, self._reviewer = queue, sheet, reviewer
        self._texts = {row.reference.state_hash for row in sheet.rows if row.reference}
        self._items: dict[str, dict[str, list[Item]]] = defaultdict(dict)
        """By question and text. A text has several when several of its copies were drawn."""
        self._found: dict[str, Item] = {}
        for item in queue.items(sheet.stamp.audits, texts=self._texts):
            self._items[item.question.name].setdefault(item.state_hash, []).append(self._as_exported(item))
            self._found[item.state_hash] = item
        self._problems: list[tuple[int, str]] = []
        self._asks_reviewer = any(loosely(each.name) == "reviewer" for each in columns_of(queue.judgment))
        """Whether the column of that name holds a question's answers, and so not people's names."""
        self._corrections = 0
        self._result = Imported()

    def _as_exported(self, item: Item) -> Item:
        """An audit speaks only for the rows that there were when it was drawn."""
        growth = max(1, self._queue.sides.dataset.source.num_rows / max(1, self._sheet.stamp.source_rows))
        return replace(item, drawn_from=max(1, round(item.drawn_from / growth))) if item.drawn_from else item

    def run(self, is_named: bool) -> Imported:
        path, columns = self._sheet.path, columns_of(self._queue.judgment)
        if not self._texts & self._found.keys():
            raise SourceError(
                f"None of the texts in {path} is in the source, so nothing was saved. Give the --source "
                "that the export had, with the same `state`, `redact` and `clip`."
            )
        self._check_rows(columns)
        answers = [self._answers(column) for column in columns]
        if self._problems:
            listed = "".join(
                f"\n  {problem}" for _, problem in sorted(self._problems, key=lambda each: each[0])
            )
            raise SourceError(
                f"{path} has {counted(len(self._problems), 'unreadable cell')}. Nothing was saved.{listed}"
            )
        for column, given in zip(columns, answers, strict=True):
            for question in column.questions if given else ():
                self._result.verdicts += self._verdicts(column, question, given)
        if self._corrections and not is_named:
            raise ArgumentError(
                f"{path} differs from {counted(self._corrections, 'verdict')} saved under the name "
                f"{self._reviewer}. Nothing was saved. Say whose answers these are with --reviewer: that "
                "name to correct them, or another for a second opinion."
            )
        return self._result

    def _check_rows(self, columns: Sequence[Column]) -> None:
        """Finds the rows whose answers cannot be tied to their text."""
        names, gone = {loosely(column.name) for column in columns}, []
        states = {text: _cells_of(self._found[text]) for text in self._texts & self._found.keys()}
        every_cell = set[str]().union(*states.values())
        for number, row in enumerate(self._sheet.rows):
            if not names & row.cells.keys():
                continue
            shown = _essences(c for name, cells in row.cells.items() if name not in names for c in cells)
            if not row.reference:
                # Without a text either, it is a line of notes or totals.
                if shown & every_cell or len(shown) > 1:
                    self._report(
                        number, REFERENCE, "it is empty or has been edited. Copy it from the export."
                    )
            elif (own := states.get(row.reference.state_hash)) is None:
                gone.append(row)
            # A spreadsheet may rewrite a text, but not into that of another row.
            elif own - shown and (shown & every_cell) - own and _holds_another(shown, own, states.values()):
                self._report(
                    number, REFERENCE, "it belongs to another row's text. Sort all the columns together."
                )
        self._warn(gone, "the text has changed or gone since the export")

    def _answers(self, column: Column) -> dict[str, dict[str, _Answer]]:
        """By text and reviewer."""
        name, rows = loosely(column.name), self._sheet.rows
        meanings = self._meanings(column, {cell for row in rows for cell in row.cells.get(name, ())})
        answers: dict[str, dict[str, _Answer]] = defaultdict(dict)
        stale, was_exported = [], False
        for number, row in enumerate(rows):
            if not row.reference or (text := row.reference.state_hash) not in self._found:
                continue
            counts = range(len(column.votes(self._queue.votes.get(text, ()))) + 1)
            settles = next((n for n in counts if column.tag(text, n) in row.reference.tags), None)
            was_exported |= settles is not None
            if settles is None:
                stale += [row] * (name in row.cells)
                continue
            reviewer = self._reviewer_of(row)
            for cell in row.cells.get(name, ()):
                if (meaning := meanings[cell]) is None:
                    self._report(number, column.name, self._complaint(column, cell))
                elif answers[text].setdefault(reviewer, _Answer(meaning, settles)).meaning != meaning:
                    self._report(number, column.name, "the same text has another answer. Keep one of them.")
        self._warn(stale, f"the question {column.name} is not the one that was exported")
        if was_exported and name not in self._sheet.names:
            self._result.warnings.append(
                f"There is no column called {column.name}, so that question has no answers."
            )
        return dict(answers)

    def _reviewer_of(self, row: SheetRow) -> str:
        if "reviewer" not in row.cells or self._asks_reviewer:
            return self._reviewer
        return row.cells["reviewer"][0]

    def _meanings(self, column: Column, cells: set[str]) -> dict[str, _Meaning | None]:
        """Cells are read as gold is. None is for one that cannot be."""
        if not cells:
            return {}
        db, spellings = self._queue.evaluation.db, {cell: _spellings(cell, column) for cell in cells}
        table = db.table(pa.table({"cell": list({each for tried in spellings.values() for each in tried})}))
        if column.is_multi:
            options = db.macros.render("gold_options", "cell", column.labels)
            query = f"select cell, {options} as labels from {table}"
        else:
            given = {"answer": stand_in_answer(column.questions[0]), "labels": column.labels}
            graded = db.macros.render("graded", table, gold="cell", key="cell", **given)
            query = f"select row_key as cell, gold as labels from ({graded})"
        read = {row["cell"]: row["labels"] for row in db.query(query) if row["labels"] is not None}

        def meaning(cell: str) -> _Meaning | None:
            for labels in (read[each] for each in spellings[cell] if each in read):
                return _Meaning(tuple(labels) if column.is_multi else (labels,))
            return _Meaning(dropped_as=verdict) if (verdict := _DROPPING.get(loosely(cell))) else None

        return {cell: meaning(cell) for cell in cells}

    def _complaint(self, column: Column, cell: str) -> str:
        shown = safe_excerpt(cell, 40, self._queue.evaluation.project.redact)
        advice = (
            "Save the sheet as .xlsx or CSV UTF-8." if "\ufffd" in cell else suggest(shown, column.labels)
        )
        return f"{shown!r} is not {'a list of options' if column.is_multi else 'an answer'}. {advice}"

    def _verdicts(
        self, column: Column, question: Question, answers: dict[str, dict[str, _Answer]]
    ) -> Iterator[Verdict]:
        items = self._items[question.name]
        for text, by_reviewer in answers.items():
            for n, (reviewer, answer) in enumerate(by_reviewer.items()):
                yield from self._new_verdicts(column, items.get(text, []), answer, reviewer, is_first=not n)
        # Rows deleted from the sheet are blank too. If none was, an absent row is new in the source.
        has_lost_rows = len(self._texts) < self._sheet.stamp.rows
        audits = audits_in_order(item for copies in items.values() for item in copies)
        audits = [item for item in audits if has_lost_rows or item.state_hash in self._texts]
        texts = list(dict.fromkeys(item.state_hash for item in audits))
        reached = max((n for n, text in enumerate(texts, 1) if text in answers), default=0)
        passed_over = set(texts[: reached if len(texts) - reached >= _UNFINISHED else None]) - answers.keys()
        yield from filter(
            None, (item.skipped(self._reviewer) for item in audits if item.state_hash in passed_over)
        )

    def _new_verdicts(
        self, column: Column, copies: list[Item], answer: _Answer, reviewer: str, *, is_first: bool
    ) -> Iterator[Verdict]:
        if not copies:
            return
        first, (labels, dropped_as) = copies[0], answer.meaning
        question = first.question
        label = (
            ""
            if dropped_as
            else ("yes" if question.option in labels else "no")
            if column.is_multi
            else labels[0]
        )
        votes = column.votes(self._queue.votes.get(first.state_hash, ()))
        own = [
            vote
            for vote in votes[answer.settles :]
            if (vote.question, fold(vote.reviewer)) == (question.name, fold(reviewer))
            and (answer.settles or not vote.settles)
        ]
        is_repeat = bool(own) and own[-1].says(label)
        self._result.unchanged += is_repeat
        self._corrections += bool(own) and not is_repeat and reviewer == self._reviewer
        lines = [each for each in copies if each.kind == "audit" and each.reviewed_as != "audit"]
        if not is_repeat:
            # Only a sheet that was exported for it, with nothing said since, settles a disagreement.
            if is_first and answer.settles == len(votes) and disagreement(votes, question.name):
                lines.append(replace(first, kind="contested", drawn_from=None))
            else:
                lines = [replace(each, kind="extra") if each.kind == "contested" else each for each in copies]
        for item in lines:
            if dropped_as or label not in question.labels:
                yield item.verdict(dropped_as or "both_ok", label, reviewer)
            else:
                yield item.picked(label, reviewer)

    def _report(self, number: int, column: str, problem: str) -> None:
        self._problems.append((number, f"{self._sheet.rows[number].place}, {column}: {problem}"))

    def _warn(self, rows: Sequence[SheetRow], reason: str) -> None:
        if rows:
            places = ", ".join(row.place for row in rows[:3]) + ", …" * (len(rows) > 3)
            self._result.warnings.append(
                f"Answers on {counted(len(rows), 'row')} were left out, because {reason}: {places}."
            )


def _cells_of(item: Item) -> set[str]:
    state = item.state
    return _essences([state] if isinstance(state, str) else state.values())


def _essences(cells: Iterable[str]) -> set[str]:
    """What a spreadsheet leaves alone in each cell: its letters and digits, without leading zeros."""
    return {re.sub(r"[\W_]+", "", cell).casefold().lstrip("0") for cell in cells} - {""}


def _holds_another(shown: set[str], own: set[str], states: Iterable[set[str]]) -> bool:
    return any(cells <= shown and cells - own for cells in states)


def _spellings(cell: str, column: Column) -> list[str]:
    """The cell as gold would spell it, likeliest first. A leading apostrophe marks text in a sheet."""
    spellings = [cell, cell.removeprefix("'")]
    if column.is_multi:
        is_none = loosely(cell) in (NO_OPTIONS, NO_OPTIONS.strip("()"))
        spellings.append("-" if is_none else re.sub(r"[,;\n]+", "|", cell.strip(",;")))
    return spellings
