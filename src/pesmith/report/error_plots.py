"""Plots of held-out errors. Values arrive in the unit that they are shown in, and are finite."""

from collections.abc import Mapping
from statistics import NormalDist

import numpy as np
from matplotlib.ticker import PercentFormatter

from pesmith.arrays import Array
from pesmith.report.plots import COLOURS, GUIDE, SHADE, Plot, dots, embed, legend, log_axis, panels
from pesmith.surface.assessment import Z95


def parity(reference: Array, errors: Array, name: str, unit: str, caption: str = "") -> Plot:
    (axes,) = panels(f"Reference {name} ({unit})", f"Predicted ({unit})")
    ends = [reference.min(), reference.max()]
    axes.plot(ends, ends, color=GUIDE, lw=0.8)
    dots(axes, reference, reference + errors, errors)
    return embed(axes, f"Predicted against reference {name}", caption)


def residuals(reference: Array, errors: Array, name: str, unit: str, error_unit: str) -> Plot:
    (axes,) = panels(f"Reference {name} ({unit})", f"Error ({error_unit})")
    axes.axhline(0, color=GUIDE, lw=0.8)
    dots(axes, reference, errors, errors)
    return embed(axes, f"Error against {name}", "Prediction less reference.")


def cumulative_error(series: Mapping[str, Array], name: str, unit: str, caption: str = "") -> Plot:
    """The share of errors below each size, with a curve for each of `series`; several get a legend."""
    (axes,) = panels(f"Absolute error ({unit})", "Share with a smaller error")
    sizes = {label: np.sort(np.abs(errors)) for label, errors in series.items()}
    # The smallest hundredth are accidents, and would stretch the axis over empty decades.
    floor = log_axis(axes, "x", np.concatenate([s[len(s) // 100 :] for s in sizes.values()]))
    axes.set_prop_cycle(color=COLOURS)
    for label, s in sizes.items():
        ranks = np.unique(np.linspace(0, len(s) - 1, 1000).round().astype(int))
        x, shares = np.maximum(s[ranks], floor), (ranks + 1) / len(s)
        axes.step(np.r_[x[0], x], np.r_[0, shares], where="post", lw=1.6, label=label)
    axes.set_ylim(0, 1.02)
    axes.yaxis.set_major_formatter(PercentFormatter(1, 0))
    axes.grid(color=SHADE, lw=0.6)
    if len(series) > 1:
        legend(axes, "upper left")
    return embed(axes, f"Cumulative {name} error", caption)


def learning_curve(counts: Array, errors: Array, test_error: float | None, unit: str, caption: str) -> Plot:
    """RMS errors from cross-validation; `test_error` is that of the last count on separate frames."""
    (axes,) = panels("Training frames", f"RMS energy error ({unit})")
    log_axis(axes, "x", counts)
    floor = log_axis(axes, "y", errors if test_error is None else np.r_[errors, test_error])
    axes.plot(counts, np.maximum(errors, floor), "o-", ms=4.5, lw=1.6, color=COLOURS[0], label="cross-validation")
    if test_error is not None:
        axes.plot(counts[-1], max(test_error, floor), "D", ms=5, color=COLOURS[1], label="test frames")
        legend(axes, "lower left")
    axes.grid(color=SHADE, lw=0.6)
    return embed(axes, "Learning curve", caption)


def coverage(errors: Array, std: Array, levels: Array) -> Array:
    """The share of `errors` inside the central normal interval of each level in [0, 1)."""
    widths = [NormalDist().inv_cdf((1 + level) / 2) for level in levels]
    return np.array([np.mean(np.abs(errors) <= width * std) for width in widths])


def calibration(errors: Array, std: Array) -> Plot:
    (axes,) = panels("Expected coverage", "Observed coverage")
    levels = np.arange(100) / 100
    chance = Z95 * np.sqrt(levels * (1 - levels) / len(errors))
    axes.fill_between(levels, levels - chance, levels + chance, color=SHADE, lw=0)
    axes.plot([0, 1], [0, 1], color=GUIDE, lw=0.8)
    observed = coverage(errors, std, levels)
    axes.plot(levels, observed, color=COLOURS[0], lw=1.6)
    axes.plot(0.95, observed[95], "o", ms=5, color=COLOURS[1], label=f"95% intervals cover {observed[95]:.1%}")
    axes.set(xlim=(0, 1), ylim=(0, 1.02))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1, 0))
    legend(axes, "lower right")
    caption = "Above the diagonal the error bars are too wide, below it too narrow. Chance explains the grey band."
    return embed(axes, "Calibration", caption)


def error_against_bar(errors: Array, std: Array, unit: str) -> Plot:
    (axes,) = panels(f"95% error bar ({unit})", f"Absolute error ({unit})")
    bars, sizes = Z95 * std, np.abs(errors)
    bars = np.maximum(bars, log_axis(axes, "x", bars))
    floor = log_axis(axes, "y", np.r_[np.sort(sizes)[len(sizes) // 100 :], bars])
    axes.plot(axes.get_xlim(), axes.get_xlim(), color=GUIDE, lw=0.8)
    dots(axes, bars, np.maximum(sizes, floor), errors)
    return embed(axes, "Error against error bar", "One frame in twenty should lie above the line.")
