"""Measures one question or metric for `hunch test`."""

from collections.abc import Iterator, Sequence
from typing import Any

from hunch_duckdb.display import one_line
from hunch_duckdb.files import digest
from hunch_duckdb.measure import results
from hunch_duckdb.measure.checks import checks_of, segment_sizes
from hunch_duckdb.measure.counts import add_counts
from hunch_duckdb.measure.database import Row, from_row, in_parallel
from hunch_duckdb.measure.evaluation import EvaluationTable
from hunch_duckdb.measure.plan import Subject
from hunch_duckdb.measure.results import CheckResult, LabelResult, MetricResult, QuestionResult, Share
from hunch_duckdb.measure.streaming import Column
from hunch_duckdb.pipeline.batch import JudgedBatch
from hunch_duckdb.spec.project import Judgment
from hunch_duckdb.spec.statistics import CHECKS, STATISTICS, Statistic

_MOST_SHOWN = 10
_MOST_SEGMENTS = 50
_MOST_LABELS = 255
_WITHOUT_GOLD = {"rows": 0, "precision": None, "recall": None, "f1": None}


def uncalibrated_columns(batches: Sequence[JudgedBatch], judgment: Judgment) -> dict[str, Column]:
    """The engine's own answers to each calibrated question, for the table that a `Scorer` reads."""

    def answers(name: str) -> Column:
        return lambda index: batches[index].uncalibrated(judgment).answer_to(judgment, name)

    return {column: answers(name) for name in judgment.questions if (column := _raw_column(judgment, name))}


def _raw_column(judgment: Judgment, name: str) -> str:
    is_calibrated = judgment.calibration and judgment.calibration.of(name)
    return f"_raw{list(judgment.questions).index(name)}" if is_calibrated else ""


def _with_interval(row: Row) -> Row:
    return row | {"ci": None if row["value"] is None else (row["low"], row["high"])}


def _as_value(statistic: Statistic, row: Row) -> Share | float | None:
    return from_row(Share, _with_interval(row)) if statistic.is_share else row["value"]


class Scorer:
    def __init__(self, evaluation: EvaluationTable, table: str, judgment: Judgment, subject: Subject) -> None:
        self._evaluation, self._table, self._judgment, self._subject = evaluation, table, judgment, subject
        self._db = evaluation.db
        self._measured: dict[str, Row] = {}
        """The rows of the checks that give their statistic's own value, which need not be measured again."""

    def score(self) -> QuestionResult | MetricResult:
        subject, db, checks = self._subject, self._db, []
        planned = list(checks_of(self._judgment, subject))
        found = in_parallel(lambda check: db.query(check.sql(db.macros, self._table)), planned)
        for check, [row] in zip(planned, found, strict=True):
            checks.append(from_row(CheckResult, row, severity=check.thresholds.severity))
            # Some checks give the low end of the interval as their value.
            if check.gives_plain_value and row["value"] != row["low"]:
                self._measured[check.name] = row
        if subject.type != "metric":
            return self._question(checks)
        statistics = {each.macro: self._value(each) for each in STATISTICS if "metric" in each.types}
        rule = self._judgment.metrics[subject.name].text
        return MetricResult(rule, {**statistics}, checks, self._true_rates().get(None), self._segments())

    def _rows(self, macro: str, **changes: Any) -> list[Row]:
        return self._db.rows(macro, self._table, **{**self._subject.gold_arguments, **changes})

    def _listing(self, macro: str, **changes: Any) -> list[Row]:
        return [row for row in self._rows(macro, **changes) if row["reason"] is None]

    def _value(self, statistic: Statistic) -> Share | float | None:
        row = next((self._measured[name] for name in statistic.checks if name in self._measured), None)
        if row is None:
            [row] = self._measure(statistic)
        return _as_value(statistic, row)

    def _question(self, checks: list[CheckResult]) -> QuestionResult:
        subject, judgment = self._subject, self._judgment
        plain = self._measured.get("min_accuracy") or self._rows("accuracy")[0]
        if plain["invalid"]:
            self._evaluation.check_gold(judgment)
        is_graded = not plain["reason"]
        has_act = (judgment.multis.get(subject.name) or [judgment.questions[subject.name]])[0].act
        accuracy = self._accuracy(plain)

        def value(each: Statistic) -> Share | float | None:
            possible = (is_graded or not each.needs_gold) and (has_act or not each.needs_act)
            return self._value(each) if possible and subject.type in each.types else None

        others = {s.macro: s for s in STATISTICS if s.macro != "accuracy" and s.types != ("metric",)}
        statistics: results.Statistics = {"accuracy": accuracy}
        statistics |= zip(others, in_parallel(value, others.values()), strict=True)
        gold = self._gold_counts(plain["rows"])
        result = QuestionResult(
            type=subject.type, failed=plain["failed"], gold=gold, statistics=statistics, checks=checks
        )
        add_counts(result, self._db, self._table, judgment, subject)
        if is_graded:
            # Reviews that cannot yet say how often the answers are right cannot correct a share either.
            parts = [self._add_labels] if subject.type != "multi" and accuracy.ci else []
            in_parallel(lambda add: add(result), [*parts, self._add_errors, self._add_curves])
        return result

    def _add_labels(self, result: QuestionResult) -> None:
        relation, arguments = self._subject.on_sample(self._db.macros, self._table)
        scores = {row["label"]: row for row in self._db.rows("precision_recall", relation, **arguments)}
        shares = sorted(self._shares(), key=lambda row: -row["value"])[:_MOST_LABELS]
        result.labels = [from_row(LabelResult, row | scores.get(row["label"], {})) for row in shares]

    def _add_errors(self, result: QuestionResult) -> None:
        result.segments, result.baseline = self._segments(), self._baseline()
        if wrong := [row for row in self._listing("confusion") if not row["correct"]]:
            result.confusions = [from_row(results.Confusion, row) for row in wrong[:_MOST_SHOWN]]
            result.mistakes = self._mistakes()

    def _add_curves(self, result: QuestionResult) -> None:
        if raw := _raw_column(self._judgment, self._subject.name):
            [before] = self._rows("calibration_error", answer=raw)
            bins = [from_row(results.ReliabilityBin, row) for row in self._listing("reliability", answer=raw)]
            result.uncalibrated = results.Uncalibrated(before["value"], bins)
        dial = (row for row in self._on_random_gold("dial") if row["reason"] is None)
        result.dial = [from_row(results.DialStep, row) for row in dial]
        result.reliability = [from_row(results.ReliabilityBin, row) for row in self._listing("reliability")]
        if self._subject.type == "noul":
            result.roc = [from_row(results.RocPoint, row) for row in self._listing("roc_curve", points=100)]
        for limit in (check.limit for check in result.checks if check.check == "min_act_accuracy"):
            advice = self._on_random_gold("act_advice", threshold=limit)[0]
            result.advice = from_row(results.ActAdvice, advice, limit=limit)

    def _on_random_gold(self, macro: str, **settings: Any) -> list[Row]:
        """Rows that were reviewed for a low p would make every `act` seem to automate too few."""
        if not self._subject.review:
            return self._rows(macro, **settings)
        relation, arguments = self._subject.on_sample(self._db.macros, self._table)
        return self._db.rows(macro, relation, **arguments, **settings)

    def _measure(self, statistic: Statistic, by: str | None = None) -> list[Row]:
        relation, arguments = self._subject.call(statistic, self._db.macros, self._table, by)
        given = {name: value for name, value in arguments.items() if name != "gold" or statistic.needs_gold}
        return self._db.rows(statistic.macro, relation, **given)

    def _shares(self, groups: Sequence[str] = ()) -> list[Row]:
        """All rows count for the share of answers, so only the gold is weighted as a sample."""
        subject = self._subject
        relation, sampled = subject.on_sample(self._db.macros, self._table)
        given = {**subject.arguments, "gold": sampled["gold"], "gold_weight": subject.sampling and "_spread"}
        if rule := given.pop("rule", None):
            given["answer"] = self._db.macros.render("_rule_answer", rule, given["answer"], None, None)
        rows = self._db.rows("shares", relation, **given, group_by_columns=groups or None)
        return [row | _WITHOUT_GOLD for row in rows if row["reason"] is None]

    def _true_rates(self, groups: Sequence[str] = ()) -> dict[str | None, LabelResult]:
        """A metric's rate on gold, by segment."""
        rows = self._shares(groups) if self._subject.arguments["gold"] != "null" else []
        return {row.get("segment"): from_row(LabelResult, row) for row in rows if row["label"] == "yes"}

    def _segments(self) -> list[results.Segment]:
        return [each for by in self._subject.segments for each in self._segments_by(by)]

    def _segments_by(self, by: str) -> Iterator[results.Segment]:
        """The largest, with accuracy or the rate, and whatever else has a threshold."""
        subject, db, tests = self._subject, self._db, self._judgment.spec.tests.get(self._subject.name)
        is_metric = subject.type == "metric"
        shown = [
            CHECKS[name]
            for name in ("max_rate" if is_metric else "min_accuracy", *(tests.limits if tests else ()))
        ]
        measured = {
            each: {row["segment"]: row for row in self._measure(each, by)} for each in dict.fromkeys(shown)
        }
        true_rates = self._true_rates([subject.segments[by]]) if is_metric else {}
        sizes = segment_sizes(subject, by, db.macros, self._table)
        for row in db.query(
            f"from ({sizes}) where asked > 0 order by asked desc, segment limit {_MOST_SEGMENTS}"
        ):
            name = row["segment"]
            statistics = {each.macro: _as_value(each, rows[name]) for each, rows in measured.items()}
            yield results.Segment(by, one_line(name, 120), row["asked"], {**statistics}, true_rates.get(name))

    def _baseline(self) -> results.BaselineResult | None:
        subject = self._subject
        if subject.baseline is None:
            return None
        relation, arguments = subject.on_sample(self._db.macros, self._table)
        [row] = self._db.rows("compare", None, relation, **arguments, old_answer=subject.baseline)
        if not row["gold_rows"]:
            return None
        given = self._judgment.baselines[subject.name]
        figures = (row[name] for name in ("gold_rows", "old_accuracy", "new_accuracy", "p_value", "improved"))
        return results.BaselineResult(given.rule or given.match or "", *figures)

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
                count({gold}) filter (({review}).verdict <> 'skipped') as from_reviews,
                count(*) filter (({review}).verdict <> 'skipped') - from_reviews as dropped,
                count(*) filter ({restored}) as lapsed
            from {self._table}
        """)
        without_row = self._evaluation.rowless.get((self._judgment.name, self._subject.name), 0)
        return results.GoldCounts(rows, **counts, without_row=without_row)

    def _mistakes(self) -> list[results.Mistake]:
        db, arguments = self._db, self._subject.arguments

        def is_sure_enough() -> str:
            merged = db.aggregate(db.macros.render("_graded", self._table, **arguments), "probabilities")
            surest = f"select p from ({merged}) where not correct order by p desc limit {_MOST_SHOWN}"
            [least] = db.query(f"select coalesce(min(p), 0) as p from ({surest})")
            answer = db.macros.render("_widened", db.macros.render("_answer", arguments["answer"]))
            return f"{answer}.p >= '{least['p']!r}'::double"

        table = db.narrowed(self._table, is_sure_enough)
        graded = db.macros.render("graded", table, **arguments)
        rows = db.query(f"""
            select row_key as row, _n as position, label, p, gold
            from (from ({graded}) where not correct order by p desc, row_key limit {_MOST_SHOWN})
            inner join {table} on _key = row_key
            order by p desc, row_key
        """)
        states = [self._evaluation.state(self._judgment, row["position"]) for row in rows]
        return [results.Mistake(**r, digest=digest(s), state=s) for r, s in zip(rows, states, strict=True)]
