"""The Cholesky factorisation K = L Lᵀ and what follows from it, all in place.

A symmetric matrix is a C-ordered array of which only the upper triangle is read. LAPACK sees its
transpose, a Fortran-ordered lower triangle, so nothing is ever copied.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from pesmith.arrays import Array
from pesmith.errors import ComputationError
from pesmith.linalg.routines import blas, is_held, lapack

Factor = TypeVar("Factor")


class NotPositiveDefinite(ComputationError):
    """The matrix is singular to working precision."""


@dataclass(frozen=True)
class Cholesky:
    """`lower` is L, in Fortran order. Its strict upper triangle is undefined."""

    lower: Array

    @classmethod
    def of(cls, matrix: Array, level: float = 0.0, where: Array | float = 1.0) -> "Cholesky":
        """Factorise K = `matrix` + `level` hhᵀ, overwriting `matrix`. h is `where`, and starts with a 1.

        The first elimination step is taken by hand, in a form in which `level` cancels exactly. What it
        leaves is as small as `matrix`, and so is the rounding error of the other steps.
        """
        lower, info = factorise_unchecked(matrix, level, where, level > 0 and level + matrix[0, 0] > 0)
        if info or not np.isfinite(lower[-1, -1]):
            raise NotPositiveDefinite(
                "The kernel matrix is singular to working precision. Raise the noise, or let it be learned."
            )
        return cls(lower)

    @classmethod
    def unpack(cls, packed: Array) -> "Cholesky":
        size = int(np.sqrt(2 * len(packed)))
        return cls(lapack.dtpttr(size, packed, uplo="L")[0])

    def pack(self, size: int | None = None) -> Array:
        """The triangle of the leading `size` rows, which is the factor of that leading block of K."""
        return lapack.dtrttp(self.lower[:size, :size], uplo="L")[0]

    @property
    def log_determinant(self) -> float:
        return 2.0 * float(np.log(self.lower.diagonal()).sum())

    def whiten(self, b: Array) -> Array:
        """L⁻¹ b."""
        return lapack.dtrtrs(self.lower, b, lower=1)[0]

    def back_substitute(self, b: Array) -> Array:
        """L⁻ᵀ b."""
        return lapack.dtrtrs(self.lower, b, lower=1, trans=1)[0]

    def extend(
        self, cross: Array, where: Array | float, first: Array, own_where: Array, level: float
    ) -> tuple[Array, Array, Array, Array]:
        """The rows of L for more rows of K, in a form in which `level` cancels. Overwrites `cross`.

        `cross` and `where` are those rows of M and of h; `first` is M's first row and `own_where` its h. Returns
        their `elimination` vectors, their first column of L, and the other columns transposed, under a row of zeros.
        """
        leading = (cross[:, 0] + level * where) / self.lower[0, 0]
        a, b = elimination(cross[:, 0], first[0], level, where)
        cross -= np.einsum("mi,mk->ik", [a, b], elimination(first, first[0], level, own_where)[::-1])
        cross[:, 0] = 0.0
        return a, b, leading, self.whiten(cross.T)

    def into_inverse(self) -> Array:
        """K⁻¹, as a symmetric matrix. The factor is used up."""
        return lapack.dpotri(self.lower, lower=1, overwrite_c=1)[0].T

    def into_inverse_blocks(self, size: int) -> Array:
        """The diagonal blocks of K⁻¹, shape (n / size, size, size). The factor is used up."""
        rows = lapack.dtrtri(self.lower, lower=1, overwrite_c=1)[0].T
        step = size * max(1, 128 // size)
        blocks = []
        for start in range(0, len(rows), step):
            strip = np.triu(rows[start : start + step, start:]).reshape(-1, size, len(rows) - start)
            blocks.append(strip @ strip.transpose(0, 2, 1))
        return np.concatenate(blocks)


def factorise_unchecked(matrix: Array, level: float, where: Array | float, by_hand: bool) -> tuple[Array, int]:
    """The work of `Cholesky.of`, with LAPACK's status. No branch depends on a value, so JAX can trace it."""
    if by_hand:
        first = (matrix[0] + level * where) / np.sqrt(level + matrix[0, 0])
        a, b = elimination(matrix[0], matrix[0, 0], level, where)
        blas.dsyr2(-1.0, a, b, lower=1, a=matrix.T, overwrite_a=1)
        matrix[0] = np.arange(len(matrix)) == 0
    lower, info = lapack.dpotrf(matrix.T, lower=1, overwrite_a=1, clean=0)
    if by_hand:
        lower[:, 0] = first
    return lower, info


def elimination(row: Array, corner: float, level: float, where: Array | float) -> tuple[Array, Array]:
    """a and b such that eliminating the first row of M + level hhᵀ leaves M - abᵀ - baᵀ.

    `row` and `where` are any columns of M's first row and of h; `corner` is M[0, 0].
    """
    pivot = level + corner
    root = level + np.sqrt(level * pivot)
    return (row + root * where) / (2.0 * pivot), row - (level * corner / (root + 1e-300)) * where


def factorise_with_jitter(factorise: Callable[[float], Factor], least: float) -> tuple[Factor, float]:
    """The first success of `factorise(jitter)`, with no jitter, then `least`, then ten times more each time."""
    for jitter in (0.0, *(least * 10.0 ** np.arange(14))):
        try:
            return factorise(float(jitter)), float(jitter)
        except NotPositiveDefinite:
            continue
    raise NotPositiveDefinite(
        "The kernel matrix cannot be factorised, whatever the jitter. "
        "Choose another kernel, or let the noise be learned."
    )


def symmetric(upper: Array) -> Array:
    """The whole matrix, from its upper triangle."""
    return np.where(np.tri(len(upper), dtype=bool, like=upper), upper.T, upper)


def diagonal(matrix: Array) -> Array:
    """A view of the diagonal that can be written to."""
    return matrix.diagonal_view() if is_held(matrix) else np.einsum("ii->i", matrix)  # type: ignore[attr-defined]


def add_outer(matrix: Array, factor: float, vector: Array) -> None:
    """Add `factor` times the outer product of `vector` with itself to a symmetric matrix."""
    blas.dsyr(factor, vector, lower=1, a=matrix.T, overwrite_a=1)
