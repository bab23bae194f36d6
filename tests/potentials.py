"""A cheap analytic water potential, for tests that need labels whose truth is known."""

import numpy as np

from pesmith import Dataset

WATER = np.array([[0.0, 0.0, 0.0], [0.7572, 0.5865, 0.0], [-0.7572, 0.5865, 0.0]])
WATER_MINIMUM = -2080.0


def water_energy(positions):
    """Two Morse bonds and a bend, in eV, for atoms O, H, H."""
    bonds = positions[..., 1:, :] - positions[..., :1, :]
    r = np.sqrt((bonds**2).sum(-1))
    cosine = (bonds[..., 0, :] * bonds[..., 1, :]).sum(-1) / r.prod(-1)
    stretch = 1 - np.exp(-2.2 * (r - 0.9578))
    bend = 2.3 * (cosine + 0.25) ** 2 * (1 - 0.3 * stretch.sum(-1) / 2)
    return WATER_MINIMUM + 5.4 * (stretch**2).sum(-1) + bend


def water_forces(positions):
    """Exact to rounding, by a complex step."""
    steps = 1e-30j * np.eye(9).reshape(9, 3, 3)
    return -1e30 * water_energy(positions[..., None, :, :] + steps).imag.reshape(positions.shape)


def water_set(n=40, seed=0, spread=0.05):
    positions = WATER + spread * np.random.default_rng(seed).standard_normal((n, 3, 3))
    return Dataset([8, 1, 1], positions, water_energy(positions), water_forces(positions))


def central_difference(function, x, step=1e-5):
    """The derivative of `function` with respect to each element of `x`, whose axes come last."""
    steps = step * np.eye(x.size).reshape(-1, *x.shape)
    slopes = np.array([(function(x + dx) - function(x - dx)) / (2 * step) for dx in steps])
    return np.moveaxis(slopes, 0, -1).reshape(slopes.shape[1:] + x.shape)


def water_grid(points=8, coupling=3):
    """An n-mode grid along three mass-orthogonal directions, with its whole-number steps."""
    from itertools import product

    from ase.data import atomic_masses_common

    from pesmith.molecule.frames import internal_directions

    roots = np.repeat(atomic_masses_common[[8, 1, 1]], 3) ** 0.5
    mixed = internal_directions(WATER[None])[0] @ np.random.default_rng(0).normal(size=(3, 3))
    axes = np.linalg.qr(mixed / roots[:, None]).Q.T / roots * np.array([[0.12], [0.15], [0.2]])
    steps = np.array(
        [s for s in product(range(-points // 2, points // 2 + 1), repeat=3) if np.count_nonzero(s) <= coupling]
    )
    positions = WATER + (2 / points * steps @ axes).reshape(-1, 3, 3)
    return Dataset([8, 1, 1], positions, water_energy(positions)), steps
