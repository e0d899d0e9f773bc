"""Works out the macro arguments for each question and metric of a judgment. The CLI and dbt share them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal

from hunch_duckdb.measure.macros import Macros
from hunch_duckdb.spec.models import Weights
from hunch_duckdb.spec.project import AnswerColumn, Judgment, compile_rule
from hunch_duckdb.spec.questions import Question
from hunch_duckdb.spec.quoting import identifier, literal
from hunch_duckdb.spec.rules import Rule
from hunch_duckdb.spec.statistics import Statistic

Call = tuple[str, Mapping[str, Any]]
"""The relation and the arguments for a statistic's macro."""


@dataclass(frozen=True)
class ColumnMap:
    """Gives the SQL for each value that the macros read from a relation."""

    answer: Callable[[str, str], str]
    """A judgment's answer struct for a question. For the question `_branch`, a union's branch."""
    column: Callable[[str], str] = identifier
    """A source column."""
    shown: Callable[[str], str] = identifier
    """A segment's column as it may be shown, which is after redaction."""
    key: str | None = None
    row_id: str | None = None
    """The key as the review file has it, which also orders an audit."""
    review: Callable[[str, str], str | None] = lambda judgment, question: None
    """The struct that `with_reviews` added for a judgment's question. A multi has all or none."""
    lapses: bool = False
    """Whether verdicts may have lapsed. If so, each review column has a second, `<name>_lapsed`."""


@dataclass(frozen=True)
class Subject:
    """A question, a multi as a whole, or a metric."""

    name: str
    type: Literal["noul", "choice", "score", "multi", "metric"]
    arguments: Mapping[str, Any]
    """What each of its statistics is called with. Its `gold` has the verdicts applied."""
    answer_key: str = "null"
    """Gold before any verdict."""
    review: str | None = None
    row_id: str | None = None
    lapsed: "Subject | None" = None
    """This subject as it would be if the lapsed verdicts still counted, or None if it can have none."""
    restored: str = "false"
    """On a `lapsed` subject, the SQL for whether a row has a lapsed verdict."""
    spread: str | None = None
    """With `weights`, how many asked rows of its stratum a row with gold stands for."""
    key_spread: str | None = None
    """The same for a row in the answer key, in an estimate from reviews."""
    strata: tuple[str, str] | None = None
    """With `weights`, a row's stratum, and an answer that is NULL unless the row was asked."""
    counted_strata: tuple[str, ...] = ()
    """Those whose share of the population is above 0."""
    sampling: Mapping[str, Any] | None = None
    """The arguments of `_random_sample`, or None if all of its gold is one random sample."""
    segments: Mapping[str, str] = field(default_factory=dict)
    """For each column of its `by`, the entry of `group_by_columns` that names it `segment`."""
    baseline: str | None = None
    """The baseline's answer."""

    @property
    def gold_arguments(self) -> Mapping[str, Any]:
        """For a statistic of the rows with gold, which `weights` must bring to the population's shares."""
        weight = self.arguments["weight"]
        return {**self.arguments, "weight": f"{weight} * {self.spread}"} if self.spread else self.arguments

    def on_sample(self, macros: Macros, relation: str, *, only_gold: bool = False) -> Call:
        """For a statistic of only the gold that was drawn at random."""
        if self.sampling is None:
            return relation, self.arguments
        gold, weight = self.arguments["gold"], self.arguments["weight"] or "1"
        sampled = macros.render("_random_sample", relation, **self.sampling, only_gold=only_gold)
        return sampled, {
            **self.arguments,
            "gold": f"if(_is_drawn, {gold}, null)",
            "weight": f"{weight} * _spread",
        }

    def call(self, statistic: Statistic, macros: Macros, relation: str, by: str | None = None) -> Call:
        """Within a segment, accuracy cannot be estimated from reviews, so it is measured on the sample."""
        arguments = self.gold_arguments if statistic.needs_gold else self.arguments
        if by and statistic.macro == "accuracy":
            relation, arguments = self.on_sample(macros, relation)
        return relation, {**arguments, "group_by_columns": [self.segments[by]]} if by else arguments

    @property
    def estimate_arguments(self) -> Mapping[str, Any]:
        """`estimated_accuracy` takes the answer key and the verdicts as separate arguments."""
        given = {"gold": self.answer_key, "review": self.review, "key": self.row_id}
        if self.key_spread:
            given["weight"] = f"{self.arguments['weight']} * {self.key_spread}"
        return {**self.arguments, **given}

    def stratum_without_rows(self, macros: Macros, relation: str) -> str | None:
        """With `weights`, a query for the `reason` that names any."""
        if not self.strata:
            return None
        return macros.render("_stratum_without_rows", relation, self.strata[0], self.counted_strata)

    def strata_without_gold(self, macros: Macros, relation: str, *, random: bool) -> str | None:
        """With `weights`, a query for their `names`. With `random`, only the key and audits count as gold."""
        gold, weight = self.arguments["gold"], self.arguments["weight"]
        given = (self.answer_key, gold, weight, self.review if random else None)
        return macros.render("_strata_without_gold", relation, *self.strata, *given) if self.strata else None


def plan_subjects(judgment: Judgment, mapping: ColumnMap, macros: Macros) -> list[Subject]:
    subjects = _Planner(judgment, mapping, macros).subjects()
    if not mapping.lapses:
        return subjects

    def or_lapsed(owner: str, question: str) -> str | None:
        review = mapping.review(owner, question)
        return review and f"coalesce({review}, {review}_lapsed)"

    lapsed = _Planner(judgment, replace(mapping, review=or_lapsed), macros).subjects()
    return list(map(_paired, subjects, lapsed))


def _paired(subject: Subject, lapsed: Subject) -> Subject:
    if subject == lapsed:
        return subject
    now, then = (each.review or each.arguments["gold"] for each in (subject, lapsed))
    return replace(subject, lapsed=replace(lapsed, restored=f"({now}) is distinct from ({then})"))


def weights_of(judgment: Judgment) -> Weights | None:
    return judgment.spec.weights or (weights_of(judgment.upstream[0]) if judgment.upstream else None)


def engines_of(judgment: Judgment) -> str:
    """Names the judgment's engine or, for a union, those of its branches."""
    return ", ".join(dict.fromkeys(each.spec.model for each in askers_of(judgment)))


def askers_of(judgment: Judgment) -> list[Judgment]:
    """The judgment itself, or a union's branches."""
    if not judgment.spec.union:
        return [judgment]
    return [each for branch in judgment.upstream for each in askers_of(branch)]


def known_labels(judgment: Judgment, question: Question) -> list[str] | None:
    """The labels that gold may use, or None for any: a row in the wrong branch has another branch's gold."""
    routed = any(j.where and set(j.where.columns) & set(j.inherited_columns) for j in judgment.lineage)
    is_open = question.type == "noul" or (routed and question.type == "choice")
    return None if is_open else list(question.labels)


def stand_in_answer(question: Question) -> str:
    """An answer of the right kind, for reading gold before there is a real one."""
    p_yes = "1" if question.type == "noul" else "null"
    return f"struct_pack(label := {literal(question.labels[0])}, p := 1::double, p_yes := {p_yes}::double)"


class _Planner:
    def __init__(self, judgment: Judgment, mapping: ColumnMap, macros: Macros) -> None:
        self._judgment, self._mapping, self._macros = judgment, mapping, macros
        self._owners = {each.name: each for each in judgment.lineage}
        self._shared: dict[str, Any] = {"key": mapping.key, "weight": None}
        self._stratum: str | None = None
        self._counted: tuple[str, ...] = ()
        if weights := weights_of(judgment):
            self._counted = tuple(name for name, share in weights.population.items() if share)
            by = mapping.column(weights.by)
            self._stratum = macros.render("_cell", by)
            self._shared["weight"] = macros.render("population_weight", by, dict(weights.population))

    def subjects(self) -> list[Subject]:
        judgment, subjects = self._judgment, []
        for question in judgment.questions.values():
            if question.multi and question is judgment.multis[question.multi][0]:
                subjects.append(self.multi(judgment, question.multi))
            subjects.append(self.question(judgment, question))
        subjects += [self.metric(name, rule) for name, rule in judgment.metrics.items()]
        return list(map(self._completed, subjects))

    def _completed(self, subject: Subject) -> Subject:
        answer, columns = subject.arguments["answer"], self._judgment.spec.segment_columns(subject.name)
        first = (
            answer
            if isinstance(answer, str)
            else next(iter(answer.values()))
            if isinstance(answer, dict)
            else answer[0]
        )
        return replace(
            subject,
            spread=self._stratum
            and self._macros.render("_spread", self._stratum, first, subject.arguments["gold"]),
            key_spread=self._stratum
            and subject.review
            and self._macros.render("_key_spread", self._stratum, first, subject.answer_key, subject.review),
            strata=(self._stratum, first) if self._stratum else None,
            counted_strata=self._counted,
            sampling=subject.sampling if subject.type == "metric" else self._sampling(subject),
            segments={by: self._segment(by) for by in columns},
            baseline=self._baseline(subject.name),
        )

    def _sampling(self, subject: Subject) -> dict[str, Any] | None:
        if not subject.review and not self._stratum:
            return None
        given = {name: subject.arguments.get(name) for name in ("answer", "labels")}
        drawing = {"answer_key": subject.answer_key, "review": subject.review, "row_id": subject.row_id}
        return {**given, **drawing, "stratum": self._stratum or "0"}

    def _segment(self, by: str) -> str:
        value, shown = (self._value(by, each) for each in (self._mapping.column, self._mapping.shown))
        return f"{self._macros.render('_segment', value, shown)} as segment"

    def _baseline(self, question: str) -> str | None:
        judgment, value = self._judgment, partial(self._value, source=self._mapping.column)
        if (baseline := judgment.baselines.get(question)) is None:
            return None
        found = (
            f"regexp_matches({value(name)}, {literal(baseline.match)}, 'i')" for name in baseline.columns
        )
        rule = compile_rule(baseline.rule, judgment.inherited_columns) if baseline.rule else None
        holds = rule.sql(value) if rule else " or ".join(found)
        answer = self._mapping.answer(judgment.name, question)
        return self._macros.render("_rule_answer", holds, answer, None, None)

    def _value(self, name: str, source: Callable[[str], str]) -> str:
        """A flat answer column, or else the source's."""
        column = self._judgment.answer_columns.get(name)
        return self._on_answers(column) if column else source(name)

    def question(self, owner: Judgment, question: Question) -> Subject:
        key = self._mapping.column(question.gold) if question.gold else "null"
        if question.gold and question.option is not None:
            key = self._macros.render("option_gold", key, question.option, _options(owner, question))
        review = self._mapping.review(owner.name, question.name)
        arguments = {
            "answer": self._mapping.answer(owner.name, question.name),
            "gold": self._macros.render("reviewed_gold", key, review) if review else key,
            "labels": known_labels(owner, question),
        }
        arguments |= self._shared
        return Subject(question.name, question.type, arguments, key, review, self._mapping.row_id)

    def multi(self, owner: Judgment, name: str) -> Subject:
        questions, mapping = owner.multis[name], self._mapping
        key = mapping.column(questions[0].gold) if questions[0].gold else "null"
        answers = {question.option: mapping.answer(owner.name, question.name) for question in questions}
        reviews = {question.option: mapping.review(owner.name, question.name) for question in questions}
        review = self._macros.render("multi_review", answers, reviews, key) if all(reviews.values()) else None
        gold = self._macros.render("reviewed_gold", key, review) if review else key
        arguments = {"answer": answers, "gold": gold} | self._shared
        return Subject(name, "multi", arguments, key, review, mapping.row_id)

    def metric(self, name: str, rule: Rule) -> Subject:
        judgment, mapping = self._judgment, self._mapping
        columns = [judgment.answer_columns[each] for each in rule.columns if each in judgment.answer_columns]
        read = dict.fromkeys((column.judgment, each.name) for column in columns for each in column.questions)
        own = [mapping.answer(*each) for each in read if each[0] == judgment.name]
        own = own or [mapping.answer(judgment.name, next(iter(judgment.questions)))]
        # A row that this judgment's `where` left out stays out, though it has upstream answers.
        upstream = (mapping.answer(*each) for each in read if each[0] != judgment.name)
        above = [f"if({own[0]} is null, null, {answer})" for answer in upstream]

        def holds(field: Callable[[AnswerColumn], str]) -> str:
            known = judgment.answer_columns
            return rule.sql(lambda name: field(known[name]) if name in known else mapping.column(name))

        gold = "null"
        if golds := dict(self._gold(column) for column in columns if column.questions):
            unreadable = (f"when {label} is null then '[' || {cell} || ']'" for label, cell in golds.items())
            gold = f"""case
                when {" or ".join(f"{cell} is null" for cell in golds.values())} then null
                {" ".join(unreadable)}
                else {holds(self._on_gold)}::varchar
            end"""
        if rule.numbers:
            # A row fails, as if unanswered, where the rule hangs on a cell that cannot be read as a number.
            unknown = f"{holds(self._on_answers)} is null"
            if golds:
                unknown += f" or {holds(self._on_gold)} is null"
            reason = literal(f"{' or '.join(rule.numbers)} is no number, or has two readings as 1,250 does")
            failure = self._macros.render("_failure", reason)
            above.append(f"if({own[0]} is not null and ({unknown}), {failure}, null)")
        arguments = {"rule": holds(self._on_answers), "answer": own + above, "gold": gold}
        # Its rows with gold are drawn as those of a question that it reads, preferably one with reviews.
        asked = sorted(
            (self.question(self._owners[c.judgment], c.questions[0]) for c in columns if c.questions),
            key=lambda each: not each.review,
        )
        return Subject(
            name, "metric", arguments | self._shared, sampling=self._sampling(asked[0]) if asked else None
        )

    def _on_answers(self, column: AnswerColumn) -> str:
        if column.field == "branch":
            return self._mapping.answer(column.judgment, "_branch")
        answers = [self._mapping.answer(column.judgment, question.name) for question in column.questions]
        if column.field == "options":
            return _joined(column.questions, [f"({answer}).label" for answer in answers])
        return f"({answers[0]}).{column.field}"

    def _on_gold(self, column: AnswerColumn) -> str:
        """Gold stands in as a certain answer: p is 1, and it is acted on."""
        if column.field in ("label", "options", "p_yes"):
            label, _ = self._gold(column)
            return f"if({label} = 'yes', 1, 0)" if column.field == "p_yes" else label
        return {"p": "1", "route": "'act'"}.get(column.field) or self._on_answers(column)

    def _gold(self, column: AnswerColumn) -> tuple[str, str]:
        """Gold spelled as the answer would be, or NULL if it cannot be read; and its cell."""
        owner, question, render = self._owners[column.judgment], column.questions[0], self._macros.render
        if column.field == "options" and question.multi:
            gold = self.multi(owner, question.multi).arguments["gold"]
            options = render("gold_options", gold, [each.option for each in column.questions])
            return f"array_to_string({options}, '|')", render("_cell", gold)
        given = self.question(owner, question).arguments
        label = render("gold_label", given["gold"], given["answer"], given["labels"])
        return label, render("_cell", given["gold"])


def _options(judgment: Judgment, question: Question) -> list[str | None]:
    """The options of the multi that the question came from, which for a union is a branch's."""
    multis = (questions for each in judgment.lineage for questions in each.multis.values())
    multi = next(questions for questions in multis if any(each.name == question.name for each in questions))
    return [each.option for each in multi]


def _joined(questions: tuple[Question, ...], labels: list[str]) -> str:
    pairs = zip(questions, labels, strict=True)
    options = (f"if({label} = 'yes', {literal(each.option)}, null)" for each, label in pairs)
    return f"concat_ws('|', {', '.join(options)})"
