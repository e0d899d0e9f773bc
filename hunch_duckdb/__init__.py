"""A model's decisions as a DuckDB function, with tests that say how often they are right."""

from importlib import import_module
from typing import TYPE_CHECKING

from hunch_duckdb.errors import HunchError
from hunch_duckdb.process import between_forks

if TYPE_CHECKING:
    from hunch_duckdb.agents.agent_spec import spec_from_agent
    from hunch_duckdb.agents.model_spec import spec_from_model
    from hunch_duckdb.agents.outputs import judge_model, to_model
    from hunch_duckdb.commands.diff import diff
    from hunch_duckdb.commands.lint import lint
    from hunch_duckdb.commands.results import results
    from hunch_duckdb.commands.run import run
    from hunch_duckdb.commands.test import test
    from hunch_duckdb.frame import judge_frame
    from hunch_duckdb.online.background import flush
    from hunch_duckdb.online.judging import ajudge, judge
    from hunch_duckdb.pipeline.loading import columns, load
    from hunch_duckdb.remote.budget import Budget
    from hunch_duckdb.remote.daily_budget import DailyBudget
    from hunch_duckdb.spec.yaml_text import spec_yaml
    from hunch_duckdb.sql.register import register

    __version__: str

__all__ = [
    "Budget",
    "DailyBudget",
    "HunchError",
    "ajudge",
    "columns",
    "diff",
    "flush",
    "judge",
    "judge_frame",
    "judge_model",
    "lint",
    "load",
    "register",
    "results",
    "run",
    "spec_from_agent",
    "spec_from_model",
    "spec_yaml",
    "test",
    "to_model",
]

# Imported on first use, so that `hunch --help` and `dbt parse` do not wait for DuckDB and Arrow.
_MODULES = {
    "Budget": "remote.budget",
    "DailyBudget": "remote.daily_budget",
    "ajudge": "online.judging",
    "columns": "pipeline.loading",
    "diff": "commands.diff",
    "flush": "online.background",
    "judge": "online.judging",
    "judge_frame": "frame",
    "judge_model": "agents.outputs",
    "lint": "commands.lint",
    "load": "pipeline.loading",
    "register": "sql.register",
    "results": "commands.results",
    "run": "commands.run",
    "spec_from_agent": "agents.agent_spec",
    "spec_from_model": "agents.model_spec",
    "spec_yaml": "spec.yaml_text",
    "test": "commands.test",
    "to_model": "agents.outputs",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name == "__version__":
            return import_module("importlib.metadata").version("hunch-duckdb")
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        with between_forks:  # A child that inherited a half-imported module would wait for it for ever.
            value = globals()[name] = getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return __all__
