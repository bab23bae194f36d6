"""What a data file holds, and whether it could be fitted."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from pesmith.errors import DataError, InputError
from pesmith.files import PathLike
from pesmith.formats.datasets import read
from pesmith.formats.sources import is_operator_file, split_slice
from pesmith.formats.tables import columns, holds_geometries, is_all_numbers
from pesmith.formats.text import read_text
from pesmith.formats.unpacking import TooLarge
from pesmith.molecule.check import check
from pesmith.molecule.symmetry import find_symmetry


def inspect_other(path: PathLike) -> dict[str, Any] | None:
    """Plain facts of an operator file or a FEREBUS config; None for anything else."""
    if not (path := Path(path)).is_file():
        return None
    if is_operator_file(path):
        from pesmith.formats.mop import read_mop

        field = read_mop(path)
        return {
            "kind": "force field",
            "terms": len(field.potential.coefficients),
            "coupling": int(field.potential.order),
            "harmonic (cm-1)": field.frequencies.round(2).tolist(),
        }
    if path.suffix.lower() == ".toml":
        from pesmith.ferebus.config import read_config

        atoms = [f"{system.name}_{atom}" for system in read_config(path).systems for atom in system.frames]
        return {"kind": "FEREBUS config; `ferebus -r -c FILE` gives its settings", "atoms": atoms}
    return None


def inspect_table(source: str) -> dict[str, Any] | None:
    """Plain facts of a table that holds no geometries, or of bare numbers; None for anything else."""
    path, keep = split_slice(source)
    with suppress(ValueError):  # the caller has a better message
        if is_all_numbers(text := read_text(path)) and text.strip():
            values = np.loadtxt(re.sub("[dD]", "e", text).splitlines(), ndmin=2)[keep]
            sizes = {"rows": len(values), "least": values.min(axis=0).tolist(), "most": values.max(axis=0).tolist()}
            return {"kind": "numbers without a header", **sizes}
        if (table := columns(text)) is not None and not holds_geometries(table):
            return {"kind": "table of features", "rows": len(range(len(table))[keep]), "columns": list(table.cells)}
    return None


def inspect_data(source: PathLike | Sequence[PathLike], **reading: Any) -> dict[str, Any]:
    """Plain facts, in eV and Å. What would stop a fit is among the "notes", so long as the geometries open."""
    try:
        data, notes = read(source, **reading), []
    except TooLarge:
        raise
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
