"""One row's answers: the SQL struct's fields, with `margin` and `cached`."""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from hunch_duckdb.pipeline.decisions import DECIMALS, Decisions, Mask
from hunch_duckdb.pipeline.missing import Fetch, Requests
from hunch_duckdb.pipeline.pipeline import Pipeline
from hunch_duckdb.pipeline.resolver import Resolver
from hunch_duckdb.pipeline.run import Run
from hunch_duckdb.pipeline.state import States
from hunch_duckdb.store.index import Values


class Asking(Fetch):
    """Notes which answers did not come from the store. With `only_stored`, it leaves them missing."""

    def __init__(self, *, only_stored: bool = False) -> None:
        self._only_stored = only_stored
        self.asked: set[tuple[str, str]] = set()
        """By judgment and question."""
        self.computed: set[str] = set()
        """The models whose answers are never stored."""

    def note_lookup(
        self, resolver: Resolver, found: Mapping[str, Values], only: Mapping[str, Mask] | None
    ) -> None:
        if not resolver.engine.stored:
            self.computed.add(resolver.engine.model)

    def handle(self, resolver: Resolver, states: States, requests: Requests, run: Run) -> bool:
        if self._only_stored:
            self.incomplete = True
            return False
        keys = {key for request in requests for key in request.questions}
        self.asked.update((resolver.judgment, name) for name, key in resolver.keys.items() if key in keys)
        return super().handle(resolver, states, requests, run)


def decide(pipeline: Pipeline, batch: Mapping[str, pa.Array], asking: Asking, **settings: Any) -> Any:
    # A service must not stop by surprise, so it has no default cap.
    run = pipeline.new_run(
        id=pipeline.id,
        default_cap=False,
        stops_on_ctrl_c=False,
        on_missing=asking,
        with_lead=True,
        on_progress=lambda *_: None,
        **settings,
    )
    judged, project = pipeline.judge(batch, run), pipeline.project
    if asking.incomplete:
        return None
    row = judged.first_row()
    for name, answers in row.items() if project.nested else [(project.last.name, row)]:
        if answers is not None:
            asker = judged.asker(project.judgments[name], 0).name
            for question, decisions in judged.outcomes[name].decisions.items():
                answer = answers[question]
                answer["margin"] = round(_margin(decisions), DECIMALS)
                answer["cached"] = (asker, question) not in asking.asked and not (
                    asking.computed and decisions.engines[decisions.engine[0]] in asking.computed
                )
    return row


def _margin(decisions: Decisions) -> float:
    """How far the answer is from having another label, from 0 to 1."""
    value: float = decisions.value.item(0)
    if decisions.question.type == "noul":
        return abs(2 * value - 1)
    if decisions.question.type == "score":
        return max(0.0, 1 - 2 * abs(value - int(decisions.label[0])))
    if decisions.distribution is None:
        return value
    odds: list[float] = decisions.distribution[0].tolist()
    return max(0.0, odds.pop(decisions.label[0]) - max(odds, default=0))
