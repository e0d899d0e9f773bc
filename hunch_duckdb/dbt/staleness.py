"""Checks that a dbt model holds the answers that today's spec gives."""

from hunch_duckdb.dbt.functions import Function
from hunch_duckdb.spec.quoting import literal


def staleness_checks(function: Function, relation: str, answers: str, prefix: str) -> list[str]:
    """A model built by `judged_rows` records which spec gave its answers."""
    if not answers.isidentifier():
        return []
    name, fingerprint = literal(function.name), f"{answers}_fingerprint"
    message = "'{} has {:,} rows judged by an earlier spec. Build the model, or refresh it in full.'"
    return [
        f"""
        select
            {name} as subject, 'error' as severity, false as passed,
            format({message}, {name}, count(*)) as message
        from (from {relation} union all by name select null::varchar as {fingerprint} where false)
        where not starts_with({fingerprint}, '{function.version}')
        having count(*) > 0
        """
    ]
