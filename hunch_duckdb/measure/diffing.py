"""What a change to a spec does to its answers."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from hunch_duckdb.datasets.dataset import Dataset
from hunch_duckdb.measure.baseline import OldSide, old_side, twins
from hunch_duckdb.measure.database import MetricsDatabase, Row, side_by_side
from hunch_duckdb.measure.evaluation import EvaluationTable, answer_column
from hunch_duckdb.measure.gather import check_gold, judge_dataset, learned_rows, require_measured_columns
from hunch_duckdb.measure.plan import Subject, engines_of
from hunch_duckdb.pipeline.batch import JudgedBatch
from hunch_duckdb.pipeline.decisions import Decisions
from hunch_duckdb.pipeline.run import Run
from hunch_duckdb.spec.checks import expected_labels
from hunch_duckdb.spec.models import Exposure
from hunch_duckdb.spec.project import Judgment, Project
from hunch_duckdb.spec.quoting import literal


@dataclass(frozen=True)
class Sides:
    """One source, judged by today's specs and by the old ones."""

    dataset: Dataset
    new: list[JudgedBatch]
    side: OldSide | None
    old: list[JudgedBatch]


def judge_both(
    datasets: Sequence[Dataset], old: Project | None, new: Project, run: Run, *, keep_distribution: bool
) -> list[Sides]:
    sides = [old_side(old, twins(old, new), dataset) if old else None for dataset in datasets]
    for dataset in datasets:
        require_measured_columns(dataset)

    def ask(run: Run) -> list[Sides]:
        both = []
        for dataset, side in zip(datasets, sides, strict=True):
            batches = judge_dataset(dataset, run, keep_distribution=keep_distribution)
            both.append(
                Sides(
                    dataset,
                    batches,
                    side,
                    side.judge(batches, run, keep_distribution=keep_distribution) if side else [],
                )
            )
        return both

    return run.within_cap(ask, lambda both: check_gold(each.new for each in both))


def comparable(old: Judgment, new: Judgment) -> list[str]:
    """A question that changed its type counts as one removed and one added."""
    return [
        name
        for name, question in new.questions.items()
        if name in old.questions and old.questions[name].type == question.type
    ]


def diff_datasets(datasets: Sequence[Dataset], old: Project, new: Project, run: Run, *, limit: int) -> Row:
    """`limit` is how many flipped rows to list for each question."""
    matched = twins(old, new)
    compared = [each for each in datasets if matched.keys() & each.pipeline.project.judgments.keys()]
    keep_distribution = any(
        question.type != "noul" for each in new.judgments.values() for question in each.questions.values()
    )
    judgments = {}
    with MetricsDatabase() as db:
        for sides in judge_both(compared, old, new, run, keep_distribution=keep_distribution):
            assert sides.side
            evaluation = EvaluationTable(db, sides.new)
            for name, twin in sides.side.twins.items():
                judgments[name] = _Comparison(evaluation, sides, twin, new.judgments[name], limit).run()
    removed = [each for each in old.judgments.values() if each not in matched.values()]
    questions = [question_name for each in judgments.values() for question_name in each["questions"].values()]
    return {
        "regressed": any(each["regressed"] for each in questions),
        "incomplete": any(each.get("reason") or each.get("hidden_by_lapses") for each in questions),
        "added": [name for name in new.judgments if name not in matched],
        "removed": [each.name for each in removed],
        "judgments": judgments,
        "exposures": [
            *(
                found
                for name, each in judgments.items()
                for found in _affected(matched[name], new.judgments[name], each)
            ),
            *(
                _exposure(each, exposure, ["(the whole judgment)"])
                for each in removed
                for exposure in each.spec.exposures
            ),
        ],
    }


class _Comparison:
    def __init__(
        self, evaluation: EvaluationTable, sides: Sides, old: Judgment, new: Judgment, limit: int
    ) -> None:
        assert sides.side
        self._evaluation, self._sides, self._old, self._new, self._limit = evaluation, sides, old, new, limit
        self._learned = learned_rows(sides.dataset.pipeline, new, sides.new)
        self._learned |= learned_rows(sides.side.pipeline, old, sides.old)

    def run(self) -> Row:
        shared = comparable(self._old, self._new)
        subjects = [subject for subject in self._evaluation.subjects(self._new) if subject.name in shared]
        return {
            "rows": self._evaluation.size,
            "learned_from": int(self._learned.sum()),
            "models": [engines_of(self._old), engines_of(self._new)],
            "added": [name for name in self._new.questions if name not in shared],
            "removed": [name for name in self._old.questions if name not in shared],
            "questions": dict(zip(shared, side_by_side(self._question, subjects), strict=True)),
        }

    def _question(self, subject: Subject) -> Row:
        sides, name, db = self._sides, subject.name, self._evaluation.db
        before, after = answer_column(sides.old, self._old, name), answer_column(sides.new, self._new, name)
        errors = (batch.outcomes[self._new.name].decisions[name].errors for batch in sides.new)
        place = (self._new.name, name)
        unused = {
            "lapsed": self._evaluation.lapsed.get(place, 0),
            "without_row": self._evaluation.rowless.get(place, 0),
        }
        if before.equals(after) and not any(errors):
            return {"changed": False, "regressed": False, "failed": 0} | unused
        columns = {"_old": before}
        if subject.type != "noul":
            columns["_old_label_p"] = pa.chunked_array(
                _old_label_p(
                    old.outcomes[self._old.name].decisions[name], new.outcomes[self._new.name].decisions[name]
                )
                for old, new in zip(sides.old, sides.new, strict=True)
            )
        if subject.type == "choice":
            columns |= {
                "_old_lead": _leads(sides.old, self._old, name),
                "_lead": _leads(sides.new, self._new, name),
            }
        table = self._evaluation.without(self._learned, columns)
        arguments = {**subject.arguments, "old_answer": self._old_answer(name)}
        arguments |= {"margin": "_lead", "old_margin": "_old_lead"} if subject.type == "choice" else {}
        arguments |= {"old_label_p": "_old_label_p"} if subject.type != "noul" else {}
        [summary] = db.rows("compare", table, table, **arguments)
        hidden = False
        if unused["lapsed"] and subject.lapsed and not summary["regressed"]:
            [then] = db.rows("compare", table, table, **{**arguments, **subject.lapsed.arguments})
            hidden = bool(then["regressed"] or then["invalid"])
        if summary["invalid"]:
            self._evaluation.check_gold(self._new)
        changes = db.macros.render("changes", table, table, **arguments)
        moves = db.query(f"""
            select old_label, new_label, count(*) as rows from ({changes})
            where flipped or old_route <> new_route or (old_label is null) <> (new_label is null)
            group by all order by rows desc, old_label, new_label
        """)
        flips = db.query(f"""
            select row_key as row, _n as position, old_label, old_p, new_label, new_p, gold, change, noise
            from (
                select *, (change is distinct from 'broken', change is null, noise, -new_p, row_key) as place
                from ({changes}) where flipped order by place limit {self._limit}
            )
            inner join {table} on _key = row_key
            order by place
        """)
        for flip in flips:
            flip["state"] = self._evaluation.state(self._new, flip.pop("position"))
        return summary | {
            **unused,
            "hidden_by_lapses": hidden,
            "changed": True,
            "regressed": bool(summary["regressed"]),
            "estimates": self._estimates(table, subject) if subject.review else None,
            "moves": moves,
            "flipped": flips,
        }

    def _estimates(self, table: str, subject: Subject) -> Row:
        """Each side's accuracy as `hunch test` gives it, since the rows with verdicts are no fair sample."""
        new = subject.estimate_arguments
        old = {**new, "answer": self._old_answer(subject.name)}
        if new["labels"] and subject.type == "choice":
            old["labels"] = list(dict.fromkeys([*new["labels"], *self._old.questions[subject.name].labels]))
        estimates = {}
        for side, arguments in (("old", old), ("new", new)):
            [row] = self._evaluation.db.rows("estimated_accuracy", table, **arguments)
            estimates[side] = {name: row[name] for name in ("value", "low", "high")}
            estimates[side]["missing"] = row["missing"] or row["reason"]
        return estimates

    def _old_answer(self, question: str) -> str:
        """Gold names a score's levels in today's words, so the old answers must too."""
        old, new = self._old.questions[question], self._new.questions[question]
        if new.type != "score" or len(old.labels) != len(new.labels):
            return "_old"
        label = f"[{', '.join(map(literal, new.labels))}][_old.label[1]::integer + 1]"
        return f"if(_old is null, null, struct_update(_old, label := {label}))"


def _leads(batches: Sequence[JudgedBatch], judgment: Judgment, question: str) -> pa.ChunkedArray:
    """How far each choice is ahead of its runner-up, which an answer struct does not hold."""
    leads = []
    for batch in batches:
        distribution = batch.outcomes[judgment.name].decisions[question].distribution
        assert distribution is not None
        top = np.partition(distribution, -2, axis=1)
        leads.append(pa.array(top[:, -1] - top[:, -2], from_pandas=True))
    return pa.chunked_array(leads)


def _old_label_p(old: Decisions, new: Decisions) -> pa.Array:
    """The new answers' probability of the old label, on the scale of their `p`. A level keeps its number."""
    assert new.distribution is not None
    gone = len(new.question.labels)
    names = (
        range(len(each.question.labels)) if new.question.type == "score" else each.question.labels
        for each in (old, new)
    )
    before, after = map(list, names)
    places = np.array([after.index(name) if name in after else gone for name in before])
    odds, rows = np.pad(new.distribution, ((0, 0), (0, 1))), np.arange(len(new.p))
    with np.errstate(invalid="ignore", divide="ignore"):
        chain = np.nan_to_num(new.p / odds[rows, new.label], nan=1)
    return pa.array(odds[rows, places[old.label]] * chain, from_pandas=True)


def _affected(old: Judgment, new: Judgment, diff: Row) -> Iterator[Row]:
    """An exposure is affected when a row's label or route moves into or out of what it relies on."""
    moved = {
        name: {
            label for move in question.get("moves", ()) for label in (move["old_label"], move["new_label"])
        }
        for name, question in diff["questions"].items()
    }
    moved |= {name: set(old.questions[name].labels) for name in diff["removed"]}
    exposures = {each.name: (owner, each) for owner in (old, new) for each in owner.spec.exposures}
    for owner, exposure in exposures.values():
        uses = exposure.uses if isinstance(exposure.uses, Mapping) else dict.fromkeys(exposure.uses or moved)
        if touched := [name for name, labels in uses.items() if _touches(owner, name, labels, moved)]:
            yield _exposure(new, exposure, touched)


def _touches(owner: Judgment, name: str, labels: Sequence[str] | None, moved: Mapping[str, set[str]]) -> bool:
    if name in owner.metrics:
        read = (owner.own_columns.get(column) for column in owner.metrics[name].columns)
        return any(moved.get(question.name) for column in read if column for question in column.questions)
    if not labels:
        return bool(moved.get(name)) or any(
            moved.get(question.name) for question in owner.multis.get(name, ())
        )
    relied = (each for label in labels for each in expected_labels(owner, name, label).items())
    return any(
        label in moved.get(question, ())
        for question, label in relied
        if name in owner.questions or label == "yes"
    )


def _exposure(judgment: Judgment, exposure: Exposure, through: list[str]) -> Row:
    return exposure.model_dump(include={"name", "kind", "owner"}) | {
        "judgment": judgment.name,
        "through": through,
    }
