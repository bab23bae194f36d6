"""A surface as an ASE calculator."""

import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ase import Atoms
from ase.calculators.calculator import Calculator, all_changes

from pesmith.errors import PesmithWarning

if TYPE_CHECKING:
    from pesmith.surface.base import Surface


class SurfaceCalculator(Calculator):
    """Energy and forces, with `results["outside"]` telling whether the geometry lies beyond the data.

    It warns each time the atoms leave the data. The energy's standard deviation costs more than the forces,
    so it is computed only for `get_property("energy_std", atoms)`; likewise "hessian".
    """

    implemented_properties = ["energy", "free_energy", "forces", "energy_std", "hessian"]  # noqa: RUF012

    def __init__(self, surface: "Surface") -> None:
        super().__init__()
        self.surface = surface
        self._was_outside = False

    def _get_name(self) -> str:
        return "pesmith"

    def calculate(
        self,
        atoms: Atoms | None = None,
        properties: Sequence[str] = ("energy",),
        system_changes: Sequence[str] = tuple(all_changes),
    ) -> None:
        atoms = self.atoms if atoms is None else atoms
        assert atoms is not None
        found = self.surface.predict(atoms, std="energy_std" in properties)
        self.atoms = atoms.copy()
        energy, outside = float(found.energy), bool(found.outside)
        self.results = {"energy": energy, "free_energy": energy, "forces": found.forces, "outside": outside}
        if found.energy_std is not None:
            self.results["energy_std"] = float(found.energy_std)
        if "hessian" in properties:
            self.results["hessian"] = self.surface.hessian(atoms)
        left, self._was_outside = outside and not self._was_outside, outside
        if left:
            warnings.warn(
                f"This geometry lies outside the surface's training data, so its energy ({energy:.4f} eV) and "
                "forces cannot be trusted. Compute points near it and fit again.",
                PesmithWarning,
                stacklevel=2,
            )
