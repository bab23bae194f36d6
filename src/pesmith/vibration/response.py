"""How the levels answer a change in the surface.

To first order a state's energy moves by the mean of the change over its density. One set of points serves all the
states, each with its own weights, so the levels are linear in the energies at those points; and for a Gaussian
process their covariance follows in closed form.
"""

from dataclasses import dataclass

import numpy as np

from pesmith.arrays import Array
from pesmith.vibration.wavefunctions import Wavefunctions

_BINS = 160


@dataclass(frozen=True, eq=False)
class Response:
    """`weights @ δV(points)` is the change of each excitation energy; in the ground state's row, of the zero point.

    Attributes
    ----------
    points : (n, M) dimensionless coordinates. The first is the origin, from which the zero point is measured.
    weights : (states, n). Each row sums to zero.
    shares : (states, n) the part of each state's density that each point stands for.
    """

    points: Array
    weights: Array
    shares: Array

    def shifts(self, change: Array) -> tuple[Array, Array]:
        """(states,) the response to a `change` (n,) of the surface at the points, and its sampling error."""
        return self.weights @ change, np.sqrt(self.weights[:, 1:] ** 2 @ change[1:] ** 2)

    @property
    def densities(self) -> Array:
        """(states + 1, n) each state's weights before the ground state's are taken off; then those of the origin."""
        origin = np.eye(1, len(self.points))
        lowest = self.weights[self._ground] + origin
        return np.vstack([self.weights + np.where(self._ground[:, None], origin, lowest), origin])

    @property
    def _ground(self) -> np.ndarray:
        return self.weights[:, 0] != 0

    def std(self, covariance: Array) -> Array:
        """(states,) from the covariance of the surface's means over the `densities`."""
        unit = np.eye(len(covariance))
        differences = unit[:-1] - np.where(self._ground[:, None], unit[-1], unit[:-1][self._ground])
        return np.sqrt(np.maximum(level_variances(differences, covariance), 0.0))


def level_variances(weights: Array, covariance: Array) -> Array:
    """The variance of each row of `weights` (L, n) times values with this (n, n) `covariance`."""
    return ((weights @ covariance) * weights).sum(axis=1)


def sobol(count: int, size: int, seed: int) -> Array:
    """(count, size) quasi-random points in the unit cube."""
    from scipy.stats import qmc  # slow to import, and `compute` has no use for it

    return qmc.Sobol(size, rng=seed).random_base2(int(np.ceil(np.log2(max(2, count)))))[:count]


def linear_response(wavefunctions: Wavefunctions, importance: Array, count: int = 2048, seed: int = 0) -> Response:
    """Quasi-random points from a mixture of the states, in proportion to their `importance`.

    The weights are then adjusted so that the first four moments along every mode are exact. `count` is best a power
    of two.
    """
    states, grids = wavefunctions.states, wavefunctions.states.field.grids
    uniform = sobol(count, len(grids) + 1, seed)
    mixture = importance * np.where(np.arange(len(importance)) == states.ground, 2.0, 1.0)
    source = np.searchsorted(np.cumsum(mixture / mixture.sum())[:-1], uniform[:, 0])
    points, proposals = np.empty((count, len(grids))), np.tile(mixture[:, None], count)
    moments = [np.ones((len(mixture), 1))]
    for mode, grid in enumerate(grids):
        edges = np.linspace(grid.low, grid.high, _BINS + 1)
        centres = (edges[1:] + edges[:-1]) / 2
        masses = wavefunctions.densities(mode, centres) * (edges[1] - edges[0])
        moments.append(masses @ centres[:, None] ** np.arange(1, 5))
        masses = 0.95 * masses + 0.05 * masses.mean(axis=0) + 1e-14  # fills the nodes, which coupling displaces
        masses /= masses.sum(axis=1, keepdims=True)
        for s, totals in enumerate(np.cumsum(masses, axis=1)):
            points[source == s, mode] = np.interp(uniform[source == s, mode + 1], [0, *totals], edges)
        proposals *= _BINS * masses[:, np.searchsorted(edges[1:-1], points[:, mode])]
    shares = np.square(wavefunctions.values(points)) / proposals.sum(axis=0)
    shares /= shares.sum(axis=1, keepdims=True)

    powers = np.column_stack([np.ones(count), (points[:, :, None] ** np.arange(1, 5)).reshape(count, -1)])
    weights = np.empty_like(shares)
    for s, (own, exact) in enumerate(zip(shares, np.hstack(moments), strict=True)):
        weights[s] = own * (1 + powers @ np.linalg.solve((powers.T * own) @ powers, exact - own @ powers))
    is_ground = np.arange(len(weights))[:, None] == states.ground
    weights = np.hstack([-1.0 * is_ground, weights - weights[states.ground] * ~is_ground])
    return Response(np.pad(points, ((1, 0), (0, 0))), weights, np.pad(shares, ((0, 0), (1, 0))))
