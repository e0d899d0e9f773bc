"""An index saved beside the store, which the next process loads instead of reading the table.

It is only a cache. Its name holds the store's history, so it is never found after a prune or an outside
change.
"""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
from numpy.typing import NDArray

from hunch_duckdb.files import digest, drafting
from hunch_duckdb.store.database import Database, Version
from hunch_duckdb.store.index import Keys, Segment

_FORMAT = 1
"""Raise this when `Segment` or a summary of an answer changes."""
_MOST_FILES = 32
_SPARE_BYTES = 64 << 20


class SavedIndex(NamedTuple):
    segments: tuple[Segment, ...]
    version: Version
    last_batch: int


class IndexFile:
    def __init__(self, database: Database, name: object) -> None:
        """`name` says which questions it holds, and in what form."""
        self._database, self._name = database, name

    def _path(self, history: str) -> Path:
        return self._database.indexes / f"{digest(history)}-{digest([_FORMAT, self._name])}.arrow"

    def load(self, history: str) -> SavedIndex | None:
        try:
            # Not mapped into memory, because a backup copied over the file would then crash the process.
            with pa.OSFile(str(self._path(history))) as stream:
                file = pa.ipc.open_file(stream)
                arrays = (column.values.to_numpy() for column in file.get_batch(0).columns)
        except (OSError, pa.ArrowException):
            return None
        version, last_batch, widths = json.loads(file.schema.metadata[b"hunch"])
        segments = []
        for of_segment in widths:
            starts, keys = next(arrays), Keys(next(arrays), next(arrays))
            values = {question: next(arrays).reshape(-1, width) for question, width in of_segment.items()}
            segments.append(Segment(keys, values, starts))
        return SavedIndex(tuple(segments), Version(*version), last_batch)

    def save(self, index: SavedIndex) -> None:
        """Where it cannot be written, the next process reads the table."""
        arrays: list[NDArray[Any]] = []
        for each in index.segments:
            arrays += [each.starts, *each.keys, *each.values.values()]
        widths = [{question: v.shape[1] for question, v in each.values.items()} for each in index.segments]
        batch = pa.record_batch(
            {str(n): pa.LargeListArray.from_arrays([0, a.size], a.ravel()) for n, a in enumerate(arrays)},
            metadata={"hunch": json.dumps([index.version, index.last_batch, widths])},
        )
        with suppress(OSError):
            path = self._path(index.version.history)
            with drafting(path) as draft, draft.open("wb") as file:
                with pa.ipc.new_file(file, batch.schema) as writer:
                    writer.write(batch)
                # After a power cut, a file with unwritten pages would give wrong answers.
                file.flush()
                os.fsync(file.fileno())
            self._remove_oldest(digest(index.version.history))

    def _remove_oldest(self, history: str) -> None:
        room = 2 * self._database.path.stat().st_size + _SPARE_BYTES
        files = sorted(self._database.indexes.iterdir(), key=lambda each: -each.stat().st_mtime_ns)
        for position, file in enumerate(files):
            room -= file.stat().st_size
            if history not in file.name or (position and room < 0) or position >= _MOST_FILES:
                file.unlink()
