"""Loads a checked `Project` from a file, a folder, a dict or a list of dicts."""

import logging
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from hunch_duckdb.errors import HunchError, Problem, SpecError
from hunch_duckdb.spec.calibration import Calibration
from hunch_duckdb.spec.checks import Findings
from hunch_duckdb.spec.linking import link
from hunch_duckdb.spec.models import DEFAULT_MODEL, Spec
from hunch_duckdb.spec.project import Judgment, Project
from hunch_duckdb.spec.validate import validate
from hunch_duckdb.spec.yaml_text import MAX_SPEC_BYTES, Document, as_written, parse_yaml

SpecInput = str | os.PathLike[str] | Mapping[str, Any] | Sequence[Mapping[str, Any]]
ExtraCheck = Callable[[Judgment], Findings]
Reader = Callable[[Path], bytes]

log = logging.getLogger("hunch")


def spec_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    return sorted(file for file in path.iterdir() if is_spec_name(file.name))


def is_spec_name(name: str) -> bool:
    return name.lower().endswith((".yml", ".yaml")) and not name.startswith(".")


def unchecked_specs(folder: Path) -> Iterator[tuple[Path, dict[str, Any], Path]]:
    """Each spec's file, data and review file. A spec that has mistakes still owns its files."""
    for file in spec_files(folder):
        with suppress(HunchError, OSError):
            spec = parse_yaml(file.read_bytes(), file.name, file).data
            if isinstance(spec, dict) and "judgment" in spec:
                reviews = spec.get("reviews") or f"{spec['judgment']}.reviews.csv"
                yield file, spec, (folder / str(reviews)).resolve()


def read_project(
    spec: SpecInput,
    base: str | os.PathLike[str] = ".",
    *,
    model: str | None = None,
    target: str | None = None,
    texts: Mapping[Path, bytes] | None = None,
    read: Reader | None = Path.read_bytes,
    checks: Iterable[ExtraCheck] = (),
) -> Project:
    """Raises one SpecError with every problem.

    `model` replaces each judgment's engine, even one that `target` chose. A spec that lacks the target stays
    as it is written. `texts` stands in for the files on disk, as when reading another revision. `read` reads
    a calibration's file, and None leaves the specs uncalibrated. `checks` are those that need a layer above
    this one: see `pipeline.checks`.
    """
    problems: list[Problem] = []
    if isinstance(spec, str | os.PathLike):
        path = Path(base, spec).expanduser()
        nested = path.is_dir()
        documents = _read_files(path, texts, problems)
        path = path.resolve()
        name, folder = (path.name, path) if nested else (path.stem, path.parent)
    else:
        folder = Path(base).resolve()
        listed = list(spec) if isinstance(spec, list | tuple) else [spec]
        documents = [
            _from_data(data, f"spec {n}" if listed[1:] else "spec", folder)
            for n, data in enumerate(listed, 1)
        ]
        name, nested = folder.name, len(listed) > 1
    if not documents and not problems:
        problems.append(Problem(str(spec), None, "holds no spec (*.yml or *.yaml)."))
    for document in documents:
        if isinstance(document.data, dict) and (engine := model or _model_of_target(document.data, target)):
            _replace_engine(document, engine)
    specs = [(document, valid) for document in documents if (valid := validate(document))]
    targets = tuple(dict.fromkeys(each for _, valid in specs for each in valid.targets))
    project = Project(name, link(specs), folder, nested, target, targets)
    if read and (calibrations := dict(_read_calibrations(specs, read))):
        project = project.calibrated(calibrations)
    judgments = project.judgments
    for document, valid in specs:
        if (judgment := judgments.get(valid.judgment)) and judgment.spec is valid:
            for finding in (finding for check in checks for finding in check(judgment)):
                document.report(*finding)
    if problems := problems + [problem for document in documents for problem in document.problems]:
        raise SpecError(problems)
    return replace(project, name=re.sub(r"\W", "_", name) if nested else next(iter(judgments)))


def _replace_engine(document: Document, engine: str) -> None:
    """A calibration and a promised agreement belong to the spec's own engine, so they go with it."""
    data = document.data
    if data.get("model", DEFAULT_MODEL) != engine:
        if data.pop("calibration", None):
            log.warning(
                "%s is calibrated for another engine, so %s is not corrected.", document.label, engine
            )
        with suppress(
            AttributeError, KeyError
        ):  # A spec of the wrong shape is reported when it is validated.
            for question in data["questions"].values():
                # The teacher is replaced and not removed, so that the answers keep their fields.
                if (question.get("escalate") or {}).get("agreement"):
                    question["escalate"]["model"] = engine
    data["model"] = engine


def _model_of_target(data: Mapping[str, Any], target: str | None) -> str | None:
    """The data is not validated yet, and a target of the wrong shape is reported when it is."""
    with suppress(LookupError, TypeError):
        return model if isinstance(model := data["targets"][target]["model"], str) else None
    return None


def _read_calibrations(
    specs: Iterable[tuple[Document, Spec]], read: Reader
) -> Iterator[tuple[str, Calibration]]:
    for document, spec in specs:
        if spec.calibration:
            try:
                yield spec.judgment, Calibration.from_bytes(read(document.base / spec.calibration))
            except (OSError, ValueError) as error:
                why = (
                    error.strerror if isinstance(error, OSError) else "it is damaged, or from a later release"
                )
                fix = "Restore it, or run `hunch calibrate` again."
                document.report(("calibration",), f"{spec.calibration} cannot be read: {why}. {fix}")


def _read_files(path: Path, texts: Mapping[Path, bytes] | None, problems: list[Problem]) -> list[Document]:
    documents = []
    for file in spec_files(path) if texts is None else sorted(texts):
        try:
            text = _read(file) if texts is None else texts[file]
            documents.append(parse_yaml(text, str(file), file.resolve()))
        except SpecError as error:
            problems += error.problems
        except OSError as error:
            problems.append(Problem(str(file), None, f"cannot be read: {error.strerror}. Check the path."))
    return documents


def _read(file: Path) -> bytes:
    with file.open("rb") as stream:
        return stream.read(MAX_SPEC_BYTES + 1)


def _from_data(data: object, label: str, base: Path) -> Document:
    """Copies the data through JSON, so that its keys become text as they do in YAML."""
    try:
        return Document(as_written(data), label, base)
    except (TypeError, ValueError, RecursionError) as error:
        problem = Problem(label, None, f"a spec is a path, or a dict of JSON values ({error}).")
        raise SpecError([problem]) from error
