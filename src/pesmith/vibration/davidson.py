"""The lowest eigenpairs of a sparse symmetric matrix with a strong diagonal, by the block Davidson method."""

import numpy as np
from scipy import linalg, sparse

from pesmith.arrays import Array
from pesmith.errors import ComputationError

_DENSE = 300


def lowest_eigenpairs(matrix: sparse.csr_array, guess: Array, tolerances: Array) -> tuple[Array, Array]:
    """As many values and vectors as `guess` (n, k) has columns.

    Each vector takes the tolerance on its residual from the columns of `guess` that it resembles.
    """
    n, k = guess.shape
    if n <= max(_DENSE, 6 * k):
        return linalg.eigh(matrix.toarray(), subset_by_index=(0, k - 1))
    diagonal, room = matrix.diagonal(), 5 * k + 10
    floor = 0.1 * np.partition(diagonal - diagonal.min(), k)[k] / k ** (1 / 3)
    basis, images, small = np.empty((room, n)), np.empty((room, n)), np.zeros((room, room))
    fresh, size = guess.T, 0
    for _ in range(300):
        fresh = _orthonormal(fresh, basis[:size])
        end = size + len(fresh)
        basis[size:end], images[size:end] = fresh, (matrix @ np.ascontiguousarray(fresh.T)).T
        small[size:end, :end] = images[size:end] @ basis[:end].T
        values, turn = np.linalg.eigh(small[:end, :end])
        vectors = turn[:, :k].T @ basis[:end]
        residuals = turn[:, :k].T @ images[:end] - values[:k, None] * vectors
        norms, size = np.linalg.norm(residuals, axis=1), end
        going = norms**2 * (np.square(vectors @ guess) @ tolerances**-2.0) > 1
        going |= norms > tolerances.max()
        if not going.any():
            return values[:k], vectors.T
        gaps = diagonal - values[:k][going, None]
        fresh = residuals[going] / np.maximum(abs(gaps), floor)
        if size + len(fresh) > room:
            size = 2 * k
            basis[:size], images[:size] = turn[:, :size].T @ basis[:end], turn[:, :size].T @ images[:end]
            small[:size, :size] = np.diag(values[:size])
    raise ComputationError("The VCI eigensolver does not converge. Freeze the softest modes with --freeze.")


def _orthonormal(rows: Array, basis: Array) -> Array:
    """Orthonormal rows that span what `rows` add to `basis`."""
    rows = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    for _ in range(2):
        rows = rows - (rows @ basis.T) @ basis
        values, turn = np.linalg.eigh(rows @ rows.T)
        rows = (turn[:, values > 1e-10] / np.sqrt(values[values > 1e-10])).T @ rows
    return rows
