"""Advice from lint about specs that are valid, but likely to answer badly."""

import re
from collections.abc import Iterator

from hunch_duckdb.spec.project import Judgment

_CATCH_ALL = re.compile(
    r"others?|none|none of (the above|these)|(something|anything|everything) else|misc(ellaneous)?|unknown"
    r"|out of scope|unrelated|neither|n/?a|not applicable"
)


def is_catch_all(option: str) -> bool:
    return bool(_CATCH_ALL.fullmatch(re.sub("[_ -]+", " ", option).strip().casefold()))


def suggestions(judgment: Judgment) -> Iterator[str]:
    for name, question in judgment.spec.questions.items():
        if question.type == "score" and not any(map(str.isalpha, str(question.criteria))):
            yield f"questions.{name}: describe each level in words. A bare number tells a model very little."
        options = question.criteria if question.type == "choice" and not question.none else None
        for option in options or ():
            if is_catch_all(str(option)):
                yield (
                    f"questions.{name}: {option!r} looks like a catch-all. Replace it with `none:` and its "
                    "description, so that every engine knows to choose it when nothing else fits."
                )
