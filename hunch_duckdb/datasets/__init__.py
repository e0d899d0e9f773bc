"""Joins a source's rows to the pipeline that judges them, for the command line."""
