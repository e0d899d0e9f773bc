"""The results file that `hunch test` leaves beside the store. It holds no row's text."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from hunch_duckdb.errors import HunchError, SourceError
from hunch_duckdb.measure.reviews import reviews_path
from hunch_duckdb.sources.location import locate
from hunch_duckdb.sources.needed import Origin
from hunch_duckdb.spec.project import Judgment
from hunch_duckdb.store.location import find_store, make_ignored_folder
from hunch_duckdb.store.store import Store

VERSION = 1
_LARGEST_HASHED = 2**26

Results = dict[str, Any]


def results_path(spec: Path, options: Mapping[str, Any]) -> Path:
    """One file for each spec and set of options.

    It is known without reading the spec, so that even a spec that fails to load leaves no old results.
    """
    latest = latest_path(spec)
    given = {name: value for name, value in sorted(options.items()) if value}
    identity = digest([Path(os.path.relpath(spec.resolve(), latest.parent)).as_posix(), given])
    return latest.parent / "results" / f"{latest.stem}-{identity[:12]}.json"


def latest_path(spec: Path) -> Path:
    """For scripts: a copy of the last results of any spec with this name."""
    spec = spec.resolve()
    folder, name = (spec, spec.name) if spec.is_dir() else (spec.parent, spec.stem)
    return Store(find_store(folder)).target / f"{name}.json"


def passes(checks: Iterable[Mapping[str, Any]]) -> bool:
    return all(check["passed"] or check["severity"] == "warn" for check in checks)


def status(check: Mapping[str, Any]) -> str:
    return "PASS" if check["passed"] else "WARN" if check["severity"] == "warn" else "FAIL"


def every_check(judgment: Mapping[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each check of one judgment's results, with what it is about."""
    for name, subject in (judgment["questions"] | judgment["metrics"]).items():
        yield from ((name, check) for check in subject["checks"])
    yield from (("examples", check) for check in judgment["examples"])


def assemble(spec: Path, judgments: Mapping[str, Any], options: Mapping[str, Any]) -> Results:
    return {
        "version": VERSION,
        "spec": Path(os.path.relpath(spec)).as_posix(),
        "passed": all(each["passed"] for each in judgments.values()),
        "finished_at": datetime.now(UTC).isoformat(timespec="seconds"),
        "options": options,
        "judgments": judgments,
    }


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise HunchError(f"Cannot write {path}: {error.strerror}. Any answers are saved.") from error


def refuse_to_overwrite(path: Path, mark: str) -> None:
    """`mark` is near the start of every file that the command writes."""
    with writing(path):
        if not path.exists():
            return
        with path.open("rb") as file:
            start = file.read(4096)
    if start and mark.encode() not in start:
        raise HunchError(f"{path} exists, and hunch did not write it. Choose another name, or remove it.")


def write_whole(path: Path, text: str) -> None:
    """The file appears complete or not at all."""
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".{path.name}.draft")
        draft.write_text(text, encoding="utf-8")
        draft.replace(path)


def write_results(paths: Iterable[Path], results: Results) -> None:
    """A mistake's state is written as a hash, by which a report finds the text again in the source."""
    stored = json.loads(json.dumps(results, allow_nan=False))
    for judgment in stored["judgments"].values():
        for question in judgment["questions"].values():
            for mistake in question["mistakes"]:
                mistake["digest"] = digest(mistake.pop("state"))
    for path in paths:
        with writing(path):
            make_ignored_folder(path.parent)
        write_whole(path, json.dumps(stored, indent=1) + "\n")


def read_results(path: Path) -> Results | None:
    """None unless there are results that this version can read."""
    with suppress(OSError, ValueError):
        results = json.loads(path.read_bytes())
        if isinstance(results, dict) and results.get("version") == VERSION and "options" in results:
            return results
    return None


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, default=str).encode()).hexdigest()[:16]


def fingerprint(judgment: Judgment, origin: Origin | None) -> dict[str, str]:
    """What the numbers depend on, in parts, so that a report can say which has changed."""
    specs = [each.spec.model_dump(exclude={"description", "exposures"}) for each in judgment.lineage]
    files = []
    with suppress(SourceError):
        files = [location.path for location in locate(*origin)] if origin else []
    return {
        "spec": digest(specs),
        "source": digest([_content(file) for file in files]),
        "reviews": digest([_content(reviews_path(each)) for each in judgment.lineage]),
    }


def _content(path: Path) -> object:
    with suppress(OSError), path.open("rb") as file:
        if (stat := path.stat()).st_size > _LARGEST_HASHED:
            return stat.st_size, stat.st_mtime_ns
        return hashlib.file_digest(file, "sha256").hexdigest()
    return None
