"""The loopback server, with the decision APIs of OpenAI, OpenRouter, Google and Cloudflare."""

import re

from aiohttp import web

from tests.loopback import KEY, Loopback, _schema_problem, answer

ACCOUNT = "0123abcd"
MODELS = {
    "openai": "openai-decisions:gpt-6-luna",
    "openrouter": "openrouter-decisions:typesafe/jev-1.14",
    "google": "google-decisions:gemini-decision-2",
    "cloudflare": "cloudflare-decisions:@cf/cloudflare/clef-flash",
}


def text_of(body):
    given = body.get("input", body.get("state"))
    if isinstance(given, list):  # Pydantic AI sends OpenAI its prompt as a conversation of one turn.
        [message] = given
        content = message["content"]
        return content if isinstance(content, str) else "".join(part["text"] for part in content)
    return given if isinstance(given, str) else " ".join(given.values())


class RefusedError(Exception):
    pass


def require(condition, message, status=400):
    if not condition:
        raise RefusedError(status, message)


class DecisionServers(Loopback):
    def point_at(self, monkeypatch):
        for name, value in {
            "OPENAI_BASE_URL": f"{self.url}/v1",
            "OPENROUTER_BASE_URL": f"{self.url}/api/v1",
            "GOOGLE_GEMINI_BASE_URL": self.url,
            "CLOUDFLARE_BASE_URL": f"{self.url}/client/v4",
            "CLOUDFLARE_ACCOUNT_ID": ACCOUNT,
        }.items():
            monkeypatch.setenv(name, value)
        for name in ("OPENAI_API_KEY", "OPENROUTER_API_KEY", "GEMINI_API_KEY", "CLOUDFLARE_API_TOKEN"):
            monkeypatch.setenv(name, KEY)
        return self

    async def _respond(self, call):
        route = {
            "/v1/decisions": self._openai,
            "/api/v1/systemone": self._openrouter,
            "/v1beta/decisions": self._google,
            f"/client/v4/accounts/{ACCOUNT}/ai/run/@cf/cloudflare/clef-flash": self._cloudflare,
        }.get(call.path)
        try:
            require(route, "No such route", 404)
            if route == self._google:
                require(
                    call.headers.get("x-goog-api-key") == KEY, "API key not valid. Please pass a valid one."
                )
            else:
                require(call.headers.get("authorization") == f"Bearer {KEY}", "Authentication error", 401)
            reply = route(call)
            changed = self.fault(call, reply) if self.fault else None
        except RefusedError as refused:
            status, message = refused.args
            said = {"code": status, "message": message}
            body = {"result": None, "errors": [said]} if route == self._cloudflare else {"error": said}
            return web.json_response(body, status=status)
        return changed if isinstance(changed, web.StreamResponse) else web.json_response(changed or reply)

    def _answers(self, call, questions):
        return {name: answer(each, self.odds(text_of(call.body), each)) for name, each in questions.items()}

    def _system_one(self, call, model):
        require(not (problem := _schema_problem(call.body)), problem)
        require(all(each.get("instructions") for each in call.body["questions"].values()), "No instructions")
        usage = {"input_tokens": call.tokens, "output_tokens": 0}
        return {"model": model, "answers": self._answers(call, call.body["questions"]), "usage": usage}

    def _openrouter(self, call):
        reply = self._system_one(call, f"{call.body['model']}-20261014")
        reply["usage"]["cost"] = call.tokens * 0.042e-6
        return reply | {"id": "gen-1"}

    def _cloudflare(self, call):
        names = call.body["questions"]
        require(len(names) <= 64 and all(re.fullmatch(r"[A-Za-z0-9_.-]{1,100}", n) for n in names), "Bad IDs")
        require(call.body["model"] == "clef-flash", "Bad model")
        return {"result": self._system_one(call, "clef-flash"), "success": True, "errors": [], "messages": []}

    def _google(self, call):
        require(set(call.body) == {"model", "input", "questions"}, "Unknown field")
        require(isinstance(call.body["input"], str), "input must be text")
        for name, each in call.body["questions"].items():
            criteria = each.get("criteria", {})
            texts = [each["instructions"], *(criteria.values() if isinstance(criteria, dict) else criteria)]
            require(re.fullmatch(r"[A-Za-z0-9_-]+", name), "Bad question ID")
            require(all(isinstance(text, str | None) for text in texts), "Descriptions must be text")
            sides = {"true_description", "false_description"}
            require(each["type"] != "noul" or set(criteria) <= sides, "Unknown criterion")
        usage = {"total_input_tokens": call.tokens, "total_output_tokens": 0}
        return {"answers": self._answers(call, call.body["questions"]), "usage": usage}

    def _openai(self, call):
        require(set(call.body) <= {"model", "input", "questions", "prompt_cache_options"}, "Unknown field")
        require(isinstance(call.body["input"], str | list), "input must be text")
        require(len(call.body["questions"]) <= 200, "Too many questions")
        caches = call.tokens >= 1024 and "prompt_cache_options" not in call.body
        usage = {
            "input_tokens": call.tokens,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": call.tokens * caches},
            "output_tokens": 0,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": call.tokens,
        }
        answers = [self._openai_answer(call, each) for each in call.body["questions"]]
        return {"model": call.body["model"], "answers": answers, "usage": usage}

    def _openai_answer(self, call, question):
        kind, named = question["type"], {"type": question["type"], "name": question["name"]}
        require(isinstance(question["instructions"], str), "instructions must be text")
        asked = {"type": "noul" if kind == "predicate" else kind, "instructions": question["instructions"]}
        if kind == "predicate":
            return named | {"probability": self.odds(text_of(call.body), asked)}
        if kind == "choice":
            asked["criteria"] = {each["value"]: each.get("description") for each in question["choices"]}
        else:
            asked["criteria"] = [each.get("description") for each in question["levels"]]
        given = answer(asked, self.odds(text_of(call.body), asked))
        listed = [
            ({"value": option} if kind == "choice" else {"value": int(option), "label": option})
            | {"probability": p}
            for option, p in given["probabilities"].items()
        ]
        return named | {kind: given[kind], "confidence": given["confidence"], "probabilities": listed}
