"""Applies a spec's calibration to its decisions. The store keeps the engine's own answers."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from hunch_duckdb.pipeline.decisions import DECIMALS, Codes, Decisions, Mask, p_and_route
from hunch_duckdb.pipeline.state import States
from hunch_duckdb.spec.calibration import FOLDS, Calibration, Correction, Curve, Fit, Scaling
from hunch_duckdb.spec.questions import Question
from hunch_duckdb.store.index import Values

RowNumbers = NDArray[np.uint32]


def row_numbers(states: States, reached: Mask) -> RowNumbers:
    """How a calibration knows each row of a batch: by the first 32 bits of its state's key."""
    numbers = np.zeros(len(reached), np.uint32)
    numbers[reached] = states.keys.high >> 32
    return numbers


def softmax(logits: Values) -> Values:
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return np.asarray(odds / odds.sum(axis=1, keepdims=True))


def scaled(odds: Values, scaling: Scaling, labels: Sequence[str]) -> Values:
    offsets = [scaling.offsets.get(label, 0) for label in labels]
    return softmax(scaling.slope * np.log(np.maximum(odds, 0) + scaling.floor) + offsets)


def log_odds(p: Values | Sequence[float], floor: float) -> Values:
    p = np.clip(p, 0, 1)
    return np.log((p + floor) / (1 - p + floor))


def along(curve: Curve, p: Values) -> Values:
    stated, corrected = log_odds(curve.stated, curve.floor), log_odds(curve.corrected, 1e-15)
    return 1 / (1 + np.exp(-np.interp(log_odds(p, curve.floor), stated, corrected)))


def apply_fit(fit: Fit, question: Question, odds: Values, label: Codes) -> tuple[Values, Codes]:
    """The corrected probability of every label, and the label."""
    if question.type == "noul":
        p_yes = along(fit.curve, odds[:, 0]).round(DECIMALS)
        return np.column_stack([p_yes, 1 - p_yes]), (p_yes < 0.5).astype(np.int32)
    if fit.labels:
        odds = scaled(odds, fit.labels, question.labels)
        label = odds.argmax(axis=1).astype(np.int32)
    rows = np.arange(len(odds))
    p, others = along(fit.curve, odds[rows, label]), odds + 1e-15
    others[rows, label] = 0
    odds = others * ((1 - p) / others.sum(axis=1))[:, None]
    odds[rows, label] = p
    return odds, label


def odds_of(decisions: Decisions) -> Values:
    if decisions.question.type == "noul":
        return np.column_stack([decisions.value, 1 - decisions.value])
    assert decisions.distribution is not None
    return decisions.distribution


def corrected(
    raw: Mapping[str, Decisions], calibration: Calibration, numbers: RowNumbers, path_p: Values | None
) -> dict[str, Decisions]:
    """A row that was fitted to gets the fit that left it out, so that no measurement is flattered."""
    fitted = np.sort(np.frombuffer(calibration.fitted_bytes, ">u4").astype(np.uint32))
    is_fitted = fitted.take(fitted.searchsorted(numbers), mode="clip") == numbers if fitted.size else False
    folds = np.where(is_fitted, numbers % FOLDS, FOLDS).astype(np.int32)
    return {name: _corrected(each, calibration.of(name), folds, path_p) for name, each in raw.items()}


def _corrected(
    raw: Decisions, corrections: Sequence[Correction], folds: Codes, path_p: Values | None
) -> Decisions:
    if not corrections:
        return raw
    question = raw.question
    odds, label = odds_of(raw).copy(), raw.label.copy()
    for correction in corrections:
        answered = raw.answered_by(correction.model)
        for fold, fit in enumerate((*correction.folds, correction.fit)):
            if (rows := np.flatnonzero(answered & (folds == fold))).size:
                odds[rows], label[rows] = apply_fit(fit, question, odds[rows], label[rows])
    odds = odds.round(DECIMALS)
    p, route = p_and_route(question, label, odds[np.arange(len(odds)), label], path_p)
    value = odds[:, 0] if question.type == "noul" else raw.value
    distribution = None if raw.distribution is None else odds
    return replace(raw, label=label, p=p, value=value, route=route, distribution=distribution, raw=raw)
