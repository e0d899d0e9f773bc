"""Holds what does not fit in memory, and loads it when it is needed."""

import weakref
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from tempfile import TemporaryFile
from threading import Lock
from typing import IO, Any, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from hunch_duckdb.errors import SourceError

T = TypeVar("T")


class SpillFile:
    """A private temporary file that has no name, and so cannot outlive the process."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._size = 0

    def cells(self, cells: pa.Array) -> Callable[[], pa.Array]:
        batch = pa.record_batch({"cells": cells})
        read, schema = self._write(batch.serialize()), batch.schema
        return lambda: pa.ipc.read_record_batch(pa.py_buffer(read()), schema)[0]

    def numbers(self, numbers: NDArray[Any]) -> Callable[[], NDArray[Any]]:
        read, kind, shape = self._write(numbers.tobytes()), numbers.dtype, numbers.shape
        return lambda: np.frombuffer(read(), kind).reshape(shape)

    @cached_property
    def _file(self) -> IO[bytes]:
        file = TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file

    def _write(self, data: bytes | pa.Buffer) -> Callable[[], bytes]:
        try:
            with self._lock:
                offset, size = self._file.seek(self._size), self._file.write(data)
                self._file.flush()
                self._size += size
        except OSError as error:
            raise SourceError(
                f"The rows do not fit in the temporary folder ({error}). Free some space, or set TMPDIR."
            ) from error

        def read() -> bytes:
            with self._lock:
                self._file.seek(offset)
                return self._file.read(size)

        return read


class LazyMapping(Mapping[str, T]):
    """Each value is loaded when it is first read."""

    def __init__(self, loaders: Mapping[str, Callable[[], T]]) -> None:
        self._loaders = loaders
        self._loaded: dict[str, T] = {}

    def __getitem__(self, name: str) -> T:
        if name not in self._loaded:
            self._loaded[name] = self._loaders[name]()
        return self._loaded[name]

    def __contains__(self, name: object) -> bool:
        return name in self._loaders

    def __iter__(self) -> Iterator[str]:
        return iter(self._loaders)

    def __len__(self) -> int:
        return len(self._loaders)
