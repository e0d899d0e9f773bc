"""Says which logged rows a judgment reads."""

from hunch_duckdb.pipeline.pipeline import Pipeline
from hunch_duckdb.sources.needed import Origin
from hunch_duckdb.spec.project import ROW_NUMBER, Judgment
from hunch_duckdb.store.location import find_store


def completed(origin: Origin, judgment: Judgment, pipeline: Pipeline) -> Origin:
    """Fills in what `traffic(STORE:NAMES)` leaves out, from the pipeline's store and the judgment's roots."""
    store, _, names = origin.source.strip().removeprefix("traffic(").removesuffix(")").rpartition(":")
    if not store.strip() and pipeline.store.path != find_store(origin.base):
        store = str(pipeline.store.path)
    names = names.strip() or ",".join(_joined_roots(judgment, pipeline))
    return origin._replace(source=f"traffic({store}:{names})" if store.strip() else f"traffic({names})")


def logged_key(pipeline: Pipeline, key: str | None) -> str | None:
    """The column that the reader makes unique, with hashes.

    Without a key, a row's number would move as old rows go, and its verdict would seem to be about that row
    of the spec's own source. A key that the spec reads is left alone, or its state would change.
    """
    return None if key in pipeline.project.columns else key or ROW_NUMBER


def _joined_roots(judgment: Judgment, pipeline: Pipeline) -> list[str]:
    """Roots that a union joins must read the same rows. The others may have been given different ones."""
    every = pipeline.project.judgments.values()
    joined = set(judgment.lineage)
    while more := {above for each in every if joined & {*each.lineage} for above in each.lineage} - joined:
        joined |= more
    return [each.name for each in every if each in joined and not each.upstream]
