"""Links validated specs into judgments by following `ref` and `union`, and reports what does not fit."""

import re
from collections.abc import Sequence
from dataclasses import replace

from hunch_duckdb.errors import suggest
from hunch_duckdb.spec.checks import check_judgment, check_question
from hunch_duckdb.spec.models import Spec
from hunch_duckdb.spec.project import Judgment
from hunch_duckdb.spec.questions import Question, expand
from hunch_duckdb.spec.yaml_text import Document


def ref_of(source: str | None) -> str | None:
    match = re.fullmatch(r"""ref\(\s*['"]?(.*?)['"]?\s*\)""", source or "")
    return match[1] if match else None


def link(specs: Sequence[tuple[Document, Spec]]) -> dict[str, Judgment]:
    """Returns the judgments, upstream ones first. Problems are added to the documents."""
    declared: dict[str, tuple[Document, Spec]] = {}
    for document, spec in specs:
        clashes = [doc for name, (doc, _) in declared.items() if name.casefold() == spec.judgment.casefold()]
        if clashes:
            document.report(("judgment",), f"{clashes[0].label} has this name too. Rename one.")
        else:
            declared[spec.judgment] = (document, spec)
    linked: dict[str, Judgment] = {}

    def visit(name: str, path: tuple[str, ...]) -> None:
        document, spec = declared[name]
        place = ("union",) if spec.union else ("source",)
        parents = spec.union or tuple(filter(None, [ref_of(spec.source)]))
        for parent in parents:
            if parent in path:
                document.report(place, f"these read each other in a circle: {' → '.join((*path, parent))}.")
            elif parent not in declared:
                others = [other for other in declared if other != name]
                fix = suggest(parent, others) if others else "Load the folder that holds both specs."
                document.report(place, f"there is no judgment {parent!r}. {fix}")
            elif parent not in linked:
                visit(parent, (*path, parent))
        upstream = tuple(linked[parent] for parent in parents if parent in linked)
        questions = _merged(document, spec, upstream) if spec.union else _own(document, spec)
        linked[name] = Judgment(spec, document.base, document.file, questions, upstream)
        for finding in check_judgment(linked[name], document.data):
            document.report(*finding)

    for name in declared:
        if name not in linked:
            visit(name, (name,))
    return linked


def _own(document: Document, spec: Spec) -> dict[str, Question]:
    questions: dict[str, Question] = {}
    for name, question_spec in spec.questions.items():
        here, written = ("questions", name), document.data["questions"][name]
        findings = list(check_question(question_spec))
        for place, message in findings:
            document.report((*here, *place), message)
        if (escalate := question_spec.escalate) and written["escalate"].get("below") is None:
            if escalate.together or escalate.agreement:
                document.report((*here, "escalate"), "`together` and `agreement` need `below`. Add it.")
            elif written.get("act") is None:
                document.report((*here, "escalate"), "needs a threshold. Add an `act`, or `below` here.")
        for question in () if findings else expand(name, question_spec):
            if question.name in questions:
                document.report(here, f"another question makes {question.name!r} too. Rename one.")
            questions[question.name] = question
    return questions


def _merged(document: Document, spec: Spec, branches: Sequence[Judgment]) -> dict[str, Question]:
    name = spec.question
    if name is None:
        document.report(("union",), "needs `question`, the one to merge.")
        return {}
    if len(set(spec.union)) != len(spec.union):
        document.report(("union",), "lists a branch twice. Keep one.")
    for branch in branches:
        if name not in branch.questions:
            fix = suggest(name, branch.questions)
            document.report(("question",), f"{branch.name} does not ask it. {fix}")
    questions = [branch.questions[name] for branch in branches if name in branch.questions]
    if not questions:
        return {}
    if len({each.type for each in questions}) > 1 or len({each.gold for each in questions} - {None}) > 1:
        document.report(("question",), "must have the same `type` and `gold` in every branch.")
    labels = tuple(dict.fromkeys(label for question in questions for label in question.labels))
    acts = {label: act for q in questions if q.act for label, act in zip(q.labels, q.act, strict=True)}
    merged = replace(
        questions[0],
        labels=labels,
        act=tuple(acts.get(label, 1.0) for label in labels) if acts else None,
        gold=next((question.gold for question in questions if question.gold), None),
        escalate=next((question.escalate for question in questions if question.escalate), None),
        multi=None,
    )
    return {name: merged}
