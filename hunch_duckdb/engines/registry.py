"""The table of engines, and the way from a spec's `model` to one of them."""

import re
from functools import cache, lru_cache
from importlib import import_module
from pathlib import Path

from hunch_duckdb.engines.plugin import Plugin, installed_plugins
from hunch_duckdb.engines.protocol import LocalEngine
from hunch_duckdb.engines.remote import RemoteEngine
from hunch_duckdb.errors import EngineError, suggest
from hunch_duckdb.files import file_stamp
from hunch_duckdb.process import ForkSafeLock, PerProcess
from hunch_duckdb.spec.checks import Findings
from hunch_duckdb.spec.project import Judgment

Engine = LocalEngine | RemoteEngine

ENGINES = {
    "local:minilm": "minilm.MiniLM",
    "local:<repository or folder>": "flan_t5.FlanT5",
    "jev-<version>": "systemone.Jev",
    "systemone:<model>": "systemone.SystemOne",
    "openai-decisions:<model>": "decisions.OpenAI",
    "openrouter-decisions:<model>": "decisions.OpenRouter",
    "google-decisions:<model>": "decisions.Google",
    "cloudflare-decisions:<model>": "decisions.Cloudflare",
    "distilled:<folder>": "student.Student",
    "openai:<model>": "chat.OpenAI",
    "deepseek:<model>": "chat.DeepSeek",
    "openrouter:<model>": "chat.OpenRouter",
    "azure:<deployment>": "azure.Azure",
    "ollama:<model>": "ollama.Ollama",
}
"""What `model` may say, and the class in this package that answers."""


def _form_of(model: str) -> str | None:
    for form in ENGINES:
        prefix, _, placeholder = form.rstrip(">").partition("<")
        rest = {"": "", "version": r"\d[\w.-]*"}.get(placeholder, ".+")
        if re.fullmatch(re.escape(prefix) + rest, model):
            return form
    return None


@cache
def _class_of(form: str) -> type[Engine]:
    module, name = ENGINES[form].rsplit(".", 1)
    engine: type[Engine] = getattr(import_module(f"{__package__}.{module}"), name)
    return engine


def is_built_in(prefix: str) -> bool:
    return any(form.startswith(f"{prefix}:") for form in ENGINES)


def _find(model: str) -> type[Engine] | None:
    if form := _form_of(model):
        return _class_of(form)
    prefix, _, name = model.partition(":")
    return Plugin if name and not is_built_in(prefix) and prefix in installed_plugins() else None


def engine_class(model: str) -> type[Engine]:
    if (engine := _find(model)) is None or engine.name_problem(model):
        raise EngineError(model_problem(model))
    return engine


@cache
def url_variables() -> list[str]:
    """The environment variables that decide who answers."""
    return [each.url_variable for each in map(_class_of, ENGINES) if issubclass(each, RemoteEngine)]


def open_engine(model: str, base: Path) -> Engine:
    """`base` is the spec's folder. Local engines are slow to load, so the latest few are shared."""
    engine = engine_class(model)
    if engine.remote:
        return engine.open(model, base)
    files = engine.files(model, base)
    with _OPENING:
        return _shared.get()(model, base if files else Path(), tuple(map(file_stamp, files)))


_OPENING = ForkSafeLock()
_shared = PerProcess(lambda: lru_cache(4)(lambda model, base, _stamps: engine_class(model).open(model, base)))


def model_problem(model: str) -> str | None:
    engine = _find(model)
    if (engine is None or engine.remote) and re.search("(^|:)~|(latest|preview)$", model.lower()):
        return f"{model!r} is an alias that moves, so stored answers would go stale. Pin a version."
    if engine:
        return engine.name_problem(model)
    plugins = (f"{prefix}:<model>" for prefix in installed_plugins() if not is_built_in(prefix))
    return f"unknown engine {model!r}. {suggest(model, [*ENGINES, *plugins])}"


def check_engines(judgment: Judgment, *, files: bool = True) -> Findings:
    """Each model's name and limits. With `files`, also what the engine is made from."""
    for model in judgment.models or [judgment.spec.model]:
        if problem := model_problem(model):
            yield judgment.place_of(model), problem
        elif questions := judgment.questions_for(model):
            engine, fix = engine_class(model), "Split the question in two steps, or use another engine."
            for question in questions:
                if (most := engine.max_options) and len(question.labels) > most:
                    yield ("questions", question.name), f"{model} can weigh {most} options at most. {fix}"
            yield from engine.check(model, judgment) if files else ()
