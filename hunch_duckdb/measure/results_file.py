"""Where `hunch test` leaves its results, and whether those still hold."""

import hashlib
import os
import re
import subprocess
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from hunch_duckdb.datasets.dataset import open_datasets
from hunch_duckdb.errors import HunchError, SourceError
from hunch_duckdb.files import digest, write_text, writing
from hunch_duckdb.measure.results import Options, ProjectResult
from hunch_duckdb.measure.results_format import as_json, read_results
from hunch_duckdb.measure.reviews import reviews_path
from hunch_duckdb.pipeline.missing import DryRun
from hunch_duckdb.pipeline.pipeline import Pipeline
from hunch_duckdb.sources.location import is_dbt_model, is_traffic, locate
from hunch_duckdb.sources.needed import Origin, needed_columns, origin_of
from hunch_duckdb.sources.reader import Source
from hunch_duckdb.spec.project import Judgment, Project
from hunch_duckdb.store.location import find_store, make_ignored_folder
from hunch_duckdb.store.store import Store

_LARGEST_HASHED = 2**26
_HASHED_TEST_KEYS = (
    *("min_accuracy", "min_auroc", "max_calibration_error", "min_act_accuracy", "min_recall", "max_brier"),
    *("order_stability", "min_rate", "max_rate", "max_missed", "max_false_alarms", "severity"),
)
"""Format 1 hashes these in this order, and newer keys only when set, so new statistics make nothing stale."""
_NEWER_KEYS = ("view", "calibration", "by", "baseline", "below", "together", "agreement")
_NOT_HASHED = {"description", "exposures", "on_change", "targets"}
"""The chosen target's engine is hashed as the spec's `model`."""


def results_path(spec: Path, options: Options) -> Path:
    """One file for each spec and set of options.

    It is known without reading the spec, so that even a spec that fails to load leaves no old results.
    """
    latest = latest_path(spec)
    given = dict(sorted(options.given.items()))
    identity = digest([Path(os.path.relpath(spec.resolve(), latest.parent)).as_posix(), given], 12)
    return latest.parent / "results" / f"{latest.stem}-{identity}.json"


def latest_path(spec: Path) -> Path:
    """Where scripts find a copy of the last results of any spec with this name."""
    spec = spec.resolve()
    folder, name = (spec, spec.name) if spec.is_dir() else (spec.parent, spec.stem)
    return Store(find_store(folder)).target / f"{name}.json"


def mirrored_path(spec: Path, model: str | None) -> Path:
    """The tested path under `target/`, from the folder that holds `.hunch`. Outside that, its name alone."""
    spec, latest = spec.resolve(), latest_path(spec)
    root = latest.parent.parent.parent
    folder = spec.parent.relative_to(root) if spec.parent.is_relative_to(root) else Path()
    return latest.parent / folder / f"{latest.stem}{_suffix(model)}.json"


def receipt_path(spec: Path, model: str | None) -> Path:
    name = f"results{_suffix(model)}.json"
    return spec / name if spec.is_dir() else spec.with_name(f"{spec.stem}.{name}")


def _suffix(model: str | None) -> str:
    return "__" + re.sub(r"\W+", "_", model).strip("_")[-100:] if model else ""


def write_results(paths: Iterable[Path], results: ProjectResult) -> None:
    text = as_json(results)
    for path in paths:
        with writing(path):
            make_ignored_folder(path.parent)
        write_text(path, text)


def git_sha(folder: Path) -> str | None:
    """None without git, a repository or a commit."""
    with suppress(OSError, subprocess.CalledProcessError):
        command = ["git", "rev-parse", "--short", "HEAD"]
        return subprocess.run(command, cwd=folder, capture_output=True, check=True, text=True).stdout.strip()
    return None


def find_results(spec: Path, project: Project, options: Options) -> ProjectResult | None:
    """The last results of this spec, or of its folder, with these options."""
    places = [spec] if spec.is_dir() else [spec, spec.resolve().parent]
    if found := [each for place in places if (each := read_results(results_path(place, options)))]:
        return max(found, key=lambda each: each.finished_at)
    # Results from 0.1.0 name no spec or node, so only their fingerprints can show whose they are.
    for old in (read_results(latest_path(place)) for place in places):
        if old and old.spec is None and old.options in (options, replace(options, node=None)):
            changed = staleness(project, old)
            if changed and not any(changed.values()):
                return old
    return None


def restore_states(pipeline: Pipeline, results: ProjectResult) -> None:
    """Find each mistake's text in the source. A mistake whose text has changed is left without."""
    mistakes = [
        (judgment, mistake)
        for name, judgment in pipeline.project.judgments.items()
        if name in results.judgments
        for question in results.judgments[name].questions.values()
        for mistake in question.mistakes
    ]
    if not mistakes:
        return
    for dataset in open_datasets(pipeline, source=results.options.source, sample=results.options.sample):
        end, judgments = 0, dataset.pipeline.project.judgments
        for batch in dataset.batches():
            start, end = end, end + len(batch[dataset.key])
            if wanted := [(j, m) for j, m in mistakes if j.name in judgments and start <= m.position < end]:
                rows = [mistake.position - start for _, mistake in wanted]
                run = pipeline.new_run(on_missing=DryRun(), on_error="null")
                judged = dataset.pipeline.judge({name: each.take(rows) for name, each in batch.items()}, run)
                for row, (judgment, mistake) in enumerate(wanted):
                    if judged.outcomes[judgment.name].reached[row]:
                        state = judged.state(judgment, row)
                        mistake.state = state if digest(state) == mistake.digest else None


def staleness(project: Project, results: ProjectResult) -> dict[str, list[str]]:
    """For each judgment with results, which of its spec, source and reviews have changed since."""
    changed, source = {}, results.options.source
    rows: dict[str, Source] = {}
    if any(_has_no_file(source or each.spec.source) for each in project.judgments.values()):
        with suppress(HunchError):  # Rows that cannot be read count as changed.
            for dataset in open_datasets(Pipeline(project), source=source):
                rows |= dict.fromkeys(dataset.pipeline.project.judgments, dataset.source)
    for name, judgment in project.judgments.items():
        if result := results.judgments.get(name):
            now = fingerprint(judgment, origin_of(judgment, source), rows.get(name))
            changed[name] = [what for what in now if now[what] != result.fingerprint.get(what)]
    return changed


def fingerprint(judgment: Judgment, origin: Origin | None, rows: Source | None) -> dict[str, str]:
    """A hash of each thing that the numbers depend on, so that a report can say which has changed."""
    specs = [each.spec.model_dump(exclude=_NOT_HASHED) for each in judgment.lineage]
    for spec, each in zip(specs, judgment.lineage, strict=True):
        questions = spec["questions"].values()
        for part in (spec, *spec["metrics"].values(), *questions, *(q["escalate"] or {} for q in questions)):
            for key in [key for key in _NEWER_KEYS if key in part and not part[key]]:
                del part[key]
        if each.calibration:
            spec["calibration"] = each.version
        for name, tests in spec["tests"].items():
            given = {key: value for key, value in sorted(tests.items()) if value is not None}
            spec["tests"][name] = dict.fromkeys(_HASHED_TEST_KEYS) | given
    files = []
    with suppress(SourceError):
        files = [each.path for each in locate(*origin)] if origin and not is_traffic(origin.source) else []
    contents = [_content(file) for file in files]
    if origin and rows and _has_no_file(origin.source):
        contents = [rows.digest(each.column for above in judgment.lineage for each in needed_columns(above))]
    return {
        "spec": digest(specs),
        "source": digest(contents),
        "reviews": digest([_content(reviews_path(each)) for each in judgment.lineage]),
    }


def _has_no_file(source: str | None) -> bool:
    """Whether its rows are hashed, because they share their file with others."""
    return is_dbt_model(source) or is_traffic(source)


def _content(path: Path) -> object:
    with suppress(OSError), path.open("rb") as file:
        if (stat := path.stat()).st_size > _LARGEST_HASHED:
            return stat.st_size, stat.st_mtime_ns
        return hashlib.file_digest(file, "sha256").hexdigest()
    return None
