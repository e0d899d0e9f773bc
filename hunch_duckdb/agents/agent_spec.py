"""A Pydantic AI agent as a spec that sends the same request, or the reason why there is none."""

import json
import logging
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from hunch_duckdb.agents.assembly import add_settings, checked_spec, engine_name, judgment_name, named_once
from hunch_duckdb.agents.fields import question_name, schema_fields, settings_of
from hunch_duckdb.engines.registry import model_problem
from hunch_duckdb.errors import HunchError

if TYPE_CHECKING:
    from pydantic_ai import Agent

    from hunch_duckdb.agents.recording import Recording

log = logging.getLogger("hunch")

# These differ in length, case, spacing and script, to reveal instructions that depend on the prompt.
_PROMPTS = ("ok", " Is order #4172 late?\nÇa fait 3 semaines! " * 200)


def spec_from_agent(
    agent: "Agent[Any, Any]",
    *,
    state: str,
    source: str | os.PathLike[str] | None = None,
    judgment: str | None = None,
    deps: Any = None,
    model: str | None = None,
    key: str | None = "id",
    questions: Mapping[str, Mapping[str, Any]] | None = None,
    **spec: Any,
) -> dict[str, Any]:
    """Record the questions that an agent sends, word for word. Nothing is sent.

    `state` is the column that holds the prompt. `questions={name: {...}}` adds `act`, `gold` and the like.
    Other keywords become keys of the spec.
    """
    try:
        from hunch_duckdb.agents.recording import provider_and_name, record
    except ImportError as error:
        raise HunchError(
            "Recording an agent needs Pydantic AI 2.50 or later: install the `pydantic-ai` extra."
        ) from error
    if not isinstance(state, str):
        raise HunchError(
            "An agent sends its prompt as one text, and a list of columns would be sent as an object. "
            'Name the one column that holds the prompt, as in state="prompt".'
        )
    provider, name = provider_and_name(agent)
    recordings = [record(agent, prompt, deps) for prompt in _PROMPTS]
    _require_one_text(recordings)
    recording = recordings[0]
    _check_settings(recording.settings, provider)
    if deps is None and agent.deps_type not in (type(None), object):
        log.warning("The agent was recorded without deps. If its instructions read them, pass deps=....")
    if silent := [name for name, question in recording.questions.items() if not question["instructions"]]:
        raise HunchError(
            f"The agent asks {silent[0]} without instructions, which a spec needs. Give it some."
        )
    asked = named_once((question_name(name), question) for name, question in recording.questions.items())
    fields = schema_fields(recording.output_schema, recording.output_schema.get("$defs", {}))
    add_settings(asked, settings_of(fields))
    add_settings(asked, questions or {})
    title = judgment or judgment_name(_class_name(agent.output_type) or agent.name or "")
    model = model or _pinned_engine(provider, name)
    return checked_spec(
        spec, judgment=title, model=model, key=key, state=state, questions=asked, source=source
    )


def _require_one_text(recordings: "list[Recording]") -> None:
    if not all(isinstance(recording.state, str) for recording in recordings):
        raise HunchError(
            "The agent sends a conversation rather than its prompt alone, as it does when it has a "
            "system_prompt. Put that text in `instructions`."
        )
    if tuple(recording.state for recording in recordings) != _PROMPTS:
        raise HunchError(
            "The agent changes its prompt before sending it, so a spec would send something else. Make that "
            "change before calling the agent."
        )
    if len({json.dumps(recording.questions) for recording in recordings}) > 1:
        raise HunchError(
            "The agent's instructions change with the prompt, or from run to run, and a spec asks every row "
            "the same. Move what changes into the prompt, or compute it from deps and pass deps=...."
        )


def _check_settings(settings: Mapping[str, Any], provider: str) -> None:
    for name in ("extra_body", *(["temperature"] if provider == "system-one" else [])):
        if settings.get(name) not in (None, {}):
            raise HunchError(f"The agent's requests carry `{name}`, which a spec cannot send. Remove it.")
    threshold = settings.get("decision_boolean_threshold", settings.get("typesafe_boolean_threshold", 0.5))
    if threshold != 0.5:
        log.warning(
            "The agent says yes from %(at)g, but a spec's label turns at 0.5. To measure that cut, "
            "add a metric such as `<question>_pyes >= %(at)g`, and pass threshold=%(at)g to to_model.",
            {"at": threshold},
        )


def _class_name(output_type: Any) -> str | None:
    is_own_class = isinstance(output_type, type) and output_type.__module__ != "builtins"
    return output_type.__name__ if is_own_class else None


def _pinned_engine(provider: str, name: str) -> str:
    engine = engine_name(provider, name)
    if engine is None:
        raise HunchError(
            f"The agent's model ({f'{provider}:{name}' if name else 'none is set'}) is not a decision "
            'model. Name the engine that should get its questions, as in model="jev-1.14.0".'
        )
    if problem := model_problem(engine):
        raise HunchError(
            f'The agent\'s model: {problem} Do so in the agent, or pass model="jev-1.14.0" or the like.'
        )
    return engine
