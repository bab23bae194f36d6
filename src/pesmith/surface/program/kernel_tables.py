"""Any kernel as a sum of products of simple leaves: the arguments of `routines.kernel_sum`."""

from itertools import combinations, product
from math import comb, prod
from typing import Any

import numpy as np

from pesmith import kernels
from pesmith.arrays import Array, Indices
from pesmith.errors import InputError
from pesmith.kernels.bilinear import Bilinear
from pesmith.kernels.cyclic import Wrapped
from pesmith.kernels.fragments import Fragments
from pesmith.kernels.remainder import Remainder
from pesmith.regression.expansion import Expansion
from pesmith.surface.program import routines
from pesmith.surface.program.tape import Tape

_SHAPES = {
    kernels.Linear: routines.LINEAR,
    kernels.RBF: routines.RBF,
    kernels.Matern32: routines.MATERN32,
    kernels.Matern52: routines.MATERN52,
    Remainder: routines.REMAINDER,
    kernels.RationalQuadratic: routines.RQ,
}
_MOST_PRODUCTS = 200_000

Term = tuple[float, tuple[int, ...]]  # a factor and its leaves
Coordinate = tuple[int, float, float]  # a feature x as it is, if the frequency is 0; else sin(frequency x + phase)


class _Flattener:
    def __init__(self) -> None:
        self.links: dict[tuple[int, Coordinate, Coordinate], int] = {}
        self.leaves: list[tuple[int, float, bool, list[int], Array]] = []

    def terms(self, kernel: kernels.Kernel, rows: Indices, columns: Indices) -> list[Term]:
        """The terms of kernel(x[rows], x'[columns])."""
        if isinstance(kernel, kernels.Constant):
            return [(kernel.value, ())]
        if isinstance(kernel, kernels.Scaled):
            return [(kernel.variance * factor, rest) for factor, rest in self.terms(kernel.kernel, rows, columns)]
        if isinstance(kernel, kernels.Averaged):
            images = product(kernel.row_images, kernel.column_images)
            found = [term for r, c in images for term in self.terms(kernel.kernel, rows[r], columns[c])]
            return [(factor / prod(kernel.images), rest) for factor, rest in found]
        if isinstance(kernel, kernels.Sum):
            return [term for part in kernel.parts for term in self.terms(part, rows, columns)]
        if isinstance(kernel, kernels.Product):
            choices = product(*(self.terms(part, rows, columns) for part in kernel.parts))
            return [(prod(term[0] for term in terms), sum((term[1] for term in terms), ())) for terms in choices]
        if isinstance(kernel, kernels.Additive):
            if comb(len(kernel.leaves), len(kernel.factors)) > _MOST_PRODUCTS:
                raise InputError(f"The kernel {kernel!r} has too many terms to write out. Lower its order.")
            leaves = [self._leaf(leaf, rows, columns) for leaf in kernel.leaves]
            return [(w, chosen) for r, w in enumerate(kernel.factors, 1) for chosen in combinations(leaves, r)]
        if isinstance(kernel, Fragments):
            return self._fragments(kernel, rows, columns)
        return [(1.0, (self._leaf(kernel, rows, columns),))]

    def _link(self, mode: int, a: int, b: int, frequency: float = 0.0, phase: float = 0.0) -> int:
        return self.links.setdefault((mode, (a, frequency, phase), (b, frequency, phase)), len(self.links))

    def _leaf(self, kernel: Any, rows: Indices, columns: Indices) -> int:
        shape = next((code for kind, code in _SHAPES.items() if isinstance(kernel, kind)), None)
        if shape is None or not isinstance(kernel, Bilinear):
            raise InputError(f"The kernel {type(kernel).__name__} is not one of pesmith's, and cannot be written out.")
        links, weights, where = [], [], kernel.coordinates
        for j, period, group in zip(where.dims, where.periods, where.groups, strict=True):
            mode = routines.DIFFERENCE if kernel.stationary else routines.PRODUCT
            mode = routines.WRAPPED if isinstance(kernel, Wrapped) and j in kernel.angles else mode
            for wave in [(2 * np.pi / period, 0.0), (2 * np.pi / period, np.pi / 2)] if period else [()]:
                links.append(self._link(mode, rows[j], columns[j], *wave))
                weights.append(kernel.length_scale[group] ** -2.0)
        alpha, lowered = getattr(kernel, "alpha", 0.0), getattr(kernel, "lowered", False)
        self.leaves.append((shape, alpha, lowered, links, np.array(weights)))
        return len(self.leaves) - 1

    def _fragments(self, kernel: Fragments, rows: Indices, columns: Indices) -> list[Term]:
        terms, first = kernel.terms, len(self.leaves)
        pairs = zip(rows[terms.left], columns[terms.right], strict=True)
        links = np.array([self._link(routines.DIFFERENCE, a, b) for a, b in pairs])[terms.links]
        for alpha, part in zip(kernel.radial(1).alpha[:, 0], map(slice, terms.starts, terms.starts[1:]), strict=True):
            self.leaves.append((routines.RQ, alpha, kernel.lowered, links[part].tolist(), terms.w[part]))
        return [(factor, (first + t,)) for t, factor in enumerate(terms.factors)]


def _wave(x: Any, frequency: float, phase: float) -> Any:
    return np.sin(frequency * x + phase) if frequency else x


def kernel_tables(expansion: Expansion, x: Array, share: float, tape: Tape) -> tuple[Any, ...]:
    """For `share` times the `expansion`, less its offset, at the traced features x (F,)."""
    flat = _Flattener()
    factors, members = zip(*flat.terms(expansion.kernel, np.arange(len(x)), np.arange(len(x))), strict=True)
    shapes, exponents, lowered, entries, w = zip(*flat.leaves, strict=True)
    modes, left, right = zip(*flat.links, strict=True)
    places = {coordinate: i for i, coordinate in enumerate(dict.fromkeys(right))}
    at, along = expansion.centres[:, 0].T, expansion.directions.T
    centres = np.column_stack([_wave(at[j], frequency, phase) for j, frequency, phase in places])
    directions = np.column_stack(
        [along[j] * (rate * np.cos(rate * at[j] + phase) if rate else 1.0) for j, rate, phase in places]
    )
    return (
        *centres.shape,
        centres.ravel(),
        directions.ravel(),
        expansion.weights[:, 0].copy(),
        len(modes),
        np.array(modes),
        tape.nodes([_wave(x[j], frequency, phase) for j, frequency, phase in left]),
        np.array([places[coordinate] for coordinate in right]),
        len(shapes),
        np.array(shapes),
        np.array(exponents, dtype=float),
        np.array(lowered, dtype=np.intp),
        np.cumsum([0, *map(len, entries)]),
        np.concatenate(entries),
        np.concatenate(w),
        len(factors),
        share * np.array(factors),
        np.cumsum([0, *map(len, members)]),
        np.array([leaf for leaves in members for leaf in leaves], dtype=np.intp),
    )
