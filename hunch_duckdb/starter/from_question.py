"""The spec that `hunch ask` writes for one question about a file."""

import os
import re
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from hunch_duckdb.errors import HunchError, SourceError
from hunch_duckdb.pipeline.checks import load_project
from hunch_duckdb.sources.reader import Source, open_source
from hunch_duckdb.spec.models import DEFAULT_MODEL, CsvSettings
from hunch_duckdb.spec.yaml_text import spec_yaml

ACT = 0.8


def write_spec(
    question: str,
    rows: Path,
    choices: list[str],
    columns: list[str],
    *,
    name: str | None,
    csv: CsvSettings | None,
    model: str | None,
) -> Path:
    """Without `choices` the question is yes/no. Without `columns` the model sees those that hold prose."""
    name, settings = name or _name_for(question, choices), csv or CsvSettings()
    source = _open(rows, settings, columns)
    asked: dict[str, Any] = {"type": "choice" if choices else "noul", "instructions": question}
    asked |= {"criteria": dict.fromkeys(choices)} if choices else {}
    spec: dict[str, Any] = {
        "judgment": name,
        "model": model or DEFAULT_MODEL,
        "source": Path(os.path.relpath(rows)).as_posix(),
    }
    spec |= {"csv": settings.model_dump(exclude_none=True)} if csv else {}
    spec |= {"key": key} if (key := _key_column(source)) else {}
    label = next(
        each for each in ("answer", "decision", name) if each not in map(str.casefold, source.columns)
    )
    spec |= {"state": columns or _prose_columns(source), "redact": ["secrets"]}
    text = spec_yaml({**spec, "questions": {label: asked | {"act": ACT}}})
    return _save(text, name, new_model=model is not None)


def _open(rows: Path, settings: CsvSettings, columns: list[str]) -> Source:
    try:
        source = open_source(str(rows), Path.cwd(), csv=settings, key=None, wanted=columns)
    except SourceError as error:
        if "`csv: " not in str(error):
            raise
        raise SourceError(f"{error} Here, give what follows `csv:` to --csv.") from error
    if not source.num_rows:
        raise SourceError(f"{rows} has no rows to ask about.")
    # With no spec to name the columns, a title cannot always be told from a header.
    if not columns and settings.skip is None and (numbers := list(filter(str.isdigit, source.columns))):
        raise SourceError(
            f"{rows} seems to have a column named {numbers[0]}, so its header may be lower down; nothing "
            "asked. Give the lines above it, as in --csv '{skip: 1}', or name the text with --state."
        )
    return source


def _name_for(question: str, choices: list[str]) -> str:
    words = [word for word in re.findall(r"[^\W\d_]+", question.casefold()) if len(word) > 3]
    return "_".join(["which" if choices else "is", *(word for word in words if word != "which")][:5])


def _key_column(source: Source) -> str | None:
    for name in source.columns:
        if re.fullmatch(r"(.*[ _])?id", name, re.IGNORECASE):
            values = pa.chunked_array([batch[name] for batch in source.batches()])
            if pc.count_distinct(values).as_py() == len(values):
                return name
    return None


def _prose_columns(source: Source) -> list[str]:
    """Ids, dates and labels would only distract the model, or give the answer away."""
    batch = next(source.batches())
    names = [name for name in source.columns if not name.casefold().startswith("gold")] or source.columns
    words = {name: pc.mean(pc.count_substring_regex(batch[name], r"\pL+\s|\p{Lo}")).as_py() for name in names}
    longest = max(names, key=lambda name: (words[name], pc.sum(pc.utf8_length(batch[name])).as_py()))
    return [name for name in names if words[name] >= 2 or name == longest]


def _save(text: str, name: str, *, new_model: bool) -> Path:
    path = Path(f"{name}.yml")
    load_project(path, texts={path: text.encode()})
    try:
        if path.exists() and not _may_replace(path.read_bytes(), text.encode(), new_model=new_model):
            raise HunchError(f"{path} holds another spec, and was left as it is. Choose another --name.")
        path.write_bytes(text.encode())
    except OSError as error:
        raise HunchError(
            f"Cannot write {path}: {error.strerror}. Run this in a folder of your own."
        ) from error
    return path


def _may_replace(old: bytes, new: bytes, *, new_model: bool) -> bool:
    # Only --model may change the model: reusing a paid one, or dropping it, would be a surprise.
    if new_model:
        old, new = (re.sub(rb"(?m)^model: .*", b"", spec) for spec in (old, new))
    # The same spec without `redact` gains it.
    return old in (new, re.sub(rb"(?m)^redact:.*\n(?: *- .*\n)*", b"", new))
