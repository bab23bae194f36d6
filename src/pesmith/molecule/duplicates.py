"""Finding the same geometry twice, however it was moved, mirrored or had its like atoms exchanged.

Sorted distances propose pairs; only superposing the atoms confirms one. Distances alone would confuse
homometric geometries, and barely change when a planar molecule bends out of its plane.
"""

from dataclasses import dataclass, replace

import numpy as np

from pesmith.arrays import Array, Indices
from pesmith.molecule.dataset import Dataset

TOLERANCE = 1e-5  # Å, root mean square over the coordinates: it allows for files with five decimals
_REACH = np.sqrt(12) * TOLERANCE  # the most that this can change the distances, root mean square
_BATCH = 200_000  # atom pairs in work at once


@dataclass(frozen=True)
class Matches:
    """Where each of n geometries stands in another set.

    Geometry i, centred, is `other[index[i]][order[i]] @ rotation[i]`, centred. Forces map alike.

    Attributes
    ----------
    index : (n,) the place of a matching geometry in the other set, or -1.
    order : (n, N) the atom of that geometry which stands for each atom of this one.
    rotation : (n, 3, 3) orthogonal matrices, which may reflect.
    """

    index: Indices
    order: Indices
    rotation: Array

    def carry(self, vectors: Array) -> Array:
        """The other set's `vectors` (m, N, 3) at each match, renumbered and turned. Rows without one mean nothing."""
        return vectors[self.index[:, None], self.order] @ self.rotation

    def label(self, data: Dataset, other: Dataset) -> Dataset:
        """`data` with the labels of its matches in `other`, turned and renumbered; NaN where it has none."""
        if not len(other):
            return replace(data, energies=np.full(len(data), np.nan), forces=None, dipoles=None)
        assert other.energies is not None
        blank, forces, dipoles = np.where(self.index < 0, np.nan, 1.0), None, None
        if other.forces is not None:
            forces = blank[:, None, None] * self.carry(other.forces)
        if other.dipoles is not None:
            dipoles = blank[:, None] * np.einsum("ni,nij->nj", other.dipoles[self.index], self.rotation)
        return replace(data, energies=blank * other.energies[self.index], forces=forces, dipoles=dipoles)


def pair_distances(positions: Array) -> Array:
    """The distances (n, N(N-1)/2) between the atoms of geometries (n, N, 3), in `np.triu_indices` order."""
    after = range(1, positions.shape[1])
    rows = [np.linalg.norm(positions[:, i:] - positions[:, i - 1 : i], axis=2) for i in after]
    return np.concatenate(rows, axis=1)


def match(data: Dataset, other: Dataset) -> Matches:
    """Find each geometry of `data` in `other`, whose atoms may be in any order.

    Copies of one geometry all get the same match, so `match(data, data).index` labels the duplicates.
    """
    n, size, _ = data.positions.shape
    found = Matches(np.full(n, -1), np.tile(np.arange(size), (n, 1)), np.tile(np.eye(3), (n, 1, 1)))
    if size < 2 or sorted(data.numbers) != sorted(other.numbers):
        return found
    ours = np.sort(pair_distances(data.positions))
    theirs = ours if other is data else np.sort(pair_distances(other.positions))

    # Sorting along one direction leaves each geometry a short window of candidates.
    weights = np.sqrt(np.arange(1.0, 1 + ours.shape[1]))
    weights /= np.sqrt(len(weights) * (weights @ weights))
    keys, wanted = theirs @ weights, ours @ weights
    ranking = np.argsort(keys, kind="stable")
    at, stop = np.searchsorted(keys[ranking], [wanted - _REACH, wanted + _REACH])
    unlike = data.numbers[:, None] != other.numbers
    active = np.flatnonzero(at < stop)
    while len(active):
        candidates = ranking[at[active]]
        if other is data:
            found.index[active[candidates == active]] = active[candidates == active]
        close = np.mean((ours[active] - theirs[candidates]) ** 2, axis=1) <= _REACH**2
        close = np.flatnonzero(close & (found.index[active] < 0))
        step = 1 + _BATCH // size**2
        for start in range(0, len(close), step):
            i, j = active[close[start : start + step]], candidates[close[start : start + step]]
            same, order, rotation = _superpose(data.positions[i], other.positions[j], unlike)
            found.index[i[same]], found.order[i[same]], found.rotation[i[same]] = j[same], order, rotation
        at[active] += 1
        active = active[(found.index[active] < 0) & (at[active] < stop[active])]
    return found


def _in_axes(positions: Array, first: Indices, second: Indices) -> Array:
    """Centred geometries turned so that one atom lies on the x axis and another in the xy plane."""
    rows = np.arange(len(positions))
    axes, triangle = np.linalg.qr(np.stack([positions[rows, first], positions[rows, second]], 2), "complete")
    axes[:, :, :2] *= np.where(np.diagonal(triangle, axis1=1, axis2=2) < 0, -1, 1)[:, None]
    return positions @ axes


def _superpose(a: Array, b: Array, unlike: np.ndarray) -> tuple[Indices, Indices, Array]:
    """The pairs (a[k], b[k]) that are one geometry, with the atom order and rotation that take b to a.

    Two atoms fix an orientation up to a mirror, so it is enough to try the atoms of b that could be those.
    """
    a, b = a - a.mean(axis=1, keepdims=True), b - b.mean(axis=1, keepdims=True)
    rows = np.arange(len(a))
    radii = np.linalg.norm(a, axis=2)
    first = radii.argmax(axis=1)
    second = np.linalg.norm(np.cross(a, a[rows, first, None]), axis=2).argmax(axis=1)
    slack = 2 * TOLERANCE * np.sqrt(a[0].size)

    def could_be(atom: Indices) -> np.ndarray:
        return ~unlike[atom] & (abs(np.linalg.norm(b, axis=2) - radii[rows, atom, None]) <= slack)

    span = np.linalg.norm(a[rows, first] - a[rows, second], axis=1)
    apart = abs(np.linalg.norm(b[:, :, None] - b[:, None], axis=3) - span[:, None, None]) <= slack
    pair, p, q = np.nonzero(could_be(first)[:, :, None] & could_be(second)[:, None] & apart)
    turned = _in_axes(b[pair], p, q)
    pair, turned = np.tile(pair, 2), np.concatenate([turned, turned * [1, 1, -1]])
    overlap = _in_axes(a, first, second)[pair] @ turned.mT - (turned**2).sum(axis=2)[:, None] / 2
    order = np.where(unlike, -np.inf, overlap).argmax(axis=2)  # the nearest like atom

    moved = b[pair[:, None], order]
    left, _, right = np.linalg.svd(moved.mT @ a[pair])
    rotation = left @ right
    fits = np.flatnonzero(np.mean((moved @ rotation - a[pair]) ** 2, axis=(1, 2)) <= TOLERANCE**2)
    same, best = np.unique(pair[fits], return_index=True)
    return same, order[fits[best]], rotation[fits[best]]
