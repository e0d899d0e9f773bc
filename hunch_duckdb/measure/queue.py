"""Which rows a person should look at, and what their choice means."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

import pyarrow.compute as pc

from hunch_duckdb.measure.database import MetricsDatabase, Row
from hunch_duckdb.measure.diffing import Sides
from hunch_duckdb.measure.evaluation import EvaluationTable, answer_column
from hunch_duckdb.measure.judging import learned_rows
from hunch_duckdb.measure.pairing import pair_questions
from hunch_duckdb.measure.plan import Subject
from hunch_duckdb.measure.recognition import describe_shown
from hunch_duckdb.measure.reviews import Verdict
from hunch_duckdb.spec.project import Judgment
from hunch_duckdb.spec.prompt import State
from hunch_duckdb.spec.questions import Question

KINDS = {
    "shadow": "the two specs disagree",
    "lapsed": "its text has changed since its verdict",
    "disputed": "the model and the answer key disagree",
    "audit": "drawn at random",
    "uncertain": "below act",
}


@dataclass(frozen=True)
class Item:
    evaluation: EvaluationTable
    judgment: Judgment
    question: Question
    kind: str
    position: int
    row_id: str
    shown_id: str
    state_hash: str
    label: str
    p: float
    key: str | None
    """The answer key's label, or two joined by `|`."""
    against: str | None
    """The other spec's label, where it differs."""
    drawn_from: int | None
    """For an audit, how many rows it could have drawn."""

    @property
    def state(self) -> State:
        return self.evaluation.state(self.judgment, self.position)

    @property
    def keyed(self) -> list[str]:
        if self.key is None:
            return []
        return [self.key] if self.key in self.question.labels else self.key.split("|")

    @property
    def rivals(self) -> list[str]:
        """The labels that "both are right" would accept, or none if nothing disagrees."""
        if self.kind == "disputed":
            return [*self.keyed, self.label]
        return [self.against, self.label] if self.against else []

    @property
    def odds(self) -> dict[str, float]:
        batch, row = self.evaluation.locate(self.position)
        distribution = batch.outcomes[self.judgment.name].decisions[self.question.name].distribution
        assert distribution is not None
        return dict(zip(self.question.labels, distribution[row].tolist(), strict=True))

    def picked(self, label: str, reviewer: str) -> Verdict:
        meanings: dict[str, dict[str | None, str]] = {
            "shadow": {self.against: "against_right", self.label: "spec_right"},
            "disputed": {**dict.fromkeys(self.keyed, "key_right"), self.label: "model_right"},
            "audit": {self.label: "confirmed"},
        }
        return self.verdict(meanings.get(self.kind, {}).get(label, "labeled"), label, reviewer)

    def verdict(self, verdict: str, label: str, reviewer: str) -> Verdict:
        now = datetime.now(UTC).isoformat(timespec="seconds")
        shown = describe_shown(self.judgment, *self.evaluation.locate(self.position))
        about = (self.question.name, self.row_id, self.state_hash)
        return Verdict(*about, verdict, label, reviewer, now, self.kind, str(self.drawn_from or ""), shown)


def review_queue(
    db: MetricsDatabase, judged: list[Sides], *, audits: int, only: str | None, question: str | None
) -> list[Item]:
    """`only` keeps one judgment, and `question` one question or multi."""
    items: list[Item] = []
    for sides in judged:
        evaluation = EvaluationTable(db, sides.new)
        for judgment in evaluation.project.judgments.values():
            if only in (None, judgment.name):
                evaluation.check_gold(judgment)
                items += _items(evaluation, sides, judgment, audits, question)
    return sorted(items, key=lambda item: list(KINDS).index(item.kind))


def _items(
    evaluation: EvaluationTable, sides: Sides, judgment: Judgment, audits: int, question_name: str | None
) -> Iterator[Item]:
    state_hash = evaluation.state_hash(judgment)
    learned = learned_rows(sides.dataset.pipeline, judgment, sides.new)
    old = sides.side.judgments.get(judgment.name) if sides.side else None
    for subject in evaluation.subjects(judgment):
        question = judgment.questions.get(subject.name)
        if question and (question_name is None or question_name in (question.name, question.multi)):
            against = {}
            if old and (old_name := pair_questions(old, judgment).get(question.name)):
                against["_against"] = pc.struct_field(answer_column(sides.old, old, old_name), "label")
            table = evaluation.without(learned, against)
            old_label = "_against" if against else "null"
            for row in _waiting(evaluation.db, table, subject, state_hash, old_label, audits):
                if row["drawn_from"]:
                    # A sample is itself a random draw, so its audit speaks for the whole source.
                    row["drawn_from"] = row["drawn_from"] * sides.dataset.source.num_rows // evaluation.size
                yield Item(evaluation, judgment, question, **row)


def _waiting(
    db: MetricsDatabase, table: str, subject: Subject, state_hash: str, against: str, audits: int
) -> list[Row]:
    """The audit is the first rows of each group in a fixed random order, whatever else has been reviewed."""
    graded = db.macros.render("graded", table, **{**subject.arguments, "gold": subject.answer_key})
    review = subject.review or "null::struct(kind varchar)"
    lapsed = subject.lapsed.restored if subject.lapsed else "false"
    # Rewording a score's level is not a change of answer.
    part = "[1]" if subject.type == "score" else ""
    return db.query(f"""
        with candidates as (
            select
                graded.*, _n, {subject.row_id} as row_id, {state_hash} as state_hash,
                ({review}).kind as reviewed_as, {lapsed} as lapsed,
                count(*) over (partition by correct) as group_size,
                if(({against}::varchar){part} <> label{part}, {against}::varchar, null) as against,
                row_number() over (partition by correct order by md5(row_id), _n) as draw
            from ({graded}) as graded inner join {table} on _key = row_key
            where status in ('graded', 'no_gold')
        ),
        kinds as (
            select *, case
                when correct is not false and draw <= {audits} and reviewed_as is distinct from 'audit'
                    then 'audit'
                when reviewed_as is not null then null
                when against is not null then 'shadow'
                when lapsed then 'lapsed'
                when not correct then 'disputed'
                when route = 'review' and gold is null then 'uncertain'
            end as kind
            from candidates
        )
        select
            kind, _n as position, row_key as shown_id, state_hash, label, p, gold as key, against, row_id,
            if(kind = 'audit', group_size, null) as drawn_from
        from kinds
        where kind is not null
        -- One verdict covers every copy of a text, but each drawn row must be confirmed for itself.
        qualify kind = 'audit' or row_number() over (partition by state_hash order by kind <> 'audit', _n) = 1
        order by case kind when 'audit' then draw when 'uncertain' then p else -p end, _n
    """)
