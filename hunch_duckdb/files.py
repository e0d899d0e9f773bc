"""Small file operations and hashes that several packages need."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hunch_duckdb.errors import HunchError


def file_stamp(path: Path) -> str:
    """Changes when the file is written, replaced or deleted. It costs one `stat`."""
    try:
        stat = path.stat()
    except OSError:
        return ""
    return f"{stat.st_ino}-{stat.st_size}-{stat.st_mtime_ns}-{stat.st_ctime_ns}"


def is_writable(folder: Path) -> bool:
    """Whether files can be made in a folder, which need not exist yet."""
    nearest = next(each for each in (folder, *folder.absolute().parents) if each.exists())
    return nearest.is_dir() and os.access(nearest, os.W_OK)


def write_atomically(path: Path, data: bytes) -> None:
    with drafting(path) as draft:
        draft.write_bytes(data)


@contextmanager
def drafting(path: Path) -> Iterator[Path]:
    """A file to write, which becomes `path` whole or not at all, and keeps its permissions and symlinks."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}.draft")
    try:
        yield draft
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def digest(value: object, length: int = 16) -> str:
    """The first hex digits of the SHA-256 of a value's JSON. Files hold these, so it must never change."""
    return hashlib.sha256(json.dumps(value, default=str).encode()).hexdigest()[:length]


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn a failure to write `path` into an error for the user."""
    try:
        yield
    except OSError as error:
        raise HunchError(f"Cannot write {path}: {error.strerror}. Any answers are saved.") from error


def refuse_to_overwrite(path: Path, mark: str) -> None:
    """Refuse a file that hunch did not write. Those that it writes have `mark` near their start."""
    with writing(path):
        if not path.exists():
            return
        with path.open("rb") as file:
            start = file.read(4096)
    if start and mark.encode() not in start:
        raise HunchError(f"{path} exists, and hunch did not write it. Choose another name, or remove it.")


def write_text(path: Path, text: str) -> None:
    with writing(path):
        write_atomically(path, text.encode())
