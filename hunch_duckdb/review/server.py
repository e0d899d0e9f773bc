"""Serves the queue as a page, to this machine only."""

import asyncio
import secrets
import socket
from collections.abc import Awaitable, Callable, Sequence
from importlib.resources import files
from typing import Any

from aiohttp import web

from hunch_duckdb.display import one_line, printable
from hunch_duckdb.errors import HunchError
from hunch_duckdb.review.queue import KINDS, Item
from hunch_duckdb.review.summary import Summary
from hunch_duckdb.review.walk import Walk
from hunch_duckdb.spec.prompt import as_text

_FILES = {
    "": ("index.html", "text/html"),
    "page.js": ("page.js", "text/javascript"),
    "page.css": ("page.css", "text/css"),
}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]


def serve(walk: Walk, summarise: Callable[[], Sequence[Summary]], on_ready: Callable[[str], None]) -> None:
    """Runs until Ctrl-C or SIGTERM. `on_ready` is given the page's address."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        page = _Page(walk, summarise, listener.getsockname()[1])
        web.run_app(
            page.app,
            sock=listener,
            print=lambda _: on_ready(page.address),
            access_log=None,
            shutdown_timeout=1,
        )


class _Page:
    """Requests that change anything never wait midway, so they cannot interleave."""

    def __init__(self, walk: Walk, summarise: Callable[[], Sequence[Summary]], port: int) -> None:
        self._walk, self._summarise = walk, summarise
        self._token = secrets.token_urlsafe(24)
        self._hosts = (f"127.0.0.1:{port}", f"localhost:{port}")
        self.address = f"http://{self._hosts[0]}/{self._token}/"
        self.app = web.Application(middlewares=[self._guard])
        self.app.router.add_get("/{token}/state", self._get_state)
        self.app.router.add_post("/{token}/state", self._act)
        self.app.router.add_get("/{token}/summary", self._get_summary)
        self.app.router.add_get("/{token}/{file:|page.js|page.css}", self._get_file)

    @web.middleware
    async def _guard(self, request: web.Request, handler: _Handler) -> web.StreamResponse:
        """Host stops a site that has pointed its name at this machine, and Origin one that posts here."""
        host = request.headers.get("Host")
        origins = (f"http://{host}", None) if request.method == "GET" else (f"http://{host}",)
        token = request.match_info.get("token", "").encode(errors="replace")
        is_allowed = host in self._hosts and request.headers.get("Origin") in origins
        if not is_allowed or not secrets.compare_digest(token, self._token.encode()):
            return web.Response(status=403, text="Open the whole address that `hunch review --web` printed.")
        try:
            response = await handler(request)
        except HunchError as error:
            response = web.json_response({"error": printable(str(error))}, status=422)
        response.headers.update(_HEADERS)
        return response

    async def _get_file(self, request: web.Request) -> web.Response:
        name, kind = _FILES[request.match_info["file"]]
        return web.Response(
            text=(files(__package__) / "page" / name).read_text(encoding="utf-8"), content_type=kind
        )

    async def _get_state(self, request: web.Request) -> web.Response:
        return web.json_response(self._state())

    async def _get_summary(self, request: web.Request) -> web.Response:
        return web.json_response([each._asdict() for each in await asyncio.to_thread(self._summarise)])

    async def _act(self, request: web.Request) -> web.Response:
        try:
            given = await request.json()
            position, action, option = given["position"], str(given["action"]), int(given.get("option", -1))
        except (ValueError, TypeError, LookupError, OverflowError):
            return web.json_response({"error": "The request cannot be read."}, status=400)
        walk = self._walk
        if position != len(walk.passed):
            said = "Nothing was saved, because the review had moved on in another tab."
        elif action == "undo":
            walk.undo()
            said = "Undone"
        else:
            labels = dict(enumerate(each.label for each in walk.item.options)) if walk.item else {}
            choice = walk.decide(action, labels.get(option, ""))
            said = "Skipped" if action == "skip" else f"Saved: {one_line(choice, 60)}"
        return web.json_response(self._state() | {"said": said})

    def _state(self) -> dict[str, Any]:
        walk = self._walk
        progress = {
            "position": len(walk.passed),
            "total": len(walk.queue),
            "reviewer": printable(walk.reviewer),
        }
        return progress | {"item": walk.item and _shown(walk.item)}


def _shown(item: Item) -> dict[str, Any]:
    state = item.state
    return {
        "title": f"{item.judgment.name}.{item.question.name}",
        "row": one_line(item.shown_id, 40),
        "kind": item.kind,
        "reason": KINDS[item.kind],
        "fields": [
            (name, printable(text))
            for name, text in ({"": state} if isinstance(state, str) else state).items()
        ],
        "question": printable(as_text(item.question.prompt.instructions)),
        "options": [each._asdict() for each in item.options],
        "both": bool(item.rivals),
    }
