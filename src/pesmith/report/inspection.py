"""What a data file holds, and whether it could be fitted."""

from typing import Any

import numpy as np

from pesmith.errors import DataError, InputError
from pesmith.files import PathLike
from pesmith.formats.datasets import read
from pesmith.molecule.check import check
from pesmith.molecule.symmetry import find_symmetry


def inspect_data(source: PathLike, **reading: Any) -> dict[str, Any]:
    """Plain facts, in eV and Å. What would stop a fit is among the "notes", so long as the geometries open."""
    try:
        data, notes = read(source, **reading), []
    except InputError as error:
        data, notes = read(source, labels=False, **reading), [str(error)]
    if not notes:
        try:
            notes = list(check(data).notes)
        except DataError as error:
            notes = [str(error)]
    finite = data.positions[np.isfinite(data.positions).all(axis=(1, 2))]
    facts = {"formula": data.formula, "atoms": data.symbols, "frames": len(data)}
    if len(finite):
        facts["permutations"] = len(find_symmetry(data.numbers, finite).permutations)
    if data.energies is not None and len(energies := data.energies[np.isfinite(data.energies)]):
        facts["energy"] = {"min": energies.min(), "max": energies.max(), "std": energies.std()}
    if data.forces is not None and len(forces := data.forces[np.isfinite(data.forces)]):
        facts["forces"] = {"rms": np.sqrt(np.mean(forces**2)), "max": np.abs(forces).max()}
    return {**facts, "notes": notes}
