"""Writing judged rows as flat tables. A table appears whole or not at all."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from hunch_duckdb.compat import private_duckdb
from hunch_duckdb.datasets.dataset import Dataset, JudgedBatches, judge_datasets
from hunch_duckdb.display import spreadsheet_safe_sql
from hunch_duckdb.errors import ArgumentError, HunchError, SourceError
from hunch_duckdb.pipeline.run import Run
from hunch_duckdb.sources.header import header_of
from hunch_duckdb.sources.location import locate, would_read
from hunch_duckdb.sources.needed import Origin
from hunch_duckdb.spec.loading import spec_files
from hunch_duckdb.spec.models import CsvSettings
from hunch_duckdb.spec.project import BRANCH, AnswerColumn, Project
from hunch_duckdb.spec.quoting import identifier, literal
from hunch_duckdb.spec.yaml_text import parse_yaml
from hunch_duckdb.store.location import make_ignored_folder

_DATABASE = re.compile(r"duckdb\((.+):([^:]+)\)|(.+\.(?:duckdb|ddb|db))(?::(.+))?", re.IGNORECASE)
_DELIMITERS = {".csv": ",", ".tsv": "\t"}
_ANSWER_FIELD = re.compile(r"(.+)_(?:p|pyes|route|by|error)")


@dataclass(frozen=True)
class Output:
    dataset: Dataset
    path: Path
    table: str | None
    """Set when `path` is a DuckDB database."""
    inputs: Sequence[str]
    answers: dict[str, AnswerColumn]

    @property
    def qualified_table(self) -> list[str]:
        """Database, schema and name, once the file is attached."""
        *schema, name = map(identifier, (self.table or "").split(".", 1))
        return ["output", *(schema or ["main"]), name]

    def __str__(self) -> str:
        return f"{self.path}:{self.table}" if self.table else str(self.path)


def default_outputs(datasets: Sequence[Dataset]) -> list[Output]:
    """The key and the answers of each judgment, beside the store: no other row text goes there."""
    make_ignored_folder(folder := datasets[0].pipeline.store.target)
    return [
        Output(dataset, folder / f"{name}.parquet", None, [dataset.key], judgment.own_columns)
        for dataset in datasets
        for name, judgment in dataset.pipeline.project.judgments.items()
    ]


def chosen_output(datasets: Sequence[Dataset], written: str) -> Output:
    """The source's columns and the answers, in a CSV, TSV or Parquet file, or `file.duckdb:table`."""
    if len(datasets) > 1:
        raise HunchError(
            "These judgments read different rows, so they cannot share a table. Choose one with --node."
        )
    [dataset] = datasets
    project = dataset.pipeline.project
    path, table = Path(written).expanduser(), None
    if match := _DATABASE.fullmatch(written):
        path, table = Path(match[1] or match[3]).expanduser(), match[2] or match[4] or project.name
    elif path.suffix.lower() not in (*_DELIMITERS, ".parquet"):
        raise ArgumentError(
            f"Cannot tell the format of {written}. End it in .csv, .tsv, .parquet or .duckdb:TABLE."
        )
    output = Output(dataset, path, table, dataset.source.columns, _side_by_side(project))
    if reason := _reason_to_keep(output):
        raise HunchError(f"{written} {reason}; nothing asked. Choose another output.")
    return output


def _reason_to_keep(output: Output) -> str | None:
    path, pipeline = output.path, output.dataset.pipeline
    if path.is_dir():
        return "is a folder"
    if path.resolve() == pipeline.store.path.resolve():
        return "is the answer store"
    origins = {output.dataset.origin: "the source"}
    for file, spec in _specs_in(pipeline.project.base):
        if (
            file.parent / str(spec.get("reviews") or f"{spec['judgment']}.reviews.csv")
        ).resolve() == path.resolve():
            return f"is the review file of {file.name}"
        if isinstance(source := spec.get("source"), str):
            origins.setdefault(Origin(source, file.parent), f"the source of {file.name}")
    for origin, whose in origins.items():
        if _is_read_by(origin, output):
            return f"is {whose}, and would be overwritten"
        if would_read(*origin, path):
            return f"would be read as a part of {whose} next time"
    columns = _present_columns(output)
    if columns is None:
        return None
    if not _ends_in_answers(columns):
        return "would be overwritten, and is not as `hunch run` leaves it (to replace it, delete it first)"
    # The source may be a view over this table, which only a shared answer column gives away.
    if columns[-1] in output.inputs and any(
        path.samefile(each.path) for each in locate(*output.dataset.origin)
    ):
        return "may be read by the source, and would be overwritten"
    return None


def _specs_in(folder: Path) -> Iterator[tuple[Path, dict[str, object]]]:
    """Every spec as written, since one that is not being run, or has mistakes, still owns its files."""
    for file in spec_files(folder):
        with suppress(HunchError, OSError):
            spec = parse_yaml(file.read_bytes(), file.name, file).data
            if isinstance(spec, dict) and "judgment" in spec:
                yield file, spec


def _is_read_by(origin: Origin, output: Output) -> bool:
    def table(name: str | None) -> str:
        return (
            (name or "")
            .replace('"', "")
            .casefold()
            .removeprefix(f"{output.path.stem.casefold()}.")
            .removeprefix("main.")
        )

    with suppress(SourceError, OSError):
        return any(
            output.path.samefile(each.path)
            and (each.kind != "duckdb" or table(each.member) == table(output.table))
            for each in locate(*origin)
        )
    return False


def _present_columns(output: Output) -> list[str] | None:
    """The columns of what would be replaced, or None if that is nothing."""
    if not output.path.exists() or not output.path.stat().st_size:
        return None
    if output.table:
        with _translating_errors([output]), _attached(output.path) as connection:
            try:
                return connection.sql(f"from {'.'.join(output.qualified_table)}").columns
            except duckdb.CatalogException:
                return None
    with suppress(SourceError, pa.ArrowException, OSError):
        if output.path.suffix.lower() == ".parquet":
            return list(pq.read_schema(output.path).names)
        return header_of(str(output.path), Path.cwd(), csv=CsvSettings(skip=0), wanted=[]) or []
    return []


def _ends_in_answers(columns: Sequence[str]) -> bool:
    """How `run` knows its own work, whatever the spec was then: a CSV file has no place for a signature."""
    names = [name for name in columns if not name.endswith(BRANCH)]
    field = _ANSWER_FIELD.fullmatch(names[-1]) if names else None
    return field is not None and {field[1], f"{field[1]}_p"} <= set(names)


def _side_by_side(project: Project) -> dict[str, AnswerColumn]:
    """Where judgments share a column's name, the last or a union keeps it and the others get a prefix."""
    judgments = project.judgments.values()
    makers = Counter(name for each in judgments for name in each.own_columns)
    mergers = Counter(name for each in judgments if each.spec.union for name in each.own_columns)
    columns = {}
    for judgment in judgments:
        for name, column in judgment.own_columns.items():
            leads = (
                (judgment.spec.union and mergers[name] == 1) if project.nested else judgment is project.last
            )
            columns[name if makers[name] == 1 or leads else f"{judgment.name}__{name}"] = column
    return columns


def write_outputs(outputs: Sequence[Output], run: Run) -> int:
    """Judge the outputs' feeds, write them, and count the rows. Each output is checked before any asking."""
    if run.on_error == "null":
        outputs = [replace(output, answers=_with_errors(output.answers)) for output in outputs]
    with _translating_errors(outputs), ExitStack() as stack:
        drafts = [stack.enter_context(_draft_for(output)) for output in outputs]

        def write_drafts(results: JudgedBatches) -> int:
            rows, writers = 0, {}
            with ExitStack() as open_files:
                for dataset, judged in results:
                    rows += judged.size
                    for output, draft in zip(outputs, drafts, strict=True):
                        if output.dataset is dataset:
                            columns = {name: judged.inputs[name] for name in output.inputs}
                            table = pa.table(
                                columns | {name: judged.column(c) for name, c in output.answers.items()}
                            )
                            if draft not in writers:
                                writers[draft] = open_files.enter_context(
                                    pq.ParquetWriter(draft, table.schema)
                                )
                            writers[draft].write_table(table)
            return rows

        rows = judge_datasets(list(dict.fromkeys(output.dataset for output in outputs)), run, write_drafts)
        for output, draft in zip(outputs, drafts, strict=True):
            _publish(output, draft)
    return rows


def _with_errors(answers: dict[str, AnswerColumn]) -> dict[str, AnswerColumn]:
    labels = ((name, column) for name, column in answers.items() if column.field == "label")
    return answers | {f"{name}_error": replace(column, field="error") for name, column in labels}


@contextmanager
def _translating_errors(outputs: Sequence[Output]) -> Iterator[None]:
    try:
        yield
    except (OSError, duckdb.Error) as error:
        raise HunchError(
            f"Cannot write {', '.join(map(str, outputs))}: {str(error).splitlines()[0]}. "
            "It is unchanged, and any answers are saved. Fix that and run again."
        ) from error


@contextmanager
def _draft_for(output: Output) -> Iterator[Path]:
    inputs = {name.casefold(): name for name in output.inputs}
    for name in output.answers:
        if name.casefold() in inputs:
            raise HunchError(
                f"The source's column {inputs[name.casefold()]!r} and the answer column {name!r} "
                "cannot both be written; nothing asked. Rename the question or the column."
            )
    output.path.parent.mkdir(parents=True, exist_ok=True)
    if output.table and output.path.exists():
        with _attached(output.path):
            pass
    # Beside the output, because a rename is atomic only within one file system.
    with TemporaryDirectory(prefix=".hunch-draft-", dir=output.path.parent) as folder:
        yield Path(folder, "rows.parquet")


@contextmanager
def _attached(path: Path) -> Iterator[duckdb.DuckDBPyConnection]:
    with private_duckdb() as connection:
        connection.execute(f"attach {literal(path.resolve())} as output (type duckdb)").fetchall()
        yield connection


def _publish(output: Output, draft: Path) -> None:
    finished, suffix = draft, output.path.suffix.lower()
    if output.table or suffix != ".parquet":
        with (
            _attached(output.path) if output.table else private_duckdb() as connection,
            pq.ParquetFile(draft) as file,
        ):
            schema = file.schema_arrow
            connection.register(
                "judged", pa.RecordBatchReader.from_batches(schema, file.iter_batches(16_384))
            )
            if output.table:
                connection.execute(f"""
                    create schema if not exists {".".join(output.qualified_table[:2])};
                    create or replace table {".".join(output.qualified_table)} as from judged
                """).fetchall()
                return
            finished = draft.with_suffix(suffix)
            _write_text(connection, schema, finished)
    finished.replace(output.path)


def _write_text(connection: duckdb.DuckDBPyConnection, schema: pa.Schema, path: Path) -> None:
    safe = spreadsheet_safe_sql("name")
    headers = connection.execute(f"select {safe} from unnest(?) as names(name)", [schema.names]).fetchall()
    cells = [
        f"nullif({spreadsheet_safe_sql(identifier(each.name))}, '')"
        if each.type == pa.string()
        else identifier(each.name)
        for each in schema
    ]
    selected = ", ".join(
        f"{cell} as {identifier(header)}" for cell, (header,) in zip(cells, headers, strict=True)
    )
    options = f"format csv, header, delimiter {literal(_DELIMITERS[path.suffix])}"
    connection.execute(
        f"copy (select {selected} from judged) to {literal(path.resolve())} ({options})"
    ).fetchall()
