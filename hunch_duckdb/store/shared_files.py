"""The files of a shared store, in a folder or in object storage. Methods raise OSError."""

import os
import re
from functools import cached_property
from pathlib import Path
from typing import Any

from hunch_duckdb.errors import ArgumentError
from hunch_duckdb.files import write_atomically
from hunch_duckdb.store.location import scheme_of

_AZURE_ACCOUNT = "AZURE_STORAGE_ACCOUNT_NAME"


class SharedFiles:
    """Files are named by their path inside the location. Nothing is contacted until one is needed."""

    def __init__(self, location: str) -> None:
        self._scheme = scheme_of(location)
        if self._scheme not in (None, "s3", "gs", "az"):
            raise ArgumentError(
                f"A shared store is a folder, or starts with s3://, gs:// or az://, not {self._scheme}://."
            )
        self.location = location if self._scheme else str(Path(location).expanduser().resolve())

    def __str__(self) -> str:
        """Without the credentials and options that a URL may hold."""
        return re.sub(r"(?<=//).*@|\?.*", "", self.location) if self._scheme else self.location

    @cached_property
    def _opened(self) -> tuple[Any, str]:
        from pyarrow import fs

        if not self._scheme:
            return fs.LocalFileSystem(), Path(self.location).as_posix()
        if self._scheme == "az":
            if not (account := os.environ.get(_AZURE_ACCOUNT)):
                raise OSError(f"{_AZURE_ACCOUNT} is not set")
            return fs.AzureFileSystem(account), self.location.partition("://")[2].rstrip("/")
        try:
            filesystem, root = fs.FileSystem.from_uri(self.location)
        except ValueError:
            # Arrow's message quotes the URL, with any password in it.
            raise OSError("its URL is not valid, or has an unknown option") from None
        return filesystem, root.rstrip("/")

    def sizes(self, folder: str) -> dict[str, int]:
        """The size of each finished Parquet file under a folder."""
        from pyarrow import fs

        filesystem, root = self._open()
        listed = filesystem.get_file_info(fs.FileSelector(f"{root}/{folder}", True, recursive=True))
        # An upload that was interrupted can leave an empty object.
        sizes = {
            each.path.removeprefix(f"{root}/"): each.size for each in listed if each.is_file and each.size
        }
        return {name: sizes[name] for name in sizes if name.endswith(".parquet") and _is_finished(name)}

    def read(self, name: str) -> bytes:
        filesystem, root = self._open()
        with filesystem.open_input_stream(f"{root}/{name}", compression=None) as stream:
            return bytes(stream.read())

    def write(self, name: str, data: bytes) -> None:
        """The file appears whole or not at all."""
        filesystem, root = self._open()
        if not self._scheme:
            return write_atomically(Path(root, name), data)
        with filesystem.open_output_stream(f"{root}/{name}", compression=None) as stream:
            stream.write(data)
        return None

    def remove(self, name: str) -> None:
        filesystem, root = self._open()
        filesystem.delete_file(f"{root}/{name}")

    def _open(self) -> tuple[Any, str]:
        # A drive that is not mounted must not be taken for an empty store.
        if not self._scheme and not Path(self.location).is_dir():
            raise OSError("there is no such folder. If the store is new, create its folder")
        return self._opened


def _is_finished(name: str) -> bool:
    """Writers start an unfinished file's name, or its folder's, with `_` or `.`."""
    return not re.search(r"[/\\][_.]", name)
