"""Kernel matrices and their reverse derivatives, computed in tiles that stay in cache.

A matrix has one row for each slot of each jet, point by point. No matrix is ever formed for a
hyperparameter: `gradient` passes the weights on the elements back through the kernel, tile by tile.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from pesmith.arrays import Array
from pesmith.kernels.base import Gradient, Kernel, Tile, Want, weighted_sum
from pesmith.linalg import device
from pesmith.linalg.threads import thread_map

Result = TypeVar("Result")

_TILE = 1 << 16  # elements
_RUN = 128  # NumPy's loops need about this many column points to run at full speed
_HEIGHT = 48  # and a matrix product about this many rows


def _blocks(n: int, size: int) -> list[slice]:
    """Even blocks of at most `size` that cover n points."""
    count = max(1, -(-n // max(1, size)))
    return [slice(n * i // count, n * (i + 1) // count) for i in range(count)]


def _slots(points: slice, p: int) -> slice:
    return slice(points.start * p, points.stop * p)


@dataclass(frozen=True)
class Columns:
    """Jets made ready, block by block, to be the columns of any number of matrices."""

    kernel: Kernel
    jets: Array
    width: int

    @classmethod
    def of(cls, kernel: Kernel, jets: Array, width: int = 512) -> "Columns":
        """`width` is the number of columns in a tile, images included."""
        return cls(kernel, jets, width)

    @property
    def n(self) -> int:
        return len(self.jets)

    @property
    def p(self) -> int:
        return self.jets.shape[1]

    @cached_property
    def blocks(self) -> list[tuple[slice, Any]]:
        kernel, n = self.kernel, self.n
        if kernel.lanes > 1:
            blocks = [slice(start, min(n, start + kernel.lanes)) for start in range(0, n, kernel.lanes)]
        else:
            blocks = _blocks(n, max(_RUN, self.width // self.p) // kernel.images[1])
        return [(block, kernel.columns(self.jets[block])) for block in blocks]

    def sweep(
        self,
        jets: Array,
        visit: Callable[[slice, Iterator[tuple[slice, Tile]]], Result],
        upper: bool = False,
    ) -> list[Result]:
        """Call `visit` on each block of rows of `jets`, with its tiles from left to right.

        With `upper`, tiles wholly below the diagonal are left out.
        """
        kernel = self.kernel
        g, h = kernel.images
        width = max(kernel.lanes, self.blocks[-1][0].stop - self.blocks[-1][0].start) * self.p * h
        height = max(_HEIGHT, _TILE // width) // (jets.shape[1] * g)
        if kernel.lanes > 1:
            height = min(max(height, 2), kernel.lanes // 2)

        def strip(block: slice) -> Result:
            rows = kernel.rows(jets[block])
            needed = (pair for pair in self.blocks if not upper or pair[0].stop > block.start)
            return visit(block, ((where, kernel.tile(rows, columns)) for where, columns in needed))

        if len(jets) <= height:
            return [strip(slice(0, len(jets)))]
        return thread_map(strip, _blocks(len(jets), height), fewest=2 if kernel.lanes > 1 else 4)

    def matrix(self, jets: Array, out: Array | None = None, upper: bool = False) -> Array:
        """The covariance of `jets` with these columns."""
        if device.active():
            from pesmith.kernels import device_tiles

            return device_tiles.matrix(self.kernel, jets, self.jets)
        n, p, _ = jets.shape
        matrix = np.empty((n * p, self.n * self.p)) if out is None else out
        view = matrix.reshape(n, p, self.n, self.p)

        def fill(block: slice, tiles: Iterator[tuple[slice, Tile]]) -> None:
            for where, tile in tiles:
                view[block, :, where] = tile.values.transpose(0, 1, 3, 2)

        self.sweep(jets, fill, upper)
        return matrix

    def gradient(self, jets: Array, weights: Array, want: Want = Want.THETA, upper: bool = False) -> Gradient:
        """The derivatives of the sum of `weights` times `matrix(jets)`; with `upper`, of that triangle."""
        if device.active():
            from pesmith.kernels import device_tiles

            return device_tiles.gradient(self.kernel, jets, self.jets, weights, want, upper)
        p = jets.shape[1]

        def contract(block: slice, tiles: Iterator[tuple[slice, Tile]]) -> Gradient:
            theta, inputs = np.zeros(self.kernel.size), np.zeros((block.stop - block.start, jets.shape[2]))
            for where, tile in tiles:
                part = weights[_slots(block, p), _slots(where, self.p)]
                if upper and where.start < block.stop:
                    part = np.triu(part, (block.start - where.start) * p)
                part = part.reshape(len(inputs), p, -1, self.p).transpose(0, 1, 3, 2)
                gradient = tile.back(np.ascontiguousarray(part) if self.p > 1 else part, want)
                theta += gradient.theta
                if Want.INPUTS in want:
                    inputs += gradient.inputs
            return Gradient(theta, inputs)

        thetas, inputs = zip(*self.sweep(jets, contract, upper), strict=True)
        return Gradient(np.sum(thetas, axis=0), np.concatenate(inputs))

    def sums(self, jets: Array, weights: Array, gradient: bool) -> list[Array]:
        """`weighted_sum` over all the columns."""
        if device.active():
            from pesmith.kernels import device_tiles

            return device_tiles.sums(self.kernel, jets, self.jets, weights, gradient)
        totals: list[Array] = [np.zeros(len(jets)), np.zeros((len(jets), jets.shape[2]))]

        def add(block: slice, tiles: Iterator[tuple[slice, Tile]]) -> None:
            for where, tile in tiles:
                for total, part in zip(totals, weighted_sum(tile, weights[where], gradient), strict=True):
                    total[block] += part

        self.sweep(jets, add)
        return totals


def by_batch(function: Callable[[Array], Array], x: Array, size: int) -> Array:
    """`function` of x, some rows at a time. A device has sizes of its own."""
    if device.active():
        from pesmith.kernels.device_tiles import in_batches

        return in_batches(lambda part: [function(part)], x)[0]
    return np.concatenate([function(x[block]) for block in _blocks(len(x), size)])


def square(kernel: Kernel, jets: Array) -> Columns:
    """Columns for the matrix of `jets` with themselves. Narrow tiles waste little below the diagonal."""
    return Columns.of(kernel, jets, min(512, len(jets) * jets.shape[1] * kernel.images[1] // 4))


def diagonal_tiles(kernel: Kernel, jets: Array, visit: Callable[[slice, Tile], Result]) -> list[Result]:
    """Call `visit` on small square tiles that cover the diagonal of the matrix of `jets`."""
    size = int(96 / jets.shape[1] / np.sqrt(np.prod(kernel.images)))
    blocks = _blocks(len(jets), size if kernel.lanes == 1 else min(size, kernel.lanes))
    return [visit(b, kernel.tile(kernel.rows(jets[b]), kernel.columns(jets[b]))) for b in blocks]


def prior_variance(kernel: Kernel, jets: Array) -> Array:
    """(n, p) the diagonal of the matrix of `jets`."""
    return np.concatenate(diagonal_tiles(kernel, jets, lambda _, tile: np.einsum("icci->ic", tile.values).copy()))
