"""Weights for questions that learn from the same rows, with slopes that make their scores log odds.

A support vector machine reads the n-grams, and a ridge regression reads each dense matrix that a kind adds.
How much each counts, and how sure the sum is, comes from cross-validation inside the training rows. The
constants were chosen on splits of BANKING77's training rows.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import log_softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Ridge
from sklearn.svm import LinearSVC

from hunch_duckdb.engines.student.linear import soft_log

Numbers = NDArray[np.float64]
Positions = NDArray[np.intp]

_COST = 0.7
_RIDGE = 0.1
_FOLDS = 5
_ENOUGH_TO_CALIBRATE = 3000
_USUAL_SLOPE = 5.0


class Linear(NamedTuple):
    """With a column for each label."""

    weights: Numbers
    bias: Numbers
    slope: Numbers
    """Multiplies the score, which for a regression goes through `soft_log` first."""


@dataclass(frozen=True)
class Task:
    """One question. `labels` and `confidence` have an entry for each row of the matrices."""

    labels: Positions
    confidence: Numbers
    hints: Positions
    """A row that stands for each label. They are always trained on, and never used to calibrate."""


class Fitted(NamedTuple):
    """One question."""

    models: list[Linear]
    """One for each matrix. Their scores are added."""
    loss: float
    """The mean log loss under cross-validation."""


def fit(
    matrices: Sequence[Any], rows: Positions, validation: Positions, trust: Numbers, tasks: Sequence[Task]
) -> list[Fitted]:
    """`trust` weighs each row. Any `validation` rows calibrate the slopes, in place of cross-validation."""

    def models(chosen: Positions) -> list[list[Linear]]:
        machines = [_separate(matrices[0], chosen, trust, task) for task in tasks]
        regressions = [_regress(matrix, chosen, trust, tasks) for matrix in matrices[1:]]
        return [list(each) for each in zip(machines, *regressions, strict=True)]

    final = models(rows)
    unseen: list[Positions] = []
    scores: list[list[Numbers]] = [[] for _ in tasks]

    def score(trained: list[list[Linear]], chosen: Positions) -> None:
        unseen.append(chosen)
        parts = [matrix[chosen] for matrix in matrices]
        for found, each in zip(scores, trained, strict=True):
            margins, *shares = (part @ m.weights + m.bias for part, m in zip(parts, each, strict=True))
            found.append(np.stack([margins, *map(soft_log, shares)]))

    if len(validation):
        score(final, validation)
    else:
        folds = np.arange(len(rows)) % _FOLDS
        while len(unseen) < _FOLDS and sum(map(len, unseen)) < _ENOUGH_TO_CALIBRATE:
            inside = folds == len(unseen)
            score(models(rows[~inside]), rows[inside])
    return [
        _calibrated(each, np.concatenate(found, axis=1), task.labels[np.concatenate(unseen)])
        for task, each, found in zip(tasks, final, scores, strict=True)
    ]


def _separate(matrix: Any, rows: Positions, trust: Numbers, task: Task) -> Linear:
    two, rows = len(task.hints) == 2, np.append(rows, task.hints)
    machine = LinearSVC(
        C=_COST, dual=True, tol=0.1, multi_class="ovr" if two else "crammer_singer", random_state=0
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        machine.fit(matrix[rows], task.labels[rows], (trust * task.confidence)[rows])
    sides = np.array([-0.5, 0.5]) if two else 1
    return Linear(machine.coef_.T * sides, machine.intercept_ * sides, np.ones(len(task.hints)))


def _regress(matrix: Any, rows: Positions, trust: Numbers, tasks: Sequence[Task]) -> list[Linear]:
    """One solve serves every task. Another question's hint says nothing, so it gets the average answer."""
    every = np.concatenate([rows, *(task.hints for task in tasks)])
    targets = []
    for task in tasks:
        target = np.eye(len(task.hints), dtype=np.float32)[task.labels[every]]
        target[len(rows) :][~np.isin(every[len(rows) :], task.hints)] = target[: len(rows)].mean(axis=0)
        targets.append(target)
    ridge = Ridge(_RIDGE, solver="cholesky", copy_X=False).fit(
        matrix[every], np.hstack(targets), trust[every]
    )
    bounds = np.cumsum([len(task.hints) for task in tasks[:-1]], dtype=np.intp)
    joint = Linear(ridge.coef_.T, ridge.intercept_, np.ones(len(ridge.intercept_)))
    return list(map(Linear, *(np.split(each, bounds, axis=-1) for each in joint)))


def _calibrated(models: Sequence[Linear], scores: Numbers, labels: Positions) -> Fitted:
    """A slope for each model, and with two labels an offset. Weak priors keep them sane on few rows."""
    side = np.array([1.0, 0.0]) if scores.shape[2] == 2 else np.zeros(scores.shape[2])

    def loss(point: Numbers) -> float:
        logs = log_softmax(
            np.einsum("m,mrl->rl", _USUAL_SLOPE * np.exp(point[1:]), scores) + side * point[0], 1
        )
        return float(-logs[np.arange(len(labels)), labels].sum())

    def with_priors(point: Numbers) -> float:
        return loss(point) + float(point[0] ** 2 / 8 + (point[1:] ** 2).sum())

    bounds = [(-10, 10), *[(-7, 2)] * len(models)]
    best = minimize(with_priors, np.zeros(len(bounds)), method="L-BFGS-B", bounds=bounds).x
    slopes = _USUAL_SLOPE * np.exp(best[1:])
    machine, *others = (
        model._replace(slope=model.slope * k) for model, k in zip(models, slopes, strict=True)
    )
    machine = machine._replace(bias=machine.bias + side * best[0] / slopes[0])
    return Fitted([machine, *others], loss(best) / len(labels))
