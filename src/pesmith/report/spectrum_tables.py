"""A spectrum as tables: in text, for the report, and as CSV."""

import csv
import io
import re
from collections.abc import Sequence

import numpy as np

from pesmith import units
from pesmith.files import PathLike, write_text
from pesmith.molecule.modes import DEGENERATE
from pesmith.report.tables import table
from pesmith.sampling.result import LearnedSpectrum
from pesmith.vibration.result import MIXED, Band, Spectrum

LEGEND = (
    "Band origins at 0 K. Modes are numbered by rising harmonic frequency. 'change' estimates what a larger "
    "calculation would still move;\n'std' is the standard deviation from the fit; 'weight' is the share of the state "
    "that its label describes."
)


def _energy(value: float | None, unit: str) -> str:
    scale = units.energy("cm-1") / units.energy(unit)
    return "" if value is None else f"{value * scale:.{2 - round(np.log10(scale))}f}"


def _plain(value: float | None, decimals: int = 2) -> str:
    return "" if value is None else f"{value:.{decimals}f}"


def _rows(columns: dict[str, Sequence[str]]) -> list[list[str]]:
    """Columns as rows under their headings, without the empty ones. The last, of remarks, always stays."""
    *others, last = ([heading, *cells] for heading, cells in columns.items())
    return [list(row) for row in zip(*(column for column in others if any(column[1:])), last, strict=True)]


def alignment(rows: list[list[str]]) -> str:
    return "<" + ">" * (len(rows[0]) - 2) + "<"


def _shell(label: str, spectrum: Spectrum) -> list[int]:
    """The mode of each quantum in `label`, with degenerate modes named by the first of them."""
    harmonic = np.array([f.harmonic for f in spectrum.fundamentals])
    first = (abs(harmonic - harmonic[:, None]) < DEGENERATE).argmax(axis=1)
    return sorted(first[int(k) - 1] for n, k in re.findall(r"(\d*)ν(\d+)", label) for _ in range(int(n or 1)))


def _mixture(band: Band, spectrum: Spectrum) -> str:
    if band.weight >= MIXED and all(weight < 0.1 for _, weight in band.composition[1:]):
        return ""
    # Quanta shared among degenerate partners only make up the vibrational angular momentum l.
    own = _shell(band.label, spectrum)
    foreign = [weight for label, weight in band.composition if _shell(label, spectrum) != own]
    partners = len(band.composition) - len(foreign) > 1 and max(foreign, default=0) < 0.1
    parts = ", ".join(f"{weight:.2f} {label}" for label, weight in band.composition)
    return f"{'degenerate partners' if partners else 'resonance'}: {parts}"


def fact_rows(spectrum: Spectrum, unit: str = "cm-1") -> list[tuple[str, str]]:
    ground, solution = spectrum.ground, spectrum.solution
    linear = spectrum.modes is not None and len(spectrum.modes.rotations()[0]) == 2
    molecule = f"{spectrum.formula or 'force field'}{', linear' * linear}, modes: {len(spectrum.fundamentals)}"
    method = f"VCI in {solution.states.size:,} configurations, {solution.force_field.potential.order}-mode coupling"
    proviso = ", at this order of coupling" * (
        spectrum.coupling is not None and spectrum.coupling < len(solution.ranges)
    )
    std = "" if ground.std is None else f", std {_energy(ground.std, unit)}"
    worst = max(fundamental.std or 0.0 for fundamental in spectrum.fundamentals)
    own = f"; the fit adds standard deviations of up to {worst:.2g} cm-1" * (worst > spectrum.tolerance / 2)
    rows = [
        ("Molecule", molecule),
        ("Masses", "" if spectrum.modes is None else " ".join(f"{mass:.4f}" for mass in spectrum.modes.masses) + " u"),
        ("Dipole", "" if spectrum.dipole is None else f"{spectrum.dipole:.3f} debye at the minimum"),
        ("Method", f"{method}, {'with' if spectrum.watson else 'without'} Coriolis and Watson terms"),
        ("Converged", f"{'to' if spectrum.converged else 'NOT to'} {spectrum.tolerance:g} cm-1{proviso}{own}"),
        ("Beyond data", f"{ground.outside:.0%} of the ground state's density" if (ground.outside or 0) > 0.005 else ""),
        ("Zero point", f"{_energy(ground.frequency, unit)} {unit} (change {_energy(ground.change, unit)}{std})"),
    ]
    if isinstance(spectrum, LearnedSpectrum):
        cheap = f", and {spectrum.baseline_points} for the baseline" * bool(spectrum.baseline_points)
        rows.append(("Calculations", f"{spectrum.single_points} at {spectrum.level} ({spectrum.computed} new){cheap}"))
        rows.append(("Error bars", f"up to {spectrum.rounds[-1].error_bar:.2g} cm-1; wanted {spectrum.goal:g}"))
    return [row for row in rows if row[1]]


def fundamental_rows(spectrum: Spectrum, unit: str = "cm-1") -> list[list[str]]:
    modes, bands = spectrum.fundamentals, {band.label: _mixture(band, spectrum) for band in spectrum.bands}
    energies = {"harmonic": "harmonic", "VSCF": "vscf", "VCI": "frequency", "std": "std", "change": "change"}
    return _rows(
        {
            "mode": [f"ν{f.mode}" for f in modes],
            **{heading: [_energy(getattr(f, key), unit) for f in modes] for heading, key in energies.items()},
            "harmonic km/mol": [_plain(f.harmonic_intensity) for f in modes],
            "km/mol": [_plain(f.intensity) for f in modes],
            "weight": [_plain(f.weight) for f in modes],
            "": [bands.get(f"ν{f.mode}", "frozen" if f.frozen else "above the states asked for") for f in modes],
        }
    )


def band_rows(spectrum: Spectrum, unit: str = "cm-1") -> list[list[str]]:
    bands, energies = spectrum.bands, {"VCI": "frequency", "std": "std", "change": "change"}
    return _rows(
        {
            "band": [band.label for band in bands],
            **{heading: [_energy(getattr(b, key), unit) for b in bands] for heading, key in energies.items()},
            "km/mol": [_plain(band.intensity, 3) for band in bands],
            "weight": [_plain(band.weight) for band in bands],
            "": [_mixture(band, spectrum) for band in bands],
        }
    )


def describe_spectrum(spectrum: Spectrum, unit: str = "cm-1") -> str:
    parts = [table(fact_rows(spectrum, unit), "<<")]
    for title, rows in (("Fundamentals", fundamental_rows(spectrum, unit)), ("All bands", band_rows(spectrum, unit))):
        if len(rows) > 1:
            parts.append(f"{title} ({unit})\n{table(rows, alignment(rows))}")
    return "\n\n".join([*parts, LEGEND])


def write_csv(spectrum: Spectrum, path: PathLike) -> None:
    """One row a state, the ground state first. Labels have v for ν, which spreadsheets would garble."""
    stream = io.StringIO()
    writer = csv.writer(stream, lineterminator="\n")
    energies = ("excitation_cm-1", "energy_cm-1", "std_cm-1", "change_cm-1")
    writer.writerow(["label", *energies, "intensity_km/mol", "weight", "outside", "composition"])
    for band in (spectrum.ground, *spectrum.bands):
        excitation = 0.0 if band is spectrum.ground else band.frequency
        values = (excitation, spectrum.zero_point + excitation, band.std, band.change, band.intensity, band.weight)
        composition = "; ".join(f"{weight:.3f} {label}" for label, weight in band.composition)
        writer.writerow([band.label, *values, band.outside, composition])
    write_text(path, stream.getvalue().replace("ν", "v"))
