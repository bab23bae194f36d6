"""Plots of a comparison. Every row has been tested, and a method keeps its colour throughout."""

from collections.abc import Callable, Sequence

import numpy as np

from pesmith import units
from pesmith.regression.settings import METHODS
from pesmith.report.plots import COLOURS, SHADE, Plot, embed, log_axis, panels
from pesmith.surface.comparison import Row

Measure = Callable[[Row], float]
_SHAPES = {"o": "●", "s": "■", "^": "▲", "D": "◆", "v": "▼", "*": "★"}
_DOTS = 300


def _colour(row: Row) -> str:
    return COLOURS[METHODS.index(row.method)]


def _title(name: str, row: Row) -> str:
    return f"{name}, " + (f"baseline {row.baseline}" if row.baseline else "no baseline")


def by_method(rows: Sequence[Row], measure: Measure, name: str, unit: str) -> Plot:
    (axes,) = panels("Method", f"{name} ({unit})" if unit else name)
    floor = log_axis(axes, "y", np.array([measure(row) for row in rows]))
    methods, baselines = (list(dict.fromkeys(getattr(row, key) for row in rows)) for key in ("method", "baseline"))
    shapes = {baseline: list(_SHAPES)[i % len(_SHAPES)] for i, baseline in enumerate(baselines)}
    for row in rows:
        x = methods.index(row.method) + 0.6 * (baselines.index(row.baseline) + 0.5) / len(baselines) - 0.3
        axes.plot(x, max(measure(row), floor), shapes[row.baseline], ms=5.5, color=_colour(row))
    axes.set(xticks=range(len(methods)), xticklabels=methods, xlim=(-0.5, len(methods) - 0.5))
    axes.grid(axis="y", color=SHADE, lw=0.6)
    key = "; ".join(f"{_SHAPES[shape]} {baseline or 'no baseline'}" for baseline, shape in shapes.items())
    return embed(axes, f"{name} with {rows[0].n_train} frames", key)


def scatter(rows: Sequence[Row], unit: str) -> Plot:
    (axes,) = panels("Method", f"Absolute error ({unit})")
    sizes = [np.sort(np.abs(row.tested.energy_errors)) / units.energy(unit) for row in rows if row.tested]
    floor = log_axis(axes, "y", np.concatenate([s[len(s) // 50 :] for s in sizes]))
    for x, (row, s) in enumerate(zip(rows, sizes, strict=True)):
        shown = s[np.unique(np.linspace(0, len(s) - 1, _DOTS).astype(int))]
        offsets = 0.6 * (np.arange(len(shown)) * 0.618 % 1) - 0.3
        axes.plot(
            x + offsets, np.maximum(shown, floor), "o", ms=2.4, mew=0, alpha=0.6, color=_colour(row), rasterized=True
        )
    axes.set(xticks=range(len(rows)), xticklabels=[row.method for row in rows], xlim=(-0.5, len(rows) - 0.5))
    return embed(axes, _title("Errors", rows[0]), "Each dot is a test frame.")


def by_size(rows: Sequence[Row], measure: Measure, name: str, unit: str) -> Plot:
    (axes,) = panels("Training frames", f"{name} ({unit})")
    sizes = np.unique([row.n_train for row in rows])
    log_axis(axes, "x", sizes.astype(float))
    floor = log_axis(axes, "y", np.array([measure(row) for row in rows]))
    axes.set_xticks(sizes[:: 1 + len(sizes) // 7], map(str, sizes[:: 1 + len(sizes) // 7]))
    for method in dict.fromkeys(row.method for row in rows):
        own = [row for row in rows if row.method == method]
        values = [max(measure(row), floor) for row in own]
        axes.plot([row.n_train for row in own], values, "o-", ms=3.5, lw=1.3, color=_colour(own[0]), label=method)
    # Room for the legend, which would otherwise cover a curve.
    axes.set_xlim(sizes[0] / (sizes[-1] / sizes[0]) ** 0.06 / 1.01, sizes[-1] * (sizes[-1] / sizes[0]) ** 0.5 * 1.01)
    axes.legend(loc="center right", fontsize=8, frameon=False, handlelength=1.2, borderaxespad=0)
    return embed(axes, _title(name, rows[0]))
