"""The report on a spectrum: the bands, and each mode's potential and densities."""

import numpy as np

from pesmith.arrays import Array
from pesmith.files import PathLike
from pesmith.report import spectrum_tables
from pesmith.report.page import write_page
from pesmith.report.plots import COLOURS, GUIDE, Plot, embed, legend, log_axis, panels
from pesmith.sampling.result import LearnedSpectrum
from pesmith.vibration.result import Spectrum

_WIDTH = 12.0  # cm-1, at half height
_NAMED = 14  # bands


def write_spectrum_report(spectrum: Spectrum, path: PathLike) -> None:
    """Write one self-contained HTML page."""
    moving = [f.mode for f in spectrum.fundamentals if not f.frozen]
    write_page(
        path,
        "spectrum.html",
        f"Vibrational spectrum of {spectrum.formula or 'a force field'}",
        notes=spectrum.notes,
        facts=spectrum_tables.fact_rows(spectrum),
        spectrum=_bands(spectrum) if spectrum.bands else None,
        fundamentals=spectrum_tables.fundamental_rows(spectrum),
        bands=spectrum_tables.band_rows(spectrum),
        alignment=spectrum_tables.alignment,
        legend=spectrum_tables.LEGEND,
        convergence=[_convergence(spectrum)] if isinstance(spectrum, LearnedSpectrum) else [],
        modes=[_mode(spectrum, place, mode) for place, mode in enumerate(moving)],
    )


def _convergence(spectrum: LearnedSpectrum) -> Plot:
    (axes,) = panels("Calculations", "Largest over the levels (cm⁻¹)")
    points, bars, shifts = np.array([(r.points, r.error_bar, r.shift) for r in spectrum.rounds], dtype=float).T
    floor = log_axis(axes, "y", np.r_[bars, shifts, spectrum.goal])
    axes.axhline(spectrum.goal, color=GUIDE, lw=0.8, ls="--", label="tolerance")
    axes.plot(points, np.maximum(bars, floor), "o-", ms=4, lw=1.6, color=COLOURS[0], label="error bar")
    axes.plot(points, np.maximum(shifts, floor), "D", ms=3.5, color=COLOURS[1], label="move by the last batch")
    legend(axes, "upper right")
    return embed(axes, f"Convergence at {spectrum.level}", "Each move should be within the error bar before it.")


def _broadened(x: Array, centres: Array, areas: Array) -> Array:
    return (_WIDTH / (2 * np.pi)) / ((x[:, None] - centres) ** 2 + (_WIDTH / 2) ** 2) @ areas


def _bands(spectrum: Spectrum) -> Plot:
    """The anharmonic spectrum above the axis, and the harmonic one mirrored below."""
    modes, centres = [f for f in spectrum.fundamentals if not f.frozen], spectrum.levels
    harmonic = np.array([f.harmonic for f in modes])
    if spectrum.dipole is None:
        singles = {f"ν{f.mode}" for f in modes}
        heights = np.array([sum(w for label, w in b.composition if label in singles) for b in spectrum.bands])
        areas, harmonic_areas = (np.pi * _WIDTH / 2 * h for h in (heights, np.ones(len(modes))))
        name = "Weight of fundamentals"
        caption = "There are no dipoles, so the heights are not intensities: they show the fundamentals in each state."
    else:
        areas = np.array([band.intensity for band in spectrum.bands])
        harmonic_areas, name = np.array([f.harmonic_intensity for f in modes]), "Absorption (km/mol per cm⁻¹)"
        caption = f"Lorentzian lines, {_WIDTH:.0f} cm⁻¹ wide, whose areas are the intensities."
    (axes,) = panels("Wavenumber (cm⁻¹)", name)
    axes.figure.set(size_inches=(11, 3.8))
    axes.set_position((0.065, 0.13, 0.925, 0.85))
    axes.yaxis.set_label_coords(-0.05, 0.5)
    both = np.concatenate([centres, harmonic])
    x = np.union1d(np.linspace(max(0.0, both.min() - 200), both.max() + 200, 2500), both)
    curve = _broadened(x, centres, areas)
    axes.plot(x, curve, color=COLOURS[0], lw=1.1, label="anharmonic (VCI)")
    axes.plot(x, -_broadened(x, harmonic, harmonic_areas), color=COLOURS[1], lw=1.1, label="harmonic, mirrored")
    axes.plot(centres, 0 * centres, "|", color=GUIDE, ms=7, mew=0.8, label="every band")
    named: list[float] = []
    for i in np.argsort(-areas)[:_NAMED]:
        if areas[i] > 0.005 * areas.max() and all(abs(centres[i] - other) > np.ptp(x) / 70 for other in named):
            named.append(centres[i])
            place = centres[i], np.interp(centres[i], x, curve)
            style = {"textcoords": "offset points", "ha": "center", "va": "bottom", "rotation": 90, "fontsize": 8}
            axes.annotate(spectrum.bands[i].label, place, (0, 3), **style)  # type: ignore[arg-type]
    axes.margins(x=0, y=0.12)
    axes.locator_params(axis="x", nbins=12)
    axes.yaxis.set_major_formatter(lambda value, _: f"{abs(value):g}")
    axes.legend(loc="best", fontsize=8, frameon=False)
    return embed(axes, "Harmonic and anharmonic spectra", caption)


def _mode(spectrum: Spectrum, place: int, mode: int) -> Plot:
    solution, fundamental = spectrum.solution, spectrum.fundamentals[mode - 1]
    states, omega = solution.states, fundamental.harmonic
    low, high = np.clip(solution.ranges[place], -5, 5)
    q = np.linspace(low, high, 120)
    upper, lower = panels(f"Dimensionless coordinate q{mode}", "Energy (cm⁻¹)", "Density")
    upper.plot(q, omega * q**2 / 2, color=GUIDE, ls="--", lw=1, label="harmonic")
    cut = solution.force_field.potential.only(np.array([place]))
    upper.plot(q, cut(q[:, None]), color=COLOURS[-1], lw=1.4, label="potential")
    upper.set_ylim(-0.2 * omega, 9 * omega)
    upper.legend(loc="upper center", fontsize=8, frameon=False)
    densities = solution.wavefunctions.densities(place, q)
    lower.plot(q, densities[states.ground], color=COLOURS[0], lw=1.3, label="ground")
    if fundamental.frequency is not None:
        own = np.where(states.levels == fundamental.frequency, states.fundamental_weights[:, place], 0).argmax()
        lower.plot(q, densities[own], color=COLOURS[1], lw=1.3, label=f"ν{mode}")
    legend(lower, "upper left")
    found = "" if fundamental.frequency is None else f"{fundamental.frequency:.1f} cm⁻¹, "
    return embed(upper, f"ν{mode}: {found}harmonic {omega:.1f}")
