"""Spark forks its Python workers from this. Importing here, once, saves each of them two seconds."""

import gc
import sys
from importlib import import_module

if __name__ == "__main__":
    # Spark puts its archives first. They hold no bytecode, and are read again for every task.
    sys.path[:] = [path for path in sys.path if not path.endswith((".zip", ".jar"))]
    for name in ("pandas", "pyspark.worker", "hunch_duckdb.spark.fetch"):
        import_module(name)
    gc.freeze()  # A worker collects garbage after every task.
    import_module("pyspark.daemon").manager()
