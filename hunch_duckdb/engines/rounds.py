"""A choice with more options than one request can weigh: each group is asked, and then the best of them.

Codes of two letters or digits would need one request, but tokenizers split them in different ways, and a
server reports the second token's odds only after the first token that it happened to sample.
"""

import math
from collections.abc import Iterable, Sequence
from itertools import pairwise

from hunch_duckdb.spec.models import NONE_OPTION
from hunch_duckdb.spec.prompt import Prompt, as_text

_ELSEWHERE = "(an option that is not listed here)"
_LEAST = 1e-9


class Rounds:
    """Stored answers depend on every rule here, so a change needs a new wording in the chat engines."""

    def __init__(self, prompt: Prompt, most: int) -> None:
        self._prompt, self._most = prompt, most
        self._described = dict(zip(prompt.labels, prompt.descriptions, strict=True))
        # Most groups lack the right option, which is not the same as no option being right.
        labels = [label for label in prompt.labels if label not in (NONE_OPTION, _ELSEWHERE)]
        self._ungrouped = [label for label in prompt.labels if label not in labels]
        count = math.ceil(len(labels) / (most - 1))
        edges = [len(labels) * n // count for n in range(count + 1)]
        self._members = [labels[start:end] for start, end in pairwise(edges)]

    @property
    def groups(self) -> list[Prompt]:
        return [self._choice([*members, _ELSEWHERE]) for members in self._members]

    @property
    def longest_final(self) -> Prompt:
        """Stands in for the final in estimates, which come before the groups are answered."""
        sizes = {
            label: len(f"{label}{as_text(text or '')}".encode()) for label, text in self._described.items()
        }
        return self._choice(sorted(sizes, key=sizes.__getitem__)[-self._most :])

    def final(self, answers: Sequence[Sequence[float]]) -> Prompt:
        """Each group's likeliest option, and then the likeliest of the rest, in the spec's order."""
        odds = self._odds(answers)
        winners = [max(members, key=odds.__getitem__) for members in self._members]
        ranked = dict.fromkeys([*self._ungrouped, *winners, *sorted(odds, key=lambda label: -odds[label])])
        return self._choice(sorted([*ranked][: self._most], key=self._prompt.labels.index))

    def combined(self, answers: Sequence[Sequence[float]]) -> list[float]:
        """From the groups' answers and then the final's.

        An option that missed the final keeps the ratio that it had to the finalists of its own group.
        """
        *groups, final = answers
        odds, weights = self._odds(groups), dict(zip(self.final(groups).labels, final, strict=True))
        for members in self._members:
            finalists = [label for label in members if label in weights]
            scale = sum(weights[label] for label in finalists) / sum(odds[label] for label in finalists)
            weights |= {label: scale * odds[label] for label in members if label not in finalists}
        total = sum(weights.values())
        return [round(weights[label] / total, 9) for label in self._prompt.labels]

    def _odds(self, answers: Sequence[Sequence[float]]) -> dict[str, float]:
        return {
            label: max(p, _LEAST)
            for members, answer in zip(self._members, answers, strict=True)
            for label, p in zip(members, answer[:-1], strict=True)
        }

    def _choice(self, labels: Iterable[str]) -> Prompt:
        return Prompt(
            "choice", self._prompt.instructions, {each: self._described.get(each) for each in labels}
        )
