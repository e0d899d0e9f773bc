"""A stand-in for hosted engines on 127.0.0.1: System One and chat completions, with faults on demand.

Benchmarks run it as a process of its own: `python -m tests.loopback [--latency S] [--limit N]`.
"""

import argparse
import asyncio
import hashlib
import json
import math
import re
import threading
import time
from dataclasses import dataclass

from aiohttp import web

KEY = "test-key-0123456789abcdef"
MODEL = "jev-1.14.0"
DOLLARS_PER_TOKEN = 0.042e-6


@dataclass
class Call:
    """One request, as the server saw it."""

    number: int
    at: float
    path: str
    headers: dict
    body: dict
    tokens: int
    status: int | None = None
    query: str = ""

    @property
    def state(self):
        return self.body["state"]

    @property
    def text(self):
        return self.state if isinstance(self.state, str) else " ".join(map(str, self.state.values()))


def odds(text, question):
    """Repeatable probabilities, to two decimals. A row can set them: `p=0.93` for yes/no, `pick=billing`."""
    seed = hashlib.sha256(json.dumps([text, question], sort_keys=True).encode()).digest()
    if question["type"] == "noul":
        chosen = re.search(r"\bp=([\d.]+)", text)
        return float(chosen[1]) if chosen else seed[0] % 101 / 100
    criteria = question["criteria"]
    names = list(criteria) if question["type"] == "choice" else [str(n) for n in range(len(criteria))]
    picks = {
        name: float(p or 1) for name, p in re.findall(r"\bpick=(\w+)(?:@([\d.]+))?", text) if name in names
    }
    if not picks:
        picks = {names[seed[0] % len(names)]: (51 + seed[1] % 50) / 100}
    rest = next((name for name in names if name not in picks), names[0])
    picks[rest] = round(picks.get(rest, 0) + 1 - sum(picks.values()), 2)
    return {name: picks.get(name, 0.0) for name in names}


def answer(question, given):
    kind = question["type"]
    if kind == "noul":
        return {"type": kind, "noul": given}
    common = {"type": kind, "probabilities": given, "confidence": max(given.values())}
    if kind == "choice":
        return {**common, "choice": max(given, key=given.get)}
    legend = {str(level): text for level, text in enumerate(question["criteria"])}
    return {**common, "legend": legend, "score": sum(int(level) * p for level, p in given.items())}


def error(status, message="injected", headers=None):
    return web.json_response({"detail": message}, status=status, headers=headers)


def chat_reply(model, *positions, usage=True):
    """Each position is a map from token to probability, with the sampled token first."""
    content = [
        {
            "token": next(iter(tokens)),
            "top_logprobs": [{"token": token, "logprob": math.log(p)} for token, p in tokens.items()],
        }
        for tokens in positions
    ]
    reply = {"model": model, "choices": [{"message": {"content": "?"}, "logprobs": {"content": content}}]}
    return reply | ({"usage": {"prompt_tokens": 100, "completion_tokens": 1}} if usage else {})


def ollama_reply(model, *positions):
    [choice] = chat_reply(model, *positions)["choices"]
    reply = {"model": model, "message": choice["message"], "logprobs": choice["logprobs"]["content"]}
    return reply | {"done": True, "done_reason": "stop", "prompt_eval_count": 100, "eval_count": 1}


def _schema_problem(body):
    if set(body) != {"model", "state", "questions"} or body["state"] is None or not body["questions"]:
        return "model, state and questions are required, and nothing else is allowed"
    for question in body["questions"].values():
        if not set(question) <= {"type", "instructions", "criteria"}:
            return "unknown question field"
        shape = {"noul": dict, "choice": dict, "score": list}.get(question.get("type"))
        if not shape or not isinstance(
            question.get("criteria", {} if question["type"] == "noul" else 0), shape
        ):
            return "bad question"
    return None


class Loopback:
    """`calls` is the request log. `odds(text, question)` decides the answers.

    `fault(call, reply)` may edit the reply in place, or return another dict or an aiohttp response.
    It may be async. `limit` is requests a second, counted in fixed windows.
    """

    def __init__(self, latency=0.0, limit=None, keep_calls=True):
        self.latency, self.limit, self.keep_calls = latency, limit, keep_calls
        self.odds, self.fault = odds, None
        self.calls = []
        self.received = self.refused = self.in_flight = self.most_in_flight = 0
        self._window = (0, 0)
        self._loop = asyncio.new_event_loop()

    @property
    def spent(self):
        """Dollars, if everything that was not refused outright is billed."""
        billed = (call for call in self.calls if not 400 <= (call.status or 0) < 500)
        return sum(call.tokens for call in billed) * DOLLARS_PER_TOKEN

    def __enter__(self):
        app = web.Application(client_max_size=32 << 20)
        app.router.add_get("/count", self._count)
        app.router.add_post("/{path:.*}", self._handle)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.05)
        self._loop.run_until_complete(self._runner.setup())
        self._loop.run_until_complete(web.TCPSite(self._runner, "127.0.0.1", 0, backlog=1024).start())
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def wait_for(self, calls):
        deadline = time.monotonic() + 60
        while len(self.calls) < calls:
            assert time.monotonic() < deadline, f"only {len(self.calls)} of {calls} requests came"
            time.sleep(0.005)

    async def _count(self, _request):
        return web.json_response({"received": self.received, "refused": self.refused})

    async def _handle(self, request):
        raw = await request.read()
        headers = {name.lower(): value for name, value in request.headers.items()}
        call = Call(
            self.received, time.monotonic(), request.path, headers, json.loads(raw), 260 + len(raw) // 4
        )
        call.query = request.query_string
        self.received += 1
        if self.keep_calls:
            self.calls.append(call)
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        try:
            response = self._over_limit() or await self._respond(call)
        finally:
            self.in_flight -= 1
        call.status = response.status
        return response

    def _over_limit(self):
        second = int(time.monotonic())
        self._window = (second, self._window[1] + 1 if self._window[0] == second else 1)
        if self.limit is None or self._window[1] <= self.limit:
            return None
        self.refused += 1
        return error(429, "rate limited", {"retry-after": "1"})

    async def _respond(self, call):
        if call.path.endswith("/chat/completions"):
            reply = chat_reply(call.body["model"], {"Yes": 0.8, "No": 0.2})
        elif call.path == "/api/chat":
            reply = ollama_reply(call.body["model"], {"Yes": 0.8, "No": 0.2})
        elif not call.path.endswith("/v1/systemone"):
            return error(404, "Not Found")
        elif (
            call.body.get("model", "").startswith("jev")
            and call.headers.get("authorization") != f"Bearer {KEY}"
        ):
            return error(401, f"invalid key: {call.headers.get('authorization')}")
        elif problem := _schema_problem(call.body):
            return error(422, [{"loc": ["body"], "msg": problem, "type": "value_error"}])
        else:
            questions = call.body["questions"].items()
            reply = {
                "model": call.body["model"],
                "answers": {name: answer(each, self.odds(call.text, each)) for name, each in questions},
                "usage": {"input_tokens": call.tokens, "output_tokens": 10},
            }
        if self.latency:
            await asyncio.sleep(self.latency)
        changed = self.fault(call, reply) if self.fault else None
        changed = await changed if asyncio.iscoroutine(changed) else changed
        return changed if isinstance(changed, web.StreamResponse) else web.json_response(changed or reply)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--latency", type=float, default=0.0)
    parser.add_argument("--limit", type=int)
    arguments = parser.parse_args()
    with Loopback(arguments.latency, arguments.limit, keep_calls=False) as server:
        print(server.url, flush=True)
        threading.Event().wait()
