"""The results of `hunch test` for a terminal, a CI summary and JUnit."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from xml.etree import ElementTree

from hunch_duckdb.cli.prose import WIDTH, markdown, markdown_table, say_wrapped
from hunch_duckdb.cli.terminal import say, say_table
from hunch_duckdb.display import one_line
from hunch_duckdb.measure import wording
from hunch_duckdb.measure.results import Results, every_check, status
from hunch_duckdb.measure.wording import percent

_COLORS = {"PASS": "green", "WARN": "yellow", "FAIL": "red"}
_TYPES = {"noul": "yes/no"}
_LISTED = 3
JUNIT_MARK = '<testsuites name="hunch"'

Part = Mapping[str, Any]


def print_results(results: Results) -> None:
    for name, judgment in results["judgments"].items():
        say_wrapped(f"{name} on {judgment['model']}: {wording.coverage(judgment)}", bold=True)
        for question, numbers in judgment["questions"].items():
            say()
            kind = _TYPES.get(numbers["type"], numbers["type"])
            say_wrapped(f"{question} ({kind}, {wording.gold_summary(numbers)})", bold=True)
            _print_numbers(numbers)
            _print_details(numbers)
        for metric, numbers in judgment["metrics"].items():
            say()
            say_wrapped(f"{metric} (metric: {numbers['rule']})", bold=True)
            _print_numbers(numbers)
        if examples := judgment["examples"]:
            say()
            say(
                f"examples ({sum(each['passed'] for each in examples):,} of {len(examples):,} pass)",
                bold=True,
            )
            _print_checks([each for each in examples if not each["passed"]])
        say()


def _print_checks(checks: Sequence[Part]) -> None:
    for check in checks:
        say_wrapped(check["message"], f"  {status(check)} ", color=_COLORS[status(check)])


def _print_numbers(numbers: Part) -> None:
    _print_checks(numbers["checks"])
    for title, text in wording.figures(numbers):
        say_wrapped(text, f"  {title:<22}")


def _print_details(question: Part) -> None:
    for note in filter(None, [*wording.notes(question), wording.accuracy_note(question)]):
        say_wrapped(note, "  ")
    if question["advice"]:
        say_wrapped(wording.advice_text(question["advice"]), "  ")
    if question["dial"]:
        _print_dial(question["dial"])
    if question["confusions"]:
        say("\n  Commonest confusions")
    for each in question["confusions"][:_LISTED]:
        say_wrapped(f"said {each['label']}, gold {each['gold']}", f"  {each['rows']:>7,}  ")
    if question["mistakes"]:
        say("\n  Most confident mistakes")
    for each in question["mistakes"][:_LISTED]:
        say_wrapped(
            f"row {one_line(each['row'], 40)}: said {each['label']} (p {each['p']:.2f}), gold {each['gold']}",
            "    ",
        )
        say(f"      {one_line(wording.state_text(each['state']), WIDTH - 6)}")


def _print_dial(dial: Sequence[Part]) -> None:
    sides = [side for side in ("all", "yes", "no") if any(each["side"] == side for each in dial)]
    cells: dict[float, list[str]] = {}
    for each in sorted(dial, key=lambda each: sides.index(each["side"])):
        cells.setdefault(each["threshold"], []).extend(
            [percent(each["automated"]), percent(each["error_rate"])]
        )
    header = [title for side in sides for title in ("automated" if side == "all" else f"as {side}", "wrong")]
    say()
    say_table(["act", *header], ([f"{threshold:.2f}", *row] for threshold, row in cells.items()))


def as_markdown(results: Results) -> str:
    parts = [f"### hunch test\n\n{wording.verdict(results)}"]
    for name, judgment in results["judgments"].items():
        parts.append(
            f"Judgment **{markdown(name)}** on {markdown(judgment['model'])}: {wording.coverage(judgment)}"
        )
        parts.append(
            markdown_table(["", "Measure", "Value", "95% interval", "Checks"], _summary_rows(judgment))
        )
        if missed := [
            (status(c), about, c["message"]) for about, c in every_check(judgment) if not c["passed"]
        ]:
            parts.append(markdown_table(["", "On", "Check"], missed))
        if notes := [
            (on, note) for on, each in judgment["questions"].items() for note in wording.notes(each)
        ]:
            parts.append(markdown_table(["On", "Note"], notes))
    return "\n\n".join(parts)


def _summary_rows(judgment: Part) -> Iterator[list[str]]:
    def worst(checks: Sequence[Part]) -> str:
        return next((each for each in ("FAIL", "WARN", "PASS") if each in map(status, checks)), "-")

    for group, measure in (("questions", "accuracy"), ("metrics", "rate")):
        for name, each in judgment[group].items():
            share = each[measure]
            yield [name, measure, percent(share["value"]), wording.interval(share), worst(each["checks"])]
    if examples := judgment["examples"]:
        yield [
            "examples",
            "pass",
            f"{sum(c['passed'] for c in examples)} of {len(examples)}",
            "-",
            worst(examples),
        ]


def as_junit(results: Results) -> str:
    """A warning is a case that passes, with its message as output. What is not a check is skipped."""

    def text(value: str) -> str:
        return one_line(value.replace("\ufffe", "").replace("\uffff", ""), 1000)

    root = ElementTree.Element("testsuites", name="hunch")
    for name, judgment in results["judgments"].items():
        checks = list(every_check(judgment))
        failures = sum(status(check) == "FAIL" for _, check in checks)
        skipped = [
            (on, each) for on, numbers in judgment["questions"].items() for each in numbers["not_checked"]
        ]
        counts = {
            "tests": len(checks) + len(skipped),
            "failures": failures,
            "errors": 0,
            "skipped": len(skipped),
        }
        suite = ElementTree.SubElement(
            root, "testsuite", {"name": name} | {k: str(n) for k, n in counts.items()}
        )
        for about, each in skipped:
            case = ElementTree.SubElement(
                suite, "testcase", classname=text(f"{name}.{about}"), name=each["check"]
            )
            ElementTree.SubElement(case, "skipped", message=text(each["message"]))
        for about, check in checks:
            title = text(check.get("name", check["check"]))
            case = ElementTree.SubElement(suite, "testcase", classname=text(f"{name}.{about}"), name=title)
            message = text(f"{status(check)} {check['message']}")
            if status(check) == "FAIL":
                ElementTree.SubElement(case, "failure", message=message).text = message
            else:
                ElementTree.SubElement(case, "system-out").text = message
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, encoding="unicode")}\n'
