"""A cascade within a budget: teach a student, then weigh agreement against what the rest would cost."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from hunch_duckdb.display import percent
from hunch_duckdb.distill.cascade import Cascade, HeldOut
from hunch_duckdb.distill.choosing import kind_for_size
from hunch_duckdb.distill.forecast import Forecast
from hunch_duckdb.distill.guarantee import rows_needed
from hunch_duckdb.distill.rounds import Round, Rounds
from hunch_duckdb.distill.sampling import divide
from hunch_duckdb.distill.teacher import Teacher
from hunch_duckdb.distill.thresholds import Thresholds
from hunch_duckdb.distill.training import Trained, Trainer
from hunch_duckdb.distill.training_set import Positions, Trust
from hunch_duckdb.engines.student.folder import Kind
from hunch_duckdb.errors import BudgetError, HunchError
from hunch_duckdb.pipeline.pipeline import Pipeline
from hunch_duckdb.pipeline.run import Run
from hunch_duckdb.remote.budget import format_dollars

LEAST_AGREEMENT = 0.5
_COMPARED = (0.8, 0.9, 0.95, 0.98, 0.99)
_PRICED_STATES = 20_000
_HEADROOM = 1.05


@dataclass(frozen=True)
class Spending:
    run: Run
    """Its first cap is the budget."""
    minutes: float
    """A free teacher's budget."""
    on_round: Callable[[Round], None]


@dataclass(frozen=True)
class Option:
    """One way to answer the source. The figures are for what is still to be asked."""

    agreement: float
    sent: float
    """The share of new rows that reach the teacher."""
    dollars: float | None
    seconds: float | None
    chosen: bool = False


@dataclass(frozen=True)
class Plan:
    paid: bool
    spent: float
    """Dollars, or a free teacher's seconds, over every attempt at this job."""
    options: Sequence[Option]
    """By agreement. The last is the teacher alone."""
    shortfall: str | None = None
    """Why the budget is not enough, and what would be."""


class Taught(NamedTuple):
    trained: Trained
    held: Positions
    held_out: HeldOut
    cascade: Cascade
    speed: float
    run: Run
    """What it spends counts towards the budget, in later attempts too."""


def plan_on_budget(
    pipeline: Pipeline,
    trainer: Trainer,
    spending: Spending,
    kind: Kind | None,
    agreement: float | None,
    *,
    renewing: bool,
) -> tuple[Plan, Taught | None]:
    """There is no student if the budget falls short, or if it covers the teacher alone.

    `renewing` always makes one, because the spec uses a student that may be out of date.
    """
    judgment, training_set = trainer.judgment, trainer.training_set
    if training_set.blocked:
        raise HunchError(
            f"{training_set.blocked:,} rows wait for an answer from {judgment.upstream[0].name}, so their "
            f"cost is unknown; nothing asked. First run `hunch run` with --node {judgment.upstream[0].name}."
        )
    has_gold = training_set.trust() > Trust.ANSWER
    for targets in training_set.by_question.values():
        targets.follow_teacher()
    teacher = Teacher(pipeline, judgment, training_set, spending.run, spending.minutes)
    needs_student = bool(agreement) or renewing
    if not teacher.paid or (not needs_student and _price_alone(teacher) * teacher.rate <= teacher.left):
        teacher.try_out()
    if not needs_student and (price := _price_alone(teacher)) * teacher.rate * _HEADROOM <= teacher.left:
        return Plan(teacher.paid, teacher.spent, [replace(_option(teacher, 1, 1, price), chosen=True)]), None

    kind = kind or kind_for_size(training_set, _teacher_speed(teacher))
    samples = divide(training_set, has_gold, teacher, kind, agreement)
    if (first := teacher.price_to_ask(samples.asked_first).sum() * teacher.rate) > teacher.left:
        raise BudgetError(
            f"The budget does not cover the first {len(samples.asked_first):,} rows, which teach a student "
            f"and measure it. No student was written. Give at least {_flag(teacher, 2 * first)}."
        )
    rounds = Rounds(trainer, teacher, samples, kind, agreement)
    trained, forecast = rounds.teach(spending.on_round)

    # Only now are the held-out labels read, with the student and the series of thresholds fixed.
    series = forecast.cheapest(step := rounds.step(forecast))
    held_out, speed = HeldOut(trainer, trained, samples.held), trainer.rows_a_second(trained)
    chosen = held_out.thresholds_for(series, agreement) if agreement else series.at(step)
    cascade = held_out.cascade(chosen, agreement)

    def option(thresholds: Thresholds, promised: float) -> Option:
        sent = (thresholds.sent_from(forecast.p[:, : forecast.sample]) == 0).any(axis=0).mean()
        price = forecast.price(thresholds)[0]
        return _option(teacher, promised, float(sent), price, training_set.source_rows / speed)

    promised = _least_promise(cascade)
    others = [each for each in _COMPARED if each != promised and rows_needed(each) <= len(samples.held)]
    options = [option(held_out.thresholds_for(series, each), each) for each in others]
    # Past the point where the student alone is enough, a lower agreement saves nothing.
    options = [each for each in options if each.sent] + [replace(option(chosen, promised), chosen=True)]
    options += [_option(teacher, 1, 1, _price_alone(teacher))]
    shortfall = _shortfall(teacher, forecast, held_out, chosen, agreement)
    plan = Plan(teacher.paid, teacher.spent, sorted(options, key=lambda each: each.agreement), shortfall)
    return plan, None if shortfall else Taught(trained, samples.held, held_out, cascade, speed, teacher.run)


def _least_promise(cascade: Cascade) -> float:
    return min(each.promised for each in cascade.guarantees.values())


def _price_alone(teacher: Teacher) -> float:
    """Of every answer that is not stored."""
    rows = np.flatnonzero(teacher.missing().any(axis=0))
    return float(teacher.price_to_ask(rows[:_PRICED_STATES]).mean() * len(rows)) if len(rows) else 0.0


def _teacher_speed(teacher: Teacher) -> float:
    """Rows a second. A paid teacher counts as slow, since any student is cheaper."""
    rows = np.arange(min(len(teacher.failed), 1000))
    seconds = teacher.prices(rows).by_state(np.ones_like(teacher.missing(rows))).sum() * teacher.rate
    return float(len(rows) / seconds) if seconds and not teacher.paid else 0


def _option(teacher: Teacher, agreement: float, sent: float, price: float, seconds: float = 0) -> Option:
    dollars = price * teacher.rate if teacher.paid else None
    is_known = teacher.pace is not None or not price
    return Option(agreement, sent, dollars, seconds + price * (teacher.pace or 0) if is_known else None)


def _shortfall(
    teacher: Teacher, forecast: Forecast, held_out: HeldOut, chosen: Thresholds, agreement: float | None
) -> str | None:
    needed = forecast.most(chosen)[0] * teacher.rate
    if agreement and needed > teacher.left:
        step = forecast.last_within(teacher.price_of(teacher.left))
        reached = _least_promise(held_out.cascade(forecast.cheapest(step).at(step), None))
        return (
            f"{agreement * 100:g}% agreement takes {_flag(teacher, needed)}. This budget reaches about "
            f"{percent(reached)}, which you get by leaving out --agreement."
        )
    if (reached := _least_promise(held_out.cascade(chosen, agreement))) < LEAST_AGREEMENT:
        flag = "--budget" if teacher.paid else "--minutes"
        return f"This budget reaches only {percent(reached)} agreement. Raise {flag}."
    return None


def _flag(teacher: Teacher, more: float) -> str:
    """The option that would allow this much more, rounded up."""
    total = (teacher.spent + more) * _HEADROOM
    if not teacher.paid:
        return f"--minutes {math.ceil(total / 60)}"
    unit = 10 ** (math.floor(math.log10(total)) - 2)
    return f"--budget {format_dollars(math.ceil(total / unit) * unit).lstrip('$').replace(',', '')}"
