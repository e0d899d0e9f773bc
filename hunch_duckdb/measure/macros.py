"""Renders the dbt package's macros without dbt, so that the command line runs the very same SQL.

>>> Macros().rows(con, "auroc", "decisions", answer="g.urgent", gold="gold_urgent")
[{'value': 0.91, 'rows': 200, ...}]
"""

import re
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import CodeType
from typing import TYPE_CHECKING, Any, NoReturn

import jinja2
from jinja2 import Environment, FileSystemBytecodeCache, StrictUndefined, Template

from hunch_duckdb.errors import HunchError, suggest

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

# `default__name` comes after the macro that dispatches to it, and so takes its place here.
_MACRO = re.compile(r"\{%-?\s*(macro|test)\s+(?:default__)?(\w+)(\(.*?\{%-?\s*end\1\s*-?%\})", re.DOTALL)
_EXTENSIONS = ("jinja2.ext.do", "jinja2.ext.loopcontrols")


def package_root() -> Path:
    """The folder that holds `dbt_project.yml` and `macros/`: inside the wheel, or a checkout's root."""
    package = Path(__file__).resolve().parent.parent
    bundled = package / "dbt_package"
    return bundled if bundled.is_dir() else package.parent


class Macros:
    """The package's macros. Each is compiled when first called, so keep one instance for many calls."""

    def __init__(self) -> None:
        self._sources = {
            f"test_{name}" if kind == "test" else name: source
            for path in sorted((package_root() / "macros").rglob("*.sql"))
            for kind, name, source in _MACRO.findall(path.read_text(encoding="utf-8"))
        }
        self._compiled: dict[str, Callable[..., Any]] = {}
        self._compiling = threading.Lock()
        self._jinja = Environment(extensions=_EXTENSIONS, undefined=StrictUndefined)
        # Jinja falls back from `hunch.name` to `hunch["name"]`.
        self._jinja.globals |= {"hunch": self, "execute": True, "return": _return}
        self._jinja.globals["exceptions"] = {"raise_compiler_error": _refuse}

    def render(self, macro: str, /, *args: object, **kwargs: object) -> str:
        """A macro's SQL. As in dbt, relations and columns are SQL: quote any name that a user wrote."""
        return str(self[macro](*args, **kwargs))

    def rows(
        self, con: "DuckDBPyConnection", macro: str, /, *args: object, **kwargs: object
    ) -> list[dict[str, Any]]:
        """Runs a macro's query."""
        result = con.execute(self.render(macro, *args, **kwargs))
        names = [column[0] for column in result.description]
        return [dict(zip(names, row, strict=True)) for row in result.fetchall()]

    def __contains__(self, name: str) -> bool:
        return name in self._sources

    def __getitem__(self, name: str) -> Callable[..., Any]:
        if name not in self._compiled:
            with self._compiling:
                self._compiled[name] = self._compiled.get(name) or self._compile(name)
        return self._compiled[name]

    def _compile(self, name: str) -> Callable[..., Any]:
        if name not in self._sources:
            public = (known for known in self._sources if not known.startswith(("_", "test_")))
            raise HunchError(f"There is no macro called {name!r}. {suggest(name, public)}")
        # Jinja does not export a name that starts with an underscore.
        exported = f"hunch_{name}"
        code = _python_code("{% macro " + exported + self._sources[name])
        template = Template.from_code(self._jinja, code, self._jinja.make_globals(None))
        macro = getattr(template.module, exported)

        def call(*args: object, **kwargs: object) -> Any:
            try:
                return macro(*args, **kwargs)
            except _Returned as returned:
                return returned.value

        return call


@cache
def _python_code(source: str) -> CodeType:
    """Compiling costs more than running a small table's queries, so later processes reuse it.

    Jinja keeps it in a temporary folder that only this user can write to.
    """
    jinja = Environment(extensions=_EXTENSIONS)
    with suppress(OSError, RuntimeError):
        saved = FileSystemBytecodeCache(pattern=f"hunch-{jinja2.__version__}-%s.cache")
        bucket = saved.get_bucket(jinja, source, None, source)
        if bucket.code is None:
            bucket.code = jinja.compile(source)
            saved.set_bucket(bucket)
        return bucket.code
    return jinja.compile(source)


class _Returned(Exception):  # noqa: N818 - not an error: it carries dbt's `return(value)` out of a macro
    def __init__(self, value: object) -> None:
        self.value = value


def _return(value: object) -> NoReturn:
    raise _Returned(value)


def _refuse(message: str) -> NoReturn:
    raise HunchError(message.removeprefix("hunch: "))
