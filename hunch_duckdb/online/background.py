"""What follows a live answer: logging its row, and asking a shadow. It never raises, and no caller waits."""

import logging
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from hunch_duckdb.errors import HunchError, StoppedError
from hunch_duckdb.online.answers import Asking, decide
from hunch_duckdb.online.logged import redact_in_place, root_names
from hunch_duckdb.online.pipelines import only_node
from hunch_duckdb.online.rows import as_batch, texts_read
from hunch_duckdb.online.shadow import open_shadow
from hunch_duckdb.pipeline.pipeline import Pipeline
from hunch_duckdb.process import PerProcess, between_forks
from hunch_duckdb.store.traffic import LoggedRow, TrafficLog

LONGEST_ROW = 1_000_000
"""In characters, as is the next."""
_MOST_WAITING = 32_000_000
_ROW_OVERHEAD = 500
_MOST_SHADOWS_WAITING = 1000
_SHADOW_THREADS = 4
_GATHER_SECONDS = 0.1
"""Rows are written in groups, which takes far less from the threads that answer."""
_EXIT_SECONDS = 10.0
_REPEAT_WARNING_SECONDS = 600.0

log = logging.getLogger("hunch")


@dataclass
class _Group:
    """The rows that wait from calls with the same spec, node and shadow."""

    whole: Pipeline
    asked: Pipeline
    shadow: Any
    seen: dict[tuple[tuple[str, str], ...], list[float]] = field(default_factory=dict)
    """When each distinct row was judged."""


class Background:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._groups: dict[tuple[Pipeline, object], _Group] = {}
        self._waiting = self._writes = self._shadows = self._shadow_size = self._hurrying = 0
        self._warned: dict[str, float] = {}
        self._stopped = threading.Event()
        self._writer = ThreadPoolExecutor(1, "hunch-log")
        self._shadower = ThreadPoolExecutor(_SHADOW_THREADS, "hunch-shadow")
        # `atexit` would be too late: thread pools have stopped by then, and with them the look-up of host
        # names. It is also skipped in a child of `multiprocessing`.
        with suppress(RuntimeError):
            threading._register_atexit(_finish)  # type: ignore[attr-defined]

    def add(self, whole: Pipeline, asked: Pipeline, shadow: Any, row: dict[str, str]) -> None:
        if (size := _size(row)) > LONGEST_ROW + _ROW_OVERHEAD:
            return self.warn(f"A row of over {LONGEST_ROW:,} characters was not logged.")
        key = (asked, id(shadow) if isinstance(shadow, dict | list) else repr(shadow))
        with self._changed:
            if fits := self._waiting + size <= _MOST_WAITING:
                if not self._groups:
                    try:
                        self._writer.submit(self._write)
                    except RuntimeError as error:  # Python is exiting, or can start no thread.
                        return self.warn(f"A row was not logged: {error}.")
                    self._writes += 1
                group = self._groups.get(key) or self._groups.setdefault(key, _Group(whole, asked, shadow))
                group.seen.setdefault(tuple(row.items()), []).append(time.time())
                self._waiting += size
        return None if fits else self.warn("Rows come faster than they can be logged, so some are left out.")

    def flush(self, timeout: float | None) -> bool:
        with self._changed:
            self._hurrying += 1
            try:
                self._changed.notify_all()
                return self._changed.wait_for(lambda: self._writes <= 0 and not self._shadows, timeout)
            finally:
                self._hurrying -= 1

    def stop(self) -> None:
        """Shadows start no more requests. Those in flight are paid for, so Python still waits for them."""
        self._stopped.set()

    def warn(self, message: str, kind: str | None = None) -> None:
        """A failure that meets every row must not flood the application's log."""
        now, kind = time.monotonic(), kind or message
        if now >= self._warned.get(kind, now):
            self._warned[kind] = now + _REPEAT_WARNING_SECONDS
            log.warning("%s", message)

    @contextmanager
    def _only_warning(self, what: str) -> Iterator[None]:
        try:
            yield
        except StoppedError:
            pass
        except (Exception, SystemExit) as error:
            # The type alone for an unforeseen error, whose text could quote the row before redaction.
            detail = str(error) if isinstance(error, HunchError) else type(error).__name__
            self.warn(f"{what} Live answers are not affected. {detail}", what + type(error).__name__)

    def _write(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._hurrying, _GATHER_SECONDS)
            groups, self._groups, self._waiting = self._groups, {}, 0
        try:
            for group in groups.values():
                with (
                    self._only_warning(f"Rows of {group.asked.project.name} were not logged."),
                    between_forks,
                ):
                    self._write_group(group)
        finally:
            with self._changed:
                self._writes -= 1
                self._changed.notify_all()

    def _write_group(self, group: _Group) -> None:
        rows = [LoggedRow(dict(row), len(times), times[0], times[-1]) for row, times in group.seen.items()]
        redact_in_place([each.row for each in rows], group.asked.project, group.whole.project)
        names = root_names(group.asked.project)
        if group.shadow is not None:
            with self._only_warning(f"The shadow of {group.asked.project.name} cannot run."):
                shadow = open_shadow(group.shadow, group.whole, self.warn)
                if group.asked is not group.whole and group.asked.project.name in shadow.project.judgments:
                    shadow = only_node(shadow, group.asked.project.name)
                names += (name for name in root_names(shadow.project) if name not in names)
                self._start_shadows(shadow, rows)
        TrafficLog.beside(group.asked.store.path).add(names, rows)

    def _start_shadows(self, shadow: Pipeline, rows: list[LoggedRow]) -> None:
        for each in rows:
            size = _size(each.row)
            with self._changed:
                if self._shadows == _MOST_SHADOWS_WAITING or self._shadow_size + size > _MOST_WAITING:
                    break
                self._shadower.submit(self._ask, shadow, each.row, size)
                self._shadows, self._shadow_size = self._shadows + 1, self._shadow_size + size
        else:
            return
        self.warn(f"The shadow {shadow.project.name} cannot keep up, so it skips some logged rows.")

    def _ask(self, shadow: Pipeline, row: dict[str, str], size: int) -> None:
        """It reads the row as logged, so it is sent nothing that the live spec masks."""
        try:
            with self._only_warning(f"The shadow {shadow.project.name} gave no answer."):
                if not self._stopped.is_set():
                    batch = as_batch(texts_read(row, shadow.project))
                    # A concurrency of their own keeps shadows out of the queue in which live rows wait.
                    decide(
                        shadow, batch, Asking(), cancelled=self._stopped.is_set, concurrency=_SHADOW_THREADS
                    )
        finally:
            with self._changed:
                self._shadows, self._shadow_size = self._shadows - 1, self._shadow_size - size
                self._changed.notify_all()


def _size(row: dict[str, str]) -> int:
    return _ROW_OVERHEAD + sum(map(len, row.values()))


background = PerProcess(Background)


def flush(timeout: float | None = None) -> bool:
    """Wait until the rows given to `judge` are logged and shadowed. False if `timeout` seconds pass first."""
    return background.get().flush(timeout)


def _finish() -> None:
    try:
        flush(_EXIT_SECONDS)
    finally:
        background.get().stop()
