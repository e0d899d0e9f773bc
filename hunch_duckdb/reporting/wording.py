"""Numbers and notes in words, the same in the terminal, Markdown and HTML."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby

from hunch_duckdb.display import counted, one_line, percent
from hunch_duckdb.measure.results import (
    Accuracy,
    ActAdvice,
    BaselineResult,
    JudgmentResult,
    LabelResult,
    ProjectResult,
    QuestionResult,
    ReviewedAccuracy,
    Segment,
    Share,
    Statistics,
)
from hunch_duckdb.spec.prompt import State
from hunch_duckdb.spec.statistics import STATISTICS

Table = tuple[list[str], list[list[str]]]
"""A header and rows. The first column holds a user's text."""


def interval(share: Share) -> str:
    return " to ".join(map(percent, share.ci)) if share.ci else "-"


def figures(statistics: Statistics) -> Iterator[tuple[str, str | None, str]]:
    """Each statistic's title, its value, and its interval or the reason that it has no value."""
    for statistic in STATISTICS:
        match statistics.get(statistic.macro):
            case Share(value=None) as share:
                yield statistic.title, None, f"not measured: {share.reason}"
            case Share() as share:
                yield statistic.title, percent(share.value), f"95% interval {interval(share)}"
            case number if number is not None:
                yield statistic.title, f"{number:.3f}", ""


def state_text(state: State) -> str:
    if isinstance(state, str):
        return state
    return " | ".join(f"{name}: {text}" if len(state) > 1 else text for name, text in state.items())


def _with_counts(first: str, counts: Iterable[tuple[int, str]]) -> str:
    return ", ".join([first, *(f"{count:,} {what}" for count, what in counts if count)])


def row_counts(rows: int, learned_from: int, *, empty: int = 0, excluded: int = 0) -> str:
    """How many rows there were, and which were left out."""
    left_out = [
        (empty, "not asked because every input is empty"),
        (excluded, "left out by `where`"),
        (learned_from, "left out because the student learned from them"),
    ]
    return _with_counts(counted(rows, "row"), left_out)


def coverage(result: JudgmentResult) -> str:
    excluded = result.not_asked - result.empty
    rows = row_counts(result.rows, result.learned_from, empty=result.empty, excluded=excluded)
    return f"{rows}, weighted to the population" if result.weighted else rows


def type_and_gold(question: QuestionResult) -> str:
    gold, kind = question.gold, question.type.replace("noul", "yes/no")
    reviews = [(gold.from_reviews, "from reviews"), (gold.dropped, "dropped by reviews")]
    return _with_counts(f"{kind}, {counted(gold.rows, 'row')} with gold", reviews)


def source_notes(source: str | None) -> Iterator[str]:
    """Without the option, a suggested command would review or fit to the spec's own rows."""
    if source == "traffic()":
        yield "These rows are logged traffic, so add `--traffic` to any suggested command."
    elif source:
        yield "These rows are from `--source`, so add that to any suggested command."


def lapse_notes(lapsed: int, without_row: int) -> Iterator[str]:
    if lapsed:
        verdicts = counted(lapsed, "verdict")
        yield f"{verdicts} lapsed, because the text, a key or a name changed. Run `hunch review`."
    if without_row:
        yield f"{counted(without_row, 'verdict')} matched none of these rows."


def omissions(question: QuestionResult) -> Iterator[str]:
    """What was not used or not checked."""
    yield from lapse_notes(question.gold.lapsed, question.gold.without_row)
    yield from (each.message for each in question.not_checked)


def notes(question: QuestionResult) -> Iterator[str]:
    yield from omissions(question)
    match question.statistics["accuracy"]:
        case ReviewedAccuracy(value=float(), basis="reviews", audits=int(audits), skipped=skipped):
            yield f"Accuracy is estimated from reviews, with {counted(audits, 'random audit')}."
            if skipped:
                yield f"{counted(skipped, 'skipped audit')} counted as wrong. Run `hunch review`."
        case Accuracy(value=float(), missing=str(missing)):
            yield f"Accuracy is not corrected by reviews yet: {missing}. Run `hunch review`."
    if question.uncalibrated and (before := question.uncalibrated.calibration_error) is not None:
        yield f"Calibrated: the error was {before:.3f} before. Its own gold rows are cross-validated."
    yield from _counts(question)
    if question.baseline:
        yield _baseline(question.baseline)
    if question.advice:
        yield _advice(question.advice)


def _counts(question: QuestionResult) -> Iterator[str]:
    if (act := question.act) and act.automated is not None:
        yield f"At the spec's act, {percent(act.automated)} of answers are acted on."
    if each := question.escalated:
        right = f" Of the {each.with_gold:,} with gold, {each.right:,} right." if each.with_gold else ""
        acted_on = f", {each.acted_on:,} of them acted on" if act else ""
        yield f"Escalated to {each.model}: {each.rows:,} of {counted(each.of, 'row')}{acted_on}.{right}"
    if none := question.none_of_these:
        yield f"Answered none_of_these: {counted(none.rows, 'row')} ({percent(none.share)})."


def _baseline(baseline: BaselineResult) -> str:
    finding = "The model is significantly more accurate"
    if not baseline.model_is_better:
        is_level = baseline.accuracy >= baseline.model_accuracy
        finding = "The baseline is as accurate as the model" if is_level else "The difference could be chance"
        if is_level and baseline.p_value < 0.05:
            finding = "The baseline is significantly more accurate"
    return (
        f"Baseline {one_line(baseline.text, 60)}: {percent(baseline.accuracy)} right, against the model's "
        f"{percent(baseline.model_accuracy)}, on {counted(baseline.rows, 'row')}. "
        f"{finding} (p = {baseline.p_value:.2g})."
    )


def true_share(label: LabelResult | None) -> str:
    return f"{percent(label.value)} ({percent(label.low)} to {percent(label.high)})" if label else "-"


def label_table(labels: Iterable[LabelResult]) -> Table:
    rows = [
        [
            each.label,
            percent(each.raw),
            true_share(each),
            percent(each.precision),
            percent(each.recall),
            "-" if each.f1 is None else f"{each.f1:.2f}",
        ]
        for each in labels
    ]
    return ["label", "answered", "true share (95%)", "precision", "recall", "F1"], rows


def segment_tables(segments: Iterable[Segment]) -> Iterator[Table]:
    """One for each column of a `by`."""
    titles = {each.macro: each.title for each in STATISTICS}
    for by, group in groupby(segments, lambda each: each.by):
        listed = list(group)
        has_gold = any(each.true_rate for each in listed)
        header = [by, "rows", *map(titles.__getitem__, listed[0].statistics), *["true rate"] * has_gold]
        yield (
            header,
            [
                [
                    each.segment,
                    f"{each.asked:,}",
                    *map(_brief, each.statistics.values()),
                    *[true_share(each.true_rate)] * has_gold,
                ]
                for each in listed
            ],
        )


def _brief(value: Share | float | None) -> str:
    if isinstance(value, Share):
        return f"{percent(value.value)} ({interval(value)})" if value.ci else "-"
    return "-" if value is None else f"{value:.3f}"


def _advice(advice: ActAdvice) -> str:
    if advice.reason:
        return f"Advice: {advice.reason.replace('no act', 'no single act')}."
    return (
        f"Advice: act {advice.act:g} is the lowest that keeps accuracy at {advice.limit:g} or more "
        f"with 95% confidence. It automates {percent(advice.automated)} of rows."
    )


def conclusion(results: ProjectResult) -> str:
    counts = Counter(check.status for each in results.judgments.values() for _, check in each.outcomes())
    if not counts:
        return "No checks, so nothing can fail. Add `tests:` to the spec."
    warned = f", {counts['WARN']:,} warned" if counts["WARN"] else ""
    outcome, total = "Passed" if results.passed else "Failed", counted(counts.total(), "check")
    summary = f"{outcome}: {counts['PASS']:,} of {total} passed, {counts['FAIL']:,} failed{warned}."
    return summary + departures(results)


def departures(results: ProjectResult) -> str:
    """A sentence to append, so that a trial run is not mistaken for a test of the spec on all its rows."""
    options = results.options
    parts = [
        *([f"the target {options.target}"] if options.target else []),
        *([f"the engine {options.model}"] if options.model else []),
        *([f"a sample of at most {counted(options.sample, 'row')}"] if options.sample else []),
    ]
    return f" This run used {', '.join(parts)}." if parts else ""
