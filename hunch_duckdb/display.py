"""Text for people to read. What users wrote stays text, in a terminal and in a spreadsheet."""

import re

_CONTROLS = re.compile(
    r"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
)
# A leading apostrophe is matched too, so that the escape can be undone.
_FORMULA = r"'*(?:[\t\r\n]| *[=@+-])"
_NUMBER = r"[+-]?[0-9.]*(?:[eE][+-]?[0-9]+)?"


def printable(text: str) -> str:
    """Without escape codes or other control characters. Line breaks and tabs stay."""
    return _CONTROLS.sub("", text)


def one_line(text: str, width: int) -> str:
    flat = " ".join(printable(text[: width * 8]).split())
    return flat if len(flat) <= width else f"{flat[: width - 1]}…"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def percent(value: float | None) -> str:
    """Never rounded up to 100% or down to 0%, which would hide that there are exceptions."""
    if value is None:
        return "-"
    return ">99.9%" if 0.9995 <= value < 1 - 1e-12 else "<0.1%" if 1e-12 < value < 0.0005 else f"{value:.1%}"


def duration(seconds: float) -> str:
    if seconds < 100:
        return counted(round(seconds), "second")
    return f"{seconds / 60:.0f} minutes" if seconds < 6000 else f"{seconds / 3600:.1f} hours"


def spreadsheet_safe_sql(column: str) -> str:
    """SQL for a text column with an apostrophe before each cell that a spreadsheet would run."""
    runs = f"regexp_matches({column}, $$^{_FORMULA}$$) and not regexp_full_match({column}, '{_NUMBER}')"
    return f"if({runs}, '''' || {column}, {column})"
