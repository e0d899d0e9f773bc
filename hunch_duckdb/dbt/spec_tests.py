"""Builds the query for `hunch.spec_tests`, which runs a spec's checks on a dbt model's columns."""

import json
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

from hunch_duckdb.dbt.functions import Function
from hunch_duckdb.dbt.staleness import clash_check, comparable, stale_column, staleness_check
from hunch_duckdb.display import printable
from hunch_duckdb.engines.registry import engine_class
from hunch_duckdb.errors import HunchError, suggest
from hunch_duckdb.measure.checks import checks_of
from hunch_duckdb.measure.database import MetricsDatabase
from hunch_duckdb.measure.examples import ask_examples, example_checks
from hunch_duckdb.measure.macros import Macros
from hunch_duckdb.measure.orphans import load_verdicts
from hunch_duckdb.measure.plan import ColumnMap, plan_subjects
from hunch_duckdb.measure.recognition import Recogniser
from hunch_duckdb.measure.reviews import reviewed_questions
from hunch_duckdb.pipeline.run import Run
from hunch_duckdb.spec.project import Judgment
from hunch_duckdb.spec.quoting import identifier, literal

PUBLISHED_RELATION, _PUBLISHED_FILE = "_hunch_tested_relation", "_hunch_published_file"
"""What a published plan says in place of the tested model and of its Parquet file."""
_MODEL, _ROWS = "_hunch_model", "_hunch_rows"
_TYPES = {"line": "bigint", "drawn_from": "bigint", "orphaned": "boolean"}


def find_tested(functions: Mapping[str, Function], name: str) -> tuple[Function, list[Judgment]]:
    """A function's judgments, or one judgment of a folder."""
    if name in functions:
        return functions[name], functions[name].returned
    inner = [(function, each) for function in functions.values() for each in function.returned]
    found = [(function, [each]) for function, each in inner if each.name == name]
    if len(found) > 1:
        raise HunchError(f"Several folders have a judgment {name}. Give the folder's name as `judgment`.")
    if not found:
        known = dict.fromkeys([*functions, *(each.name for _, each in inner)])
        raise HunchError(f"There is no judgment named {name!r}. {suggest(name, known)}")
    return found[0]


class SpecTests:
    def __init__(
        self, function: Function, judgments: list[Judgment], prefix: str, *, published: bool = False
    ) -> None:
        """`prefix` is that of the plugin's helper functions. A `published` plan reads a file instead."""
        self._function, self._judgments, self._prefix = function, judgments, prefix
        self._project, self._macros = function.project, Macros()
        self._needs_facts, self._published = False, published
        self._helped: dict[str, str] = {}  # Each expression that calls a helper, and its field in the file.
        self._read = dict.fromkeys(self._project.columns)  # The model's columns that those expressions read.
        with MetricsDatabase() as db:
            lineage = dict.fromkeys(above for each in judgments for above in each.lineage)
            loaded = {judgment.name: load_verdicts(db, judgment) for judgment in lineage}
        self._verdicts = {name: verdicts for name, (verdicts, _) in loaded.items() if verdicts is not None}
        self._warnings = [warning for _, warnings in loaded.values() for warning in warnings]

    def plan(self, relation: str, answers: str, run: Run | None) -> dict[str, Any]:
        """`sql` gives a row for each check, and `notes` are for the log. With `run`, examples are asked."""
        path, specs = self._function.path, (each.spec for each in self._judgments)
        if not any(s.examples or any(each.limits or each.higher for each in s.tests.values()) for s in specs):
            raise HunchError(f"{path} has no `tests` or `examples` that dbt can run. Add some.")
        checks = [sql for each in self._judgments for sql in self._checks(each)]
        if stale := stale_column(self._function, answers):
            marked = _with_columns(relation, [stale])
            relation = f"(from {marked} where {stale}::boolean is not true)"
            checks = [_noting_stale(each, f"{marked} where {stale}::boolean") for each in checks]
        checks += [sql for each in self._judgments for sql in self._examples(each, run)] if run else []
        checks += self._rowless()
        if self._published:
            checks.append(self._unpublished())
        else:
            checks.append(staleness_check(self._function, relation, answers, self._prefix))
        checks.append(clash_check(self._function, relation, answers))
        checks.append("select '' as subject, true as passed, '' as severity, '' as message where false")
        union = "\nunion all by name\n".join(checks)
        if departure := self._function.departure:
            union = (
                f"select * replace (message || {literal(f' (with {departure})')} as message) from ({union})"
            )
        if self._function.sample:  # The other rows have no answers.
            relation = f"(from {relation} where {_is_answered(answers)})"
        tables = self._tables(relation, answers).items()
        sql = f"with {', '.join(f'{name} as materialized ({rows})' for name, rows in tables)}\n{union}"
        return {"sql": sql, "notes": [*self._warnings, *self._notes()]}

    def rows_to_publish(self, relation: str, answers: str, condition: str) -> str:
        """After `plan`: a query for the `key` and `value` of the rows that meet the condition."""
        fields = "".join(f", {name} := {sql}" for sql, name in self._helped.items())
        facts = f", {self._facts()} as _facts" if self._needs_facts else ""
        if self._function.sample:  # Working out the facts would run a local engine on the other rows.
            condition = f"if({_is_answered(answers)}, {condition}, false)"
        return f"""
            select {self._macros.render("_published_key", self._identity(answers))} as key,
                struct_pack(known := true{fields}) as value
            from (select *{facts} from {_with_columns(relation, self._project.columns)} where {condition})
        """

    def _identity(self, answers: str) -> list[str]:
        """With the answers in the key, a row that an earlier spec judged finds nothing."""
        return [*map(identifier, self._read), *comparable(self._function, answers)]

    def _unpublished(self) -> str:
        name = literal(self._function.name)
        message = literal(
            "{} has {} that `hunch fill` did not find with today's answers. Run `hunch fill`, and build the "
            "model and its parents. If old rows stay, give both --full-refresh, or leave out rows that are "
            "kept as history with this test's `where` config."
        )
        return f"""
            select {name} as subject, 'error' as severity, false as passed,
                format({message}, {name}, {self._macros.render("_counted", "count(*)", "row")}) as message
            from {_ROWS} where _published is null having count(*) > 0
        """

    def _from_helpers(self, sql: str) -> str:
        if not self._published:
            return sql
        return f"(_published).found.{self._helped.setdefault(sql, f'v{len(self._helped)}')}"

    def _checks(self, judgment: Judgment) -> Iterator[str]:
        mapping = ColumnMap(
            answer=self._answer,
            column=lambda name: f"{identifier(name)}::varchar",
            shown=self._shown,
            key=self._shown(judgment.key) if judgment.key else None,
            row_id=self._row_id(judgment),
            review=lambda owner, question: self._reviewed.get((owner, question)),
            lapses=bool(self._reviewed),
        )
        rows, left_out = _ROWS, "''"
        if any(engine_class(model).trained for each in judgment.lineage for model in each.models):
            learned = self._from_helpers(self._fact(judgment, "learned"))
            rows = f"(from {_ROWS} where not {learned})"
            sentence = "format('; {:,} rows that the student learned from are left out', count(*))"
            left_out = f"(select if(count(*) = 0, '', {sentence}) from {_ROWS} where {learned})"
        subjects = plan_subjects(judgment, mapping, self._macros)
        for check in (check for each in subjects for check in checks_of(judgment, each)):
            subject = literal(f"{judgment.name}.{check.subject.name}")
            measured = check.sql(self._macros, rows)
            yield f"""
                select
                    {subject} as subject, {literal(check.thresholds.severity)} as severity,
                    * replace ({subject} || ' ' || message || {left_out} as message)
                from ({measured})
            """

    def _examples(self, judgment: Judgment, run: Run) -> Iterator[str]:
        if not judgment.spec.examples:
            return
        with MetricsDatabase() as db:
            checks = example_checks(db, judgment, ask_examples(self._function.pipeline, judgment, run))
        for check in checks:
            yield f"""
                select
                    {literal(judgment.name)} as subject, {literal(check.severity)} as severity,
                    'example' as "check", {check.passed} as passed,
                    {literal(f"{judgment.name} example " + printable(check.message))} as message
            """

    def _notes(self) -> Iterator[str]:
        for judgment in self._judgments:
            for question, thresholds in judgment.spec.tests.items():
                if thresholds.order_stability:
                    place = f"{judgment.name}.{question}"
                    yield f"{place} order_stability is NOT RUN in dbt. Run `hunch test` for it."
            if any(each.agreement for each in judgment.questions.values()) and not judgment.spec.union:
                yield f"{judgment.name} agreement is NOT RUN in dbt. Run `hunch test` for it."

    def _rowless(self) -> Iterator[str]:
        """A line for the log, which cannot fail, on the verdicts whose rows are not in the model."""
        for owner, question in self._reviewed:
            counted = self._macros.render("_rowless_verdicts", _MODEL, *self._matching(owner, question))
            subject = literal(f"{owner}.{question}")
            verdicts = self._macros.render("_counted", "verdicts", "verdict")
            yield f"""
                select
                    {subject} as subject, 'warn' as severity, true as passed,
                    {subject} || ': ' || {verdicts} || ' matched none of these rows' as message
                from ({counted}) where verdicts > 0
            """

    def _matching(self, owner: str, question: str) -> tuple[str, ...]:
        """The arguments that the macros need to match a question's verdicts to rows."""
        n, key = list(self._verdicts).index(owner), self._project.judgments[owner].key
        row_id = identifier(key) if key else "_number"
        return f"_verdicts_{n}", question, row_id, f"_hash_{n}", f"_earlier_{n}"

    def _tables(self, relation: str, answers: str) -> dict[str, str]:
        """The model with `_answers`, any `_facts` needed, and columns for each reviewed question."""
        project, tables, added = self._project, {}, ["*"]
        former: set[str] = set()
        for n, (owner, verdicts) in enumerate(self._verdicts.items()):
            judgment, lines = project.judgments[owner], verdicts.to_pylist()
            shape = json.dumps([{name: _TYPES.get(name, "varchar") for name in verdicts.column_names}])
            parsed = f"from_json({literal(json.dumps(lines))}, {literal(shape)})"
            tables[f"_verdicts_{n}"] = f"select unnest({parsed}, max_depth := 2)"
            # The plugin is given only the columns that the spec reads today, so SQL hashes any others.
            read = {*project.columns, *judgment.inherited_columns}
            states = [names for names in Recogniser(judgment, lines).states if not read.issuperset(names)]
            former.update(name.lower() for names in states for name in names)
            forms = [*map(list, states), *(identifier(names[0]) for names in states if len(names) == 1)]
            earlier = self._from_helpers(self._fact(judgment, "earlier"))
            hashes = [earlier, *(self._macros.render("state_hash", f) for f in forms)]
            added.append(f"{self._from_helpers(self._state_hash(judgment))} as _hash_{n}")
            added.append(f"concat_ws(' ', {', '.join(hashes)}) as _earlier_{n}")
        if not all(project.judgments[owner].key for owner in self._verdicts):
            added.append("row_number() over () as _number")
        if former:
            relation = _with_columns(relation, sorted(former))
        helped = f", {self._facts()} as _facts" if self._needs_facts else ""
        if self._published:
            relation = _with_columns(relation, project.columns)
            found = self._macros.render("_published_row", _PUBLISHED_FILE, self._identity(answers))
            helped = f", {found} as _published"
        rows = f"select *, ({answers}) as _answers{helped} from {relation}"
        if not self._reviewed:
            return {_ROWS: rows}
        tables[last := _MODEL] = f"select {', '.join(added)} from ({rows})"
        for (owner, question), name in self._reviewed.items():
            joined = self._macros.render("_with_verdicts", last, *self._matching(owner, question), name)
            tables[last := f"_with{name}"] = joined
        tables[_ROWS] = tables.pop(last)
        return tables

    @cached_property
    def _reviewed(self) -> dict[tuple[str, str], str]:
        """The column for each judgment and question with verdicts."""
        judgments = self._project.judgments
        places = [
            (owner, question)
            for owner, verdicts in self._verdicts.items()
            for question in reviewed_questions(judgments[owner], verdicts)
        ]
        return {place: f"_review_{n}" for n, place in enumerate(places)}

    def _facts(self) -> str:
        texts = ", ".join(f"{identifier(name)}::varchar" for name in self._project.columns)
        return f"{self._prefix}_facts_{self._function.name}({texts})"

    def _fact(self, judgment: Judgment, *fields: str) -> str:
        self._needs_facts = True
        return ".".join(["(_facts)", *map(identifier, (judgment.name, *fields))])

    def _answer(self, owner: str, question: str) -> str:
        """An answer as the model holds it. Those upstream of the function's result come from the store."""
        judgment = self._project.judgments[owner]
        if judgment not in self._function.returned:
            return self._from_helpers(self._fact(judgment, "answers", question))
        place = (owner, question) if self._project.nested else (question,)
        return ".".join(["(_answers)", *map(identifier, place)])

    def _state_hash(self, judgment: Judgment) -> str:
        if judgment.spec.union:
            return f"coalesce({', '.join(map(self._state_hash, judgment.upstream))})"
        state = self._fact(judgment, "state")
        fields = {name: self._fact(judgment, "state", name) for name in judgment.spec.state_columns}
        hashed = self._macros.render("state_hash", state if isinstance(judgment.spec.state, str) else fields)
        return f"if({state} is null, null, {hashed})"

    def _row_id(self, judgment: Judgment) -> str | None:
        if not judgment.key:
            return None
        shown = "null" if self._project.has_in_state(judgment.key) else self._shown(judgment.key)
        return self._macros.render("_row_id", f"{identifier(judgment.key)}::varchar", shown)

    def _shown(self, column: str) -> str:
        text = f"{identifier(column)}::varchar"
        if not self._project.redact:
            return text
        self._read[column] = None
        return self._from_helpers(f"{self._prefix}_redacted_{self._function.name}({text})")


def _noting_stale(check: str, stale_rows: str) -> str:
    sentence = literal("; leaves out {:,} stale rows, which the `reask` of judged_rows can have judged again")
    note = f"(select if(count(*) = 0, '', format({sentence}, count(*))) from {stale_rows})"
    return f"select * replace (message || {note} as message) from ({check})"


def _is_answered(answers: str) -> str:
    return f"""contains(to_json({answers})::varchar, '"route"')"""


def _with_columns(relation: str, names: Iterable[str]) -> str:
    """The relation, with NULL in any of these columns that it lacks."""
    absent = ", ".join(f"null as {identifier(name)}" for name in names)
    return f"(from {relation} union all by name select {absent} where false)"
