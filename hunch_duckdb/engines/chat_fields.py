"""What one chat server has refused in a request, so that later requests do without it."""

import json
import re
from typing import Any

from hunch_duckdb.engines.remote import Json
from hunch_duckdb.errors import EngineError

_OPTIONAL = (
    "chat_template_kwargs",
    "plugins",
    "prompt_cache_options",
    "reasoning",
    "reasoning_effort",
    "temperature",
    "think",
    "thinking",
)
_OUTPUT_LIMITS = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}
"""Each name's alternative. The limit itself is never left out, because the cap relies on it."""
_USUAL_LOWER_LIMIT = 5
_UNSUPPORTED = re.compile("support|unknown|unrecogni|unexpected|extra|not (allowed|permitted)", re.IGNORECASE)
_NO_SYSTEM_ROLE = re.compile(
    r"system (role|message)s? (is |are )?not supported|not support 'system'|roles must alternate",
    re.IGNORECASE,
)
_NUMBER = re.compile(r"(?<![\w.-])\d{1,6}(?![\w-]|\.\d)")
_NEARBY = 6


class RefusedFields:
    """It only ever removes or lowers something, so a request is sent again a few times at most."""

    def __init__(self, model: str) -> None:
        self._model = model
        self._refused: set[str] = set()
        self._limits: dict[str, int] = {}
        self._has_system_role = True

    def applied_to(self, body: dict[str, Any]) -> dict[str, Any]:
        adapted = {}
        for field, value in body.items():
            name = _OUTPUT_LIMITS.get(field) if field in self._refused else field
            if name:
                adapted[name] = min(value, self._limits[name]) if name in self._limits else value
        if not self._has_system_role:
            joined = "\n\n".join(message["content"] for message in body["messages"])
            adapted["messages"] = [{"role": "user", "content": joined}]
        return adapted

    def drop(self, field: str) -> None:
        self._refused.add(field)

    def learn(self, sent: Json, said: str) -> None:
        """`said` is from `complaint`. Of the fields that it names, the first is the one at fault."""
        if _NO_SYSTEM_ROLE.search(said):
            self._has_system_role = False
            return
        known = (
            field for field in (*_OPTIONAL, *_OUTPUT_LIMITS, "top_logprobs", "logprobs") if field in sent
        )
        if not (named := re.search(rf"\b({'|'.join(known)})\b", said)):
            return
        field, numbers = named[0], [int(each) for each in _NUMBER.findall(said)]
        if field in _OPTIONAL:
            self.drop(field)
        elif field in _OUTPUT_LIMITS:
            if re.search("context|prompt|input", said):  # The row is too long, and others may fit.
                return
            if _UNSUPPORTED.search(said):
                self.drop(field)
            elif lower := [n for n in numbers if 1 <= n < sent[field]]:
                self._lower(field, max(lower))
        elif lower := [n for n in numbers if 2 <= n < sent["top_logprobs"]]:
            self._lower("top_logprobs", max(lower))
        elif field == "top_logprobs" and sent[field] > _USUAL_LOWER_LIMIT:
            self._lower(field, _USUAL_LOWER_LIMIT)
        elif field == "top_logprobs" or _UNSUPPORTED.search(said):
            raise no_probabilities(f"The server refuses `{field}` for {self._model}")

    def _lower(self, field: str, limit: int) -> None:
        self._limits[field] = min(limit, self._limits.get(field, limit))


def complaint(sent: Json, refusal: object) -> str:
    """An error's text, without what it echoes of the request. It is for matching, and is never shown.

    Otherwise a row that mentions a field, and is refused for another reason, would change every request.
    """
    said = re.split(r"""['"]input\\*['"]:""", json.dumps(refusal, ensure_ascii=False)[:4000])[0]
    asked = sent["messages"][-1]["content"]

    def unless_quoted(word: re.Match[str]) -> str:
        start, end = word.span()
        quoted = said[max(0, start - _NEARBY) : end] in asked or said[start : end + _NEARBY] in asked
        return "" if quoted else word[0]

    return re.sub(r"[A-Za-z_]{5,}", unless_quoted, said)


def no_probabilities(what_happened: str) -> EngineError:
    return EngineError(
        f"{what_happened}, so nothing was stored. "
        "Choose a model that gives logprobs with reasoning turned off."
    )
