"""Repulsion beyond the data, so that a hot trajectory is turned back where the learned function might fall away."""

from dataclasses import dataclass

import numpy as np
from ase.data import covalent_radii

from pesmith.arrays import Array, Indices
from pesmith.molecule.bonds import BONDED
from pesmith.molecule.descriptors import Distances
from pesmith.records import stored

_HEIGHT = 300.0  # eV: 0.3 at a tenth beyond its foot, 2.4 at a fifth
_SHORT, _LONG = 0.85, 1.25  # of the shortest and the longest distance in the data
_CONTACT = 0.6  # Å beyond the covalent radii; atoms farther apart need not repel
_INTACT = 1.5  # a bond that never passed this many times the radii is taken not to break
_CORE, _BROKEN = 0.7, 2.0  # times the radii: the limits of any bond


@stored("wall")
@dataclass(frozen=True, eq=False)
class Wall:
    """V = height Σ (shortest / r - 1)₊³ + (r / longest - 1)₊³ over pairs. It is zero in and around the data.

    `stiffness` is 1 / longest for a bond that stayed intact, and 0 for every other pair.
    """

    descriptor: Distances
    shortest: Array
    stiffness: Array
    height: float = _HEIGHT

    @classmethod
    def of(cls, numbers: Indices, positions: Array, classes: Indices) -> "Wall":
        """Pairs of atoms with the same number in `classes` are equivalent."""
        descriptor = Distances("distance", numbers, np.arange(len(numbers))[None])
        r, (i, j) = descriptor.features(positions), descriptor.pairs
        low, high = pooled_range(r, classes)
        radii = covalent_radii[numbers[i]] + covalent_radii[numbers[j]]
        contact, longest = radii + _CONTACT, _LONG * high
        if ((r.min(axis=0) < BONDED * radii) & (r.max(axis=0) > _INTACT * radii)).any():
            # Where one bond comes and goes, so may others that these frames happen not to show.
            contact, longest = _CORE * radii, np.maximum(longest, _BROKEN * radii)
        return cls(descriptor, np.minimum(_SHORT * low, contact), (high < _INTACT * radii) / longest)

    def _excess(self, r: Array) -> tuple[Array, ...]:
        return tuple(0.5 * (z + abs(z)) for z in (self.shortest / r - 1.0, r * self.stiffness - 1.0))

    def energy(self, positions: Array) -> Array:
        inner, outer = self._excess(self.descriptor.features(positions))
        return self.height * (inner * inner * inner + outer * outer * outer).sum(axis=1)

    def _derivatives(self, positions: Array) -> tuple[Array, Array]:
        """V' and V'' of each pair."""
        r = self.descriptor.features(positions)
        (inner, outer), rate = self._excess(r), self.shortest / r**2
        first = outer**2 * self.stiffness - inner**2 * rate
        second = outer * self.stiffness**2 + inner * rate * (rate + inner / r)
        return 3.0 * self.height * first, 6.0 * self.height * second

    def gradient(self, positions: Array) -> Array:
        return self.descriptor.pull(positions, self._derivatives(positions)[0])

    def hessian(self, positions: Array) -> Array:
        (first, second), jacobian = self._derivatives(positions), self.descriptor.jacobian(positions)
        along = jacobian.transpose(0, 2, 1) @ (second[:, :, None] * jacobian)
        return along + self.descriptor.curvature(positions, first)


def pooled_range(x: Array, classes: Indices) -> tuple[Array, Array]:
    """The least and the greatest value in each column of x (n, F), or in any other column of its class."""
    alike = classes[:, None] == classes
    return np.where(alike, x.min(axis=0), np.inf).min(axis=1), np.where(alike, x.max(axis=0), -np.inf).max(axis=1)
