"""`test`: measure the answers against gold, and hold them to the spec's thresholds."""

from dataclasses import dataclass, replace
from pathlib import Path

from hunch_duckdb.commands.session import Session, chosen_source
from hunch_duckdb.errors import ArgumentError
from hunch_duckdb.files import is_writable, refuse_to_overwrite, write_text, writing
from hunch_duckdb.measure.results import Options, ProjectResult
from hunch_duckdb.measure.results_file import (
    latest_path,
    mirrored_path,
    receipt_path,
    results_path,
    write_results,
)
from hunch_duckdb.measure.results_format import RECEIPT_MARK, as_receipt
from hunch_duckdb.measure.scoring import score_datasets
from hunch_duckdb.pipeline.loading import PathInput
from hunch_duckdb.pipeline.pipeline import Pipeline
from hunch_duckdb.pipeline.run import OnError
from hunch_duckdb.remote.budget import Budget
from hunch_duckdb.reporting.test import as_line, as_terminal
from hunch_duckdb.reporting.text import plain
from hunch_duckdb.reporting.wording import conclusion
from hunch_duckdb.sources.location import is_traffic
from hunch_duckdb.spec.loading import SpecInput


@dataclass(kw_only=True, repr=False)
class TestResult(ProjectResult):
    __test__ = False  # Or pytest would collect it, wherever it is imported.

    files: list[Path]
    """The results files that were written."""
    receipt: Path | None

    def __bool__(self) -> bool:
        """`assert test(spec)`, with `.passed` forgotten, must not pass whatever happens."""
        return self.passed

    def __repr__(self) -> str:
        return f"<{as_line(self)}>"

    def __str__(self) -> str:
        return plain([*as_terminal(self), conclusion(self)])

    def _repr_html_(self) -> str:
        from hunch_duckdb.reporting.html import results_fragment

        return results_fragment(self)


def test(
    spec: SpecInput | Pipeline,
    base: PathInput = ".",
    *,
    receipt: bool = False,
    source: PathInput | None = None,
    traffic: bool = False,
    model: str | None = None,
    node: str | None = None,
    sample: int | None = None,
    target: str | None = None,
    max_cost: float | Budget | None = None,
    on_error: OnError = "fail",
) -> TestResult:
    """Measure the answers against gold, as `hunch test` does. A failed check makes `passed` false."""
    session = Session(
        spec, base, chosen_source(source, traffic), model, node, sample, target, max_cost, on_error
    )
    return score_session(session, receipt=receipt)


test.__test__ = False  # type: ignore[attr-defined]


def score_session(session: Session, *, receipt: bool) -> TestResult:
    given = Options(session.source, session.model, session.node, session.sample, session.target)
    path = session.path
    files = [latest_path(path), mirrored_path(path, given.model), results_path(path, given)] if path else []
    # Beside a store that is mounted read-only, the checks still run and decide the outcome.
    files = [each for each in dict.fromkeys(files) if is_writable(files[0].parent)]
    for earlier in files:
        with writing(earlier):
            earlier.unlink(missing_ok=True)
    datasets, settings = session.datasets(), session.pipeline.project.target
    used = replace(given, model=given.model or settings.model, sample=given.sample or settings.sample)
    if receipt and not path:
        raise ArgumentError("A receipt goes beside the spec's file, and this spec has none; nothing asked.")
    # The traffic's numbers must not replace those that were committed for the spec's own rows.
    variant = f"{used.model or ''} traffic" if is_traffic(used.source) else used.model
    if beside := receipt_path(path, variant) if receipt and path else None:
        refuse_to_overwrite(beside, RECEIPT_MARK)
    with session.running() as run:
        results = score_datasets(datasets, run, path, used)
        write_results(files, results)
        if path and beside:
            write_text(beside, as_receipt(results, path))
    return TestResult(**vars(results), files=files, receipt=beside)
