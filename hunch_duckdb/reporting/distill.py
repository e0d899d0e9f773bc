"""What `hunch distill` prints."""

from typing import Any

from hunch_duckdb.display import duration, one_line, percent
from hunch_duckdb.distill.cascade import Cascade
from hunch_duckdb.distill.distilling import Distilled
from hunch_duckdb.distill.planning import Plan
from hunch_duckdb.distill.rounds import Round
from hunch_duckdb.remote.budget import format_dollars
from hunch_duckdb.reporting.calibration import as_terminal
from hunch_duckdb.reporting.text import Lines, table, wrapped

_RARE_SHOWN = 10


def round_line(done: Round) -> str:
    spent, rest = (_cost(each, done.paid) for each in (done.spent, done.rest))
    return f"Taught {done.taught:,} rows for {spent}; {percent(done.agreement)} would take about {rest} more."


def student_lines(done: Distilled) -> Lines:
    unused = f", {done.unused:,} more than a student takes" if done.unused else ""
    held = f"{done.held_out:,} held out{unused}"
    yield f"Trained the {done.kind} student on {done.trained:,} distinct rows; {held}."
    if len(done.losses) > 1:
        losses = ", ".join(f"{kind} {loss:.3f}" for kind, loss in done.losses.items())
        yield f"It is the quickest kind with about the lowest cross-validated log loss: {losses}."
    yield f"It answers about {float(f'{done.rows_a_second:.2g}'):,.0f} rows a second on this machine.\n"
    yield from _grades(done)
    yield from _rare(done)
    if done.cascade:
        yield from _cascade(done.cascade, is_calibrated=bool(done.calibrated))
    if done.calibrated:
        yield "\nThe spec is calibrated, so the student was fitted to its gold too:"
        yield from as_terminal([done.calibrated])
    if done.dollars:
        alone, behind = (format_dollars(round(each, 2)) for each in done.dollars)
        yield f"A million rows would cost about {behind} instead of {alone}."
    if done.cascade and done.unanswered:
        yield wrapped(
            f"{done.unanswered:,} rows have no stored answer. The promise covers them only if the answered "
            "rows were drawn at random, as --sample draws them."
        )


def plan_lines(plan: Plan) -> Lines:
    if len(plan.options) == 1:
        [alone] = plan.options
        cost = _cost((alone.dollars if plan.paid else alone.seconds) or 0, plan.paid)
        yield wrapped(
            f"The budget covers the teacher alone. Measuring it took {_cost(plan.spent, plan.paid)}, and it "
            f"needs about {cost} for the rest of the source. "
            "So no student was trained, and no file was changed. To get one anyway, give --agreement."
        )
        return
    yield f"\nTeaching and measuring took {_cost(plan.spent, plan.paid)}. For the rest of the source:"
    dollars = ["dollars", "with teaching"] if plan.paid else []
    yield from table(
        ["agreement", "to the teacher", *dollars, "time"],
        (
            [
                "teacher alone" if each.agreement == 1 else f"{each.agreement * 100:g}%{' <-' * each.chosen}",
                percent(each.sent),
                *(
                    []
                    if each.dollars is None
                    else map(format_dollars, (each.dollars, each.dollars + plan.spent))
                ),
                "-" if each.seconds is None else duration(each.seconds),
            ]
            for each in plan.options
        ),
    )
    # On few rows the student can misjudge which question needs the teacher. Switching unasked would let the
    # held-out rows choose the promise that they are to test.
    chosen = next(each for each in plan.options if each.chosen)
    if better := [e for e in plan.options if chosen.agreement < e.agreement < 1 and e.sent < chosen.sent]:
        yield wrapped(f"With --agreement {better[-1].agreement:g}, the lowest promise is higher for less.")


def _cost(amount: float, paid: bool) -> str:
    return format_dollars(amount) if paid else duration(amount)


def _share(measured: dict[str, Any] | None) -> str:
    if not measured:
        return "not measured"
    interval = f"{measured['low']:.0%} to {measured['high']:.0%}"
    return f"{percent(measured['value'])} ({interval}) of {measured['rows']:,}"


def _grades(done: Distilled) -> Lines:
    yield from table(
        ["question", "reviews", "gold", "answers", "right when held out"],
        (
            [one_line(name, 30), *(f"{rows:,}" for rows in grade.taught.values()), _share(grade.accuracy)]
            for name, grade in done.grades.items()
        ),
    )
    if unused := sum(grade.unused_answers for grade in done.grades.values()):
        yield f"Left out {unused:,} answers of the local engine: this much gold teaches better without them."


def _rare(done: Distilled) -> Lines:
    rare = [(name, answer) for name, grade in done.grades.items() for answer in grade.rare]
    if not rare:
        return
    rare.sort(key=lambda each: each[1].recall["value"] if each[1].recall else 0)
    whose = "The cascade's recall of the teacher's" if done.cascade else "The student's recall of them"
    yield ""
    yield wrapped(f"Warning: an overall figure can hide misses on rare answers. {whose}:", color="yellow")
    yield from table(
        ["question", "answer", "taught", "recall when held out"],
        (
            [one_line(name, 20), one_line(answer.label, 28), f"{answer.taught:,}", _share(answer.recall)]
            for name, answer in rare[:_RARE_SHOWN]
        ),
        text_columns=2,
    )
    if rare[_RARE_SHOWN:]:
        yield f"  and {len(rare) - _RARE_SHOWN:,} more, none with a lower measured recall."


def _cascade(cascade: Cascade, *, is_calibrated: bool) -> Lines:
    yield ""
    yield wrapped(
        f"With {cascade.teacher} behind it, each question agrees with that teacher on at least the promised "
        "share of distinct rows, with 95% confidence:"
    )
    yield from table(
        ["question", "promised", "below", "held out", "agreed", "kept local"],
        (
            [
                one_line(name, 24),
                *(f"{each.promised * 100:g}%", f"{each.below:g}", f"{each.rows:,}"),
                *map(percent, (each.agreed, each.kept_local)),
            ]
            for name, each in cascade.guarantees.items()
        ),
    )
    yield f"{percent(cascade.kept_local)} of rows are kept local, and never reach the teacher."
    if cascade.to_review and not is_calibrated:  # The shares are from before any correction.
        alone, behind = map(percent, cascade.to_review)
        yield wrapped(f"Your `act` routes {behind} of rows to review, and {alone} with the teacher alone.")
