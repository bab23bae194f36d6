"""Hot and shuffled frames of the molecules that ASE knows."""

import numpy as np
from ase.build import molecule


def rattled(name, n=20, spread=0.03, seed=0):
    """Atomic numbers and (n, N, 3) positions."""
    atoms = molecule(name)
    noise = np.random.default_rng(seed).standard_normal((n, len(atoms), 3))
    return atoms.numbers, atoms.positions + spread * noise


def shuffled(numbers, positions, seed=0):
    """Each frame with its like atoms in an order of its own."""
    rng = np.random.default_rng(seed)
    result = positions.copy()
    for frame in result:
        for z in np.unique(numbers):
            frame[numbers == z] = rng.permutation(frame[numbers == z])
    return result
