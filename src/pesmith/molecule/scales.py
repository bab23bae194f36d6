"""Whether lengths and energies are of the size that chemical bonds have, and which unit would mend them."""

from itertools import permutations

import numpy as np
from ase.data import covalent_radii

from pesmith import units
from pesmith.arrays import Array, Indices
from pesmith.errors import DataError
from pesmith.molecule.duplicates import pair_distances

_COVALENT = (1, 5, 6, 7, 8, 9, 14, 15, 16, 17, 34, 35, 53)  # whose bonds the covalent radii predict well
_NOBLE = (2, 10, 18, 36, 54, 86)
_SHORTEST = "The shortest bond of the lowest frames is {:.3g} times the sum of the covalent radii."
_FORCE_UNITS = (
    "eV/angstrom",
    "hartree/angstrom",
    "hartree/bohr",
    "kcal/mol/angstrom",
    "eV/bohr",
    "kJ/mol/angstrom",
    "kJ/mol/nm",
)


def _pairs(numbers: Indices) -> tuple[Indices, Array]:
    """The two elements (P, 2) of each pair of atoms, and the sum of their covalent radii (P,)."""
    elements = np.sort(numbers[np.transpose(np.triu_indices(len(numbers), 1))])
    return elements, covalent_radii[elements].sum(axis=1)


def check_lengths(numbers: Indices, positions: Array, energies: Array) -> list[str]:
    """Refuse lengths in the wrong unit. Where stretched bonds would look the same, return a note instead.

    The lowest frames decide, since their shortest bond is near the sum of the covalent radii.
    """
    elements, radii = _pairs(numbers)
    ratios = pair_distances(positions) / radii
    low = np.argsort(energies)[: 1 + len(energies) // 10]
    covalent = np.isin(elements, _COVALENT)
    shortest = ratios.min(axis=1)
    typical = float(np.median(shortest[low]))
    found = _SHORTEST.format(typical)
    # Multiple bonds come down to 0.77, and to 0.6 where they involve a metal.
    if typical < (0.67 if covalent.all() else 0.55):
        cause = "Å were read as bohr: give --length-unit angstrom"
        if typical < 0.2:
            cause = "they are in nm: give --length-unit nm"
        raise DataError(f"{found} The lengths look as if {cause}.")
    if typical > 50:
        raise DataError(f"{found} The lengths look like pm: give --length-unit pm.")

    bonding = covalent.any(axis=1) & ~np.isin(elements, _NOBLE).any(axis=1)
    if not bonding.any():
        return []
    shortest = ratios[:, bonding].min(axis=1)
    typical = float(np.median(shortest[low]))
    # Hydrogen and fluorine alone make real bonds that long: 1.4 in H3+, and 1.7 in H2+ and F2-.
    least, most = (1.95, 3.6) if set(numbers) in ({1}, {9}) else (1.42, 2.45)
    if not least < typical < most:
        return []
    found = _SHORTEST.format(typical)
    # In a scan of stretched bonds the lowest frames are the shortest; round a minimum they are not.
    round_a_minimum = np.mean(shortest < 0.999 * shortest[low].min()) >= 0.2
    if round_a_minimum or (len(numbers) > 3 and numbers.max() > 1):
        raise DataError(f"{found} The lengths look like bohr read as Å: give --length-unit bohr.")
    return [f"{found} Unless every bond was stretched on purpose, give --length-unit bohr."]


def stiffness_notes(numbers: Indices, positions: Array, energies: Array) -> list[str]:
    """A note if the energies vary far less, or far more, than the changes in bond length would make them."""
    elements, radii = _pairs(numbers)
    distances = pair_distances(positions)
    kinds = elements @ [1000, 1]
    for kind in np.unique(kinds):  # so that it does not matter which of the like atoms are bonded
        distances[:, kinds == kind] = np.sort(distances[:, kinds == kind])
    rest = np.median(distances[np.argsort(energies)[: 1 + len(energies) // 4]], axis=0)
    bonds = (rest < 1.25 * radii) & np.isin(elements, _COVALENT).all(axis=1)
    # A generic Morse bond, 4.5 eV deep: right to a factor of about three.
    strain = 4.5 * np.sum(np.expm1(2.3 * (1 - distances[:, bonds] / rest[bonds])) ** 2, axis=1)
    expected, spread = _spread(strain), _spread(energies)
    if len(energies) < 10 or expected < 1e-3:
        return []
    found = f"The energies spread over {spread:.2g} eV, where the bond lengths suggest {expected:.2g} eV."
    # A narrow band of energies, as in a slice of a sorted file, is flat too, but does not follow the strain.
    follows = np.min(np.corrcoef(np.argsort(np.argsort([strain, energies])))) > 0.25
    if spread < expected / 5 and follows:
        return [f"{found} They look like hartree read as eV. If so, give --energy-unit hartree."]
    if spread > max(10 * expected, 2):  # bends can cost much with no change in the bonds, but not this much
        return [f"{found} They may be in a smaller unit, such as kcal/mol or cm-1. Check --energy-unit."]
    return []


def _spread(values: Array) -> float:
    return float(np.ptp(np.percentile(values, [15, 85])))


def energy_unit_advice(factor: float) -> str:
    """The unit whose numbers, read as eV, are `factor` times too large."""
    misses = {name: abs(np.log(factor * size)) for name, size in units.ENERGY.items()}
    name = min(misses, key=misses.__getitem__)
    likely = f"They look like {name} read as eV. If so, give --energy-unit {name}."
    return likely if misses[name] < 0.25 else "Check --energy-unit against the program that made the data."


def force_unit_advice(factor: float) -> str:
    """The mix-ups of units that would make forces `factor` times too large."""
    misses = {
        (true, taken): abs(np.log(units.force(taken) / units.force(true) / factor))
        for true, taken in permutations(_FORCE_UNITS, 2)
    }
    # Of the mix-ups that fit about as well as the best, the most common come first.
    likely = [pair for pair, miss in misses.items() if miss < min(0.25, min(misses.values()) + 0.08)]
    likely.sort(key=lambda pair: sum(map(_FORCE_UNITS.index, pair)))
    causes = [
        f"If {true} was read as {taken} ({units.force(taken) / units.force(true):.5g} times), "
        f"give --force-unit {true}. "
        for true, taken in likely[:3]
    ]
    return "".join(causes) + "Check --force-unit and --energy-unit against the program that made the data."
