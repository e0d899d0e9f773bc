"""What `hunch test` finds. These classes are also the schema of the results file."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal

from hunch_duckdb.spec.models import Severity
from hunch_duckdb.spec.prompt import State

VERSION = 1


@dataclass
class Share:
    """A value with its 95% interval, or the reason that there is none."""

    value: float | None
    ci: tuple[float, float] | None
    rows: int
    reason: str | None


@dataclass
class Accuracy(Share):
    basis: Literal["gold", "reviews"]
    missing: str | None
    """What the reviews still lack before they can correct it."""


@dataclass
class ReviewedAccuracy(Accuracy):
    audits: int | None
    skipped: int | None = None


Statistics = dict[str, ReviewedAccuracy | Accuracy | Share | float | None]
"""By macro, as in `STATISTICS`. The results file holds them directly under their question or metric."""


@dataclass
class Outcome:
    check: str
    passed: bool
    value: float | None
    limit: float
    reason: str | None
    message: str
    severity: Severity

    @property
    def status(self) -> Literal["PASS", "WARN", "FAIL"]:
        return "PASS" if self.passed else "WARN" if self.severity == "warn" else "FAIL"


@dataclass
class CheckResult(Outcome):
    rows: int


@dataclass
class ExampleResult(Outcome):
    name: str


@dataclass
class SkippedCheck:
    check: str
    value: float | None
    message: str


@dataclass
class GoldCounts:
    rows: int
    from_reviews: int = 0
    dropped: int = 0
    lapsed: int = 0
    without_row: int = 0


@dataclass
class ActAdvice:
    act: float | None
    automated: float | None
    accuracy: float | None
    low: float | None
    reason: str | None
    limit: float


@dataclass
class DialStep:
    threshold: float
    side: str
    rows: int
    automated: float | None
    error_rate: float | None
    low: float | None
    high: float | None


@dataclass
class ReliabilityBin:
    bin_low: float
    bin_high: float
    rows: int
    share: float | None
    stated: float | None
    observed: float | None
    low: float | None
    high: float | None


@dataclass
class RocPoint:
    threshold: float | None
    false_positive_rate: float
    true_positive_rate: float


@dataclass
class Confusion:
    gold: str
    label: str
    rows: int
    share: float | None


@dataclass
class Mistake:
    row: str
    position: int
    label: str
    p: float
    gold: str
    digest: str
    state: State | None = None
    """The results file leaves it out. `digest` is its hash, by which it is found again in the source."""


@dataclass
class LabelResult:
    label: str
    raw: float
    """The share of answers. `value`, from `low` to `high`, is the true share."""
    value: float | None
    low: float | None
    high: float | None
    rows: int = 0
    """With this label as gold."""
    precision: float | None = None
    recall: float | None = None
    f1: float | None = None


@dataclass
class Segment:
    by: str
    segment: str
    asked: int
    statistics: Statistics
    true_rate: LabelResult | None = None


@dataclass
class BaselineResult:
    """The baseline and the model on the same rows."""

    text: str
    rows: int
    accuracy: float
    model_accuracy: float
    p_value: float
    model_is_better: bool


@dataclass
class Uncalibrated:
    calibration_error: float | None
    reliability: list[ReliabilityBin]


@dataclass
class Act:
    threshold: float | dict[str, float]
    automated: float | None
    """The share of all answers that are acted on."""
    judged: int = 0
    """How many of those have gold."""
    wrong: float | None = None


@dataclass
class Escalated:
    """The rows that have the second engine's answer."""

    model: str
    rows: int
    of: int
    acted_on: int
    with_gold: int
    right: int


@dataclass
class NoneOfThese:
    rows: int
    share: float | None


@dataclass(kw_only=True)
class QuestionResult:
    type: str
    failed: int
    gold: GoldCounts
    statistics: Statistics
    act: Act | None = None
    escalated: Escalated | None = None
    none_of_these: NoneOfThese | None = None
    advice: ActAdvice | None = None
    dial: list[DialStep] = field(default_factory=list)
    reliability: list[ReliabilityBin] = field(default_factory=list)
    roc: list[RocPoint] = field(default_factory=list)
    confusions: list[Confusion] = field(default_factory=list)
    mistakes: list[Mistake] = field(default_factory=list)
    labels: list[LabelResult] = field(default_factory=list)
    segments: list[Segment] = field(default_factory=list)
    baseline: BaselineResult | None = None
    uncalibrated: Uncalibrated | None = None
    not_checked: list[SkippedCheck] = field(default_factory=list)
    checks: list[CheckResult]


@dataclass
class MetricResult:
    rule: str
    statistics: Statistics
    checks: list[CheckResult]
    true_rate: LabelResult | None = None
    segments: list[Segment] = field(default_factory=list)


@dataclass(kw_only=True)
class JudgmentResult:
    passed: bool
    spec_hash: str | None = None
    model: str
    rows: int
    not_asked: int
    empty: int = 0
    learned_from: int
    weighted: bool
    questions: dict[str, QuestionResult]
    metrics: dict[str, MetricResult]
    examples: list[ExampleResult]
    fingerprint: dict[str, str]

    @property
    def subjects(self) -> dict[str, QuestionResult | MetricResult]:
        return {**self.questions, **self.metrics}

    def outcomes(self) -> Iterator[tuple[str, Outcome]]:
        """Every check and example, with the name of what it is about."""
        for name, subject in self.subjects.items():
            yield from ((name, check) for check in subject.checks)
        yield from (("examples", example) for example in self.examples)


@dataclass
class Options:
    source: str | None = None
    model: str | None = None
    node: str | None = None
    sample: int | None = None
    target: str | None = None

    @property
    def given(self) -> dict[str, str | int]:
        return {name: value for name, value in vars(self).items() if value}


@dataclass(kw_only=True)
class ProjectResult:
    version: int = VERSION
    command: Literal["test"] = "test"
    spec: str | None = None
    """The path that was tested, which 0.1.0 did not record."""
    passed: bool
    finished_at: str
    git_sha: str | None = None
    cost: float | None = None
    """Dollars that this run spent."""
    sample: int | None = None
    options: Options
    judgments: dict[str, JudgmentResult]


def worst_status(outcomes: Iterable[Outcome]) -> str | None:
    return min((each.status for each in outcomes), key=["FAIL", "WARN", "PASS"].index, default=None)
