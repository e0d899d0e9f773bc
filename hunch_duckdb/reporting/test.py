"""The results of `hunch test` for a terminal, a CI summary and JUnit."""

from collections.abc import Iterable, Iterator, Sequence
from xml.etree import ElementTree
from xml.etree.ElementTree import SubElement

from hunch_duckdb.display import one_line, percent
from hunch_duckdb.measure.results import (
    CheckResult,
    DialStep,
    ExampleResult,
    JudgmentResult,
    Outcome,
    ProjectResult,
    QuestionResult,
    Share,
    worst_status,
)
from hunch_duckdb.reporting import wording
from hunch_duckdb.reporting.text import WIDTH, Lines, Styled, markdown, markdown_table, table, wrapped
from hunch_duckdb.spec.statistics import STATISTICS

_COLORS = {"PASS": "green", "WARN": "yellow", "FAIL": "red"}
_LISTED = 3
_TABLE_ROWS = 12
JUNIT_MARK = '<testsuites name="hunch"'


def as_terminal(results: ProjectResult) -> Lines:
    for name, judgment in results.judgments.items():
        yield wrapped(f"{name} on {judgment.model}: {wording.coverage(judgment)}", bold=True)
        for about, each in judgment.subjects.items():
            kind = wording.type_and_gold(each) if isinstance(each, QuestionResult) else f"metric: {each.rule}"
            yield from ("", wrapped(f"{about} ({kind})", bold=True), *_outcomes(each.checks))
            for title, value, detail in wording.figures(each.statistics):
                figure = f"{value} ({detail})" if value and detail else value or detail
                yield wrapped(figure, f"  {title:<22}")
            if isinstance(each, QuestionResult):
                yield from _details(each)
            elif each.true_rate:
                yield wrapped(wording.true_share(each.true_rate), f"  {'true rate':<22}")
            for segments in wording.segment_tables(each.segments):
                yield from _table(*segments)
        if examples := judgment.examples:
            failed = [example for example in examples if not example.passed]
            heading = f"examples ({len(examples) - len(failed):,} of {len(examples):,} pass)"
            yield from ("", Styled(heading, bold=True), *_outcomes(failed))
        yield ""
    yield from wording.source_notes(results.options.source)


def _outcomes(outcomes: Iterable[Outcome]) -> Lines:
    return (wrapped(each.message, f"  {each.status} ", color=_COLORS[each.status]) for each in outcomes)


def _details(question: QuestionResult) -> Lines:
    yield from (wrapped(note, "  ") for note in wording.notes(question))
    if question.labels:
        yield from _table(*wording.label_table(question.labels))
    if question.dial:
        yield from ("", *_dial(question.dial))
    if question.confusions:
        yield "\n  Commonest confusions"
    for confusion in question.confusions[:_LISTED]:
        yield wrapped(f"said {confusion.label}, gold {confusion.gold}", f"  {confusion.rows:>7,}  ")
    if question.mistakes:
        yield "\n  Most confident mistakes"
    for each in question.mistakes[:_LISTED]:
        said = f"said {each.label} (p {each.p:.2f}), gold {each.gold}"
        yield wrapped(f"row {one_line(each.row, 40)}: {said}", "    ")
        yield f"      {one_line(wording.state_text(each.state or ''), WIDTH - 6)}"


def _table(header: list[str], rows: list[list[str]]) -> Lines:
    """The first rows. Columns that do not fit go on in another table below."""
    cells = [[one_line(row[0], 20), *row[1:]] for row in (header, *rows[:_TABLE_ROWS])]
    names, *columns = zip(*cells, strict=True)
    parts = [[names]]
    for column in columns:
        if sum(max(map(len, each)) + 2 for each in (*parts[-1], column)) > WIDTH:
            parts.append([names])
        parts[-1].append(column)
    for part in parts:
        top, *lines = zip(*part, strict=True)
        yield from ("", *table(top, lines))
    if len(rows) > _TABLE_ROWS:
        yield f"  and {len(rows) - _TABLE_ROWS:,} more, which `hunch docs` shows"


def _dial(dial: Sequence[DialStep]) -> Lines:
    sides = [side for side in ("all", "yes", "no") if any(step.side == side for step in dial)]
    cells: dict[float, list[str]] = {}
    for step in sorted(dial, key=lambda step: sides.index(step.side)):
        cells.setdefault(step.threshold, []).extend([percent(step.automated), percent(step.error_rate)])
    header = [title for side in sides for title in ("automated" if side == "all" else f"as {side}", "wrong")]
    return table(["act", *header], ([f"{threshold:.2f}", *row] for threshold, row in cells.items()))


def as_line(results: ProjectResult) -> str:
    """For a failed assertion. pytest shows 240 characters, so each failed check gets only its numbers."""

    def brief(outcome: Outcome) -> str:
        if isinstance(outcome, CheckResult) and outcome.value is not None and not outcome.reason:
            return f"{outcome.check} {outcome.value:.4g}, limit {outcome.limit:g}"
        return outcome.message.rstrip(".")

    failed = (
        f"{name}.{about}: {brief(each)}."
        for name, judgment in results.judgments.items()
        for about, each in judgment.outcomes()
        if each.status == "FAIL"
    )
    return one_line(" ".join([wording.conclusion(results), *failed]), 2000)


def as_markdown(results: ProjectResult) -> str:
    blocks = ["### hunch test", wording.conclusion(results), *wording.source_notes(results.options.source)]
    for name, judgment in results.judgments.items():
        blocks += [
            f"Judgment **{markdown(name)}** on {markdown(judgment.model)}: {wording.coverage(judgment)}",
            markdown_table(["", "Measure", "Value", "95% interval", "Checks"], _summary_rows(judgment)),
        ]
        if missed := [(c.status, about, c.message) for about, c in judgment.outcomes() if not c.passed]:
            blocks.append(markdown_table(["", "On", "Check"], missed))
        if notes := [(on, note) for on, q in judgment.questions.items() for note in wording.omissions(q)]:
            blocks.append(markdown_table(["On", "Note"], notes))
    return "\n\n".join(blocks)


def _summary_rows(judgment: JudgmentResult) -> Iterator[list[str]]:
    """Each question and metric is summed up by the first of its statistics that has an interval."""
    for name, each in judgment.subjects.items():
        values = ((statistic.title, each.statistics.get(statistic.macro)) for statistic in STATISTICS)
        title, share = next((title, value) for title, value in values if isinstance(value, Share))
        yield [name, title, percent(share.value), wording.interval(share), worst_status(each.checks) or "-"]
    if status := worst_status(examples := judgment.examples):
        yield ["examples", "pass", f"{sum(each.passed for each in examples)} of {len(examples)}", "-", status]


def as_junit(results: ProjectResult) -> str:
    """A warning is a case that passes, with its message as output. What is not a check is skipped."""

    def text(value: str) -> str:
        return one_line(value.replace("\ufffe", "").replace("\uffff", ""), 1000)

    root = ElementTree.Element("testsuites", name="hunch")
    for name, judgment in results.judgments.items():
        suite = SubElement(root, "testsuite", name=name)
        if departures := wording.departures(results).strip():
            SubElement(SubElement(suite, "properties"), "property", name="run", value=text(departures))
        for about, question in judgment.questions.items():
            for skipped in question.not_checked:
                case = SubElement(suite, "testcase", classname=text(f"{name}.{about}"), name=skipped.check)
                SubElement(case, "skipped", message=text(skipped.message))
        for about, outcome in judgment.outcomes():
            title = outcome.name if isinstance(outcome, ExampleResult) else outcome.check
            case = SubElement(suite, "testcase", classname=text(f"{name}.{about}"), name=text(title))
            message = text(f"{outcome.status} {outcome.message}")
            if outcome.status == "FAIL":
                SubElement(case, "failure", message=message).text = message
            else:
                SubElement(case, "system-out").text = message
        counts = {"tests": "testcase", "failures": "*/failure", "errors": "*/error", "skipped": "*/skipped"}
        suite.attrib |= {count: str(len(suite.findall(path))) for count, path in counts.items()}
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, encoding="unicode")}\n'
