"""Loading a spec with every check. Lint imports this, so it imports nothing heavy up front."""

import os
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

from hunch_duckdb.engines.registry import check_engines, engine_class, open_engine
from hunch_duckdb.errors import EngineError
from hunch_duckdb.files import digest
from hunch_duckdb.spec.calibration import Correction
from hunch_duckdb.spec.checks import REDACTION_SETS, Findings
from hunch_duckdb.spec.loading import ExtraCheck, Reader, SpecInput, read_project
from hunch_duckdb.spec.project import Judgment, Project
from hunch_duckdb.spec.questions import Question


def load_project(
    spec: SpecInput,
    base: str | os.PathLike[str] = ".",
    *,
    model: str | None = None,
    target: str | None = None,
    texts: Mapping[Path, bytes] | None = None,
    read: Reader | None = Path.read_bytes,
    check: ExtraCheck | None = None,
    retraining: bool = False,
) -> Project:
    """`read_project`, with its engines and patterns checked.

    `retraining` accepts a stale student or calibration. So does another revision, whose student is today's.
    """
    checks: list[ExtraCheck | None] = [_check_patterns, partial(check_engines, files=not retraining), check]
    checks.append(None if retraining or texts else _check_calibration)
    return read_project(
        spec, base, model=model, target=target, texts=texts, read=read, checks=list(filter(None, checks))
    )


def calibration_fingerprint(judgment: Judgment, question: Question) -> str:
    """A hash of what a question's probabilities depend on. A new redaction rule hardly moves them."""
    models = filter(None, (judgment.spec.model, question.escalate))
    # A hosted engine's identity holds its address, which differs from one machine to the next.
    engines = [
        each if engine_class(each).remote else open_engine(each, judgment.base).identity for each in models
    ]
    return digest([engines, question.prompt.wire, judgment.spec.state, sorted(judgment.spec.clip.items())])


def is_current(correction: Correction, judgment: Judgment) -> bool:
    question = judgment.questions.get(correction.question)
    return question is not None and correction.fingerprint == calibration_fingerprint(judgment, question)


def _check_calibration(judgment: Judgment) -> Findings:
    with suppress(EngineError):  # An engine that cannot be opened is reported on its own.
        corrections = judgment.calibration.corrections if judgment.calibration else ()
        if stale := dict.fromkeys(each.question for each in corrections if not is_current(each, judgment)):
            yield (
                ("calibration",),
                f"is stale for {', '.join(stale)}: the question, the state or the engine has changed. "
                f"Run `hunch calibrate {judgment.command_path}`, or remove this line to go uncalibrated.",
            )


def _check_patterns(judgment: Judgment) -> Findings:
    for name, baseline in judgment.baselines.items():
        if baseline.match:
            from hunch_duckdb.redaction.rules import pattern_problem

            if problem := pattern_problem(baseline.match):
                yield ("questions", name, "baseline", "match"), problem.replace("redact", "baseline", 1)
    for index, rule in enumerate(judgment.spec.redact):
        if rule not in REDACTION_SETS:
            from hunch_duckdb.redaction.rules import pattern_problem

            if problem := pattern_problem(rule):
                yield ("redact", index), problem
