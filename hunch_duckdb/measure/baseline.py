"""The old side of a comparison: a spec from git or from another path, run on today's rows."""

import errno
import os
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import pyarrow as pa

from hunch_duckdb.datasets.dataset import Dataset
from hunch_duckdb.errors import ArgumentError, SourceError
from hunch_duckdb.measure.judged_rows import JudgedRows
from hunch_duckdb.measure.pairing import Pairs
from hunch_duckdb.pipeline.checks import load_project
from hunch_duckdb.pipeline.pipeline import Pipeline
from hunch_duckdb.pipeline.run import Run
from hunch_duckdb.sources.names import fold
from hunch_duckdb.sources.needed import missing_column
from hunch_duckdb.sources.spill import LazyMapping
from hunch_duckdb.spec.loading import is_spec_name
from hunch_duckdb.spec.project import Judgment, Project


class RevisionError(ArgumentError):
    """`--against` names nothing that can be read."""


def load_against(
    path: Path | None,
    against: str,
    base: str | os.PathLike[str] = ".",
    *,
    model: str | None = None,
    target: str | None = None,
) -> Project | None:
    """None when the revision exists, but does not have the spec yet."""
    if not against.startswith("git:"):
        if not against or not Path(base, against).expanduser().exists():
            raise RevisionError(f"{against} does not exist. Give a spec, a folder of specs, or git:REF.")
        return load_project(against, base, model=model, target=target)
    if path is None:
        raise RevisionError("A spec that has no file has no history in git. Compare it with another spec.")
    return _load_at(path, against.removeprefix("git:"), model, target)


def _load_at(path: Path, ref: str, model: str | None, target: str | None) -> Project | None:
    real = path.resolve()
    folder = real if real.is_dir() else real.parent

    def git(*arguments: str) -> bytes:
        return subprocess.run(["git", *arguments], cwd=folder, capture_output=True, check=True).stdout

    def read(file: Path) -> bytes:
        try:
            return git("cat-file", "blob", f"{commit}:./{Path(os.path.relpath(file, folder)).as_posix()}")
        except subprocess.CalledProcessError as error:
            raise FileNotFoundError(errno.ENOENT, f"{ref} does not have it") from error

    try:
        git("rev-parse", "--git-dir")
    except OSError as error:
        raise RevisionError(f"git cannot be run ({error.strerror}). Install it, or give a path.") from error
    except subprocess.CalledProcessError as error:
        raise RevisionError(f"git cannot read {folder}: {os.fsdecode(error.stderr).strip()}") from error
    try:
        commit = git("rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}").decode().strip()
        names = map(os.fsdecode, git("ls-tree", "-z", "--name-only", commit).split(b"\0"))
        wanted = [name for name in names if (is_spec_name(name) if real.is_dir() else name == real.name)]
        texts = {folder / name: git("cat-file", "blob", f"{commit}:./{name}") for name in wanted}
    except subprocess.CalledProcessError as error:
        raise RevisionError(
            f"git has no revision {ref!r}. Check the name, or fetch it (in CI, with `fetch-depth: 0`)."
        ) from error
    return load_project(path, model=model, target=target, texts=texts, read=read) if texts else None


@dataclass(frozen=True)
class OldSide:
    """The old judgments that match one of today's sources."""

    judgments: dict[str, Judgment]
    """By their new names."""
    pipeline: Pipeline
    columns: dict[str, str]
    """Today's spelling of each column that they read."""

    def judge(self, new: JudgedRows, run: Run, *, keep_distribution: bool) -> JudgedRows:
        def renamed(index: int) -> Mapping[str, pa.Array]:
            inputs = new.inputs(index)
            names = {name: name for name in inputs} | self.columns
            return LazyMapping({old: partial(inputs.__getitem__, today) for old, today in names.items()})

        judge = partial(self.pipeline.judge, run=run, keep_distribution=keep_distribution)
        return JudgedRows(len(new), renamed, judge)


def old_side(old: Project, pairs: Pairs, dataset: Dataset) -> OldSide | None:
    here = {name: old.judgments[pairs[name]] for name in dataset.pipeline.project.judgments if name in pairs}
    if not here:
        return None
    needed = {each for judgment in here.values() for each in judgment.lineage}
    project = replace(old, judgments={name: each for name, each in old.judgments.items() if each in needed})
    today = {fold(name): name for name in dataset.source.columns}
    for name in project.columns:
        if fold(name) not in today:
            reason = missing_column(name, dataset.source.columns, dataset.origin.source)
            raise SourceError(f"The old spec cannot run on today's rows; nothing asked. {reason}")
    pipeline = Pipeline(project, dataset.pipeline.store, dataset.pipeline.budget)
    return OldSide(here, pipeline, {name: today[fold(name)] for name in project.columns})
