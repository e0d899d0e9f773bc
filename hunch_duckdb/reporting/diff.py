"""The results of `hunch diff` for a terminal and a pull request."""

from collections.abc import Callable, Iterator

from hunch_duckdb.display import counted, one_line, percent
from hunch_duckdb.measure.diff_results import (
    AffectedExposure,
    ChangedQuestion,
    Drop,
    Flip,
    JudgmentDiff,
    NameChanges,
    ProjectDiff,
    QuestionDiff,
)
from hunch_duckdb.reporting.text import WIDTH, Lines, markdown, markdown_table, wrapped
from hunch_duckdb.reporting.wording import lapse_notes, row_counts, source_notes, state_text

_COLORS = {"fixed": "green", "broken": "red", None: None}


def conclusion(diff: ProjectDiff, escape: Callable[[str], str] = str) -> str:
    changes = [change for each in diff.judgments.values() for change in each.changes.values()]
    if diff.regressed:
        return "The new answers are significantly worse."
    if any(each.hidden_by_lapses for each in changes):
        return (
            "Verdicts that have lapsed could hide a regression. "
            "Run `hunch review` to give them again, or delete their lines from the review file."
        )
    if diff.unpaired:
        return (
            "A question with gold was removed and a similar one added, so a regression cannot be ruled out. "
            "To compare them, keep the name and type. If they are unrelated, make the two changes separately."
        )
    if diff.incomplete:
        return "Some answers failed or could not be compared, so a regression cannot be ruled out."
    drops = [named for each in diff.judgments.values() for named in each.drops.items()]
    if diff.drop_ruled_out is False:
        names = ", ".join(escape(name) for name, drop in drops if not drop.ruled_out)
        return f"A drop in accuracy past --max-drop is not ruled out{names and f' for {names}'}."
    if drops:
        return "A drop in accuracy past --max-drop is ruled out."
    if any(each.flips and not each.gold_rows for each in changes):
        return "Some flips have no gold to judge them by. Add it with `hunch review --against`."
    if changes:
        return "No significant regression."
    compared = any(each.questions for each in diff.judgments.values())
    return "No answer changes." if compared else "There is nothing to compare."


def _names(changes: NameChanges) -> Iterator[tuple[str, str]]:
    noun = "Judgments" if isinstance(changes, ProjectDiff) else "Questions"
    lists = {
        f"{noun} added": changes.added,
        f"{noun} removed": changes.removed,
        f"{noun} renamed": [f"{old} to {new}" for new, old in changes.renamed.items()],
        "Not compared": changes.unpaired if isinstance(changes, ProjectDiff) else [],
    }
    return ((title, ", ".join(names)) for title, names in lists.items() if names)


def _findings(question: ChangedQuestion) -> Iterator[tuple[str, str]]:
    yield from [("not compared", question.reason)] if question.reason else _comparison(question)
    yield from [("drop", _drop(question.drop))] if question.drop else ()
    yield from (("reviews", note) for note in lapse_notes(question.lapsed, question.without_row))
    if not question.failed:
        if rows := sum(move.rows for move in question.moves if move.old_label is None):
            yield "newly asked", counted(rows, "row")
        if rows := sum(move.rows for move in question.moves if move.new_label is None):
            yield "no longer asked", counted(rows, "row")


def _drop(drop: Drop) -> str:
    limit = f"{100 * drop.limit:g} point{'s' * (drop.limit != 0.01)}"
    if drop.high is None:
        return f"more than {limit} is not ruled out: {drop.reason}. Add gold with `hunch review`."
    bound = f"at most {100 * drop.high:.1f} points with 95% confidence"
    if drop.ruled_out:
        return f"{bound}, so more than {limit} is ruled out."
    if drop.more_gold == 0 and (drop.value or 0) > drop.limit:
        return f"{100 * (drop.value or 0):.1f} points, which is significantly more than {limit}."
    unsettled = f"{bound}, so more than {limit} is not ruled out."
    if not drop.gold_rows:
        return f"{unsettled} It has no answer key or audit: add one with `hunch review`."
    if not drop.more_gold:
        return f"{unsettled} The measured drop is too near the limit for more gold to settle it."
    likely = "confirm" if (drop.value or 0) > drop.limit else "rule out"
    more = counted(drop.more_gold, "more row")
    return f"{unsettled} About {more} with gold would {likely} such a drop. Use `hunch review --audit N`."


def _notes(question: QuestionDiff) -> Iterator[str]:
    """For a question whose answers are the same on these rows."""
    yield from [f"Drop: {_drop(question.drop)}"] if question.drop else ()
    yield from lapse_notes(question.lapsed, question.without_row)


def _comparison(question: ChangedQuestion) -> Iterator[tuple[str, str]]:
    noise = f", {question.noisy_flips:,} of them noise (near a tie)" if question.noisy_flips else ""
    yield "flips", f"{question.flips:,} of {counted(question.rows, 'row')}{noise}"
    if question.gold_rows:
        yield "with gold", f"{question.fixed:,} fixed, {question.broken:,} broken"
        if question.fixed or question.broken:
            direction = "worse" if question.regressed else "better" if question.improved else None
            meaning = f"significantly {direction}" if direction else "could be chance"
            yield "sign test", f"p = {question.p_value:.2g}, {meaning}"
        old, new = percent(question.old_accuracy), percent(question.new_accuracy)
        yield "accuracy", f"from {old} to {new}, on {counted(question.gold_rows, 'row')}"
    if question.estimates:
        old, new = (
            f"not yet ({each.missing})"
            if each.missing
            else f"{percent(each.value)} ({percent(each.low)} to {percent(each.high)})"
            for each in question.estimates.values()
        )
        yield "by reviews", old if old == new else f"from {old} to {new}"
    if (shift := question.mean_shift) is not None:
        yield "mean shift", f"{shift:+.3f} in probability, {question.mean_absolute_shift:.3f} in size"
    if routes := question.route_changes:
        yield "routes", f"{routes:,} change: {question.to_act:,} to act, {question.to_review:,} to review"


def _flip_cells(flip: Flip, width: int) -> tuple[str, str, str, str, str, str]:
    old, new = f"{flip.old_label} ({flip.old_p:.2f})", f"{flip.new_label} ({flip.new_p:.2f})"
    mark = ", ".join(filter(None, [flip.change, "noise" if flip.noise else None]))
    return flip.row, old, new, flip.gold or "", mark, one_line(state_text(flip.state), width)


def _unlisted(question: ChangedQuestion) -> Iterator[str]:
    if (more := (question.flips or 0) - len(question.flipped)) > 0:
        yield f"{counted(more, 'more flip')}; raise --limit to list them."


def _exposure_cells(exposure: AffectedExposure) -> tuple[str, str, str, str]:
    details = ", ".join(filter(None, [exposure.kind, exposure.owner]))
    name = f"{exposure.name} ({details})" if details else exposure.name
    rows = "every row" if exposure.rows is None else counted(exposure.rows, "row")
    return name, exposure.judgment, ", ".join(exposure.through), rows


def _heading(name: str, judgment: JudgmentDiff, escape: Callable[[str], str] = str) -> str:
    models = ", then ".join(map(escape, dict.fromkeys(judgment.models)))
    return f"{escape(name)} on {models}: {row_counts(judgment.rows, judgment.learned_from)}"


def as_terminal(diff: ProjectDiff, source: str | None) -> Lines:
    yield from (wrapped(names, f"{title}: ") for title, names in _names(diff))
    for name, judgment in diff.judgments.items():
        yield wrapped(_heading(name, judgment), bold=True)
        yield from (wrapped(names, f"{title}: ") for title, names in _names(judgment))
        for question, each in judgment.questions.items():
            if isinstance(each, ChangedQuestion):
                yield from ("", wrapped(question, bold=True), *_change_lines(each))
            else:
                yield from ("", wrapped(f"{question}: no answer changes"))
                yield from (wrapped(note, "  ") for note in _notes(each))
        for multi, drop in judgment.multis.items():
            yield from (
                "",
                wrapped(f"{multi} as a whole", bold=True),
                wrapped(_drop(drop), f"  {'drop':<16}"),
            )
        yield ""
    for exposure, owner, through, rows in map(_exposure_cells, diff.exposures):
        yield wrapped(f"{exposure}, through {owner}: {through} ({rows})", "Affects ")
    yield from source_notes(source)


def _change_lines(question: ChangedQuestion) -> Lines:
    yield from (wrapped(text, f"  {title:<16}") for title, text in _findings(question))
    if question.flipped:
        yield ""
    for flip in question.flipped:
        row, old, new, gold, mark, text = _flip_cells(flip, WIDTH - 4)
        line = f"row {one_line(row, 40)}: {old} -> {new}{gold and f', gold {gold}'}{mark and f' [{mark}]'}"
        yield from (wrapped(line, "  ", color=_COLORS[flip.change]), f"    {text}")
    yield from (f"  {note}" for note in _unlisted(question))


def as_line(diff: ProjectDiff) -> str:
    """For a failed assertion, where there is room for little."""
    changes = (
        f"{name}.{question}: {each.flips:,} flipped, {each.fixed or 0:,} fixed, {each.broken or 0:,} broken."
        for name, judgment in diff.judgments.items()
        for question, each in judgment.changes.items()
        if each.flips
    )
    return one_line(" ".join([conclusion(diff), *changes]), 2000)


def as_markdown(diff: ProjectDiff, source: str | None) -> str:
    blocks = [f"### hunch diff against {markdown(diff.against)}", conclusion(diff, markdown)]
    blocks += source_notes(source)
    blocks += [f"{title}: {markdown(names)}" for title, names in _names(diff)]
    for name, judgment in diff.judgments.items():
        blocks.append(f"#### {_heading(name, judgment, markdown)}")
        blocks += [f"{title}: {markdown(names)}" for title, names in _names(judgment)]
        for question, each in judgment.questions.items():
            if not isinstance(each, ChangedQuestion):
                blocks.append(f"**{markdown(question)}**: no answer changes.")
                blocks += _notes(each)
                continue
            blocks += [f"**{markdown(question)}**", markdown_table(["", "Change"], _findings(each))]
            if flips := [_flip_cells(flip, 120) for flip in each.flipped]:
                blocks.append(markdown_table(["Row", "Old", "New", "Gold", "", "Text"], flips))
            blocks += _unlisted(each)
        blocks += [
            f"**{markdown(multi)}** as a whole. Drop: {_drop(drop)}"
            for multi, drop in judgment.multis.items()
        ]
    if exposures := list(map(_exposure_cells, diff.exposures)):
        blocks.append(markdown_table(["Affected", "Judgment", "Through", "On"], exposures))
    return "\n\n".join(blocks)
