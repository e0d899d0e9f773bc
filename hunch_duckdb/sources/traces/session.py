"""A session as every format is read: what the person typed, and what the agent said and did."""

import json
import re
import shlex
from dataclasses import dataclass, field
from typing import Any, NamedTuple

_SHELL_TOOLS = re.compile(
    "bash|powershell|monitor|(local_)?shell|(shell|exec|run)_command|run_terminal_cmd|execute|terminal|run"
)
_EDIT_TOOLS = re.compile(
    "(multi|notebook)?edit|write|(apply_?)?patch|(str|search)_?replace|(create|edit|write)_file"
)
_SHELL = re.compile(r"\b((ba|z|pw)?sh|powershell)(\.exe)?$")
_ADDED_BLOCK = re.compile(
    r"<(system-reminder|ide_(?:opened_file|selection|diagnostics)|command-(?:name|message|args)"
    r"|local-command-(?:stdout|stderr|caveat)|bash-(?:input|stdout|stderr)|user-prompt-submit-hook"
    r"|task-notification|(?:teammate|cross-session)-message|attached_files|manually_attached_skills)\b[^<>]*>"
)
_NOT_TYPED = re.compile(
    r"/(?!(?:bin|etc|home|mnt|opt|root|srv|tmp|usr|var)\s)[\w:-]+(?:\s|$)"
    r"|<([a-z]+[-_][\w-]+|tick|goal|skill)[\s>](?s:.*)</\1>|# AGENTS\.md instructions"
    r"|This session is being continued from|(?:Another Claude|A peer) session sent a message"
    r"|\[SYSTEM NOTIFICATION"
)
"""How a slash command starts, and a message that the agent's own program sends in the person's name."""


class Request(NamedTuple):
    text: str
    at: str

    @property
    def is_interruption(self) -> bool:
        return self.text.startswith("[Request interrupted by user")


class Reply(NamedTuple):
    text: str


@dataclass(slots=True)
class ToolCall:
    tool: str
    at: str
    is_edit: bool
    command: str | None = None
    """Set only for a shell command."""
    description: str = ""
    cwd: str = ""
    rejected: str = ""
    """Empty, like `failed`, while the outcome is unknown."""
    failed: str = ""

    def ended(self, *, failed: bool | None) -> None:
        self.rejected, self.failed = "no", "" if failed is None else "yes" if failed else "no"

    def refused(self, by: str) -> None:
        self.rejected, self.failed = by, "no"


@dataclass
class Session:
    name: str
    events: list[Request | Reply | ToolCall] = field(default_factory=list)

    @property
    def first_request(self) -> str:
        return next((each.text for each in self.events if isinstance(each, Request)), "")

    def add_request(self, message: str, at: object = "") -> None:
        text = _without_added_blocks(message).strip()
        if text and not _NOT_TYPED.match(text):
            self.events.append(Request(text, string(at)))

    def add_reply(self, message: str) -> None:
        if text := message.strip():
            self.events.append(Reply(text))

    def add_call(self, tool: str, arguments: object, at: object = "", cwd: object = "") -> ToolCall:
        call = ToolCall(tool, string(at), bool(_EDIT_TOOLS.fullmatch(tool.lower())))
        self.events.append(call)
        if _SHELL_TOOLS.fullmatch(tool.lower()) and (given := _as_object(arguments)):
            call.command = _command(given.get("command", given.get("cmd")))
            call.description = string(given.get("description") or given.get("justification"))
            folder = string(given.get("workdir") or given.get("working_directory"))
            is_relative = cwd and not re.match(r"[/\\~]|\w:", folder)
            call.cwd = (f"{string(cwd)}/{folder}" if is_relative else folder) if folder else string(cwd)
        return call


def string(value: object) -> str:
    return value if isinstance(value, str) else ""


def objects(value: object) -> list[dict[str, Any]]:
    """The objects in a list, and none if it is anything else."""
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def text_of(content: object, kind: str = "text", key: str = "text") -> str:
    """A message's text, whether it is one string or a list of typed parts."""
    if isinstance(content, str):
        return content
    return "\n".join([string(part.get(key)) for part in objects(content) if part.get("type") == kind])


def _as_object(arguments: object) -> dict[str, Any]:
    try:
        parsed = json.loads(arguments) if isinstance(arguments, str) else arguments
    except (ValueError, RecursionError):
        return {}
    return parsed if isinstance(parsed, dict) else {}


def _command(given: object) -> str | None:
    match given:
        case str():
            return given
        case [str(program), "-lc" | "-c" | "-Command", str(script)] if _SHELL.search(program):
            return script
        case [_, *_]:
            return shlex.join(map(str, given))
    return None


def _without_added_blocks(text: str) -> str:
    kept, start, unclosed = [], 0, set()
    for tag in _ADDED_BLOCK.finditer(text):
        if tag.start() < start or tag[1] in unclosed:
            continue
        if (end := text.find(closing := f"</{tag[1]}>", tag.end())) < 0:
            unclosed.add(tag[1])
        else:
            kept.append(text[start : tag.start()])
            start = end + len(closing)
    return "".join([*kept, text[start:]])
