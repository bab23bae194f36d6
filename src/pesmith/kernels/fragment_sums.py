"""Predictions with `Fragments`: f(x) = Σ_j a_j k(x, c_j) + the slope of k(x, c_j) along t_j.

With W the (terms, links) matrix of inverse squared length scales, and δ and t taken link by link,

    u = -W δ² / 2        s = W (δ t)        f = Σ a f(u) + f'(u) s

Loading Numba takes longer than one geometry does without it, so a process's first geometry is done in NumPy.
"""

import sys
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from pesmith.arrays import Array
from pesmith.linalg.threads import thread_map

if TYPE_CHECKING:
    from pesmith.kernels.fragments import Fragments

_BATCH = 1 << 14  # values of the radial function at once, so that they stay in cache


def numba_is_cold() -> bool:
    return "numba" not in sys.modules


def _compare(kernel: "Fragments", x: Array, others: Array) -> tuple[Array, Array, tuple[Array, ...]]:
    """δ, and the weighted radial function with two derivatives, between x (F,) and `others` (n, F). Also W."""
    terms = kernel.terms
    matrix = np.zeros((len(terms.factors), len(terms.left)))
    matrix[np.repeat(np.arange(len(matrix)), np.diff(terms.starts)), terms.links] = terms.w
    delta = x[terms.left, None] - others.T[terms.right]
    u = -0.5 * (matrix @ (delta * delta))
    return matrix, delta, tuple(terms.factors[:, None] * f for f in kernel.radial(1).derivatives(u))


def one_row(kernel: "Fragments", x: Array, jets: Array) -> Array:
    """(p, n) the covariances of the value at x (F,) with `jets`."""
    matrix, delta, f = _compare(kernel, x, jets[:, 0])
    slopes = np.zeros((jets.shape[2], len(jets)))
    np.add.at(slopes, kernel.terms.right, delta * (matrix.T @ f[1]))
    return np.vstack([f[0].sum(axis=0), np.einsum("jek,kj->ej", jets[:, 1:], slopes)])


@dataclass(eq=False)
class FragmentSum:
    """`centres` and `directions` are (n, F), and `weights` (n,)."""

    kernel: "Fragments"
    centres: Array
    weights: Array
    directions: Array
    _used: bool = False

    def evaluate(self, x: Array, gradient: bool) -> tuple[Array, Array]:
        """f (n,) at features x (n, F), and its gradient, which may be left at zero unless asked for."""
        first, self._used = not self._used, True
        if first and len(x) == 1 and numba_is_cold():
            found = [self._in_numpy(x[0])]
        else:
            self._lanes  # noqa: B018  (made before the threads need it)
            parts = np.array_split(np.ascontiguousarray(x), -(-len(x) // 8))
            found = [
                pair
                for part in thread_map(lambda part: [self.at(row, gradient) for row in part], parts)
                for pair in part
            ]
        values, slopes = zip(*found, strict=True)
        return np.array(values), np.array(slopes)

    def _in_numpy(self, x: Array) -> tuple[float, Any]:
        terms = self.kernel.terms
        matrix, delta, f = _compare(self.kernel, x, self.centres)
        t = self.directions.T[terms.right]
        s = matrix @ (delta * t)
        on_delta = t * (matrix.T @ f[1]) - delta * (matrix.T @ (self.weights * f[1] + s * f[2]))
        return np.sum(self.weights * f[0] + s * f[1]), np.bincount(terms.left, on_delta.sum(axis=1), len(x))

    @cached_property
    def _lanes(self) -> tuple[Any, list[tuple[Array, ...]]]:
        from pesmith.linalg.lanes import in_lanes

        arrays = [in_lanes(part) for part in (self.centres, self.weights[:, None], self.directions)]
        batches = -(-len(self.centres) * len(self.kernel.terms.factors) // _BATCH)
        parts = zip(*(np.array_split(array, min(batches, len(array))) for array in arrays), strict=True)
        return self.kernel.radial(self.kernel.lanes), list(parts)

    def at(self, x: Array, gradient: bool = True) -> tuple[float, Array]:
        """f and its gradient at one x (F,), compiled."""
        import pesmith.kernels.fragment_loops as loops

        radial, parts = self._lanes
        terms, value, slopes = tuple(self.kernel.terms), 0.0, np.zeros(len(x))
        for centres, weights, directions in parts:
            u, s = loops.sum_forward(terms, x, centres, directions)
            f = radial.derivatives(u, 1 + gradient)
            value += loops.sum_value(terms[-1], weights, s, f[0], f[1])
            if gradient:
                loops.sum_back(terms, x, centres, weights, directions, s, f, slopes)
        return value, slopes
