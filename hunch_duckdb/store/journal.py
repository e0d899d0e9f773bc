"""Append-only files that hold each answer and charge until a checkpoint moves them into the tables."""

import json
import logging
import os
import time
import uuid
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
from filelock import FileLock, Timeout

from hunch_duckdb.store.database import is_read_only

StateKey = tuple[int, int]

log = logging.getLogger("hunch")


class Account(NamedTuple):
    run: str
    node: str | None
    judgment: str
    model: str


class Charge(NamedTuple):
    """A change to an account. An attempt is charged its worst case first, and corrected by its reply."""

    requests: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    dollars: float = 0.0
    unconfirmed: int = 0

    def plus(self, other: "Charge", sign: int = 1) -> "Charge":
        return Charge._make(mine + sign * theirs for mine, theirs in zip(self, other, strict=True))


class Answer(NamedTuple):
    question: str
    state_high: int
    state_low: int
    probabilities: list[float]
    model: str
    at: float
    served: str | None = None


def answer_line(
    model: str, state: StateKey, answers: Mapping[str, list[float]], served: str | None = None
) -> str:
    """`served` is the version of the model that the server says it used."""
    line = ["answers", round(time.time(), 3), model, *state, answers]
    return json.dumps(line if served is None else [*line, served]) + "\n"


def charge_line(account: Account, charge: Charge) -> str:
    return json.dumps(["charge", round(time.time(), 3), account, charge]) + "\n"


class LockedFile:
    """A new file that is locked while its writer lives. The system releases the lock if the writer dies."""

    def __init__(self, folder: Path, suffix: str) -> None:
        self.path = folder / f"{time.time_ns():x}-{uuid.uuid4().hex[:12]}{suffix}"
        self._lock = FileLock(_lock_of(self.path), thread_local=False)
        self._lock.acquire()

    def release(self) -> None:
        self._lock.release()


def _lock_of(path: Path) -> Path:
    return path.with_name(f"{path.name}.lock")


def is_abandoned(path: Path) -> bool:
    try:
        with FileLock(_lock_of(path), blocking=False):
            return True
    except Timeout:
        return False
    except OSError as error:
        # The lock of a read-only store cannot be taken. Such a store is nearly always a finished copy.
        if is_read_only(error):
            return True
        raise


def discard(path: Path) -> None:
    path.unlink(missing_ok=True)
    _lock_of(path).unlink(missing_ok=True)


class JournalFile(LockedFile):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder, ".jsonl")
        self._stream = self.path.open("ab", buffering=0)

    def append(self, lines: str) -> None:
        data = memoryview(lines.encode())
        while data:
            data = data[self._stream.write(data) :]

    def is_in_place(self) -> bool:
        """False once the store's folder has been deleted, moved or replaced."""
        try:
            return os.path.samestat(self.path.stat(), os.fstat(self._stream.fileno()))
        except FileNotFoundError:
            return False

    def release(self) -> None:
        self._stream.close()
        super().release()


def read_from(path: Path, offset: int = 0) -> tuple[list[bytes], int]:
    """The whole lines after `offset`, and where they end. A line still being written is left for later."""
    try:
        with path.open("rb") as stream:
            stream.seek(offset)
            data = stream.read()
    except FileNotFoundError:
        return [], offset
    end = data.rfind(b"\n") + 1
    return data[:end].splitlines(), offset + end


def remove_answers(path: Path, matches: Callable[[Answer], bool]) -> None:
    """Mark lines in place, so that a process that is still writing or reading the journal keeps its place."""
    with suppress(FileNotFoundError), path.open("r+b") as stream:
        offset = 0
        for line in read_from(path)[0]:
            (entries := Entries()).add(path, [line])
            if any(map(matches, entries.answers)):
                stream.seek(offset)
                stream.write(b'["removed"')
            offset += len(line) + 1


@dataclass
class Entries:
    """Journal lines in the shape of the store's tables."""

    answers: list[Answer] = field(default_factory=list)
    ledger: list[dict[str, Any]] = field(default_factory=list)

    def add(self, path: Path, lines: Iterable[bytes]) -> None:
        totals: dict[Account, tuple[float, Charge]] = {}
        for line in lines:
            try:
                match json.loads(line):
                    case ["answers", at, model, high, low, dict(answers), *served] if len(served) < 2:
                        self.answers += [
                            Answer(key, high, low, ps, model, at, *served) for key, ps in answers.items()
                        ]
                    case ["removed", *_]:
                        pass
                    case ["charge", at, account, charge]:
                        first, total = totals.get(Account(*account), (at, Charge()))
                        totals[Account(*account)] = (first, total.plus(Charge(*charge)))
                    case _:
                        raise ValueError(line)
            except ValueError:
                log.warning("Skipped a damaged line of %s; its answer will be asked again.", path)
        # An entry is named after its journal, so a journal that is checkpointed twice counts once.
        for number, (account, (at, total)) in enumerate(totals.items()):
            spent = total._asdict() | {"dollars": round(total.dollars, 12)}
            self.ledger.append({"entry": f"{path.stem}-{number}", "at": at, **account._asdict(), **spent})

    def answer_table(self) -> pa.Table:
        question, high, low, probabilities, model, at, served = zip(*self.answers, strict=True)
        distributions = [ps if ps[1:] else None for ps in probabilities]
        return pa.table(
            {
                "question": question,
                "state_high": pa.array(high, pa.int64()),
                "state_low": pa.array(low, pa.int64()),
                "p_yes": pa.array([ps[0] if len(ps) == 1 else None for ps in probabilities], pa.float64()),
                "probabilities": pa.array(distributions, pa.list_(pa.float64())),
                "model": model,
                "asked_at": _timestamps(at),
                "served": pa.array(served, pa.string()),
            }
        )

    def ledger_table(self) -> pa.Table:
        counts = [(name, pa.float64() if name == "dollars" else pa.int64()) for name in Charge._fields]
        schema = pa.schema([*((name, pa.string()) for name in ("entry", *Account._fields)), *counts])
        table = pa.Table.from_pylist(self.ledger, schema)
        return table.append_column("started_at", _timestamps(row["at"] for row in self.ledger))


def read_journals(paths: Iterable[Path]) -> Entries:
    entries = Entries()
    for path in paths:
        entries.add(path, read_from(path)[0])
    return entries


def _timestamps(seconds: Iterable[float]) -> pa.Array:
    return pa.array([round(second * 1e6) for second in seconds], pa.timestamp("us"))
