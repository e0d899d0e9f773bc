"""Where an engine is, its key and its price. All come from the environment, so no spec can redirect a key."""

import math
import os
import re
from base64 import b64encode
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from urllib.parse import unquote, urlsplit

from hunch_duckdb.errors import ArgumentError, EngineError


@dataclass(frozen=True)
class Price:
    """Dollars a token."""

    input: float
    output: float = 0.0
    cache_write: float = 0.0
    """What an input token costs on top of `input` when the provider writes it to its cache."""
    long: "Price | None" = None
    """Some providers charge more for a very long request. No such tier starts below 100,000 tokens."""

    def of(self, input_tokens: float, output_tokens: float, cache_writes: float = 0) -> float:
        rate = self.long if self.long and input_tokens > 100_000 else self
        return input_tokens * rate.input + output_tokens * rate.output + cache_writes * rate.cache_write


@dataclass(frozen=True)
class Endpoint:
    url: str
    """Without credentials, so it is safe to show and to hash."""
    host: str
    key_variable: str
    key_required: bool
    login: str | None = field(default=None, repr=False)
    api_version: str | None = None
    """From a URL that ends in `?api-version=`, as Azure's older ones do."""

    @classmethod
    def from_environment(
        cls, url_variable: str, default: str | None, key_variable: str, key_required: bool
    ) -> "Endpoint":
        written = os.environ.get(url_variable, "").strip() or default or ""
        try:
            parts = urlsplit(written.rstrip("/"))
            valid = parts.scheme in ("http", "https") and parts.port != 0
            valid &= bool(re.fullmatch(r"(api-version=[\w.-]+)?", parts.query))
        except ValueError:
            valid = False
        if not valid or not parts.hostname:
            raise EngineError(f"Set {url_variable} to the server's base URL, such as http://localhost:11434.")
        login, _, address = parts.netloc.rpartition("@")
        url = f"{parts.scheme}://{address.lower()}{parts.path.rstrip('/')}"
        version = parts.query.partition("=")[2] or None
        return cls(
            url, parts.hostname, key_variable, key_required, unquote(login) or None, api_version=version
        )

    def credentials(self) -> tuple[dict[str, str], list[str]]:
        """The headers that authenticate, and the secrets to keep out of every message."""
        if self.login:
            encoded = b64encode(self.login.encode()).decode()
            return {"authorization": f"Basic {encoded}"}, [
                encoded,
                self.login.partition(":")[2] or self.login,
            ]
        key = os.environ.get(self.key_variable, "").strip()
        if not key and self.key_required:
            raise EngineError(
                f"Some answers are not stored, and asking needs a key. Set {self.key_variable}."
            )
        if not (key.isascii() and key.isprintable()):
            raise EngineError(f"{self.key_variable} holds a character that no key has. Paste it again.")
        return ({"authorization": f"Bearer {key}"}, [key]) if key else ({}, [])


def number_setting(variable: str, least: float) -> float | None:
    written = os.environ.get(variable, "").strip()
    return _number(variable, written, least) if written else None


def _number(variable: str, written: str, least: float) -> float:
    try:
        value = float(written)
    except ValueError:
        value = math.nan
    if not least <= value < math.inf:
        raise ArgumentError(f"{variable} must be a plain number, at least {least:g}, not {written!r}.")
    return value


def given_price(variable: str, cache_write_surcharge: float) -> Price | None:
    if not (written := os.environ.get(variable, "").strip()):
        return None
    read, _, output = written.partition(",")
    rate = _number(variable, read, 0) / 1e6
    return Price(rate, _number(variable, output or "0", 0) / 1e6, rate * cache_write_surcharge)


def list_price(provider: str, model: str) -> Price | None:
    """The highest of the coming day."""
    return _list_price(provider, model, datetime.now(UTC).replace(minute=0, second=0, microsecond=0))


@lru_cache(maxsize=64)
def _list_price(provider: str, model: str, hour: datetime) -> Price | None:
    from genai_prices import Usage, calc_price

    def highest(usage: Usage) -> tuple[float, float]:
        times = (hour + timedelta(hours=later) for later in range(25))
        quotes = [calc_price(usage, model, provider_id=provider, genai_request_timestamp=at) for at in times]
        return float(max(q.input_price for q in quotes)), float(max(q.output_price for q in quotes))

    def rates(tokens: int) -> tuple[float, float, float]:
        read, output = highest(Usage(input_tokens=tokens, output_tokens=1))
        cached, _ = highest(Usage(input_tokens=tokens, cache_write_tokens=tokens))
        return read / tokens, output, max(0, cached - read) / tokens

    try:
        return Price(*rates(1_000), long=Price(*rates(1_000_000)))
    except LookupError:
        return None
