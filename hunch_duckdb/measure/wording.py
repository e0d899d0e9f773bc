"""Numbers and rows as people read them, the same in the terminal, Markdown and the report."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from hunch_duckdb.display import counted
from hunch_duckdb.measure.results import every_check, status


def percent(value: float | None) -> str:
    """Never rounded up to 100% or down to 0%, which would hide that there are exceptions."""
    if value is None:
        return "-"
    return ">99.9%" if 0.9995 <= value < 1 - 1e-12 else "<0.1%" if 1e-12 < value < 0.0005 else f"{value:.1%}"


def decimal(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"


def interval(share: Mapping[str, Any]) -> str:
    return " to ".join(map(percent, share["ci"])) if share["ci"] else "-"


def with_interval(share: Mapping[str, Any]) -> str:
    if share["value"] is None:
        return f"not measured: {share['reason']}"
    return f"{percent(share['value'])} (95% interval {interval(share)})"


def state_text(state: str | Mapping[str, str]) -> str:
    if isinstance(state, str):
        return state
    return " | ".join(f"{name}: {text}" if len(state) > 1 else text for name, text in state.items())


def coverage(judgment: Mapping[str, Any]) -> str:
    """How many rows there were, and which were left out."""
    parts = [counted(judgment["rows"], "row")]
    if empty := judgment.get("empty", 0):
        parts.append(f"{empty:,} not asked because every input is empty")
    if excluded := judgment["not_asked"] - empty:
        parts.append(f"{excluded:,} left out by `where`")
    if judgment["learned_from"]:
        parts.append(f"{judgment['learned_from']:,} left out because the student learned from them")
    return ", ".join(parts + ["weighted to the population"] * judgment["weighted"])


def gold_summary(question: Mapping[str, Any]) -> str:
    gold = question["gold"]
    extras = [(gold["from_reviews"], "from reviews"), (gold["dropped"], "dropped by reviews")]
    return ", ".join(
        [f"{counted(gold['rows'], 'row')} with gold", *(f"{n:,} {what}" for n, what in extras if n)]
    )


def lapse_notes(counts: Mapping[str, Any]) -> Iterator[str]:
    if lapsed := counts.get("lapsed"):
        yield f"{counted(lapsed, 'verdict')} lapsed, because the text changed. Run `hunch review`."
    if rowless := counts.get("without_row"):
        yield f"{counted(rowless, 'verdict')} matched none of these rows."


def notes(question: Mapping[str, Any]) -> list[str]:
    """What was not used or not checked."""
    return [*lapse_notes(question["gold"]), *(each["message"] for each in question.get("not_checked", ()))]


def accuracy_note(question: Mapping[str, Any]) -> str | None:
    accuracy = question["accuracy"]
    if accuracy["basis"] == "reviews" and accuracy["value"] is not None:
        return f"Accuracy is estimated from reviews, with {counted(accuracy['audits'], 'random audit')}."
    if accuracy["missing"] and accuracy["value"] is not None:
        return f"Accuracy is not corrected by reviews yet: {accuracy['missing']}. Run `hunch review`."
    return None


def advice_text(advice: Mapping[str, Any]) -> str:
    if advice["reason"]:
        return f"Advice: {advice['reason'].replace('no act', 'no single act')}."
    return (
        f"Advice: act {advice['act']:g} is the lowest that keeps accuracy at {advice['limit']:g} or more "
        f"with 95% confidence. It automates {percent(advice['automated'])} of rows."
    )


def figures(subject: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """The headline numbers of a question or metric."""
    shares = {
        "accuracy": "accuracy",
        "act_accuracy": "accuracy when acting",
        "recall": "recall",
        "rate": "rate",
        "missed": "missed",
        "false_alarms": "false alarms",
    }
    yield from ((title, with_interval(subject[name])) for name, title in shares.items() if subject.get(name))
    for name, title in {"auroc": "AUROC", "calibration_error": "calibration error", "brier": "Brier"}.items():
        if subject.get(name) is not None:
            yield title, decimal(subject[name])


def verdict(results: Mapping[str, Any]) -> str:
    counts = Counter(
        status(check) for each in results["judgments"].values() for _, check in every_check(each)
    )
    if not counts:
        return "No checks, so nothing can fail. Add `tests:` to the spec."
    warned = f", {counts['WARN']:,} warned" if counts["WARN"] else ""
    outcome = "Passed" if results["passed"] else "Failed"
    total = counted(counts.total(), "check")
    return f"{outcome}: {counts['PASS']:,} of {total} passed, {counts['FAIL']:,} failed{warned}."
