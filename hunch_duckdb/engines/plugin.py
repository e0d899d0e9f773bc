"""Engines from other packages. `remote/plugin_sender.py` calls them."""

import json
from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING, Any

from hunch_duckdb.engines.remote import Json, RemoteEngine, Usage, dig, encode, is_number, shown
from hunch_duckdb.engines.settings import Endpoint, Price
from hunch_duckdb.engines.systemone import read_answer
from hunch_duckdb.errors import EngineError
from hunch_duckdb.spec.prompt import Prompt, State

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

_DOLLARS_A_UNIT = 1e-9
"""Estimates multiply tokens by a price. A plugin prices whole calls, so its calls are counted in units."""


@cache
def installed_plugins() -> "dict[str, list[EntryPoint]]":
    """By prefix. None of their code runs here."""
    from importlib.metadata import entry_points

    found: dict[str, list[EntryPoint]] = {}
    for entry in entry_points(group="hunch.engines"):
        found.setdefault(entry.name, []).append(entry)
    return found


class _PluginEndpoint(Endpoint):
    def credentials(self) -> tuple[dict[str, str], list[str]]:
        """The plugin sends its own key. It is read here to be checked, and kept out of messages."""
        return {}, super().credentials()[1] if self.key_required else []


class Plugin(RemoteEngine):
    reply_key = "answers"

    def __init__(self, model: str) -> None:
        self.model = self.name = model
        self.provider = model.partition(":")[0]
        entry, *others = installed_plugins()[self.provider]
        if others:
            raise self.fault(f"is installed twice, as {entry.value} and {others[0].value}. Remove one")
        try:
            self.plugin = entry.load()
        except (Exception, SystemExit) as error:
            raise self.fault(f"cannot be imported: {error!r}") from error
        if not callable(getattr(self.plugin, "answer", None)):
            raise self.fault("has no `answer` function")
        self.concurrency: int | None = getattr(self.plugin, "concurrency", None)
        if self.concurrency is not None and not (type(self.concurrency) is int and self.concurrency > 0):
            raise self.fault(f"has a `concurrency` of {self.concurrency!r}, not a whole number above 0")
        # Unless the plugin says when its answers change, any new release may change them.
        release = f"{entry.dist.name}=={entry.dist.version}" if entry.dist else entry.value
        self.adapter = getattr(self.plugin, "adapter", None) or release
        key = getattr(self.plugin, "key", None)
        if not isinstance(self.adapter, str) or not isinstance(key, str | None):
            raise self.fault("needs its `adapter` and `key` to be text")
        place = f"the plugin {self.provider} ({self.adapter})"
        self.endpoint = _PluginEndpoint(place, self.provider, key or "the plugin", bool(key))

    def fault(self, what: str) -> EngineError:
        return EngineError(f"The engine plugin {self.provider!r} {what}.")

    @property
    def identity(self) -> str:
        return f"{self.model} by {self.adapter}"

    @property
    def price(self) -> Price:
        return Price(_DOLLARS_A_UNIT if hasattr(self.plugin, "worst_cost") else 0)

    def body(self, state: State, prompts: Mapping[str, Prompt]) -> dict[str, Any]:
        return {"model": self.model, "state": state, "questions": {n: p.wire for n, p in prompts.items()}}

    def worst_cost(self, content: bytes) -> float:
        """Dollars, for an encoded body. Decoding gives the plugin a copy that it is free to change."""
        if not hasattr(self.plugin, "worst_cost"):
            return 0.0
        try:
            dollars = self.plugin.worst_cost(*json.loads(content).values())
        except (Exception, SystemExit) as error:  # Its text may quote the row.
            raise self.fault(f"raised {type(error).__name__} in `worst_cost`") from error
        if not is_number(dollars, 1e6):
            raise self.fault(f"gave {shown(dollars)} as its `worst_cost`, not dollars")
        return dollars

    def likely_tokens(self, state: State, prompts: Mapping[str, Prompt]) -> float:
        return self.worst_cost(encode(self.body(state, prompts))) / _DOLLARS_A_UNIT if prompts else 0

    def most_output_tokens(self, prompts: Mapping[str, Prompt]) -> int:
        return 0

    def reply_from(self, result: object) -> Json:
        """What `answer` returned, as a server would have sent it."""
        try:
            reply = json.loads(json.dumps(result, default=float))  # `float` takes NumPy's numbers.
        except (TypeError, ValueError):
            reply = None
        if not isinstance(answers := dig(reply, "answers"), dict):
            raise self.fault("must return a dict of plain values, with a dict under `answers`")
        usage = {name: reply[name] for name in ("cost", "tokens") if reply.get(name) is not None}
        for name, value in usage.items():
            if not is_number(value, 1e9):
                raise self.fault(f"gave {shown(value)} as its `{name}`, not a number from 0 up")
        return {"answers": answers, **usage}

    def usage(self, reply: object) -> Usage | None:
        if reply is None:
            return None
        return Usage(int(dig(reply, "tokens") or 0), 0, dollars=dig(reply, "cost"))

    def read(self, reply: Json, name: str, prompt: Prompt) -> list[float]:
        return read_answer(reply["answers"].get(name), prompt)
