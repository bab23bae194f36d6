"""Whether elements that the user listed are in the order of the geometry's atoms."""

import warnings
from itertools import combinations

import numpy as np
from ase.data import chemical_symbols, covalent_radii

from pesmith.arrays import Array, Indices
from pesmith.errors import DataError, PesmithWarning

_MOST_ATOMS = 30


def check_order(numbers: Indices, positions: Array) -> None:
    """Refuse, or warn of, an order under which a low-lying (N, 3) geometry's bonds are far less likely than another."""
    if not 2 < len(numbers) <= _MOST_ATOMS or not np.isfinite(positions).all():
        return
    distances = np.linalg.norm(positions[:, None] - positions, axis=2) + 1e-9 + np.diag([np.inf] * len(numbers))

    def strain(order: Indices) -> float:
        """Each atom's shortest bond, against the covalent radii."""
        radii = covalent_radii[order]
        return float(np.square(np.log((distances / (radii[:, None] + radii)).min(axis=1))).sum())

    def swapped(order: Indices, pair: tuple[int, int]) -> Indices:
        other = order.copy()
        other[list(pair)] = order[list(pair[::-1])]
        return other

    best, pairs = numbers, list(combinations(range(len(numbers)), 2))
    while strain(found := min((swapped(best, pair) for pair in pairs), key=strain)) < strain(best):
        best = found
    gain = strain(numbers) - strain(best)
    message = f"The bond lengths suggest --atoms {','.join(chemical_symbols[z] for z in best)}, not the order given."
    if gain > 0.15 and strain(best) < 0.02 * len(best):
        raise DataError(f"{message} A wrong order would impose the wrong symmetry.")
    if gain > max(0.02, 0.3 * strain(numbers)):
        warnings.warn(message, PesmithWarning, stacklevel=3)
