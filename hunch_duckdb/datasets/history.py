"""What earlier runs asked and answered, which `on_change` compares today's spec with.

Each judgment has a small JSON file that identifies its last run's spec. Under `new_rows_only` it also has a
Parquet file of each row's decisions. They are kept as they were made, with the calibration and `act` of their
day, and never enter the store, so nothing that measures or trains can take them for today's answers.
"""

import json
import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from filelock import FileLock
from numpy.typing import NDArray

from hunch_duckdb.datasets.dataset import Dataset, JudgedBatches
from hunch_duckdb.errors import HunchError, StoreError
from hunch_duckdb.files import digest, write_atomically, writing
from hunch_duckdb.pipeline.batch import JudgedBatch
from hunch_duckdb.pipeline.calibration import odds_of
from hunch_duckdb.pipeline.decisions import Decisions, Mask, undecided
from hunch_duckdb.pipeline.keys import question_key, state_keys
from hunch_duckdb.pipeline.state import States
from hunch_duckdb.spec.project import ROW_NUMBER, Judgment, Project
from hunch_duckdb.spec.questions import Question
from hunch_duckdb.store.location import make_ignored_folder

Ids = NDArray[np.int64]

_TEXT = pa.dictionary(pa.int32(), pa.string())
_SCHEMA = pa.schema(
    {
        "id": pa.int64(),  # A hash of the question's name, the row's key and its state.
        "wording": pa.int64(),
        "shape": pa.int64(),
        "label": _TEXT,
        "p": pa.float64(),
        "value": pa.float64(),
        "route": pa.int32(),
        "engine": _TEXT,
        "odds": pa.list_(pa.float64()),  # In alphabetical order of label, and only where a chain reads them.
    }
)
_REPEATING = ["wording", "shape", "label", "route", "engine"]

log = logging.getLogger("hunch")


class History:
    """The earlier runs of some datasets' judgments."""

    def __init__(self, datasets: Sequence[Dataset], model: str | None, *, allow_change: bool = False) -> None:
        """`model` is the engine that was chosen in place of the specs' own, if any."""
        self._judgments = {
            name: _JudgmentHistory(dataset, judgment, model)
            for dataset in datasets
            for name, judgment in dataset.pipeline.project.judgments.items()
        }
        self._allow_change = allow_change
        self.stale = 0
        """How many answers were kept from an earlier wording."""

    def refusals(self) -> list[str]:
        """Why a run needs `--allow-change`, if it does."""
        return [reason for each in self._judgments.values() if (reason := each.refusal())]

    def require_allowed(self) -> None:
        if not self._allow_change and (reasons := self.refusals()):
            advice = "To go ahead, pass --allow-change, or allow_change=True in Python."
            raise HunchError(f"{' '.join(reasons)} Nothing was asked. {advice}")

    def find(
        self, judgment: Judgment, judged: JudgedBatch, reached: Mask, blocked: Mask, states: States
    ) -> Mapping[str, Decisions]:
        """This is `Run.earlier`."""
        if judgment.spec.on_change != "new_rows_only":
            return {}
        found = self._judgments[judgment.name].find(judged, reached, blocked, states)
        self.stale += sum(int((~each.unanswered).sum()) for each in found.values())
        return found

    def noting(self, batches: JudgedBatches) -> JudgedBatches:
        """Passes the batches on. A second pass replaces what the first one noted."""
        self.stale = 0
        for each in self._judgments.values():
            each.noted.clear()
        for dataset, judged in batches:
            for name in judged.outcomes:
                self._judgments[name].note(judged)
            yield dataset, judged

    def save(self) -> None:
        for each in self._judgments.values():
            # A spec without `on_change` must still run where the store is read-only.
            with suppress(HunchError) if each.mode == "reask" else nullcontext():
                each.save(self._allow_change)


class _JudgmentHistory:
    def __init__(self, dataset: Dataset, judgment: Judgment, model: str | None) -> None:
        self._dataset, self._judgment, self.mode = dataset, judgment, judgment.spec.on_change
        project, store = dataset.pipeline.project, dataset.pipeline.store.path
        # A copy of the spec, or a trial of another engine, must not become the real spec's history.
        targets = (each.spec.targets.get(project.target_name or "") for each in judgment.lineage)
        engine = model or (project.target_name if any(each and each.model for each in targets) else None)
        place = Path(os.path.relpath(judgment.file or judgment.base, store.parent)).as_posix()
        name = digest([place, judgment.name, engine])
        self._last_run = store.with_name(f"{store.name}.history") / f"{name}.json"
        self._answers = self._last_run.with_suffix(".parquet")
        # Once there are earlier answers, every run updates them, or they would return after a `reask`.
        self._keeps = not judgment.spec.union and (self.mode == "new_rows_only" or self._answers.exists())
        self._chained = judgment.name in _read_by_chains(project)
        self.noted: list[pa.Table] = []

    @cached_property
    def _wordings(self) -> dict[str, int]:
        """For each question, a hash of what is asked and of whom."""
        judgment, engine = self._judgment, self._dataset.pipeline.engine
        return {
            name: _number(
                [
                    question_key(engine(judgment, model).identity, judgment.spec.state, question.prompt)
                    for model in filter(None, (judgment.spec.model, question.escalate))
                ]
            )
            for name, question in judgment.questions.items()
            if not judgment.spec.union
        }

    @property
    def _today(self) -> dict[str, object]:
        return {"version": self._judgment.version, "wordings": self._wordings}

    def refusal(self) -> str | None:
        if self.mode == "reask":
            return None
        label, path = self._judgment.label, self._judgment.command_path
        if not self._last_run.exists():
            log.warning(
                "%s has no earlier run here, so on_change: %s starts from this one.", label, self.mode
            )
            return None
        with _reading(self._last_run):
            last = json.loads(self._last_run.read_bytes())
            reworded = [
                name for name, now in self._wordings.items() if last["wordings"].get(name, now) != now
            ]
        if self.mode == "freeze" and last != self._today:
            return (
                f"{label} has on_change: freeze, and has changed since its last run. "
                f"`hunch diff {path} --against git:HEAD` shows what an edit does."
            )
        if self.mode == "new_rows_only" and reworded and not self._answers.exists():
            return (
                f"{label} would ask {', '.join(reworded)} about every row again, because its last run did "
                "not have on_change: new_rows_only. To keep that run's answers, run once with the earlier "
                "wording and this setting, without a sample."
            )
        return None

    def find(self, judged: JudgedBatch, reached: Mask, blocked: Mask, states: States) -> dict[str, Decisions]:
        if not any(len(ids) for ids, _ in self._reusable.values()):
            return {}
        rows, found = self._row_ids(judged, reached, states), {}
        for name, (ids, earlier) in self._reusable.items():
            question, wanted = self._judgment.questions[name], rows ^ _number(name)
            found[name] = undecided(question, judged.size, keep_distribution=False)
            if len(ids):
                places = ids.searchsorted(wanted).clip(max=len(ids) - 1)
                present = (ids[places] == wanted) & reached & ~blocked
                found[name] = self._decisions(question, earlier.take(places), present)
        return found

    @cached_property
    def _reusable(self) -> dict[str, tuple[Ids, pa.Table]]:
        """By question, the answers to other wordings that have today's type and labels, sorted by id."""
        held, reusable = self._read(), {}
        for name, question in self._judgment.questions.items():
            rows = np.asarray(held["shape"]) == _shape(question)
            rows &= np.asarray(held["wording"]) != self._wordings[name]
            if self._needs_odds(question):
                rows &= np.asarray(held["odds"].is_valid())
            earlier = held.filter(rows).sort_by("id").combine_chunks()
            reusable[name] = np.asarray(earlier["id"]), earlier
        return reusable

    def _decisions(self, question: Question, rows: pa.Table, present: Mask) -> Decisions:
        labels, engines = rows["label"].combine_chunks(), rows["engine"].combine_chunks()
        label = pc.index_in(labels.dictionary, pa.array(question.labels)).take(labels.indices)
        p, value = (np.where(present, rows[name], np.nan) for name in ("p", "value"))
        route, engine, models = np.asarray(rows["route"]), np.asarray(engines.indices), engines.dictionary
        decisions = Decisions(question, np.asarray(label), p, value, route, engine, models.to_pylist())
        if self._needs_odds(question):
            odds = np.asarray(pc.list_flatten(rows["odds"])).reshape(len(rows), len(question.labels))
            decisions.distribution = odds[:, np.argsort(np.argsort(question.labels))]
        elif question.type == "noul":
            decisions.distribution = odds_of(decisions)
        decisions.stale = present
        return decisions

    def note(self, judged: JudgedBatch) -> None:
        outcome = judged.outcomes[self._judgment.name]
        if not self._keeps or outcome.states is None:
            return
        rows = self._row_ids(judged, outcome.reached, outcome.states)
        for name, each in outcome.decisions.items():
            question, odds = each.question, pa.nulls(judged.size, _SCHEMA.field("odds").type)
            if self._needs_odds(question):
                ordered = odds_of(each)[:, np.argsort(question.labels)]
                odds = pa.FixedSizeListArray.from_arrays(ordered.ravel(), len(question.labels))
            columns = [
                rows ^ _number(name),
                np.full(judged.size, self._wordings[name]),
                np.full(judged.size, _shape(question)),
                pa.DictionaryArray.from_arrays(each.label, question.labels),
                each.p,
                each.value,
                each.route,
                pa.DictionaryArray.from_arrays(each.engine, each.engines),
                odds.cast(_SCHEMA.field("odds").type),
            ]
            fresh = ~each.unanswered if each.stale is None else ~each.unanswered & ~each.stale
            self.noted.append(pa.table(columns, schema=_SCHEMA).filter(fresh))

    def save(self, allow_change: bool) -> None:
        folder = self._last_run.parent
        with writing(folder):
            make_ignored_folder(folder)
            # A sample is how an edit is tried, so it does not count as the last run.
            counts = allow_change or not self._dataset.sampled or not self._last_run.exists()
            # Nor does it start the kept answers, which would then pass for those of every row.
            if self._keeps and (counts or self._answers.exists()):
                with FileLock(folder / ".lock"):
                    # Rows that this run did not see stay, since it may have read a sample or another source.
                    new, held = pa.concat_tables([_SCHEMA.empty_table(), *self.noted]), self._read()
                    others = held.filter(pc.invert(pc.is_in(held["id"], new["id"].combine_chunks())))
                    file = pa.BufferOutputStream()
                    pq.write_table(pa.concat_tables([new, others]), file, use_dictionary=_REPEATING)
                    write_atomically(self._answers, file.getvalue())
            if counts:
                write_atomically(self._last_run, json.dumps(self._today).encode())

    def _read(self) -> pa.Table:
        if not self._answers.exists():
            return _SCHEMA.empty_table()
        with _reading(self._answers), pq.ParquetFile(self._answers) as file:
            return file.read().cast(_SCHEMA)

    def _row_ids(self, judged: JudgedBatch, reached: Mask, states: States) -> Ids:
        """A row's number changes when rows are added above it, so without a key only its state counts."""
        ids, key = np.zeros(judged.size, np.int64), self._dataset.key
        ids[reached] = states.keys.low
        return ids if key == ROW_NUMBER else ids ^ state_keys([judged.inputs[key].fill_null("")]).high

    def _needs_odds(self, question: Question) -> bool:
        return self._chained and question.type != "noul"


def _read_by_chains(project: Project) -> set[str]:
    read = {owner for each in project.judgments.values() for owner, _ in each.chained_answers}
    for judgment in reversed(list(project.judgments.values())):
        read.update(judgment.spec.union if judgment.name in read else ())
    return read


def _shape(question: Question) -> int:
    """An earlier answer could not have picked an option that is new, so it stands only for the same ones."""
    return _number([question.name, question.type, sorted(question.labels)])


def _number(value: object) -> int:
    return int(digest(value, 15), 16)


@contextmanager
def _reading(file: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, LookupError, TypeError, pa.ArrowException) as error:
        raise StoreError(
            f"{file}, which on_change needs, cannot be read: {error}. It was left as it is. Restore it, or "
            "delete it to judge every row by today's spec."
        ) from error
