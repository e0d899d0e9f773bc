"""Whether a person should see a command. Whatever goes wrong, the answer is that they should."""

import re
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from hunch_duckdb.display import one_line
from hunch_duckdb.errors import HunchError
from hunch_duckdb.hook.event import read_event

if TYPE_CHECKING:
    from hunch_duckdb.spec.models import Spec

_LOG_SECONDS = 0.5
"""The process ends with its decision, so the log gets only this long."""
_OPERATOR = re.compile(r"\$\(|[`;|&<>\n]")
# Matches a redaction where a command's name goes, even after an empty assignment as in `TOKEN= rm x`.
_MASKED_COMMAND = re.compile(r"(?:^|[\n;|&(]|\w=[ \t])[ \t]*\[SECRET\]")


def check(
    event: BinaryIO, spec: Path, *, deadline: float, max_cost: float | None = None, log: bool = False
) -> str | None:
    """Why a person is needed, or None if the guard has no objection. Never raises.

    The deadline covers reading the event, imports, the store and the engine. Late work is left running.
    """
    reasons: list[str | None] = [f"no answer came in {deadline:g} seconds, so this command is unchecked."]

    def work() -> None:
        try:
            row = read_event(event)
            from hunch_duckdb.online.background import flush
            from hunch_duckdb.online.judging import judge
            from hunch_duckdb.pipeline.loading import load

            if spec.is_dir():
                raise HunchError(f"{spec} is a folder. Name the guard's spec file.")
            pipeline = load(spec, max_cost=max_cost)
            pipeline.store.shared = None  # An agent must not wait for a pull and a push at every command.
            try:
                hidden = _hidden(pipeline.project.last.spec, row)
                reasons.append(hidden or _objections(judge(pipeline, row, log=log)))
                if log:
                    flush(_LOG_SECONDS)
            finally:
                pipeline.store.writer.checkpoint_if_free()
        except BaseException as error:
            # The type alone for an unforeseen error, whose text could quote the command before redaction.
            detail = str(error) if isinstance(error, HunchError) else type(error).__name__
            reasons.append(f"this command could not be checked. {one_line(detail, 500)}")

    worker = threading.Thread(target=work, name="hunch-guard", daemon=True)
    worker.start()
    worker.join(deadline)
    return reasons[-1]


def _hidden(spec: "Spec", row: Mapping[str, str]) -> str | None:
    """Why a person is needed, if clipping or redaction would hide part of the command from the model."""
    import pyarrow as pa

    from hunch_duckdb.pipeline.state import StatePreparer

    command = row["command"]
    if "command" not in spec.state_columns:
        raise HunchError("The spec's state lacks `command`. Add it.")
    if len(command) > abs(spec.clip.get("command", len(command))):
        return "the spec's `clip` cuts this command short, so the rest is unchecked."
    [seen] = StatePreparer(spec.model_copy(update={"state": "command"}))([pa.array([command])]).sent([0])
    lost_operator = len(_OPERATOR.findall(str(seen))) < len(_OPERATOR.findall(command))
    if lost_operator or _MASKED_COMMAND.search(str(seen)):
        return "redaction hides a part of this command that may run, so that part is unchecked."
    return None


def _objections(answers: Mapping[str, Mapping[str, Any]] | None) -> str | None:
    if answers is None:  # The spec's `where` exempts the command.
        return None
    found = [
        f"{name}: {answer['label']}{', but unsure' * (answer['route'] == 'review')} (p {answer['p']:.2f})"
        for name, answer in answers.items()
        if answer["label"] == "yes" or answer["route"] == "review"
    ]
    return one_line("; ".join(found), 500) or None
