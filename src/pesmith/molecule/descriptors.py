"""Descriptors: the features of a geometry that a kernel sees, with their derivatives.

A descriptor computes F features, unchanged by translation and rotation. The kernel takes d of them at a time,

    K(x, x') = mean over r in rows and c in columns of k(x[r], x'[c]),

which makes it invariant to reflection and to the group of exchanges as well. Features of one orbit must share
a length scale for that to hold.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from ase.data import chemical_symbols

from pesmith.arrays import Array, Indices
from pesmith.errors import DataError, choose
from pesmith.molecule import internal
from pesmith.records import stored

DESCRIPTORS = ("log", "inverse", "distance", "internal")

Feature = tuple[str, tuple[int, ...], int]  # a kind, its atoms and a sign

_SPELLINGS = {
    "log-distance": "log",
    "log-distances": "log",
    "inverse-distance": "inverse",
    "inverse-distances": "inverse",
    "distances": "distance",
    "internals": "internal",
}
# Each function of a distance, and its derivative.
_FUNCTIONS: dict[str, tuple[Callable[[Array], Array], Callable[[Array], Array]]] = {
    "log": (np.log, lambda r: 1 / r),
    "inverse": (lambda r: 1 / r, lambda r: -1 / r**2),
    "distance": (lambda r: r, np.ones_like),
}


@dataclass(frozen=True, eq=False)
class Descriptor(ABC):
    """F features of a molecule with (N,) atomic `numbers` and a group of (G, N) `permutations`.

    Positions are (n, N, 3), in Å.
    """

    name: str
    numbers: Indices
    permutations: Indices

    @property
    @abstractmethod
    def columns(self) -> Indices:
        """(Gc, d) the features of each image of the kernel's second geometry, the identity first."""

    @property
    @abstractmethod
    def rows(self) -> Indices:
        """(Gr, d) the same for its first geometry."""

    @property
    @abstractmethod
    def orbits(self) -> Indices:
        """(d,) which of the length scales 0 ... k - 1 each feature takes."""

    @property
    @abstractmethod
    def periods(self) -> Array:
        """(d,) 2 pi for a dihedral, and otherwise 0."""

    @property
    @abstractmethod
    def labels(self) -> tuple[str, ...]:
        """d names such as "r(C1,H3)", with atoms counted from 1."""

    @abstractmethod
    def features(self, positions: Array) -> Array:
        """(n, F)."""

    @abstractmethod
    def jacobian(self, positions: Array) -> Array:
        """(n, F, 3N) derivatives J of the features."""

    @abstractmethod
    def pull(self, positions: Array, gradient: Array) -> Array:
        """(n, N, 3) the Cartesian form J'g of an (n, F) gradient g. Must be analytic in complex positions."""

    def curvature(self, positions: Array, gradient: Array) -> Array:
        """(n, 3N, 3N) the sum over features of g_f d²x_f/dr dr, exact to rounding by a complex step."""
        n, atoms, _ = positions.shape
        size, step = 3 * atoms, 1e-30
        stepped = positions[:, None] + 1j * step * np.eye(size).reshape(size, atoms, 3)
        pulled = self.pull(stepped.reshape(-1, atoms, 3), np.repeat(gradient, size, axis=0))
        return pulled.imag.reshape(n, size, size) / step

    def _label(self, kind: str, atoms: tuple[int, ...]) -> str:
        return f"{kind}({','.join(f'{chemical_symbols[self.numbers[a]]}{a + 1}' for a in atoms)})"


@stored("distances")
@dataclass(frozen=True, eq=False)
class Distances(Descriptor):
    """ln r, 1/r or r for the F = d = N(N - 1)/2 pairs of atoms, in the order of `numpy.triu_indices`.

    An exchange only reorders the pairs, so averaging over one of the kernel's two geometries is enough.
    """

    @cached_property
    def pairs(self) -> Indices:
        """(2, F) the atoms of each pair."""
        return np.array(np.triu_indices(len(self.numbers), 1))

    @cached_property
    def columns(self) -> Indices:
        i, j = self.pairs
        index = np.zeros((len(self.numbers),) * 2, dtype=np.intp)
        index[i, j] = index[j, i] = np.arange(len(i))
        return index[self.permutations[:, i], self.permutations[:, j]]

    @cached_property
    def rows(self) -> Indices:
        return self.columns[:1]

    @cached_property
    def orbits(self) -> Indices:
        return np.unique(self.columns.min(0), return_inverse=True)[1]

    @cached_property
    def periods(self) -> Array:
        return np.zeros(self.pairs.shape[1])

    @cached_property
    def labels(self) -> tuple[str, ...]:
        return tuple(self._label("r", (i, j)) for i, j in self.pairs.T)

    def features(self, positions: Array) -> Array:
        return _FUNCTIONS[self.name][0](self._separations(positions)[1])

    def jacobian(self, positions: Array) -> Array:
        slopes = self._slopes(positions)
        n, size, _ = slopes.shape
        jacobian = np.zeros((n, size, len(self.numbers), 3), dtype=slopes.dtype)
        jacobian[:, np.arange(size), self.pairs[0]] = slopes
        jacobian[:, np.arange(size), self.pairs[1]] = -slopes
        return jacobian.reshape(n, size, 3 * len(self.numbers))

    def pull(self, positions: Array, gradient: Array) -> Array:
        return self._incidence @ (gradient[:, :, None] * self._slopes(positions))

    @cached_property
    def _incidence(self) -> Array:
        """(N, F): 1 for the first atom of a pair and -1 for the second."""
        atoms = np.eye(len(self.numbers))
        return atoms[:, self.pairs[0]] - atoms[:, self.pairs[1]]

    def _separations(self, positions: Array) -> tuple[Array, Array]:
        vectors = positions[:, self.pairs[0]] - positions[:, self.pairs[1]]
        return vectors, np.sqrt(np.einsum("nfx,nfx->nf", vectors, vectors))

    def _slopes(self, positions: Array) -> Array:
        """(n, F, 3) the gradient of each feature with respect to its first atom."""
        vectors, r = self._separations(positions)
        return vectors * (_FUNCTIONS[self.name][1](r) / r)[:, :, None]


class Chains(Descriptor):
    """Features that each depend on a few atoms."""

    @property
    @abstractmethod
    def _features(self) -> list[Feature]: ...

    def _values(self, kind: str, chains: Array) -> Array:
        return internal.values(kind, chains)

    def _slopes(self, kind: str, chains: Array) -> Array:
        return internal.slopes(kind, chains)

    @cached_property
    def _blocks(self) -> list[tuple[str, Indices, Indices, Array]]:
        """For each kind, the places (f,), atoms (f, m) and signs (f,) of its features."""
        blocks: dict[str, list[tuple[int, tuple[int, ...], int]]] = {}
        for place, (kind, atoms, sign) in enumerate(self._features):
            blocks.setdefault(kind, []).append((place, atoms, sign))
        arrays = {kind: [np.array(part) for part in zip(*block, strict=True)] for kind, block in blocks.items()}
        return [(kind, places, atoms, signs) for kind, (places, atoms, signs) in arrays.items()]

    def features(self, positions: Array) -> Array:
        features = np.empty((len(positions), len(self._features)), dtype=np.result_type(positions, float))
        for kind, places, atoms, signs in self._blocks:
            features[:, places] = signs * self._values(kind, positions[:, atoms])
        return features

    def jacobian(self, positions: Array) -> Array:
        n, size = len(positions), len(self._features)
        jacobian = np.zeros((n, size, len(self.numbers), 3), dtype=positions.dtype)
        for kind, places, atoms, signs in self._blocks:
            slopes = self._slopes(kind, positions[:, atoms])
            jacobian[:, places[:, None], atoms] = signs[:, None, None] * slopes
        return jacobian.reshape(n, size, 3 * len(self.numbers))

    def pull(self, positions: Array, gradient: Array) -> Array:
        pulled = np.zeros_like(positions)
        for kind, places, atoms, signs in self._blocks:
            terms = (signs * gradient[:, places])[:, :, None, None] * self._slopes(kind, positions[:, atoms])
            pulled += np.eye(len(self.numbers))[:, atoms.ravel()] @ terms.reshape(len(terms), atoms.size, 3)
        return pulled


@stored("internals")
@dataclass(frozen=True, eq=False)
class Internals(Chains):
    """The d `coordinates` of a Z-matrix (see `pesmith.molecule.internal`), for every image of a geometry.

    An exchange turns a Z-matrix into a different one, so the F features hold the distinct coordinates of all
    the images, and the kernel is averaged over both geometries. A reflection only changes signs, which the
    kernel must not notice when done to both; so mirror images are among the columns alone.
    """

    coordinates: tuple[internal.Coordinate, ...]

    @cached_property
    def _table(self) -> tuple[list[Feature], Indices]:
        """The kind, atoms and sign of each feature, and the columns."""
        chiral = any(kind in internal.CHIRAL for kind, _ in self.coordinates)
        index: dict[Feature, int] = {}
        columns = []
        for mirror in (1, -1) if chiral else (1,):
            for p in self.permutations.tolist():
                for kind, atoms in self.coordinates:
                    chain = tuple(p[a] for a in atoms)  # every kind reads the same backwards
                    feature = (kind, min(chain, chain[::-1]), mirror if kind in internal.CHIRAL else 1)
                    columns.append(index.setdefault(feature, len(index)))
        return list(index), np.reshape(columns, (-1, len(self.coordinates)))

    @cached_property
    def columns(self) -> Indices:
        return self._table[1]

    @cached_property
    def rows(self) -> Indices:
        return self.columns[: len(self.permutations)]

    @cached_property
    def orbits(self) -> Indices:
        return np.arange(len(self.coordinates))

    @cached_property
    def periods(self) -> Array:
        return np.array([2 * np.pi * (kind == "dihedral") for kind, _ in self.coordinates])

    @cached_property
    def labels(self) -> tuple[str, ...]:
        return tuple(self._label(kind, atoms) for kind, atoms in self.coordinates)

    @property
    def _features(self) -> list[Feature]:
        return self._table[0]


def make_descriptor(name: str, numbers: Indices, positions: Array, permutations: Indices) -> Descriptor:
    """One of `DESCRIPTORS`, for (n, N, 3) frames in one numbering and their group of (G, N) permutations."""
    name = choose("descriptor", _SPELLINGS.get(str(name).lower(), name), DESCRIPTORS)
    numbers = np.asarray(numbers, dtype=np.intp)
    if len(numbers) < 2:
        raise DataError("A single atom has no geometry to describe. Give a molecule of two atoms or more.")
    if name == "internal":
        return Internals(name, numbers, permutations, tuple(internal.z_matrix(numbers, positions, permutations)))
    return Distances(name, numbers, permutations)
