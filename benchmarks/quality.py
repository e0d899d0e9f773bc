"""Measures local:minilm on BANKING77 and NLU++ through `dbt build`, and fails if it misses a target.

    python benchmarks/quality.py DATA

DATA holds banking77/ and nlupp-banking/ (see docs/minilm.md). Needs the `dbt` extra.
"""

import argparse
import csv
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import duckdb
import yaml

REPOSITORY = Path(__file__).resolve().parents[1]
PROJECT = Path(__file__).with_name("quality_project")


def write_specs(data: Path, folder: Path) -> None:
    """BANKING77 gets its option names alone, and NLU++ its published questions word for word."""
    with (data / "banking77/train.csv").open(encoding="utf-8", newline="") as file:
        intents = dict.fromkeys(sorted({row["gold_intent"] for row in csv.DictReader(file)}))
    asked = json.loads((data / "nlupp-banking/questions.json").read_bytes())
    judgments: dict[str, Any] = {
        "banking77": {"intent": {"type": "choice", "instructions": "Which intent?", "criteria": intents}},
        "nlupp": {name: {"type": "noul", "instructions": text} for name, text in asked.items()},
    }
    folder.mkdir()
    for name, questions in judgments.items():
        spec = {"judgment": name, "model": "local:minilm", "state": "text", "questions": questions}
        (folder / f"{name}.yml").write_text(yaml.safe_dump(spec, sort_keys=False), encoding="utf-8")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data.resolve()
    questions = list(json.loads((data / "nlupp-banking/questions.json").read_bytes()))

    with tempfile.TemporaryDirectory() as scratch:
        project = Path(shutil.copytree(PROJECT, Path(scratch, "project")))
        write_specs(data, project / "hunch")
        (project / "packages.yml").write_text(yaml.safe_dump({"packages": [{"local": str(REPOSITORY)}]}))
        variables = json.dumps({"data": str(data), "questions": questions})
        environment = os.environ | {"HUNCH_STORE": str(project / "store.duckdb")}

        def dbt(*arguments: str) -> int:
            command = [sys.executable, "-c", "from dbt.cli.main import cli; cli()", *arguments]
            return subprocess.run([*command, "--vars", variables], cwd=project, env=environment).returncode

        status = dbt("deps") or dbt("build")
        if (project / "quality.duckdb").exists():
            with duckdb.connect(project / "quality.duckdb", read_only=True) as connection:
                connection.sql("from figures order by all").show(max_rows=100)
        return status


if __name__ == "__main__":
    sys.exit(main())
