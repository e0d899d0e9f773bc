"""Writes `store.sql` and `answers.json`, by running hunch-ai on `project/` against the loopback server.

python -m tests.hunch_ai.fill PYTHON_THAT_HAS_HUNCH_AI
"""

import hashlib
import os
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.loopback import KEY, Loopback, chat_reply, odds

HERE = Path(__file__).parent
RUN = """
import json, sys
from pathlib import Path
from hunch import core
core.API = sys.argv[1] + "/v1/systemone"
core.ENDPOINTS["deepseek"]["base"] = sys.argv[1] + "/v1"
judged = core.execute(core.load_project(Path("project")))
answers = {
    name: {row["id"]: {c: row[c] for c in core.answer_columns(each["spec"])} for row in each["rows"]}
    for name, each in judged.items()
}
Path(sys.argv[2]).write_text(json.dumps(answers) + "\\n")
spec = judged["triage"]["spec"]
core.execute(core.load_project(Path("project/triage.yml")), rows_in=[spec["examples"][0]["row"]])
"""


def varied(call, reply):
    """Each chat prompt, and each version of Jev, gets answers of its own."""
    if "messages" in call.body:
        prompt = call.body["messages"][0]["content"]
        p = 0.91 + hashlib.sha256(prompt.encode()).digest()[0] % 9 / 100
        first, second = ("yes", "no") if "yes or no" in prompt else ("2", "1")
        return chat_reply(call.body["model"], {first: p, second: 1 - p})
    if call.body["model"] == "jev-1.13.0":
        sure = {"billing": 0.05, "tech": 0.1, "sales": 0.85, "none_of_these": 0}
        reply["answers"]["team"] |= {"choice": "sales", "confidence": 0.85, "probabilities": sure}
    return None


if __name__ == "__main__":
    with Loopback() as server, TemporaryDirectory() as folder:
        server.fault = varied
        # hunch-ai would mask `pick=tech@0.6` as an email address.
        server.odds = lambda text, question: odds(text.replace(":0.", "@0."), question)
        shutil.copytree(HERE / "project", Path(folder, "project"))
        store = Path(folder, "store.sqlite")
        env = os.environ | {"HUNCH_STORE": str(store), "TYPESAFE_API_KEY": KEY, "DEEPSEEK_API_KEY": KEY}
        subprocess.run(
            [sys.argv[1], "-c", RUN, server.url, HERE / "answers.json"], cwd=folder, env=env, check=True
        )
        (HERE / "store.sql").write_text("\n".join(sqlite3.connect(store).iterdump()) + "\n")
