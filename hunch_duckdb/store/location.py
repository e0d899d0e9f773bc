"""Where a spec's store is."""

import os
import re
from pathlib import Path

from hunch_duckdb.errors import ArgumentError

FOLDER = ".hunch"
_DEFAULT = Path(FOLDER, "store.duckdb")


def find_store(base: Path, store: str | os.PathLike[str] | None = None) -> Path:
    """The given path, HUNCH_STORE, the nearest store at or above `base`, or one at the repository root."""
    if chosen := store or os.environ.get("HUNCH_STORE"):
        return local_path(chosen)
    folders = [base, *base.parents]
    existing = (folder for folder in folders if os.path.lexists(folder / _DEFAULT))
    repository = (folder for folder in folders if (folder / ".git").exists())
    return (next(existing, None) or next(repository, base)) / _DEFAULT


def store_from_here(store: Path | None) -> Path:
    """For a command that is given no spec: the store of the specs in `hunch/`, or else the nearest."""
    of_the_specs = find_store(Path.cwd() / "hunch", store)
    return of_the_specs if of_the_specs.exists() else find_store(Path.cwd(), store)


def scheme_of(given: str | os.PathLike[str]) -> str | None:
    """The `s3` of `s3://bucket`, and None for a path."""
    # One slash is enough, because `Path` drops the second. One letter is a Windows drive.
    url = re.match(r"([a-z][a-z0-9+.-]+):[/\\]", os.fspath(given), re.IGNORECASE)
    return url[1] if url else None


def relative_to(base: Path, given: str | None) -> str | None:
    """A setting's path, whatever the working folder is. A URL stays as it is."""
    return given if not given or scheme_of(given) else str(base / Path(given).expanduser())


def local_path(given: str | os.PathLike[str]) -> Path:
    """The real path of a store or an export. A URL would otherwise become a folder named `s3:`."""
    if scheme := scheme_of(given):
        raise ArgumentError(
            f"A store and its exports must be local, and {scheme}:// begins a URL; nothing was done. "
            "Give a local path, "
            "and name the URL as the shared store, with HUNCH_SHARED_STORE or `shared_store`."
        )
    return Path(given).expanduser().resolve()


def make_ignored_folder(folder: Path) -> None:
    """Create a folder that is ours alone, and keep it and any `.hunch` around it out of git."""
    folder.mkdir(parents=True, exist_ok=True)
    for ours in (folder, *([folder.parent] if folder.parent.name == FOLDER else [])):
        if not (ours / ".gitignore").exists():
            (ours / ".gitignore").write_text("*\n")
