import json
import re

from click.testing import CliRunner

from hunch_duckdb.cli import main
from tests.measure.helpers import GOLDEN_URGENT, HEADER, verdict_line
from tests.specs import write_spec


def test_verdicts_survive_and_lapse_in_dbt_as_on_the_command_line(project):
    def spec(**changes):
        shared = {"key": "id", "source": "../seeds/notes.csv", "questions": {"urgent": GOLDEN_URGENT}}
        return write_spec(
            project.folder / "hunch", tests={"urgent": {"min_accuracy": 0.7}}, **shared, **changes
        )

    def rows(third):
        texts = ["p=0.9 ann@example.com", "p=0.9 bob@example.com", third, "p=0.9 four", "p=0.9 five"]
        lines = (f"{n},title,{text},yes\n" for n, text in enumerate(texts, 1))
        return "id,title,body,gold\n" + "".join(lines)

    older = (
        HEADER
        + verdict_line(1, "p=0.9 ann@example.com", "labeled", "no", "disputed")
        + verdict_line(9, "gone", "labeled", "no", "disputed")
    )
    test = {"hunch.spec_tests": {"arguments": {"judgment": "t", "answers": "g"}, "name": "noted_spec"}}
    project.write(
        {
            "seeds/notes.csv": rows("p=0.9 three"),
            "hunch/t.reviews.csv": "\ufeffVerdicts\n" + older.replace(",", ";"),
            "models/noted.sql": "select *, {{ t(body='body') }} as g from {{ ref('notes') }}",
            "models/noted.yml": json.dumps({"models": [{"name": "noted", "data_tests": [test]}]}),
        }
    )
    path = str(spec(state=["title", "body"]))
    queue = re.findall(r"row (\d)", CliRunner().invoke(main, ["review", path, "--list"]).output)
    keys = "".join("n" if row in "13" else "y" for row in queue)
    assert "Saved 5 verdicts" in CliRunner().invoke(main, ["review", path], input=keys).output

    spec(redact=["emails"])
    project.write({"seeds/notes.csv": rows("p=0.9 edited")})
    project.hunch("sync")
    run = project.dbt("build", "--select", "+noted")
    assert run.statuses["noted_spec"] == "fail", run.output
    assert "t.urgent: 1 verdict matched none of these rows" in run.output
    [message] = re.findall(r"NOT MET on noted: t.urgent (.*)", run.output)
    assert message.startswith("min_accuracy is met only because 1 verdict lapsed")
    assert message in " ".join(project.hunch("test", "hunch/t.yml").output.split())

    (project.folder / "hunch/t.reviews.csv").rename(project.folder / "hunch/old.reviews.csv")
    run = project.dbt("test", "--select", "noted_spec")
    assert run.statuses["noted_spec"] == "fail", run.output
    assert "rename the file to t.reviews.csv" in run.output
