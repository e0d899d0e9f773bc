"""Chooses what `hunch run` writes, checks that nobody's work is replaced, and judges the rows."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from hunch_duckdb.datasets.dataset import Dataset, JudgedBatches, judge_datasets
from hunch_duckdb.datasets.history import History
from hunch_duckdb.errors import HunchError
from hunch_duckdb.pipeline.run import Run
from hunch_duckdb.sources.location import locate, would_read
from hunch_duckdb.sources.needed import Origin
from hunch_duckdb.sources.output import Destination, parse_destination
from hunch_duckdb.spec.flat_columns import side_by_side, with_field
from hunch_duckdb.spec.loading import unchecked_specs
from hunch_duckdb.spec.project import AnswerColumn
from hunch_duckdb.store.location import make_ignored_folder


@dataclass(frozen=True)
class Output:
    dataset: Dataset
    destination: Destination
    inputs: Sequence[str]
    answers: dict[str, AnswerColumn]
    record: Path | None = None
    """A file that says which columns `run` wrote here, since a CSV file has no place for that."""

    def __str__(self) -> str:
        return str(self.destination)


def default_outputs(datasets: Sequence[Dataset]) -> list[Output]:
    """The key and the answers of each judgment, beside the store: no other row text goes there."""
    make_ignored_folder(folder := datasets[0].pipeline.store.target)
    return [
        Output(
            dataset,
            Destination(folder / f"{name}.parquet"),
            [dataset.key],
            _marked(dataset, judgment.own_columns),
        )
        for dataset in datasets
        for name, judgment in dataset.pipeline.project.judgments.items()
    ]


def chosen_output(datasets: Sequence[Dataset], written: str) -> Output:
    """The source's columns and the answers, in a CSV, TSV or Parquet file, or `file.duckdb:table`."""
    if len(datasets) > 1:
        raise HunchError(
            "These judgments read different rows, so they cannot share a table. Choose one as the `node`."
        )
    [dataset] = datasets
    project, store = dataset.pipeline.project, dataset.pipeline.store
    destination = parse_destination(written, project.name)
    place = repr((str(destination.path.resolve()), destination.bare_table))
    record = store.target / "outputs" / hashlib.sha256(place.encode()).hexdigest()[:32]
    answers = _marked(dataset, side_by_side(project))
    output = Output(dataset, destination, dataset.source.columns, answers, record)
    with _translating_errors([output]):
        if reason := _reason_to_keep_path(output) or _reason_to_keep_content(output, record):
            raise HunchError(f"{written} {reason}; nothing asked. Choose another output.")
    return output


def _marked(dataset: Dataset, answers: dict[str, AnswerColumn]) -> dict[str, AnswerColumn]:
    judgments = dataset.pipeline.project.judgments
    return with_field(answers, "stale", [name for name in judgments if judgments[name].may_be_stale])


def _reason_to_keep_path(output: Output) -> str | None:
    path, pipeline = output.destination.path.resolve(), output.dataset.pipeline
    if path.is_dir():
        return "is a folder"
    if path == pipeline.store.path.resolve():
        return "is the answer store"
    origins = {output.dataset.origin: "the source"}
    for file, spec, reviews in unchecked_specs(pipeline.project.base):
        if reviews == path:
            return f"is the review file of {file.name}"
        if isinstance(source := spec.get("source"), str):
            origins.setdefault(Origin(source, file.parent), f"the source of {file.name}")
    for origin, whose in origins.items():
        if output.destination.is_read_by(origin):
            return f"is {whose}, and would be overwritten"
        if would_read(*origin, path):
            return f"would be read as a part of {whose} next time"
    return None


def _reason_to_keep_content(output: Output, record: Path) -> str | None:
    if (present := output.destination.present_columns()) is None:
        return None
    recorded = None
    with suppress(OSError, ValueError):
        recorded = json.loads(record.read_bytes())
    # An output of 0.1.0 or of another checkout has no record. It is ours if this run writes all its columns.
    errors = (f"{name}_error" for name, each in output.answers.items() if each.field == "label")
    columns, ours = _comparable(present), _comparable([*output.inputs, *output.answers, *errors])
    has_answers = any(name in columns for name, each in output.answers.items() if each.field == "p")
    if columns != recorded and not (has_answers and set(columns) <= set(ours)):
        return "would be overwritten, and is not as `hunch run` leaves it (to replace it, delete it first)"
    # The source may be a view over this table, which only a shared answer column gives away.
    sources = (each.path for each in locate(*output.dataset.origin))
    if present[-1] in output.inputs and any(map(output.destination.path.samefile, sources)):
        return "may be read by the source, and would be overwritten"
    return None


def _comparable(columns: Sequence[str]) -> list[str]:
    """A CSV header has an apostrophe before a name that looks like a formula."""
    return [name.lstrip("'") for name in columns]


def write_outputs(outputs: Sequence[Output], run: Run, history: History) -> int:
    """Judge the rows, write them, and count them. Each output is checked before anything is asked."""
    if run.on_error == "null":
        outputs = [replace(output, answers=with_field(output.answers, "error")) for output in outputs]
    for output in outputs:
        _refuse_shared_names(output)
    with _translating_errors(outputs), ExitStack() as stack:
        drafts = {stack.enter_context(output.destination.draft()): output for output in outputs}
        datasets = list(dict.fromkeys(output.dataset for output in outputs))
        run = replace(run, earlier=history.find)
        rows = judge_datasets(datasets, run, lambda batches: _write_drafts(drafts, history.noting(batches)))
        history.save()
        for draft, output in drafts.items():
            output.destination.publish(draft)
            if output.record:
                with suppress(OSError):  # The store's folder may be read-only.
                    make_ignored_folder(output.dataset.pipeline.store.target)
                    output.record.parent.mkdir(exist_ok=True)
                    columns = _comparable([*output.inputs, *output.answers])
                    output.record.write_text(json.dumps(columns))
    return rows


def _write_drafts(drafts: dict[Path, Output], batches: JudgedBatches) -> int:
    rows, writers = 0, {}
    # One batch is written while the next is judged.
    with ExitStack() as open_files, ThreadPoolExecutor(1) as thread:
        writing: Future[None] = thread.submit(lambda: None)
        for dataset, judged in batches:
            rows += judged.size
            for draft, output in drafts.items():
                if output.dataset is dataset:
                    columns = {name: judged.inputs[name] for name in output.inputs}
                    table = pa.table(columns | {name: judged.column(c) for name, c in output.answers.items()})
                    if draft not in writers:
                        writers[draft] = open_files.enter_context(pq.ParquetWriter(draft, table.schema))
                    writing.result()
                    writing = thread.submit(writers[draft].write_table, table)
        writing.result()
    return rows


def answer_table(dataset: Dataset, run: Run, history: History) -> pa.Table:
    """What a chosen output would hold, in memory."""
    run = replace(run, earlier=history.find)
    answers = _marked(dataset, side_by_side(dataset.pipeline.project))
    answers = with_field(answers, "error") if run.on_error == "null" else answers
    _refuse_shared_names(Output(dataset, Destination(Path()), dataset.source.columns, answers))
    return pa.concat_tables(
        pa.table(
            {name: judged.inputs[name] for name in dataset.source.columns}
            | {name: judged.column(column) for name, column in answers.items()}
        )
        for judged in (dataset.pipeline.judge(batch, run) for batch in dataset.batches())
    )


@contextmanager
def _translating_errors(outputs: Sequence[Output]) -> Iterator[None]:
    try:
        yield
    except (OSError, duckdb.Error) as error:
        raise HunchError(
            f"Cannot write {', '.join(map(str, outputs))}: {str(error).splitlines()[0]}. "
            "It is unchanged, and any answers are saved. Fix that and run again."
        ) from error


def _refuse_shared_names(output: Output) -> None:
    inputs = {name.casefold(): name for name in output.inputs}
    for name in output.answers:
        if name.casefold() in inputs:
            raise HunchError(
                f"The source's column {inputs[name.casefold()]!r} and the answer column {name!r} "
                "cannot both be written; nothing asked. Rename the question or the column."
            )
