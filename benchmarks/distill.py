"""Measures the students and the cascade through the command line and SQL, and fails on a missed target.

    python -m benchmarks.distill DATA [--only banking77|nlupp|cascade]

DATA holds banking77/ and nlupp-banking/ (see docs/minilm.md). Needs the `distill` extra and the
development group. The cascade's teacher is the tests' loopback server, answering with BANKING77's labels.
"""

import argparse
import csv
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import duckdb
import numpy as np

from benchmarks.tasks import read_rows
from hunch_duckdb import register, spec_yaml
from hunch_duckdb.distill.guarantee import CONFIDENCE, first_step
from hunch_duckdb.measure.macros import Macros
from hunch_duckdb.spec.quoting import literal
from tests.loopback import KEY, MODEL, Loopback

Figure = tuple[str, float, bool | None]
"""What was measured, its value, and whether it meets its target if it has one."""

AGREEMENT = 0.98
SPLITS = 10_000


def hunch(*arguments: object) -> float:
    """Runs a command, and gives its seconds."""
    start = time.perf_counter()
    subprocess.run(
        [sys.executable, "-m", "hunch_duckdb", *map(str, arguments)], check=True, stdout=sys.stderr
    )
    return time.perf_counter() - start


def write_spec(folder: Path, name: str, source: Path, questions: dict[str, Any], **more: str) -> Path:
    spec = {"judgment": name, "source": str(source), "key": "id", "state": "text", "questions": questions}
    spec["model"] = "local:minilm"
    path = folder / f"{name}.yml"
    path.write_text(spec_yaml(spec | more), encoding="utf-8")
    return path


def intent_question(data: Path) -> dict[str, Any]:
    intents = sorted({row["gold_intent"] for row in read_rows(data / "banking77/train.csv")})
    return {"type": "choice", "instructions": "Which intent?", "criteria": dict.fromkeys(intents)}


def judged(spec: Path, rows: Path) -> duckdb.DuckDBPyConnection:
    """A connection with the function `f`, and the table `judged` of the rows and their answers `g`."""
    con = duckdb.connect()
    register(con, spec, name="f")
    source = f"read_csv({literal(str(rows))}, all_varchar = true)"
    con.execute(f"create table judged as select *, f(text) as g from {source}").fetchall()
    return con


def statistic(con: duckdb.DuckDBPyConnection, macro: str, question: str, rows: str = "judged") -> float:
    return float(
        Macros().rows(con, macro, rows, answer=f'g."{question}"', gold=f"gold_{question}")[0]["value"]
    )


def rows_a_second(con: duckdb.DuckDBPyConnection, copies: int) -> float:
    """On distinct rows that have no stored answer: each test message with a number after it."""
    con.execute(
        f"create table many as select text || ' ' || n as text from judged, range({copies}) r(n)"
    ).fetchall()
    start = time.perf_counter()
    [(rows,)] = con.sql("select count(f(text).intent.label) from many").fetchall()
    return float(rows / (time.perf_counter() - start))


def banking77(data: Path, work: Path) -> Iterator[Figure]:
    test = data / "banking77/test.csv"
    questions = {"intent": intent_question(data) | {"gold": "gold_intent"}}
    spec = write_spec(work, "intents", data / "banking77/train.csv", questions)
    with judged(spec, test) as con:
        baseline = rows_a_second(con, 2)
    yield "local:minilm: rows a second", baseline, None
    for student, target, copies in (("fast", 0.905, 300), ("accurate", 0.94, 2)):
        for name, options in ((student, []), (f"{student} --holdout 0", ["--holdout", "0"])):
            folder = work / f"{student}{len(options)}"
            seconds = hunch("distill", spec, "--student", student, "--output", folder, *options)
            yield f"{name}: seconds to train", seconds, seconds < 120
            yield f"{name}: folder, MB", sum(file.stat().st_size for file in folder.iterdir()) / 1e6, None
            with judged(folder / spec.name, test) as con:
                yield f"{name}: accuracy", (value := statistic(con, "accuracy", "intent")), value >= target
                error = statistic(con, "calibration_error", "intent")
                yield f"{name}: calibration error", error, error <= 0.03
                if not options:
                    yield f"{name}: rows a second", (speed := rows_a_second(con, copies)), None
                    ratio = speed / baseline
                    yield f"{name}: times local:minilm", ratio, ratio >= 100 if student == "fast" else None


def nlupp(data: Path, work: Path) -> Iterator[Figure]:
    """As after `ask` and `review`: every row has a stored zero-shot answer, and 200 have gold."""
    messages = data / "nlupp-banking/messages.csv"
    rows, asked = read_rows(messages), json.loads((data / "nlupp-banking/questions.json").read_bytes())
    questions = {
        name: {"type": "noul", "instructions": text, "gold": f"gold_{name}"} for name, text in asked.items()
    }
    for draw in range(3):
        labelled = {rows[each]["id"] for each in np.random.default_rng(draw).permutation(len(rows))[:200]}
        with (source := work / "messages.csv").open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, list(rows[0]))
            writer.writeheader()
            writer.writerows(
                row if row["id"] in labelled else {"id": row["id"], "text": row["text"]} for row in rows
            )
        spec = write_spec(work, "topics", source, questions)
        hunch("run", spec)
        others = f"(from judged where id not in ({', '.join(map(literal, labelled))}))"
        for student in ("fast", "accurate"):
            hunch("distill", spec, "--student", student, "--output", work / student)
            with judged(work / student / spec.name, messages) as con:
                mean = float(np.mean([statistic(con, "auroc", name, others) for name in asked]))
            yield f"{student}: mean AUROC, draw {draw}", mean, mean >= 0.95 if student == "accurate" else None


def cascade(data: Path, work: Path) -> Iterator[Figure]:
    train, test = data / "banking77/train.csv", data / "banking77/test.csv"
    truth = {row["text"]: row["gold_intent"] for row in read_rows(train) + read_rows(test)}
    spec = write_spec(work, "taught", train, {"intent": intent_question(data)}, model=MODEL)
    with Loopback(keep_calls=False) as server:
        server.odds = lambda text, question: {
            name: float(name == truth[text]) for name in question["criteria"]
        }
        os.environ.update(TYPESAFE_BASE_URL=server.url, TYPESAFE_API_KEY=KEY)
        hunch("run", spec)
        for student in ("fast", "accurate"):
            folder, before = work / student, server.received
            hunch("distill", spec, "--student", student, "--agreement", AGREEMENT, "--output", folder)
            yield f"{student}: requests while training", server.received - before, server.received == before
            with judged(folder / spec.name, test) as con:
                [(local,)] = con.sql(
                    f"select avg((g.intent.engine != '{MODEL}')::int) from judged"
                ).fetchall()
                yield f"{student}: agreement on test.csv", statistic(con, "accuracy", "intent"), None
                yield f"{student}: share of test.csv kept local", local, None
            alone = write_spec(
                work, "alone", train, {"intent": intent_question(data)}, model=f"distilled:{student}"
            )
            with judged(alone, test) as con:
                found = con.sql(
                    "select if(g.intent.label = gold_intent, 0, g.intent.p) from judged"
                ).fetchall()
            yield from repeated_splits(student, np.array(found, np.float64).ravel())


def repeated_splits(student: str, wrong_at: np.ndarray) -> Iterator[Figure]:
    """The test rows are the population, so each chosen threshold's true agreement is known exactly."""
    random, agrees_from = np.random.default_rng(0), np.ceil(wrong_at * 10_000).astype(np.intp)
    for size in (200, 1000, 3000):
        steps = [first_step(random.choice(agrees_from, size), AGREEMENT) for _ in range(SPLITS)]
        kept = float(np.mean([(agrees_from <= step).mean() >= AGREEMENT for step in steps]))
        yield f"{student}: promise kept, {size:,} rows held out", kept, kept >= CONFIDENCE


def report(
    parts: Mapping[str, Callable[[Path, Path], Iterator[Figure]]], only: str | None, data: Path
) -> int:
    """Runs each part on a store of its own. Gives 1 if a target is missed."""
    missed = False
    for name in [only] if only else parts:
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["HUNCH_STORE"] = str(Path(scratch, "store.duckdb"))
            for what, value, met in parts[name](data.resolve(), Path(scratch)):
                verdict = "" if met is None else "met" if met else "MISSED"
                print(f"{name:<10} {what:<50} {value:>12,.4f}  {verdict}", flush=True)
                missed |= verdict == "MISSED"
    return int(missed)


def main() -> int:
    parts = {part.__name__: part for part in (banking77, nlupp, cascade)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", choices=parts)
    arguments = parser.parse_args()
    return report(parts, arguments.only, arguments.data)


if __name__ == "__main__":
    sys.exit(main())
