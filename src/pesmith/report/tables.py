"""Results as plain text. Every number is printed with its unit."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pesmith import units
from pesmith.errors import name_frames
from pesmith.molecule.dataset import Dataset
from pesmith.surface.assessment import Assessment
from pesmith.surface.base import Prediction, Surface
from pesmith.surface.learned import LearnedSurface


@dataclass(frozen=True)
class Units:
    """The units of small energies (the first also makes the force unit), and of total energies."""

    small: tuple[str, ...] = ("meV", "cm-1")
    total: str = "eV"

    @classmethod
    def of(cls, name: str | None) -> "Units":
        return cls() if name is None else cls((units.energy_name(name),), units.energy_name(name))


def figure(value: float, digits: int = 3) -> str:
    """`digits` significant figures, without an exponent for numbers of ordinary size."""
    if value and not 1e-5 <= abs(value) < 1e7:
        return f"{value:.{digits - 1}e}"
    return f"{value:.{max(0, digits - 1 - int(np.floor(np.log10(abs(value) or 1.0))))}f}"


def table(rows: Sequence[Sequence[str]], align: str) -> str:
    """Rows in columns; `align` has "<" or ">" for each."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    cells = ([f"{cell:{a}{w}}" for cell, a, w in zip(row, align, widths, strict=True)] for row in rows)
    return "\n".join("  ".join(row).rstrip() for row in cells)


def error_rows(assessment: Assessment, chosen: Units) -> list[list[str]]:
    """The table of errors, with its heading."""
    errors = assessment.errors
    lines = [("energy", name, name) for name in chosen.small]
    lines += [("forces", chosen.small[0], f"{chosen.small[0]}/Å")] * ("forces" in errors)
    rows = [
        [kind, *(figure(e / units.energy(name)) for e in errors[kind].values()), label] for kind, name, label in lines
    ]
    return [["", "MAE", "RMSE", "largest", "unit"], *rows]


def held_out_source(kind: str, n: int, noun: str) -> str:
    if kind in ("test", "hold-out"):
        return f"{n} {kind} {noun}{'s' * (n > 1)}"
    return f"{kind} cross-validation, {n} {noun}s"


def error_source(assessment: Assessment) -> str:
    return held_out_source(assessment.kind, len(assessment.data), "frame")


def describe_errors(assessment: Assessment, chosen: Units) -> str:
    text = f"Held-out errors ({error_source(assessment)})\n{table(error_rows(assessment, chosen), '<>>><')}"
    if assessment.coverage95 is not None:
        text += f"\nThe 95% intervals cover {assessment.coverage95:.1%} of these energies."
    return text


def method_rows(facts: dict[str, Any]) -> list[tuple[str, str]]:
    """How a model was learned, from its summary."""
    kernel = f", kernel {facts['kernel']}" if "kernel" in facts else ""
    rows = [("Method", f"{facts['method']} (solver: {facts['solver']}){kernel}")]
    if "inducing" in facts:
        rows.append(("Inducing points", str(facts["inducing"])))
    if "r_hat" in facts:
        verdict = "converged" if facts["converged"] else "NOT converged"
        rows.append(("Chains", f"{verdict}: R-hat {facts['r_hat']:.3f}, effective sample size {facts['ess']:.0f}"))
    return rows + ([("Jitter", f"{facts['jitter']:.1e}")] if facts.get("jitter") else [])


def molecule_row(facts: dict[str, Any]) -> tuple[str, str]:
    return "Molecule", f"{facts['formula']} (atoms {' '.join(facts['atoms'])})"


def fit_rows(surface: LearnedSurface) -> list[tuple[str, str]]:
    """What was fitted, and how."""
    facts = surface.summary()
    labels = "energies and forces" if facts["trained_on_forces"] else "energies"
    rows = [
        molecule_row(facts),
        ("Trained on", f"{facts['n_train']} frames, {labels}, in {figure(facts['seconds'], 2)} s"),
        *method_rows(facts),
        ("Descriptor", f"{facts['descriptor']}; permutations of like atoms: {facts['permutations']}"),
    ]
    if facts["baseline"]:
        rows.append(("Baseline", facts["baseline"]))
    if outliers := facts["outliers"]:
        # The frames of joined files share their numbers.
        frames = surface.record.training.frames.tolist()
        joined = len(set(frames)) < len(frames)
        rows.append(("Outliers", f"{len(outliers)}, named in the notes" if joined else name_frames(outliers)))
    if facts["dipole_error"] is not None:
        rows.append(("Dipoles", f"held-out RMS error {figure(facts['dipole_error'], 2)} e Å"))
    return rows


def describe_fit(surface: LearnedSurface, chosen: Units) -> str:
    return f"{table(fit_rows(surface), '<<')}\n\n{describe_errors(surface.record.held_out, chosen)}"


def describe_facts(facts: dict[str, Any]) -> str:
    return table([(k, " ".join(map(str, v)) if isinstance(v, list) else str(v)) for k, v in facts.items()], "<<")


def describe_surface(surface: Surface, chosen: Units) -> str:
    if not isinstance(surface, LearnedSurface):
        return describe_facts(surface.summary())
    values = [(name, figure(value)) for name, value in surface.model.hyperparameters]
    heading = "Hyperparameters (signal and noise in eV, noise of slopes in eV/Å)"
    parts = [describe_fit(surface, chosen), *([f"{heading}\n{table(values, '<>')}"] if values else [])]
    return "\n\n".join(parts + [f"Note: {note}" for note in surface.record.notes])


def describe_prediction(data: Dataset, found: Prediction, chosen: Units) -> str:
    total, small = units.energy(chosen.total), units.energy(chosen.small[0])
    decimals = max(3, round(7 + np.log10(total)))
    rows = [
        [
            str(frame),
            f"{energy / total:.{decimals}f}",
            figure(std / small, 2),
            "outside the data" * bool(outside),
        ]
        for frame, energy, std, outside in zip(data.frames, found.energy, found.energy_std, found.outside, strict=True)
    ]
    return table([["frame", f"energy ({chosen.total})", f"std ({chosen.small[0]})", ""], *rows], ">>><")


def describe_data(facts: dict[str, Any], chosen: Units) -> str:
    rows = [molecule_row(facts), ("Frames", str(facts["frames"]))]
    if "permutations" in facts:
        rows.append(("Permutations", f"{facts['permutations']} of like atoms"))
    if energy := facts.get("energy"):
        spans = (f"{figure((energy['max'] - energy['min']) / units.energy(name))} {name}" for name in chosen.small)
        lowest = f"{energy['min'] / units.energy(chosen.total):.6f} {chosen.total}"
        rows.append(("Energies", f"from {lowest}, over {' = '.join(spans)}"))
    if forces := facts.get("forces"):
        rms, largest = (figure(forces[key] / units.energy(chosen.total)) for key in ("rms", "max"))
        rows.append(("Forces", f"RMS {rms}, largest {largest} {chosen.total}/Å"))
    notes = [f"Note: {note}" for note in facts["notes"]] or ["The data check found nothing wrong."]
    return "\n\n".join([table(rows, "<<"), *notes])
