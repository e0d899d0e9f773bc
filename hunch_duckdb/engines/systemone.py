"""TypeSafe's Jev, and any server with its System One wire format."""

import math
import re
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import urlsplit

from hunch_duckdb.engines.remote import CLIP_ADVICE, BadAnswerError, Json, RemoteEngine, dig, is_number, shown
from hunch_duckdb.errors import EngineError
from hunch_duckdb.spec.prompt import Prompt, State, as_text

_TOKENS_WITH_ONE_QUESTION = 32_000
_TOKENS_IN_A_REQUEST = 64_000
_OUTPUT_TOKENS_FOR_A_QUESTION = 128
_DENSE_SCRIPTS = re.compile("[\u3040-\u9fff\uac00-\ud7af]")
"""Chinese, Japanese and Korean are counted at two characters a token, not six."""
_WANTS_TEXT = re.compile("criteria must .* descriptions|descriptions must be strings")
"""How Ollama refuses a description that is an object or a list."""


class SystemOneFormat(RemoteEngine):
    """The wire format, wherever it is served."""

    reply_key = "answers"
    usage_keys = ("input_tokens", "output_tokens")
    max_questions: int | None = 64
    _takes_structure = True

    def is_served_at(self, host: str | None, port: int | None) -> bool:
        """Whether a reply from this address is one that it would have got itself."""
        ours = urlsplit(self.endpoint.url)
        usual = 443 if ours.scheme == "https" else 80
        return (ours.hostname, ours.port or usual) == (host, port or usual)

    def body(self, state: State, prompts: Mapping[str, Prompt]) -> dict[str, Any]:
        questions = {
            name: prompt.wire if self._takes_structure else with_text_descriptions(prompt)
            for name, prompt in prompts.items()
        }
        return {"model": self.name, "state": state, "questions": questions}

    def adapt_fields(self, sent: Json, refusal: object) -> None:
        if _WANTS_TEXT.search(str(dig(refusal, "error"))):
            self._takes_structure = False

    def explain(self, reason: str, refusal: object, scrub: Callable[[str], str]) -> str:
        # OpenRouter's own message says only that the host failed.
        from_host = dig(refusal, "error", "metadata", "raw")
        return f"{reason} ({scrub(from_host)})" if isinstance(from_host, str) else reason

    def likely_tokens(self, state: State, prompts: Mapping[str, Prompt]) -> float:
        text = as_text(state)
        dense = 0 if text.isascii() else len(_DENSE_SCRIPTS.findall(text))
        return 260 + len(text) / 6 + dense / 3 + sum(prompt.size for prompt in prompts.values()) / 4

    def most_output_tokens(self, prompts: Mapping[str, Prompt]) -> int:
        # The format has no limit on output, and an answer may repeat its question's criteria.
        return sum(_OUTPUT_TOKENS_FOR_A_QUESTION + prompt.size for prompt in prompts.values())

    def read(self, reply: Json, name: str, prompt: Prompt) -> list[float]:
        if dig(reply, "usage", "truncated"):
            raise BadAnswerError(f"the server read only part of the row. {CLIP_ADVICE}")
        return read_answer(dig(reply, "answers", name), prompt)


class SystemOne(SystemOneFormat):
    provider = "systemone"
    url_variable = "HUNCH_SYSTEMONE_URL"
    key_variable = "HUNCH_SYSTEMONE_API_KEY"
    has_list_price = False
    path = "/v1/systemone"

    def __init__(self, model: str) -> None:
        super().__init__(model)
        if self.endpoint.url.endswith(("/v1", self.path)):
            raise EngineError(f"The base URL {self.endpoint.url} must stop before /v1: {self.path} is added.")

    @property
    def identity(self) -> str:
        return f"{self.model} at {self.endpoint.url}"


class Jev(SystemOne):
    provider = "typesafe"
    url_variable = "TYPESAFE_BASE_URL"
    key_variable = "TYPESAFE_API_KEY"
    default_url = "https://api.typesafe.ai"
    has_list_price = True
    max_questions = None

    @property
    def identity(self) -> str:
        return f"{self.model} at {self.endpoint.host}"

    def is_served_at(self, host: str | None, port: int | None) -> bool:
        return host == self.endpoint.host

    def _requires_key(self) -> bool:
        return True

    def too_long(self, state: State, prompts: Mapping[str, Prompt]) -> str | None:
        # The estimate runs low, so a row that it puts over the limit is over it.
        tokens = self.likely_tokens(state, prompts)
        others = sum(sorted(prompt.size for prompt in prompts.values())[:-1]) / 4
        for used, limit in ((tokens - others, _TOKENS_WITH_ONE_QUESTION), (tokens, _TOKENS_IN_A_REQUEST)):
            if used > limit:
                return f"it needs about {used:,.0f} tokens, and {self.model} reads {limit:,}. {CLIP_ADVICE}"
        return None


def with_text_descriptions(prompt: Prompt) -> dict[str, Any]:
    """The wire form, for a server that takes no object or list as a description."""
    if not prompt.criteria:
        return dict(prompt.wire)
    if not isinstance(prompt.criteria, Mapping):
        return prompt.wire | {"criteria": [as_text(level) for level in prompt.criteria]}
    texts = {label: text if text is None else as_text(text) for label, text in prompt.criteria.items()}
    if prompt.type == "noul":
        texts = {side: text for side, text in texts.items() if text is not None}
    return prompt.wire | {"criteria": texts}


def read_answer(answer: object, prompt: Prompt) -> list[float]:
    """The probabilities in one wire-format answer, once they are known to make sense."""
    if not isinstance(answer, dict):
        raise BadAnswerError("the reply has no answer to this question")
    if answer.get("type", prompt.type) != prompt.type:
        known = answer["type"] in ("noul", "choice", "score", "refusal")
        kind = f"type {answer['type']!r}" if known else "an unknown type"
        raise BadAnswerError(f"the reply is of {kind}, not {prompt.type}")
    if prompt.type == "noul":
        return [_probability(answer.get("noul"))]
    options = prompt.labels if prompt.type == "choice" else tuple(map(str, range(prompt.width)))
    given = answer.get("probabilities")
    if not isinstance(given, dict) or not given:
        raise BadAnswerError("the reply has no probabilities")
    if not given.keys() <= set(options) or answer.get("choice", options[0]) not in options:
        raise BadAnswerError("the reply names an option that was not offered")
    probabilities = [_probability(given.get(option, 0)) for option in options]
    # Each is rounded to two decimals, so may be off by half a hundredth; but a 0 was not rounded up.
    total, above_zero = sum(probabilities), sum(map(bool, probabilities))
    if not total or not -0.005 * len(options) - 1e-6 <= total - 1 <= 0.005 * above_zero + 1e-6:
        raise BadAnswerError(f"the reply's probabilities add up to {total:.3g}")
    best = max(probabilities)
    if prompt.type == "choice" and probabilities.count(best) > 1 and given.get(answer.get("choice")) == best:
        # The server picked before it rounded. The smallest step up keeps its pick, and `p` rounds it away.
        probabilities[options.index(answer["choice"])] = math.nextafter(best, 1)
    return probabilities


def _probability(value: object) -> float:
    if not is_number(value, 1):
        raise BadAnswerError(f"the reply gives {shown(value)} as a probability")
    return float(value)
