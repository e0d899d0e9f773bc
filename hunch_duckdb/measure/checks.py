"""Turns a spec's `tests` into queries that give one row each. The CLI and dbt share them."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass

from hunch_duckdb.measure.macros import Macros
from hunch_duckdb.measure.plan import Subject
from hunch_duckdb.spec.models import Thresholds
from hunch_duckdb.spec.project import Judgment
from hunch_duckdb.spec.statistics import CHECKS


@dataclass(frozen=True)
class Check:
    subject: Subject
    name: str
    thresholds: Thresholds
    judgment: Judgment
    by: str | None = None
    """The column in each of whose segments it must hold."""

    @property
    def gives_plain_value(self) -> bool:
        """Whether its row is also the statistic's, which then need not be measured again."""
        return not (self.by or self.subject.lapsed or self._is_estimate(self.subject))

    def sql(self, macros: Macros, relation: str) -> str:
        subject = self.subject
        if self.name == "higher":
            relation, arguments = subject.call(CHECKS["max_rate"], macros, relation, self.by)
            rates = macros.render("rate", relation, **arguments)
            return macros.render("_higher", rates, *self.thresholds.higher or (), self.judgment.command_path)
        checked = self._on(subject, macros, relation)
        needs_gold = CHECKS[self.name].needs_gold
        if not self.by and (absent := subject.stratum_without_rows(macros, relation)):
            is_estimate = self._is_estimate(subject)
            lacking = needs_gold and subject.strata_without_gold(macros, relation, random=is_estimate)
            checked = macros.render("_every_stratum", checked, absent, lacking, self.judgment.command_path)
        if not subject.lapsed or not needs_gold:
            return checked
        count = f"select count(*) from {relation} where {subject.lapsed.restored}"
        return macros.render("_despite_lapses", checked, self._on(subject.lapsed, macros, relation), count)

    @property
    def _suggested_command(self) -> dict[str, str]:
        """A failure suggests calibrating only its own question, so that no other's `act` is changed."""
        judgment, name = self.judgment, self.subject.name
        scope = ["--node", judgment.name] if judgment.upstream and not judgment.spec.union else []
        if self.subject.type != "metric":
            scope += ["--question", (name in judgment.questions and judgment.questions[name].multi) or name]
        return {"spec": judgment.command_path, "scope": "".join(f" {shlex.quote(each)}" for each in scope)}

    def _is_estimate(self, subject: Subject) -> bool:
        return self.name == "min_accuracy" and subject.review is not None

    def _on(self, subject: Subject, macros: Macros, relation: str) -> str:
        rows, arguments = subject.call(CHECKS[self.name], macros, relation, self.by)
        if self._is_estimate(subject) and not self.by:
            arguments = subject.estimate_arguments
        limit, suggested = self.thresholds.limits[self.name], self._suggested_command
        checked = macros.render("check", rows, self.name, limit, **suggested, **arguments)
        if not self.by:
            return checked
        sizes = segment_sizes(subject, self.by, macros, relation)
        return macros.render("_every_segment", checked, sizes, self.by, self.thresholds.min_rows or 1)


def segment_sizes(subject: Subject, by: str, macros: Macros, relation: str) -> str:
    """A query for each `segment` and how many of its rows were `asked`."""
    answer, groups = subject.arguments["answer"], [subject.segments[by]]
    graded = macros.render(
        "graded", relation, answer[0] if subject.type == "metric" else answer, group_by_columns=groups
    )
    return (
        f"select segment, count(*) filter (status <> 'not_asked') as asked from ({graded}) group by segment"
    )


def checks_of(judgment: Judgment, subject: Subject) -> Iterator[Check]:
    """Every threshold on the subject that needs no new asking."""
    if thresholds := judgment.spec.tests.get(subject.name):
        for by in (None, *subject.segments):
            names = [*thresholds.limits, *(["higher"] if by and thresholds.higher else [])]
            yield from (Check(subject, name, thresholds, judgment, by) for name in names)
