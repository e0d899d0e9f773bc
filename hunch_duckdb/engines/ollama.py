"""A chat model on Ollama, through Ollama's own API: only that one can be told not to truncate a row."""

import re
from dataclasses import replace
from typing import Any

from hunch_duckdb.engines.chat import Chat
from hunch_duckdb.engines.remote import Json, Usage, dig
from hunch_duckdb.engines.settings import Price
from hunch_duckdb.spec.prompt import Prompt, State


class Ollama(Chat):
    provider = "ollama"
    url_variable = "OLLAMA_BASE_URL"
    key_variable = "OLLAMA_API_KEY"
    default_url = "http://localhost:11434"
    has_list_price = False
    reply_key = "message"

    def __init__(self, model: str) -> None:
        super().__init__(model)
        # Other tools read the same variable, and need the /v1.
        self.endpoint = replace(self.endpoint, url=re.sub("/(v1|api)$", "", self.endpoint.url))
        self.path = "/api/chat"

    def _requires_key(self) -> bool:
        return False

    @property
    def price(self) -> Price | None:
        is_hosted = self.endpoint.host.endswith("ollama.com") or self.name.endswith((":cloud", "-cloud"))
        return super().price or (None if is_hosted else Price(0))

    def _dialect(self) -> dict[str, Any]:
        options = {"temperature": 1, "num_predict": self.max_output_tokens}
        return {"options": options, "stream": False, "think": False, "truncate": False, "shift": False}

    def usage(self, reply: object) -> Usage | None:
        return super().usage(_counts(reply))

    def require_whole(self, reply: Json, state: State, prompt: Prompt) -> None:
        """Ollama ignores fields that it does not know, so `truncate` alone proves nothing."""
        super().require_whole(_counts(reply), state, prompt)

    def read(self, reply: Json, name: str, prompt: Prompt) -> list[float]:
        choice = {
            "message": reply["message"],
            "finish_reason": reply.get("done_reason"),
            "logprobs": {"content": reply.get("logprobs")},
        }
        return super().read({"choices": [choice]}, name, prompt)


def _counts(reply: object) -> Json:
    """The reply's counts of tokens, as OpenAI gives them."""
    read, written = dig(reply, "prompt_eval_count"), dig(reply, "eval_count")
    return {"usage": {"prompt_tokens": read, "completion_tokens": written}}
