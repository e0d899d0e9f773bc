"""A spec as a DuckDB function."""
