"""Fits the constants in hunch_duckdb/engines/flan_t5/scaling.py, and measures the default engine.

    python benchmarks/default_engine.py DATA

The fit sees only training rows. Each task is reported twice, on its other rows: with the constants that
ship, and with constants fitted without that task's source. DATA is described in docs/local-model.md.
"""

import argparse
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import fields, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import log_softmax
from scipy.stats import spearmanr
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from tasks import Task, tasks

from hunch_duckdb.engines.flan_t5 import FlanT5
from hunch_duckdb.engines.flan_t5.evidence import Evidence
from hunch_duckdb.engines.flan_t5.scaling import Scaling
from hunch_duckdb.spec.models import DEFAULT_MODEL

Measured = Sequence[tuple[Task, Evidence]]

FITTED = [
    each.name for each in fields(Scaling) if each.name.startswith(("text", "columns", "few", "many", "score"))
]
NEUTRAL = np.array([float(name.endswith("flan")) for name in FITTED])
"""Flan-T5's own probabilities. A weak prior holds a constant here when no task bears on it."""
NLUPP_WEIGHT = 8
"""Its many questions together count as this many tasks."""


def fit(measured: Measured) -> Scaling:
    """Log loss, with every task and every label within it weighing the same."""
    repeats = Counter(task.name for task, _ in measured)

    def loss(values: NDArray[np.float64]) -> float:
        scaling = replace(Scaling(), **dict(zip(FITTED, values, strict=True)))
        total = 1e-4 * float(((values - NEUTRAL) ** 2).sum())
        for task, evidence in measured:
            logs = log_softmax(scaling.scores(task.prompt, evidence), axis=1)
            weights = evidence.english / np.bincount(task.gold)[task.gold]
            share = NLUPP_WEIGHT / repeats[task.name] if task.name == "nlupp" else 1
            total -= share * (weights * logs[np.arange(len(logs)), task.gold]).sum() / len(set(task.gold))
        return total

    return replace(Scaling(), **dict(zip(FITTED, minimize(loss, NEUTRAL, tol=1e-3).x, strict=True)))


def figures(task: Task, found: NDArray[np.float64]) -> dict[str, float]:
    if task.prompt.type == "noul":
        yes, p_yes = task.gold == 0, found[:, 0]
        return {"AUROC": roc_auc_score(yes, p_yes), "balanced": balanced_accuracy_score(yes, p_yes >= 0.5)}
    if task.prompt.type == "score":
        return {"Spearman": spearmanr(found @ np.arange(found.shape[1]), task.gold).statistic}
    return {"accuracy": (found.argmax(axis=1) == task.gold).mean()}


def report(measured: Measured, scalings: dict[str, Scaling]) -> None:
    by_name, sure, wrong = defaultdict(list), defaultdict(list), defaultdict(list)
    for task, evidence in measured:
        found = scalings[task.source].probabilities(task.prompt, evidence)
        by_name[task.name].append(figures(task, found))
        every = np.hstack([found, 1 - found]) if task.prompt.type == "noul" else found
        sure[task.name].extend(every.max(axis=1) >= 0.9)
        wrong[task.name].extend((every.argmax(axis=1) != task.gold)[every.max(axis=1) >= 0.9])
    for name, results in by_name.items():
        means = "  ".join(f"{key} {np.mean([each[key] for each in results]):.3f}" for key in results[0])
        confident = f"at 0.9: {sum(sure[name]):4}, wrong {sum(wrong[name])}"
        print(f"{name:24}{len(sure[name]):5} rows  {means:29} {confident}")
    rows, sure_rows, mistakes = (
        sum(map(how, each.values())) for how, each in ((len, sure), (sum, sure), (sum, wrong))
    )
    print(
        f"At p >= 0.9: {sure_rows / rows:.1%} of answers, and {mistakes / sure_rows:.1%} of those are wrong."
    )


def fit_and_report(training: Measured, testing: Measured) -> None:
    fitted, sources = fit(training), {task.source for task, _ in testing}
    for name in FITTED:
        print(f"{name}: float = {getattr(fitted, name):.3g}")
    print("\nWith the constants that ship:")
    report(testing, dict.fromkeys(sources, Scaling()))
    print("\nWith each source left out of the fit:")
    report(testing, {out: fit([each for each in training if each[0].source != out]) for out in sources})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--rows", type=int, default=240, help="The sample to report on, for each task.")
    parser.add_argument("--model", default=DEFAULT_MODEL)
    options = parser.parse_args()
    models = FlanT5.open(options.model, Path()).models

    def measure(training: bool, size: int) -> Measured:
        found = tasks(options.data, training, size)
        return [(task, next(models.evidence(task.states, [task.prompt]))) for task in found]

    fit_and_report(measure(True, 130), measure(False, options.rows))


if __name__ == "__main__":
    main()
