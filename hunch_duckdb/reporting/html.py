"""Specs, their last results and their spend, as one HTML page that needs no network."""

from collections.abc import Mapping
from importlib.resources import files

from jinja2 import Environment, StrictUndefined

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
    jinja = Environment(
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    jinja.globals |= {each.__name__: each for each in (as_text, charts_of, counted, format_dollars, percent)}
    template = jinja.from_string(files(__package__).joinpath("page.html").read_text(encoding="utf-8"))
    judgments = project.judgments.values()
    downstream = {j.name: [each for each in judgments if j in each.upstream] for j in judgments}
    return template.render(
        project=project, results=results, stale=stale, ledger=ledger, downstream=downstream, wording=wording
    )
