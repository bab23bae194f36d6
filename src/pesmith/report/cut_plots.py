"""A surface and its uncertainty along cuts."""

import numpy as np
from matplotlib.ticker import MultipleLocator

from pesmith import units
from pesmith.report.cuts import Cut
from pesmith.report.plots import COLOURS, GUIDE, SHADE, Plot, embed, log_axis, panels
from pesmith.report.tables import Units
from pesmith.surface.assessment import Z95
from pesmith.surface.base import Surface


def plot_cuts(surface: Surface, cuts: list[Cut], zero: float, chosen: Units) -> list[Plot]:
    """Energies above `zero` (eV) with their 95% band, and under them the band's half-width."""
    found = surface.predict(np.concatenate([cut.positions for cut in cuts]), forces=False)
    energies = (found.energy - zero) / units.energy(chosen.total)
    bands, bars = (Z95 * found.energy_std / units.energy(name) for name in (chosen.total, chosen.small[0]))
    plots = []
    for cut, energy, band, bar, outside in zip(
        cuts, *(np.split(v, len(cuts)) for v in (energies, bands, bars, found.outside)), strict=True
    ):
        x = cut.values
        top, bottom = panels(f"{cut.coordinate} ({cut.unit})", f"Energy ({chosen.total})", f"± ({chosen.small[0]})")
        top.fill_between(x, energy - band, energy + band, color=COLOURS[1], alpha=0.3, lw=0)
        top.plot(x, energy, color=COLOURS[0], lw=1.6)
        bottom.plot(x, np.maximum(bar, log_axis(bottom, "y", bar)), color=COLOURS[1], lw=1.4)
        edges = np.r_[x[0], (x[1:] + x[:-1]) / 2, x[-1]]
        stretches_outside = edges[np.flatnonzero(np.diff(outside, prepend=False, append=False))].reshape(-1, 2)
        for axes in (top, bottom):
            axes.axvline(cut.start, color=GUIDE, lw=0.8, ls=":")
            for left, right in stretches_outside:
                axes.axvspan(left, right, color=SHADE, lw=0, zorder=0)
        top.set_xlim(x[0], x[-1])
        if len(known := energy[~outside]) and (height := np.median(known) - known.min()):
            # Twice the rise of a parabola within the data. A steep wall would flatten the well.
            top.set_ylim(*np.clip(top.get_ylim(), known.min() - 2 * height, known.min() + 8 * height))
        if cut.unit == "degrees" and np.ptp(x) > 200:
            top.xaxis.set_major_locator(MultipleLocator(60))
        plots.append(embed(top, cut.title))
    return plots
