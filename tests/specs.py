"""Small specs and tables that many tests start from."""

from hunch_duckdb import spec_yaml
from tests.loopback import MODEL

URGENT = {"type": "noul", "instructions": "Is it urgent?"}
TEAM = {
    "type": "choice",
    "instructions": "Which team?",
    "criteria": {"billing": "Money", "tech": "Faults", "sales": None},
}
ANGER = {"type": "score", "instructions": "How angry?", "criteria": ["Calm", "Annoyed", "Furious"]}
THREE = {"urgent": URGENT, "team": TEAM, "anger": ANGER}


def spec(**changes):
    return {"judgment": "t", "model": MODEL, "state": "body", "questions": {"urgent": URGENT}} | changes


def write_spec(folder, **changes):
    data = spec(**changes)
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{data['judgment']}.yml"
    path.write_text(spec_yaml(data), encoding="utf-8")
    return path


def as_in_sql(answers):
    """What `judge` returned, without the two fields that only it has."""
    if not isinstance(answers, dict):
        return answers
    return {name: as_in_sql(each) for name, each in answers.items() if name not in ("margin", "cached")}


def rows(count, start=0):
    """SQL for a table of distinct rows: `id`, and `body` such as 'row 7.'."""
    return f"(select i as id, 'row ' || i || '.' as body from range({start}, {start + count}) r(i))"


def judge_rows(con, count, start=0, function="t"):
    """Each row's result, in order."""
    return [
        g for (g,) in con.sql(f"select {function}(body) from {rows(count, start)} order by id").fetchall()
    ]
