"""Paid answers and what they cost, in a DuckDB file that many processes share."""

import os

import filelock  # noqa: F401

from hunch_duckdb.process import between_forks

if hasattr(os, "register_at_fork"):
    # The newest hook runs first, and ours must run before filelock locks itself for the fork.
    os.register_at_fork(before=between_forks.before)
