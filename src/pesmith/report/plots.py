"""The look of every plot, and its passage into a page.

Margins are fixed, minor ticks are off and no label uses mathtext: each of those would cost more than the drawing.
"""

import base64
import io
from dataclasses import dataclass
from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator

from pesmith.arrays import Array

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")  # Okabe and Ito's
GUIDE = "#6b7480"
SHADE = "#e6e8eb"

_INK = "#1f2730"
_WIDTH, _LEFT, _RIGHT, _BOTTOM, _TOP = 3.7, 0.72, 0.16, 0.48, 0.18  # inches; the top holds a multiplier such as 1e-5
_POINTS = 3000
_DECADES = 8
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


@dataclass(frozen=True)
class Plot:
    """A picture as a data address, with the words above and below it."""

    title: str
    source: str
    caption: str


def panels(xlabel: str, *ylabels: str) -> list[Axes]:
    """A new figure: the main panel, then a lower one on the same x axis for each further label."""
    heights = [2.2] + [1.1] * (len(ylabels) - 1)
    height = sum(heights) + _BOTTOM + _TOP
    margins = {"left": _LEFT / _WIDTH, "right": 1 - _RIGHT / _WIDTH, "bottom": _BOTTOM / height}
    grid = Figure((_WIDTH, height)).subplots(
        len(ylabels),
        sharex=True,
        squeeze=False,
        height_ratios=heights,
        gridspec_kw={**margins, "top": 1 - _TOP / height, "hspace": 0.12},
    )
    column: list[Axes] = list(grid[:, 0])
    for axes, ylabel in zip(column, ylabels, strict=True):
        axes.spines[["top", "right"]].set_visible(False)
        axes.spines[:].set_color(GUIDE)
        axes.tick_params(labelsize=8.5, length=3, color=GUIDE, labelcolor=_INK)
        axes.ticklabel_format(useOffset=False, scilimits=(-4, 6))
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
            axis.get_offset_text().set_fontsize(7)
        # Given places spare matplotlib from measuring every tick label.
        axes.set_title("", y=1)
        axes.set_ylabel(ylabel, fontsize=9, color=_INK)
        axes.yaxis.set_label_coords(-0.195, 0.5)
    column[-1].set_xlabel(xlabel, fontsize=9, color=_INK)
    return column


def embed(axes: Axes, title: str, caption: str = "") -> Plot:
    """The finished figure that `axes` belongs to."""
    stream = io.BytesIO()
    assert isinstance(axes.figure, Figure)
    axes.figure.savefig(stream, format="svg", dpi=200, transparent=True, metadata={"Date": None})
    return Plot(title, f"data:image/svg+xml;base64,{base64.b64encode(stream.getvalue()).decode()}", caption)


def log_axis(axes: Axes, which: Literal["x", "y"], values: Array) -> float:
    """Make an axis logarithmic and fit it to `values`. Returns the floor to which zeros should be raised."""
    positive = values[np.isfinite(values) & (values > 0)]
    high = float(positive.max()) if len(positive) else 1.0
    low = max(float(positive.min(initial=high)), high / 10**_DECADES)
    span = float(np.log10(high / low))
    pad = 10 ** max(0.05 * span, (0.75 - span) / 2)  # wide enough to hold two ticks
    limits = low / pad, high * pad
    powers = np.arange(np.floor(np.log10(limits[0])), np.log10(limits[1]))
    ticks = np.outer(10**powers, [1, 2, 5] if span < 1.8 else [1]).ravel()
    ticks = ticks[(ticks >= limits[0]) & (ticks <= limits[1])]
    ticks = ticks[:: 1 + len(ticks) // 7]
    axes.set(**{f"{which}scale": "log", f"{which}lim": limits})
    axis = axes.xaxis if which == "x" else axes.yaxis
    axis.set_ticks(ticks, [_log_label(float(tick)) for tick in ticks])
    axis.set_minor_locator(NullLocator())
    return low


def _log_label(value: float) -> str:
    digit, power = f"{value:.0e}".split("e")
    if -3 <= int(power) <= 4:
        return f"{value:g}"
    return f"{digit}·" * (digit != "1") + "10" + str(int(power)).translate(_SUPERSCRIPTS)


def dots(axes: Axes, x: Array, y: Array, errors: Array) -> None:
    """A scatter plot. Of very many points it shows an even sample, and those with the largest `errors`."""
    worst = np.argsort(-np.abs(errors))[: _POINTS // 100]
    shown = np.union1d(np.arange(0, len(x), 1 + len(x) // _POINTS), worst)
    many = len(shown) > 300
    size, alpha = (2.6, 0.45) if many else (4.2, 0.75)
    axes.plot(x[shown], y[shown], "o", ms=size, mew=0, alpha=alpha, color=COLOURS[0], rasterized=many)


def legend(axes: Axes, place: Literal["upper left", "upper right", "lower left", "lower right"]) -> None:
    axes.legend(loc=place, fontsize=8, frameon=False, handlelength=1.5, labelcolor=_INK)
