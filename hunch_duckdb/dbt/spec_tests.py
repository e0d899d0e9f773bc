"""The query behind `hunch.spec_tests`: a spec's planned checks, laid over a dbt model's columns."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

from hunch_duckdb.dbt.functions import Function, models_of
from hunch_duckdb.dbt.staleness import staleness_checks
from hunch_duckdb.display import printable
from hunch_duckdb.errors import HunchError, suggest
from hunch_duckdb.judging.run import Run
from hunch_duckdb.measure.bench import Bench
from hunch_duckdb.measure.macros import Macros
from hunch_duckdb.measure.plan import Layout, plan_checks
from hunch_duckdb.measure.probes import ask_examples, example_checks
from hunch_duckdb.measure.reviews import load_reviews, reviews_path
from hunch_duckdb.spec.model_names import is_student
from hunch_duckdb.spec.project import Judgment
from hunch_duckdb.spec.quoting import identifier, literal

_ROWS = "_hunch_rows"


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
    def __init__(self, function: Function, judgments: list[Judgment], prefix: str) -> None:
        """`prefix` is that of the plugin's helper functions."""
        self._function, self._judgments, self._prefix = function, judgments, prefix
        self._macros = Macros()
        self._needs_facts = False

    def plan(self, relation: str, answers: str, run: Run | None) -> dict[str, Any]:
        """`sql` gives a row for each check, and `notes` are for the log. With `run`, examples are asked."""
        if not any(
            each.spec.examples or any(t.limits for t in each.spec.tests.values()) for each in self._judgments
        ):
            raise HunchError(
                f"{self._function.path} has no `tests` or `examples` that dbt can run. Add some."
            )
        checks = [sql for each in self._judgments for sql in self._checks(each)]
        checks += [sql for each in self._judgments for sql in self._examples(each, run)] if run else []
        checks += staleness_checks(self._function, relation, answers, self._prefix)
        checks.append("select '' as subject, true as passed, '' as severity, '' as message where false")
        union = "\nunion all by name\n".join(checks)
        sql = f"with {_ROWS} as materialized ({self._rows(relation, answers)})\n{union}"
        return {"sql": sql, "notes": list(self._notes())}

    def _checks(self, judgment: Judgment) -> Iterator[str]:
        layout = Layout(
            answer=self._answer,
            column=lambda name: f"{identifier(name)}::varchar",
            key=self._shown_key(judgment),
            row_id=self._row_id(judgment),
            review=lambda owner, question: self._reviewed.get((owner, question)),
        )
        rows, left_out = _ROWS, "''"
        if any(is_student(model) for each in judgment.lineage for model in models_of(each)):
            learned = self._fact(judgment, "learned")
            rows = f"(from {_ROWS} where not {learned})"
            sentence = "format('; {:,} rows that the student learned from are left out', count(*))"
            left_out = f"(select if(count(*) = 0, '', {sentence}) from {_ROWS} where {learned})"
        for check in plan_checks(judgment, layout, self._macros):
            subject = literal(f"{judgment.name}.{check.subject}")
            measured = self._macros.render("check", rows, check.name, check.limit, **check.arguments)
            yield f"""
                select
                    {subject} as subject, {literal(check.severity)} as severity,
                    * replace ({subject} || ' ' || message || {left_out} as message)
                from ({measured})
            """

    def _examples(self, judgment: Judgment, run: Run) -> Iterator[str]:
        if not judgment.spec.examples:
            return
        with Bench() as bench:
            checks = example_checks(bench, judgment, ask_examples(self._function.pipeline, judgment, run))
        for check in checks:
            yield f"""
                select
                    {literal(judgment.name)} as subject, {literal(check["severity"])} as severity,
                    'example' as "check", {check["passed"]} as passed,
                    {literal(f"{judgment.name} example " + printable(check["message"]))} as message
            """

    def _notes(self) -> Iterator[str]:
        for judgment in self._judgments:
            for question, thresholds in judgment.spec.tests.items():
                if thresholds.order_stability:
                    place = f"{judgment.name}.{question}"
                    yield f"{place} order_stability is NOT RUN in dbt. Run `hunch test` for it."

    def _rows(self, relation: str, answers: str) -> str:
        """The model with `_answers`, any `_facts` needed, and a column for each reviewed question."""
        project = self._function.project
        hashes = {owner: self._state_hash(project.judgments[owner]) for owner, _ in self._reviewed}
        texts = ", ".join(f"{identifier(name)}::varchar" for name in project.columns)
        facts = (
            f", {self._prefix}_facts_{self._function.name}({texts}) as _facts" if self._needs_facts else ""
        )
        rows = f"select *, ({answers}) as _answers{facts} from {relation}"
        for (owner, question), name in self._reviewed.items():
            judgment = project.judgments[owner]
            verdicts = self._macros.render("read_reviews", reviews_path(judgment))
            key = identifier(judgment.key) if judgment.key else "row_number() over ()"
            rows = self._macros.render(
                "with_reviews", f"({rows})", verdicts, question, key, hashes[owner], name
            )
        return rows

    @cached_property
    def _reviewed(self) -> dict[tuple[str, str], str]:
        """The column for each judgment and question with verdicts."""
        names: dict[tuple[str, str], str] = {}
        with Bench() as bench:
            for judgment in dict.fromkeys(above for each in self._judgments for above in each.lineage):
                reviewed = load_reviews(bench.con, self._macros, reviews_path(judgment), bench.new_name())
                for ask in judgment.asks.values():
                    if any(each.name in reviewed for each in judgment.multis.get(ask.multi or "", [ask])):
                        names[judgment.name, ask.name] = f"_review_{len(names)}"
        return names

    def _fact(self, judgment: Judgment, *fields: str) -> str:
        self._needs_facts = True
        return ".".join(["(_facts)", *map(identifier, (judgment.name, *fields))])

    def _answer(self, owner: str, question: str) -> str:
        """An answer as the model holds it. Those upstream of the function's result come from the store."""
        judgment = self._function.project.judgments[owner]
        if judgment not in self._function.returned:
            return self._fact(judgment, "answers", question)
        place = (owner, question) if self._function.project.nested else (question,)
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
        specs = (each.spec for each in self._function.project.judgments.values())
        shown = (
            "null" if any(judgment.key in spec.state_columns for spec in specs) else self._shown_key(judgment)
        )
        return self._macros.render("_row_id", f"{identifier(judgment.key)}::varchar", shown)

    def _shown_key(self, judgment: Judgment) -> str | None:
        if not judgment.key:
            return None
        key = f"{identifier(judgment.key)}::varchar"
        redacts = any(each.spec.redact for each in self._function.project.judgments.values())
        return f"{self._prefix}_redacted_{self._function.name}({key})" if redacts else key
