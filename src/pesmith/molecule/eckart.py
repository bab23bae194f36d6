"""Normal coordinates of any geometry, in the Eckart frame of a non-linear reference."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from ase.data import atomic_masses_common

from pesmith.arrays import Array, Indices
from pesmith.molecule.descriptors import Descriptor
from pesmith.molecule.symmetry import Symmetry
from pesmith.records import stored

_EPSILON = np.cross(np.eye(3)[:, None], np.eye(3))  # Levi-Civita
_NEWTON_STEPS = 16  # enough for moments of inertia 2000 times apart


def _cofactors(matrix: Array) -> Array:
    return np.cross(matrix[[1, 2, 0]], matrix[[2, 0, 1]])


def _polar(matrix: Array, planar: bool) -> Array:
    """U Vᵀ of a (3, 3) `matrix` by arithmetic alone, which a tape can record: Newton's X ← (X + X⁻ᵀ) / 2.

    The cofactors share its singular vectors, and fill in the third singular value, which a plane lacks.
    """
    matrix = matrix / np.sqrt(np.sum(matrix * matrix))
    determinant = _cofactors(matrix)[0] @ matrix[0] + 1e-100  # a flat geometry may take either sign
    turn = matrix + _cofactors(matrix) * (1.0 if planar else determinant / abs(determinant))
    for _ in range(_NEWTON_STEPS):
        turn = 0.5 * (turn + (cofactors := _cofactors(turn)) / (cofactors[0] @ turn[0]))
    return turn


@stored("normal-coordinates")
@dataclass(frozen=True, eq=False)
class NormalCoordinates(Descriptor):
    """The q with which `origin` + Σ q_k `axes[k]` is the geometry, once that is moved and turned or mirrored to fit.

    `origin` (N, 3) has its centre of mass at zero. The 3N - 6 `axes` (M, N, 3) neither translate nor rotate it.
    """

    origin: Array
    axes: Array

    @cached_property
    def columns(self) -> Indices:
        return np.arange(len(self.axes))[None]

    @property
    def rows(self) -> Indices:
        return self.columns

    @property
    def orbits(self) -> Indices:
        return self.columns[0]

    @property
    def periods(self) -> Array:
        return np.zeros(len(self.axes))

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(f"mode {k + 1}" for k in range(len(self.axes)))

    @cached_property
    def masses(self) -> Array:
        return atomic_masses_common[self.numbers][:, None]

    @cached_property
    def duals(self) -> Array:
        """(M, N, 3), which pick out each q and are blind to translations and small rotations."""
        weighted = (self.masses * self.axes).reshape(len(self.axes), -1)
        return np.linalg.solve(weighted @ self.axes.reshape(weighted.shape).T, weighted).reshape(self.axes.shape)

    def _aligned(self, positions: Array) -> tuple[Array, Array, Array]:
        """y = (x - centre) R; R; and the matrix that takes a small turn of y to its Eckart torque."""
        x = positions - (self.masses * positions).sum(axis=1, keepdims=True) / self.masses.sum()
        anchor = self.masses * self.origin
        if x.dtype == object:  # traced, on its way to compiled code
            planar = np.linalg.matrix_rank(self.origin, tol=1e-4) < 3
            turn = np.array([_polar(overlap, bool(planar)) for overlap in x.mT @ anchor])
        else:
            left, _, right = np.linalg.svd(x.real.mT @ anchor)
            turn = left @ right
        for _ in range(1 + np.iscomplexobj(x)):
            overlap = (y := x @ turn).mT @ anchor
            inertia = np.trace(overlap, axis1=1, axis2=2)[:, None, None] * np.eye(3) - overlap
            if np.iscomplexobj(x):  # one Newton step carries a complex step into the rotation
                angle = -np.linalg.solve(inertia, np.cross(anchor, y).sum(axis=1)[:, :, None])[:, :, 0]
                turn = turn @ (np.eye(3) + np.einsum("kij,nk->nij", _EPSILON, angle))
        return y, turn, inertia

    def features(self, positions: Array) -> Array:
        return np.tensordot(self._aligned(positions)[0] - self.origin, self.duals, ((1, 2), (1, 2)))

    def pull(self, positions: Array, gradient: Array) -> Array:
        y, turn, inertia = self._aligned(positions)
        on_y = np.tensordot(gradient, self.duals, 1)
        multiplier = np.linalg.solve(inertia.mT, np.cross(y, on_y).sum(axis=1)[:, :, None]).mT
        return (on_y - np.cross(multiplier, self.masses * self.origin)) @ turn.mT

    def jacobian(self, positions: Array) -> Array:
        n, size = len(positions), len(self.axes)
        return self.pull(np.repeat(positions, size, axis=0), np.tile(np.eye(size), (n, 1))).reshape(n, size, -1)


@stored("nearest-numbering")
@dataclass(frozen=True, eq=False)
class NearestNumbering(Symmetry):
    """Of the exchanges in the group, applies the one that brings a geometry nearest to `origin`."""

    origin: Array | None = None

    def renumber(self, positions: Array) -> Indices | None:
        assert self.origin is not None
        first = super().renumber(positions)
        orders = np.tile(self.permutations[0], (len(positions), 1)) if first is None else first
        x, masses = np.take_along_axis(positions, orders[:, :, None], 1), atomic_masses_common[self.numbers][:, None]
        overlaps = np.array(
            [
                np.linalg.svd(x[:, p].mT @ (masses * self.origin), compute_uv=False).sum(axis=1)
                for p in self.permutations
            ]
        )
        overlaps[0] *= 1 + 1e-9  # a symmetry of the origin ties, and should change nothing
        best = overlaps.argmax(axis=0)
        return np.take_along_axis(orders, self.permutations[best], 1) if best.any() else first
