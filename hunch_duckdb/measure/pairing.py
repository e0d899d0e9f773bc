"""Which old judgment or question each new one is compared with."""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Mapping
from pathlib import PurePath
from typing import TypeVar

from hunch_duckdb.measure.database import MetricsDatabase
from hunch_duckdb.measure.diff_results import NameChanges
from hunch_duckdb.measure.reviews import load_reviews
from hunch_duckdb.sources.names import fold
from hunch_duckdb.spec.project import Judgment, Project
from hunch_duckdb.spec.questions import Question

T = TypeVar("T")
Pairs = dict[str, str]
"""The old name for each new name that has one."""


def pair_judgments(old: Project, new: Project) -> Pairs:
    """By name, or else by source and gold. Two single specs are always a pair."""
    if not old.nested and not new.nested and new.last.name not in old.judgments:
        return {new.last.name: old.last.name}

    def gold(judgment: Judgment) -> set[Hashable]:
        source = PurePath(judgment.lineage[0].spec.source or "").name
        return {(source, each) for question in judgment.questions.values() for each in _gold(question)}

    return _pair(old.judgments, new.judgments, old.judgments.keys() & new.judgments.keys(), gold)


def pair_questions(old: Judgment, new: Judgment) -> Pairs:
    """By name, or else by gold. A question that changed its type counts as one removed and one added."""
    before, after = old.questions, new.questions
    kept = {name for name in before.keys() & after.keys() if before[name].type == after[name].type}
    return _pair(before, after, kept, _gold)


def name_changes(old: Collection[str], new: Collection[str], pairs: Pairs) -> NameChanges:
    return NameChanges(
        added=[name for name in new if name not in pairs],
        removed=[name for name in old if name not in pairs.values()],
        renamed={name: was for name, was in pairs.items() if name != was},
    )


def unpaired_with_gold(
    db: MetricsDatabase, old: Project, new: Project, columns: Collection[str]
) -> list[str]:
    """The removed questions with gold that an added one may have replaced. `columns` are today's sources'."""
    removed = {(j.name, name): each for j in old.judgments.values() for name, each in j.questions.items()}
    added = {(j.name, name): each for j in new.judgments.values() for name, each in j.questions.items()}
    for judgment, old_judgment in pair_judgments(old, new).items():
        for name, old_name in pair_questions(old.judgments[old_judgment], new.judgments[judgment]).items():
            del added[judgment, name], removed[old_judgment, old_name]

    def may_replace(before: Question, after: Question) -> bool:
        if before.gold and after.gold and fold(before.gold) in map(fold, columns):
            return fold(before.gold) == fold(after.gold)
        return before.type == after.type

    def is_reviewed(judgment: str, name: str) -> bool:
        verdicts = load_reviews(db, old.judgments[judgment])
        return verdicts is not None and name in verdicts["qid"].to_pylist()

    return [
        ".".join(place)
        for place, question in removed.items()
        if any(may_replace(question, each) for each in added.values())
        and (question.gold or is_reviewed(*place))
    ]


def _gold(question: Question) -> set[Hashable]:
    return {(fold(question.gold), question.type, question.option)} if question.gold else set()


def _pair(
    old: Mapping[str, T], new: Mapping[str, T], kept: set[str], gold: Callable[[T], set[Hashable]]
) -> Pairs:
    """The kept names, and of the rest, each two that share gold with each other and with no third."""
    links = [(n, o) for n in new.keys() - kept for o in old.keys() - kept if gold(new[n]) & gold(old[o])]
    of_new, of_old = Counter(n for n, _ in links), Counter(o for _, o in links)
    renamed = {n: o for n, o in links if of_new[n] == of_old[o] == 1}
    return {name: renamed.get(name, name) for name in new if name in kept or name in renamed}
