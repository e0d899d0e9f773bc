"""Makes `fork` safe, as web servers need: a child inherits no held lock, and makes its own resources.

Use `ForkSafeLock` in place of `threading.Lock`, `PerProcess` for whatever has threads or open files, and
`with between_forks:` around other work that takes locks, as imports and native libraries do.
"""

import ctypes
import os
import threading
from collections.abc import Callable
from typing import Generic, TypeVar
from weakref import WeakSet

# These take their own locks before a fork. Hooks run newest first, so importing them here puts ours first.
import concurrent.futures.thread  # noqa: F401  # isort: skip
import logging  # noqa: F401  # isort: skip

T = TypeVar("T")

_LONGEST_DELAY = 60.0
"""A fork goes ahead after this many seconds, so that one stuck thread cannot stop a whole server."""


class _BetweenForks:
    """A fork waits until no other thread is inside, and none enters meanwhile. Entering again is allowed."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._depths: dict[int, int] = {}
        self._forking: set[int] = set()

    def __enter__(self) -> None:
        me = threading.get_ident()
        with self._changed:
            while self._forking and me not in self._forking and me not in self._depths:
                self._changed.wait()
            self._depths[me] = self._depths.get(me, 0) + 1

    def __exit__(self, *_: object) -> None:
        me = threading.get_ident()
        with self._changed:
            if depth := self._depths.pop(me) - 1:
                self._depths[me] = depth
            elif self._forking:
                self._changed.notify_all()

    def pause(self) -> None:
        """Let a waiting fork happen. Call it, holding no lock, while waiting for a server or a thread."""
        me = threading.get_ident()
        with self._changed:
            if self._forking and (depth := self._depths.pop(me, 0)):
                try:
                    self._changed.notify_all()
                    self._changed.wait_for(lambda: not self._forking)
                finally:
                    self._depths[me] = depth

    def before(self) -> None:
        with self._changed:
            self._forking.add(threading.get_ident())
            self._changed.wait_for(lambda: self._depths.keys() <= self._forking, _LONGEST_DELAY)

    def after_in_parent(self) -> None:
        with self._changed:
            self._forking.discard(threading.get_ident())
            self._changed.notify_all()

    def after_in_child(self) -> None:
        me = threading.get_ident()
        self._changed, self._forking = threading.Condition(), set()
        self._depths = {thread: depth for thread, depth in self._depths.items() if thread == me}
        for each in list(_PER_PROCESS):
            each.forget()


between_forks = _BetweenForks()
_PER_PROCESS: "WeakSet[PerProcess[object]]" = WeakSet()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=between_forks.before,
        after_in_parent=between_forks.after_in_parent,
        after_in_child=between_forks.after_in_child,
    )


class ForkSafeLock:
    """A re-entrant lock for `with`. A fork waits for its release, so a child gets what it guards whole."""

    def __init__(self) -> None:
        self._lock = threading.RLock()

    def __enter__(self) -> None:
        between_forks.__enter__()
        try:
            self._lock.acquire()
        except BaseException:
            between_forks.__exit__()
            raise

    def __exit__(self, *_: object) -> None:
        self._lock.release()
        between_forks.__exit__()


class PerProcess(Generic[T]):
    """A value made on first use in each process."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        self._made: list[T] = []
        self._lock = ForkSafeLock()

    def get(self) -> T:
        if not self._made:
            with self._lock:
                if not self._made:
                    self._made.append(self._make())
                    _PER_PROCESS.add(self)  # type: ignore[arg-type]
        return self._made[0]

    def forget(self) -> None:
        # The old value is leaked, since finalizing it would free the parent's locks or wait for its threads.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._made))
        self._made = []
