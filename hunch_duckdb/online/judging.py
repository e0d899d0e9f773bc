"""`judge` and `ajudge`: one row at a time, with the same keys and store as SQL."""

import asyncio
import threading
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from hunch_duckdb.errors import ArgumentError
from hunch_duckdb.online.answers import Asking, decide
from hunch_duckdb.online.background import background
from hunch_duckdb.online.pipelines import cached_pipeline, only_node
from hunch_duckdb.online.rows import as_batch, fields_of, texts_read, with_other_fields
from hunch_duckdb.pipeline.pipeline import Pipeline
from hunch_duckdb.process import PerProcess, between_forks
from hunch_duckdb.spec.loading import SpecInput
from hunch_duckdb.spec.project import Project

_NOT_FIELDS = ("max_cost", "store", "on_error")
"""Extra fields are ignored, but a cap must not be."""
_UNSET: Any = type("Unset", (), {"__repr__": lambda _: "unset"})()
"""None is a value that a column named `log` may have."""

# An event loop's own pool has about as many threads as cores, which is too few rows at once.
_asking_threads = PerProcess(lambda: ThreadPoolExecutor(64, "hunch"))
# These are apart, so that a stored row never queues behind rows that are being asked.
_lookup_threads = PerProcess(lambda: ThreadPoolExecutor(4, "hunch-lookup"))


def judge(
    spec: SpecInput | Pipeline,
    row: object = None,
    /,
    *,
    node: Any = _UNSET,
    log: Any = _UNSET,
    shadow: Any = _UNSET,
    **fields: Any,
) -> Any:
    """Decide one row, given as a dict, a Pydantic object or a dataclass, as keywords, or both.

    Returns `{question: {"label", "p", "route", "margin", "cached", ...}}`, or None where a `where` excludes
    the row. A folder gives one of those for each judgment, unless `node` names one. Pass what `load` returns
    to set a cap or a store.

    `log=True` keeps the row, redacted, for `--traffic`. `shadow` is a second spec that answers the logged row
    too. Both happen in the background, and their failures are only logged.
    """
    call = _Call(spec, row, fields, {"node": node, "log": log, "shadow": shadow})
    answers = decide(call.pipeline, call.batch, Asking())
    call.log()
    return answers


async def ajudge(
    spec: SpecInput | Pipeline,
    row: object = None,
    /,
    *,
    node: Any = _UNSET,
    log: Any = _UNSET,
    shadow: Any = _UNSET,
    **fields: Any,
) -> Any:
    """`judge`, without blocking the event loop. Once it is cancelled, it starts no request."""
    loop, looking, cancelled = asyncio.get_running_loop(), Asking(only_stored=True), threading.Event()

    def look_up() -> tuple[_Call, Any]:
        call = _Call(spec, row, fields, {"node": node, "log": log, "shadow": shadow})
        return call, decide(call.pipeline, call.batch, looking)

    call, answers = await loop.run_in_executor(_lookup_threads.get(), look_up)
    if looking.incomplete:
        try:
            ask = partial(decide, call.pipeline, call.batch, Asking(), cancelled=cancelled.is_set)
            answers = await loop.run_in_executor(_asking_threads.get(), ask)
        finally:
            cancelled.set()
    call.log()
    return answers


class _Call:
    """One call's arguments, checked."""

    def __init__(
        self, spec: SpecInput | Pipeline, row: object, fields: Mapping[str, Any], keywords: Mapping[str, Any]
    ) -> None:
        with between_forks:  # Loading imports modules, and a child must not inherit one half imported.
            self._whole = self.pipeline = cached_pipeline(spec)
            project = self._whole.project
            if misplaced := [name for name in _NOT_FIELDS if name in fields and name not in project.columns]:
                raise ArgumentError(
                    f"judge() has no `{misplaced[0]}` setting; nothing asked. For a cap or a store, pass it "
                    "what load(spec, max_cost=..., store=...) returns."
                )
            given = fields_of(row, project)
            settings: dict[str, Any] = {}
            for name, value in keywords.items():
                if value is not _UNSET:
                    (settings if _is_setting(name, value, project, given) else given)[name] = value
            given.update(fields)
            if (node := settings.get("node")) is not None:
                self.pipeline = only_node(self._whole, str(node))
            texts = texts_read(given, self.pipeline.project)
            self.batch, self._shadow = as_batch(texts), settings.get("shadow") or None
            # The text is taken now, because the caller may change its objects once it has the answer.
            self._logged = with_other_fields(texts, given) if settings.get("log") or self._shadow else None

    def log(self) -> None:
        if self._logged is not None:
            background.get().add(self._whole, self.pipeline, self._shadow, self._logged)


def _is_setting(name: str, value: object, project: Project, row: Mapping[str, Any]) -> bool:
    """A column that the spec reads has the first claim on a keyword, unless the row has that column too."""
    if name == "log":
        if name not in project.columns and not (value is None or isinstance(value, bool)):
            background.get().warn(
                f"judge() takes True or False as `log`, not {type(value).__name__}. "
                "It counts as a field, and turns no logging on."
            )
        return isinstance(value, bool) and (name not in project.columns or name in row)
    if name not in project.columns:
        return True
    if name == "node":
        return name in row and isinstance(value, str) and value in project.judgments
    return name in row and (isinstance(value, Pipeline) or hasattr(value, "__fspath__"))
