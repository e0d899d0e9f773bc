"""What every engine behind HTTP shares. They describe requests and read replies; `remote/` sends them."""

import json
import os
import re
import shlex
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self, TypeGuard

from hunch_duckdb.engines.protocol import BaseEngine
from hunch_duckdb.engines.rounds import Rounds
from hunch_duckdb.engines.settings import Endpoint, Price, given_price, list_price
from hunch_duckdb.errors import EngineError
from hunch_duckdb.spec.models import model_version
from hunch_duckdb.spec.prompt import Prompt, State

Json = Mapping[str, Any]
CLIP_ADVICE = "Shorten it with `clip` in the spec"


@dataclass(frozen=True)
class Usage:
    input_tokens: int
    output_tokens: int | None
    cache_writes: int = 0
    dollars: float | None = None
    """Set when the service itself says what it charged."""


class BadAnswerError(ValueError):
    """A reply's answer to one question is unusable; its other answers may be good."""


def encode(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()


def is_number(value: object, most: float) -> TypeGuard[float]:
    return isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value <= most


def shown(value: object) -> str:
    """A reply's value, for a message. Text is not shown, because it may quote the row."""
    return f"{value!r:.40}" if value is None or isinstance(value, int | float) else "text"


def dig(value: Any, *path: str | int) -> Any:
    """A value deep in a reply, or None wherever the reply has another shape."""
    try:
        for step in path:
            value = value[step]
    except (LookupError, TypeError):
        return None
    return value


class RemoteEngine(BaseEngine):
    remote: Literal[True] = True
    provider: str
    """Its name in the price list, and in the variable that sets its price."""
    url_variable: str
    key_variable: str
    default_url: str | None = None
    has_list_price = True
    cache_write_surcharge = 0.0
    """With a price set by hand, the share of it that a token written to the cache costs on top."""
    path: str
    reply_key: str
    """A reply without this key is not an answer at all, and is tried again."""
    usage_keys: tuple[str, str]
    max_questions: int | None = None
    """In one request."""
    options_in_a_request: int | None = None
    """A choice with more is asked in rounds. Only for an engine that takes one question at a time."""

    def __init__(self, model: str) -> None:
        self.model = model
        self.name = model.split(":", 1)[-1]
        """As the server knows it."""
        self.endpoint = Endpoint.from_environment(
            self.url_variable, self.default_url, self.key_variable, self._requires_key()
        )

    @classmethod
    def open(cls, model: str, base: Path) -> Self:
        return cls(model)

    def _requires_key(self) -> bool:
        """A server of the user's own may need none."""
        return not os.environ.get(self.url_variable)

    @property
    def price_variable(self) -> str:
        return f"HUNCH_{self.provider.upper()}_PRICE"

    @property
    def price(self) -> Price | None:
        """Read afresh each time, so that a price which is set or changed later holds."""
        given = given_price(self.price_variable, self.cache_write_surcharge)
        return given or (list_price(self.provider, self.name) if self.has_list_price else None)

    @abstractmethod
    def body(self, state: State, prompts: Mapping[str, Prompt]) -> dict[str, Any]: ...

    @abstractmethod
    def read(self, reply: Json, name: str, prompt: Prompt) -> list[float]:
        """One question's probabilities. Raises BadAnswerError."""

    @abstractmethod
    def likely_tokens(self, state: State, prompts: Mapping[str, Prompt]) -> float:
        """Input tokens, for estimates. The cap uses a worst case instead."""

    @abstractmethod
    def most_output_tokens(self, prompts: Mapping[str, Prompt]) -> int:
        """For the cap's worst case."""

    def too_long(self, state: State, prompts: Mapping[str, Prompt]) -> str | None:
        """Why this request is over the engine's limit, where that is known without sending it."""
        return None

    def rounds(self, prompts: Mapping[str, Prompt]) -> Rounds | None:
        if not (most := self.options_in_a_request):
            return None
        return next((Rounds(prompt, most) for prompt in prompts.values() if prompt.width > most), None)

    def planned(self, prompts: Mapping[str, Prompt]) -> list[Mapping[str, Prompt]]:
        """The prompts of each request that these take, for estimates."""
        if not (rounds := self.rounds(prompts)):
            return [prompts]
        return [dict.fromkeys(prompts, each) for each in (*rounds.groups, rounds.longest_final)]

    def adapt_fields(self, sent: Json, refusal: object) -> None:
        """Learn from the reply that refused a request. If `body` then differs, it is sent again."""
        return

    def explain(self, reason: str, refusal: object, scrub: Callable[[str], str]) -> str:
        """A refusal's reason, with whatever else this kind of server tells. Its words go through `scrub`."""
        return reason

    def require_whole(self, reply: Json, state: State, prompt: Prompt) -> None:
        """Raises BadAnswerError if the reply shows that the server read only part of the row."""
        return

    def usage(self, reply: object) -> Usage | None:
        read, written = (dig(reply, "usage", key) for key in self.usage_keys)
        if not is_number(read, 1e9) or not read:
            return None
        cost = dig(reply, "usage", "cost")
        upstream = dig(reply, "usage", "cost_details", "upstream_inference_cost")
        if is_number(cost, 1e6) and dig(reply, "usage", "is_byok"):
            cost = cost + upstream if is_number(upstream, 1e6) else None
        if is_number(written, 1e9) and is_number(total := dig(reply, "usage", "total_tokens"), 1e9):
            written = max(written, total - read)  # Some servers count reasoning in the total alone.
        cached = dig(reply, "usage", "prompt_tokens_details", "cache_write_tokens")
        return Usage(
            int(read),
            int(written) if is_number(written, 1e9) else None,
            int(cached) if is_number(cached, 1e9) else 0,
            cost if is_number(cost, 1e6) else None,
        )

    def served_version(self, reply: Json, earlier: Iterable[str]) -> str | None:
        """The version that answered, by any name, once it is known to match the `earlier` ones."""
        if not (served := str(reply.get("model") or "")):
            return None
        if self._contradicts(served):
            raise EngineError(
                f"{self.model} was asked, but {served!r:.100} answered, so its reply was not stored. "
                "Set `model` to the version that the server runs."
            )
        if other := self.other_version(served, earlier):
            raise EngineError(
                f"{self.model} is now answered by {served!r:.100}, but its stored answers came from "
                f"{other!r:.100}. They are kept, and the new reply was not stored. Either pin one version in "
                "`model`, or remove the stored answers with "
                f"`hunch store prune --model {shlex.quote(self.model)}`. Both mean asking every row again."
            )
        return served

    def _contradicts(self, served: str) -> bool:
        """Whether it names another version of the model asked. A wholly different name is only an alias."""
        names = [model_version(self.name), model_version(served)]
        letters = {re.sub("[^a-z]", "", name) for name in names}
        fewer, more = sorted((re.findall(r"\d+", name) for name in names), key=len)
        same_numbers = more[: len(fewer)] == fewer or "".join(more) == "".join(fewer)
        return len(letters) == 1 and not same_numbers

    def other_version(self, served: str, earlier: Iterable[str]) -> str | None:
        """An earlier version that is not `served`. The name asked may stand for any of its snapshots."""
        asked, now = model_version(self.name), model_version(served)

        def differs(other: str) -> bool:
            versions = {now, model_version(other)}
            is_snapshot = asked in versions and all(same_model(asked, each) for each in versions)
            return len(versions) > 1 and not is_snapshot

        return min(filter(differs, earlier), default=None)


def same_model(asked: str, served: str) -> bool:
    """Servers add a vendor, a patch number, a date or a file type to the name that they were given."""
    asked, served = (name.rpartition("/")[2].casefold() for name in (asked, served))
    patch = r"(\.\d+)?" if re.search(r"(?<![\d.])\d+\.\d+$", asked) else ""
    return bool(re.fullmatch(rf"{re.escape(asked)}{patch}(-\d{{4}}[\d-]*)?(:latest|\.gguf)?", served)) or (
        asked.partition(":")[0] == served
    )
