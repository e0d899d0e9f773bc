"""Registers a dbt project's specs as SQL functions."""

import logging
import os
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import duckdb
from dbt.adapters.duckdb.plugins import BasePlugin
from dbt_common.exceptions import DbtRuntimeError
from duckdb import DuckDBPyConnection

from dbt_hunch import internals
from hunch_duckdb import errors
from hunch_duckdb.dbt.functions import SPEC_FOLDER, functions_called
from hunch_duckdb.dbt.incremental import Increment
from hunch_duckdb.dbt.invocation import Invocation
from hunch_duckdb.dbt.node import Node
from hunch_duckdb.dbt.settings import Settings, read_settings
from hunch_duckdb.dbt.staleness import Provenance
from hunch_duckdb.sources.dbt_model import COPY_TO_VARIABLE

# DuckDB wraps an exception from a function in its own words and a traceback.
_ERROR_NAMES = "|".join(each.__name__ for each in (errors.HunchError, *errors.HunchError.__subclasses__()))
_OUR_ERROR = re.compile(rf"executing the UDF: (?:{_ERROR_NAMES}): (.*?)(?:\n\nAt:|\Z)", re.DOTALL)
_CREATE_VIEW = re.compile(r"\bcreate (or replace )?view\b", re.IGNORECASE)

log = logging.getLogger("hunch")


def settings_in(credentials: Any, variables: dict[str, Any]) -> Settings:
    """Read from the profile, because the config that a plugin is handed has DuckDB's settings mixed in."""
    entries = [each for each in credentials.plugins or () if each.module.partition(".")[0] == "dbt_hunch"]
    if len(entries) != 1:
        raise errors.HunchError("List `module: dbt_hunch` once under the target's `plugins` in profiles.yml.")
    return read_settings(entries[0].config or {}, variables, internals.current_target())


class Plugin(BasePlugin):
    """dbt-duckdb keeps one plugin and one connection for all the commands that a process runs."""

    def initialize(self, plugin_config: dict[str, Any]) -> None:
        self._lock = threading.Lock()
        self._invocation: Invocation | None = None
        self._registered: Invocation | None = None
        self._logging_for: str | None = None

    def configure_connection(self, conn: DuckDBPyConnection) -> None:
        self._connection, self._registered = conn, None

    def modify_cursor(self, cursor: Any) -> Any:
        if os.environ.get(COPY_TO_VARIABLE):
            return cursor
        node = internals.current_node()
        with _as_dbt_errors():
            invocation = self._current()
            invocation.add_macros(cursor, node)
        return _Cursor(cursor, node, invocation)

    def _current(self) -> Invocation:
        """The running command's Invocation, made and registered by the first thread that needs it."""
        invocation_id, command, project_dir, variables = internals.current_command()
        with self._lock:
            if self._invocation is None or self._invocation.id != invocation_id:
                settings = settings_in(self.creds, variables)
                if self._logging_for != invocation_id:  # First, because loading the specs may warn.
                    self._logging_for = invocation_id
                    internals.log_to_dbt_until_the_end(self._finish)
                self._invocation = Invocation(invocation_id, command, project_dir, settings)
                if not self._invocation.functions:
                    log.warning("There are no specs in %s.", project_dir / SPEC_FOLDER)
            if self._registered is not self._invocation:
                self._invocation.require_free_names(self._connection)
                self._invocation.add_functions(self._connection)
                self._registered = self._invocation
            return self._invocation

    def _finish(self) -> None:
        if self._invocation and self._invocation.id == self._logging_for:
            self._invocation.finish()


@contextmanager
def _as_dbt_errors() -> Iterator[None]:
    try:
        yield
    except errors.HunchError as error:
        raise DbtRuntimeError(f"hunch: {error}") from error  # dbt prints this without a traceback.
    except duckdb.Error as error:
        if ours := _OUR_ERROR.search(str(error)):
            raise type(error)(f"hunch: {ours[1]}") from error
        raise


class _Cursor:
    """Sees each of a node's statements, and shortens hunch's errors to their message."""

    def __init__(self, cursor: Any, node: Node, invocation: Invocation) -> None:
        self._cursor, self._node, self._invocation = cursor, node, invocation
        sampling = invocation.sampling(cursor, node)
        # A cursor without a node may be that of `hunch cost`, which previews its own queries.
        self._increment = Increment(sampling if node.id else cursor, node)
        self._provenance = Provenance(cursor, node, invocation)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._cursor, name)

    def execute(self, sql: str, *parameters: Any) -> Any:
        if self._node.materialized == "view" and _CREATE_VIEW.search(sql):
            for name in functions_called(sql, self._invocation.functions):
                log.warning(
                    "%s is a view that calls %s. Models that read it may buy answers, and nothing "
                    "outside dbt can read it. Make it a table or incremental.",
                    self._node.name,
                    name,
                )
        with _as_dbt_errors():
            if "getvariable('hunch_measured')" in sql:  # Only the macros of 0.1.0 read this.
                raise errors.HunchError(
                    "The dbt package is older than the plugin. If `hunch init --dbt` made this project, run "
                    "`hunch sync`. Otherwise update the package in packages.yml, and run `dbt deps`."
                )
            if self._increment.adds_to_old_rows(sql):
                self._provenance.refuse_to_mix()
            self._increment.execute(sql, *parameters)
        self._provenance.after(sql, self._increment.rows)
        return self

    def interrupt(self) -> None:
        """dbt cancels a command this way, on Ctrl-C or under --fail-fast."""
        self._invocation.cancelled.set()
        self._cursor.interrupt()

    def fetchall(self) -> Any:
        with _as_dbt_errors():
            return self._cursor.fetchall()
