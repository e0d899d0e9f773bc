"""The shape of a spec. Checks that look at more than one value are in `checks`."""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, JsonValue, StrictBool, StrictInt, create_model

from hunch_duckdb.spec.statistics import CHECKS

DEFAULT_MODEL = "local:google/flan-t5-base"
NONE_OPTION = "none_of_these"
MAX_CELL_BYTES = 16 * 2**20

Share = Annotated[float, Field(ge=0, le=1, strict=True)]
Threshold = Annotated[float, Field(gt=0, le=1, strict=True)]
Name = Annotated[str, Field(min_length=1)]
Columns = Name | Annotated[tuple[Name, ...], Field(min_length=1)]
Severity = Literal["error", "warn"]
OnChange = Literal["reask", "new_rows_only", "freeze"]


def model_version(name: str) -> str:
    """A model's name without the vendor, tag or file type that some servers add. A tag like `:8b` stays."""
    return re.sub(r"(:\D*|\.gguf)$", "", name.rpartition("/")[2].casefold())


class SpecModel(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False, defer_build=True
    )


class TwoSidedAct(SpecModel):
    yes: Threshold
    no: Threshold


class Escalate(SpecModel):
    model: Name
    below: Threshold | None = Field(
        default=None, description="It is asked when the first engine's own p is below this. By default, act."
    )
    together: StrictBool = Field(
        default=False, description="The questions that have this are all asked when one of them is."
    )
    agreement: Annotated[float, Field(gt=0, lt=1, strict=True)] | None = Field(
        default=None,
        description="The share of rows promised to get this model's label. Its stored answers always stand.",
    )


class Baseline(SpecModel):
    match: Name | None = Field(default=None, description="A regular expression that means yes.")
    columns: tuple[Name, ...] = Field(default=(), description="Where it is sought; the state by default.")
    rule: Name | None = Field(default=None, description="Instead of `match`, a rule that means yes.")


class QuestionSpec(SpecModel):
    type: Literal["noul", "choice", "score", "multi"]
    instructions: str | dict[str, JsonValue] | list[JsonValue] = Field(description="Sent as it is.")
    criteria: dict[str, JsonValue] | list[JsonValue] | None = Field(
        default=None, description="The two sides of a yes/no, the options of a choice, or a score's levels."
    )
    none: Name | None = Field(
        default=None, description="Adds the option none_of_these, with this description."
    )
    act: Threshold | TwoSidedAct | None = Field(
        default=None, description="The p needed to act without review."
    )
    escalate: Escalate | None = Field(default=None, description="Who is asked again when p is low.")
    gold: Name | None = Field(default=None, description="The column that holds the right answer.")
    baseline: Baseline | Name | None = Field(
        default=None, description="A pattern or a rule without a model, for `hunch test` to compare with."
    )


class OrderStability(SpecModel):
    sample: Annotated[StrictInt, Field(ge=1)] = 100
    permutations: Annotated[StrictInt, Field(ge=1, le=100)] = 2
    max_flip_rate: Share | None = None


class _Thresholds(SpecModel):
    order_stability: OrderStability | None = None
    by: Columns | None = Field(default=None, description="Each check must also hold for each value of these.")
    min_rows: Annotated[StrictInt, Field(ge=1)] | None = Field(
        default=None, description="A segment with fewer rows is not checked."
    )
    higher: tuple[Name, Name] | None = Field(
        default=None, description="Two segments of a metric. The first's rate must be significantly higher."
    )
    severity: Severity = "error"

    @property
    def limits(self) -> dict[str, float]:
        """The thresholds that are set, apart from order_stability."""
        return self.model_dump(exclude_none=True, include=set(CHECKS))


if TYPE_CHECKING:
    Thresholds = _Thresholds
else:
    Thresholds = create_model(
        "Thresholds", __base__=_Thresholds, **dict.fromkeys(CHECKS, (Share | None, None))
    )


class Metric(SpecModel):
    rule: Name
    by: Columns | None = Field(default=None, description="It is also measured for each value of these.")


class Example(SpecModel):
    name: str | None = None
    row: Mapping[str, Any]
    expect: Annotated[Mapping[str, str | StrictBool | tuple[str, ...]], Field(min_length=1)]
    severity: Severity = "error"


class Exposure(SpecModel):
    name: Name
    kind: Literal["app", "hook", "dashboard", "job"] | None = None
    owner: str | None = None
    url: str | None = None
    description: str | None = None
    uses: tuple[str, ...] | Mapping[str, tuple[str, ...] | None] | None = None


class Weights(SpecModel):
    by: Name
    population: Annotated[Mapping[str, Share], Field(min_length=1)]


class CsvSettings(SpecModel):
    encoding: Name | None = None
    delimiter: Name | None = None
    skip: Annotated[StrictInt, Field(ge=0)] | None = Field(
        default=None, description="Lines above the header."
    )


class Target(SpecModel):
    model: Name | None = Field(default=None, description="The engine, in place of the spec's.")
    sample: Annotated[StrictInt, Field(ge=1)] | None = Field(
        default=None, description="Only this many rows are judged."
    )
    store: Name | None = Field(default=None, description="The store's file.")
    shared_store: Name | None = Field(
        default=None, description="The folder or URL where a team keeps its answers."
    )
    max_cost: Annotated[float, Field(ge=0, strict=True, allow_inf_nan=True)] | None = Field(
        default=None, description="The most that one command may spend, in dollars."
    )


class Spec(SpecModel):
    """One judgment: typed questions asked of each row."""

    model_config = ConfigDict(defer_build=False)

    judgment: Name = Field(description="Its name, and the SQL function's.")
    description: str | None = None
    model: Name = Field(default=DEFAULT_MODEL, description="The engine, pinned to a version.")
    source: Name | None = Field(
        default=None, description="Where the command line reads rows, or ref(judgment)."
    )
    csv: CsvSettings = Field(default_factory=CsvSettings)
    view: Literal["turns", "runs", "commands"] | None = Field(
        default=None, description="What a row of traces(...) is. By default, a turn."
    )
    key: Name | None = Field(default=None, description="The column that names a row.")
    state: Name | tuple[Name, ...] = Field(default=(), description="The columns that the model sees.")
    redact: tuple[Name, ...] = Field(default=(), description="secrets, emails, home or regular expressions.")
    clip: Mapping[str, StrictInt] = Field(
        default={}, description="Keep a column's first N characters, or last -N."
    )
    where: Name | None = Field(default=None, description="Only rows that pass this rule are asked.")
    chain: StrictBool = Field(default=False, description="Multiply p by the probability that `where` holds.")
    union: tuple[Name, ...] = Field(default=(), description="The judgments whose `question` this one merges.")
    question: Name | None = None
    weights: Weights | None = None
    reviews: Name | None = Field(default=None, description="The file of verdicts.")
    calibration: Name | None = Field(default=None, description="The file that `hunch calibrate` wrote.")
    on_change: OnChange = Field(
        default="reask", description="What `hunch run` and judged_rows do with earlier rows after an edit."
    )
    questions: Mapping[str, QuestionSpec] = {}
    tests: Mapping[str, Thresholds] = Field(default={}, description="Thresholds, by question or metric.")
    metrics: Mapping[str, Metric] = {}
    examples: tuple[Example, ...] = ()
    exposures: tuple[Exposure, ...] = ()
    targets: Mapping[Name, Target] = Field(
        default={}, description="Settings that --target, or the dbt target of the same name, chooses."
    )

    @property
    def state_columns(self) -> tuple[str, ...]:
        return _listed(self.state)

    def segment_columns(self, name: str) -> tuple[str, ...]:
        """The `by` of a question's or a metric's tests, and of the metric itself."""
        owners = (self.metrics.get(name), self.tests.get(name))
        return tuple(dict.fromkeys(column for each in owners if each for column in _listed(each.by or ())))


def _listed(names: str | tuple[str, ...]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else names
