"""A sum of rational quadratic kernels, each on a few features: the kernel of f(x) = Σ_g Σ_a f_g(x[a]).

`Sum`, `Scaled` and `Averaged` can say the same. This class is for when there are hundreds of terms and most
directions leave most features alone.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any, NamedTuple, Self

import numpy as np

from pesmith.arrays import Array, Indices
from pesmith.kernels.algebra import Scaled, Sum
from pesmith.kernels.averaged import Averaged
from pesmith.kernels.base import Features, Gradient, Kernel, Tile, Want
from pesmith.kernels.coordinates import Coordinates
from pesmith.kernels.fragment_sums import numba_is_cold, one_row
from pesmith.kernels.radial import RationalQuadratic
from pesmith.records import stored


def work(terms: int, features: int) -> int:
    """The radial function costs as much as thirty features."""
    return terms * (features + 30)


@stored("fragment")
@dataclass(frozen=True, eq=False)
class Fragment:
    """One function of d features, and the places where it is used.

    Attributes
    ----------
    rows : (A, d) its features in each place.
    columns : (B, d) the same, in each of the B / A orders to which it is indifferent.
    owners : (d,) which of its length scales 0, 1, ... each feature takes. Those orders must keep them.
    """

    name: str
    rows: Indices
    columns: Indices
    owners: Indices


class Terms(NamedTuple):
    """The kernel as flat lists. Term t is `factors[t]` times the radial function of row image `rows[t]` and
    column image `columns[t]`. It has the entries from `starts[t]` to `starts[t + 1]`, each with a link, the
    length scale that owns it, and w, its inverse square. Link m compares feature `left[m]` with `right[m]`.
    """

    rows: Indices
    columns: Indices
    starts: Indices
    links: Indices
    owners: Indices
    left: Indices
    right: Indices
    w: Array
    factors: Array


@stored("fragment-layout")
@dataclass(frozen=True, eq=False)
class Layout:
    """The fragments, and all that follows from them without any hyperparameter. `size` is F."""

    fragments: tuple[Fragment, ...]
    size: int

    @cached_property
    def offsets(self) -> Indices:
        """Where each fragment's length scales start."""
        return np.cumsum([0, *(part.owners.max() + 1 for part in self.fragments)])

    @cached_property
    def counts(self) -> Indices:
        """(2, fragments) A and B."""
        return np.array([(len(part.rows), len(part.columns)) for part in self.fragments]).T

    @cached_property
    def kinds(self) -> Indices:
        """The fragment of each term."""
        return np.repeat(np.arange(len(self.fragments)), self.counts.prod(axis=0))

    @property
    def cost(self) -> int:
        """The work of comparing two points."""
        return sum(work(len(part.rows) * len(part.columns), len(part.owners)) for part in self.fragments)

    @cached_property
    def images(self) -> tuple[Array, ...]:
        """For rows and for columns, (images, F): 1 where an image has a feature."""
        sides = zip(*((part.rows, part.columns) for part in self.fragments), strict=True)
        return tuple(np.array([np.bincount(a, None, self.size) for b in side for a in b], float) for side in sides)

    @cached_property
    def indices(self) -> tuple[Indices, ...]:
        """The leading fields of `Terms`."""
        lists, firsts = [], np.cumsum(self.counts, axis=1) - self.counts
        for part, (a0, b0), offset in zip(self.fragments, firsts.T, self.offsets, strict=False):
            a, b = np.indices((len(part.rows), len(part.columns))).reshape(2, -1)
            keys = (part.rows[a] * self.size + part.columns[b]).ravel()
            lists.append(
                (a0 + a, b0 + b, np.full(len(a), len(part.owners)), keys, np.tile(offset + part.owners, len(a)))
            )
        rows, columns, lengths, keys, owners = map(np.concatenate, zip(*lists, strict=True))
        keys, links = np.unique(keys, return_inverse=True)
        fields = rows, columns, np.cumsum([0, *lengths]), links, owners, *np.divmod(keys, self.size)
        return tuple(field.astype(np.uint32) for field in fields)


@dataclass(frozen=True)
class _Side:
    jets: Array
    layout: Layout
    is_columns: bool

    @cached_property
    def sparse(self) -> Any:
        from pesmith.kernels.fragment_loops import Sparse

        return Sparse.of(self.jets, self.layout.images[self.is_columns], lanes=self.is_columns)


@stored("fragments")
@dataclass(frozen=True, eq=False, repr=False)
class Fragments(Kernel):
    """The hyperparameters are each fragment's variance, each one's exponent, and all the length scales.

    Their logarithms are `typical` plus some of the `shifts`, each in units of its element of `widths`. A column
    of `ties` (2, k) names a logarithm and one of its shifts. `theta` is the shifts.
    """

    layout: Layout
    typical: Array
    ties: Indices
    widths: Array
    shifts: Array
    lowered: bool = False

    def __repr__(self) -> str:
        return f"rq on {self.layout.counts[0].sum()} fragments"

    def adapt(self, features: Features) -> Self:
        return self

    @property
    def theta(self) -> Array:
        return self.shifts

    def with_theta(self, theta: Array) -> Self:
        return replace(self, shifts=theta.copy())

    def describe(self, labels: list[str]) -> list[str]:
        return [f"shift {i + 1}" for i in range(self.size)]

    def highlights(self, labels: list[str]) -> list[tuple[str, float]]:
        return [(f"weight of {part.name}", v) for part, v in zip(self.layout.fragments, self.values[0], strict=True)]

    @cached_property
    def values(self) -> list[Array]:
        """The variances, the exponents and the length scales."""
        logs = self.typical + np.bincount(self.ties[0], (self.widths * self.shifts)[self.ties[1]], len(self.typical))
        return np.split(np.exp(logs), len(self.layout.fragments) * np.array([1, 2]))

    @cached_property
    def terms(self) -> Terms:
        variances, _, scales = self.values
        indices, (a, b) = self.layout.indices, self.layout.counts
        return Terms._make((*indices, (scales**-2.0)[indices[4]], (variances * a / b)[self.layout.kinds]))

    def radial(self, width: int) -> RationalQuadratic:
        """The radial function of arrays (..., terms, `width`)."""
        alpha = np.repeat(self.values[1][self.layout.kinds, None], width, axis=1)
        return RationalQuadratic(alpha=alpha, lowered=self.lowered)

    def split(self) -> tuple[float, Self]:
        return (0.0, self) if self.lowered else (float(self.terms.factors.sum()), replace(self, lowered=True))

    def _by_shifts(self, *by_logs: Any) -> Array:
        """The gradient by `theta`, from those by the logarithms of the three kinds of `values`."""
        return self.widths * np.bincount(self.ties[1], np.concatenate(by_logs)[self.ties[0]], self.size)

    def as_sum(self, centre: Array) -> tuple[Kernel, Callable[[Array], Array]]:
        """The same kernel from plain ones, for features near `centre` (F,); and the map from its gradient to ours."""
        variances, exponents, scales = self.values
        parts = []
        for part, variance, alpha, own in zip(
            self.layout.fragments, variances, exponents, np.split(scales, self.layout.offsets[1:-1]), strict=True
        ):
            size = len(part.owners)
            coordinates = Coordinates(np.arange(size), np.zeros(size), part.owners, centre[part.columns].mean(axis=0))
            radial = RationalQuadratic(own, alpha=alpha, coordinates=coordinates, lowered=self.lowered)
            parts.append(Scaled(Averaged(radial, part.rows, part.columns), variance * len(part.rows) ** 2))

        def back(theta: Array) -> Array:
            pieces = np.split(theta, np.cumsum([part.size for part in parts[:-1]]))
            ends = np.array([piece[[0, -1]] for piece in pieces])
            return self._by_shifts(*ends.T, *(piece[1:-1] for piece in pieces))

        return Sum(tuple(parts)), back

    @property
    def lanes(self) -> int:
        return 16

    def rows(self, jets: Array) -> _Side:
        return _Side(jets, self.layout, False)

    def columns(self, jets: Array) -> _Side:
        return _Side(jets, self.layout, True)

    def tile(self, rows: _Side, columns: _Side) -> Tile:
        if rows.jets.shape[:2] != (1, 1) or not numba_is_cold():
            return self._compiled_tile(rows.sparse, columns.sparse)
        values = one_row(self, rows.jets[0, 0], columns.jets)[None, None]
        return Tile(values, lambda *given: self._compiled_tile(rows.sparse, columns.sparse).back(*given))

    def _compiled_tile(self, rows: Any, columns: Any) -> Tile:
        from pesmith.kernels import fragment_loops as loops

        radial, u = self.radial(self.lanes), loops.exponents(self.terms, rows.x, columns.x)
        plain = rows.p == columns.p == 1
        used = radial.derivatives(u, 0 if plain else 2)
        if plain:
            padded = (self.terms.factors @ used[0]).reshape(rows.n, 1, 1, -1)
        else:
            padded = loops.assemble(self.terms, rows, columns, used)

        def back(weights: Array, want: Want) -> Gradient:
            given, f = np.zeros(padded.shape), np.array(list(radial.profile(u)))
            given[..., : columns.n] = weights
            on_f, on_w, inputs = loops.reverse(self.terms, rows, columns, f, given, self.layout.offsets[-1])
            by_variance = reduce(np.add, map(np.multiply, on_f, used))
            by_term = (v.sum(axis=(0, 1, 3)) for v in (by_variance, radial.by_exponent(u, list(f), list(on_f))))
            return Gradient(self._by_shifts(*(np.bincount(self.layout.kinds, v) for v in by_term), -2.0 * on_w), inputs)

        return Tile(padded[..., : columns.n], back)
