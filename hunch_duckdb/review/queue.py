"""Which rows a person should look at, what they may see of each, and what their choice means."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from hunch_duckdb.measure.database import MetricsDatabase, Row
from hunch_duckdb.measure.diffing import Sides
from hunch_duckdb.measure.evaluation import EvaluationTable, answer_column
from hunch_duckdb.measure.judging import learned_rows
from hunch_duckdb.measure.pairing import pair_questions
from hunch_duckdb.measure.plan import Subject
from hunch_duckdb.measure.recognition import describe_shown
from hunch_duckdb.measure.reviews import Verdict
from hunch_duckdb.review.votes import Vote, disagreement, load_votes
from hunch_duckdb.spec.project import Judgment
from hunch_duckdb.spec.prompt import State, as_text
from hunch_duckdb.spec.questions import Question

KINDS = {
    "shadow": "the two specs disagree",
    "lapsed": "its text has changed since its verdict",
    "disputed": "the model and the answer key disagree",
    "contested": "reviewers disagree",
    "audit": "drawn at random",
    "uncertain": "below act",
}
_KEYS = {"noul": "yn", "score": "0123456789", "choice": "123456789"}


class Option(NamedTuple):
    label: str
    description: str
    key: str
    """The key that picks it, if it has one."""
    p: float | None
    chosen_by: list[str]


def descriptions(question: Question) -> dict[str, str]:
    """What the spec says about each label that it describes. A score's label is its own description."""
    described = zip(question.prompt.labels, question.prompt.descriptions, strict=True)
    return {label: as_text(text) for label, text in described if text and question.type != "score"}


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
    reviewed_as: str | None
    """The kind of the verdict that the row already has."""
    draw: int
    """The row's place in its group's random order."""
    drawn_from: int | None
    """For an audit, how many rows it could have drawn."""
    votes: Sequence[Vote]
    """The reviewers' verdicts, where they disagree."""
    blind: bool
    """Whether the reviewer must not learn the model's label, nor the key's, which in an audit is the same."""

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
        if self.kind == "contested":
            labels = list(dict.fromkeys(vote.label for vote in self.votes))
            return labels if len(labels) == 2 and set(labels) <= set(self.question.labels) else []
        # A label that the other spec had and this one lacks cannot become gold.
        if self.blind or self.against not in (None, *self.question.labels):
            return []
        if self.kind == "disputed":
            return [*self.keyed, self.label]
        return [self.against, self.label] if self.against else []

    @property
    def options(self) -> list[Option]:
        """They keep the spec's order, unless they outnumber the keys and the model's odds may be shown."""
        labels, keys = list(self.question.labels), _KEYS[self.question.type]
        odds: dict[str, float] = {}
        choices = [(vote.reviewer or "a reviewer", vote.label.split("|")) for vote in self.votes]
        if not self.blind:
            batch, row = self.evaluation.locate(self.position)
            distribution = batch.outcomes[self.judgment.name].decisions[self.question.name].distribution
            assert distribution is not None
            odds = dict(zip(labels, distribution[row].tolist(), strict=True))
            choices += [
                ("model", [self.label]),
                ("answer key", self.keyed),
                ("--against", [self.against or ""]),
            ]
            labels += [label for label in self.keyed if label not in labels]
        chosen_by = {label: [who for who, chosen in choices if label in chosen] for label in labels}
        if len(labels) > len(keys):
            labels.sort(key=lambda label: (not chosen_by[label], -odds.get(label, 0)))
            keys = keys[: sum(map(bool, chosen_by.values()))] if self.blind else keys
        described = descriptions(self.question)
        return [
            Option(label, described.get(label, ""), keys[n : n + 1], odds.get(label), chosen_by[label])
            for n, label in enumerate(labels)
        ]

    def picked(self, label: str, reviewer: str) -> Verdict:
        meanings: dict[str, dict[str | None, str]] = {
            "shadow": {self.against: "against_right", self.label: "spec_right"},
            "disputed": {**dict.fromkeys(self.keyed, "key_right"), self.label: "model_right"},
            "audit": {self.label: "confirmed"},
        }
        return self.verdict(meanings.get(self.kind, {}).get(label, "labeled"), label, reviewer)

    def skipped(self, reviewer: str) -> Verdict | None:
        """Only an audit's skip is recorded, because leaving its row out would bias the estimate."""
        is_news = self.kind == "audit" and self.reviewed_as not in ("audit", "skipped")
        return self.verdict("skipped", "", reviewer) if is_news else None

    def verdict(self, verdict: str, label: str, reviewer: str) -> Verdict:
        now = datetime.now(UTC).isoformat(timespec="seconds")
        shown = describe_shown(self.judgment, *self.evaluation.locate(self.position))
        about = (self.question.name, self.row_id, self.state_hash)
        return Verdict(*about, verdict, label, reviewer, now, self.kind, str(self.drawn_from or ""), shown)


@dataclass(frozen=True, eq=False)
class JudgmentQueue:
    """One judgment's rows, with the verdicts that they had when it was made."""

    evaluation: EvaluationTable
    sides: Sides
    judgment: Judgment

    @cached_property
    def votes(self) -> dict[str, list[Vote]]:
        return load_votes(self.evaluation, self.judgment)

    def items(self, audits: int, name: str | None = None, texts: Collection[str] = ()) -> Iterator[Item]:
        """What awaits a verdict. `name` keeps one question or multi.

        `texts` are state hashes, which are given an item for each question even if nothing awaits one.
        """
        evaluation, judgment, sides = self.evaluation, self.judgment, self.sides
        state_hash = evaluation.state_hash(judgment)
        learned = learned_rows(sides.dataset.pipeline, judgment, sides.new)
        old = sides.side.judgments.get(judgment.name) if sides.side else None
        for subject in evaluation.subjects(judgment):
            question = judgment.questions.get(subject.name)
            if not question or name not in (None, question.name, question.multi):
                continue
            contested = {
                text: found
                for text, votes in self.votes.items()
                if (found := disagreement(votes, question.name))
            }
            against = {}
            if old and (old_name := pair_questions(old, judgment).get(question.name)):
                against["_against"] = pc.struct_field(answer_column(sides.old, old, old_name), "label")
            table, old_label = evaluation.without(learned, against), "_against" if against else "null"
            for row in _waiting(
                evaluation.db, table, subject, state_hash, old_label, audits, contested, texts
            ):
                if row["drawn_from"]:
                    # A sample is itself a random draw, so its audit speaks for the whole source.
                    row["drawn_from"] = row["drawn_from"] * sides.dataset.source.num_rows // evaluation.size
                votes = contested[row["state_hash"]] if row["kind"] == "contested" else ()
                blind = row["kind"] in ("audit", "contested")
                yield Item(evaluation, judgment, question, **row, votes=votes, blind=blind)


def judgment_queues(db: MetricsDatabase, judged: Sequence[Sides], only: str | None) -> list[JudgmentQueue]:
    """`only` keeps one judgment."""
    queues = []
    for sides in judged:
        evaluation = EvaluationTable(db, sides.new)
        for judgment in evaluation.project.judgments.values():
            if only in (None, judgment.name):
                evaluation.check_gold(judgment)
                queues.append(JudgmentQueue(evaluation, sides, judgment))
    return queues


def review_queue(queues: Sequence[JudgmentQueue], audits: int, question: str | None) -> list[Item]:
    """Upstream judgments come first, because a downstream row can give their answers away."""
    items = [item for queue in queues for item in queue.items(audits, question)]
    # A union asks its branches' question again.
    audited = {(item.question.name, item.state_hash) for item in items if item.kind == "audit"}
    items = [replace(i, blind=True) if (i.question.name, i.state_hash) in audited else i for i in items]
    order = list(KINDS)
    return sorted(items, key=lambda item: (len(item.judgment.lineage), order.index(item.kind)))


def _waiting(
    db: MetricsDatabase,
    table: str,
    subject: Subject,
    state_hash: str,
    against: str,
    audits: int,
    contested: Collection[str],
    texts: Collection[str],
) -> list[Row]:
    """The audit is the first rows of each group in a fixed random order, whatever else has been reviewed."""

    def is_among(hashes: Collection[str]) -> str:
        if not hashes:
            return "false"
        return f"{state_hash} in (from {db.table(pa.table({'hash': list(hashes)}))})"

    graded = db.macros.render("graded", table, **{**subject.arguments, "gold": subject.answer_key})
    review = subject.review or "null::struct(kind varchar, verdict varchar)"
    lapsed = subject.lapsed.restored if subject.lapsed else "false"
    # Rewording a score's level is not a change of answer.
    part = "[1]" if subject.type == "score" else ""
    return db.query(f"""
        with candidates as (
            select
                graded.*, _n, {subject.row_id} as row_id, {state_hash} as state_hash,
                ({review}).kind as reviewed_as, ({review}).verdict <> 'skipped' as has_verdict,
                {lapsed} as lapsed,
                {is_among(texts)} as is_wanted, {is_among(contested)} as is_contested,
                count(*) over (partition by correct) as group_size,
                if(({against}::varchar){part} <> label{part}, {against}::varchar, null) as against,
                row_number() over (partition by correct order by md5(row_id), _n) as draw
            from ({graded}) as graded inner join {table} on _key = row_key
            where status in ('graded', 'no_gold')
        ),
        kinds as (
            select *, case
                when correct is not false and (draw <= {audits} or reviewed_as = 'skipped')
                    and (is_wanted or reviewed_as is distinct from 'audit') then 'audit'
                when is_contested then 'contested'
                when has_verdict then null
                when against is not null then 'shadow'
                when lapsed then 'lapsed'
                when not correct then 'disputed'
                when route = 'review' and gold is null then 'uncertain'
            end as reason
            from candidates
        )
        select
            coalesce(reason, 'extra') as kind, _n as position, row_key as shown_id, state_hash, label, p,
            gold as key, against, row_id, reviewed_as, draw,
            if(reason = 'audit', group_size, null) as drawn_from
        from kinds
        where reason is not null or is_wanted
        -- One verdict covers every copy of a text, but each drawn row must be confirmed for itself.
        qualify reason = 'audit'
            or row_number() over (partition by state_hash order by reason <> 'audit' nulls last, _n) = 1
        order by case reason when 'audit' then draw when 'uncertain' then p else -p end, _n
    """)
