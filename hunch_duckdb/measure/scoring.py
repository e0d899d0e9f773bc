"""Measuring a project's statistics and checks, for `hunch test`."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

import pyarrow as pa

from hunch_duckdb.datasets.dataset import Dataset
from hunch_duckdb.measure import results
from hunch_duckdb.measure.agreement import ask_teacher, check_agreement
from hunch_duckdb.measure.database import MetricsDatabase, in_parallel
from hunch_duckdb.measure.evaluation import EvaluationTable
from hunch_duckdb.measure.examples import ask_examples, example_checks
from hunch_duckdb.measure.judging import judge_dataset, learned_rows, make_room
from hunch_duckdb.measure.order_stability import ask_reordered, check_stability
from hunch_duckdb.measure.plan import engines_of, weights_of
from hunch_duckdb.measure.preflight import check_gold, warn_of_missing_gold
from hunch_duckdb.measure.results import CheckResult, JudgmentResult, MetricResult, QuestionResult
from hunch_duckdb.measure.results_file import fingerprint, git_sha
from hunch_duckdb.measure.scorer import Scorer, uncalibrated_columns
from hunch_duckdb.pipeline.batch import JudgedBatch
from hunch_duckdb.pipeline.run import Run
from hunch_duckdb.spec.project import Judgment


@dataclass(frozen=True)
class _Answers:
    """Everything that is asked to measure one dataset. The dictionaries are by judgment."""

    dataset: Dataset
    batches: Sequence[JudgedBatch]
    reorderings: dict[str, dict[str, pa.Table | None]]
    examples: dict[str, pa.Table]
    agreements: dict[str, dict[str, pa.Table]]


def score_datasets(
    datasets: Sequence[Dataset], run: Run, spec: Path | None, options: results.Options
) -> results.ProjectResult:
    """`spec` and `options` say how the datasets were opened, and are only recorded."""
    fingerprints, judgments = {}, {}
    for dataset in datasets:
        warn_of_missing_gold(dataset)
        for name, judgment in dataset.pipeline.project.judgments.items():
            fingerprints[name] = fingerprint(judgment, dataset.origin, dataset.source)
    asked = replace(run, as_new_rows=True).within_cap(
        lambda run: [_ask(dataset, run) for dataset in datasets],
        lambda asked: check_gold(each.batches for each in asked),
    )
    make_room(datasets)
    with MetricsDatabase() as db:
        for answers in asked:
            evaluation = EvaluationTable(db, answers.batches)
            for name, judgment in evaluation.project.judgments.items():
                judgments[name] = _score(answers, evaluation, judgment, fingerprints[name])
    return results.ProjectResult(
        spec=Path(os.path.relpath(spec)).as_posix() if spec else None,
        passed=all(each.passed for each in judgments.values()),
        finished_at=datetime.now(UTC).isoformat(timespec="seconds"),
        git_sha=git_sha(datasets[0].pipeline.project.base),
        cost=run.tally.charges.dollars,
        sample=options.sample,
        options=options,
        judgments=judgments,
    )


def _ask(dataset: Dataset, run: Run) -> _Answers:
    pipeline, batches = dataset.pipeline, judge_dataset(dataset, run)
    answers = _Answers(dataset, batches, {}, {}, {})
    for judgment in pipeline.project.judgments.values():
        answers.reorderings[judgment.name] = {
            name: ask_reordered(pipeline, judgment, judgment.questions[name], wanted, batches, run)
            for name, tests in judgment.spec.tests.items()
            if (wanted := tests.order_stability)
        }
        answers.agreements[judgment.name] = ask_teacher(pipeline, judgment, batches, run)
        if judgment.spec.examples:
            answers.examples[judgment.name] = ask_examples(pipeline, judgment, run)
    return answers


def _score(
    answers: _Answers, evaluation: EvaluationTable, judgment: Judgment, fingerprint: dict[str, str]
) -> JudgmentResult:
    db, batches = evaluation.db, answers.batches
    learned = learned_rows(answers.dataset.pipeline, judgment, batches)
    table = evaluation.without(learned, uncalibrated_columns(batches, judgment))
    subjects = evaluation.subjects(judgment)
    scores = in_parallel(lambda s: (s.name, Scorer(evaluation, table, judgment, s).score()), subjects)
    questions = {name: each for name, each in scores if isinstance(each, QuestionResult)}
    reorderings, agreements = answers.reorderings[judgment.name], answers.agreements[judgment.name]
    asked = [
        (name, check_stability(db, judgment.spec.tests[name], each)) for name, each in reorderings.items()
    ]
    asked += [(name, check_agreement(db, judgment, name, each)) for name, each in agreements.items()]
    for name, check in asked:
        if isinstance(check, CheckResult):
            questions[name].checks.append(check)
        else:
            questions[name].not_checked.append(check)
    examples = example_checks(db, judgment, answers.examples[judgment.name]) if judgment.spec.examples else []
    return JudgmentResult(
        passed=results.worst_status([*examples, *(c for _, each in scores for c in each.checks)]) != "FAIL",
        spec_hash=fingerprint["spec"],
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
