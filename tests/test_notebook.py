from pathlib import Path

import nbformat
from nbclient import NotebookClient

FOLDER = Path(__file__).parents[1] / "examples/notebook"


def test_the_example_runs_in_a_kernel_and_shows_tables_and_charts():
    notebook = nbformat.read(FOLDER / "triage.ipynb", as_version=4)
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": FOLDER}}).execute()
    outputs = (each for cell in notebook.cells for each in cell.get("outputs", ()))
    linted, frame, tested, changed, rows = (e.data for e in outputs if e.output_type == "execute_result")
    assert linted["text/plain"] == "ok (triage)"
    assert "team_route" in frame["text/html"]
    assert tested["text/html"].count('<img src="data:image/svg') == 2
    assert "significantly better" in changed["text/markdown"]
    assert "The first 10 of 300 rows" in rows["text/html"]
    assert not [
        e.text for c in notebook.cells for e in c.get("outputs", ()) if "Warning" in e.get("text", "")
    ]
