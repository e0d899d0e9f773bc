"""Specs, their last results and their spend, as one HTML page that needs no network, or in a notebook."""

from collections.abc import Mapping, Sequence
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from hunch_duckdb.display import counted, percent, printable
from hunch_duckdb.measure.database import Row
from hunch_duckdb.measure.results import ProjectResult
from hunch_duckdb.remote.budget import format_dollars
from hunch_duckdb.reporting import wording
from hunch_duckdb.reporting.charts import charts_of
from hunch_duckdb.spec.project import Project
from hunch_duckdb.spec.prompt import as_text

PAGE_MARK = ": judgment report</title>"


def as_html(
    project: Project, results: ProjectResult | None, stale: Mapping[str, list[str]], ledger: list[Row]
) -> str:
    """`stale` says, for each judgment with results, what has changed since they were measured."""
    judgments = project.judgments.values()
    downstream = {j.name: [each for each in judgments if j in each.upstream] for j in judgments}
    return _template("page.html").render(
        project=project, results=results, stale=stale, ledger=ledger, downstream=downstream
    )


def results_fragment(results: ProjectResult) -> str:
    return str(vars(_template("notebook.html").module)["results_of"](results))


def rows_fragment(header: Sequence[str], rows: Sequence[Mapping[str, Any]], total: int) -> str:
    cells = [list(row.values()) for row in rows]
    return str(vars(_template("notebook.html").module)["table_of"](header, cells, total))


def _template(name: str) -> Template:
    jinja = Environment(
        loader=PackageLoader("hunch_duckdb", "reporting"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    jinja.globals |= {each.__name__: each for each in (as_text, charts_of, counted, format_dollars, percent)}
    jinja.globals["wording"] = wording
    return jinja.get_template(name)
