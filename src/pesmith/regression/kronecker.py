"""An exact Gaussian process on a complete n-mode grid.

Each bar potential is its own process. Its kernel is a variance times a product of one-mode squared exponentials
pinned to zero at the origin, and the noise is independent on its values. On a product grid that matrix is a Kronecker
product, which one small eigendecomposition for each mode makes diagonal. The cuts of one order are handled together.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from pesmith.arrays import Array, Indices
from pesmith.records import stored
from pesmith.regression.descent import lbfgs

_BATCH = 1 << 21  # elements
_ROUNDING = 1e-15  # of an eigenvalue, against the largest


def pinned(x: Array, y: Array, length: float) -> tuple[Array, Array, Array]:
    """k(x, y) - k(x, 0) k(0, y) for broadcast x and y, without cancellation; its slope in x; and in log length."""
    a, b = x / length, y / length
    apart, near = np.exp(-0.5 * (a - b) ** 2), np.exp(-0.5 * (a * a + b * b))
    small = np.abs((a * b).real) < 1
    value = np.where(small, near * np.expm1(small * a * b), apart - near)
    return value, (b * apart - a * value) / length, (a * a + b * b) * value - 2 * a * b * apart


def _along(tensors: Array, matrices: Array, axis: int) -> Array:
    """Contract one axis of each cut's tensor (C, g, ..., g) with the first of its matrix (C, g, g)."""
    moved = np.moveaxis(tensors, axis + 1, -1)
    return np.moveaxis((moved.reshape(len(moved), -1, moved.shape[-1]) @ matrices).reshape(moved.shape), -1, axis + 1)


def _spread(vectors: Array, axis: int, order: int) -> Array:
    """(C, g), shaped to broadcast along one axis."""
    return vectors.reshape(len(vectors), *(-1 if k == axis else 1 for k in range(order)))


def _contract(tensor: Array, factors: Sequence[Array]) -> Array:
    """(n,) a tensor contracted on each axis with the rows of (n, g) factors."""
    rest = factors[0] @ tensor.reshape(len(tensor), -1)
    for factor in factors[1:]:
        rest = (factor[:, None] @ rest.reshape(*factor.shape, -1))[:, 0]
    return rest[:, 0]


@stored("bar-processes")
@dataclass(frozen=True, eq=False)
class Bars:
    """The C cuts of k modes, on g nodes an axis.

    Attributes
    ----------
    cuts : (C, k) their modes.
    nodes : (M, g), none zero.
    values : (C, g, ..., g) the bar potentials.
    lengths : (M,).
    variances : (C,).
    noise : a variance.
    """

    cuts: Indices
    nodes: Array
    values: Array
    lengths: Array
    variances: Array
    noise: float

    @property
    def order(self) -> int:
        return self.cuts.shape[1]

    @cached_property
    def _axes(self) -> tuple[Array, Array, Array]:
        """Each mode's eigenvalues, eigenvectors, and the derivative of its matrix by the log length in their basis."""
        matrices, _, changes = pinned(self.nodes[:, :, None], self.nodes[:, None], self.lengths[:, None, None])  # type: ignore[arg-type]
        values, vectors = np.linalg.eigh(matrices)
        return np.maximum(values, 0.0) + _ROUNDING * values[:, -1:], vectors, vectors.mT @ changes @ vectors

    def _turned(self, tensors: Array, back: bool = False, skip: int | None = None) -> Array:
        for axis in range(self.order):
            if axis != skip:
                vectors = self._axes[1][self.cuts[:, axis]]
                tensors = _along(tensors, vectors.mT if back else vectors, axis)
        return tensors

    @cached_property
    def _diagonal(self) -> tuple[Array, Array, Array]:
        """In the eigenbasis: the signal's variances, the inverse of the whole, and α."""
        parts = (_spread(self._axes[0][self.cuts[:, axis]], axis, self.order) for axis in range(self.order))
        signal = reduce(np.multiply, parts, _spread(self.variances[:, None], 0, self.order))
        inverse = 1.0 / (signal + self.noise)
        return signal, inverse, self._turned(self.values) * inverse

    def log_likelihood(self) -> tuple[float, Array]:
        """With its gradient by the logarithms of the lengths, the variances and the noise."""
        signal, inverse, alpha = self._diagonal
        excess = alpha**2 - inverse
        value = -0.5 * (np.sum(alpha**2 / inverse) - np.log(inverse / (2 * np.pi)).sum())
        by_length, count = np.zeros(len(self.lengths)), len(self.cuts)
        for axis, modes in enumerate(self.cuts.T):
            others = signal / _spread(self._axes[0][modes], axis, self.order)
            changes = self._axes[2][modes]
            terms = alpha * _along(alpha, changes, axis) - inverse * _spread(
                np.einsum("cii->ci", changes), axis, self.order
            )
            np.add.at(by_length, modes, (others * terms).reshape(count, -1).sum(axis=1))
        by_variance = (signal * excess).reshape(count, -1).sum(axis=1)
        return float(value), 0.5 * np.concatenate([by_length, by_variance, [self.noise * excess.sum()]])

    def _features(self, q: Array, which: int = 0) -> list[Array]:
        """For each mode (n, g): the covariance with the nodes, or with `which` 1 its slope, in the eigenbasis."""
        pairs = zip(q.T, self.nodes, self.lengths, self._axes[1], strict=True)
        return [pinned(x[:, None], nodes, length)[which] @ vectors for x, nodes, length, vectors in pairs]

    def evaluate(self, q: Array, gradient: bool) -> tuple[Array, Array]:
        total, slopes = np.zeros(len(q), q.dtype), np.zeros_like(q)
        step = max(1, _BATCH * self.nodes.shape[1] // self.values[0].size // 16)
        for start in range(0, len(q), step):
            rows = slice(start, start + step)
            values, changes = self._features(q[rows]), self._features(q[rows], 1) if gradient else []
            for cut, variance, alpha in zip(self.cuts, self.variances, self._diagonal[2], strict=True):
                total[rows] += variance * _contract(alpha, [values[m] for m in cut])
                for mode in cut if gradient else ():
                    slopes[rows, mode] += variance * _contract(
                        alpha, [(changes if m == mode else values)[m] for m in cut]
                    )
        return total, slopes

    @property
    def expansion(self) -> tuple[Array, Array]:
        """Each mode's (g, g) eigenvectors, and the (C, g, ..., g) weights on the products of the `_features`."""
        return self._axes[1], _spread(self.variances[:, None], 0, self.order) * self._diagonal[2]

    def variance(self, q: Array) -> Array:
        squares = [np.square(f) for f in self._features(q)]
        priors, total = pinned(q, q, self.lengths)[0], np.zeros(len(q))  # type: ignore[arg-type]
        for cut, variance, inverse in zip(self.cuts, self.variances, self._diagonal[1], strict=True):
            explained = variance * _contract(inverse, [squares[m] for m in cut])
            total += variance * np.maximum(priors[:, cut].prod(axis=1) - explained, 0.0)
        return total

    def covariance(self, q: Array, densities: Array | None = None) -> Array:
        """Between the values at q; or between the means over the products of the marginals of (L, n) `densities`."""
        features = self._features(q)
        priors = [pinned(x[:, None], x, length)[0] for x, length in zip(q.T, self.lengths, strict=True)]
        if densities is not None:
            features, priors = [densities @ f for f in features], [densities @ p @ densities.T for p in priors]
        size, total = len(priors[0]), np.zeros(priors[0].shape)
        for cut, variance, inverse in zip(self.cuts, self.variances, self._diagonal[1], strict=True):
            outer = reduce(lambda a, b: (a[:, :, None] * b[:, None]).reshape(size, -1), (features[m] for m in cut))
            root = outer * (variance * np.sqrt(inverse.ravel()))
            squares = np.einsum("ik,ik->k", root, root)
            root = root[:, squares > 1e-17 * squares.max()]
            total += variance * reduce(np.multiply, (priors[m] for m in cut)) - root @ root.T
        return total

    def left_out(self, axis: int) -> tuple[Array, Array]:
        """The error at every value, and its variance, when all those at the same node of `axis` are left out.

        One value left out alone would be fixed by the rest of the product, and say nothing of interpolation.
        """
        _, inverse, alpha = self._diagonal
        vectors = self._axes[1][self.cuts[:, axis]].mT
        variances = 1.0 / _along(inverse, vectors**2, axis)
        errors = -self._turned(_along(alpha, vectors, axis) * variances, back=True, skip=axis)
        for other in set(range(self.order)) - {axis}:
            variances = _along(variances, self._axes[1][self.cuts[:, other]].mT ** 2, other)
        return errors, variances


@dataclass(frozen=True)
class _Cost:
    """`theta` holds the logarithms of the lengths, of the variances and of the noise."""

    start: Bars

    @property
    def rows(self) -> int:
        return self.start.values.size

    @cached_property
    def first(self) -> Array:
        return np.log(np.concatenate([self.start.lengths, self.start.variances, [self.start.noise]]))

    @property
    def bounds(self) -> tuple[Array, Array]:
        reach = np.where(np.arange(len(self.first)) < len(self.start.lengths), 2.0, 30.0)
        return self.first - reach, self.first + reach

    def at(self, theta: Array) -> Bars:
        lengths, variances, noise = np.split(np.exp(theta), [len(self.start.lengths), -1])
        return Bars(self.start.cuts, self.start.nodes, self.start.values, lengths, variances, float(noise[0]))

    def retreat(self, theta: Array) -> Array:
        return theta

    def value(self, theta: Array) -> float:
        return self.value_and_gradient(theta)[0]

    def value_and_gradient(self, theta: Array) -> tuple[float, Array]:
        value, gradient = self.at(theta).log_likelihood()
        return -value, -gradient


def fit_bars(cuts: Indices, nodes: Array, values: Array) -> Bars:
    squares = np.square(values).reshape(len(cuts), -1).mean(axis=1) + 1e-24
    cost = _Cost(Bars(cuts, nodes, values, np.abs(nodes).max(axis=1), 10.0 * squares, 1e-9 * float(squares.mean())))
    # Roughly how sharply the data fix each hyperparameter.
    each = values[0].size
    sharpness = np.concatenate(
        [np.full(len(nodes), 10.0 * values.size / len(nodes)), np.full(len(cuts), each / 10), [values.size / 4]]
    )
    return cost.at(lbfgs(cost, cost.first, max(0.1, 2e-3 * values.size), np.diag(sharpness), 6, estimate=False).theta)


@stored("grid-mean")
@dataclass(frozen=True, eq=False)
class GridMean:
    orders: tuple[Bars, ...]
    offset: float

    def evaluate(self, x: Array, gradient: bool = False) -> tuple[Array, Array]:
        values, slopes = zip(*(bars.evaluate(x, gradient) for bars in self.orders), strict=True)
        return np.sum(values, axis=0) + self.offset, np.sum(slopes, axis=0)

    def excludes(self, x: Array) -> np.ndarray:
        """Whether a mode is past its last node by more than a tenth."""
        nodes = 1.1 * self.orders[0].nodes
        return ((x < nodes.min(axis=1)) | (x > nodes.max(axis=1))).any(axis=1)

    def hessian_products(self, x: Array, directions: Array) -> Array:
        size = x.shape[1]
        stepped = (x[:, None] + 1e-30j * np.eye(size)).reshape(-1, size)
        return directions @ (1e30 * self.evaluate(stepped, True)[1].imag.reshape(len(x), size, size))


@stored("grid-variance")
@dataclass(frozen=True, eq=False)
class GridVariance:
    """Off the cuts, the variance also holds a guess at the couplings that the grid leaves out.

    The covariance does not: it is that of the n-mode surface.
    """

    orders: tuple[Bars, ...]

    @property
    def noise(self) -> float:
        return self.orders[0].noise

    def __call__(self, x: Array) -> Array:
        parts = np.array_split(x, 1 + len(x) // 2000)
        return np.concatenate([sum(bars.variance(q) for bars in self.orders) + self._truncation(q) for q in parts])

    def _truncation(self, q: Array) -> Array:
        """Each further mode is taken to change a highest bar potential as the last one changed those below."""
        top = self.orders[-1]
        ratio = top.values.var() / self.orders[-2].values.var() if len(self.orders) > 1 else 1.0
        reach, features, total = np.square(q / top.nodes.std(axis=1)), top._features(q), np.zeros(len(q))
        for cut, variance, alpha in zip(top.cuts, top.variances, top._diagonal[2], strict=True):
            bar = variance * _contract(alpha, [features[m] for m in cut])
            total += bar**2 * np.delete(reach, cut, axis=1).sum(axis=1)
        return min(1.0, ratio) * total

    def covariance(self, x: Array, densities: Array | None = None) -> Array:
        return reduce(np.add, (bars.covariance(x, densities) for bars in self.orders))
