"""Finding stored answers: the table and every journal, read together."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from duckdb import DuckDBPyConnection

from hunch_duckdb.errors import StoreError
from hunch_duckdb.files import file_stamp
from hunch_duckdb.process import ForkSafeLock
from hunch_duckdb.spec.quoting import literal
from hunch_duckdb.store.changes import Changes
from hunch_duckdb.store.database import Database, Version
from hunch_duckdb.store.index import Index, Keys, Values
from hunch_duckdb.store.index_file import IndexFile, SavedIndex
from hunch_duckdb.store.journal import Entries

_SMALL_LOOKUP_ROWS = 256
_MOST_SMALL_LOOKUPS = 8
"""A few small lookups query the table for their own keys. Past that, loading it once is cheaper."""
_SMALL_STORE_BYTES = 2 << 20
_SMALL_INDEX_ANSWERS = 100_000
_SCAN_BYTES = 128 << 20
_VALUES_PER_CHUNK = 1 << 16


class AnswerShape(NamedTuple):
    width: int
    reduce: Callable[[Values], Values]
    """What to keep of each distribution, so that wide ones need not fill memory."""

    @property
    def reduced_width(self) -> int:
        return int(self.reduce(np.ones((1, self.width))).shape[1])


class Reader:
    """The stored answers to some questions."""

    def __init__(self, database: Database, questions: Mapping[str, AnswerShape], form: str) -> None:
        self._database, self._questions = database, questions
        self._widths = {key: wanted.reduced_width for key, wanted in questions.items()}
        self._file = IndexFile(database, [sorted(questions), form])
        self._lock = ForkSafeLock()
        self._start_again("")
        self._stamp = ""

    def _start_again(self, history: str) -> None:
        self._index = Index(self._widths)
        self._changes = Changes(self._database, history)
        self._small_lookups = 0

    def release(self) -> None:
        """Frees the answers in memory. They are loaded again if they are needed."""
        with self._lock:
            self._start_again(self._changes.history)

    def known(self, keys: Keys) -> dict[str, Values]:
        """What is in memory already, unless the store has been pruned, replaced or deleted since."""
        if file_stamp(self._database.path) != self._stamp:
            with self._lock:
                self._keep_if_current(self._database.version())
        return self._index.find(keys)

    def find(self, keys: Keys) -> dict[str, Values]:
        """Everything that any process had saved when this was called."""
        with self._lock, self._database.translating_errors():
            while True:
                self._index.add(self._by_question(self._changes.in_journals()))
                if self._keep_if_current(version := self._database.version()):
                    break
            if version.stamp and version != self._changes.read_at:
                self._read_table(keys, version)
            index = self._index
        return index.find(keys)

    def _keep_if_current(self, version: Version) -> bool:
        """Whether what is in memory still holds. If not, it is dropped."""
        if not (holds := version.history == self._changes.history):
            self._start_again(version.history)
        self._stamp = version.stamp
        return holds

    def _by_question(self, entries: Entries) -> Iterator[tuple[str, Keys, Values]]:
        by_question = defaultdict(list)
        for question, high, low, probabilities, *_ in entries.answers:
            if question in self._questions:
                by_question[question].append((high, low, probabilities))
        for question, rows in by_question.items():
            highs, lows, values = zip(*rows, strict=True)
            keys = Keys(np.array(highs, np.int64), np.array(lows, np.int64))
            yield question, keys, self._questions[question].reduce(np.array(values, np.float64))

    def _read_table(self, keys: Keys, version: Version) -> None:
        if self._changes.read_at is not None:
            self._read_new(self._index, self._changes, version)
        elif self._is_quicker_by_key(keys):
            self._small_lookups += 1
            with self._database.open() as connection:
                self._index.add(self._scan(connection, f"state_high in ({', '.join(map(str, keys.high))})"))
        else:
            saved = self._file.load(version.history)
            if not (saved and saved.version == version):
                saved = self._brought_up_to_date(saved, version)
            self._index.segments += saved.segments
            self._changes.last_batch, self._changes.read_at = saved.last_batch, version

    def _is_quicker_by_key(self, keys: Keys) -> bool:
        is_small = len(keys.high) <= _SMALL_LOOKUP_ROWS and self._small_lookups < _MOST_SMALL_LOOKUPS
        return is_small and self._database.path.stat().st_size > _SMALL_STORE_BYTES

    def _brought_up_to_date(self, saved: SavedIndex | None, version: Version) -> SavedIndex:
        """The table's answers alone: those in journals may yet be pruned, or lose to another process's."""
        index, changes = Index(self._widths), Changes(self._database, version.history)
        if saved:
            index.segments, changes.read_at, changes.last_batch = saved
        before = len(index)
        self._read_new(index, changes, version)
        current = SavedIndex(index.segments, version, changes.last_batch)
        # A large index is not written again for the sake of a few new answers.
        if len(index) and (before < _SMALL_INDEX_ANSWERS or len(index) > 1.1 * before):
            self._file.save(current)
        return current

    def _read_new(self, index: Index, changes: Changes, version: Version) -> None:
        is_large = changes.read_at is None and self._database.path.stat().st_size > _SCAN_BYTES
        with self._database.open(apart=is_large) as connection:
            if is_large:  # DuckDB would keep every block that it reads.
                connection.execute(f"set threads = 2; set memory_limit = '{_SCAN_BYTES}B'").fetchall()
            index.add(self._scan(connection, changes.in_table))
            changes.mark_read(connection, version)

    def _scan(self, connection: DuckDBPyConnection, condition: str) -> Iterator[tuple[str, Keys, Values]]:
        ours = ", ".join(map(literal, self._questions))
        counts = connection.execute(f"""
            select question, count(*) from store.answers
            where question in ({ours}) and {condition} group by question
        """)
        for question, count in counts.fetchall():
            wanted = self._questions[question]
            rows = connection.sql(f"""
                select state_high, state_low, {"p_yes" if wanted.width == 1 else "probabilities"}
                from store.answers where question = {literal(question)} and {condition}
            """)
            # Filled in place from small chunks, because fresh memory costs more than the reading does.
            keys, values = Keys(*np.empty((2, count), np.int64)), np.empty((count, wanted.reduced_width))
            done = 0
            for chunk in rows.to_arrow_reader(_VALUES_PER_CHUNK // wanted.width):
                here = slice(done, done := done + len(chunk))
                (keys.high[here], keys.low[here]), values[here] = self._unpack(chunk, wanted)
            yield question, keys, values

    def _unpack(self, chunk: pa.RecordBatch, wanted: AnswerShape) -> tuple[Keys, Values]:
        high, low, answers = chunk.columns
        flat = answers if wanted.width == 1 else answers.flatten()
        if len(flat) != len(chunk) * wanted.width or flat.null_count:
            raise StoreError(
                f"The store {self._database.path} holds answers that do not fit their question. It was left "
                "as it is. Remove them with `hunch store prune`, or restore the store."
            )
        return Keys(high.to_numpy(), low.to_numpy()), wanted.reduce(flat.to_numpy().reshape(-1, wanted.width))
