import os

import duckdb
import pytest
from hypothesis import settings

from hunch_duckdb.remote.budget import process_budget
from tests.loopback import KEY, Loopback

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

_PROVIDERS = ("TYPESAFE", "OPENAI", "DEEPSEEK", "OPENROUTER")


@pytest.fixture(autouse=True)
def isolated(monkeypatch, tmp_path):
    """No test sees the developer's keys, cap, store or CI files, and none can reach a hosted engine."""
    for name in list(os.environ):
        if name.startswith(("HUNCH_", "GITHUB_", *_PROVIDERS)):
            monkeypatch.delenv(name)
    for provider in _PROVIDERS:
        monkeypatch.setenv(f"{provider}_BASE_URL", "use the engine fixture")
    monkeypatch.setenv("HUNCH_STORE", str(tmp_path / ".hunch" / "store.duckdb"))
    monkeypatch.setenv("DBT_SEND_ANONYMOUS_USAGE_STATS", "false")
    monkeypatch.setenv("DO_NOT_TRACK", "1")
    monkeypatch.setattr(process_budget, "spent", 0.0)


@pytest.fixture
def store_path(tmp_path):
    return tmp_path / ".hunch" / "store.duckdb"


@pytest.fixture
def engine(monkeypatch, isolated):
    """A loopback server that every hosted engine, in this process and its children, is pointed at."""
    with Loopback() as server:
        for provider in _PROVIDERS:
            monkeypatch.setenv(
                f"{provider}_BASE_URL", server.url if provider == "TYPESAFE" else f"{server.url}/v1"
            )
            monkeypatch.setenv(f"{provider}_API_KEY", KEY)
        monkeypatch.setenv("HUNCH_SYSTEMONE_URL", server.url)
        yield server


@pytest.fixture
def con():
    with duckdb.connect() as connection:
        yield connection
