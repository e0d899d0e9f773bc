"""Reads the rows that a spec's `source` names, and writes tables of results."""
