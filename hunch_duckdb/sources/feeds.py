"""A project's sources through the pipeline, with everything checked and priced before anything is bought."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np
import pyarrow as pa

from hunch_duckdb.errors import Problem, SpecError
from hunch_duckdb.judging.judged import Judged
from hunch_duckdb.judging.keys import state_keys
from hunch_duckdb.judging.needs import Mask
from hunch_duckdb.judging.pipeline import Pipeline
from hunch_duckdb.judging.run import Preview, Run
from hunch_duckdb.sources.needed import Origin, absent, needed_columns, origin_of
from hunch_duckdb.sources.reader import Source, open_source
from hunch_duckdb.spec.project import ROW_NUMBER, Judgment

T = TypeVar("T")

log = logging.getLogger("hunch")


@dataclass(frozen=True, eq=False)
class Feed:
    """One source, and a pipeline of the judgments that read it."""

    pipeline: Pipeline
    source: Source
    origin: Origin
    key: str
    """The column that names a row. Without one in the spec, it is the row's number, counted from 1."""
    sample: int | None = None

    def batches(self) -> Iterator[dict[str, pa.Array]]:
        """Text columns. There is always at least one batch, so that even no rows have a shape."""
        start = 0
        for batch in self._every_batch():
            size = len(batch[self.key])
            kept = None if self._sampled is None else self._sampled[start : start + size]
            start += size
            yield batch if kept is None else {name: column.filter(kept) for name, column in batch.items()}

    def _every_batch(self) -> Iterator[dict[str, pa.Array]]:
        empty = pa.record_batch({name: pa.array([], pa.string()) for name in self.source.columns})
        # The pipeline gets its NULLs, so that it leaves out the rows that it would leave out in SQL.
        first, reads = 1, self.pipeline.project.columns
        for batch in self.source.batches_with_nulls() if self.source.num_rows else [empty]:
            columns = {
                name: batch[name] if name in reads else batch[name].fill_null("")
                for name in batch.schema.names
            }
            if self.key == ROW_NUMBER:
                columns[ROW_NUMBER] = pa.array(np.arange(first, first + len(batch))).cast(pa.string())
            first += len(batch)
            yield columns

    @cached_property
    def _sampled(self) -> Mask | None:
        """The rows whose keys hash lowest: the same each time, and mostly the same as the source grows."""
        if self.sample is None or self.sample >= self.source.num_rows:
            return None
        hashes = np.concatenate(
            [state_keys([batch[self.key].fill_null("")]).high for batch in self._every_batch()]
        )
        return np.asarray(hashes <= np.partition(hashes, self.sample - 1)[self.sample - 1])


def open_feeds(pipeline: Pipeline, *, source: str | None = None, sample: int | None = None) -> list[Feed]:
    """Read and check every source of a project. `source` replaces them all."""
    groups: dict[tuple[Origin, str | None], list[Judgment]] = {}
    for judgment in pipeline.project.judgments.values():
        roots = [each for each in judgment.lineage if not each.upstream]
        origins = {(origin_of(root, source), root.key) for root in roots}
        origin, key = next(iter(origins))
        if origin is None or len(origins) > 1:
            fix = (
                "add a `source`, or pass --source."
                if origin is None
                else "its branches need one source and key."
            )
            raise SpecError([Problem(judgment.label, None, f"{judgment.name} has no rows to read: {fix}")])
        groups.setdefault((origin, key), []).append(judgment)
    return [_open(pipeline.limited_to(judgments), *group, sample) for group, judgments in groups.items()]


def _open(pipeline: Pipeline, origin: Origin, key: str | None, sample: int | None) -> Feed:
    judgments = list(pipeline.project.judgments.values())
    needed = [each for judgment in judgments for each in needed_columns(judgment)]
    wanted = [each.column for each in needed]
    source = open_source(*origin, csv=judgments[0].spec.csv, key=key, wanted=wanted)
    require_columns(judgments, source, origin)
    # A file without gold is only unlabelled.
    source.check([each.column for each in needed if each.place[-1] != "gold"], optional=wanted)
    for note in source.notes:
        log.warning("%s: %s", origin.source, note)
    return Feed(pipeline, source, origin, key or ROW_NUMBER, sample)


def require_columns(judgments: Sequence[Judgment], source: Source, origin: Origin) -> None:
    problems = [
        Problem(judgment.label, None, f"{place[0]}: {message}")
        for judgment in judgments
        for place, message in absent(
            [n for n in needed_columns(judgment) if n.to_ask], source.columns, origin.source
        )
    ]
    if problems:
        raise SpecError(problems)


Results = Iterator[tuple[Feed, Judged]]


class _AnswersMissingError(Exception):
    pass


def judge_feeds(
    feeds: Sequence[Feed], run: Run, collect: Callable[[Results], T], *, whole: bool = False
) -> T:
    """Hand every judged batch to `collect`, which must be safe to abandon and call again.

    The first pass sends nothing. If it finds every answer, it is the only one. If not, it has priced the
    rest and met any row that is too long, and a second pass buys what is missing.
    """
    preview = Preview(compute_local=True)

    def while_complete() -> Results:
        for result in _judged(feeds, replace(run, preview=preview), whole):
            if not preview.incomplete:
                yield result
        if preview.incomplete:
            raise _AnswersMissingError

    try:
        return collect(while_complete())
    except _AnswersMissingError:
        run.require_affordable(preview)
    return collect(_judged(feeds, run, whole))


def preview_feeds(feeds: Sequence[Feed], run: Run) -> Preview:
    """What is stored and what would be asked. Nothing is sent, computed or written."""
    preview = Preview()
    for _ in _judged(feeds, replace(run, preview=preview), False):
        pass
    return preview


def _judged(feeds: Sequence[Feed], run: Run, whole: bool) -> Results:
    for feed in feeds:
        for batch in feed.batches():
            yield feed, feed.pipeline.judge(batch, run, whole=whole)
