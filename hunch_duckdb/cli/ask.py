import os
import re
import shlex
from pathlib import Path
from typing import Any

import click
import pyarrow as pa
import pyarrow.compute as pc
import yaml

from hunch_duckdb.cli import options
from hunch_duckdb.cli.session import command_run, open_pipeline
from hunch_duckdb.cli.terminal import say, say_table
from hunch_duckdb.datasets.dataset import JudgedBatches, judge_datasets, open_datasets
from hunch_duckdb.display import one_line
from hunch_duckdb.errors import HunchError, SourceError
from hunch_duckdb.pipeline.checks import load_project
from hunch_duckdb.sources.reader import Source, open_source
from hunch_duckdb.spec.models import DEFAULT_MODEL, CsvSettings
from hunch_duckdb.spec.yaml_text import spec_yaml

_ACT = 0.8
_LEAST_CERTAIN = 5


@click.command("ask")
@click.argument("question")
@click.argument("rows", type=click.Path(exists=True, path_type=Path))
@click.option("--options", "choices", metavar="A,B,C", help="Choose one of these, instead of yes or no.")
@click.option("--state", metavar="A,B", help="The columns that the model sees. By default, those with prose.")
@click.option("--name", help="The spec's name. By default, made from the question.")
@click.option("--csv", metavar="YAML", help="The spec's `csv` settings, such as '{encoding: cp1252}'.")
@options.model
@options.sample
@options.max_cost
def command(
    question: str,
    rows: Path,
    choices: str | None,
    state: str | None,
    name: str | None,
    csv: str | None,
    model: str | None,
    sample: int | None,
    max_cost: float | None,
) -> None:
    """Ask QUESTION of each row of a file, and show the split and the least certain rows.

    It writes a spec in this folder, and runs it on the free local model unless --model is given.

    \b
    Examples:
      hunch ask "Is the customer asking for a refund?" messages.csv
      hunch ask "Which team?" messages.csv --options billing,delivery,account
    """
    name = name or _name_for(question, choices)
    columns = _listed(state)
    settings = _csv_settings(csv)
    source = _open(rows, settings, columns)
    asked: dict[str, Any] = {"type": "choice" if choices else "noul", "instructions": question}
    asked |= {"criteria": dict.fromkeys(_listed(choices))} if choices else {}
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
    text = spec_yaml({**spec, "questions": {label: asked | {"act": _ACT}}})
    path = _save(text, name, new_model=model is not None)
    pipeline = open_pipeline(path, max_cost=max_cost)
    say(f"Wrote {path}. {pipeline.project.last.spec.model} reads: {', '.join(pipeline.project.columns)}")
    with command_run(pipeline) as run:
        table = judge_datasets(open_datasets(pipeline, sample=sample), run, _collect)
    _show(table)
    quoted = shlex.quote(str(path))
    say(f"\n{run.tally}.\nNext: hunch run {quoted} --output answers.csv")
    say(f"To find out how often it is right: hunch review {quoted}")


def _csv_settings(written: str | None) -> CsvSettings:
    try:
        return CsvSettings.model_validate(yaml.safe_load(written or "{}"))
    except (yaml.YAMLError, ValueError) as error:
        advice = "give any of encoding, delimiter and skip, as in '{encoding: cp1252, skip: 1}'."
        raise click.BadParameter(advice, param_hint="--csv") from error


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


def _listed(written: str | None) -> list[str]:
    return [each.strip() for each in (written or "").split(",") if each.strip()]


def _name_for(question: str, choices: str | None) -> str:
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


def _collect(results: JudgedBatches) -> pa.Table:
    tables = []
    for dataset, judged in results:
        judgment = dataset.pipeline.project.last
        [answers] = judged.answers().flatten()
        text = pc.binary_join_element_wise(*judged.states(judgment).flatten(), " | ")
        table = pa.Table.from_struct_array(answers).append_column("key", judged.inputs[dataset.key])
        tables.append(table.append_column("text", pc.utf8_slice_codeunits(text, 0, 200)).filter(judged.live))
    return pa.concat_tables(tables)


def _show(table: pa.Table) -> None:
    sure = table.append_column("sure", pc.equal(table["route"], "act"))
    split = (
        sure.group_by("label")
        .aggregate([("p", "count"), ("sure", "sum")])
        .sort_by([("p_count", "descending")])
    )
    say()
    say_table(
        ["answer", "rows", "share", f"p ≥ {_ACT}"],
        (
            [
                one_line(row["label"], 40),
                f"{row['p_count']:,}",
                f"{row['p_count'] / len(table):.0%}",
                f"{row['sure_sum']:,}",
            ]
            for row in split.to_pylist()
        ),
    )
    say("\nLeast certain:")
    least = table.take(pc.sort_indices(table["p"])[:_LEAST_CERTAIN]).to_pylist()
    say_table(
        ["row", "answer", "p", "text"],
        (
            [one_line(r["key"], 10), one_line(r["label"], 14), f"{r['p']:.2f}", one_line(r["text"], 44)]
            for r in least
        ),
        text_columns=4,
    )
