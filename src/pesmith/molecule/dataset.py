"""Geometries of one molecule with their labels."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from ase.data import atomic_numbers, chemical_symbols
from ase.formula import Formula
from numpy.typing import ArrayLike

from pesmith.arrays import Array, Indices
from pesmith.errors import DataError, name_frames
from pesmith.records import stored


def atomic_number(text: str) -> int:
    """The element that 'Cl', 'CL', 'Cl2' (a numbered atom) or '17' names; 0 if it names none."""
    if text.isdecimal():
        return int(text) if int(text) < len(chemical_symbols) else 0
    return atomic_numbers.get(text.rstrip("0123456789").capitalize(), 0)


def atom_order(numbers: Indices, target: Indices) -> Indices:
    """The atoms to take from `numbers` (..., N) so that the same elements run as in `target` (N,).

    Like atoms keep their order among themselves.
    """
    return np.argsort(numbers, kind="stable")[..., np.argsort(np.argsort(target, kind="stable"))]


def _shaped(name: str, values: ArrayLike, shape: tuple[int, ...]) -> Array:
    """A read-only copy of `values`, whose shape must be `shape`; -1 stands for any length."""
    try:
        array = np.array(values, dtype=float)
    except (TypeError, ValueError):
        raise DataError(f"The {name} are not a regular array of numbers.") from None
    if array.ndim != len(shape) or any(n not in (-1, m) for n, m in zip(shape, array.shape, strict=True)):
        expected = str(shape).replace("-1", "n")
        raise DataError(f"The {name} have shape {array.shape}; expected {expected}.")
    array.flags.writeable = False
    return array


@stored("dataset")
@dataclass(frozen=True, init=False, eq=False, repr=False)
class Dataset:
    """n geometries of one molecule of N atoms, in one atom order. It slices like an array.

    Attributes
    ----------
    numbers : (N,) atomic numbers.
    positions : (n, N, 3), in Å.
    energies : (n,), in eV, or None. NaN marks a frame that has none.
    forces : (n, N, 3), minus the gradient, in eV/Å, or None. NaN marks a frame that has none.
    frames : (n,) where each geometry stood in its file, counted from 0. Messages name frames by it.
    dipoles : (n, 3), in e Å and in the axes of the positions, or None. NaN marks a frame that has none.
    files : (n,) the file of each frame, if several were joined; or None. Model files keep them only in notes.
    """

    numbers: Indices
    positions: Array
    energies: Array | None
    forces: Array | None
    frames: Indices
    dipoles: Array | None
    files: np.ndarray | None = field(metadata={"stored": False})

    def __init__(
        self,
        numbers: ArrayLike,
        positions: ArrayLike,
        energies: ArrayLike | None = None,
        forces: ArrayLike | None = None,
        frames: ArrayLike | None = None,
        dipoles: ArrayLike | None = None,
        files: np.ndarray | None = None,
    ) -> None:
        elements = _shaped("atomic numbers", numbers, (-1,))
        if not np.isin(elements, np.arange(1, len(chemical_symbols))).all():
            raise DataError(f"The atomic numbers {elements.tolist()} are not all those of elements.")
        geometries = _shaped("positions", positions, (-1, len(elements), 3))
        n = len(geometries)
        vars(self).update(
            numbers=elements.astype(np.intp),
            positions=geometries,
            energies=None if energies is None else _shaped("energies", energies, (n,)),
            forces=None if forces is None else _shaped("forces", forces, geometries.shape),
            frames=np.arange(n) if frames is None else _shaped("frames", frames, (n,)).astype(np.intp),
            dipoles=None if dipoles is None else _shaped("dipoles", dipoles, (n, 3)),
            files=files,
        )

    @property
    def symbols(self) -> list[str]:
        return [chemical_symbols[z] for z in self.numbers]

    @property
    def formula(self) -> str:
        return Formula.from_list(self.symbols).format("hill")

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, index: Any) -> "Dataset":
        """The frames at an index, a slice, a list of indices or a mask."""
        keep = np.atleast_1d(np.arange(len(self))[index])
        optional = self.energies, self.forces, self.dipoles, self.files
        energies, forces, dipoles, files = (None if values is None else values[keep] for values in optional)
        return Dataset(self.numbers, self.positions[keep], energies, forces, self.frames[keep], dipoles, files)

    def name(self, index: Any, most: int = 12) -> str:
        """The frames at `index`, in order, for a message: 'frames 7, 19', or 'frames a.out@0, b.out@0'."""
        if self.files is None:
            return name_frames(np.sort(self.frames[index]), most)
        places = sorted(zip(self.files[index], self.frames[index].tolist(), strict=True))
        return name_frames((f"{file}@{frame}" for file, frame in places), most)

    def __repr__(self) -> str:
        labels = [name for name in ("energies", "forces", "dipoles") if getattr(self, name) is not None]
        return f"Dataset({self.formula}, {len(self)} frames, {' and '.join(labels) or 'no labels'})"
