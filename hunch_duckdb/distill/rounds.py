"""Teaching in rounds, on the rows that the student is least sure of, while another round pays for itself.

Every choice follows from the stored answers alone, so an interrupted run picks up where it stopped, and a
finished one asks nothing more. The held-out rows are asked, but nothing here reads their labels.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from hunch_duckdb.distill.forecast import Forecast
from hunch_duckdb.distill.guarantee import disagreements_allowed
from hunch_duckdb.distill.holdout import MOST_ROWS, training_rows
from hunch_duckdb.distill.sampling import Samples
from hunch_duckdb.distill.teacher import Teacher
from hunch_duckdb.distill.thresholds import ERRORS, Thresholds, owners_of, step_for
from hunch_duckdb.distill.training import Predictions, Trained, Trainer
from hunch_duckdb.distill.training_set import NO_ROWS, Positions
from hunch_duckdb.engines.student.folder import Kind

_GROWTH, _LATER_GROWTH, _LATER_FROM = 0.25, 0.5, 4000
"""A round as a share of the rows so far. It is larger once training takes seconds."""
_SHORTLIST = 2
"""A round is drawn from this many times its size, so that it is not all near-copies of one hard row."""
_RETURN = 0.3
"""What a new row saves, as a share of what an earlier one did. Chosen on BANKING77's training rows."""
_LEAST_GAIN = 0.005
"""A round that saves less than this share of the whole job is not worth the wait."""
_NEARLY_FREE = 0.05
_MOST_OF_WHAT_IS_LEFT = 0.5
_FEWEST_ERRORS = 0.25
"""Once the held-out rows are expected to hold so few, more money could not raise the promise."""


class Round(NamedTuple):
    taught: int
    paid: bool
    spent: float
    rest: float
    """What the rest of the source would then cost."""
    agreement: float
    """The one that is wanted, or else the one that the student itself expects."""


@dataclass(frozen=True)
class Rounds:
    trainer: Trainer
    teacher: Teacher
    samples: Samples
    kind: Kind
    agreement: float | None

    def teach(self, on_round: Callable[[Round], None]) -> tuple[Trained, Forecast]:
        samples, teacher, training_set = self.samples, self.teacher, self.trainer.training_set
        teacher.ask(samples.asked_first)
        earlier: tuple[int, Forecast] | None = None
        while True:
            # Rows with only some answers, as after a question has changed, teach too but do not count.
            missing = teacher.missing()
            whole = np.flatnonzero(samples.teachable & ~missing.any(axis=0))
            partly = np.flatnonzero(samples.teachable & missing.any(axis=0) & ~missing.all(axis=0))
            rows = training_rows(training_set, np.concatenate([whole, partly]), self.kind)
            taught = self._count_whole(rows)
            trained, predicted, forecast = self._train(rows)
            step = self.step(forecast)
            series = forecast.cheapest(step)
            rest = forecast.price(series)[step] * teacher.rate
            on_round(Round(taught, teacher.paid, teacher.spent, rest, self.agreement or 1 - ERRORS[step]))
            room = MOST_ROWS[self.kind] - taught if taught == len(whole) else 0
            grown = int(taught * (_GROWTH if len(rows) < _LATER_FROM else _LATER_GROWTH))
            size = max(samples.round_size, grown)
            size = min(size, room) if room >= size / 2 else 0
            chosen = self._choose(size, predicted, forecast, series.at(step))
            if not len(chosen) or not self._pays(rows, chosen, forecast, earlier):
                return trained, forecast
            teacher.ask(samples.scored[chosen])
            earlier = taught, forecast

    def step(self, forecast: Forecast) -> int:
        """Where the cascade is expected to end: at the agreement that is wanted, or else at the budget."""
        held = len(self.samples.held)
        if self.agreement:
            return step_for(disagreements_allowed(held, self.agreement) / held)
        affordable = forecast.last_within(self.teacher.price_of(self.teacher.left))
        return min(affordable, step_for(_FEWEST_ERRORS / held))

    def _count_whole(self, rows: Positions) -> int:
        return int((~self.teacher.missing(rows).any(axis=0)).sum())

    def _train(self, rows: Positions) -> tuple[Trained, Predictions, Forecast]:
        trainer, samples = self.trainer, self.samples
        trained = trainer.train(self.kind, rows, samples.validation)
        predicted = trainer.predict(trainer.student(trained, exact=False), samples.scored)
        owners, missing = owners_of(trainer.judgment), self.teacher.missing(samples.scored)
        forecast = Forecast(predicted.p, owners, samples.prices, missing, samples.weights, samples.random)
        return trained, predicted, forecast

    def _choose(self, size: int, predicted: Predictions, forecast: Forecast, chosen: Thresholds) -> Positions:
        """Places among the scored states. Those whose two best labels are closest teach most."""
        scored, teacher = self.samples.scored, self.teacher
        is_open = self.samples.teachable[scored] & forecast.missing.any(axis=0) & ~teacher.failed[scored]
        # A question that is sure enough of a row has less to gain from it than one that would send it.
        margins = (predicted.margin + (predicted.p >= chosen.below[chosen.owners])).min(axis=0)
        places = np.flatnonzero(is_open)
        places = places[np.argsort(margins[places], kind="stable")][: _SHORTLIST * size]
        places = np.random.default_rng(0).permutation(places)[:size]
        costs = forecast.prices.take(places).by_state(forecast.missing[:, places]) * teacher.rate
        places = places[costs.cumsum() <= teacher.left * _MOST_OF_WHAT_IS_LEFT]
        return places if len(places) >= self.samples.round_size / 2 else NO_ROWS

    def _pays(
        self, rows: Positions, chosen: Positions, forecast: Forecast, earlier: tuple[int, Forecast] | None
    ) -> bool:
        """What more rows would save is judged from a student that had fewer, such as the last round's."""
        series = forecast.cheapest(step := self.step(forecast))
        prices, missing = forecast.prices.take(chosen), forecast.missing[:, chosen]
        sent_anyway = prices.by_state(missing & (series.sent_from(forecast.p[:, chosen]) <= step)).sum()
        extra, rest = prices.by_state(missing).sum() - sent_anyway, forecast.price(series)[step]
        # Rows that would be sent anyway teach for nothing. While training is quick, that is reason enough.
        if extra <= _NEARLY_FREE * sent_anyway and len(rows) < _LATER_FROM:
            return True
        needed = extra + _LEAST_GAIN * (self.teacher.price_of(self.teacher.spent) + rest)
        # With only a budget, a better student gains agreement even where it has nothing left to save.
        if self.agreement and rest - sent_anyway <= needed:
            return False

        def saves_enough(taught: int, other: Forecast) -> bool:
            other = replace(other, missing=forecast.missing)
            saved = other.price(other.cheapest(step))[step] - rest
            return bool(_RETURN * saved * len(chosen) > needed * (self._count_whole(rows) - taught))

        if earlier and saves_enough(*earlier):
            return True
        # A second attempt has no last round, so stopping rests on a student that lacks a quarter of the rows.
        fewer = rows[self.trainer.training_set.keys.high[rows] % 4 > 0]
        return saves_enough(self._count_whole(fewer), self._train(fewer)[2])
