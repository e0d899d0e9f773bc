import csv
import json
import signal
import subprocess
import sys
from pathlib import Path

import duckdb
import pytest
from click.testing import CliRunner

from hunch_duckdb import judge, register
from hunch_duckdb.cli import main
from tests.loopback import error
from tests.specs import TEAM, THREE, URGENT, write_spec


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("rows.csv").write_text(
        "id,body,zip_p\n" + "".join(f"r{n},row {n}. p=0.9,00123\n" for n in range(20))
    )
    return tmp_path


def hunch(*arguments, code=0, **options):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False, **options)
    assert result.exit_code == code, result.output
    return result.output


def saved(folder=Path(), **changes):
    return write_spec(folder, **{"source": "rows.csv", "key": "id"} | changes)


def read(path):
    return duckdb.sql(f"from '{path}'").to_arrow_table().to_pylist()


def test_lint_reports_spec_and_header_problems_together_and_runs_no_code():
    assert "t.yml: ok" in hunch("lint", saved())
    output = hunch("lint", saved(state="bdy", keey=1, questions={"q": URGENT | {"gold": "gold_q"}}), code=2)
    assert [line.split(": ")[1] for line in output.splitlines()] == ["state", "questions.q.gold", "keey"]
    assert "absent.csv" in hunch("lint", saved(source="absent.csv"), code=2)
    Path("feed.py").write_text("open('ran', 'w')\ndef rows(): return []\n")
    hunch("lint", saved(source="py(feed.py:rows)"))
    assert not Path("ran").exists()


def test_compile_shows_the_exact_first_request_and_the_cost_and_sends_nothing(engine, store_path):
    path = saved(questions=THREE)
    output = hunch("compile", path)
    assert "20 rows: 0 answers stored, 60 to ask in 20 requests, about $0.000" in output
    assert (engine.calls, store_path.exists()) == ([], False)
    hunch("run", path, "--sample", 5)
    assert "15 answers stored, 45 to ask in 15 requests" in hunch("compile", path)
    hunch("run", path)
    assert json.loads(output[output.index("{") : output.rindex("}") + 1]) in [
        call.body for call in engine.calls
    ]


@pytest.mark.parametrize("output", ["out.csv", "out.tsv", "deep/out.parquet"])
def test_run_writes_the_source_as_typed_and_the_flat_answers(engine, output):
    hunch("run", saved(questions={"urgent": URGENT | {"act": 0.9}}), "--output", output)
    answers = {"urgent": "yes", "urgent_p": 0.9, "urgent_pyes": 0.9, "urgent_route": "act"}
    if output.endswith("parquet"):
        found = read(output)
    else:
        with Path(output).open(newline="") as file:
            found = list(csv.DictReader(file, dialect="excel" if "csv" in output else "excel-tab"))
        answers = {name: str(value) for name, value in answers.items()}
    assert found == [
        {"id": f"r{n}", "body": f"row {n}. p=0.9", "zip_p": "00123", **answers} for n in range(20)
    ]


def test_run_replaces_one_table_of_a_database(engine):
    with duckdb.connect("w.duckdb") as con:
        con.execute("create table other as select 1 as x")
    hunch("run", saved(), "--sample", 3, "--output", "w.duckdb:judged")
    hunch("run", saved(), "--output", "w.duckdb:judged")
    with duckdb.connect("w.duckdb") as con:
        assert con.sql("select count(urgent), any_value(x) from judged, other").fetchall() == [(20, 1)]


def test_without_output_only_the_key_and_answers_are_kept(engine, store_path):
    hunch("run", saved())
    assert read(store_path.parent / "target" / "t.parquet")[0] == {
        "id": "r0",
        "urgent": "yes",
        "urgent_p": 0.9,
        "urgent_pyes": 0.9,
    }


def test_a_row_judged_through_one_door_is_free_through_the_others(con, engine):
    register(con, path := saved(state=["body", "zip_p"], questions=THREE))
    judge(path, body="row 0. p=0.9", zip_p="00123")
    con.sql("select t(body, zip_p) from read_csv('rows.csv', all_varchar = true) where id < 'r2'").fetchall()
    hunch("run", path)
    con.sql("select t(body, zip_p) from read_csv('rows.csv', all_varchar = true)").fetchall()
    judge(path, body="row 7. p=0.9", zip_p="00123")
    assert len(engine.calls) == 20


def test_over_the_cap_nothing_is_asked_even_when_each_judgment_would_fit(engine):
    for name in "abcd":
        saved(
            Path("project"),
            judgment=name,
            source="../rows.csv",
            questions={"q": URGENT | {"instructions": name}},
        )
    output = hunch("run", "project", "--max-cost", 0.00035, code=1)
    assert "Would ask 80 answers in 80 requests" in output.splitlines()[-1]
    assert engine.calls == []
    hunch("run", "project", "--max-cost", 0.00035, "--node", "b")
    assert len(engine.calls) == 20


def test_a_project_is_written_side_by_side(engine):
    Path("rows.csv").write_text("id,body\n1,pick=tech p=1\n2,pick=billing p=0\n3,pick=sales\n")
    saved(Path("p"), judgment="top", source="../rows.csv", questions={"team": TEAM})
    for name in ("tech", "billing"):
        write_spec(Path("p"), judgment=name, source="ref(top)", where=f"team == '{name}'")
    Path("p/u.yml").write_text("judgment: both\nunion: [tech, billing]\nquestion: urgent\n")
    assert "up to 3 rows: 0 answers stored, up to 3 to ask" in hunch("compile", "p")
    hunch("run", "p", "-o", "out.parquet")
    found = [(row["team"], row["tech__urgent"], row["urgent"], row["_branch"]) for row in read("out.parquet")]
    assert found == [
        ("tech", "yes", "yes", "tech"),
        ("billing", None, "no", "billing"),
        ("sales", None, None, None),
    ]


def test_a_sample_is_the_same_rows_whatever_their_order(engine):
    hunch("run", saved(), "--sample", 5, "-o", "a.parquet")
    header, *lines = Path("rows.csv").read_text().splitlines()
    Path("other.csv").write_text("\n".join([header, *reversed(lines)]))
    hunch("run", "t.yml", "--sample", 5, "--source", "other.csv", "-o", "b.parquet")
    assert read("a.parquet") == read("b.parquet")[::-1]
    assert len(engine.calls) == 5


@pytest.mark.parametrize(
    ("rows", "output", "code", "message"),
    [
        ("id,body\n1,a\n1,b\n", "o.csv", 1, "line 3: the key 'id' is repeated"),
        ('id,body\n1,a\n2,"b\n3,c\n', "o.csv", 1, "line 3"),
        ("id,text\n1,a\n", "o.csv", 2, "has no column 'body'"),
        ("id,body,Urgent\n1,a,x\n", "o.csv", 1, "'Urgent' and the answer column 'urgent'"),
        ("id,body\n1,a\n", "o.xlsx", 2, "Cannot tell the format"),
        ("id,body\n1,a\n", "rows.csv", 1, "is the source"),
        ("id,body\n1,a\n", "rows.csv/o.csv", 1, "Cannot write"),
        ("id,body\n1,a\nbig," + "word " * 50000 + "\n", "o.csv", 1, 'row big ("word word'),
    ],
    ids=lambda value: str(value)[:30],
)
def test_what_would_fail_later_fails_before_anything_is_paid(engine, rows, output, code, message):
    Path("rows.csv").write_text(rows)
    assert message in hunch("run", saved(), "-o", output, code=code)
    assert (engine.calls, Path("rows.csv").read_text()) == ([], rows)


def test_a_header_alone_gives_an_empty_table(engine):
    Path("rows.csv").write_text("id,body\n")
    hunch("run", saved(), "-o", "out.csv")
    assert Path("out.csv").read_text() == "id,body,urgent,urgent_p,urgent_pyes\n"


def test_a_failed_run_leaves_the_old_output_and_on_error_null_goes_on(engine):
    hunch("run", saved(where="id == ''"), "-o", "out.parquet")
    old = Path("out.parquet").read_bytes()
    engine.fault = lambda call, _: error(422, "no \x1b[31mgood") if "row 3." in call.text else None
    assert "row r3 (" in hunch("run", saved(), "-o", "out.parquet", code=1)
    assert Path("out.parquet").read_bytes() == old
    output = hunch("run", "t.yml", "-o", "out.parquet", "--on-error", "null", color=True)
    assert "1 answers failed" in output
    assert "\x1b" not in output
    assert [row["id"] for row in read("out.parquet") if row["urgent_error"] and not row["urgent"]] == ["r3"]
    assert (len(engine.calls), list(Path().glob(".hunch-draft*"))) == (21, [])


def test_csv_output_is_safe_to_open_in_a_spreadsheet(engine):
    Path("rows.csv").write_text("id,body,=h\n=1+1,@cmd,-1.5\n")
    hunch("run", saved(), "-o", "out.csv")
    assert [line.split(",")[:3] for line in Path("out.csv").read_text().splitlines()] == [
        ["id", "body", "'=h"],
        ["'=1+1", "'@cmd", "-1.5"],
    ]


def test_ctrl_c_drains_and_prints_no_traceback(engine, monkeypatch):
    monkeypatch.setenv("HUNCH_CONCURRENCY", "2")
    engine.latency = 0.3
    command = [sys.executable, "-m", "hunch_duckdb", "run", saved()]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        engine.wait_for(3)
        process.send_signal(signal.SIGINT)
        errors = process.communicate()[1]
    assert process.returncode == 130
    assert errors.startswith(f"t: Stopped by Ctrl-C. {len(engine.calls)} new answers saved")


def test_ask_writes_a_spec_and_answers_with_no_key():
    rows = [
        "Please refund my last payment",
        "Where is my parcel \x1b[2J today?",
        "I want my money back for this",
    ]
    Path("m.csv").write_text(
        "Ticket ID,day,gold,text\n" + "".join(f"{n},2027-01-02,x,{t}\n" for n, t in enumerate(rows))
    )
    output = hunch("ask", "Which topic?", "m.csv", "--options", "refund, parcel delivery")
    assert "local:google/flan-t5-base reads: text\n" in output
    assert [line.split()[:2] for line in output.splitlines()[3:5]] == [
        ["refund", "2"],
        ["parcel", "delivery"],
    ]
    assert "key: Ticket ID" in Path("which_topic.yml").read_text()
    assert "0 new answers" in hunch("run", "which_topic.yml", "--max-cost", 0)
    assert "holds another spec" in hunch("ask", "Which topic?", "m.csv", "--options", "a,b", code=1)


def test_store_shows_spend_and_moves_answers_without_counting_twice(engine):
    assert "no store" in hunch("store")
    hunch("run", saved(questions=THREE))
    assert "60 answers" in (shown := hunch("store"))
    assert "on 20 requests" in shown
    assert "60 new answers and 1 ledger" in hunch("store", "export", "out[1]")
    assert "0 new answers and 0 ledger" in hunch("store", "export", "out[1]")
    assert "60 new answers and 1 ledger" in hunch("store", "--store", "b.duckdb", "import", "out[1]")
    assert "0 new answers and 0 ledger" in hunch("store", "merge", "b.duckdb")
    assert "60 new answers" in hunch("store", "--store", "c.duckdb", "merge", "b.duckdb")
    hunch("run", "t.yml", "--max-cost", 0, env={"HUNCH_STORE": "c.duckdb"})


def test_import_refuses_what_are_not_probabilities(engine):
    hunch("run", saved())
    hunch("store", "export", "out")
    duckdb.sql(
        "copy (select * replace (7 as p_yes) from 'out/answers-v1/*.parquet') to 'out/answers-v1/x.parquet'"
    )
    assert "20 answers that are not probabilities" in hunch("store", "import", "out", code=1)


def test_prune_removes_only_what_matches_and_asks_first(engine):
    hunch("run", saved())
    hunch("run", "t.yml", "--model", "jev-1.16.0")
    hunch("store", "prune", code=2)
    assert "Remove 20 answers?" in hunch("store", "prune", "--model", "jev-1.16.0", input="n\n", code=1)
    assert "Removed 0" in hunch("store", "prune", "--older-than", 1)
    assert "Removed 20" in hunch("store", "prune", "--model", "jev-1.16.0", "--older-than", 0, "--yes")
    assert "on 40 requests" in hunch("store")
    hunch("run", "t.yml", "--max-cost", 0)
    hunch("run", "t.yml", "--max-cost", 0, "--model", "jev-1.16.0", code=1)


@pytest.mark.parametrize(("source", "output"), [("main.m", "main.m"), ("d.m", "M"), ("over_m", "m")])
def test_run_never_replaces_the_table_that_it_reads(engine, source, output):
    with duckdb.connect("d.duckdb") as con:
        con.execute("create table m as from 'rows.csv'; create view over_m as from m")
    options = [saved(source=f"duckdb(d.duckdb:{source})"), "--sample", 2, "--output"]
    assert "would be overwritten" in hunch("run", *options, f"d.duckdb:{output}", code=1)
    for _ in range(2):
        hunch("run", *options, "d.duckdb:judged")
    with duckdb.connect("d.duckdb") as con:
        assert con.sql("select count(*) from m").fetchall() == [(20,)]


def test_a_glob_takes_neither_its_own_output_nor_a_file_without_the_state(engine):
    path = saved(source="*.csv")
    assert "part of the source next time" in hunch("run", path, "--output", "out.csv", code=1)
    hunch("run", path, "--output", "elsewhere/out.csv")
    Path("more.csv").write_text("id,text\nx,hello\n")
    assert "more.csv has no column 'body'" in hunch("run", path, code=1)
    assert len(engine.calls) == 20


def test_ask_stops_at_a_doubtful_header_and_takes_csv_settings(engine):
    Path("rows.csv").write_bytes("Report,2026\nid,message\n1,the café is shut\n".encode("cp1252"))
    asking = ["ask", "Is it urgent?", "rows.csv", "--model"]
    assert "--csv" in hunch(*asking, "jev-1.14.0", code=1)
    assert "header may be lower" in hunch(*asking, "jev-1.14.0", "--csv", "encoding: cp1252", code=1)
    for model in ("jev-1.14.0", "jev-1.16.0"):
        hunch(*asking, model, "--csv", "{encoding: cp1252, skip: 1}")
    assert "holds another spec" in hunch(*asking[:-1], "--csv", "{encoding: cp1252, skip: 1}", code=1)
    assert [call.state for call in engine.calls] == [{"message": "the café is shut"}] * 2


def test_an_export_includes_spend_that_is_still_in_a_journal(engine, store_path):
    hunch("run", saved(), "--sample", 5)
    holding = "import duckdb, sys; c = duckdb.connect(sys.argv[1], read_only=True); input('open\\n')"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", holding, store_path], **pipes) as reader:
        reader.stdout.readline()
        hunch("run", saved())
        hunch("store", "export", "out")
        reader.communicate(b"\n")
    assert sum(entry["requests"] for entry in read("out/ledger-v1/*.parquet")) == 20


def test_an_error_masks_the_key_as_the_spec_does(engine):
    engine.fault = lambda call, _: error(422) if "row 3." in call.text else None
    assert "row [REDACTED] (" in hunch("run", saved(redact=[r"r\d+"]), code=1)
