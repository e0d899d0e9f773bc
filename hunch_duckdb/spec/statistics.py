"""The table of statistics. A new one is a row here, a macro, and a generic test for each of its checks."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Statistic:
    macro: str
    """Also its key in the results file."""
    checks: tuple[str, ...]
    """Its keys under a spec's `tests`: `min_` or `max_`, then the macro's name."""
    title: str
    types: tuple[str, ...] = ("noul", "choice", "score", "multi")
    """The types of question that it measures, or "metric"."""
    needs_act: bool = False
    needs_gold: bool = True
    is_share: bool = False
    """Whether its value comes with an interval."""
    check_order: int = 100
    """Checks are run and listed from the lowest. Ties keep the table's order."""


STATISTICS: tuple[Statistic, ...] = (
    Statistic("accuracy", ("min_accuracy",), "accuracy", is_share=True, check_order=1),
    Statistic("act_accuracy", ("min_act_accuracy",), "accuracy when acting", needs_act=True, is_share=True),
    Statistic("recall", ("min_recall",), "recall with review", ("noul",), needs_act=True, is_share=True),
    Statistic("rate", ("min_rate", "max_rate"), "rate", ("metric",), needs_gold=False, is_share=True),
    Statistic("missed", ("max_missed",), "missed", ("metric",), is_share=True),
    Statistic("false_alarms", ("max_false_alarms",), "false alarms", ("metric",), is_share=True),
    Statistic("auroc", ("min_auroc",), "AUROC", ("noul",), check_order=2),
    Statistic("calibration_error", ("max_calibration_error",), "calibration error", check_order=3),
    Statistic("brier", ("max_brier",), "Brier"),
)
"""In the order in which they are shown."""

CHECKS = {check: each for each in sorted(STATISTICS, key=lambda s: s.check_order) for check in each.checks}
