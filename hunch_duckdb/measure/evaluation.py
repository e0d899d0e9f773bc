"""Judged rows as a table in a private DuckDB, with their gold and verdicts beside the answers."""

import logging
from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hunch_duckdb.display import counted
from hunch_duckdb.errors import SourceError
from hunch_duckdb.measure.database import MetricsDatabase
from hunch_duckdb.measure.orphans import load_verdicts
from hunch_duckdb.measure.plan import ColumnMap, Subject, plan_subjects, stand_in_answer
from hunch_duckdb.measure.reviews import reviewed_questions, reviews_path
from hunch_duckdb.measure.streaming import Column, StreamedRows
from hunch_duckdb.pipeline.batch import JudgedBatch
from hunch_duckdb.pipeline.decisions import Mask
from hunch_duckdb.redaction import redactor_for
from hunch_duckdb.sources.needed import needed_columns
from hunch_duckdb.spec.project import BRANCH, ROW_NUMBER, Judgment
from hunch_duckdb.spec.prompt import State

log = logging.getLogger("hunch")

_MOST_CELLS_HELD = 1_000_000
"""Rows times questions. A larger table is built again for each query, a batch at a time."""


def answer_column(batches: Sequence[JudgedBatch], judgment: Judgment, question: str) -> pa.ChunkedArray:
    return pa.chunked_array([batch.answer_to(judgment, question) for batch in batches])


def answers_in(batches: Sequence[JudgedBatch], judgment: Judgment, question: str) -> Column:
    """The same as a column of an `EvaluationTable`, which need not hold it whole."""
    return lambda index: replace(batches[index], dictionary_encoded=True).answer_to(judgment, question)


class EvaluationTable:
    """One source's batches, in order. Its table has `_n` (a row's position), `_id` (its key) and `_key`.

    `_key` is the one to show: a key that is in the state, or that redaction masks, gets the row's number.
    """

    def __init__(self, db: MetricsDatabase, batches: Sequence[JudgedBatch]) -> None:
        self.db, self.batches = db, batches
        self.project = batches[0].project
        self._starts = [0, *accumulate(batch.size for batch in batches)]
        self.size = self._starts[-1]
        questions = sum(len(each.questions) for each in self.project.judgments.values())
        self._is_streamed = self.size * questions > _MOST_CELLS_HELD
        self._names: dict[tuple[str, ...], str] = {}
        self._columns = {"_n": self._column(self._positions)}
        self.lapsed: dict[tuple[str, str], int] = {}
        """Counts the rows whose verdict has lapsed, by judgment and question."""
        self.rowless: dict[tuple[str, str], int] = {}
        """Counts the verdicts whose rows are not here, by judgment and question."""
        self._warnings: dict[str, list[str]] = {}
        self._add_keys()
        for judgment in self.project.judgments.values():
            self._add_judgment(judgment)
            self._join_reviews(judgment)
        self.table = self._table(self._columns)
        self.mapping = ColumnMap(
            answer=lambda judgment, question: self._names["answer", judgment, question],
            column=lambda name: self._names.get(("column", name), "null"),
            shown=lambda name: self._names.get(("shown", name)) or self.mapping.column(name),
            key="_key",
            row_id=db.macros.render("_row_id", "_id", "_key"),
            review=lambda judgment, question: self._names.get(("review", judgment, question)),
            lapses=any(self.lapsed.values()),
        )

    def subjects(self, judgment: Judgment) -> list[Subject]:
        self.warn_of_orphans(judgment)
        return plan_subjects(judgment, self.mapping, self.db.macros)

    def warn_of_orphans(self, judgment: Judgment) -> None:
        for warning in self._warnings.pop(judgment.name, ()):
            log.warning("%s", warning)

    def warn_of_lapses(self, judgment: Judgment) -> None:
        for question in judgment.questions:
            if lapsed := self.lapsed.get((judgment.name, question)):
                log.warning(
                    "%s.%s: %s left out, because the text, a key or a name changed. Run `hunch review`.",
                    *(judgment.name, question, counted(lapsed, "lapsed verdict")),
                )

    def gold(self, judgment: Judgment) -> dict[str, pa.Table]:
        """For each question, a row for each judged row. It needs no answers, and refuses unreadable gold.

        `label` is NULL without gold, and `a|b` when either is right. `origin` is `review`, `source`,
        `dropped` (by a verdict) or NULL.
        """
        gold = {}
        for subject, graded in self._without_answers(judgment, ["_n"]):
            self._refuse_invalid(judgment, subject, graded)
            verdict = f"({subject.review}).verdict" if subject.review else "null"
            gold[subject.name] = self.db.con.sql(f"""
                select
                    graded.gold as label,
                    case
                        when graded.status = 'not_asked' then null
                        when {verdict} <> 'skipped' then if(graded.gold is null, 'dropped', 'review')
                        when graded.gold is not null then 'source'
                    end as origin
                from ({graded}) as graded inner join {self.table} using (_n)
                order by _n
            """).to_arrow_table()
        return gold

    def has_gold(self) -> Mask:
        """The rows with a gold cell or a verdict, even a lapsed one. It needs no answers."""
        questions = (
            each for judgment in self.project.judgments.values() for each in judgment.questions.values()
        )
        cells = [
            self.db.macros.render("_cell", self.mapping.column(each.gold)) for each in questions if each.gold
        ]
        reviews = (name for what, name in self._names.items() if what[0] == "review")
        cells += [f"coalesce({name}, {name}_lapsed)" for name in reviews]
        holds = " or ".join(f"{cell} is not null" for cell in cells) or "false"
        found = self.db.con.sql(f"select {holds} from {self.table} order by _n").to_arrow_table()
        return np.asarray(found[0], np.bool_)

    def check_gold(self, judgment: Judgment) -> None:
        """Refuse unreadable gold and weights, on the rows that are sure to be asked."""
        for subject, graded in self._without_answers(judgment, []):
            self._refuse_invalid(judgment, subject, graded)

    def without(self, rows: Mask, adding: Mapping[str, Column] | None = None) -> str:
        """Returns the name of a table that lacks `rows` and has the columns in `adding`."""
        if not rows.any() and not adding:
            return self.table
        added = {
            name: self._column(each) if callable(each) else each for name, each in (adding or {}).items()
        }
        return self._table(self._columns | added, rows if rows.any() else None)

    def locate(self, position: int) -> tuple[JudgedBatch, int]:
        """A row's batch, and its place there."""
        index = bisect_right(self._starts, position) - 1
        return self.batches[index], position - self._starts[index]

    def state(self, judgment: Judgment, position: int) -> State:
        """A row as the model saw it, which is how people are shown it."""
        batch, row = self.locate(position)
        return batch.state(judgment, row)

    def state_hashes(self, judgment: Judgment) -> pa.ChunkedArray:
        """Each row's `state_hash`, or NULL where it was not asked."""
        if judgment.spec.union:
            return pc.coalesce(*map(self.state_hashes, judgment.upstream))
        states = self._column(lambda index: self.batches[index].states(judgment))
        fields = {name: f"struct_extract_at(s, {n})" for n, name in enumerate(judgment.spec.state_columns, 1)}
        hashed = self.db.macros.render("state_hash", "s" if isinstance(judgment.spec.state, str) else fields)
        relation = self._table({"s": states})
        return self.db.con.sql(f"select if(s is null, null, {hashed}) from {relation}").to_arrow_table()[0]

    def state_hash(self, judgment: Judgment) -> str:
        """The SQL for `state_hashes` in the table, which gets that column when it is first needed."""
        if (name := self._name("hash", judgment.name)) not in self._columns:
            self._columns[name] = self.state_hashes(judgment)
            self.table = self._table(self._columns)
        return name

    def _name(self, *what: str) -> str:
        """Users' names stay out of the table, where they could collide."""
        return self._names.setdefault(what, f"_c{len(self._names)}")

    def _column(self, part: Callable[[int], pa.Array]) -> Column:
        return part if self._is_streamed else pa.chunked_array(map(part, range(len(self.batches))))

    def _table(self, columns: Mapping[str, Column], left_out: Mask | None = None) -> str:
        if self._is_streamed:
            return self.db.table(StreamedRows(dict(columns), self._starts, left_out))
        return self.db.table(pa.table(columns) if left_out is None else pa.table(columns).filter(~left_out))

    def _positions(self, index: int) -> pa.Array:
        return pa.arange(self._starts[index], self._starts[index + 1])

    def _numbers(self, index: int) -> pa.Array:
        return pc.add(self._positions(index), 1).cast(pa.string())

    def _input(self, name: str, index: int) -> pa.Array:
        return self.batches[index].inputs[name]

    def _redacted(self, cells: Callable[[int], pa.Array], index: int) -> pa.Array:
        return redactor_for(*self.project.redact)(cells(index))

    def _add_keys(self) -> None:
        key = self.project.last.key or ROW_NUMBER
        keys = partial(self._input, key) if key in self.batches[0].inputs else self._numbers

        def shown(index: int) -> pa.Array:
            if self.project.has_in_state(key):
                return pc.binary_join_element_wise("#", self._numbers(index), "")
            if not self.project.redact:
                return keys(index)
            masked = self._redacted(keys, index)
            numbered = pc.binary_join_element_wise(masked, self._numbers(index), " #")
            return pc.if_else(pc.equal(masked, keys(index)), masked, numbered)

        self._columns |= {"_id": self._column(keys), "_key": self._column(shown)}

    def _add_judgment(self, judgment: Judgment) -> None:
        def add(part: Callable[[int], pa.Array], *what: str) -> None:
            self._columns[self._name(*what)] = self._column(part)

        def settled(index: int) -> pa.Array:
            outcome = self.batches[index].outcomes[judgment.name]
            return pa.array(outcome.reached & ~outcome.blocked)

        for name in judgment.questions:
            add(answers_in(self.batches, judgment, name), "answer", judgment.name, name)
        if judgment.spec.union:
            branch = judgment.own_columns[BRANCH]
            add(lambda index: self.batches[index].column(branch), "answer", judgment.name, BRANCH)
        add(settled, "settled", judgment.name)
        for needed in needed_columns(judgment):
            if not needed.to_ask and needed.column in self.batches[0].inputs:
                add(values := partial(self._input, needed.column), "column", needed.column)
                if needed.place[-1] == "by" and self.project.redact:
                    add(partial(self._redacted, values), "shown", needed.column)

    def _join_reviews(self, judgment: Judgment) -> None:
        db = self.db
        verdicts, self._warnings[judgment.name] = load_verdicts(db, judgment)
        if verdicts is None or not (questions := reviewed_questions(judgment, verdicts)):
            return
        hashes: pa.ChunkedArray = self._columns[self.state_hash(judgment)]
        earlier = self._column(lambda index: pa.nulls(self.batches[index].size, pa.string()))
        today = pc.filter(hashes, pc.is_in(hashes, verdicts["state_hash"].combine_chunks()))
        if unmatched := verdicts.filter(pc.invert(pc.is_in(verdicts["state_hash"], today))).to_pylist():
            from hunch_duckdb.measure.recognition import Recogniser

            recogniser = Recogniser(judgment, unmatched)
            earlier = pa.chunked_array(map(recogniser.earlier, self.batches), pa.string())
        columns = {name: self._columns[name] for name in ("_n", "_id")}
        columns |= {"_hash": hashes, "_earlier": earlier}
        rows, given = self._table(columns), db.table(verdicts)
        for question in questions:
            arguments = (rows, given, question, "_id", "_hash", "_earlier")
            joined = db.macros.render("_with_verdicts", *arguments, "review")
            found = db.con.sql(f"select review, review_lapsed from ({joined}) order by _n").to_arrow_table()
            name = self._name("review", judgment.name, question)
            self._columns |= {name: found[0], f"{name}_lapsed": found[1]}
            self.lapsed[judgment.name, question] = self.size - found[1].null_count
            if unmatched:
                [counts] = db.rows("_rowless_verdicts", *arguments)
                self.rowless[judgment.name, question] = counts["verdicts"]

    def _without_answers(self, judgment: Judgment, carried: list[str]) -> list[tuple[Subject, str]]:
        settled = self._names["settled", judgment.name]

        def stand_in(owner: str, question_name: str) -> str:
            question = self.project.judgments[owner].questions.get(question_name)
            return f"if({settled}, {stand_in_answer(question)}, null)" if question else "null"

        macros = self.db.macros
        return [
            (subject, macros.render("graded", self.table, group_by_columns=carried, **subject.arguments))
            for subject in plan_subjects(judgment, replace(self.mapping, answer=stand_in), macros)
            if subject.name in judgment.questions
        ]

    def _refuse_invalid(self, judgment: Judgment, subject: Subject, graded: str) -> None:
        [found] = self.db.query(
            f"select count(*) as rows, min(problem) as problem from ({graded}) where status = 'invalid'"
        )
        if found["rows"]:
            others = f" ({found['rows'] - 1:,} more rows are invalid too)" if found["rows"] > 1 else ""
            places = f" or in {reviews_path(judgment).name}" if subject.review else ""
            raise SourceError(
                f"{judgment.name}.{subject.name}: {found['problem']}{others}. Nothing was measured. "
                f"Correct it in the source{places}."
            )


def resolve_gold(judgment: Judgment, batches: Sequence[JudgedBatch]) -> dict[str, pa.Table]:
    """Returns the gold for batches of one source, and warns of the verdicts that it leaves out."""
    with MetricsDatabase() as db:
        evaluation = EvaluationTable(db, batches)
        evaluation.warn_of_orphans(judgment)
        evaluation.warn_of_lapses(judgment)
        return evaluation.gold(judgment)
