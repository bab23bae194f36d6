"""The check that runs before every fit. It refuses faulty data and never guesses a repair."""

from dataclasses import dataclass, replace

import numpy as np

from pesmith.arrays import Array
from pesmith.errors import DataError
from pesmith.molecule import scales
from pesmith.molecule.dataset import Dataset
from pesmith.molecule.duplicates import match, pair_distances
from pesmith.molecule.work import force_factor

_OVERLAP = 0.1  # Å; real sets go down to 0.2 on purpose, to wall off holes
_ENERGY_CONFLICT = 1e-3  # eV
_FORCE_CONFLICT = 0.05  # eV/Å
_NO_FORCES = "fit to the energies alone with --no-forces"


@dataclass(frozen=True)
class Checked:
    """The frames fit for training, and the warnings that the caller should pass on.

    `duplicates` is the one among those that names repeated geometries, or "".
    """

    data: Dataset
    notes: tuple[str, ...]
    duplicates: str

    @property
    def grid_notes(self) -> tuple[str, ...]:
        """A symmetric molecule's grid holds each point's mirror images, which are no fault there."""
        return tuple(note for note in self.notes if note != self.duplicates)


def check(data: Dataset, *, forces: bool = True) -> Checked:
    """Raise DataError for data that would give a wrong surface, and leave out repeated geometries.

    With `forces=False` the forces are dropped unseen.
    """
    if data.energies is None:
        raise DataError("The data have no energies, so there is nothing to fit.")
    if len(data.numbers) < 2:
        raise DataError("A surface needs at least 2 atoms.")
    if not forces:
        data = replace(data, forces=None)
    _require_three(data)
    _require_finite(data)
    notes = scales.check_lengths(data.numbers, data.positions, _energies(data))
    overlapping = pair_distances(data.positions).min(axis=1) < _OVERLAP
    _refuse(data, overlapping, f"Two atoms are within {_OVERLAP} Å of each other in {{}}. Mend or remove that.")
    if data.forces is not None:
        _require_physical(data, data.forces)

    data, duplicates, conflicts = _distinct(data)
    repeats = [note for note in (duplicates, conflicts) if note]
    _require_three(data, *repeats)
    energies = _energies(data)
    if np.ptp(energies) == 0:
        raise DataError("All the energies are equal. Check that --energy-key names the right value.")
    if data.forces is not None and (factor := force_factor(data.positions, energies, data.forces)) is not None:
        raise DataError(force_fault(factor))
    stiffness = scales.stiffness_notes(data.numbers, data.positions, energies)
    return Checked(data, (*notes, *repeats, *stiffness), duplicates)


def _energies(data: Dataset) -> Array:
    assert data.energies is not None
    return data.energies


def _refuse(data: Dataset, faulty: np.ndarray | np.bool, message: str) -> None:
    if faulty.any():
        raise DataError(message.format(data.name(faulty)))


def _require_three(data: Dataset, *reasons: str) -> None:
    if len(data) < 3:
        raise DataError(" ".join([f"A fit needs at least 3 distinct frames, not {len(data)}.", *reasons]))


def _require_finite(data: Dataset) -> None:
    for name, values, remedy in (
        ("positions", data.positions, "Mend or remove that."),
        ("energies", data.energies, "Mend or remove that."),
        ("forces", data.forces, f"Mend or remove that, or {_NO_FORCES}."),
    ):
        if values is not None:
            usable = (abs(values) < 1e100).reshape(len(data), -1).all(axis=1)  # squares must not overflow
            _refuse(data, ~usable, f"The {name} are missing or not finite in {{}}. {remedy}")


def _require_physical(data: Dataset, forces: Array) -> None:
    sizes = np.linalg.norm(forces, axis=(1, 2))
    # Integration grids leave a net force of some meV/Å an atom.
    allowed = 0.02 * np.sqrt(len(data.numbers)) + 0.1 * np.maximum(sizes, np.median(sizes))
    net = np.linalg.norm(forces.sum(axis=1), axis=1)
    _refuse(
        data,
        net > allowed,
        f"The forces do not sum to zero in {{}} (up to {net.max():.3g} eV/Å), as those on a free molecule "
        f"must. They may be placeholders, or zeroed on fixed atoms. Check --forces-key, or {_NO_FORCES}.",
    )
    blank = (sizes == 0) & (_energies(data) > _energies(data).min())
    if blank.sum() > 1:  # one may be a true saddle point
        _refuse(
            data,
            blank,
            f"All the forces are exactly 0 in {{}}, like placeholders. Remove them, or {_NO_FORCES}.",
        )


def force_fault(factor: float) -> str:
    """What to tell a user whose forces are `factor` times what they should be."""
    faults = []
    if factor < 0:
        faults.append(
            "The forces look like gradients: they point uphill in energy. Add --gradients, or drop it if you gave it."
        )
    if factor > 0 or not 1 / 1.5 < -factor < 1.5:
        faults.append(
            f"The forces are about {abs(factor):.3g} times as large as the energies imply. "
            + scales.force_unit_advice(abs(factor))
        )
    return " ".join(faults)


def _distinct(data: Dataset) -> tuple[Dataset, str, str]:
    """The first copy of each geometry, or none where its copies disagree; and a note, or "", on each kind left out."""
    found = match(data, data)
    _, first, group = np.unique(found.index, return_index=True, return_inverse=True)
    energies = _energies(data)
    lowest, force_gaps = np.full(len(first), np.inf), np.zeros(len(data))
    np.minimum.at(lowest, group, energies)
    gaps = energies - lowest[group]
    if data.forces is not None:
        turned = found.carry(data.forces)
        force_gaps = abs(turned - data.forces).max(axis=(1, 2))
    conflicting = np.isin(group, group[(gaps > _ENERGY_CONFLICT) | (force_gaps > _FORCE_CONFLICT)])
    original = first[group]
    repeated = (original != np.arange(len(data))) & ~conflicting

    duplicates = conflicts = ""
    if repeated.any():
        duplicates = (
            f"Left out {data.name(repeated)}: duplicates of "
            f"{data.name(np.unique(original[repeated]))}, up to rotation, reflection and "
            "exchange of like atoms. Copies would make the held-out errors look too small."
        )
    if conflicting.any():
        worst = np.maximum(gaps / _ENERGY_CONFLICT, force_gaps / _FORCE_CONFLICT).argmax()
        members = group == group[worst]
        gap = f"energies {gaps[members].max():.3g} eV apart"
        if force_gaps[members].max() > _FORCE_CONFLICT:
            gap += f" and forces {force_gaps[members].max():.3g} eV/Å apart"
        conflicts = (
            f"Left out {data.name(conflicting)}: conflicting labels on the same geometry. "
            f"At worst, {data.name(members)} have {gap}."
        )
    return data[~(repeated | conflicting)], duplicates, conflicts
