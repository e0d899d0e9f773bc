import gc
import os

import duckdb
import pytest
from hypothesis import settings

from hunch_duckdb.remote.budget import process_budget
from tests.loopback import KEY, Loopback

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

_PROVIDERS = ("TYPESAFE", "OPENAI", "DEEPSEEK", "OPENROUTER")
_OTHER_PREFIXES = ("AZURE_OPENAI_", "OLLAMA_", "GOOGLE_", "GEMINI_", "CLOUDFLARE_")
_OTHER_URLS = (
    "AZURE_OPENAI_ENDPOINT",
    "AZURE_OPENAI_BASE_URL",
    "OLLAMA_BASE_URL",
    "OLLAMA_HOST",
    "GOOGLE_GEMINI_BASE_URL",
    "CLOUDFLARE_BASE_URL",
)
# These start first, so that no worker is left with a long file while the other has nothing to do.
_SLOWEST = ("test_docs.py", "spark/", "dbt/", "macros/test_in_dbt.py", "engines/", "store/", "distill/")
# Each file runs on one worker. These two run on the same one, because they use `shared_store`.
_WORKER_OF = {"dbt/test_install.py": "test_docs.py"}


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="Fail a test or a file that would be skipped.")


def _failed_if_skipped(report, config):
    if report.skipped and config.getoption("no_skips") and not hasattr(report, "wasxfail"):
        report.outcome, report.longrepr = "failed", f"{report.longrepr[-1]} (--no-skips)"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    return _failed_if_skipped((yield), item.config)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _failed_if_skipped((yield), collector.config)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    def file_of(item):
        return item.nodeid.removeprefix("tests/").partition("::")[0]

    def rank(item):
        return next((n for n, start in enumerate(_SLOWEST) if file_of(item).startswith(start)), len(_SLOWEST))

    items.sort(key=rank)
    for item in items:
        item.add_marker(pytest.mark.xdist_group(_WORKER_OF.get(file_of(item), file_of(item))))
    # Collecting imports many libraries. Searching their objects for garbage again and again is slow.
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def isolated(monkeypatch, tmp_path):
    """No test sees the developer's keys, cap, store or CI files, and none can reach a hosted engine."""
    for name in list(os.environ):
        if name.startswith(("HUNCH_", "GITHUB_", *_PROVIDERS, *_OTHER_PREFIXES)):
            monkeypatch.delenv(name)
    for provider in _PROVIDERS:
        monkeypatch.setenv(f"{provider}_BASE_URL", "use the engine fixture")
    for variable in _OTHER_URLS:
        # No URL even with a scheme put before it, as OLLAMA_HOST allows.
        monkeypatch.setenv(variable, "[use a loopback server")
    monkeypatch.setenv("HUNCH_STORE", str(tmp_path / ".hunch" / "store.duckdb"))
    monkeypatch.setenv("DBT_SEND_ANONYMOUS_USAGE_STATS", "false")
    monkeypatch.setenv("DO_NOT_TRACK", "1")
    monkeypatch.setattr(process_budget, "spent", 0.0)


@pytest.fixture
def store_path(tmp_path):
    return tmp_path / ".hunch" / "store.duckdb"


@pytest.fixture
def shared_store(monkeypatch, isolated, tmp_path_factory):
    """For tests that need the same slow answers of the default engine, which are then computed once."""
    monkeypatch.setenv("HUNCH_STORE", str(tmp_path_factory.getbasetemp() / "shared" / "store.duckdb"))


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
