"""What `hunch diff` finds. These classes are also the schema of its JSON."""

from dataclasses import dataclass
from typing import Literal

from hunch_duckdb.spec.prompt import State


@dataclass
class Move:
    """How many rows went from one label to another, or changed route. None means no answer."""

    old_label: str | None
    new_label: str | None
    rows: int


@dataclass
class Flip:
    row: str
    old_label: str
    old_p: float
    new_label: str
    new_p: float
    gold: str | None
    change: Literal["fixed", "broken"] | None
    noise: bool | None
    state: State


@dataclass
class AccuracyEstimate:
    value: float | None
    low: float | None
    high: float | None
    missing: str | None


@dataclass
class Drop:
    """The columns of the `accuracy_drop` macro, for --max-drop."""

    limit: float
    ruled_out: bool
    value: float | None
    high: float | None
    gold_rows: int | None
    more_gold: int | None
    reason: str | None


@dataclass
class QuestionDiff:
    changed: bool
    regressed: bool
    failed: int
    lapsed: int
    without_row: int
    drop: Drop | None
    """None without --max-drop, and where the change cannot alter a label."""


@dataclass
class ChangedQuestion(QuestionDiff):
    """The columns of the `compare` macro, and the rows behind them. With a `reason`, figures are None."""

    flips: int | None
    noisy_flips: int | None
    gold_rows: int | None
    fixed: int | None
    broken: int | None
    p_value: float | None
    improved: bool | None
    old_accuracy: float | None
    new_accuracy: float | None
    mean_shift: float | None
    mean_absolute_shift: float | None
    route_changes: int | None
    to_act: int | None
    to_review: int | None
    rows: int
    not_asked: int
    no_gold: int
    invalid: int
    reason: str | None
    hidden_by_lapses: bool
    estimates: dict[str, AccuracyEstimate] | None
    """For the "old" and the "new" side, if the question has reviews."""
    moves: list[Move]
    flipped: list[Flip]


@dataclass
class NameChanges:
    added: list[str]
    removed: list[str]
    renamed: dict[str, str]
    """The old name for each new one."""


@dataclass
class JudgmentDiff(NameChanges):
    rows: int
    learned_from: int
    models: list[str]
    questions: dict[str, QuestionDiff]
    multis: dict[str, Drop]
    """With --max-drop, the drop of each multi as a whole."""

    @property
    def drops(self) -> dict[str, Drop]:
        return {name: each.drop for name, each in self.questions.items() if each.drop} | self.multis

    @property
    def changes(self) -> dict[str, ChangedQuestion]:
        return {name: each for name, each in self.questions.items() if isinstance(each, ChangedQuestion)}


@dataclass
class AffectedExposure:
    name: str
    kind: str | None
    owner: str | None
    judgment: str
    through: list[str]
    rows: int | None
    """Rows whose change it can see. None when its whole judgment is removed."""


@dataclass
class ProjectDiff(NameChanges):
    version: int
    against: str
    regressed: bool
    incomplete: bool
    drop_ruled_out: bool | None
    """None without --max-drop."""
    unpaired: list[str]
    """Removed questions with gold that an added question may have replaced, as `judgment.question`."""
    judgments: dict[str, JudgmentDiff]
    exposures: list[AffectedExposure]
