"""A question as the text that the models read. Their vocabularies have no line breaks or braces."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from hunch_duckdb.engines.minilm.phrases import MULTI_OPTION, NEGATION, spaced
from hunch_duckdb.spec.models import NONE_OPTION
from hunch_duckdb.spec.prompt import Prompt

LETTERS = "ABCDEFGHIJ"

_COMPARING = re.compile(
    r"\b(?:same|both|(?:these|the) two|each other|match|differ|duplicate|identical|equivalent|similar"
    r"|paraphras|agree|consistent|contradict|entail|follow from|relevant|according)",
    re.IGNORECASE,
)


def heading(column: str) -> str:
    return f"{spaced(column).capitalize()}:"


def plain(value: Any) -> str:
    """Any YAML structure as words."""
    if isinstance(value, Mapping):
        return " ".join(f"{heading(key)} {text}" for key, item in value.items() if (text := plain(item)))
    if isinstance(value, list | tuple):
        return "; ".join(filter(None, map(plain, value)))
    return "" if value is None else re.sub("`([^`]*)`", lambda name: spaced(name[1]), str(value)).strip()


def context_and_question(prompt: Prompt) -> tuple[str, str]:
    """Structured instructions keep their question apart, and a multi's option is a question of its own."""
    instructions = prompt.instructions
    if isinstance(instructions, Mapping) and instructions.get("question"):
        context = {
            key: item for key, item in instructions.items() if key not in ("question", "field", "option")
        }
        asked, option = plain(instructions["question"]), plain(instructions.get("option"))
        return plain(context), f"{asked} Does this apply: {spaced(option)}?" if option else asked
    asked, is_multi, option = plain(instructions).partition(MULTI_OPTION)
    return (asked, f"Does this apply: {spaced(option)}") if is_multi else ("", asked)


def compares(prompt: Prompt, columns: Sequence[str]) -> bool:
    """Whether a question sets one column against another, or reads them all as one text."""
    asked = context_and_question(prompt)[1]
    named = sum(bool(re.search(rf"\b{re.escape(spaced(each))}\b", asked, re.IGNORECASE)) for each in columns)
    # Names such as title_a and title_b are two of a kind.
    kinds = {
        re.sub(r"\b(?:[a-z]|left|right|first|second)\b|\d+", "", spaced(each).lower()).strip()
        for each in columns
    }
    either = re.search(r"\bor\b", asked)
    return len(columns) > 1 and bool(
        _COMPARING.search(asked) or len(kinds) < len(columns) or (named > 1 and not either)
    )


def negates_options(prompt: Prompt) -> bool:
    """A multi that asks which options do not apply."""
    stem, is_multi, _ = plain(prompt.instructions).partition(MULTI_OPTION)
    asked = context_and_question(prompt)[1].partition(MULTI_OPTION.strip())[0]
    return bool(NEGATION.search(stem if is_multi else asked))


def options(prompt: Prompt) -> list[str]:
    """What each label is called in the list of options."""
    descriptions = map(plain, prompt.descriptions)
    if prompt.type == "score":
        return list(descriptions)
    names = ("" if label == NONE_OPTION else spaced(label) for label in prompt.labels)
    return [": ".join(filter(None, pair)) for pair in zip(names, descriptions, strict=True)]


def question(prompt: Prompt, listed: Sequence[str]) -> str:
    """What follows the row, for Flan-T5. `listed` are the options that it chooses among."""
    context, asked = context_and_question(prompt)
    if prompt.type == "noul":
        sides = zip(("Yes", "No"), map(plain, prompt.descriptions), strict=True)
        meanings = [f"{side} means: {meaning.rstrip('.')}." for side, meaning in sides if meaning]
        return " ".join([context, asked, *meanings, "OPTIONS: - yes - no"]).strip()
    lettered = (f"{letter}) {option}" for letter, option in zip(LETTERS, listed, strict=False))
    return " ".join([context, asked, *lettered]).strip()
