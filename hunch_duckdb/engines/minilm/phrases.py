"""Turns a question into the phrases that `local:minilm` looks for in a row."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from hunch_duckdb.spec.models import NONE_OPTION
from hunch_duckdb.spec.prompt import Prompt

# Grammar, and the words that frame a question about a text without saying what to find in it.
_FILLER = frozenset(
    re.findall(
        r"\w+",
        """a an the this that these those it its they them their he she his her i me my we our you your there
        is are was were be been being do does did has have had can could will would should may might
        to of in on at for with about by from as or and if whether any some something someone anything
        sort kind ask asks asked asking say says saying said mention mentions mentioned indicate indicates
        contain contains describe describes express expresses report reports want wants related intent
        text message ticket row customer user writer author sender yes true false""",
    )
)
_WORD = re.compile(r"[^\W_]+(?:['\u2019][^\W_]+)?")
NEGATION = re.compile(
    r"\b(?:no|not|non|never|nothing|neither|nor|without|cannot|except|unless|unrelated|irrelevant"
    r"|lacks?|lacking|absent|omits?|avoids?|free (?:of|from)|(?:other|rather) than|anything but)\b"
    r"|n['\u2019]t\b",
    re.IGNORECASE,
)
_COMPARISON = re.compile(
    r"(?:\b(?:over|under|above|below|than|least|most|exceeds?|before|after|within|between)|[<>])\W{0,3}\d",
    re.IGNORECASE,
)
_LIST_BREAK = re.compile(r"[,;.]\s+(?:and |or )?|\s(?:and|or)\s")
MULTI_OPTION = "\nDoes this apply: "


@dataclass(frozen=True)
class Reading:
    columns: tuple[str, ...]
    """The state columns that the question is about."""
    phrases: tuple[str, ...]
    labels: tuple[int, ...]
    """For each phrase, the position of the label that it speaks for, in rising order."""
    needs_reasoning: bool
    """It negates, compares numbers or grades, so finding its words does not settle the answer."""


def read(prompt: Prompt, columns: Sequence[str]) -> Reading:
    instructions = _flatten(prompt.instructions)
    about = tuple(column for column in columns if f"`{column}`" in instructions) or tuple(columns)

    def plain(value: Any) -> str:
        text = _flatten(value)
        for column in columns:
            text = text.replace(f"`{column}`", "it")
        return text

    question = question_sentences(plain(_asked(prompt.instructions)))
    if prompt.type != "noul":
        options = _options(prompt, [plain(description) for description in prompt.descriptions])
        # "Which is not mentioned?" turns the options round; "yes" and "no" say nothing by themselves.
        turned = NEGATION.search(question) or {"yes", "no"} <= {label.lower() for label in prompt.labels}
        hard = prompt.type == "score" or turned or any(_COMPARISON.search(whole) for whole, *_ in options)
        phrases = tuple(phrase for option in options for phrase in option)
        labels = tuple(label for label, option in enumerate(options) for _ in option)
        return Reading(about, phrases, labels, bool(hard))

    true, false = map(plain, prompt.descriptions)
    yes = [words for words in (_keywords(question), _keywords(true)) if words]
    # The no side often repeats the subject ("not about a refund"), which must not count against it.
    subject = {word for words in yes for word in words}
    no = [word for word in _keywords(false) if word not in subject and not NEGATION.search(word)]
    sides = [(words, 0) for words in yes or [[]]] + ([(no, 1)] if no else [])
    return Reading(
        about,
        tuple(" ".join(words) for words, _ in sides),
        tuple(label for _, label in sides),
        any(pattern.search(f"{question} {true}") for pattern in (NEGATION, _COMPARISON)),
    )


def _options(prompt: Prompt, descriptions: list[str]) -> list[list[str]]:
    """Each option whole, then its name and the items that its description lists: a row may match just one."""
    if prompt.type == "score":
        return [[description] for description in descriptions]
    options = []
    for label, description in zip(prompt.labels, descriptions, strict=True):
        name = "" if label == NONE_OPTION else spaced(label)
        whole = ": ".join(filter(None, (name, description)))
        items = _LIST_BREAK.split(NEGATION.split(description)[0])
        options.append(list(dict.fromkeys([whole, *filter(_keywords, (name, *items))])))
    return options


def _asked(instructions: Any) -> Any:
    """The entry that holds the question, where structured instructions also carry background."""
    if isinstance(instructions, Mapping):
        for key in ("option", "question", "field"):
            if instructions.get(key):
                return instructions[key]
    return instructions


def question_sentences(text: str) -> str:
    """A multi's option; else the sentences that end in a question mark; else all of it."""
    if MULTI_OPTION in text:
        return text.rpartition(MULTI_OPTION)[2]
    sentences = re.split(r"(?<=[.?!])\s+(?=[A-Z])", text.strip())
    return " ".join(sentence for sentence in sentences if sentence.endswith("?")) or text


def _keywords(text: str) -> list[str]:
    return [word for word in _WORD.findall(spaced(text).lower()) if word not in _FILLER]


def spaced(name: str) -> str:
    """snake_case and CamelCase as separate words."""
    return re.sub(r"_+|(?<=[a-z]{2})(?=[A-Z][a-z])", " ", name)


def _flatten(value: Any) -> str:
    """The words in any YAML structure, without its keys."""
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return ", ".join(filter(None, map(_flatten, value)))
    return "" if value is None else str(value)
