"""The report on one fit: how good the surface is, and where."""

import numpy as np

from pesmith import units
from pesmith.arrays import Array
from pesmith.errors import InputError
from pesmith.files import PathLike
from pesmith.report import error_plots
from pesmith.report.cut_plots import plot_cuts
from pesmith.report.cuts import choose_cuts
from pesmith.report.page import write_page
from pesmith.report.plots import Plot
from pesmith.report.tables import Units, error_rows, error_source, figure, fit_rows
from pesmith.surface.assessment import Z95, Assessment
from pesmith.surface.base import Surface
from pesmith.surface.learned import FitRecord, LearnedSurface

_WORST = 10


def write_report(surface: Surface, path: PathLike, unit: str | None = None) -> None:
    """Write one self-contained HTML page on a fitted surface. `unit` is that of every energy but the hyperparameters.

    By default energies are in eV, and errors in meV.
    """
    if not isinstance(surface, LearnedSurface):
        raise InputError("A report needs a fitted surface. Make one with pesmith.fit(DATA) or pesmith.load(MODEL).")
    chosen, record = Units.of(unit), surface.record
    training, held_out = record.training, record.held_out
    assert training.energies is not None and held_out.data.energies is not None
    zero, total = float(training.energies.min()), units.energy(chosen.total)
    heights = (held_out.data.energies - zero) / total
    height = float(np.ptp(training.energies)) / total
    span = f"from {zero / total:.6f} {chosen.total}, over {figure(height)} {chosen.total}"
    write_page(
        path,
        "fit.html",
        f"Potential energy surface of {training.formula}",
        notes=record.notes,
        facts=[*fit_rows(surface), ("Energies", span)],
        source=error_source(held_out),
        errors=error_rows(held_out, chosen),
        coverage=held_out.coverage95,
        energy_plots=_energy_plots(held_out, heights, chosen),
        force_plots=_force_plots(held_out, chosen),
        trust_plots=[*_learning_curve(record, chosen), *_calibration_plots(held_out, chosen)],
        tested=held_out.kind == "test",
        worst=_worst_rows(held_out, heights, chosen),
        lowest=training.frames[training.energies.argmin()],
        cuts=plot_cuts(surface, choose_cuts(training), zero, chosen) if surface.is_complete else [],
        hyperparameters=[(name, figure(value)) for name, value in surface.summary()["hyperparameters"].items()],
    )


def _error_plots(reference: Array, errors: Array, name: str, per: str, note: str, chosen: Units) -> list[Plot]:
    """Three views of `errors` in eV, against a `reference` in the unit of total energies."""
    known = np.isfinite(errors)
    reference, errors = reference[known], errors[known]
    small = errors / units.energy(chosen.small[0])
    unit, error_unit = chosen.total + per, chosen.small[0] + per
    half, most = (figure(size, 2) for size in np.quantile(np.abs(small), [0.5, 0.95], method="inverted_cdf"))
    shares = f"Half are within {half} {error_unit}, and 95% within {most} {error_unit}."
    return [
        error_plots.parity(reference, errors / units.energy(chosen.total), name, unit, note),
        error_plots.residuals(reference, small, name, unit, error_unit),
        error_plots.cumulative_error({name: small}, name, error_unit, shares),
    ]


def _energy_plots(held_out: Assessment, heights: Array, chosen: Units) -> list[Plot]:
    note = "Energies are measured from the lowest training frame."
    return _error_plots(heights, held_out.energy_errors, "energy", "", note, chosen)


def _force_plots(held_out: Assessment, chosen: Units) -> list[Plot]:
    if "forces" not in held_out.errors:
        return []
    assert held_out.data.forces is not None and held_out.force_errors is not None
    forces = held_out.data.forces.ravel() / units.energy(chosen.total)
    note = "Each point is one Cartesian component."
    return _error_plots(forces, held_out.force_errors.ravel(), "force", "/Å", note, chosen)


def _learning_curve(record: FitRecord, chosen: Units) -> list[Plot]:
    if len(record.learning_curve) < 2:
        return []
    (counts, errors), small = record.learning_curve.T, units.energy(chosen.small[0])
    tested = record.held_out.errors["energy"]["rmse"] / small if record.held_out.kind == "test" else None
    caption = "While it falls, more frames will help. Hyperparameters are held at their final values throughout."
    return [error_plots.learning_curve(counts, errors / small, tested, chosen.small[0], caption)]


def _calibration_plots(held_out: Assessment, chosen: Units) -> list[Plot]:
    if not (known := np.isfinite(held_out.energy_std)).any():
        return []
    errors, std = (v[known] / units.energy(chosen.small[0]) for v in (held_out.energy_errors, held_out.energy_std))
    return [error_plots.calibration(errors, std), error_plots.error_against_bar(errors, std, chosen.small[0])]


def _worst_rows(held_out: Assessment, heights: Array, chosen: Units) -> list[list[str]]:
    """The table of the largest energy errors, with its heading."""
    name, small = chosen.small[0], units.energy(chosen.small[0])
    worst = np.argsort(-np.abs(held_out.energy_errors), kind="stable")[:_WORST]
    errors, bars = held_out.energy_errors[worst] / small, Z95 * held_out.energy_std[worst] / small
    columns = {
        f"Error ({name})": errors,
        f"95% error bar ({name})": bars,
        f"Energy above the lowest ({chosen.total})": heights[worst],
    }
    if held_out.force_errors is not None:
        columns[f"Largest force error ({name}/Å)"] = np.abs(held_out.force_errors[worst]).max(axis=(1, 2)) / small
    rows = [
        [str(frame), *(figure(v) if np.isfinite(v) else "unknown" for v in row), "beyond its error bar" * bool(missed)]
        for frame, missed, *row in zip(
            held_out.data.frames[worst], np.abs(errors) > bars, *columns.values(), strict=True
        )
    ]
    return [["Frame", *columns, ""], *rows]
