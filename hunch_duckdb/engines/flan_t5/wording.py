"""A question as the text that the models read. Their vocabularies have no line breaks or braces."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from hunch_duckdb.engines.minilm.phrases import MULTI_OPTION, NEGATION, question_sentences, spaced
from hunch_duckdb.spec.models import NONE_OPTION
from hunch_duckdb.spec.prompt import Prompt

LETTERS = "ABCDEFGHIJ"

Relation = Literal["none", "same", "other"]
"""What a question asks about its columns: nothing, whether they are the same, or how else they relate."""

_SAME = re.compile(r"\b(?:same|match|duplicate|identical|equivalent|similar|paraphras)")
_PLURAL = re.compile(r"^(?:do|are)\b|\b(?:both|two|pair|each other)\b")
_RELATING = re.compile(r"\b(?:answer|agree|consistent|contradict|entail|follow from|respon[ds])")
_SIDE = re.compile(r"\b(?:[a-z]|left|right|first|second)\b|\d+")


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


def relation(prompt: Prompt, columns: Sequence[str]) -> Relation:
    """Columns that are not related to each other are read as one text, like a subject and a body."""
    if len(columns) < 2:
        return "none"
    asked, names = context_and_question(prompt)[1].lower(), [spaced(each).lower() for each in columns]
    words = set(re.findall(r"\w{3,}", asked))
    named = sum(not words.isdisjoint(name.split()) for name in names) > 1
    # Names such as title_a and title_b are two of a kind.
    paired = len({_SIDE.sub("", name).strip() for name in names}) < len(names)
    if _SAME.search(asked) and (named or paired or _PLURAL.search(asked)):
        return "same"
    return "other" if named or paired or _SAME.search(asked) or _RELATING.search(asked) else "none"


def negates_options(prompt: Prompt) -> bool:
    """A multi that asks which options do not apply."""
    stem, is_multi, _ = " ".join(context_and_question(prompt)).partition(MULTI_OPTION.strip())
    asked = question_sentences(stem)
    return bool(is_multi and (NEGATION.search(asked) or re.search(r"\b(?:missing|left out)\b", asked)))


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
