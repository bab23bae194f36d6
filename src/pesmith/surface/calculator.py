"""A surface as an ASE calculator."""

import math
import warnings
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from ase import Atoms
from ase.calculators.calculator import Calculator, all_changes

from pesmith.arrays import Array, Indices
from pesmith.errors import PesmithWarning

if TYPE_CHECKING:
    from pesmith.surface.base import Surface

_JUMP = 0.3  # Å; no step of a trajectory is so long, and no exchange of atoms so short


class SurfaceCalculator(Calculator):
    """Energy and forces, with `results["outside"]` telling whether the geometry lies beyond the data.

    It warns each time the atoms leave the data. The energy's standard deviation costs more than the forces,
    so it is computed only for `get_property("energy_std", atoms)`; likewise "hessian".

    From the second geometry on, while only the positions change, it runs compiled code, and checks the atoms'
    numbering only after a jump or outside the data. ASE's own bookkeeping would take longer, so it is cut short.
    """

    implemented_properties = ["energy", "free_energy", "forces", "energy_std", "hessian"]  # noqa: RUF012

    def __init__(self, surface: "Surface") -> None:
        super().__init__()
        self.surface = surface
        self._was_outside = False
        self._order: Indices | None = None

    def _get_name(self) -> str:
        return "pesmith"

    @cached_property
    def _step(self) -> Callable[[Array], tuple[float, Array]] | None:
        return self.surface.stepper()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_step"}

    def check_state(self, atoms: Atoms, tol: float = 1e-15) -> list[str]:
        """A free molecule's energy depends on nothing else. Any change counts, however small."""
        if self.atoms is None:
            return list(all_changes)
        old = self.atoms
        pairs = ("positions", old.positions, atoms.positions), ("numbers", old.numbers, atoms.numbers)
        return [name for name, a, b in (*pairs, ("pbc", old.pbc, atoms.pbc)) if a.tobytes() != b.tobytes()]

    def get_property(self, name: str, atoms: Atoms | None = None, allow_calculation: bool = True) -> Any:
        moved = allow_calculation and atoms is not None and self.check_state(atoms) == ["positions"]
        if moved and name in ("energy", "free_energy", "forces") and self._advance(atoms):  # type: ignore[arg-type]
            return self.results[name].copy() if name == "forces" else self.results[name]
        return super().get_property(name, atoms, allow_calculation)

    def _advance(self, atoms: Atoms) -> bool:
        """Whether the quick way gave the results."""
        if self._step is None or self._order is None:
            return False
        positions = atoms.positions[self._order]
        energy, arranged = self._step(positions)
        if not math.isfinite(energy):
            return False
        outside = bool(self.surface.is_outside(positions[None], np.array([energy]))[0])
        jumped = np.abs(atoms.positions - self.atoms.positions).max() > _JUMP
        # A correction's region is its baseline's, which renumbers for itself.
        doubtful = outside or jumped or getattr(self.surface, "baseline", None) is not None
        if doubtful and not np.array_equal(self._arrange(atoms), self._order):
            return False
        self.atoms.positions[:] = atoms.positions
        forces = np.empty_like(arranged)
        forces[self._order] = arranged
        self._record(energy, forces, outside)
        return True

    def _arrange(self, atoms: Atoms) -> Indices:
        """The order that puts the atoms in the surface's numbering."""
        places = self.surface.arrange(atoms)[1]
        return np.arange(len(atoms)) if places is None else places[0].argsort()

    def calculate(
        self,
        atoms: Atoms | None = None,
        properties: Sequence[str] = ("energy",),
        system_changes: Sequence[str] = tuple(all_changes),
    ) -> None:
        atoms = self.atoms if atoms is None else atoms
        assert atoms is not None
        found = self.surface.predict(atoms, std="energy_std" in properties)
        self.atoms, self._order = atoms.copy(), self._arrange(atoms)
        self._record(float(found.energy), found.forces, bool(found.outside))
        if found.energy_std is not None:
            self.results["energy_std"] = float(found.energy_std)
        if "hessian" in properties:
            self.results["hessian"] = self.surface.hessian(atoms)

    def _record(self, energy: float, forces: Array, outside: bool) -> None:
        self.results = {"energy": energy, "free_energy": energy, "forces": forces, "outside": outside}
        left, self._was_outside = outside and not self._was_outside, outside
        if left:
            warnings.warn(
                "This geometry lies outside the surface's training data, so its energy and "
                "forces cannot be trusted. Compute points near it and fit again.",
                PesmithWarning,
                stacklevel=2,
            )
