"""Turns a spec's `tests` into queries that give one row each. The CLI and dbt share them."""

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
    path: str
    """The spec's, for the command that a failure suggests."""
    by: str | None = None
    """The column in each of whose segments it must hold."""

    @property
    def gives_plain_value(self) -> bool:
        """Whether its row is also the statistic's, which then need not be measured again."""
        return not (self.by or self.subject.lapsed or self._is_estimate(self.subject))

    def sql(self, macros: Macros, relation: str) -> str:
        subject = self.subject
        if self.name == "higher":
            rates = macros.render("rate", relation, **subject.in_segments(self.by or "", "rate"))
            return macros.render("_higher", rates, *self.thresholds.higher or (), self.path)
        checked = self._on(subject, macros, relation)
        if not subject.lapsed or not CHECKS[self.name].needs_gold:
            return checked
        count = f"select count(*) from {relation} where {subject.lapsed.restored}"
        return macros.render("_despite_lapses", checked, self._on(subject.lapsed, macros, relation), count)

    def _is_estimate(self, subject: Subject) -> bool:
        return self.name == "min_accuracy" and subject.review is not None

    def _on(self, subject: Subject, macros: Macros, relation: str) -> str:
        arguments = subject.estimate_arguments if self._is_estimate(subject) else subject.arguments
        if self.by:
            arguments = subject.in_segments(self.by, CHECKS[self.name].macro)
        limit = self.thresholds.limits[self.name]
        checked = macros.render("check", relation, self.name, limit, spec=self.path, **arguments)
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
            yield from (Check(subject, name, thresholds, judgment.command_path, by) for name in names)
