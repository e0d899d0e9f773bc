"""Run an agent on a model that keeps its request and stops it, so that nothing is sent."""

import asyncio
import contextvars
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from typing import Any

from opentelemetry import trace
from pydantic_ai import Agent
from pydantic_ai.exceptions import UserError
from pydantic_ai.messages import ModelMessage, ModelResponse
from pydantic_ai.models import Model, ModelRequestParameters, override_allow_model_requests
from pydantic_ai.models.decision import (
    DecisionModel,
    DecisionModelSettings,
    DecisionRequest,
    DecisionResponse,
)
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.settings import ModelSettings

from hunch_duckdb.errors import HunchError

_NEEDS_INSTRUCTIONS = {"decision_requires_instructions": True}
_PROFILES: dict[str, dict[str, Any]] = {
    "system-one": _NEEDS_INSTRUCTIONS,
    "cloudflare-decisions": _NEEDS_INSTRUCTIONS,
    "google-decisions": _NEEDS_INSTRUCTIONS | {"decision_max_score_levels": 255},
    "openrouter-decisions": _NEEDS_INSTRUCTIONS | {"decision_max_score_levels": None},
}
"""What each provider's model class says of itself. Asking the class would need its SDK and a key."""


@dataclass(frozen=True)
class Recording:
    state: Any
    questions: dict[str, dict[str, Any]]
    """As the request has them, under the agent's names."""
    settings: dict[str, Any]
    output_schema: dict[str, Any]


class _RecordedError(Exception):
    """Not one of Pydantic AI's errors, so that nothing retries or falls back."""


def _first_model(agent: Agent[Any, Any]) -> Model | str | None:
    """The model that the agent asks first."""
    model = agent.model
    while isinstance(model, WrapperModel | FallbackModel):
        model = model.wrapped if isinstance(model, WrapperModel) else model.models[0]
    return model


def provider_and_name(agent: Agent[Any, Any]) -> tuple[str, str]:
    model = _first_model(agent)
    if isinstance(model, Model):
        return model.system, model.model_name
    provider, _, name = (model or "").partition(":")
    return provider, name


class _Recorder(DecisionModel[Any]):
    max_choice_options = 255
    max_score_levels = 10
    unsupported_settings = frozenset()

    def __init__(self, agent: Agent[Any, Any]) -> None:
        # The real model's profile decides how some fields are asked.
        real = _first_model(agent)
        self._provider_name, self._name = provider_and_name(agent)
        profile: Any = _PROFILES.get(self._provider_name, {})
        if isinstance(real, DecisionModel):
            super().__init__(settings=real.settings, profile={**profile, **real.profile})
        else:
            super().__init__(profile=profile)
        self.recording: Recording | None = None
        self._output_schema: dict[str, Any] = {}

    @property
    def model_name(self) -> str:
        return self._name

    @property
    def system(self) -> str:
        return self._provider_name

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        outputs, tools = model_request_parameters.output_tools, model_request_parameters.function_tools
        if tools or outputs[1:]:
            raise HunchError(
                "The agent chooses between several output types or tools, so it asks a route question first, "
                "and what it asks next depends on the answer. Record an agent with one output type and no "
                "tools, one for each route."
            )
        self._output_schema = outputs[0].parameters_json_schema if outputs else {}
        # A test suite's ban on model requests is lifted for this model alone, which makes none.
        with override_allow_model_requests(True):
            return await super().request(messages, model_settings, model_request_parameters)

    async def decide(
        self, request: DecisionRequest, model_settings: DecisionModelSettings
    ) -> DecisionResponse:
        questions = {name: _wire(asdict(question)) for name, question in request.questions.items()}
        self.recording = Recording(request.state, questions, dict(model_settings), self._output_schema)
        raise _RecordedError


def _wire(question: dict[str, Any]) -> dict[str, Any]:
    criteria = question["criteria"]
    if question["type"] == "noul":
        criteria = {side: text for side, text in (criteria or {}).items() if text is not None}
    wire = {"type": question["type"], "instructions": question["instructions"]}
    return wire | ({"criteria": criteria} if criteria else {})


def record(agent: Agent[Any, Any], prompt: str, deps: Any) -> Recording:
    recorder = _Recorder(agent)

    async def run() -> None:
        # Under a parent that is not sampled, an instrumented agent exports no span of this made-up run.
        unsampled = trace.NonRecordingSpan(trace.SpanContext(trace_id=1, span_id=1, is_remote=False))
        # An override, because the caller's own would outrank `run(model=...)` and send the request.
        with trace.use_span(unsampled), agent.override(model=recorder):
            await agent.run(prompt, deps=deps, infer_name=False)

    try:
        # A thread of its own, because the caller's may be running an event loop.
        with ThreadPoolExecutor(1) as thread:
            thread.submit(contextvars.copy_context().run, asyncio.run, run()).result()
    except HunchError:
        raise
    except UserError as error:
        raise HunchError(f"Pydantic AI cannot put this agent to a decision model. {error}") from error
    except Exception as error:
        if recorder.recording is None:
            raise HunchError(
                f"The agent failed before it asked anything ({error!r}). If its instructions use deps, pass "
                "the same deps=... as in production."
            ) from error
    if recorder.recording is None:
        raise HunchError("The agent finished without asking its model. Record it without whatever answered.")
    return recorder.recording
