"""Lint checks that compare a spec's values with each other and with its upstream judgments."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from difflib import get_close_matches

from hunch_duckdb.errors import suggest
from hunch_duckdb.spec.models import NONE_OPTION, Baseline, QuestionSpec, Spec, TwoSidedAct
from hunch_duckdb.spec.project import AnswerColumn, Judgment, compile_rule
from hunch_duckdb.spec.questions import Question
from hunch_duckdb.spec.statistics import CHECKS
from hunch_duckdb.spec.yaml_text import Place

Findings = Iterator[tuple[Place, str]]

REDACTION_SETS = ("secrets", "emails", "home")
METRIC_CHECKS = [check for check, statistic in CHECKS.items() if "metric" in statistic.types]
MAX_CHAIN_WAYS = 100_000
_UNION_REFUSES = (
    "questions",
    "state",
    "source",
    "where",
    "chain",
    "redact",
    "clip",
    "examples",
    "calibration",
)


def check_question(question: QuestionSpec) -> Findings:
    criteria, kind, text = question.criteria, question.type, question.instructions
    if not (text.strip() if isinstance(text, str) else text):
        yield ("instructions",), "is empty. Write the question."
    if kind == "noul":
        if isinstance(criteria, list) or not set(criteria or ()) <= {"true", "false"}:
            yield ("criteria",), 'a yes/no question describes its sides as {"true": …, "false": …}.'
    elif kind == "score":
        if not isinstance(criteria, list) or not 2 <= len(criteria) <= 10 or None in criteria:
            yield ("criteria",), "a score needs a list of 2 to 10 levels, lowest first."
    elif not isinstance(criteria, dict):
        yield ("criteria",), f"a {kind} needs a map from option to description (which may be empty)."
    else:
        options = [*criteria, *([NONE_OPTION] if question.none else [])]
        fewest = 1 if kind == "multi" else 2
        if not fewest <= len(options) <= 255:
            yield ("criteria",), f"a {kind} needs {fewest} to 255 options, not {len(options)}."
        for option in _repeated(options):
            yield ("criteria", option), "gold ignores case and space, so this repeats an option. Rename it."
        for option in options:
            if not option.strip() or "|" in option:
                yield ("criteria", option), "an option cannot be blank or hold `|`, which joins labels."
    if question.none and kind != "choice":
        yield ("none",), "only a choice can have `none`. Remove it."
    if isinstance(question.act, TwoSidedAct) and kind not in ("noul", "multi"):
        yield ("act",), "only a yes/no question has two sides. Give one number."
    if question.baseline and kind != "noul":
        yield ("baseline",), "only a yes/no question can have a baseline. Remove it."
    given = question.baseline
    if isinstance(given, Baseline) and bool(given.rule) == bool(
        given.match or (given.rule and given.columns)
    ):
        yield ("baseline",), "give either `match`, with any `columns`, or `rule`."


def check_judgment(judgment: Judgment, written: Mapping[str, object]) -> Findings:
    """`written` is the spec as typed. Its invalid values are reported already, and `judgment` lacks them."""
    spec = judgment.spec
    if not re.fullmatch(r"[^\W\d][\w-]*", spec.judgment):
        yield ("judgment",), "this names a SQL function. Use letters, digits and _, starting with a letter."
    if spec.union:
        yield from (((key,), "a union only merges. Remove it.") for key in _UNION_REFUSES if key in written)
    else:
        yield from _check_inputs(spec, written)
    for name in _repeated(_names_made(judgment)):
        yield ("questions",), f"two questions both make the column {name!r} (case is ignored). Rename one."
    if spec.weights and abs(sum(spec.weights.population.values()) - 1) > 0.01:
        yield ("weights", "population"), "the shares must add up to 1."
    if spec.where:
        yield from _check_rule(("where",), spec.where, judgment.inherited_columns)
    if spec.chain and not (judgment.upstream and "where" in written):
        yield ("chain",), "needs `source: ref(...)` and a `where` on that judgment's answers."
    with suppress(ValueError):  # A rule that cannot be read is reported above.
        if math.prod(len(question.labels) for question in judgment.chained_answers.values()) > MAX_CHAIN_WAYS:
            most = f"{MAX_CHAIN_WAYS:,}"
            yield ("chain",), f"its rules read over {most} combinations of labels. Read fewer answers."
    for name, metric in spec.metrics.items():
        yield from _check_rule(("metrics", name, "rule"), metric.rule, judgment.answer_columns)
        if name in judgment.own_columns:
            yield ("metrics", name), "a question has this name too. Rename one."
    yield from _check_baselines(judgment)

    def broken(name: str) -> bool:
        sections = (written.get("questions"), written.get("metrics"))
        declared = any(isinstance(each, Mapping) and name.split("__")[0] in each for each in sections)
        return declared and name.split("__")[0] not in (*judgment.questions, *judgment.multis, *spec.metrics)

    for place, message in (*_check_tests(judgment), *_check_examples(judgment), *_check_exposures(judgment)):
        if not any(isinstance(step, str) and broken(step) for step in place[1:]):
            yield place, message


def _repeated(names: Iterable[str]) -> Iterator[str]:
    seen: set[str] = set()
    for name in names:
        if (folded := name.strip().casefold()) in seen:
            yield name
        seen.add(folded)


def _names_made(judgment: Judgment) -> list[str]:
    return [*judgment.multis, *(name for each in judgment.questions.values() for name in each.flat_columns)]


def _check_inputs(spec: Spec, written: Mapping[str, object]) -> Findings:
    if not written.get("state"):
        yield ("state",), "is missing. Name the columns that the model should see."
    if not written.get("questions"):
        yield ("questions",), "is missing. Add at least one question."
    if spec.question:
        yield ("question",), "belongs to a union. Did you mean 'questions'?"
    if "" in spec.questions:
        yield ("questions",), "a question needs a name."
    for name in _repeated(spec.state_columns):
        yield ("state",), f"{name!r} is listed twice. Keep one."
    for column, length in spec.clip.items():
        if spec.state and column not in spec.state_columns:
            yield ("clip", column), f"is not a state column. {suggest(column, spec.state_columns)}"
        if length == 0:
            yield ("clip", column), "0 would keep nothing. Give N for the start, or -N for the end."
    for index, rule in enumerate(spec.redact):
        close = get_close_matches(rule.strip().casefold(), REDACTION_SETS, n=1, cutoff=0.7)
        if close and rule not in REDACTION_SETS and re.fullmatch(r"[\w -]+", rule):
            yield ("redact", index), f"did you mean {close[0]!r}? To mask this very word, write '(?:{rule})'."
        elif len(named := re.findall(r"\w+", rule)) > 1 and set(named) <= {*REDACTION_SETS} and "," in rule:
            yield ("redact", index), f"write the sets as a list: [{', '.join(named)}]."


def _check_rule(place: Place, text: str, answers: Mapping[str, AnswerColumn]) -> Findings:
    try:
        rule = compile_rule(text, answers)
    except ValueError as error:
        yield place, str(error)
        return
    for name, value in rule.comparisons:
        if name not in answers or not isinstance(value, str) or not value:
            continue
        column = answers[name]
        options = [question.option or "" for question in column.questions]
        valid = {"options": options, "route": ["act", "review"]}.get(column.field)
        valid = list(column.questions[0].labels) if column.field == "label" else valid
        for label in value.split("|") if valid else ():
            if valid and label not in valid:
                yield place, f"{name} is never {label!r}. {suggest(label, valid)}"


def _check_baselines(judgment: Judgment) -> Findings:
    golds = {each.gold.casefold() for j in judgment.lineage for each in j.questions.values() if each.gold}
    for name, baseline in judgment.baselines.items():
        place, columns = ("questions", name, "baseline"), baseline.columns
        if baseline.rule:
            yield from _check_rule(place, baseline.rule, judgment.inherited_columns)
            with suppress(ValueError):
                columns = compile_rule(baseline.rule, judgment.inherited_columns).columns
        for column in columns:
            if column.casefold() in golds or column in judgment.own_columns:
                yield place, f"may not read {column!r}, which holds gold or the model's answer."


def _questions_named(judgment: Judgment, name: str) -> tuple[Question, ...]:
    return (judgment.questions[name],) if name in judgment.questions else judgment.multis.get(name, ())


def _unknown_question(judgment: Judgment, name: str, *others: str) -> str:
    return f"no such question. {suggest(name, [*judgment.multis, *judgment.questions, *others])}"


def _check_tests(judgment: Judgment) -> Findings:
    metrics = judgment.spec.metrics
    for name, thresholds in judgment.spec.tests.items():
        questions = _questions_named(judgment, name)
        if not questions and name not in metrics:
            yield ("tests", name), _unknown_question(judgment, name, *metrics)
            continue
        for check in thresholds.model_fields_set:
            if getattr(thresholds, check) is None:
                place = ("tests", name, check)
                yield place, "has no value, so nothing would be checked. Give one, or remove it."
        for check in thresholds.limits:
            place, statistic = ("tests", name, check), CHECKS[check]
            kind = "metric" if name in metrics else "multi" if name in judgment.multis else questions[0].type
            if kind not in statistic.types and (kind == "metric" or statistic.types == ("metric",)):
                yield place, f"a metric takes {', '.join(METRIC_CHECKS)}; a question takes the other checks."
            elif kind not in statistic.types and questions[0].type not in statistic.types:
                types = " or ".join(statistic.types).replace("noul", "yes/no")
                yield place, f"only applies to a {types} question. Use min_accuracy."
            elif statistic.needs_act and questions and not questions[0].act:
                yield place, "measures what is routed `act`. Give the question an `act`."
        segments = judgment.spec.segment_columns(name)
        if thresholds.higher and (name not in metrics or len(segments) != 1):
            yield ("tests", name, "higher"), "compares two segments of a metric. It needs one `by` column."
        if thresholds.min_rows and not segments:
            yield ("tests", name, "min_rows"), "is the size of a segment. Add `by`, or remove it."
        is_own_choice = questions and questions[0].type == "choice" and not judgment.spec.union
        if thresholds.order_stability and not is_own_choice:
            yield ("tests", name, "order_stability"), "only applies to a judgment's own choice question."


def match_label(question: Question, written: str | bool) -> str | None:
    """The label that a spec's example or exposure means. A score may be given by number or text."""
    if isinstance(written, bool):
        written = ("yes" if written else "no") if question.type == "noul" else str(written)
    wanted = written.strip().casefold()
    for part in (None, 0, 1) if question.type == "score" else (None,):
        for label in question.labels:
            if wanted == (label if part is None else label.split(":", 1)[part]).strip().casefold():
                return label
    return None


def expected_labels(judgment: Judgment, name: str, expected: str | bool | tuple[str, ...]) -> dict[str, str]:
    """What an example expects of each question asked. Raises ValueError if it names no such label."""
    if name in judgment.multis:
        listed = expected if isinstance(expected, tuple) else str(expected).split("|")
        chosen = {option.strip().casefold() for option in listed} - {"", "-"}
        options = {(question.option or "").casefold(): question for question in judgment.multis[name]}
        for unknown in sorted(chosen - set(options)):
            raise ValueError(f"{unknown!r} is not an option. {suggest(unknown, options)}")
        return {question.name: "yes" if option in chosen else "no" for option, question in options.items()}
    if name not in judgment.questions:
        raise ValueError(_unknown_question(judgment, name))
    question = judgment.questions[name]
    if isinstance(expected, tuple) or (label := match_label(question, expected)) is None:
        raise ValueError(f"{expected!r} is not an answer. {suggest(str(expected), question.labels)}")
    return {name: label}


def _check_examples(judgment: Judgment) -> Findings:
    for index, example in enumerate(judgment.spec.examples):
        if missing := [name for name in judgment.spec.state_columns if name not in example.row]:
            yield ("examples", index, "row"), f"lacks {', '.join(missing)}. Give every state column."
        for name, expected in example.expect.items():
            try:
                expected_labels(judgment, name, expected)
            except ValueError as error:
                yield ("examples", index, "expect", name), str(error)


def _check_exposures(judgment: Judgment) -> Findings:
    for index, exposure in enumerate(judgment.spec.exposures):
        uses = exposure.uses if isinstance(exposure.uses, Mapping) else dict.fromkeys(exposure.uses or ())
        for name, labels in uses.items():
            place = ("exposures", index, "uses", name)
            if not _questions_named(judgment, name) and name not in judgment.spec.metrics:
                yield place, _unknown_question(judgment, name)
                continue
            for label in labels or ():
                try:
                    expected_labels(judgment, name, label)
                except ValueError as error:
                    yield place, f"{exposure.name} relies on a label that is gone: {error}"
