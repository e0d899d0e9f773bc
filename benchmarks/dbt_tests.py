"""Times each dbt test on one large table, under real dbt.

python -m benchmarks.dbt_tests [ROWS]
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

import duckdb
import yaml

from hunch_duckdb.measure.macros import package_root
from tests.dbt_support import DbtProject

# Every probability is distinct and gold is text: the slow case for ranking and for parsing.
ROWS = """
create table decisions as
select
    {'label': if(y >= 0.5, 'yes', 'no'), 'p': greatest(y, 1 - y),
     'route': if(abs(y - 0.5) >= 0.3, 'act', 'review'), 'p_yes': y} as urgent,
    if(random() < y, 'Yes', 'No') as gold
from (select random() as y from range($rows))
"""


def generic_test(name: str) -> dict[str, object]:
    gold = {} if name.endswith(("_rate", "_drift")) else {"gold": "gold"}
    arguments = {"answer": "urgent", "threshold": 0.3, **gold}
    if name == "max_rate":
        arguments["threshold"] = 0.7
    if name == "max_drift":
        arguments["recent"] = "hash(urgent.p_yes) % 2 = 0"
    return {f"hunch.{name}": {"name": name, "arguments": arguments}}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="?", type=int, default=10_000_000)
    rows = parser.parse_args().rows
    names = sorted(path.stem for path in (package_root() / "macros/tests").glob("m[ia][nx]_*.sql"))
    table = {"name": "decisions", "data_tests": [generic_test(name) for name in names]}
    sources = yaml.safe_dump({"sources": [{"name": "main", "tables": [table]}]})
    with tempfile.TemporaryDirectory() as folder:
        # dbt 1.12 refuses an installed package that the project does not list.
        packages = yaml.safe_dump({"packages": [{"local": str(package_root())}]})
        project = DbtProject.create(Path(folder), {"models/sources.yml": sources, "packages.yml": packages})
        with project.connect() as con:
            con.execute(ROWS, {"rows": rows})
        run = project.run("test")
    if run.exit_code:
        sys.exit(run.output)
    print(f"{rows:,} rows, {os.cpu_count()} cores, DuckDB {duckdb.__version__}")
    for name in names:
        print(f"{name:<24}{run.results[name]['execution_time']:6.1f} s")


if __name__ == "__main__":
    main()
