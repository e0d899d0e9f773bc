"""A diff in words, for a terminal or a pull request."""

from collections.abc import Iterator, Mapping
from typing import Any

from hunch_duckdb.cli.prose import WIDTH, markdown, markdown_table, say_wrapped
from hunch_duckdb.cli.terminal import say
from hunch_duckdb.display import counted, one_line
from hunch_duckdb.measure.wording import lapse_notes, percent, state_text

Part = Mapping[str, Any]

_COLORS = {"fixed": "green", "broken": "red"}


def conclusion(diff: Part) -> str:
    if diff["regressed"]:
        return "The new answers are significantly worse."
    if any(
        q.get("hidden_by_lapses") for each in diff["judgments"].values() for q in each["questions"].values()
    ):
        return (
            "Verdicts that have lapsed could hide a regression. "
            "Run `hunch review` to give them again, or delete their lines from the review file."
        )
    if diff["incomplete"]:
        return "Some answers failed or could not be compared, so a regression cannot be ruled out."
    changed = [q for each in diff["judgments"].values() for q in each["questions"].values() if q["changed"]]
    if any(question["flips"] and not question["gold_rows"] for question in changed):
        return "Some flips have no gold to judge them by. Add it with `hunch review --against`."
    if changed:
        return "No significant regression."
    return "No answer changes." if diff["judgments"] else "There is nothing to compare."


def _scope(judgment: Part) -> str:
    learned = judgment["learned_from"]
    left_out = f", {learned:,} left out because the student learned from them" if learned else ""
    return f"{counted(judgment['rows'], 'row')}{left_out}"


def _models(judgment: Part) -> list[str]:
    return list(dict.fromkeys(judgment["models"]))


def _came_and_went(part: Part, noun: str) -> list[tuple[str, str]]:
    return [(f"{noun} {what}", ", ".join(part[what])) for what in ("added", "removed") if part[what]]


def _findings(question: Part) -> Iterator[tuple[str, str]]:
    if question["reason"]:
        yield "not compared", question["reason"]
    else:
        yield from _comparison(question)
    yield from (("reviews", note) for note in lapse_notes(question))
    if not question["failed"]:
        for side, title in (("old_label", "newly asked"), ("new_label", "no longer asked")):
            if rows := sum(move["rows"] for move in question["moves"] if move[side] is None):
                yield title, counted(rows, "row")


def _comparison(question: Part) -> Iterator[tuple[str, str]]:
    noise = f", {question['noisy_flips']:,} of them noise (near a tie)" if question["noisy_flips"] else ""
    yield "flips", f"{question['flips']:,} of {counted(question['rows'], 'row')}{noise}"
    if question["gold_rows"]:
        yield "with gold", f"{question['fixed']:,} fixed, {question['broken']:,} broken"
        if question["fixed"] or question["broken"]:
            direction = "worse" if question["regressed"] else "better" if question["improved"] else None
            meaning = f"significantly {direction}" if direction else "could be chance"
            yield "sign test", f"p = {question['p_value']:.2g}, {meaning}"
        old, new = percent(question["old_accuracy"]), percent(question["new_accuracy"])
        yield "accuracy", f"from {old} to {new}, on {counted(question['gold_rows'], 'row')}"
    if estimates := question["estimates"]:
        old, new = (
            f"not yet ({each['missing']})"
            if each["missing"]
            else f"{percent(each['value'])} ({percent(each['low'])} to {percent(each['high'])})"
            for each in estimates.values()
        )
        yield "by reviews", old if old == new else f"from {old} to {new}"
    if question["mean_shift"] is not None:
        shift = "{mean_shift:+.3f} in probability, {mean_absolute_shift:.3f} in size"
        yield "mean shift", shift.format(**question)
    if question["route_changes"]:
        yield (
            "routes",
            "{route_changes:,} change: {to_act:,} to act, {to_review:,} to review".format(**question),
        )


def _mark(flip: Part) -> str:
    return ", ".join(filter(None, [flip["change"], "noise" if flip["noise"] else None]))


def _answer(flip: Part, side: str) -> str:
    return f"{flip[f'{side}_label']} ({flip[f'{side}_p']:.2f})"


def _more(question: Part) -> str | None:
    more = (question["flips"] or 0) - len(question["flipped"])
    return f"{counted(more, 'more flip')}; raise --limit to list them." if more > 0 else None


def _described(exposure: Part) -> str:
    details = ", ".join(filter(None, [exposure["kind"], exposure["owner"]]))
    return f"{exposure['name']} ({details})" if details else str(exposure["name"])


def print_diff(diff: Part) -> None:
    for title, names in _came_and_went(diff, "Judgments"):
        say_wrapped(names, f"{title}: ")
    for name, judgment in diff["judgments"].items():
        say_wrapped(f"{name} on {', then '.join(_models(judgment))}: {_scope(judgment)}", bold=True)
        for title, names in _came_and_went(judgment, "Questions"):
            say_wrapped(names, f"{title}: ")
        for question, change in judgment["questions"].items():
            say()
            say_wrapped(
                question if change["changed"] else f"{question}: no answer changes",
                bold=change["changed"] or None,
            )
            if change["changed"]:
                _print_question(change)
            else:
                for note in lapse_notes(change):
                    say_wrapped(note, "  ")
        say()
    for each in diff["exposures"]:
        say_wrapped(
            f"{_described(each)}, through {each['judgment']}: {', '.join(each['through'])}", "Affects "
        )


def _print_question(question: Part) -> None:
    for title, text in _findings(question):
        say_wrapped(text, f"  {title:<16}")
    if question["flipped"]:
        say()
    for flip in question["flipped"]:
        gold = f", gold {flip['gold']}" if flip["gold"] else ""
        mark = f" [{_mark(flip)}]" if _mark(flip) else ""
        line = (
            f"row {one_line(flip['row'], 40)}: {_answer(flip, 'old')} -> {_answer(flip, 'new')}{gold}{mark}"
        )
        say_wrapped(line, "  ", color=_COLORS.get(flip["change"]))
        say(f"    {one_line(state_text(flip['state']), WIDTH - 4)}")
    if more := _more(question):
        say(f"  {more}")


def diff_markdown(diff: Part) -> str:
    parts = [f"### hunch diff against {markdown(diff['against'])}", conclusion(diff)]
    parts += [f"{title}: {markdown(names)}" for title, names in _came_and_went(diff, "Judgments")]
    for name, judgment in diff["judgments"].items():
        models = ", then ".join(map(markdown, _models(judgment)))
        parts.append(f"#### {markdown(name)} on {models}: {_scope(judgment)}")
        parts += [f"{title}: {markdown(names)}" for title, names in _came_and_went(judgment, "Questions")]
        for question, change in judgment["questions"].items():
            if not change["changed"]:
                parts += [f"**{markdown(question)}**: no answer changes.", *lapse_notes(change)]
                continue
            parts += [f"**{markdown(question)}**", markdown_table(["", "Change"], _findings(change))]
            if flips := change["flipped"]:
                rows = (
                    [
                        f["row"],
                        _answer(f, "old"),
                        _answer(f, "new"),
                        f["gold"] or "",
                        _mark(f),
                        one_line(state_text(f["state"]), 120),
                    ]
                    for f in flips
                )
                parts.append(markdown_table(["Row", "Old", "New", "Gold", "", "Text"], rows))
            parts += filter(None, [_more(change)])
    if exposures := diff["exposures"]:
        rows = ([_described(each), each["judgment"], ", ".join(each["through"])] for each in exposures)
        parts.append(markdown_table(["Affected", "Judgment", "Through"], rows))
    return "\n\n".join(parts)
