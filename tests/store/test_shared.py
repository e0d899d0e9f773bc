"""Machines that share a store. Each has a store file of its own, and only the shared store is common."""

import os
import shutil
import socket
import subprocess
import sys
import threading
import uuid
from pathlib import Path

import httpx
import pytest

from hunch_duckdb import judge, load
from hunch_duckdb.store import shared
from hunch_duckdb.store.shared_files import SharedFiles
from tests.cli.test_commands import folder, hunch, saved  # noqa: F401
from tests.loopback import error
from tests.specs import as_in_sql

_SERVER = """
import sys
from moto.server import ThreadedMotoServer
server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
server.start()
print(server.get_host_and_port()[1], flush=True)
sys.stdin.read()
"""


def s3_url(port, bucket):
    return (
        f"s3://made:up-secret@{bucket}/hunch?endpoint_override=127.0.0.1:{port}&scheme=http&region=us-east-1"
    )


@pytest.fixture(scope="module", autouse=True)
def no_aws():
    """No client may look for credentials or a region anywhere but here."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        settings = {"ACCESS_KEY_ID": "made", "SECRET_ACCESS_KEY": "up", "EC2_METADATA_DISABLED": "true"}
        settings |= {"REGION": "us-east-1", "DEFAULT_REGION": "us-east-1"}
        settings |= {"CONFIG_FILE": os.devnull, "SHARED_CREDENTIALS_FILE": os.devnull}
        for name, value in settings.items():
            patch.setenv(f"AWS_{name}", value)
        patch.setenv("no_proxy", "127.0.0.1")
        yield


@pytest.fixture(scope="module")
def s3_port(no_aws):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", _SERVER], **pipes) as server:
        yield int(server.stdout.readline())
        server.kill()


@pytest.fixture
def bucket(s3_port, monkeypatch):
    name = uuid.uuid4().hex
    httpx.put(f"http://127.0.0.1:{s3_port}/{name}", trust_env=False).raise_for_status()
    monkeypatch.setenv("HUNCH_SHARED_STORE", s3_url(s3_port, name))


@pytest.fixture
def drive(tmp_path, monkeypatch):
    (tmp_path / "drive").mkdir()
    monkeypatch.setenv("HUNCH_SHARED_STORE", str(tmp_path / "drive"))
    return tmp_path / "drive"


@pytest.fixture
def on(monkeypatch, tmp_path):
    def run(machine, *arguments, code=0):
        monkeypatch.setenv("HUNCH_STORE", str(tmp_path / machine / "store.duckdb"))
        return " ".join(hunch(*arguments, code=code).split())

    return run


def test_what_one_machine_bought_before_it_failed_is_not_bought_again(engine, bucket, on):
    engine.fault = lambda call, reply: error(400) if "row 7." in call.text else None
    on("laptop", "run", saved(), code=1)
    engine.fault, asked = None, len(engine.calls)
    assert "19 answers stored, 1 to ask" in on("ci", "compile", "t.yml")
    on("ci", "run", "t.yml")
    on("laptop", "run", "t.yml")
    assert len(engine.calls) == asked + 1
    assert "Pulled 20 new answers and 2 ledger entries" in on("new", "store", "pull")
    assert "Pushed 0 new answers and 0 ledger entries" in on("new", "store", "push")


def test_programs_that_run_at_once_and_push_on_exit_lose_nothing(engine, bucket, on):
    program = """
import sys, duckdb, hunch_duckdb, hunch_duckdb.remote.tally
hunch_duckdb.remote.tally._REPORT_EVERY_SECONDS = 600  # A busy machine would print its progress.
con = duckdb.connect()
hunch_duckdb.register(con, "t.yml", store=f"{sys.argv[1]}/store.duckdb")
con.sql(f"select t(body) from 'rows.csv' where id[2:]::int % 2 = {sys.argv[1]}").fetchall()
print(flush=True)
sys.stdin.read()
"""
    saved()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    jobs = [subprocess.Popen([sys.executable, "-c", program, half], **pipes) for half in "01"]
    for job in jobs:
        job.stdout.readline()
    for job in jobs:
        job.stdin.close()
    assert [(job.stderr.read(), job.wait()) for job in jobs] == [(b"", 0)] * 2
    on("third", "run", "t.yml")
    assert len(engine.calls) == 20


def test_nothing_is_bought_while_it_cannot_be_reached_or_written(engine, s3_port, on, monkeypatch):
    on("laptop", "run", saved(), "--sample", 2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        places = [s3_url(closed.getsockname()[1], "team"), s3_url(s3_port, "no-such-bucket"), "unmounted"]
        for place in places:
            monkeypatch.setenv("HUNCH_SHARED_STORE", place)
            output = on("laptop", "run", "t.yml", code=1)
            assert "Nothing is bought" in output
            assert "up-secret" not in output
    assert len(engine.calls) == 2
    assert "Judged a sample of 2 rows" in on("laptop", "run", "t.yml", "--sample", 2)
    assert "goes on without it" in on("laptop", "run", "t.yml", "--sample", 1, "--model", "local:minilm")


def test_a_failed_push_fails_the_command_and_is_made_up_later(engine, drive, on):
    def unmount(call, reply):
        shutil.rmtree(drive, ignore_errors=True)

    engine.fault = unmount
    assert "the next command pushes them" in on("laptop", "run", saved(), "-o", "out.csv", code=1)
    assert Path("out.csv").exists()
    drive.mkdir()
    on("laptop", "run", "t.yml")
    on("ci", "run", "t.yml")
    on("ci", "store", "prune", "--older-than", 0, "--yes")
    on("ci", "run", "t.yml")
    assert len(engine.calls) == 20


def test_a_service_pushes_while_it_runs(engine, drive, monkeypatch):
    monkeypatch.setattr(shared, "_EVERY_SECONDS", 0)
    pushed, write = threading.Event(), SharedFiles.write

    def write_and_tell(files, name, data):
        write(files, name, data)
        if name.startswith("ledger"):
            pushed.set()

    monkeypatch.setattr(SharedFiles, "write", write_and_tell)
    answer = judge(saved(), body="one row")
    assert pushed.wait(60)
    assert as_in_sql(
        judge(load("t.yml", store="other/store.duckdb", max_cost=0), body="one row")
    ) == as_in_sql(answer)


def test_a_target_names_it_and_a_damaged_file_is_named(engine, on):
    Path("team").mkdir()
    on("laptop", "run", saved(targets={"ci": {"shared_store": "team"}}), "--target", "ci")
    Path("team/answers-v1/.unfinished.parquet").write_text("half")
    on("ci", "run", "t.yml", "--target", "ci")
    Path("team/answers-v1/damaged.parquet").write_text("this is not Parquet")
    assert "team/answers-v1/damaged.parquet" in on("new", "run", "t.yml", "--target", "ci", code=1)
    assert len(engine.calls) == 20


def test_two_versions_of_a_model_never_meet(engine, on, monkeypatch):
    saved(model="openai:gpt-4o")
    for machine, version, rows in (("old", "2024-05-13", "a\nb"), ("new", "2024-08-06", "c")):
        Path("rows.csv").write_text("id,body\n" + "".join(f"{row},{row}\n" for row in rows.split()))
        engine.fault = lambda call, reply, version=version: reply.update(model=f"gpt-4o-{version}")
        on(machine, "run", "t.yml")
    Path("team").mkdir()
    on("old", "store", "export", "racing")
    write = SharedFiles.write

    def write_as_another_job_does(files, name, data):
        shutil.copytree("racing", "team", dirs_exist_ok=True)
        write(files, name, data)

    with monkeypatch.context() as patch:
        patch.setattr(SharedFiles, "write", write_as_another_job_does)
        assert "two versions" in on("new", "store", "push", "team", code=1)
    assert "two versions" in on("new", "store", "push", "team", code=1)
    monkeypatch.setenv("HUNCH_SHARED_STORE", "team")
    assert "gpt-4o-2024-05-13" in on("third", "run", "t.yml", code=1)
    assert "Pulled 2 new answers" in on("fourth", "store", "pull")
