"""Draws the README's picture: python docs/images/formaldehyde.py"""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import pesmith

HERE = Path(__file__).parent

found = pesmith.spectrum(pesmith.fit(pesmith.read(HERE.parents[1] / "examples" / "formaldehyde.xyz")))
figure = Figure(figsize=(8, 2.6), layout="constrained")
axes, x = figure.subplots(), np.linspace(1000, 3200, 3000)
for label, colour, lines in (
    ("harmonic", "#999999", [(f.harmonic, f.harmonic_intensity) for f in found.fundamentals]),
    ("anharmonic (VCI)", "#0b5fa5", [(band.frequency, band.intensity) for band in found.bands]),
):
    y = sum(height / (1 + ((x - centre) / 6) ** 2) for centre, height in lines)
    axes.plot(x, y, color=colour, linewidth=1.1, label=label)
    axes.fill_between(x, y, color=colour, alpha=0.15, linewidth=0)
axes.set(xlabel="wavenumber (cm$^{-1}$)", ylabel="intensity (km/mol)", xlim=(x[0], x[-1]), ylim=(0, None))
axes.set_title("Formaldehyde, learned from 120 MP2/cc-pVDZ calculations", loc="left", fontsize=11)
axes.spines[["top", "right"]].set_visible(False)
axes.legend(frameon=False, loc="upper left")
figure.savefig(HERE / "formaldehyde.png", dpi=120)
