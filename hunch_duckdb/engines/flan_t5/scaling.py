"""Weighs the models' evidence into probabilities."""

from dataclasses import dataclass

import numpy as np

from hunch_duckdb.engines.flan_t5.evidence import Evidence, Numbers
from hunch_duckdb.engines.flan_t5.wording import LETTERS
from hunch_duckdb.engines.protocol import Probabilities
from hunch_duckdb.spec.prompt import Prompt


@dataclass(frozen=True)
class Scaling:
    # Fitted by benchmarks/default_engine.py.
    text_flan: float = 1.05
    text_entailment: float = 0.842
    text_similarity: float = 9.24
    text_bias: float = -1.63
    columns_flan: float = 0.914
    columns_same: float = 2.36
    few_flan: float = 0.487
    few_similarity: float = 4.93
    many_flan: float = 1.32
    many_similarity: float = 11.2
    score_flan: float = 0.685

    # Set, not fitted.
    none_similarity: float = 0.3
    """A catch-all has no words to resemble, so it ties with the best option, up to this."""
    short_tokens: int = 40
    most: float = 0.99
    most_when_unsure: float = 0.65
    yes_when_unreadable: float = 0.49
    """Just under even, so that a blank row is not counted as a yes."""

    def probabilities(self, prompt: Prompt, evidence: Evidence) -> Probabilities:
        scores = self.scores(prompt, evidence)
        shares = np.exp(scores - np.logaddexp.reduce(scores, axis=1, keepdims=True))
        even = 1 / shares.shape[1]
        trusted = evidence.english[:, None] & (not evidence.needs_reasoning)
        most = np.where(trusted, self.most, self.most_when_unsure)
        shares = even + (shares - even) * (most - even) / (1 - even)
        blank = self.yes_when_unreadable if prompt.type == "noul" else even
        return np.where(evidence.readable[:, None], shares[:, : prompt.width], blank)

    def scores(self, prompt: Prompt, evidence: Evidence) -> Numbers:
        """Each label's log probability, give or take a constant."""
        if prompt.type == "noul":
            odds = self._log_odds(evidence)
            return np.hstack([odds, np.zeros_like(odds)])
        if prompt.type == "score":
            return self.score_flan * evidence.logits
        best = np.fmax.reduce(evidence.similarity, axis=1, keepdims=True, initial=0)
        similarity = np.where(
            np.isnan(evidence.similarity), np.minimum(best, self.none_similarity), evidence.similarity
        )
        if prompt.width <= len(LETTERS):
            return self.few_flan * evidence.logits + self.few_similarity * similarity
        # An option that missed the shortlist counts as the least likely one on it.
        logits = np.fmax(evidence.logits, np.nanmin(evidence.logits, axis=1, keepdims=True))
        # The more options there are, the more alike the shortlist is, and the less Flan-T5 tells them apart.
        return np.asarray(
            self.many_flan * len(LETTERS) / prompt.width * logits + self.many_similarity * similarity
        )

    def _log_odds(self, evidence: Evidence) -> Numbers:
        if evidence.entailment is None:
            # Flan-T5 calls two things the same only when they are almost identical.
            return self.columns_flan * evidence.logits + self.columns_same * (evidence.relation == "same")
        # A long text has some word like the question's by chance, so its similarity counts for less.
        similarity = np.clip(np.nan_to_num(evidence.similarity) - 0.1, 0, 0.3)
        similarity *= np.minimum(1, self.short_tokens / evidence.tokens[:, None])
        # Each is compressed around its usual range, so that no one model can overrule the other two.
        return np.asarray(
            self.text_flan * np.arcsinh(evidence.logits - evidence.lean - 0.5)
            + self.text_entailment * np.arcsinh((evidence.entailment[:, None] + 7) / 2)
            + self.text_similarity * similarity
            + self.text_bias
        )
