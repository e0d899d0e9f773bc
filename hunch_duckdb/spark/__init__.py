"""A spec as one more column of a DataFrame. See docs/spark.md."""

try:
    from hunch_duckdb.spark.frame import judge_frame
except ModuleNotFoundError as error:
    error.add_note("hunch_duckdb.spark needs PySpark 4.1 or later: install the `spark` extra.")
    raise

__all__ = ["judge_frame"]
