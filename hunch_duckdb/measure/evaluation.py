"""Judged rows as a table in a private DuckDB, with their gold and verdicts beside the answers."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hunch_duckdb.display import counted
from hunch_duckdb.errors import SourceError
from hunch_duckdb.measure.database import MetricsDatabase
from hunch_duckdb.measure.orphans import load_verdicts
from hunch_duckdb.measure.plan import ColumnMap, Subject, plan_subjects, stand_in_answer
from hunch_duckdb.measure.reviews import reviewed_questions, reviews_path
from hunch_duckdb.pipeline.batch import JudgedBatch
from hunch_duckdb.pipeline.decisions import Mask
from hunch_duckdb.redaction import redactor_for
from hunch_duckdb.sources.needed import needed_columns
from hunch_duckdb.spec.project import BRANCH, ROW_NUMBER, Judgment
from hunch_duckdb.spec.prompt import State

log = logging.getLogger("hunch")


def answer_column(batches: Sequence[JudgedBatch], judgment: Judgment, question: str) -> pa.ChunkedArray:
    return pa.chunked_array([batch.answer_to(judgment, question) for batch in batches])


class EvaluationTable:
    """One source's batches, in order. Its table has `_n` (a row's position), `_id` (its key) and `_key`.

    `_key` is the one to show: a key that is in the state, or that redaction masks, gets the row's number.
    """

    def __init__(self, db: MetricsDatabase, batches: Sequence[JudgedBatch]) -> None:
        self.db, self.batches = db, batches
        self.project = batches[0].project
        self._starts = np.cumsum([0, *(batch.size for batch in batches)])
        self.size = int(self._starts[-1])
        self._names: dict[tuple[str, ...], str] = {}
        self._columns: dict[str, Any] = {"_n": np.arange(self.size)}
        self.lapsed: dict[tuple[str, str], int] = {}
        """Counts the rows whose verdict has lapsed, by judgment and question."""
        self.rowless: dict[tuple[str, str], int] = {}
        """Counts the verdicts whose rows are not here, by judgment and question."""
        self._warnings: dict[str, list[str]] = {}
        self._add_keys()
        for judgment in self.project.judgments.values():
            self._add_judgment(judgment)
            self._join_reviews(judgment)
        self.table = db.table(pa.table(self._columns))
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

    def without(self, rows: Mask, adding: Mapping[str, Any] | None = None) -> str:
        """Returns the name of a table that lacks `rows` and has the columns in `adding`."""
        if not rows.any() and not adding:
            return self.table
        table = pa.table({**self._columns, **(adding or {})})
        return self.db.table(table.filter(~rows) if rows.any() else table)

    def locate(self, position: int) -> tuple[JudgedBatch, int]:
        """A row's batch, and its place there."""
        index = int(np.searchsorted(self._starts, position, side="right")) - 1
        return self.batches[index], position - int(self._starts[index])

    def state(self, judgment: Judgment, position: int) -> State:
        """A row as the model saw it, which is how people are shown it."""
        batch, row = self.locate(position)
        return batch.state(judgment, row)

    def state_hashes(self, judgment: Judgment) -> pa.ChunkedArray:
        """Each row's `state_hash`, or NULL where it was not asked."""
        if judgment.spec.union:
            return pc.coalesce(*map(self.state_hashes, judgment.upstream))
        states = pa.chunked_array([batch.states(judgment) for batch in self.batches])
        fields = {name: f"struct_extract_at(s, {n})" for n, name in enumerate(judgment.spec.state_columns, 1)}
        hashed = self.db.macros.render("state_hash", "s" if isinstance(judgment.spec.state, str) else fields)
        relation = self.db.con.from_arrow(pa.table({"s": states}))
        return relation.project(f"if(s is null, null, {hashed})").to_arrow_table().column(0)

    def state_hash(self, judgment: Judgment) -> str:
        """The SQL for `state_hashes` in the table, which gets that column when it is first needed."""
        if (name := self._name("hash", judgment.name)) not in self._columns:
            self._columns[name] = self.state_hashes(judgment)
            self.table = self.db.table(pa.table(self._columns))
        return name

    def _name(self, *what: str) -> str:
        """Users' names stay out of the table, where they could collide."""
        return self._names.setdefault(what, f"_c{len(self._names)}")

    def _input(self, name: str) -> pa.ChunkedArray:
        return pa.chunked_array([batch.inputs[name] for batch in self.batches], pa.string())

    def _add_keys(self) -> None:
        key = self.project.last.key or ROW_NUMBER
        numbers = pa.array(self._columns["_n"] + 1).cast(pa.string())
        keys = self._input(key) if key in self.batches[0].inputs else pa.chunked_array([numbers])
        self._columns |= {"_id": keys, "_key": keys}
        if self.project.has_in_state(key):
            self._columns["_key"] = pc.binary_join_element_wise("#", numbers, "")
        elif self.project.redact:
            masked = self._redacted(keys)
            numbered = pc.binary_join_element_wise(masked, numbers, " #")
            self._columns["_key"] = pc.if_else(pc.equal(masked, keys), keys, numbered)

    def _add_judgment(self, judgment: Judgment) -> None:
        for name in judgment.questions:
            answers = answer_column(self.batches, judgment, name)
            self._columns[self._name("answer", judgment.name, name)] = answers
        if judgment.spec.union:
            branches = [batch.column(judgment.own_columns[BRANCH]) for batch in self.batches]
            self._columns[self._name("answer", judgment.name, BRANCH)] = pa.chunked_array(branches)
        outcomes = [batch.outcomes[judgment.name] for batch in self.batches]
        settled = np.concatenate([each.reached & ~each.blocked for each in outcomes])
        self._columns[self._name("settled", judgment.name)] = settled
        for needed in needed_columns(judgment):
            if not needed.to_ask and needed.column in self.batches[0].inputs:
                self._columns[self._name("column", needed.column)] = values = self._input(needed.column)
                if needed.place[-1] == "by" and self.project.redact:
                    self._columns[self._name("shown", needed.column)] = self._redacted(values)

    def _redacted(self, values: pa.ChunkedArray) -> pa.ChunkedArray:
        return pa.chunked_array(map(redactor_for(*self.project.redact), values.chunks), pa.string())

    def _join_reviews(self, judgment: Judgment) -> None:
        db = self.db
        verdicts, self._warnings[judgment.name] = load_verdicts(db, judgment)
        if verdicts is None or not (questions := reviewed_questions(judgment, verdicts)):
            return
        hashes = self._columns[self.state_hash(judgment)]
        earlier = pa.nulls(self.size, pa.string())
        today = pc.filter(hashes, pc.is_in(hashes, verdicts["state_hash"].combine_chunks()))
        if unmatched := verdicts.filter(pc.invert(pc.is_in(verdicts["state_hash"], today))).to_pylist():
            from hunch_duckdb.measure.recognition import Recogniser

            recogniser = Recogniser(judgment, unmatched)
            earlier = pa.chunked_array(map(recogniser.earlier, self.batches), pa.string())
        columns = {name: self._columns[name] for name in ("_n", "_id")}
        columns |= {"_hash": hashes, "_earlier": earlier}
        rows, given = db.table(pa.table(columns)), db.table(verdicts)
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
