"""A student's folder: its arrays, its manifest, and the spec that uses it."""

import io
import os
import re
from collections.abc import Mapping
from functools import partial
from hashlib import sha256
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from hunch_duckdb.distill.cascade import Cascade
from hunch_duckdb.distill.dependents import record_dependent
from hunch_duckdb.engines.registry import engine_class
from hunch_duckdb.engines.student.folder import ARRAYS, MANIFEST, Manifest
from hunch_duckdb.engines.student.linear import Arrays
from hunch_duckdb.errors import HunchError
from hunch_duckdb.files import is_writable
from hunch_duckdb.measure.reviews import reviews_path
from hunch_duckdb.sources.location import is_dbt_model, is_traffic
from hunch_duckdb.spec.editing import set_values
from hunch_duckdb.spec.project import Judgment
from hunch_duckdb.spec.yaml_text import Place, parse_yaml, spec_yaml
from hunch_duckdb.store.location import scheme_of


def require_usable(folder: Path, judgment: str | None) -> None:
    """Before training, so that nobody waits for a student that cannot be kept."""
    if judgment and (specs := [each.stem for each in folder.glob("*.yml")]) and judgment not in specs:
        raise HunchError(f"{folder} holds {specs[0]}.yml, and was left as it is. Choose another --output.")
    if not is_writable(folder):
        raise HunchError(f"Cannot write a student in {folder}. Choose another --output.")
    if not (folder / MANIFEST).exists() and any(folder.glob("[!.]*")):
        raise HunchError(f"{folder} holds other files, and was left as it is. Choose another --output.")


def write_student(
    folder: Path, manifest: Manifest, arrays: Arrays, judgment: Judgment, cascade: Cascade | None
) -> tuple[Path, list[Path]]:
    """Gives the spec to use, and where any edited specs that were in the way have been moved."""
    packed = io.BytesIO()
    np.savez_compressed(packed, **arrays)  # type: ignore[arg-type]
    moved = partial(_moved_model, judgment, folder.resolve())
    backbone = manifest.backbone
    manifest = manifest.model_copy(
        update={
            "arrays_sha256": sha256(packed.getvalue()).hexdigest(),
            "teacher": moved(manifest.teacher),
            "backbone": backbone and backbone.model_copy(update={"model": moved(backbone.model)}),
        }
    )
    files = {MANIFEST: f"{manifest.as_json(indent=2)}\n".encode(), ARRAYS: packed.getvalue()}
    try:
        specs = {each.name: _moved(each, folder.resolve()) for each in judgment.lineage}
        _use_student(specs[judgment.name], cascade)
        files |= {f"{name}.yml": _signed(spec_yaml(data)).encode() for name, data in specs.items()}
        folder.mkdir(parents=True, exist_ok=True)
        # Everything is written before anything is replaced, so a full disk leaves the old student whole.
        for name, content in files.items():
            (folder / f".{name}.new").write_bytes(content)
        kept = [_set_aside(path) for name in specs if _was_edited(path := folder / f"{name}.yml")]
        for name in files:
            (folder / f".{name}.new").replace(folder / name)
    except OSError as error:
        raise HunchError(
            f"Cannot write the student in {folder}: {error.strerror}. Choose another --output."
        ) from error
    return folder if judgment.upstream else folder / f"{judgment.name}.yml", kept


def require_editable(judgment: Judgment, folder: Path, *, promising: bool) -> None:
    """Before anything is paid for. The thresholds are not known yet, so each gets a different one."""
    names = judgment.spec.questions if promising else ()
    trial = {name: {"model": judgment.spec.model, "below": 1 / n} for n, name in enumerate(names, 2)}
    _edit(judgment, folder, trial, dry_run=True)


def apply_student(judgment: Judgment, folder: Path, cascade: Cascade | None) -> Path:
    """Make the user's own spec use the student. Gives its file, or its folder if it has a `ref`."""
    file = _edit(judgment, folder, _escalations(cascade, judgment.spec.model))
    if cascade:
        record_dependent(folder, file)
    return Path(os.path.relpath(file.parent if judgment.upstream else file))


def student_name(judgment: Judgment, folder: Path) -> str:
    return f"distilled:{Path(os.path.relpath(folder.resolve(), judgment.base)).as_posix()}"


def _edit(judgment: Judgment, folder: Path, escalations: Mapping[str, Any], *, dry_run: bool = False) -> Path:
    assert judgment.file
    values: dict[Place, Any] = {("questions", name, "escalate"): each for name, each in escalations.items()}
    if not os.access(judgment.file, os.W_OK) or not is_writable(judgment.file.parent):
        raise HunchError(f"Cannot write {judgment.label}. Make it writable, or leave out --apply.")
    set_values(judgment.file, {("model",): student_name(judgment, folder), **values}, dry_run=dry_run)
    return judgment.file


def _escalations(cascade: Cascade | None, teacher: str) -> dict[str, dict[str, Any]]:
    """Each question's `escalate`."""
    together = {"together": True} if cascade and cascade.together else {}
    return {
        name: {"model": teacher, "below": each.below, **together, "agreement": each.promised}
        for name, each in (cascade.guarantees.items() if cascade else ())
    }


def _use_student(spec: dict[str, Any], cascade: Cascade | None) -> None:
    teacher, spec["model"] = spec["model"], "distilled:."
    spec.pop("calibration", None)
    for question in spec["questions"].values():
        (question.get("escalate") or {}).pop("agreement", None)  # It was promised of another student.
    for name, escalate in _escalations(cascade, teacher).items():
        spec["questions"][name]["escalate"] = escalate


def _moved(judgment: Judgment, folder: Path) -> dict[str, Any]:
    """The spec as written, with its paths made relative to another folder."""
    assert judgment.file
    data: Mapping[str, Any] = parse_yaml(judgment.file.read_bytes(), judgment.label, judgment.file).data
    path, model = partial(_moved_path, judgment, folder), partial(_moved_model, judgment, folder)
    spec = {"judgment": judgment.name, **data, "model": model(judgment.spec.model)}
    spec["reviews"] = path(os.path.relpath(reviews_path(judgment), judgment.base))
    if judgment.spec.calibration:
        spec["calibration"] = path(judgment.spec.calibration)
    if (
        (source := judgment.spec.source)
        and not judgment.upstream
        and not is_dbt_model(source)
        and not is_traffic(source)
    ):
        call = re.fullmatch(r"(\w+)\(\s*(.*)\)", source.strip(), re.DOTALL)
        spec["source"] = f"{call[1]}({path(call[2])})" if call else path(source)
    for target in spec.get("targets", {}).values():
        target |= {key: path(target[key]) for key in ("store", "shared_store") if target.get(key)}
        target.pop("model", None)  # It would take the student's place.
    for question in spec.get("questions", {}).values():
        if question.get("escalate"):
            question["escalate"] |= {"model": model(question["escalate"]["model"])}
    return spec


def _moved_path(judgment: Judgment, folder: Path, written: str) -> str:
    if scheme_of(written) or Path(written).expanduser().is_absolute():
        return written
    return Path(os.path.relpath(judgment.base / written, folder)).as_posix()


def _moved_model(judgment: Judgment, folder: Path, written: str) -> str:
    prefix, _, name = written.partition(":")
    in_folder = engine_class(written).files(written, judgment.base)
    return f"{prefix}:{_moved_path(judgment, folder, name)}" if in_folder else written


def _signed(text: str) -> str:
    return f"# Written by `hunch distill` ({sha256(text.encode()).hexdigest()[:8]}).\n{text}"


def _was_edited(path: Path) -> bool:
    if not path.exists():
        return False
    text = path.read_text(encoding="utf-8", errors="replace")
    return text != _signed(text.partition("\n")[2])


def _set_aside(path: Path) -> Path:
    names = (path.with_name(f"{path.name}.{number}.bak") for number in count(1))
    return path.rename(next(name for name in names if not name.exists()))
