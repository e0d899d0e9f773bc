"""A reviewer's way through the queue, an item at a time, in the terminal or on the page."""

from collections.abc import Sequence

from hunch_duckdb.errors import ArgumentError
from hunch_duckdb.measure.reviews import DROPPING, Verdict, VerdictLog, reviews_path
from hunch_duckdb.review.queue import Item


class Walk:
    def __init__(self, queue: Sequence[Item], reviewer: str) -> None:
        self.queue, self.reviewer = queue, reviewer
        judgments = {item.judgment: item.evaluation.db.con for item in queue}
        self.logs = {reviews_path(each): VerdictLog(each, con) for each, con in judgments.items()}
        self.passed: list[Verdict | None] = []
        """The line that was written for each finished item, if any was."""

    @property
    def item(self) -> Item | None:
        """The next to decide, or None at the end."""
        return self.queue[len(self.passed)] if len(self.passed) < len(self.queue) else None

    @property
    def skipped_audits(self) -> int:
        passed = zip(self.queue, self.passed, strict=False)
        return sum(item.kind == "audit" and (not line or line.verdict == "skipped") for item, line in passed)

    def decide(self, action: str, label: str = "") -> str:
        """Save what the reviewer chose and move on. Returns their choice, and never how the model fared."""
        item = self.item
        if item and action == "skip":
            verdict = item.skipped(self.reviewer)
        elif item and action in DROPPING:
            verdict = item.verdict(action, "", self.reviewer)
        elif item and action == "both" and item.rivals:
            verdict = item.verdict("both_ok", "|".join(item.rivals), self.reviewer)
        elif item and action == "pick" and label in (each.label for each in item.options):
            verdict = item.picked(label, self.reviewer)
        else:
            raise ArgumentError("That is not a choice for this row. Nothing was saved.")
        if verdict:
            self._log(item).add(verdict)
        self.passed.append(verdict)
        return verdict.label or verdict.verdict.replace("_", " ") if verdict else "skipped"

    def undo(self) -> None:
        if self.passed:
            if self.passed[-1]:
                self._log(self.queue[len(self.passed) - 1]).undo()
            self.passed.pop()

    def _log(self, item: Item) -> VerdictLog:
        return self.logs[reviews_path(item.judgment)]
