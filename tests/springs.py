"""An analytic potential for any molecule, which no exchange of like atoms changes: damped Morse pairs, and more."""

import numpy as np
from ase.data import covalent_radii
from geometries import rattled

from pesmith import Dataset


def spring_energy(numbers, positions):
    i, j = np.triu_indices(len(numbers), 1)
    r = np.sqrt(((positions[..., i, :] - positions[..., j, :]) ** 2).sum(-1))
    decay = np.exp(-2.0 * (r - covalent_radii[numbers[i]] - covalent_radii[numbers[j]]))
    bonded = (4.0 * (decay**2 - 2.0 * decay) * np.exp(-((r / 2.0) ** 4))).sum(-1)
    return bonded + 0.02 * (1.0 / r).sum(-1) ** 2 / len(numbers) - 1000.0


def spring_set(name, n, seed=0, spread=0.04):
    """Rattled frames of a molecule that ASE knows, with forces that are exact to rounding."""
    numbers, positions = rattled(name, n, spread, seed)
    steps = 1e-30j * np.eye(3 * len(numbers)).reshape(-1, len(numbers), 3)
    forces = -1e30 * spring_energy(numbers, positions[:, None] + steps).imag.reshape(positions.shape)
    return Dataset(numbers, positions, spring_energy(numbers, positions), forces)
