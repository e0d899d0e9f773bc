"""The decision APIs of OpenAI, OpenRouter, Google and Cloudflare, each as a mapping from System One.

Questions are worded as Pydantic AI words them, so that a recorded agent's answers are a spec's too.
"""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any
from urllib.parse import quote, urlsplit

from hunch_duckdb.engines.remote import CLIP_ADVICE, BadAnswerError, Json, Usage, dig, is_number
from hunch_duckdb.engines.settings import Endpoint
from hunch_duckdb.engines.systemone import SystemOneFormat, read_answer, with_text_descriptions
from hunch_duckdb.errors import EngineError
from hunch_duckdb.files import digest
from hunch_duckdb.spec.prompt import Prompt, State, as_text


class _DecisionApi(SystemOneFormat):
    max_options: int | None = 255

    @property
    def identity(self) -> str:
        # Without the path, which a trace does not record.
        return f"{self.model} at {urlsplit(self.endpoint.url).netloc}"

    @property
    def price_variable(self) -> str:
        """Its own, because the provider's chat models have other prices."""
        return f"HUNCH_{self.model.partition('-')[0].upper()}_DECISIONS_PRICE"


class OpenRouter(_DecisionApi):
    provider = "openrouter"
    url_variable = "OPENROUTER_BASE_URL"
    key_variable = "OPENROUTER_API_KEY"
    default_url = "https://openrouter.ai/api/v1"
    path = "/systemone"


class OpenAI(_DecisionApi):
    provider = "openai-decisions"
    url_variable = "OPENAI_BASE_URL"
    key_variable = "OPENAI_API_KEY"
    default_url = "https://api.openai.com/v1"
    cache_write_surcharge = 0.25
    path = "/decisions"
    max_questions = 200
    _turns_caching_off = True

    def body(self, state: State, prompts: Mapping[str, Prompt]) -> dict[str, Any]:
        questions = [_openai_question(name, prompt) for name, prompt in prompts.items()]
        body: dict[str, Any] = {"model": self.name, "input": as_text(state), "questions": questions}
        # Writing a long row to the cache costs extra, and no row is sent twice.
        return body | ({"prompt_cache_options": {"mode": "explicit"}} if self._turns_caching_off else {})

    def adapt_fields(self, sent: Json, refusal: object) -> None:
        if "prompt_cache_options" in str(refusal):
            self._turns_caching_off = False

    def usage(self, reply: object) -> Usage | None:
        usage, cached = (
            super().usage(reply),
            dig(reply, "usage", "input_tokens_details", "cache_write_tokens"),
        )
        return replace(usage, cache_writes=int(cached)) if usage and is_number(cached, 1e9) else usage

    def read(self, reply: Json, name: str, prompt: Prompt) -> list[float]:
        listed = reply["answers"] if isinstance(reply["answers"], list) else []
        found = [each for each in listed if dig(each, "name") == name]
        if len(found) > 1:
            raise BadAnswerError("the reply answers this question twice")
        return read_answer(_from_openai(found[0]) if found else None, prompt)


_LABELS = {
    **{part: part.title() for part in ("background", "premise", "context", "field", "question", "option")},
    "goal": "Goal",
    "yes": "If yes",
    "no": "If no",
}
"""The parts of structured instructions that come first, in this order."""


def _openai_question(name: str, prompt: Prompt) -> dict[str, Any]:
    instructions = prompt.instructions
    described = list(zip(prompt.labels, prompt.descriptions, strict=True))
    if prompt.type == "noul":
        # A predicate has no criteria, so what yes and no mean goes in its instructions.
        if meanings := {side: text for side, text in described if text is not None}:
            parts = instructions if isinstance(instructions, Mapping) else {"question": instructions}
            instructions = {**parts, **meanings}
        return {"type": "predicate", "name": name, "instructions": _as_lines(instructions)}
    field, key = ("choices", "value") if prompt.type == "choice" else ("levels", "label")
    options = [
        {key: label if prompt.type == "choice" else str(level)}
        | ({} if text is None else {"description": as_text(text)})
        for level, (label, text) in enumerate(described)
    ]
    return {"type": prompt.type, "name": name, "instructions": _as_lines(instructions), field: options}


def _as_lines(instructions: Any) -> str:
    if not isinstance(instructions, Mapping):
        return as_text(instructions)
    parts = {key: instructions.get(key) for key in (*_LABELS, *instructions)}
    if parts["question"] is not None:
        del parts["field"]  # An agent's field name only stands in for a missing question.
    return "\n".join(f"{_LABELS.get(k, k)}: {as_text(text)}" for k, text in parts.items() if text is not None)


def _from_openai(answer: dict[str, Any]) -> dict[str, Any]:
    if answer.get("type") == "predicate":
        return {"type": "noul", "noul": answer.get("probability")}
    listed = given if isinstance(given := answer.get("probabilities"), list) else []
    by_option = {str(dig(each, "value")): dig(each, "probability") for each in listed}
    if len(by_option) < len(listed):
        raise BadAnswerError("the reply names an option twice")
    return answer | {"probabilities": by_option}


def _question_id(name: str) -> str:
    """Google and Cloudflare refuse some names. The model sees none of them."""
    return name if re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name) else f"q-{digest(name)}"


class _GoogleEndpoint(Endpoint):
    def credentials(self) -> tuple[dict[str, str], list[str]]:
        headers, secrets = super().credentials()
        return ({"x-goog-api-key": secrets[0]} if secrets and not self.login else headers), secrets


class Google(_DecisionApi):
    provider = "google"
    url_variable = "GOOGLE_GEMINI_BASE_URL"
    key_variable = "GEMINI_API_KEY"
    default_url = "https://generativelanguage.googleapis.com"
    path = "/v1beta/decisions"
    usage_keys = ("total_input_tokens", "total_output_tokens")
    max_questions = 1000

    def __init__(self, model: str) -> None:
        if os.environ.get("GOOGLE_API_KEY", "").strip():  # It wins in Google's SDK too.
            self.key_variable = "GOOGLE_API_KEY"
        super().__init__(model)
        self.endpoint = _GoogleEndpoint(**vars(self.endpoint))

    def body(self, state: State, prompts: Mapping[str, Prompt]) -> dict[str, Any]:
        questions = {_question_id(name): _google_question(prompt) for name, prompt in prompts.items()}
        return {"model": self.name, "input": as_text(state), "questions": questions}

    def adapt_fields(self, sent: Json, refusal: object) -> None:
        # Google refuses a key with a 400, which would otherwise be blamed on the row.
        if said := re.match("API key (not valid|expired)", str(dig(refusal, "error", "message"))):
            raise EngineError(f"{self.model} refuses the key: {said[0]}. Check {self.key_variable}.")

    def read(self, reply: Json, name: str, prompt: Prompt) -> list[float]:
        return super().read(reply, _question_id(name), prompt)


def _google_question(prompt: Prompt) -> dict[str, Any]:
    question = with_text_descriptions(prompt) | {"instructions": as_text(prompt.instructions)}
    if prompt.type != "noul":
        return question
    sides = question.pop("criteria", {})
    meanings = {f"{side}_description": sides[side] for side in ("true", "false") if sides.get(side)}
    return question | ({"criteria": meanings} if meanings else {})


_CLEF_WINDOWS = {"@cf/cloudflare/clef": 65_536, "@cf/cloudflare/clef-flash": 24_576}


def _cloudflare_account() -> str:
    if not (account := os.environ.get("CLOUDFLARE_ACCOUNT_ID", "").strip()):
        raise EngineError("Asking Cloudflare needs an account. Set CLOUDFLARE_ACCOUNT_ID.")
    return account


class _CloudflareEndpoint(Endpoint):
    def credentials(self) -> tuple[dict[str, str], list[str]]:
        _cloudflare_account()  # Like the key, it is needed only once something is asked.
        return super().credentials()


class Cloudflare(_DecisionApi):
    provider = "cloudflare"
    url_variable = "CLOUDFLARE_BASE_URL"
    key_variable = "CLOUDFLARE_API_TOKEN"
    default_url = "https://api.cloudflare.com/client/v4"
    reply_key = "result"

    def __init__(self, model: str) -> None:
        super().__init__(model)
        self.endpoint = _CloudflareEndpoint(**vars(self.endpoint))

    @classmethod
    def name_problem(cls, model: str) -> str | None:
        # The name becomes part of the URL, where `..` would take the token to another of Cloudflare's APIs.
        if re.fullmatch(r"@\w+(/\w[\w.-]*)+", model.partition(":")[2]):
            return None
        return f"{model!r} needs the model's whole ID, as in cloudflare-decisions:@cf/cloudflare/clef."

    @property
    def path(self) -> str:  # type: ignore[override]
        return f"/accounts/{quote(_cloudflare_account(), safe='')}/ai/run/{self.name}"

    def body(self, state: State, prompts: Mapping[str, Prompt]) -> dict[str, Any]:
        by_id = {_question_id(name): prompt for name, prompt in prompts.items()}
        return super().body(state, by_id) | {"model": self.name.rpartition("/")[2]}

    def explain(self, reason: str, refusal: object, scrub: Callable[[str], str]) -> str:
        said = dig(refusal, "errors", 0, "message")
        return f"{reason.partition(':')[0]}: {scrub(said)}" if isinstance(said, str) else reason

    def too_long(self, state: State, prompts: Mapping[str, Prompt]) -> str | None:
        first = dict(list(prompts.items())[: self.max_questions])
        if (window := _CLEF_WINDOWS.get(self.name)) and (used := self.likely_tokens(state, first)) > window:
            return f"it needs about {used:,.0f} tokens, and {self.model} reads {window:,}. {CLIP_ADVICE}"
        return None

    def read(self, reply: Json, name: str, prompt: Prompt) -> list[float]:
        # Workers AI has been seen to cut a long state without saying so. A full window is the only sign.
        usage, window = self.usage(reply), _CLEF_WINDOWS.get(self.name)
        if usage and window and usage.input_tokens >= 0.99 * window:
            raise BadAnswerError(f"the row fills the model's window, so it may have been cut. {CLIP_ADVICE}")
        return super().read(reply["result"], _question_id(name), prompt)

    def usage(self, reply: object) -> Usage | None:
        return super().usage(dig(reply, "result"))

    def served_version(self, reply: Json, earlier: Iterable[str]) -> str | None:
        return super().served_version({"model": dig(reply, "result", "model")}, earlier)
