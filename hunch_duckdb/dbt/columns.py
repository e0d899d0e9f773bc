"""A function's result in SQL: its type, and its plain columns for tools that cannot read a struct."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa

from hunch_duckdb.spec.project import BRANCH, AnswerColumn, Project
from hunch_duckdb.spec.prompt import as_text
from hunch_duckdb.spec.quoting import identifier, literal

_MEANINGS = {
    "label": "The answer",
    "p": "The probability that the answer is right",
    "p_yes": "The probability of yes",
    "route": "act if the answer is sure enough to act on, otherwise review",
    "engine": "The engine that answered",
    "score": "The expected score",
}


class FlatColumn(NamedTuple):
    name: str
    sql: str
    """Reads the result from `_hunch_answers`."""
    type: str
    description: str


def sql_type(kind: pa.DataType) -> str:
    if pa.types.is_struct(kind):
        return f"struct({', '.join(f'{identifier(field.name)} {sql_type(field.type)}' for field in kind)})"
    return "double" if pa.types.is_floating(kind) else "varchar"


def flat_columns(project: Project) -> Iterator[FlatColumn]:
    """Named as `hunch run` names them. In a folder's result, each starts with its judgment's name."""
    for judgment in project.judgments.values() if project.nested else [project.last]:
        place = "(_hunch_answers)" + (f".{identifier(judgment.name)}" if project.nested else "")
        for name, column in judgment.own_columns.items():
            # An option may have any name, and dbt 2 does not quote the columns of a contract.
            shown = re.sub(r"\W", "_", f"{judgment.name}_{name}" if project.nested else name)
            kind = "double" if column.field in ("p", "p_yes", "score") else "varchar"
            if column.field == "options":
                asked = as_text(judgment.spec.questions[name].instructions)
                yield FlatColumn(
                    shown, _options(place, column), kind, f"The options that apply, joined by |: {asked}"
                )
            elif column.field == "branch":
                yield FlatColumn(shown, f"{place}.{BRANCH}", kind, "The branch of the union that answered.")
            else:
                [question] = column.questions
                text = f"{_MEANINGS[column.field]}: {as_text(question.prompt.instructions)}"
                if column.field == "label":
                    text += f" One of: {', '.join(question.labels)}."
                yield FlatColumn(shown, f"{place}.{identifier(question.name)}.{column.field}", kind, text)


def _options(place: str, column: AnswerColumn) -> str:
    """NULL unless every option was answered."""
    parts = (
        f"case {place}.{identifier(each.name)}.label "
        f"when 'yes' then {literal(f'|{each.option}')} when 'no' then '' end"
        for each in column.questions
    )
    return f"substr({' || '.join(parts)}, 2)"
