"""Compares the kinds of student on yes/no questions, each taught with 200 labels.

    python benchmarks/few_labels.py DATA

DATA is described in docs/local-model.md. Needs the `distill` extra.
"""

import argparse
import os
import tempfile
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
from pyarrow import parquet
from sklearn.metrics import roc_auc_score
from tasks import Task, read_task

from hunch_duckdb import register, spec_yaml
from hunch_duckdb.distill.distilling import Distiller
from hunch_duckdb.pipeline.checks import load_project

TASKS = ["sms_spam", "clickbait", "sarcasm", "boolq", "contract_liability_cap"]


def measure(taught: Task, tested: Task, folder: Path) -> tuple[float, float, str]:
    """The AUROC of `accurate` and of the kind that `hunch distill` chooses, and that kind."""
    columns = taught.states.column_names
    gold = pa.array([taught.prompt.labels[each] for each in taught.gold])
    parquet.write_table(taught.states.append_column("gold", gold), folder / "rows.parquet")
    question = {"type": "noul", "instructions": taught.prompt.instructions, "gold": "gold"}
    spec = {"judgment": "task", "source": "rows.parquet", "state": columns, "questions": {"q": question}}
    (folder / "task.yml").write_text(spec_yaml(spec), encoding="utf-8")
    found = []
    for kind in ("accurate", None):
        done = Distiller(load_project(folder / "task.yml")).from_stored(kind, holdout=0)
        with duckdb.connect() as con:
            register(con, done.spec)
            con.register("rows", tested.states)
            p_yes = con.sql(f"select task({', '.join(columns)}).q.p_yes from rows").fetchall()
        found.append(roc_auc_score(tested.gold == 0, p_yes))
    return found[0], found[1], f"{done.kind}, {done.rows_a_second:,.0f} rows a second"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--rows", type=int, default=240, help="The sample to report on, for each task.")
    options, found = parser.parse_args(), []
    for name in TASKS:
        source = options.data / "tasks" / name
        taught, tested = read_task(source, True, 200, False), read_task(source, False, options.rows, False)
        with tempfile.TemporaryDirectory() as folder:
            os.environ["HUNCH_STORE"] = str(Path(folder, "store.duckdb"))
            accurate, chosen, kind = measure(taught, tested, Path(folder))
        found.append((accurate, chosen))
        print(f"{name:24} accurate {accurate:.3f}  chosen {chosen:.3f} ({kind})", flush=True)
    accurate, chosen = np.mean(found, axis=0)
    print(f"Means: {accurate:.3f} and {chosen:.3f}, so {1 - (1 - chosen) / (1 - accurate):.0%} less error.")


if __name__ == "__main__":
    main()
