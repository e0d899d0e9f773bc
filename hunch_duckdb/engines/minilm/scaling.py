"""Turns cosines into probabilities that claim no more than resemblance can show."""

from dataclasses import dataclass

import numpy as np

from hunch_duckdb.engines.minilm.match import AFFIRMED, AVERAGE_WORD, BEST_WORD, SENTENCE, Matches
from hunch_duckdb.engines.minilm.phrases import Reading
from hunch_duckdb.engines.protocol import Probabilities
from hunch_duckdb.spec.models import NONE_OPTION
from hunch_duckdb.spec.prompt import Prompt


@dataclass(frozen=True)
class Scaling:
    # Fitted by benchmarks/fit_minilm.py.
    yes_slope: float = 19.1
    yes_threshold: float = 0.312
    option_slope: float = 13.5
    option_threshold: float = 0.308

    # Set, not fitted: NLU++'s labels follow its wording so closely that a fit would trust words too much.
    best_word_share: float = 0.25
    option_word_weight: float = 0.2
    most_when_found: float = 0.98
    most_when_absent: float = 0.8
    """An angry message need not say "angry", so missing words never make a sure no."""
    most_when_reasoning: float = 0.65

    def probabilities(self, prompt: Prompt, reading: Reading, matches: Matches) -> Probabilities:
        if prompt.type == "noul":
            return self.yes_no(matches, reading)
        none = prompt.labels.index(NONE_OPTION) if NONE_OPTION in prompt.labels else None
        return self.options(self.similarity(matches, reading), reading.needs_reasoning, none)

    def yes_no(self, matches: Matches, reading: Reading) -> Probabilities:
        """P(yes): how far the yes side's words beat both the threshold and the no side's words."""
        yes = np.array(reading.labels) == 0
        evidence = self._word_evidence(matches)
        against = np.fmax.reduce(evidence[:, ~yes], axis=1, initial=self.yes_threshold)
        lean = np.tanh(self.yes_slope * (evidence[:, yes].mean(axis=1) - against) / 2)

        # "I don't want a refund" and "I didn't get my refund" look alike, so neither is a sure yes.
        negated = matches[:, yes, AFFIRMED].max(axis=1) < matches[:, yes, BEST_WORD].max(axis=1)
        most = np.where(negated, self.most_when_absent, self.most_when_found)
        most = np.where(lean < 0, self.most_when_absent, most)
        if reading.needs_reasoning:
            most = np.full_like(most, self.most_when_reasoning)
        return np.asarray(0.5 + np.nan_to_num(lean) * (most - 0.5))[:, None]

    def yes_similarity(self, matches: Matches, reading: Reading) -> Matches:
        return np.asarray(
            self._word_evidence(matches)[:, np.array(reading.labels) == 0].mean(axis=1, keepdims=True)
        )

    def _word_evidence(self, matches: Matches) -> Matches:
        share = self.best_word_share
        return share * matches[..., BEST_WORD] + (1 - share) * matches[..., AVERAGE_WORD]

    def similarity(self, matches: Matches, reading: Reading) -> Matches:
        """Row by option: halfway between the option as a whole and its best phrase."""
        phrases = matches[..., SENTENCE] + self.option_word_weight * matches[..., AVERAGE_WORD]
        _, wholes = np.unique(reading.labels, return_index=True)
        return np.asarray((phrases[:, wholes] + np.fmax.reduceat(phrases, wholes, axis=1)) / 2)

    def options(self, similarity: Matches, needs_reasoning: bool, none: int | None = None) -> Probabilities:
        """A softmax with one hidden option, "nothing fits", whose share is spread over the real ones.

        `none` is the position of none_of_these, which takes most of that share.
        """
        weights = np.nan_to_num(np.exp(self.option_slope * (similarity - self.option_threshold)))
        total = weights.sum(axis=1, keepdims=True)
        even = np.full(weights.shape[1], 1 / weights.shape[1])
        unmatched = even
        if none is not None:
            unmatched = np.full_like(even, (1 - self.most_when_reasoning) / (len(even) - 1))
            unmatched[none] = self.most_when_reasoning
        shares = np.where(total > 0, (weights + unmatched) / (total + 1), even)

        most = self.most_when_reasoning if needs_reasoning else self.most_when_found
        return np.asarray(even + (shares - even) * (most - even) / (1 - even))
