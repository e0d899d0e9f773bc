"""What a change to a spec does to its answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from hunch_duckdb.datasets.dataset import Dataset
from hunch_duckdb.files import digest
from hunch_duckdb.measure.baseline import OldSide, old_side
from hunch_duckdb.measure.database import MetricsDatabase, Row, from_row, in_parallel
from hunch_duckdb.measure.diff_results import (
    AccuracyEstimate,
    AffectedExposure,
    ChangedQuestion,
    Drop,
    Flip,
    JudgmentDiff,
    Move,
    ProjectDiff,
    QuestionDiff,
)
from hunch_duckdb.measure.evaluation import EvaluationTable, answers_in
from hunch_duckdb.measure.exposures import affected_exposures, as_affected
from hunch_duckdb.measure.judging import judge_dataset, learned_rows, make_room
from hunch_duckdb.measure.pairing import name_changes, pair_judgments, pair_questions, unpaired_with_gold
from hunch_duckdb.measure.plan import Subject, engines_of
from hunch_duckdb.measure.preflight import check_gold, only_gold, require_measured_columns
from hunch_duckdb.measure.results import VERSION
from hunch_duckdb.measure.streaming import Column
from hunch_duckdb.pipeline.batch import JudgedBatch
from hunch_duckdb.pipeline.decisions import Decisions
from hunch_duckdb.pipeline.run import Run
from hunch_duckdb.spec.project import Judgment, Project
from hunch_duckdb.spec.quoting import literal

_MOVED = "flipped or old_route <> new_route or (old_label is null) <> (new_label is null)"


@dataclass(frozen=True)
class Sides:
    """One source, judged by today's specs and by the old ones."""

    dataset: Dataset
    new: Sequence[JudgedBatch]
    side: OldSide | None
    old: Sequence[JudgedBatch]


def judge_both(
    datasets: Sequence[Dataset], old: Project | None, new: Project, run: Run, *, keep_distribution: bool
) -> list[Sides]:
    sides = [old_side(old, pair_judgments(old, new), dataset) if old else None for dataset in datasets]
    for dataset in datasets:
        require_measured_columns(dataset)

    def ask(run: Run) -> list[Sides]:
        both = []
        for dataset, side in zip(datasets, sides, strict=True):
            batches = judge_dataset(dataset, run, keep_distribution=keep_distribution)
            before = side.judge(batches, run, keep_distribution=keep_distribution) if side else []
            both.append(Sides(dataset, batches, side, before))
        return both

    judged = replace(run, as_new_rows=True).within_cap(
        ask, lambda both: check_gold(each.new for each in both)
    )
    make_room(datasets)
    return judged


def diff_datasets(
    datasets: Sequence[Dataset],
    old: Project,
    new: Project,
    run: Run,
    *,
    against: str,
    limit: int,
    max_drop: float | None = None,
    gold_only: bool = False,
) -> ProjectDiff:
    """`against` says where the old specs came from. `limit` is how many flips to list for each question."""
    pairs = pair_judgments(old, new)
    compared = [each for each in datasets if pairs.keys() & each.pipeline.project.judgments.keys()]
    compared = [only_gold(each, run) for each in compared] if gold_only else compared
    keep_distribution = any(q.type != "noul" for j in new.judgments.values() for q in j.questions.values())
    judgments: dict[str, JudgmentDiff] = {}
    exposures: list[AffectedExposure] = []
    with MetricsDatabase() as db:
        unpaired = unpaired_with_gold(db, old, new, [name for d in datasets for name in d.source.columns])
        for sides in judge_both(compared, old, new, run, keep_distribution=keep_distribution):
            assert sides.side
            evaluation = EvaluationTable(db, sides.new)
            for name, before in sides.side.judgments.items():
                after = new.judgments[name]
                comparison = _Comparison(evaluation, sides, before, after, limit, max_drop)
                judgments[name] = comparison.run()
                exposures += affected_exposures(db, before, after, judgments[name], comparison.moved)
    names = name_changes(old.judgments, new.judgments, pairs)
    for gone in (old.judgments[name] for name in names.removed):
        exposures += (as_affected(gone, each, ["(the whole judgment)"]) for each in gone.spec.exposures)
    changes = [change for each in judgments.values() for change in each.changes.values()]
    drops = [drop for each in judgments.values() for drop in each.drops.values()]
    incomplete = bool(unpaired) or any(each.reason or each.hidden_by_lapses for each in changes)
    return ProjectDiff(
        **vars(names),
        version=VERSION,
        against=against,
        regressed=any(each.regressed for each in changes),
        incomplete=incomplete,
        drop_ruled_out=None if max_drop is None else not incomplete and all(each.ruled_out for each in drops),
        unpaired=unpaired,
        judgments=judgments,
        exposures=exposures,
    )


class _Comparison:
    def __init__(
        self,
        evaluation: EvaluationTable,
        sides: Sides,
        old: Judgment,
        new: Judgment,
        limit: int,
        max_drop: float | None,
    ) -> None:
        assert sides.side
        self._evaluation, self._sides, self._old, self._new, self._limit = evaluation, sides, old, new, limit
        self._pairs, self._max_drop = pair_questions(old, new), max_drop
        self._learned = learned_rows(sides.dataset.pipeline, new, sides.new)
        self._learned |= learned_rows(sides.side.pipeline, old, sides.old)
        self.moved: dict[str, str] = {}
        """The SQL for each changed question's rows whose label or route moved."""

    def run(self) -> JudgmentDiff:
        every = self._evaluation.subjects(self._new)
        subjects = [each for each in every if each.name in self._pairs]
        return JudgmentDiff(
            **vars(name_changes(self._old.questions, self._new.questions, self._pairs)),
            rows=self._evaluation.size,
            learned_from=int(self._learned.sum()),
            models=[engines_of(self._old), engines_of(self._new)],
            questions=dict(zip(self._pairs, in_parallel(self._question, subjects), strict=True)),
            multis={each.name: drop for each in every if each.type == "multi" and (drop := self._drop(each))},
        )

    def _question(self, subject: Subject) -> QuestionDiff:
        evaluation, sides, db = self._evaluation, self._sides, self._evaluation.db
        name, old_name = subject.name, self._pairs[subject.name]

        def old(index: int) -> Decisions:
            return sides.old[index].outcomes[self._old.name].decisions[old_name]

        def new(index: int) -> Decisions:
            return sides.new[index].outcomes[self._new.name].decisions[name]

        def is_same(index: int) -> bool:
            before = sides.old[index].answer_to(self._old, old_name)
            return before.equals(sides.new[index].answer_to(self._new, name)) and not new(index).errors

        lapsed = evaluation.lapsed.get((self._new.name, name), 0)
        without_row = evaluation.rowless.get((self._new.name, name), 0)
        if all(map(is_same, range(len(sides.new)))):
            drop = self._drop(subject)
            return QuestionDiff(
                changed=False, regressed=False, failed=0, lapsed=lapsed, without_row=without_row, drop=drop
            )
        columns: dict[str, Column] = {"_old": answers_in(sides.old, self._old, old_name)}
        arguments = {**subject.arguments, "old_answer": self._old_answer(name)}
        if subject.type != "noul":
            columns["_old_label_p"] = lambda index: _old_label_p(old(index), new(index))
            arguments["old_label_p"] = "_old_label_p"
        if subject.type == "choice":
            columns |= {
                "_old_lead": lambda index: _lead(old(index)),
                "_lead": lambda index: _lead(new(index)),
            }
            arguments |= {"margin": "_lead", "old_margin": "_old_lead"}
        table = evaluation.without(self._learned, columns)
        [summary] = db.rows("compare", None, table, **arguments)
        if subject.spread:
            [on_gold] = db.rows("compare", None, table, **{**arguments, **subject.gold_arguments})
            summary |= {each: on_gold[each] for each in ("old_accuracy", "new_accuracy")}
        hidden = False
        if lapsed and subject.lapsed and not summary["regressed"]:
            [then] = db.rows("compare", None, table, **{**arguments, **subject.lapsed.arguments})
            hidden = bool(then["regressed"] or then["invalid"])
        if summary["invalid"]:
            evaluation.check_gold(self._new)
        paired = db.macros.render("_paired", None, table, **arguments)
        self.moved[name] = f"from ({paired}) where {_MOVED}"
        moves = db.query(f"""
            select old_label, new_label, sum(copies) as rows, bool_or(flipped) as flipped
            from ({db.aggregate(paired, "changes")}) where {_MOVED}
            group by all order by rows desc, old_label, new_label
        """)
        flips = self._flips(table, arguments) if any(each["flipped"] for each in moves) else []
        return from_row(
            ChangedQuestion,
            summary,
            changed=True,
            regressed=bool(summary["regressed"]),
            lapsed=lapsed,
            without_row=without_row,
            hidden_by_lapses=hidden,
            drop=self._drop(subject),
            # Reviews estimate the accuracy of all rows, which the rows with gold alone cannot stand for.
            estimates=self._estimates(table, subject)
            if subject.review and sides.dataset.only is None
            else None,
            moves=[from_row(Move, row) for row in moves],
            flipped=[from_row(Flip, f, state=evaluation.state(self._new, f["position"])) for f in flips],
        )

    def _flips(self, table: str, arguments: Mapping[str, object]) -> list[Row]:
        db = self._evaluation.db
        table = db.narrowed(
            table, lambda: f"({arguments['old_answer']}).label <> ({arguments['answer']}).label"
        )
        return db.query(f"""
            select row_key as row, _n as position, old_label, old_p, new_label, new_p, gold, change, noise
            from (
                select *, (change is distinct from 'broken', change is null, noise, -new_p, row_key) as place
                from ({db.macros.render("changes", None, table, **arguments)})
                where flipped order by place limit {self._limit}
            )
            inner join {table} on _key = row_key
            order by place
        """)

    def _drop(self, subject: Subject) -> Drop | None:
        """A multi is gated as a whole too, since small drops in its options add up."""
        evaluation, sides, db = self._evaluation, self._sides, self._evaluation.db
        parts = self._new.multis.get(subject.name) or [self._new.questions[subject.name]]
        if self._max_drop is None or any(each.name not in self._pairs for each in parts):
            return None
        if all(
            _deciding_labels(self._old, self._pairs[q.name]) == _deciding_labels(self._new, q.name)
            for q in parts
        ):
            return None
        columns = {
            f"_old{n or ''}": answers_in(sides.old, self._old, self._pairs[q.name])
            for n, q in enumerate(parts)
        }
        table, options = evaluation.without(self._learned, columns), [each.option for each in parts]
        absent = subject.stratum_without_rows(db.macros, table)
        if absent and (reason := db.query(absent)[0]["reason"]):
            return Drop(self._max_drop, False, None, None, None, None, reason)
        old = (
            dict(zip(options, columns, strict=True))
            if subject.type == "multi"
            else self._old_answer(subject.name)
        )

        def measured(relation: str, arguments: Mapping[str, object]) -> Drop:
            [row] = db.rows(
                "accuracy_drop", None, relation, **arguments, old_answer=old, threshold=self._max_drop
            )
            return from_row(Drop, row, limit=self._max_drop, ruled_out=bool(row["ruled_out"]))

        # A verdict that has lapsed must not turn a failure into a pass.
        only_gold = sides.dataset.only is not None
        samples = (
            each.on_sample(db.macros, table, only_gold=only_gold)
            for each in filter(None, (subject, subject.lapsed))
        )
        drop = min((measured(*each) for each in samples), key=lambda each: each.ruled_out)
        lacking = subject.strata_without_gold(db.macros, table, random=True)
        if lacking and db.query(lacking)[0]["names"]:  # The gold says nothing of those rows.
            return measured(table, {**subject.arguments, "gold": None})
        if subject.sampling and not drop.ruled_out:
            # The sample's weights are for gold, so the bound from the flips of all rows needs the plain ones.
            by_flips = measured(table, {**subject.arguments, "gold": None})
            return by_flips if by_flips.ruled_out or drop.reason else drop
        return drop

    def _estimates(self, table: str, subject: Subject) -> dict[str, AccuracyEstimate]:
        """Each side's accuracy as `hunch test` gives it, since the rows with verdicts are no fair sample."""
        new = subject.estimate_arguments
        old = {**new, "answer": self._old_answer(subject.name)}
        if new["labels"] and subject.type == "choice":
            old_labels = self._old.questions[self._pairs[subject.name]].labels
            old["labels"] = list(dict.fromkeys([*new["labels"], *old_labels]))
        estimates = {}
        for side, arguments in (("old", old), ("new", new)):
            [row] = self._evaluation.db.rows("estimated_accuracy", table, **arguments)
            estimates[side] = from_row(AccuracyEstimate, row, missing=row["missing"] or row["reason"])
        return estimates

    def _old_answer(self, question: str) -> str:
        """Gold names a score's levels in today's words, so the old answers must too."""
        old, new = self._old.questions[self._pairs[question]], self._new.questions[question]
        if new.type != "score" or len(old.labels) != len(new.labels):
            return "_old"
        label = f"[{', '.join(map(literal, new.labels))}][_old.label[1]::integer + 1]"
        return f"if(_old is null, null, struct_update(_old, label := {label}))"


def _deciding_labels(judgment: Judgment, name: str) -> object:
    """All that a question's labels depend on. While it is the same, they are the same on any row."""
    question, spec = judgment.questions[name], judgment.spec
    if spec.union:
        return [(each.spec.where, _deciding_labels(each, name)) for each in judgment.upstream]
    reads_answers = set(spec.state_columns) & set(judgment.inherited_columns)
    corrections = judgment.calibration.of(name) if judgment.calibration else []
    escalating = [
        (q.escalate, q.below or q.act, q.together) for q in judgment.questions.values() if q.escalate
    ]
    return (
        (spec.model, spec.state, spec.redact, spec.clip, question.escalate and escalating),
        digest(question.prompt.wire),  # Two prompts compare equal when their options differ only in order.
        [each.fit for each in corrections],
        [each.version for each in judgment.upstream if reads_answers],
    )


def _lead(decisions: Decisions) -> pa.Array:
    """How far each choice is ahead of its runner-up, which an answer struct does not hold."""
    assert decisions.distribution is not None
    top = np.partition(decisions.distribution, -2, axis=1)
    return pa.array(top[:, -1] - top[:, -2], from_pandas=True)


def _old_label_p(old: Decisions, new: Decisions) -> pa.Array:
    """The new answers' probability of the old label, on the scale of their `p`. A level keeps its number."""
    assert new.distribution is not None
    gone = len(new.question.labels)
    before: Sequence[object] = old.question.labels
    after: Sequence[object] = new.question.labels
    if new.question.type == "score":
        before, after = range(len(before)), range(len(after))
    places = np.array([after.index(name) if name in after else gone for name in before])
    odds, rows = np.pad(new.distribution, ((0, 0), (0, 1))), np.arange(len(new.p))
    with np.errstate(invalid="ignore", divide="ignore"):
        chain = np.nan_to_num(new.p / odds[rows, new.label], nan=1)
    return pa.array(odds[rows, places[old.label]] * chain, from_pandas=True)
