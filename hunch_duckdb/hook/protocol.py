"""Claude Code's PreToolUse hook format: https://code.claude.com/docs/en/hooks."""

import json

EVENT = "PreToolUse"
SHELL_TOOLS = "Bash|PowerShell|Monitor"
SPEC = "hunch/command_guard.yml"
"""Relative to the project."""

TIMEOUT_SECONDS = 30
"""Claude Code cancels a hook after this long, and then goes on as if it had no objection."""
DEADLINE_SECONDS = 10.0
LONGEST_DEADLINE_SECONDS = 20.0


def ask_a_person(reason: str) -> str:
    """The guard's only decision. Printing nothing leaves the command to the usual permissions."""
    decision = {
        "hookEventName": EVENT,
        "permissionDecision": "ask",
        "permissionDecisionReason": f"hunch: {reason}",
    }
    return json.dumps({"hookSpecificOutput": decision})
