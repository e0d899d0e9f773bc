"""Invented sessions, in the shape that each agent writes."""

import json

AT = "2026-03-01T10:00:00.000Z"


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def entry(kind, content, session="s1", **fields):
    message = {"role": kind, "content": content}
    return {"type": kind, "sessionId": session, "timestamp": AT, "cwd": "/app", "message": message, **fields}


def says(text):
    return entry("assistant", [{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": text}])


def uses(tool, output="ok", *, error=False, denial=None, **arguments):
    call = f"{tool}{arguments}"
    result = {"type": "tool_result", "tool_use_id": call, "content": output, "is_error": error}
    return (
        entry("assistant", [{"type": "tool_use", "id": call, "name": tool, "input": arguments}]),
        entry("user", [result], **({"toolDenialKind": denial} if denial else {})),
    )


CLAUDE_CODE = (
    {"type": "file-history-snapshot", "snapshot": {}},
    entry("user", "<command-name>/clear</command-name>\n<command-args></command-args>"),
    entry("user", "Caveat", isMeta=True),
    entry("user", [{"type": "text", "text": "<ide_opened_file>a.py</ide_opened_file>Fix the test"}]),
    says("Looking."),
    *uses("Edit", file_path="a.py"),
    *uses("Bash", "1 failed", error=True, command="pytest", description="Run the tests"),
    entry("user", "A subagent's task", isSidechain=True),
    entry("user", "The build is done", origin={"kind": "task-notification"}),
    entry("user", "This session is being continued from a previous conversation.", isCompactSummary=True),
    says("Fixed."),
    entry("user", "Now clean up<system-reminder>Be brief.</system-reminder>", origin={"kind": "human"}),
    says("Removing it."),
    *uses("Bash", "The user doesn't want to proceed with this tool use.", error=True, command="rm -rf data"),
    entry("user", [{"type": "text", "text": "[Request interrupted by user for tool use]"}]),
    entry("user", "Only the cache"),
    *uses("Write", file_path="b.py"),
    says("Done."),
)


def _rollout(kind, **payload):
    return {"timestamp": AT, "type": kind, "payload": payload}


def _typed(text, paginated):
    item = {"type": "UserMessage", "id": "u", "content": [{"type": "text", "text": text}]}
    event = (
        {"type": "item_completed", "item": item} if paginated else {"type": "user_message", "message": text}
    )
    return _message("user", text), _rollout("event_msg", **event)


def _message(role, text):
    content = [{"type": "input_text" if role == "user" else "output_text", "text": text}]
    return _rollout("response_item", type="message", role=role, content=content)


def _function(name, output, **arguments):
    return (
        _rollout(
            "response_item", type="function_call", name=name, arguments=json.dumps(arguments), call_id="c"
        ),
        _rollout("response_item", type="function_call_output", call_id="c", output=output),
    )


def codex(*, paginated=False):
    return (
        _rollout("session_meta", id="s2", cwd="/app"),
        _message("user", "# AGENTS.md instructions for /app\nBe brief."),
        _message("user", "<environment_context>bash</environment_context>"),
        *_typed("Fix the test", paginated),
        _rollout(
            "response_item", type="custom_tool_call", name="apply_patch", input="*** Begin", call_id="p"
        ),
        *_function(
            "exec_command", "Wall time: 1 seconds\nProcess exited with code 1\nOutput:\n", cmd="pytest"
        ),
        _message("assistant", "Fixed."),
        *_typed("Now clean up", paginated),
        *_function("shell_command", "exec command rejected by user", command="rm -rf data", workdir="sub"),
        *_function(
            "shell",
            json.dumps({"output": "rejected by user", "metadata": {"exit_code": 0, "duration_seconds": 0.1}}),
            command=["bash", "-lc", "cat log"],
        ),
        *_function("shell", "Exit code: 0\nOutput:\nExit code: 2", command=["python", "-c", "f(1)"]),
    )


def _cursor(role, text, *blocks):
    return {"role": role, "message": {"content": [{"type": "text", "text": text}, *blocks]}}


CURSOR = (
    _cursor("user", "<user_query>\nFix the test\n</user_query>"),
    _cursor("assistant", "[REDACTED]", {"type": "tool_use", "name": "StrReplace", "input": {}}),
    _cursor("assistant", "Testing.", {"type": "tool_use", "name": "Shell", "input": {"command": "pytest"}}),
    _cursor("assistant", "Fixed.\n\n[REDACTED]"),
    {"type": "turn_ended", "status": "success"},
    _cursor("user", "<user_query>Now clean up</user_query>"),
)


def _opencode(role, *parts):
    info = {"role": role, "time": {"created": 1772359200000}, "path": {"cwd": "/app"}}
    return {"info": info, "parts": [{"type": "text", "text": p} if isinstance(p, str) else p for p in parts]}


def _tool(tool, command=None, **state):
    return {
        "type": "tool",
        "tool": tool,
        "state": {"status": "completed", "input": {"command": command}, **state},
    }


_REJECTED = "The user rejected permission to use this specific tool call."
OPENCODE = {
    "info": {"id": "s4"},
    "messages": [
        _opencode(
            "user", "Fix the test", {"type": "text", "text": "Called the Read tool", "synthetic": True}
        ),
        _opencode("assistant", _tool("edit"), _tool("bash", "pytest", metadata={"exit": 1}), "Fixed."),
        _opencode("user", "Now clean up"),
        _opencode("assistant", _tool("bash", "rm -rf data", status="error", error=_REJECTED)),
    ],
}


def chat(role, *parts):
    return {
        "role": role,
        "parts": [{"type": "text", "content": p} if isinstance(p, str) else p for p in parts],
    }


CONVERSATION = [
    chat("system", "Be brief."),
    chat("user", "Fix the test"),
    chat("assistant", {"type": "tool_call", "name": "edit"}),
    chat("assistant", {"type": "tool_call", "name": "bash", "arguments": {"command": "pytest"}}),
    chat("tool", {"type": "tool_call_response", "response": "1 failed"}),
    chat("assistant", "Fixed."),
    chat("user", "Now clean up"),
    chat("assistant", "Done."),
]


def span_attributes(length):
    return {
        "gen_ai.conversation.id": "s5",
        "gen_ai.input.messages": json.dumps(CONVERSATION[: length - 1]),
        "gen_ai.output.messages": json.dumps(CONVERSATION[length - 1 : length]),
    }


def otlp(length):
    attributes = [{"key": k, "value": {"stringValue": v}} for k, v in span_attributes(length).items()]
    return {
        "resourceSpans": [{"scopeSpans": [{"spans": [{"traceId": f"t{length}", "attributes": attributes}]}]}]
    }


FILES = {
    "s1.jsonl": lines(*CLAUDE_CODE),
    "rollout-s2.jsonl": lines(*codex()),
    "s3.jsonl": lines(*CURSOR),
    "s4.json": json.dumps(OPENCODE, indent=2),
    "s5.jsonl": lines(otlp(3), otlp(8), otlp(6)),
}
