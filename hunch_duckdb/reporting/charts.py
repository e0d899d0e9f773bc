"""The report's charts, as SVG images. They hold numbers and fixed words, never a user's text."""

import base64
import io
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from numpy.typing import NDArray

from hunch_duckdb.measure.results import QuestionResult

_BLUE, _ORANGE, _GREY = "#2563a8", "#c4561d", "#98a2ad"
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "hunch",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": _GREY,
    "axes.grid": True,
    "grid.color": "#e9edf1",
    "xtick.color": "#56616d",
    "ytick.color": "#56616d",
    "lines.markersize": 4,
    "legend.frameon": False,
}


@dataclass(frozen=True)
class Chart:
    title: str
    caption: str
    url: str


def charts_of(question: QuestionResult) -> Iterator[Chart]:
    if question.reliability:
        caption = "On the diagonal, a stated probability can be taken at its word."
        yield Chart("Reliability", caption, _image(_reliability, question))
    if question.roc:
        caption = "The nearer the top left, the better yes rows are ranked above no rows."
        yield Chart("ROC curve", caption, _image(_roc, question))
    if question.dial:
        caption = "What each act would automate, and how much of that would be wrong."
        yield Chart("The dial", caption, _image(_dial, question))


def _image(draw: Callable[[Axes, QuestionResult], None], question: QuestionResult) -> str:
    image = io.BytesIO()
    with matplotlib.rc_context(_STYLE):
        figure = Figure(figsize=(3.4, 2.7))
        axes = figure.add_axes((0.19, 0.17, 0.75, 0.8), ylim=(-0.02, 1.02))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        draw(axes, question)
        figure.savefig(image, format="svg", metadata={"Date": None, "Creator": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(image.getvalue()).decode()}"


def _columns(points: Iterable[tuple[float | None, ...]]) -> NDArray[np.float64]:
    """None becomes NaN, which leaves a gap in the line."""
    return np.array(list(points), dtype=float).T


def _with_diagonal(axes: Axes, across: str, up: str) -> None:
    axes.plot([0, 1], [0, 1], color=_GREY, linestyle="--", linewidth=1)
    axes.set(xlabel=across, ylabel=up, xlim=(-0.02, 1.02))
    axes.xaxis.set_major_formatter(PercentFormatter(1))


def _reliability(axes: Axes, question: QuestionResult) -> None:
    across, up = ("P(yes)", "yes") if question.type == "noul" else ("p", "right")
    _with_diagonal(axes, f"stated {across}", f"share that is {up}")
    bins = ((b.stated, b.observed, b.low, b.high) for b in question.reliability)
    stated, observed, low, high = _columns(bins)
    axes.vlines(stated, low, high, color=_BLUE, alpha=0.3, linewidth=3)
    axes.plot(stated, observed, "o-", color=_BLUE, label="calibrated")
    if question.uncalibrated and question.uncalibrated.reliability:
        before = _columns((b.stated, b.observed) for b in question.uncalibrated.reliability)
        axes.plot(*before, "s-", color=_ORANGE, label="before", zorder=1)
        axes.legend(loc="best")


def _roc(axes: Axes, question: QuestionResult) -> None:
    _with_diagonal(axes, "no rows flagged", "yes rows caught")
    axes.plot(*_columns((p.false_positive_rate, p.true_positive_rate) for p in question.roc), color=_BLUE)


def _dial(axes: Axes, question: QuestionResult) -> None:
    steps = (each for each in question.dial if each.side == "all")
    points = ((s.threshold, s.automated, s.error_rate, s.low, s.high) for s in steps)
    acts, automated, wrong, low, high = _columns(points)
    axes.plot(acts, automated, "o-", color=_BLUE, label="automated")
    axes.fill_between(acts, low, high, color=_ORANGE, alpha=0.15, linewidth=0)
    axes.plot(acts, wrong, "s-", color=_ORANGE, label="wrong")
    axes.set(xlabel="act", ylabel="share")
    axes.legend(loc="best")
