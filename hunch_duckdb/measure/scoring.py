"""Measuring a project: what `hunch test` prints, and what its results file holds."""

from collections.abc import Sequence
from typing import Any

from hunch_duckdb.datasets.dataset import Dataset
from hunch_duckdb.measure.database import MetricsDatabase, Row, side_by_side
from hunch_duckdb.measure.evaluation import EvaluationTable
from hunch_duckdb.measure.examples import Probes, ask_probes, example_checks, stability_check, stability_note
from hunch_duckdb.measure.gather import check_gold, judge_dataset, learned_rows, warn_of_missing_gold
from hunch_duckdb.measure.plan import Subject, checks_of, engines_of, weights_of
from hunch_duckdb.measure.results import fingerprint, passes
from hunch_duckdb.pipeline.batch import JudgedBatch
from hunch_duckdb.pipeline.run import Run
from hunch_duckdb.spec.project import Judgment

_MOST_SHOWN = 10
_CHECK_OF = {
    "accuracy": "min_accuracy",
    "act_accuracy": "min_act_accuracy",
    "auroc": "min_auroc",
    "brier": "max_brier",
    "calibration_error": "max_calibration_error",
}
"""The checks that give a statistic's own value, so that it need not be measured again."""


def score_datasets(datasets: Sequence[Dataset], run: Run) -> dict[str, Row]:
    """Each judgment's numbers and checks."""
    for dataset in datasets:
        warn_of_missing_gold(dataset)
    fingerprints = {
        name: fingerprint(each, dataset.origin)
        for dataset in datasets
        for name, each in dataset.pipeline.project.judgments.items()
    }

    def ask(run: Run) -> list[tuple[list[JudgedBatch], dict[str, Probes]]]:
        asked = []
        for dataset in datasets:
            batches, judgments = judge_dataset(dataset, run), dataset.pipeline.project.judgments
            probes = {
                name: ask_probes(dataset.pipeline, each, batches, run) for name, each in judgments.items()
            }
            asked.append((batches, probes))
        return asked

    scores = {}
    with MetricsDatabase() as db:
        asked = run.within_cap(ask, lambda asked: check_gold(batches for batches, _ in asked))
        for dataset, (batches, probes) in zip(datasets, asked, strict=True):
            evaluation = EvaluationTable(db, batches)
            for name, judgment in evaluation.project.judgments.items():
                scores[name] = _score(dataset, evaluation, judgment, probes[name]) | {
                    "fingerprint": fingerprints[name]
                }
    return scores


def _score(dataset: Dataset, evaluation: EvaluationTable, judgment: Judgment, probes: Probes) -> Row:
    learned = learned_rows(dataset.pipeline, judgment, evaluation.batches)
    table, subjects = evaluation.without(learned), evaluation.subjects(judgment)
    measured = side_by_side(lambda subject: _Scorer(evaluation, table, judgment, subject).score(), subjects)
    questions = {s.name: each for s, each in zip(subjects, measured, strict=True) if s.type != "metric"}
    metrics = {s.name: each for s, each in zip(subjects, measured, strict=True) if s.type == "metric"}
    for name, answers in probes.reorderings.items():
        tests = judgment.spec.tests[name]
        assert tests.order_stability
        if answers is None or (limit := tests.order_stability.max_flip_rate) is None:
            questions[name]["not_checked"].append(stability_note(evaluation.db, answers))
        else:
            check = stability_check(evaluation.db, limit, answers)
            questions[name]["checks"].append(_recorded(check, tests.severity))
    empty = sum(int((~batch.live).sum()) for batch in evaluation.batches)
    examples = [] if probes.examples is None else example_checks(evaluation.db, judgment, probes.examples)
    return {
        "passed": passes([*examples, *(check for each in measured for check in each["checks"])]),
        "model": engines_of(judgment),
        "rows": evaluation.size,
        "not_asked": sum(int((~batch.outcomes[judgment.name].reached).sum()) for batch in evaluation.batches),
        "empty": empty,
        "learned_from": int(learned.sum()),
        "weighted": weights_of(judgment) is not None,
        "questions": questions,
        "metrics": metrics,
        "examples": examples,
    }


def _recorded(check: Row, severity: str) -> Row:
    kept = ("check", "passed", "value", "limit", "rows", "reason", "message")
    return {name: check[name] for name in kept} | {"severity": severity}


def _share(row: Row) -> Row:
    interval = None if row["value"] is None else [row["low"], row["high"]]
    return {"value": row["value"], "ci": interval, "rows": row["rows"], "reason": row["reason"]}


class _Scorer:
    """One question or metric."""

    def __init__(self, evaluation: EvaluationTable, table: str, judgment: Judgment, subject: Subject) -> None:
        self._evaluation, self._table, self._judgment, self._subject = evaluation, table, judgment, subject
        self._db = evaluation.db
        self._checked: dict[str, Row] = {}

    def score(self) -> Row:
        checks = []
        for check in checks_of(self._judgment, self._subject):
            [row] = self._db.query(check.sql(self._db.macros, self._table))
            checks.append(_recorded(row, check.severity))
            if check.arguments == self._subject.arguments:
                self._checked[check.name] = row
        numbers = self._metric() if self._subject.type == "metric" else self._question()
        return numbers | {"checks": checks}

    def _rows(self, macro: str, **changes: Any) -> list[Row]:
        return self._db.rows(macro, self._table, **{**self._subject.arguments, **changes})

    def _one(self, macro: str) -> Row:
        return self._checked.get(_CHECK_OF.get(macro, "")) or self._rows(macro)[0]

    def _listing(self, macro: str, **changes: Any) -> list[Row]:
        return [row for row in self._rows(macro, **changes) if row.pop("reason") is None]

    def _metric(self) -> Row:
        without_gold = {name: value for name, value in self._subject.arguments.items() if name != "gold"}
        [rate] = self._db.rows("rate", self._table, **without_gold)
        on_gold = {macro: _share(self._one(macro)) for macro in ("missed", "false_alarms")}
        return {"rule": self._judgment.metrics[self._subject.name].text, "rate": _share(rate)} | on_gold

    def _question(self) -> Row:
        subject, judgment = self._subject, self._judgment
        plain = self._one("accuracy")
        if plain["invalid"]:
            self._evaluation.check_gold(judgment)
        numbers: Row = {
            "type": subject.type,
            "failed": plain["failed"],
            "gold": {"rows": plain["rows"]} | self._verdict_counts(),
            "accuracy": _share(plain) | {"basis": "gold", "missing": None},
            **dict.fromkeys(["calibration_error", "brier", "auroc", "act_accuracy", "recall", "advice"]),
            **{name: [] for name in ("dial", "reliability", "roc", "confusions", "mistakes", "not_checked")},
        }
        if subject.review:
            [estimate] = self._db.rows("estimated_accuracy", self._table, **subject.estimate_arguments)
            numbers["accuracy"] = _share(estimate) | {
                name: estimate[name] for name in ("basis", "missing", "audits")
            }
        if plain["reason"]:
            return numbers
        numbers |= {name: self._one(name)["value"] for name in ("calibration_error", "brier")}
        numbers |= {"dial": self._listing("dial"), "reliability": self._listing("reliability")}
        wrong = [row for row in self._listing("confusion") if not row.pop("correct")]
        numbers |= {"confusions": wrong[:_MOST_SHOWN], "mistakes": self._mistakes() if wrong else []}
        if subject.type == "noul":
            numbers |= {"auroc": self._one("auroc")["value"], "roc": self._listing("roc_curve", points=100)}
        if (judgment.multis.get(subject.name) or [judgment.questions[subject.name]])[0].act:
            numbers["act_accuracy"] = _share(self._one("act_accuracy"))
            numbers["recall"] = _share(self._one("recall")) if subject.type == "noul" else None
        if wanted := self._checked.get("min_act_accuracy"):
            [advice] = self._rows("act_advice", threshold=wanted["limit"])
            numbers["advice"] = {
                name: advice[name] for name in ("act", "automated", "accuracy", "low", "reason")
            }
            numbers["advice"]["limit"] = wanted["limit"]
        return numbers

    def _verdict_counts(self) -> Row:
        review, gold = self._subject.review, self._subject.arguments["gold"]
        if not review:
            return {"from_reviews": 0, "dropped": 0, "lapsed": 0, "without_row": 0}
        restored = self._subject.lapsed.restored if self._subject.lapsed else "false"
        [counts] = self._db.query(f"""
            select
                count({gold}) filter ({review} is not null) as from_reviews,
                count({review}) - from_reviews as dropped,
                count(*) filter ({restored}) as lapsed
            from {self._table}
        """)
        return counts | {
            "without_row": self._evaluation.rowless.get((self._judgment.name, self._subject.name), 0)
        }

    def _mistakes(self) -> list[Row]:
        graded = self._db.macros.render("graded", self._table, **self._subject.arguments)
        mistakes = self._db.query(f"""
            select row_key as row, _n as position, label, p, gold
            from (from ({graded}) where not correct order by p desc, row_key limit {_MOST_SHOWN})
            inner join {self._table} on _key = row_key
            order by p desc, row_key
        """)
        return [
            each | {"state": self._evaluation.state(self._judgment, each["position"])} for each in mistakes
        ]
