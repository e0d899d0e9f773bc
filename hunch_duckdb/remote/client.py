"""The HTTP client. It has a thread of its own, so callers may be on any thread or in any event loop."""

import asyncio
import atexit
import json
import math
import os
import re
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Coroutine, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from datetime import MAXYEAR
from email.utils import mktime_tz, parsedate_tz
from enum import Enum, auto
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import httpx
from aiohttp import (
    ClientConnectorCertificateError,
    ClientConnectorError,
    ClientError,
    ClientHttpProxyError,
    ClientSession,
    ClientTimeout,
    DummyCookieJar,
    TCPConnector,
)

from hunch_duckdb.engines.remote import CLIP_ADVICE, RemoteEngine, dig
from hunch_duckdb.engines.settings import number_setting
from hunch_duckdb.errors import EngineError
from hunch_duckdb.process import PerProcess
from hunch_duckdb.remote.billing import Billing
from hunch_duckdb.remote.budget import Budget
from hunch_duckdb.remote.pacing import Pacer

MAX_REPLY_BYTES = 8_000_000
DEFAULT_CEILING = 256
_DEFAULT_TIMEOUT = 60.0


class ReplyKind(Enum):
    OK = auto()
    BAD_ROW = auto()
    FORBIDDEN = auto()
    """Either the key is refused, or moderation flagged this row."""
    FATAL = auto()
    RATE_LIMITED = auto()
    TRANSIENT = auto()
    OVERLOADED = auto()
    UNREACHABLE = auto()


@dataclass(frozen=True)
class Reply:
    kind: ReplyKind
    may_be_billed: bool
    reason: str = ""
    body: Any = None
    retry_after: float | None = None


@dataclass
class Meter:
    """How one server bills one model, shared by everyone who asks it."""

    billing: Billing = Billing()  # noqa: RUF009 (it is immutable)
    in_flight: int = 0


class Server:
    """The connections to one server, and the pace that everyone who asks it shares."""

    def __init__(self, url: str, ceiling: int, timeout: float) -> None:
        self.pacer, self._timeout = Pacer(ceiling, timeout), timeout
        self._proxy = _proxy_for(url)
        try:
            self._ssl = httpx.create_ssl_context()
        except OSError as error:
            raise EngineError(
                f"No certificates can be read ({error.strerror}), so nothing was sent. Check SSL_CERT_FILE."
            ) from error
        self.client = ClientSession(
            connector=TCPConnector(limit=ceiling, keepalive_timeout=4),
            timeout=ClientTimeout(),
            headers={"content-type": "application/json", "accept-encoding": "identity"},
            cookie_jar=DummyCookieJar(),
        )

    async def post(
        self,
        url: str,
        headers: Mapping[str, str],
        content: bytes,
        reply_key: str,
        scrub: Callable[[str], str],
    ) -> Reply:
        """Whatever the server says goes through `scrub` before it becomes a reason."""
        received = bytearray()
        try:
            async with (
                asyncio.timeout(self._timeout),
                self.client.post(
                    url,
                    headers=headers,
                    data=content,
                    allow_redirects=False,
                    proxy=self._proxy,
                    ssl=self._ssl,
                ) as response,
            ):
                async for chunk in response.content.iter_any():
                    received += chunk
                    if len(received) > MAX_REPLY_BYTES:
                        return Reply(ReplyKind.BAD_ROW, True, f"the reply is over {MAX_REPLY_BYTES:,} bytes")
        except TimeoutError:
            return Reply(ReplyKind.OVERLOADED, True, f"no reply within {self._timeout:g} s (HUNCH_TIMEOUT)")
        except ClientConnectorCertificateError as error:
            why = getattr(error.certificate_error, "verify_message", error.certificate_error)
            advice = "to trust it, name its authority's file in SSL_CERT_FILE"
            return Reply(ReplyKind.UNREACHABLE, False, f"its certificate was refused ({why}); {advice}")
        except ClientConnectorError as error:
            return Reply(ReplyKind.UNREACHABLE, False, f"no connection ({error})")
        except ClientHttpProxyError as error:  # Its text holds the proxy's URL, and so any password.
            return Reply(ReplyKind.UNREACHABLE, False, f"no connection (the proxy answered {error.status})")
        except ClientError as error:
            return Reply(ReplyKind.OVERLOADED, True, f"the connection broke ({scrub(str(error))})")
        try:
            body = json.loads(received)
        except (ValueError, RecursionError):
            body = None
        return _classify(response.status, body, _retry_after(response.headers), reply_key, scrub)


def _proxy_for(url: str) -> str | None:
    """aiohttp's own `trust_env` would read the environment again for each request, on another thread."""
    parts, proxies = urlsplit(url), getproxies()
    if proxy_bypass(parts.netloc) or not (proxy := proxies.get(parts.scheme) or proxies.get("all")):
        return None
    with suppress(ValueError):
        found = urlsplit(proxy := proxy if "://" in proxy else f"http://{proxy}")
        if found.scheme in ("http", "https") and found.hostname and found.port != 0:
            return proxy
    # The value is not shown, because it may hold a password.
    raise EngineError(
        "The proxy is not an address like http://HOST:PORT, so nothing was sent. SOCKS is not supported. "
        f"Set {parts.scheme.upper()}_PROXY, or add {parts.hostname} to NO_PROXY."
    )


def _classify(
    status: int, body: Any, retry_after: float | None, reply_key: str, scrub: Callable[[str], str]
) -> Reply:
    if status == 200 and dig(body, reply_key) is not None:
        return Reply(ReplyKind.OK, True, body=body)
    # Gemini gives the wait in the body.
    details = dig(body, "error", "details")
    for each in details if retry_after is None and isinstance(details, list) else ():
        if wait := re.fullmatch(r"(\d+(?:\.\d+)?)s", str(dig(each, "retryDelay"))):
            retry_after = float(wait[1])
    code = dig(body, "detail", "error_type") or dig(body, "error", "code")
    said = _message(body) or code
    reason = f"HTTP {status}: {scrub(str(said)) if said else 'no answer and no explanation'}"
    out_of_credit = "insufficient_quota" in (code, dig(body, "error", "type"))
    # OpenRouter answers 402 with a Retry-After when too many requests are in flight.
    if (status in (429, 529) and not out_of_credit) or (status == 402 and retry_after is not None):
        return Reply(ReplyKind.RATE_LIMITED, False, reason, retry_after=retry_after)
    if status in (200, 408) or (status >= 500 and status != 501):
        kind = ReplyKind.OVERLOADED if status in (408, 503, 504) else ReplyKind.TRANSIENT
        return Reply(kind, True, reason, body, retry_after)
    if status == 413 or code in ("max_tokens_exceeded", "context_length_exceeded"):
        return Reply(ReplyKind.BAD_ROW, False, f"{reason}. {CLIP_ADVICE}")
    if status == 403:
        return Reply(ReplyKind.FORBIDDEN, False, reason, body)
    about_every_row = code in (
        "api_usage_error",
        "billing_hard_limit_reached",
        "model_not_found",
        "unsupported_parameter",
        "unsupported_value",
    )
    kind = ReplyKind.BAD_ROW if status in (400, 422) and not about_every_row else ReplyKind.FATAL
    return Reply(kind, False, reason, body)


def _message(body: Any) -> str | None:
    """Only the fields meant for people: the rest of an error may echo the row."""
    paths: list[tuple[str | int, ...]] = [("error",), ("error", "message"), ("message",), ("detail",)]
    paths += [("detail", "message"), ("detail", 0, "msg")]
    return next((found for path in paths if isinstance(found := dig(body, *path), str)), None)


def _retry_after(headers: Mapping[str, str]) -> float | None:
    """Seconds to wait, which may be infinite. A value that makes no sense counts as none."""
    for name, unit in (("retry-after-ms", 1e-3), ("retry-after", 1.0)):
        with suppress(KeyError, ValueError):
            if (seconds := float(headers[name]) * unit) >= 0:
                return seconds
    with suppress(ValueError, OverflowError):
        if date := parsedate_tz(headers.get("retry-after", "")):
            return math.inf if date[0] >= MAXYEAR else max(0.0, mktime_tz(date) - time.time())
    return None


def total_concurrency() -> int:
    return int(number_setting("HUNCH_CONCURRENCY", 1) or DEFAULT_CEILING)


class Client:
    def __init__(self) -> None:
        self.loop = asyncio.new_event_loop()
        self._servers: dict[tuple[str, int, float], Server] = {}
        self._meters: defaultdict[tuple[str, str], Meter] = defaultdict(Meter)
        self.under_way: dict[asyncio.Task[None], tuple[Sequence[Budget], float]] = {}
        """The caps and the worst case of each row that has begun, in the batches that are asked in rounds."""
        self._pid = os.getpid()
        threading.Thread(target=self.loop.run_forever, name="hunch-http", daemon=True).start()
        atexit.register(self._close)

    def submit(self, work: Coroutine[Any, Any, None]) -> Future[None]:
        return asyncio.run_coroutine_threadsafe(work, self.loop)

    def server(self, url: str, share: int | None = None) -> Server:
        """Call on the client's own thread."""
        ceiling = min(total_concurrency(), share or total_concurrency())
        timeout = number_setting("HUNCH_TIMEOUT", 0.01) or _DEFAULT_TIMEOUT
        if (url, ceiling, timeout) not in self._servers:
            self._servers[url, ceiling, timeout] = Server(url, ceiling, timeout)
        return self._servers[url, ceiling, timeout]

    def meter(self, engine: RemoteEngine) -> Meter:
        return self._meters[engine.endpoint.url, engine.model]

    def _close(self) -> None:
        async def close_clients() -> None:
            for server in self._servers.values():
                await server.client.close()

        if os.getpid() == self._pid:
            with suppress(TimeoutError):
                self.submit(close_clients()).result(timeout=2)


shared_client = PerProcess(Client)
"""One for the process, so that everything that asks a server shares its pace."""
