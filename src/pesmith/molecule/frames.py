"""The directions in which a molecule changes shape."""

import numpy as np

from pesmith.arrays import Array


def internal_directions(positions: Array) -> Array:
    """(n, 3N, m) orthonormal Cartesian directions that neither translate nor rotate (n, N, 3) frames.

    m is 3N - 6, or 1 for a diatomic. An exactly linear frame has 3N - 5 such directions and gets all but one.
    """
    n, atoms, _ = positions.shape
    centred = positions - positions.mean(1, keepdims=True)
    rotations = np.cross(centred[:, :, None, :], np.eye(3))
    rigid = np.concatenate([np.broadcast_to(np.eye(3), rotations.shape), rotations], axis=2)
    basis = np.linalg.svd(rigid.transpose(0, 1, 3, 2).reshape(n, 3 * atoms, 6)).U
    return basis[:, :, 5 if atoms == 2 else 6 :]
