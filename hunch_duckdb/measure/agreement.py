"""The check that a cascade still agrees with its teacher as often as `escalate` promises."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from hunch_duckdb.display import counted, percent
from hunch_duckdb.measure.database import MetricsDatabase, from_row
from hunch_duckdb.measure.judging import ask_alone, lowest_states
from hunch_duckdb.measure.results import CheckResult, SkippedCheck
from hunch_duckdb.pipeline.batch import JudgedBatch
from hunch_duckdb.pipeline.pipeline import Pipeline
from hunch_duckdb.pipeline.run import Run
from hunch_duckdb.spec.models import Thresholds
from hunch_duckdb.spec.project import Judgment

_EXPECTED_DISAGREEMENTS = 15
"""The sample holds about this many under the promise, so that twice as many is nearly always noticed."""
_FEWEST_ROWS, _MOST_ROWS = 300, 1500


def ask_teacher(
    pipeline: Pipeline, judgment: Judgment, batches: Sequence[JudgedBatch], run: Run
) -> dict[str, pa.Table]:
    """For each question with a promise, a sample's answers from the cascade and from the teacher alone."""
    promised = {
        n: q.escalate for n, q in judgment.spec.questions.items() if q.escalate and q.escalate.agreement
    }
    if not promised:
        return {}
    assert run.as_new_rows, "otherwise the teacher's stored answers would be compared with themselves"
    # The promise is about the engines' own answers, before any calibration corrects them.
    judgment = replace(judgment, calibration=None)
    unfit = np.concatenate([batch.outcomes[judgment.name].blocked for batch in batches])
    for name in judgment.questions:
        unfit |= np.concatenate([pipeline.learned_from(judgment, name, batch) for batch in batches])
    strictest = max(each.agreement or 0 for each in promised.values())
    size = np.clip(round(_EXPECTED_DISAGREEMENTS / (1 - strictest)), _FEWEST_ROWS, _MOST_ROWS)
    sample, texts = lowest_states(batches, judgment, int(size), unfit)
    taught = {}
    for model in {each.model for each in promised.values()}:
        asked = [each for each in judgment.questions.values() if each.agreement and each.escalate == model]
        taught[model] = ask_alone(pipeline, judgment, asked, texts, run, redact=(), clip={}, model=model)
    compared = {}
    for name, escalate in promised.items():
        columns = {}
        for n, question in enumerate(judgment.multis.get(name) or [judgment.questions[name]]):
            answers = (batch.uncalibrated(judgment).answer_to(judgment, question.name) for batch in batches)
            columns[f"cascade_{n}"] = pa.chunked_array(answers).take(sample)
            columns[f"teacher_{n}"] = taught[escalate.model].field(question.name)
        compared[name] = pa.table(columns)
    return compared


def check_agreement(
    db: MetricsDatabase, judgment: Judgment, name: str, answers: pa.Table
) -> CheckResult | SkippedCheck:
    """It fails only when the whole 95% interval is below the promise. A multi's whole set must agree."""
    escalate = judgment.spec.questions[name].escalate
    assert escalate
    if escalate.model == judgment.spec.model or not len(answers):
        why = "the teacher answers every row" if len(answers) else "the student learned from every row"
        return SkippedCheck("agreement", None, f"agreement is not a check: {why}")
    rule = " and ".join(f"cascade_{n}.label = teacher_{n}.label" for n in range(answers.num_columns // 2))
    rate = db.macros.render("rate", db.table(answers), rule=rule, answer=answers.column_names)
    [measured] = db.query(rate)
    [row] = db.rows(
        "check_measured",
        f"select * replace (high as value) from ({rate})",
        "min_agreement",
        escalate.agreement,
    )
    if row["reason"]:
        message = f"agreement cannot be measured: {row['reason']}"
    else:
        verdict = "is in line with" if row["passed"] else "is significantly below"
        message = (
            f"agreement with {escalate.model}: {percent(measured['value'])} ({percent(row['low'])} to "
            f"{percent(row['high'])}) on {counted(row['rows'], 'sampled row')} {verdict} the promised "
            f"{row['limit'] * 100:g}%{'' if row['passed'] else '. Run `hunch distill` with --budget again'}"
        )
    severity = judgment.spec.tests.get(name, Thresholds()).severity
    return from_row(
        CheckResult, row, check="agreement", value=measured["value"], message=message, severity=severity
    )
