"""What it takes to send states to the teacher: its list price, or for a free one a measure of work."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hunch_duckdb.distill.thresholds import Thresholds
from hunch_duckdb.distill.training_set import Numbers, Positions
from hunch_duckdb.engines.registry import Engine
from hunch_duckdb.pipeline.decisions import Mask
from hunch_duckdb.pipeline.pacing import QUESTION_BYTES
from hunch_duckdb.spec.project import Judgment


def is_paid(engine: Engine) -> bool:
    return bool(engine.remote and (price := engine.price) and price.of(1, 1))


def text_bytes(states: pa.Table) -> Positions:
    sizes: Positions = np.sum(
        [np.asarray(pc.binary_length(each), np.intp) for each in states.columns], axis=0
    )
    return sizes


@dataclass(frozen=True)
class Prices:
    request: Numbers
    """For each state, a request without its questions."""
    question: Numbers
    """What each question adds to a request."""
    most_questions: int
    """In one request."""

    @classmethod
    def of(cls, engine: Engine, judgment: Judgment, states: pa.Table) -> "Prices":
        prompts = [{name: each.prompt} for name, each in judgment.questions.items()]
        if not engine.remote:
            return cls((text_bytes(states) + QUESTION_BYTES).astype(float), np.zeros(len(prompts)), 1)
        most = engine.max_questions or len(prompts)
        if not is_paid(engine) or not (price := engine.price):
            return cls(np.ones(len(states)), np.zeros(len(prompts)), most)
        sent = (states.column(0) if isinstance(judgment.spec.state, str) else states).to_pylist()
        with_first = np.array([price.of(engine.likely_tokens(state, prompts[0]), 1) for state in sent])
        alone = np.array([price.of(engine.likely_tokens("", each), 1) for each in prompts])
        added = alone - (price.of(engine.likely_tokens("", {}), 1) if most > 1 else alone.min())
        return cls(with_first - added[0], added, most)

    def take(self, rows: Positions | slice) -> "Prices":
        return replace(self, request=self.request[rows])

    def by_state(self, asked: Mask) -> Numbers:
        """`asked` has a row for each question and a column for each state."""
        prices: Numbers = np.ceil(asked.sum(axis=0) / self.most_questions) * self.request
        return prices + self.question @ asked

    def by_step(self, thresholds: Thresholds, p: Numbers, missing: Mask | bool, weights: Numbers) -> Numbers:
        """The weighted total at each step, of the answers that are `missing` from the store."""
        sent = np.where(missing, thresholds.sent_from(p), thresholds.steps)
        # A state needs one more request each time that its questions overflow the last.
        parts = [(each, self.request) for each in np.sort(sent, axis=0)[:: self.most_questions]]
        parts += zip(sent, self.question, strict=True)
        added = [np.bincount(steps, weights * price, thresholds.steps + 1) for steps, price in parts]
        totals: Numbers = np.sum(added, axis=0)[:-1].cumsum()
        return totals
