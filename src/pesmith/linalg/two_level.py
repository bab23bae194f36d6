"""An approximate Cholesky factor, in a quarter of the memory or less, to precondition conjugate gradients.

The leading rows, the *head*, are eliminated in double precision. That takes out the large eigenvalues, and what is
left is small enough to factorise in single precision, unless the labels are very precise.
The rest is cut into *strips*, and those into groups; blocks between groups are dropped. With one group the factor is
exact but for rounding.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from pesmith.arrays import Array
from pesmith.linalg.cholesky import Cholesky, NotPositiveDefinite, diagonal, factorise_with_jitter
from pesmith.linalg.routines import blas, lapack

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Strip:
    """`head` is its part of the factor's leading columns, transposed. `blocks` are those of its group, likewise:
    one for each earlier strip of the group, then its own upper triangle.
    """

    rows: slice
    head: Array
    blocks: list[np.ndarray]


@dataclass(frozen=True)
class TwoLevel:
    head: Cholesky
    strips: list[Strip]

    @classmethod
    def of(
        cls,
        block: Callable[[slice, slice], Array],
        level: float,
        where: Array,
        edges: list[int],
        group: int,
        dtype: type = np.float32,
    ) -> "TwoLevel":
        """The factor of K = M + `level` hhᵀ, where h is `where` and `block(rows, columns)` gives any part of M.

        `edges` are the ends of the head and of each strip. A group has `group` strips.
        """
        lead = slice(0, edges[0])
        first = block(lead, lead)
        top = first[0].copy()
        head = _head(first, level, where[lead])
        strips: list[Strip] = []
        pivots: list[tuple[Array, Array, Array]] = []
        for k, rows in enumerate(map(slice, edges, edges[1:])):
            log.info("Preconditioning: row %d of %d", rows.start, edges[-1])
            a, b, leading, v = head.extend(block(rows, lead), where[rows], top, where[lead], level)
            strips.append(own := Strip(rows, v, []))
            pivots.append((a, b, leading))
            for other, (c, d, _) in zip(strips[k - k % group :], pivots[k - k % group :], strict=True):
                part = block(rows, other.rows).T
                part = blas.dgemm(-1.0, np.array([d, c]).T, np.array([a, b]), 1.0, part, overwrite_c=1)
                own.blocks.append(_finish(_less(part, other.head, v).astype(dtype), other, own))
        for strip, (_, _, leading) in zip(strips, pivots, strict=True):
            strip.head[0] = leading
        return cls(head, strips)

    def solve(self, b: Array) -> Array:
        """K⁻¹ b, roughly. A `b` that ends with an earlier strip is solved with that leading block of K."""
        strips = [strip for strip in self.strips if strip.rows.stop <= len(b)]
        size = np.abs(b).max() or 1.0  # single precision has a narrow range
        top = self.head.whiten(b[: len(self.head.lower)] / size)
        parts: list[np.ndarray] = []
        dtype = self.strips[0].blocks[0].dtype
        gemv, trsv = _routine(blas, "gemv", dtype), _routine(blas, "trsv", dtype)
        for strip in strips:
            rest = (b[strip.rows] / size - blas.dgemv(1.0, strip.head, top, trans=1)).astype(dtype)
            for block, part in zip(strip.blocks[-2::-1], reversed(parts), strict=False):
                rest -= gemv(1.0, block, part, trans=1)
            parts.append(trsv(strip.blocks[-1], rest, trans=1))
        for k, strip in reversed(list(enumerate(strips))):
            parts[k] = trsv(strip.blocks[-1], parts[k])
            for back, block in enumerate(strip.blocks[-2::-1], 1):
                parts[k - back] -= gemv(1.0, block, parts[k])
            top -= blas.dgemv(1.0, strip.head, parts[k])
        return size * np.concatenate([self.head.back_substitute(top), *parts])


def _routine(library: Any, name: str, dtype: Any) -> Any:
    return getattr(library, ("s" if dtype == np.float32 else "d") + name)


def _head(matrix: Array, level: float, where: Array) -> Cholesky:
    def factorise(jitter: float) -> Cholesky:
        copy = matrix.copy()
        diagonal(copy)[1:] += jitter * np.abs(matrix.diagonal()[1:])
        return Cholesky.of(copy, level, where)

    return factorise_with_jitter(factorise, 1e-14)[0]


def _less(matrix: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """`matrix` - aᵀb, in place. If a is b, only the upper triangle is made."""
    gemm, syrk = _routine(blas, "gemm", matrix.dtype), _routine(blas, "syrk", matrix.dtype)
    if a is b:
        return syrk(-1.0, a, 1.0, matrix, trans=1, overwrite_c=1)
    return gemm(-1.0, a, b, 1.0, matrix, trans_a=1, overwrite_c=1)


def _finish(part: np.ndarray, other: Strip, own: Strip) -> np.ndarray:
    """The block of the factor between two strips, from that of the matrix."""
    for a, b in zip(other.blocks, own.blocks, strict=False):
        part = _less(part, a, b)
    if other is not own:
        return _routine(blas, "trsm", part.dtype)(1.0, other.blocks[-1], part, trans_a=1, overwrite_b=1)

    def factorise(jitter: float) -> np.ndarray:
        copy = part.copy(order="F")
        diagonal(copy)[:] += jitter
        factor, info = _routine(lapack, "potrf", part.dtype)(copy, overwrite_a=1)
        if info:
            raise NotPositiveDefinite("A block of the preconditioner is singular.")
        return factor

    # A pivot that only just passes would spoil the later blocks, so a failure takes ten times what it needs.
    factor, jitter = factorise_with_jitter(
        factorise, 8 * float(np.finfo(part.dtype).eps * np.abs(part.diagonal()).mean())
    )
    return factorise(10.0 * jitter) if jitter else factor
