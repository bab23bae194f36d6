"""The n-mode expansion: a function as a sum of bar potentials, each a polynomial in a few modes.

A cut is the function with some modes displaced and the rest at zero. Its bar potential is what is left of it once
those of all its subsets are taken away, so it vanishes whenever one of its coordinates does.
"""

from collections.abc import Callable, Mapping
from functools import cache
from itertools import combinations
from math import comb

import numpy as np
from numpy.polynomial.hermite import hermgauss

from pesmith.arrays import Array, Indices
from pesmith.vibration.operators import Operator

Cut = tuple[int, ...]
Function = Callable[[Array], Array]  # of (n, M) coordinates

_BATCH = 20_000  # points


def bar_values(cuts: Mapping[Cut, Array]) -> dict[Cut, Array]:
    """Bar potentials from cuts on product grids with the same nodes for a mode throughout.

    A cut of k modes has shape (n_1, ..., n_k, ...). Every subset of a cut must be present, down to ().
    """
    bars: dict[Cut, Array] = {}
    for cut in sorted(cuts, key=len):
        bars[cut] = np.array(cuts[cut], dtype=float)
        for size in range(len(cut)):
            for subset in combinations(cut, size):
                bars[cut] -= bars[subset][tuple(slice(None) if mode in subset else None for mode in cut)]
    return bars


@cache
def _powers(size: int, degree: int) -> Indices:
    """(T, size) every list of powers, each at least 1, whose sum is at most `degree`."""
    return np.diff(list(combinations(range(1, degree + 1), size)), prepend=0)


def fit_bar(
    cut: Cut, points: Array, values: Array, degree: int, flips: Indices, weights: Array | None = None
) -> list[Operator]:
    """Least-squares polynomials through bar `values` (n, c) at any `points` (n, k) of a cut: one for each column.

    No power exceeds what the distinct points on its axis determine. Terms that change sign under one of `flips`
    (G, M) are left out; a row of ones imposes nothing.
    """
    powers = _powers(len(cut), degree)
    distinct = [np.count_nonzero(np.unique(axis)) for axis in points.T]
    powers = powers[(powers <= distinct).all(axis=1) & ~(powers @ (flips[:, cut].T < 0) % 2).any(axis=1)]
    scales = abs(points).max(axis=0)
    roots = np.ones((len(points), 1)) if weights is None else np.sqrt(weights)[:, None]
    design = roots * np.ones(len(powers))
    for axis, column in zip((points / scales).T, powers.T, strict=True):
        design *= np.vander(axis, degree + 1, True)[:, column]
    norms = np.linalg.norm(design, axis=0)
    solution = np.linalg.lstsq(design / norms, roots * values)[0].T / (norms * np.prod(scales**powers, axis=1))
    factors = np.zeros((len(powers), flips.shape[1]), dtype=np.int8)
    factors[:, cut] = powers
    return [Operator(coefficients, factors) for coefficients in solution]


def expand(
    function: Function, ranges: Array, order: int, resolution: int = 0, flips: Indices | None = None
) -> list[Operator]:
    """The expansion to `order` modes of each component of `function`, (n, M) to (n,) or (n, c), less its value at 0.

    `ranges` (M, 2) bound the coordinates. Each step of `resolution` adds two nodes an axis and two degrees. If the
    function is unchanged by (G, M) `flips` of sign, equivalent points are evaluated once.
    """
    size = len(ranges)
    flips = np.ones((1, size), dtype=np.intp) if flips is None else flips
    parts = []
    for k in range(1, min(order, size) + 1):
        nodes, weights, degree = _rule(ranges, k, resolution)
        cuts = [cut for j in range(k + 1) for cut in combinations(range(size), j)]
        for cut, values in bar_values(_evaluate(function, cuts, nodes, flips)).items():
            if len(cut) == k:
                index = np.indices(values.shape[:k]).reshape(k, -1).T
                points, shares = nodes[cut, index], weights[cut, index].prod(axis=1)
                parts.append(fit_bar(cut, points, values.reshape(len(index), -1), degree, flips, shares))
    return [Operator.sum(component) for component in zip(*parts, strict=True)]


def count_points(size: int, order: int, resolution: int) -> int:
    """The points of the largest cuts of `expand` for `size` modes, before symmetry."""
    return comb(size, order) * _rule(np.ones((1, 2)), order, resolution)[0].size ** order


def _rule(ranges: Array, k: int, resolution: int) -> tuple[Array, Array, int]:
    """Nodes (M, n), their weights and the total degree for cuts of k modes.

    The weights follow a Gaussian somewhat wider than the states: the corners of a cut are far above any level,
    and would spoil the fit where it matters.
    """
    steps = max(0, resolution - 2 * max(0, k - 4))
    if k == 1:
        x = np.cos(np.pi * (np.arange(40) + 0.5) / 40)[::-1]
        weights, degree = np.exp(-8 * x**2), min(14 + 2 * steps, 22)
    else:
        x, weights = hermgauss(max(4, 12 - 2 * k) + 2 * steps)
        x, degree = x / max(4.0, x[-1]), 8 + 2 * steps
    nodes = abs(x) * ranges[:, (x > 0).astype(int)]
    return nodes, np.broadcast_to(weights, nodes.shape), degree


def _evaluate(function: Function, cuts: list[Cut], nodes: Array, flips: Indices) -> dict[Cut, Array]:
    size, n = nodes.shape
    points, places, count = [], {}, 0
    for cut in cuts:
        index = np.arange(n ** len(cut)).reshape((n,) * len(cut))
        images = [np.flip(index, tuple(np.flatnonzero(signs[list(cut)] < 0))) for signs in flips]
        distinct, inverse = np.unique(np.min([index, *images], axis=0), return_inverse=True)
        q = np.zeros((len(distinct), size))
        if cut:
            q[:, cut] = nodes[cut, np.transpose(np.unravel_index(distinct, index.shape))]
        points.append(q)
        places[cut], count = count + inverse.reshape(index.shape), count + len(q)
    values = np.concatenate([function(q) for q in np.array_split(np.concatenate(points), 1 + count // _BATCH)])
    return {cut: values.reshape(count, -1)[where] for cut, where in places.items()}
