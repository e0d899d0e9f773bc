"""Runs a project's sources through the pipeline. They are checked and priced before anything is asked."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import accumulate
from typing import TypeVar

import numpy as np
import pyarrow as pa

from hunch_duckdb.datasets.traffic import completed, logged_key
from hunch_duckdb.errors import Problem, SpecError
from hunch_duckdb.pipeline.batch import JudgedBatch
from hunch_duckdb.pipeline.decisions import Mask
from hunch_duckdb.pipeline.keys import state_keys
from hunch_duckdb.pipeline.missing import DryRun
from hunch_duckdb.pipeline.pipeline import Pipeline
from hunch_duckdb.pipeline.run import Run
from hunch_duckdb.sources.location import is_traffic, on_target
from hunch_duckdb.sources.needed import Origin, absent, needed_columns, origin_of, require_target
from hunch_duckdb.sources.reader import Source, open_source
from hunch_duckdb.sources.spill import LazyMapping
from hunch_duckdb.spec.project import ROW_NUMBER, Judgment

T = TypeVar("T")
Columns = dict[str, pa.Array]

log = logging.getLogger("hunch")


@dataclass(frozen=True, eq=False)
class Dataset:
    """One source, and a pipeline of the judgments that read it."""

    pipeline: Pipeline
    source: Source
    origin: Origin
    key: str
    """The column that names a row. Without one in the spec, it holds row numbers, or traffic's hashes."""
    sample: int | None = None
    only: Mask | None = None
    """Of the rows that there would be without this, the ones to keep."""

    @property
    def sampled(self) -> bool:
        """Whether the source has more rows than the sample."""
        return self.sample is not None and self.sample < self.source.num_rows

    def batches(self) -> Iterator[Columns]:
        """Text columns. There is always at least one batch, so that even no rows have a shape."""
        return (dict(self.batch(index)) for index in range(self.batch_count))

    @property
    def batch_count(self) -> int:
        return len(self._starts) - 1

    def batch(self, index: int) -> Mapping[str, pa.Array]:
        """One of `batches`, whose columns are loaded only if they are read."""
        kept = None if self._kept is None else self._kept[self._starts[index] : self._starts[index + 1]]

        def column(name: str) -> pa.Array:
            cells = self._cells(index, name)
            return cells if kept is None else cells.filter(kept)

        names = [*self.source.columns, *([ROW_NUMBER] if self.key == ROW_NUMBER else [])]
        return LazyMapping({name: partial(column, name) for name in names})

    def _cells(self, index: int, name: str) -> pa.Array:
        if not self.source.num_rows:
            return pa.array([], pa.string())
        if name == self.key == ROW_NUMBER and not is_traffic(self.origin.source):
            return pa.arange(self._starts[index] + 1, self._starts[index + 1] + 1).cast(pa.string())
        cells = self.source.cells(index, name)
        # The pipeline gets its NULLs, so that it leaves out the rows that it would leave out in SQL.
        is_whole = not cells.null_count or name in self.pipeline.project.columns
        return cells if is_whole else cells.fill_null("")

    @cached_property
    def _starts(self) -> list[int]:
        return [0, *accumulate(self.source.batch_sizes or [0])]

    @cached_property
    def _kept(self) -> Mask | None:
        if self._sampled is None or self.only is None:
            return self.only if self._sampled is None else self._sampled
        kept = self._sampled.copy()
        kept[self._sampled] = self.only
        return kept

    @cached_property
    def _sampled(self) -> Mask | None:
        """The rows whose keys hash lowest: the same each time, and mostly the same as the source grows."""
        if self.sample is None or self.sample >= self.source.num_rows:
            return None
        keys = (self._cells(index, self.key).fill_null("") for index in range(self.batch_count))
        hashes = np.concatenate([state_keys([each]).high for each in keys])
        return np.asarray(hashes <= np.partition(hashes, self.sample - 1)[self.sample - 1])


def open_datasets(
    pipeline: Pipeline, *, source: str | None = None, sample: int | None = None
) -> list[Dataset]:
    """Read and check every source of a project. `source` replaces them all."""
    require_target(pipeline.project, source)
    groups: dict[tuple[Origin, str | None, str | None], list[Judgment]] = {}
    for judgment in pipeline.project.judgments.values():
        roots = [each for each in judgment.lineage if not each.upstream]
        origins = {(origin_of(root, source), root.key, root.spec.view) for root in roots}
        origin, key, view = next(iter(origins))
        if origin is None or len(origins) > 1:
            fix = "its branches need one source and key." if origin else "give it or this run a `source`."
            raise SpecError([Problem(judgment.label, None, f"{judgment.name} has no rows to read: {fix}")])
        if is_traffic(origin.source):
            origin = completed(origin, judgment, pipeline)
        groups.setdefault((origin, key, view), []).append(judgment)
    return [_open(pipeline.limited_to(judgments), *group, sample) for group, judgments in groups.items()]


def _open(
    pipeline: Pipeline, origin: Origin, key: str | None, view: str | None, sample: int | None
) -> Dataset:
    judgments = list(pipeline.project.judgments.values())
    needed = [each for judgment in judgments for each in needed_columns(judgment)]
    wanted = [each.column for each in needed]
    read = on_target(origin.source, pipeline.project.target_name)
    unique = logged_key(pipeline, key) if is_traffic(read) else key
    source = open_source(read, origin.base, csv=judgments[0].spec.csv, key=unique, wanted=wanted, view=view)
    problems = []
    for judgment in judgments:
        to_ask = (each for each in needed_columns(judgment) if each.to_ask)
        for place, message in absent(to_ask, source.columns, origin.source):
            problems.append(Problem(judgment.label, None, f"{place[0]}: {message}"))
    if problems:
        raise SpecError(problems)
    # A file may lack the gold column, which leaves its rows unlabelled.
    source.check([each.column for each in needed if each.place[-1] != "gold"], optional=wanted)
    for note in source.notes:
        log.warning("%s: %s", origin.source, note)
    return Dataset(pipeline, source, origin, key or ROW_NUMBER, sample)


JudgedBatches = Iterator[tuple[Dataset, JudgedBatch]]


def judge_datasets(datasets: Sequence[Dataset], run: Run, collect: Callable[[JudgedBatches], T]) -> T:
    """Hand every judged batch to `collect`, within the cap. It may be called a second time."""
    return run.within_cap(lambda run: collect(_judged(datasets, run)))


def estimate_datasets(datasets: Sequence[Dataset], run: Run) -> DryRun:
    """What is stored and what would be asked. Nothing is sent, computed or written."""
    dry_run = DryRun()
    for _ in _judged(datasets, replace(run, on_missing=dry_run)):
        pass
    return dry_run


def _judged(datasets: Sequence[Dataset], run: Run) -> JudgedBatches:
    """Once a dry run has met a missing answer, its result is of no use, so later batches are only priced."""
    for dataset in datasets:
        for batch in dataset.batches():
            useful = not run.on_missing.incomplete
            judged = dataset.pipeline.judge(batch, run)
            if useful:
                yield dataset, judged
