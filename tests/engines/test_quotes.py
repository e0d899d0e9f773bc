"""A server's error may quote the row. The reason keeps the server's own words and none of the row's."""

import base64
import html
import json
import logging
from pathlib import Path
from urllib.parse import quote

import pytest
from click.testing import CliRunner

from hunch_duckdb import judge, register
from hunch_duckdb.cli import main
from hunch_duckdb.errors import RowError
from tests.loopback import error
from tests.specs import URGENT, spec, write_spec

ROW = 'José Zanzibar\nhas "gout" & owes 4711 in 東京 <today>'


@pytest.mark.parametrize(
    "spell",
    [
        str,
        repr,
        json.dumps,
        quote,
        html.escape,
        str.upper,
        lambda row: json.dumps(json.dumps(row)),
        lambda row: str(row.encode()),
        lambda row: row.encode().decode("latin-1"),
        lambda row: row.encode("ascii", "xmlcharrefreplace").decode(),
        lambda row: row.replace("é", "e"),
        lambda row: "".join(row.split()),
        lambda row: " ".join(sorted(row.split())),
        lambda row: f"{row[:9]}...{row[21:33]}",
        lambda row: row[7:11],
        lambda row: base64.b64encode(row.encode()).decode(),
        lambda row: row.encode().hex(),
    ],
)
def test_a_quote_is_removed_however_it_is_spelled(con, engine, spell):
    engine.fault = lambda call, _: error(400, f"Cannot process {spell(call.text)} (limit is 8192 tokens)")
    register(con, spec(), on_error="null")
    [(reason,)] = con.execute("select t(?).urgent.error", [ROW]).fetchall()
    before, after = reason.split("[row text]")
    assert before.rstrip(" b'\"\\") == "HTTP 400: Cannot process"
    assert after.lstrip(" '\"\\>=") == "(limit is 8192 tokens)"


def test_common_words_that_the_row_shares_stay(engine):
    engine.fault = lambda *_: error(400, "The input is too long for this model")
    with pytest.raises(RowError, match="HTTP 400: The input is too long for this model"):
        judge(spec(), body="The wait is too long, and this is not the first time")


@pytest.mark.parametrize(
    "fault",
    [
        lambda call, _: error(400, f"Bad input: {json.dumps(call.text)}"),
        lambda call, _: error(400, {"error_type": call.text}),
        lambda call, reply: reply["answers"]["urgent"].update(noul=call.text),
        lambda call, reply: reply["answers"]["urgent"].update(type=call.text),
    ],
)
def test_no_row_text_is_written_beside_the_store(engine, tmp_path, store_path, monkeypatch, caplog, fault):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        logging.getLogger("hunch"), "handlers", [caplog.handler]
    )  # Commands do not propagate.
    Path("rows.csv").write_text("id,body,gold\n1,Zanzibar has gout,yes\n2,fine,no\n")
    path = write_spec(tmp_path, source="rows.csv", key="id", questions={"urgent": URGENT | {"gold": "gold"}})
    engine.fault = lambda call, reply: fault(call, reply) if "gout" in call.text else None
    for command in ("run", "test"):
        output = CliRunner().invoke(main, [command, str(path), "--on-error", "null"]).output
        assert "1 answers failed" in output or "1 failed" in output
    files = [file for file in store_path.parent.rglob("*") if file.is_file()]
    assert any(file.parent != store_path.parent for file in files)
    assert not any(b"Zanzibar" in file.read_bytes() for file in files)
    assert "failed" in caplog.text
    assert "Zanzibar" not in caplog.text
