"""Verdicts that no spec reads, because their question or their judgment was renamed or removed.

A rename cannot be told from a removal. So such verdicts are never used as gold, but count as lapsed for each
question that they could belong to, and a check cannot pass only because they were lost.
"""

import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import pyarrow as pa

from hunch_duckdb.display import counted, one_line
from hunch_duckdb.errors import HunchError
from hunch_duckdb.measure.database import MetricsDatabase, Row
from hunch_duckdb.measure.reviews import load_reviews, reviews_path
from hunch_duckdb.spec.checks import match_label
from hunch_duckdb.spec.loading import unchecked_specs
from hunch_duckdb.spec.project import Judgment
from hunch_duckdb.spec.questions import Question

_SCHEMA = pa.schema(
    dict.fromkeys(["qid", "row_id", "state_hash", "verdict", "label", "kind", "shown"], pa.string())
    | {"line": pa.int64(), "drawn_from": pa.int64(), "orphaned": pa.bool_()}
)


def load_verdicts(db: MetricsDatabase, judgment: Judgment) -> tuple[pa.Table | None, list[str]]:
    """Returns the judgment's verdicts and any `orphaned` ones, and a warning for each group of those."""
    path, own = reviews_path(judgment), load_reviews(db, judgment)
    lines = [] if own is None else own.to_pylist()
    first_line = {each["qid"]: each["line"] for each in reversed(lines)}
    adopted, warnings = [], []
    for file, qid, verdicts in _orphans(db, judgment, lines):
        if file != path and qid in judgment.questions:
            heirs = [judgment.questions[qid]]
        else:
            # A question that was reviewed while the old one still was cannot be its new name.
            last: int = verdicts[-1]["line"] if file == path else sys.maxsize
            heirs = [q for q in _similar(judgment, qid, verdicts) if first_line.get(q.name, last) >= last]
        for heir in heirs:
            # Keys may be those of another source, unless the file or the question's name is this judgment's.
            key = {} if file == path or qid == heir.name else {"row_id": ""}
            fitting = (each for each in verdicts if not each["label"] or _fits(heir, each))
            adopted += [each | key | {"qid": heir.name, "orphaned": True} for each in fitting]
        if heirs or file == path:
            warnings.append(_warning(file, path, qid, len(verdicts), heirs))
    lines = [each | {"orphaned": False} for each in lines if each["qid"] in judgment.questions] + adopted
    return pa.Table.from_pylist(lines, _SCHEMA) if lines else None, warnings


def _warning(file: Path, own: Path, qid: str, count: int, heirs: list[Question]) -> str:
    found = f"{file.name} has {counted(count, 'verdict')} on {one_line(qid, 60)!r} that no spec reads."
    if heirs:
        found += f" They count as lapsed for {', '.join(each.name for each in heirs)}."
    if file == own:
        advice = "If the question was renamed, change their qid. If it was removed, delete their lines."
    else:
        advice = f"If the judgment was renamed, rename the file to {own.name}. If it was removed, delete it."
    return f"{found} {advice}"


def _orphans(
    db: MetricsDatabase, judgment: Judgment, own: list[Row]
) -> Iterator[tuple[Path, str, list[Row]]]:
    """By file and question. Specs may share a file, so what the spec's neighbours read is not orphaned."""
    path = reviews_path(judgment)
    files = {path: [each for each in own if each["qid"] not in judgment.questions]}
    others = [] if judgment.spec.reviews else sorted(set(judgment.base.glob("*.reviews.csv")) - {path})
    read = _read_by_neighbours(judgment) if others or files[path] else {}
    for file in (each for each in others if each.resolve() not in read):
        with suppress(HunchError):
            files[file] = table.to_pylist() if (table := load_reviews(db, judgment, file)) else []
    for file, lines in files.items():
        groups = defaultdict(list)
        for each in lines:
            groups[each["qid"]].append(each)
        for qid, verdicts in groups.items():
            if not {qid, qid.split("__")[0]} & read.get(file.resolve(), set()):
                yield file, qid, verdicts


def _read_by_neighbours(judgment: Judgment) -> dict[Path, set[str]]:
    """For each review file, the questions that other specs in the folder read from it."""
    read: dict[Path, set[str]] = defaultdict(set)
    for _, spec, reviews in unchecked_specs(judgment.base):
        if spec["judgment"] != judgment.name:
            with suppress(TypeError, LookupError):  # It has mistakes.
                read[reviews].update(spec.get("questions") or [spec["question"]])
    return read


def _similar(judgment: Judgment, qid: str, verdicts: list[Row]) -> list[Question]:
    """The questions that have the verdicts' labels. A multi's option prefers one of the same name."""
    fitting = [q for q in judgment.questions.values() if any(_fits(q, each) for each in verdicts)]
    return [q for q in fitting if q.option == qid.partition("__")[2]] or fitting


def _fits(question: Question, verdict: Row) -> bool:
    return all(match_label(question, label) for label in verdict["label"].split("|"))
