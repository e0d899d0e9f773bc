"""The plugin's `config` in profiles.yml."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from hunch_duckdb.errors import HunchError, suggest
from hunch_duckdb.pipeline.run import OnError

BUY_ON_READ_VARIABLE = "hunch_buy_on_read"


class Settings(BaseModel):
    """Numbers and booleans may be text, because that is what `env_var()` gives."""

    model_config = ConfigDict(frozen=True)

    specs: Annotated[list[str], Field(min_length=1)] | None = None
    max_cost: Annotated[float, Field(ge=0)] | None = None
    on_error: OnError = "fail"
    buy_on_read: bool = False
    model: str | None = None
    sample: Annotated[int, Field(ge=1)] | None = None
    store: str | None = None
    shared_store: str | None = None
    target: str | None = None
    """The name of dbt's target, which chooses among the specs' `targets`. A profile cannot set it."""

    @field_validator("model", "sample", "store", "shared_store", mode="before")
    @classmethod
    def _blank_is_unset(cls, given: object) -> object:
        if isinstance(given, bool):
            raise ValueError("give a value, or leave it out")
        return None if given == "" else given

    @field_validator("specs", mode="before")
    @classmethod
    def _one_or_many(cls, given: object) -> object:
        return [given] if isinstance(given, str) else given

    @field_validator("max_cost", mode="before")
    @classmethod
    def _not_blank(cls, given: object) -> object:
        if given is None or isinstance(given, bool):
            raise ValueError("give a number of dollars, or inf for no cap")
        return "inf" if given == ".inf" else given

    @field_validator("on_error", mode="before")
    @classmethod
    def _unquoted_null(cls, given: object) -> object:
        return "null" if given is None else given


def read_settings(
    config: Mapping[str, Any], variables: Mapping[str, Any], target: str | None = None
) -> Settings:
    """`variables` are the command's `--vars`, which decide `buy_on_read`. `target` is the name of dbt's."""
    known = [name for name in Settings.model_fields if name != "target"]
    unknown = (key for key in config if key not in known)
    problems = [f"there is no setting {key!r}. {suggest(str(key), known)}" for key in unknown]
    chosen = {"buy_on_read": variables[BUY_ON_READ_VARIABLE]} if BUY_ON_READ_VARIABLE in variables else {}
    try:
        settings = Settings.model_validate({**config, **chosen})
    except ValidationError as error:
        for each in error.errors():
            problems.append(f"{each['loc'][0]}: {each['msg'].removeprefix('Value error, ')}.")
    if problems:
        raise HunchError("\n".join(f"dbt_hunch in profiles.yml: {problem}" for problem in problems))
    return settings.model_copy(update={"target": target})
