"""Specs, their last results and their spend, as one HTML page that needs no network."""

import logging
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any

import pyarrow as pa
from jinja2 import Environment, StrictUndefined

from hunch_duckdb.datasets.dataset import open_datasets
from hunch_duckdb.display import printable
from hunch_duckdb.errors import HunchError
from hunch_duckdb.measure import wording
from hunch_duckdb.measure.evaluation import state_of
from hunch_duckdb.measure.report.charts import charts_of
from hunch_duckdb.measure.results import (
    Results,
    digest,
    every_check,
    fingerprint,
    latest_path,
    read_results,
    results_path,
    status,
)
from hunch_duckdb.pipeline.missing import DryRun
from hunch_duckdb.pipeline.pipeline import Pipeline
from hunch_duckdb.remote.budget import format_dollars
from hunch_duckdb.sources.needed import origin_of
from hunch_duckdb.spec.project import Judgment, Project
from hunch_duckdb.spec.prompt import as_text

log = logging.getLogger("hunch")

PAGE_MARK = ": judgment report</title>"


def find_results(spec: Path, project: Project, options: Mapping[str, Any]) -> Results | None:
    """The last results of this spec, or of its folder, with these options."""
    places = [spec] if spec.is_dir() else [spec, spec.resolve().parent]
    if found := [each for place in places if (each := read_results(results_path(place, options)))]:
        return max(found, key=lambda each: each["finished_at"])
    # Results from 0.1.0 do not name their spec, so only their fingerprints can show whose they are.
    for old in (read_results(latest_path(place)) for place in places):
        if (
            old
            and "spec" not in old
            and all(options[name] == value for name, value in old["options"].items())
        ):
            measured = [each for name, each in project.judgments.items() if name in old["judgments"]]
            if measured and not any(staleness(each, old) for each in measured):
                return old
    return None


def render_page(pipeline: Pipeline, results: Results | None) -> str:
    """Nothing is asked: the numbers are those that `hunch test` last wrote."""
    project = pipeline.project
    if results:
        try:
            _attach_states(pipeline, results)
        except HunchError as error:
            log.warning("The mistakes are shown without their text: %s", error)
    ledger = pipeline.store.ledger().to_pylist() if pipeline.store.path.exists() else []
    sections = [_section(judgment, pipeline, results, ledger) for judgment in project.judgments.values()]
    jinja = Environment(
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    jinja.globals |= {
        "wording": wording,
        "status": status,
        "as_text": as_text,
        "charts_of": charts_of,
        "dollars": format_dollars,
    }
    template = jinja.from_string(files(__package__).joinpath("page.html").read_text(encoding="utf-8"))
    return template.render(name=project.name, sections=sections, results=results)


def staleness(judgment: Judgment, results: Results) -> list[str]:
    """Which of the spec, the source and the reviews have changed since the numbers were measured."""
    then = results["judgments"][judgment.name]["fingerprint"]
    now = fingerprint(judgment, origin_of(judgment, results["options"]["source"]))
    return [part for part in now if now[part] != then[part]]


def _section(
    judgment: Judgment, pipeline: Pipeline, results: Results | None, ledger: list[dict[str, Any]]
) -> dict[str, Any]:
    numbers = results["judgments"].get(judgment.name) if results else None
    checks = [check for _, check in every_check(numbers)] if numbers else []
    entries = [entry for entry in ledger if entry["judgment"] == judgment.name]
    return {
        "judgment": judgment,
        "numbers": numbers,
        "checks": checks,
        "outcome": "not tested"
        if not numbers
        else "no checks"
        if not checks
        else "pass"
        if numbers["passed"]
        else "fail",
        "stale": staleness(judgment, results) if results and numbers else [],
        "spend": {name: sum(entry[name] for entry in entries) for name in ("dollars", "requests")},
        "downstream": [each for each in pipeline.project.judgments.values() if judgment in each.upstream],
    }


def _attach_states(pipeline: Pipeline, results: Results) -> None:
    """Finds each mistake's text in the source. A row whose state is no longer the same is left without."""
    options = results["options"]
    if not any(_mistakes(results, name) for name in pipeline.project.judgments):
        return
    for dataset in open_datasets(pipeline, source=options["source"], sample=options["sample"]):
        start, judgments = 0, dataset.pipeline.project.judgments
        for batch in dataset.batches():
            end = start + len(batch[dataset.key])
            wanted = [
                (j, m)
                for j in judgments.values()
                for m in _mistakes(results, j.name)
                if start <= m["position"] < end
            ]
            if wanted:
                rows = pa.array([mistake["position"] - start for _, mistake in wanted])
                run = pipeline.new_run(on_missing=DryRun(), on_error="null")
                judged = dataset.pipeline.judge(
                    {name: column.take(rows) for name, column in batch.items()}, run
                )
                for row, (judgment, mistake) in enumerate(wanted):
                    if judged.outcomes[judgment.name].reached[row]:
                        state = state_of(judged, judgment, row)
                        mistake["state"] = state if digest(state) == mistake["digest"] else None
            start = end


def _mistakes(results: Results, judgment: str) -> list[dict[str, Any]]:
    questions: Mapping[str, Any] = results["judgments"].get(judgment, {}).get("questions", {})
    return [mistake for question in questions.values() for mistake in question["mistakes"]]
