"""Loading a spec with every check. Lint imports this, so it imports nothing heavy up front."""

import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from hunch_duckdb.engines.registry import check_engines
from hunch_duckdb.spec.checks import REDACTION_SETS, Findings
from hunch_duckdb.spec.loading import ExtraCheck, SpecInput, read_project
from hunch_duckdb.spec.project import Judgment, Project


def load_project(
    spec: SpecInput,
    base: str | os.PathLike[str] = ".",
    *,
    model: str | None = None,
    texts: Mapping[Path, bytes] | None = None,
    check: ExtraCheck | None = None,
    retraining: bool = False,
) -> Project:
    """`read_project`, with its engines and redaction rules checked. `retraining` accepts a stale student."""
    checks: list[ExtraCheck | None] = [_check_redaction, partial(check_engines, files=not retraining), check]
    return read_project(spec, base, model=model, texts=texts, checks=[each for each in checks if each])


def _check_redaction(judgment: Judgment) -> Findings:
    for index, rule in enumerate(judgment.spec.redact):
        if rule not in REDACTION_SETS:
            from hunch_duckdb.redaction.rules import pattern_problem

            if problem := pattern_problem(rule):
                yield ("redact", index), problem
