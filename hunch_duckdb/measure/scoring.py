"""Measuring a project's statistics and checks, for `hunch test`."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pyarrow as pa

from hunch_duckdb.datasets.dataset import Dataset
from hunch_duckdb.files import digest
from hunch_duckdb.measure import results
from hunch_duckdb.measure.database import MetricsDatabase, Row, from_row, in_parallel
from hunch_duckdb.measure.evaluation import EvaluationTable
from hunch_duckdb.measure.examples import ask_examples, example_checks
from hunch_duckdb.measure.judging import judge_dataset, learned_rows
from hunch_duckdb.measure.order_stability import ask_reordered, check_stability
from hunch_duckdb.measure.plan import Subject, checks_of, engines_of, weights_of
from hunch_duckdb.measure.preflight import check_gold, warn_of_missing_gold
from hunch_duckdb.measure.results import CheckResult, JudgmentResult, MetricResult, QuestionResult, Share
from hunch_duckdb.measure.results_file import fingerprint
from hunch_duckdb.pipeline.batch import JudgedBatch
from hunch_duckdb.pipeline.run import Run
from hunch_duckdb.spec.project import Judgment
from hunch_duckdb.spec.statistics import STATISTICS, Statistic

_MOST_SHOWN = 10


@dataclass(frozen=True)
class _Answers:
    """Everything that is asked to measure one dataset. Both dictionaries are by judgment."""

    dataset: Dataset
    batches: list[JudgedBatch]
    reorderings: dict[str, dict[str, pa.Table | None]]
    examples: dict[str, pa.Table]


def score_datasets(
    datasets: Sequence[Dataset], run: Run, spec: Path, options: results.Options
) -> results.ProjectResult:
    """`spec` and `options` say how the datasets were opened, and are only recorded."""
    fingerprints, judgments = {}, {}
    for dataset in datasets:
        warn_of_missing_gold(dataset)
        for name, judgment in dataset.pipeline.project.judgments.items():
            fingerprints[name] = fingerprint(judgment, dataset.origin)
    asked = run.within_cap(
        lambda run: [_ask(dataset, run) for dataset in datasets],
        lambda asked: check_gold(each.batches for each in asked),
    )
    with MetricsDatabase() as db:
        for answers in asked:
            evaluation = EvaluationTable(db, answers.batches)
            for name, judgment in evaluation.project.judgments.items():
                judgments[name] = _score(answers, evaluation, judgment, fingerprints[name])
    return results.ProjectResult(
        spec=Path(os.path.relpath(spec)).as_posix(),
        passed=all(each.passed for each in judgments.values()),
        finished_at=datetime.now(UTC).isoformat(timespec="seconds"),
        options=options,
        judgments=judgments,
    )


def _ask(dataset: Dataset, run: Run) -> _Answers:
    pipeline, batches = dataset.pipeline, judge_dataset(dataset, run)
    answers = _Answers(dataset, batches, {}, {})
    for judgment in pipeline.project.judgments.values():
        answers.reorderings[judgment.name] = {
            name: ask_reordered(pipeline, judgment, judgment.questions[name], wanted, batches, run)
            for name, tests in judgment.spec.tests.items()
            if (wanted := tests.order_stability)
        }
        if judgment.spec.examples:
            answers.examples[judgment.name] = ask_examples(pipeline, judgment, run)
    return answers


def _score(
    answers: _Answers, evaluation: EvaluationTable, judgment: Judgment, fingerprint: dict[str, str]
) -> JudgmentResult:
    db, batches = evaluation.db, answers.batches
    learned = learned_rows(answers.dataset.pipeline, judgment, batches)
    table, subjects = evaluation.without(learned), evaluation.subjects(judgment)
    scores = in_parallel(lambda s: (s.name, _Scorer(evaluation, table, judgment, s).score()), subjects)
    questions = {name: each for name, each in scores if isinstance(each, QuestionResult)}
    for name, reordered in answers.reorderings[judgment.name].items():
        if isinstance(check := check_stability(db, judgment.spec.tests[name], reordered), CheckResult):
            questions[name].checks.append(check)
        else:
            questions[name].not_checked.append(check)
    examples = example_checks(db, judgment, answers.examples[judgment.name]) if judgment.spec.examples else []
    return JudgmentResult(
        passed=results.worst_status([*examples, *(c for _, each in scores for c in each.checks)]) != "FAIL",
        model=engines_of(judgment),
        rows=evaluation.size,
        not_asked=sum(int((~batch.outcomes[judgment.name].reached).sum()) for batch in batches),
        empty=sum(int((~batch.has_input).sum()) for batch in batches),
        learned_from=int(learned.sum()),
        weighted=weights_of(judgment) is not None,
        questions=questions,
        metrics={name: each for name, each in scores if isinstance(each, MetricResult)},
        examples=examples,
        fingerprint=fingerprint,
    )


def _with_interval(row: Row) -> Row:
    return row | {"ci": None if row["value"] is None else (row["low"], row["high"])}


class _Scorer:
    """Measures one question or metric."""

    def __init__(self, evaluation: EvaluationTable, table: str, judgment: Judgment, subject: Subject) -> None:
        self._evaluation, self._table, self._judgment, self._subject = evaluation, table, judgment, subject
        self._db = evaluation.db
        self._measured: dict[str, Row] = {}
        """The rows of the checks that give their statistic's own value, which need not be measured again."""

    def score(self) -> QuestionResult | MetricResult:
        subject, checks = self._subject, []
        for check in checks_of(self._judgment, subject):
            [row] = self._db.query(check.sql(self._db.macros, self._table))
            checks.append(from_row(CheckResult, row, severity=check.severity))
            # Some checks give the low end of the interval as their value.
            if check.arguments == subject.arguments and not subject.lapsed and row["value"] != row["low"]:
                self._measured[check.name] = row
        if subject.type != "metric":
            return self._question(checks)
        statistics = {each.macro: self._value(each) for each in STATISTICS if "metric" in each.types}
        return MetricResult(self._judgment.metrics[subject.name].text, {**statistics}, checks)

    def _rows(self, macro: str, **changes: Any) -> list[Row]:
        return self._db.rows(macro, self._table, **{**self._subject.arguments, **changes})

    def _listing(self, macro: str, **changes: Any) -> list[Row]:
        return [row for row in self._rows(macro, **changes) if row["reason"] is None]

    def _value(self, statistic: Statistic) -> Share | float | None:
        row = next((self._measured[name] for name in statistic.checks if name in self._measured), None)
        if row is None:
            given = {k: v for k, v in self._subject.arguments.items() if k != "gold" or statistic.needs_gold}
            [row] = self._db.rows(statistic.macro, self._table, **given)
        return from_row(Share, _with_interval(row)) if statistic.is_share else row["value"]

    def _question(self, checks: list[CheckResult]) -> QuestionResult:
        subject, judgment = self._subject, self._judgment
        plain = self._measured.get("min_accuracy") or self._rows("accuracy")[0]
        if plain["invalid"]:
            self._evaluation.check_gold(judgment)
        is_graded = not plain["reason"]
        has_act = (judgment.multis.get(subject.name) or [judgment.questions[subject.name]])[0].act
        statistics: results.Statistics = {"accuracy": self._accuracy(plain)}
        for each in STATISTICS:
            if each.macro not in statistics and each.types != ("metric",):
                possible = (is_graded or not each.needs_gold) and (has_act or not each.needs_act)
                applies = possible and subject.type in each.types
                statistics[each.macro] = self._value(each) if applies else None
        gold = self._gold_counts(plain["rows"])
        result = QuestionResult(
            type=subject.type, failed=plain["failed"], gold=gold, statistics=statistics, checks=checks
        )
        if not is_graded:
            return result
        result.dial = [from_row(results.DialStep, row) for row in self._listing("dial")]
        result.reliability = [from_row(results.ReliabilityBin, row) for row in self._listing("reliability")]
        if wrong := [row for row in self._listing("confusion") if not row["correct"]]:
            result.confusions = [from_row(results.Confusion, row) for row in wrong[:_MOST_SHOWN]]
            result.mistakes = self._mistakes()
        if subject.type == "noul":
            result.roc = [from_row(results.RocPoint, row) for row in self._listing("roc_curve", points=100)]
        for limit in (check.limit for check in checks if check.check == "min_act_accuracy"):
            advice = self._rows("act_advice", threshold=limit)[0]
            result.advice = from_row(results.ActAdvice, advice, limit=limit)
        return result

    def _accuracy(self, plain: Row) -> results.Accuracy:
        if not self._subject.review:
            return from_row(results.Accuracy, _with_interval(plain), basis="gold", missing=None)
        [estimate] = self._db.rows("estimated_accuracy", self._table, **self._subject.estimate_arguments)
        return from_row(results.ReviewedAccuracy, _with_interval(estimate))

    def _gold_counts(self, rows: int) -> results.GoldCounts:
        review, gold = self._subject.review, self._subject.arguments["gold"]
        if not review:
            return results.GoldCounts(rows)
        restored = self._subject.lapsed.restored if self._subject.lapsed else "false"
        [counts] = self._db.query(f"""
            select
                count({gold}) filter ({review} is not null) as from_reviews,
                count({review}) - from_reviews as dropped,
                count(*) filter ({restored}) as lapsed
            from {self._table}
        """)
        without_row = self._evaluation.rowless.get((self._judgment.name, self._subject.name), 0)
        return results.GoldCounts(rows, **counts, without_row=without_row)

    def _mistakes(self) -> list[results.Mistake]:
        graded = self._db.macros.render("graded", self._table, **self._subject.arguments)
        rows = self._db.query(f"""
            select row_key as row, _n as position, label, p, gold
            from (from ({graded}) where not correct order by p desc, row_key limit {_MOST_SHOWN})
            inner join {self._table} on _key = row_key
            order by p desc, row_key
        """)
        states = [self._evaluation.state(self._judgment, row["position"]) for row in rows]
        return [results.Mistake(**r, digest=digest(s), state=s) for r, s in zip(rows, states, strict=True)]
