"""A project's answers as the plain columns of one table."""

from collections import Counter
from collections.abc import Container
from dataclasses import replace

from hunch_duckdb.errors import HunchError
from hunch_duckdb.spec.project import AnswerColumn, Project


def side_by_side(project: Project) -> dict[str, AnswerColumn]:
    """Where judgments share a column's name, the last or a union keeps it and the others get a prefix."""
    judgments = project.judgments.values()
    makers = Counter(name for each in judgments for name in each.own_columns)
    mergers = Counter(name for each in judgments if each.spec.union for name in each.own_columns)
    columns = {}
    for judgment in judgments:
        for name, column in judgment.own_columns.items():
            only_union = judgment.spec.union and mergers[name] == 1
            leads = only_union if project.nested else judgment is project.last
            columns[name if makers[name] == 1 or leads else f"{judgment.name}__{name}"] = column
    return columns


def with_field(
    answers: dict[str, AnswerColumn], field: str, judgments: Container[str] | None = None
) -> dict[str, AnswerColumn]:
    """The columns, and one more such as `urgent_error` for each question, or each of these judgments'."""
    added = {
        f"{name}_{field}": replace(column, field=field)
        for name, column in answers.items()
        if column.field == "label" and (judgments is None or column.judgment in judgments)
    }
    if clash := next((name for name in added if name in answers), None):
        raise HunchError(f"Two answer columns would be named {clash!r}; nothing asked. Rename that question.")
    return answers | added
