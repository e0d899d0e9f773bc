"""`hunch test` checks a cascade's promise."""

from tests.distill.school import hunch, messages, saved, team_of, write_rows
from tests.specs import TEAM

TAGS = {"type": "multi", "instructions": "Which apply?", "criteria": {"billing": None, "tech": None}}


def teacher(text, question):
    """A row that says `moved` has the words of one team, and belongs to sales."""
    team = "sales" if "moved" in text else team_of(text)
    if question["type"] == "noul":
        return float(team in question["instructions"])
    return {name: float(name == team) for name in question["criteria"]}


def flat(*arguments, code=0):
    return " ".join(hunch(*arguments, code=code).split())


def test_the_promise_passes_until_the_rows_drift(engine):
    engine.odds = teacher
    path = saved(rows := messages(450), questions={"team": TEAM, "tags": TAGS})
    hunch("distill", path, "--budget", 1, "--agreement", 0.95, "--student", "fast", "--apply")
    before = len(engine.calls)
    assert "above --max-cost" in flat("test", path, "--max-cost", 0, code=1)
    assert len(engine.calls) == before
    assert flat("test", path).count("on 300 sampled rows is in line with the promised 95%") == 2
    assert 0 < len(engine.calls) - before <= 300

    write_rows(rows + [row | {"id": f"n{row['id']}", "body": f"moved {row['body']}"} for row in rows[:200]])
    # The second time, the teacher's answers are stored, and must not hide that the student differs.
    for _ in range(2):
        before = len(engine.calls)
        assert flat("test", path, code=1).count("is significantly below the promised 95%") >= 2
    assert len(engine.calls) == before
    assert "the teacher answers every row" in flat("test", path, "--model", "jev-1.14.0")
