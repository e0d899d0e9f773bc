"""Specs in a dbt project. Nothing here imports dbt; the plugin in `dbt_hunch` does that."""
