"""Surfaces given by formulas, for tests of what is computed from a surface."""

import numpy as np
from potentials import central_difference

from pesmith import Surface


class Analytic(Surface):
    """`energy` takes (..., N, 3) positions, and must be analytic in complex ones."""

    def __init__(self, numbers, energy, dipole=None, outside=None):
        self._numbers, self.energy, self.dipole, self.outside = np.array(numbers), energy, dipole, outside

    @property
    def numbers(self):
        return self._numbers

    def summary(self):
        return {"method": "formula", "solver": "none", "n_train": 0}

    def evaluate(self, positions, forces):
        if not forces:
            return self.energy(positions), None
        steps = 1e-30j * np.eye(positions[0].size).reshape(-1, *positions.shape[1:])
        return self.energy(positions), -1e30 * self.energy(positions[:, None] + steps).imag.reshape(positions.shape)

    def uncertainty(self, positions):
        return np.zeros(len(positions))

    def second_derivatives(self, positions):
        slopes = [central_difference(lambda y: -self.evaluate(y[None], True)[1], x) for x in positions]
        return np.reshape(slopes, (len(positions), positions[0].size, -1))

    def is_outside(self, positions, energies):
        return np.zeros(len(positions), dtype=bool) if self.outside is None else self.outside(positions)

    def dipoles(self, positions):
        return self.dipole and self.dipole(positions)


def distance(x, a, b):
    return np.sqrt(((x[..., a, :] - x[..., b, :]) ** 2).sum(-1))


def cosine(x, a, centre, b):
    product = ((x[..., a, :] - x[..., centre, :]) * (x[..., b, :] - x[..., centre, :])).sum(-1)
    return product / (distance(x, a, centre) * distance(x, b, centre))


def morse(r, depth, steepness, length):
    return depth * (1 - np.exp(-steepness * (r - length))) ** 2


def carbon_dioxide(x):
    """For atoms C, O, O."""
    return sum(morse(distance(x, 0, a), 8.0, 2.45, 1.16) for a in (1, 2)) + 4.8 * (1 + cosine(x, 1, 0, 2))


def pyramid(x, angle=106.7, stiffness=2.0):
    """Like ammonia, for atoms N, H, H, H. Its barrier to inversion rises as the angle closes."""
    bends = sum((cosine(x, a, 0, b) - np.cos(np.radians(angle))) ** 2 for a, b in ((1, 2), (1, 3), (2, 3)))
    return sum(morse(distance(x, 0, a), 4.8, 2.1, 1.01) for a in (1, 2, 3)) + stiffness * bends


def peroxide(x):
    """For atoms O, O, H, H. The distance between the hydrogens sets the dihedral."""
    bonds = morse(distance(x, 0, 1), 2.3, 2.4, 1.45) + sum(morse(distance(x, a, a + 2), 5, 2.2, 0.96) for a in (0, 1))
    bends = (cosine(x, 2, 0, 1) + 0.17) ** 2 + (cosine(x, 3, 1, 0) + 0.17) ** 2
    return bonds + 2.8 * bends + 1.2 * (distance(x, 2, 3) - 2.4) ** 2


CARBON_DIOXIDE = np.array([[0, 0, 0], [0, 0, 1.16], [0, 0, -1.16]])
PYRAMID = np.array([[0, 0, 0.38], *([0.94 * np.cos(t), 0.94 * np.sin(t), 0] for t in np.radians([0, 120, 240]))])
PEROXIDE = np.array([[0, 0, 0], [0, 0, 1.45], [0.94, 0, -0.16], [-0.4, 0.85, 1.61]])
