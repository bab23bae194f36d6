"""A spectrum as the user gets it. Modes are numbered from 1, by rising harmonic frequency."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from pesmith.arrays import Array
from pesmith.molecule.modes import Modes
from pesmith.vibration.solution import Solution

MIXED = 0.7  # the weight under which a label misleads


@dataclass(frozen=True)
class Band:
    """One state. Energies are in cm-1.

    Attributes
    ----------
    frequency : above the ground state; for that state itself, above the minimum.
    label : such as "2ν1+ν3", matched to the states one to one by weight.
    weight : of that label's configuration.
    composition : the leading labels with their weights.
    change : an estimate of what a larger expansion, basis and space would still change.
    std : the standard deviation that the fit's uncertainty implies, or None.
    intensity : in km/mol, or None without dipoles.
    outside : the share of its density that lies beyond the training data, or None.
    """

    frequency: float
    label: str
    weight: float
    composition: tuple[tuple[str, float], ...]
    change: float
    std: float | None
    intensity: float | None
    outside: float | None


@dataclass(frozen=True)
class Fundamental:
    """One mode. All but `mode`, `harmonic` and `frozen` are None if it is frozen or lies above the states asked for.

    `vscf` is the state-specific VSCF frequency. The rest are as in `Band`.
    """

    mode: int
    harmonic: float
    frozen: bool
    harmonic_intensity: float | None = None
    vscf: float | None = None
    frequency: float | None = None
    weight: float | None = None
    change: float | None = None
    std: float | None = None
    intensity: float | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Spectrum:
    """Band origins at 0 K, without rotational structure.

    Attributes
    ----------
    ground : the lowest state. Its energy includes half the harmonic frequency of each frozen mode.
    bands : the excited states, rising.
    modes, formula, dipole : the normal modes, the molecule and its dipole moment in debye; None where unknown.
    solution : the force field and the wavefunctions, in the modes that move.
    notes : the warnings that were given.
    coupling : the order of coupling, if the user fixed it. The changes then leave out the higher orders.
    single_points : the quantum-chemistry calculations made for this spectrum.
    """

    ground: Band
    bands: tuple[Band, ...]
    fundamentals: tuple[Fundamental, ...]
    solution: Solution
    watson: bool
    tolerance: float
    converged: bool
    modes: Modes | None = None
    formula: str | None = None
    dipole: float | None = None
    notes: tuple[str, ...] = ()
    coupling: int | None = None
    single_points: int = 0

    def __repr__(self) -> str:
        return (
            f"Spectrum({self.formula or 'force field'}, zero point {self.zero_point:.2f} cm-1, {len(self.bands)} bands)"
        )

    @property
    def zero_point(self) -> float:
        return self.ground.frequency

    @property
    def levels(self) -> Array:
        """Excitation energies in cm-1, rising."""
        return np.array([band.frequency for band in self.bands])

    def summary(self) -> dict[str, Any]:
        """What `pesmith spectrum --json` prints."""
        return {
            "zero_point": self.zero_point,
            "zero_point_std": self.ground.std,
            "zero_point_change": self.ground.change,
            "single_points": self.single_points,
            "levels": self.levels.tolist(),
            "fundamentals": [asdict(fundamental) for fundamental in self.fundamentals],
            "bands": [asdict(band) | {"composition": dict(band.composition)} for band in self.bands],
            "converged": self.converged,
            "tolerance": self.tolerance,
            "coupling": self.solution.force_field.potential.order,
            "configurations": self.solution.states.size,
            "watson": self.watson,
            "formula": self.formula,
            "positions": None if self.modes is None else self.modes.positions.tolist(),
            "masses": None if self.modes is None else self.modes.masses.tolist(),
            "dipole_debye": self.dipole,
            "notes": list(self.notes),
        }
