"""Recognising an n-mode grid from its geometries alone."""

from dataclasses import dataclass

import numpy as np
from ase.data import atomic_masses_common

from pesmith.arrays import Array, Indices
from pesmith.molecule.dataset import Dataset

_TOLERANCE = 1e-4  # √u Å: files keep five decimals at least
_MOST_LEVELS = 200  # distinct values along one mode


@dataclass(frozen=True, eq=False)
class Grid:
    """Frame i is `origin` + Σ_k `values[k][places[i, k]]` `axes[k]`.

    Attributes
    ----------
    origin : (N, 3) in Å.
    axes : (M, N, 3) the modes, each of unit mass-weighted length.
    values : for each mode, its rising coordinates in √u Å. One is 0.
    places : (n, M).
    """

    origin: Array
    axes: Array
    values: tuple[Array, ...]
    places: Indices

    @property
    def steps(self) -> Indices:
        """(n, M) how many points from the origin each frame lies along each mode, with the sign."""
        return self.places - np.array([np.abs(values).argmin() for values in self.values], dtype=np.intp)

    @property
    def coupling(self) -> Indices:
        """(n,) how many modes each frame displaces."""
        return np.count_nonzero(self.steps, axis=1)

    def interior(self) -> np.ndarray:
        """(n,) the frames of the grid with half as many points on each axis, less its origin and its rim."""
        ends = (self.places == 0) | (self.places == [len(values) - 1 for values in self.values])
        return ((self.steps % 2 == 0) & ~(ends & (self.steps != 0))).all(axis=1) & (self.coupling > 0)


def find_grid(data: Dataset) -> Grid | None:
    """The grid that the frames lie on, in any order but in one orientation; None if there is none."""
    n, atoms, _ = data.positions.shape
    if n < 5 or not np.isfinite(data.positions).all():
        return None
    roots = np.repeat(np.sqrt(atomic_masses_common[data.numbers]), 3)
    weighted = data.positions.reshape(n, -1) * roots
    middle = np.square(weighted - weighted.mean(axis=0)).sum(axis=1).argmin()
    if (found := _grid_about(weighted - weighted[middle], max(1, 3 * atoms - 5))) is None:
        return None
    axes, values, places = (found[0] / roots).reshape(-1, atoms, 3), *found[1:]
    # A lopsided grid's origin is not its middle, but most frames leave each mode there.
    counts = [np.bincount(column) - 0.5 * (own != 0) for column, own in zip(places.T, values, strict=True)]
    zeros = [own[count.argmax()] for own, count in zip(values, counts, strict=True)]
    shifted = tuple(own - zero for own, zero in zip(values, zeros, strict=True))
    return Grid(data.positions[middle] + np.tensordot(zeros, axes, 1), axes, shifted, places)


def _grid_about(shifts: Array, most: int) -> tuple[Array, tuple[Array, ...], Indices] | None:
    """The shortest shift outside the span of the modes found so far moves only one mode."""
    lengths = np.linalg.norm(shifts, axis=1)
    near = np.argsort(lengths)[:50_000]
    rest = shifts[near]
    axes: list[Array] = []
    while (outside := np.linalg.norm(rest, axis=1) > 10 * _TOLERANCE).any():
        first = near[outside.argmax()]
        along = np.abs(shifts @ shifts[first]) / lengths[first]
        line = np.flatnonzero(lengths**2 - along**2 < (10 * _TOLERANCE) ** 2)
        if len(axes) == most or len(line) < 3:
            return None
        # The farthest point on the line gives its direction best.
        axes.append(shifts[line[lengths[line].argmax()]] / lengths[line].max())
        basis = np.linalg.qr(np.transpose(axes)).Q
        rest = shifts[near] - shifts[near] @ basis @ basis.T
    if not axes:
        return None
    coordinates = shifts @ np.linalg.pinv(axes)
    if np.abs(coordinates @ np.array(axes) - shifts).max() > 10 * _TOLERANCE:
        return None
    values, places = [], np.empty(coordinates.shape, dtype=np.intp)
    for k, q in enumerate(coordinates.T):
        order = q.argsort()
        places[order, k] = np.append(0, np.cumsum(np.diff(q[order]) > 5 * _TOLERANCE))
        values.append(np.bincount(places[:, k], q) / np.bincount(places[:, k]))
        if len(values[-1]) > _MOST_LEVELS:
            return None
        values[-1][np.abs(values[-1]).argmin()] = 0.0
    return np.array(axes), tuple(values), places
