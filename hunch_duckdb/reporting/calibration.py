"""The results of `hunch calibrate` for a terminal."""

from collections.abc import Sequence

from hunch_duckdb.display import counted, percent
from hunch_duckdb.measure.calibration_results import Attempt, Calibrated
from hunch_duckdb.reporting.text import Lines, table, wrapped


def as_terminal(results: Sequence[Calibrated]) -> Lines:
    for result in results:
        judgment = result.judgment
        for each in result.attempts:
            heading = (
                f"{judgment.name}.{each.question} on {each.model}: {counted(each.rows, 'row')} with gold"
            )
            yield wrapped(heading, bold=True)
            question = judgment.questions[each.question]
            advice = result.acts.get(question.multi or question.name)
            yield from _attempt(each, has_act=bool(question.act) and not (advice and advice.act))
            yield ""
        for name, advice in result.acts.items():
            if advice.act:
                acts = (judgment.multis.get(name) or [judgment.questions[name]])[0].act or ()
                was = " and ".join(f"{each:g}" for each in dict.fromkeys(acts))
                found = (
                    f"act {advice.act:g}{was and f' (it was {was})'} "
                    f"keeps accuracy at {advice.limit:g} or more with 95% confidence. "
                    f"It acts on {percent(advice.automated)} of rows, "
                    f"and {percent(advice.accuracy)} of those were right."
                )
            else:
                found = f"act is unchanged: {advice.reason}."
            yield wrapped(f"{judgment.name}.{name}: {found}", color=None if advice.act else "red")


def _attempt(attempt: Attempt, *, has_act: bool) -> Lines:
    if not (attempt.before and attempt.after):
        earlier = " Its earlier correction stays." if attempt.kept else ""
        yield wrapped(f"Not fitted: {attempt.reason}.{earlier}", "  ", color="yellow")
        return
    sides = (attempt.before, attempt.after)
    rows = [
        ["calibration error", *(f"{each.calibration_error:.3f}" for each in sides)],
        ["Brier", *(f"{each.brier:.3f}" for each in sides)],
        ["accuracy", *(percent(each.accuracy) for each in sides)],
        *([["routed act", *(percent(each.automated) for each in sides)]] if has_act else []),
    ]
    yield from table(["cross-validated", "before", "after"], rows)
    outcome = "Kept." if attempt.kept else f"Not kept: {attempt.reason}."
    yield wrapped(outcome, "  ", color="green" if attempt.kept else "yellow")
