"""Fits one correction by maximum likelihood, with priors that keep it simple when gold is scarce."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from hunch_duckdb.pipeline.calibration import log_odds, scaled, softmax
from hunch_duckdb.pipeline.decisions import Codes, Mask
from hunch_duckdb.spec.calibration import FOLDS, Curve, Fit, Scaling
from hunch_duckdb.spec.questions import Question
from hunch_duckdb.store.index import Values

_FLOORS = (1e-2, 1e-4, 1e-9)
"""Some engines round to two decimals, and others mean something by their ninth. The likeliest is used."""
_BENDS_AT = (0.05, 0.2, 0.5, 0.8, 0.95)
"""The quantiles of the stated probability where the curve may bend. The outer ones serve rare classes."""
# The standard deviations of the priors. A slope's is on its logarithm.
_SLOPE, _BEND, _SHIFT, _OFFSET = 1.5, 0.6, 3.0, 1.0

_Loss = Callable[[Values, float], tuple[float, Values]]
"""From the parameters and a floor, the negative log-likelihood and its gradient."""


@dataclass(frozen=True)
class GoldRows:
    odds: Values
    label: Codes
    accepted: Mask
    """Which labels gold accepts in each row. It accepts none if the row was sent to the wrong branch."""
    weight: Values

    def only(self, rows: Mask) -> Self:
        return replace(self, **{name: column[rows] for name, column in vars(self).items()})


def fit_correction(question: Question, gold: GoldRows) -> Fit:
    """A score keeps its label, since less confidence would pull its expected level towards the middle."""
    # Uneven weights are worth fewer rows against the priors.
    gold = replace(gold, weight=gold.weight * gold.weight.sum() / (gold.weight @ gold.weight))
    if question.type == "noul":
        return Fit(curve=_curve(gold.odds[:, 0], gold.accepted[:, 0], gold.weight))
    rows, odds, label, scaling = np.arange(len(gold.label)), gold.odds.copy(), gold.label, None
    if question.type == "choice":
        known = np.asarray(gold.accepted.any(axis=1))
        scaling = _scaling(gold.only(known), question.labels, _FLOORS)
        # The scaling is too sure of the rows that it was fitted to, so the curve must see it on others.
        for fold in range(FOLDS):
            held: Mask = rows % FOLDS == fold
            without = _scaling(gold.only(known & ~held), question.labels, [scaling.floor])
            odds[held] = scaled(odds[held], without, question.labels)
        label = odds.argmax(axis=1).astype(np.int32)
    return Fit(labels=scaling, curve=_curve(odds[rows, label], gold.accepted[rows, label], gold.weight))


def _likeliest(loss: _Loss, spreads: Sequence[float], floors: Sequence[float]) -> tuple[Values, float]:
    """The best parameters under normal priors around 0, and the best floor."""

    def with_priors(parameters: Values, floor: float) -> tuple[float, Values]:
        (value, gradient), pull = loss(parameters, floor), parameters / np.square(spreads)
        return value + float(parameters @ pull) / 2, gradient + pull

    start, bounds = np.zeros(len(spreads)), [(-4 * each, 4 * each) for each in spreads]
    # L-BFGS-B, the default, spends most of its time starting BLAS threads on problems this small.
    search = partial(
        minimize, with_priors, start, method="TNC", jac=True, bounds=bounds, options={"maxfun": 2000}
    )
    tried = {floor: search((floor,)) for floor in floors}
    floor = min(tried, key=lambda each: tried[each].fun)
    return tried[floor].x, floor


def _scaling(gold: GoldRows, labels: Sequence[str], floors: Sequence[float]) -> Scaling:
    logs = {floor: np.log(gold.odds + floor) for floor in floors}

    def loss(parameters: Values, floor: float) -> tuple[float, Values]:
        slope = np.exp(parameters[0])
        fitted = softmax(slope * logs[floor] + parameters[1:]) + 1e-300
        chance = (fitted * gold.accepted).sum(axis=1)
        excess = gold.weight[:, None] * (fitted - fitted * gold.accepted / chance[:, None])
        return -gold.weight @ np.log(chance), np.r_[slope * (excess * logs[floor]).sum(), excess.sum(axis=0)]

    (log_slope, *offsets), floor = _likeliest(loss, [_SLOPE, *[_OFFSET] * len(labels)], floors)
    rounded = {label: round(offset, 3) for label, offset in zip(labels, offsets, strict=True)}
    return Scaling(slope=round(np.exp(log_slope), 4), floor=floor, offsets=rounded)


def _curve(p: Values, observed: Mask, weight: Values) -> Curve:
    """Logistic regression on the log-odds (Platt scaling), with a slope of its own between each two bends."""
    # An engine that rounds gives many a 0 or 1, where a bend would be wasted.
    inner = (p > 0) & (p < 1)
    bends = (
        np.quantile(p[inner], _BENDS_AT, weights=weight[inner], method="inverted_cdf") if inner.any() else ()
    )
    stated = np.unique([0, *map(_rounded, bends), 1])

    def logits(parameters: Values, floor: float, of: Values) -> tuple[Values, Values]:
        """The corrected log-odds, and each stretch's part of them. All parameters at 0 change nothing."""
        edges = log_odds(stated, floor)
        within = np.clip(log_odds(of, floor)[:, None], edges[:-1], edges[1:]) - np.clip(
            0, edges[:-1], edges[1:]
        )
        parts = within * np.exp(parameters[1] + parameters[2:])
        return parameters[0] + parts.sum(axis=1), parts

    def loss(parameters: Values, floor: float) -> tuple[float, Values]:
        fitted, parts = logits(parameters, floor, p)
        excess = weight * (expit(fitted) - observed)
        value = float(weight @ np.logaddexp(0, np.where(observed, -fitted, fitted)))
        return value, np.r_[excess.sum(), (excess @ parts).sum(), excess @ parts]

    parameters, floor = _likeliest(loss, [_SHIFT, _SLOPE, *[_BEND] * (len(stated) - 1)], _FLOORS)
    corrected = map(_rounded, expit(logits(parameters, floor, stated)[0]))
    return Curve(stated=tuple(stated), corrected=tuple(corrected), floor=floor)


def _rounded(p: float) -> float:
    """To four digits of its distance from 0 or 1."""
    near = float(f"{min(p, 1 - p):.4g}")
    return near if p < 0.5 else round(1 - near, 15)
