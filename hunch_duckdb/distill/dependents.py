"""The specs whose thresholds and promise rest on the student that is in a folder now."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from hunch_duckdb.engines.student.folder import folder_of
from hunch_duckdb.errors import HunchError
from hunch_duckdb.files import write_text
from hunch_duckdb.spec.yaml_text import parse_yaml

_RECORD = "applied.txt"


def record_dependent(folder: Path, spec: Path) -> None:
    """`--output` can put a student anywhere, so its folder says where to look for the specs that use it."""
    places = {*_recorded(folder), Path(os.path.relpath(spec.resolve().parent, folder.resolve())).as_posix()}
    write_text(folder / _RECORD, "".join(f"{each}\n" for each in sorted(places)))


def dependents(folder: Path, beside: Path) -> Iterator[Path]:
    """The folder's own spec is not one, because it is written anew with each student."""
    folder = folder.resolve()
    places = {(folder / each).resolve() for each in (str(beside.resolve()), "../..", *_recorded(folder))}
    for place in sorted(places - {folder}):
        for file in sorted([*place.glob("*.yml"), *place.glob("*.yaml")]):
            if promising_student(file) == folder:
                yield file


def promising_student(file: Path) -> Path | None:
    """The folder of the student that a spec makes a promise of, as it is written, whatever --model says."""
    with suppress(OSError, HunchError, AttributeError, LookupError, TypeError):  # It may be no spec at all.
        spec = parse_yaml(file.read_bytes(), file.name, file).data
        escalations = (each.get("escalate") or {} for each in spec["questions"].values())
        if spec["model"].startswith("distilled:") and any(each.get("agreement") for each in escalations):
            return folder_of(spec["model"], file.parent).resolve()
    return None


def _recorded(folder: Path) -> list[str]:
    record = folder / _RECORD
    return record.read_text(encoding="utf-8", errors="replace").splitlines() if record.is_file() else []
