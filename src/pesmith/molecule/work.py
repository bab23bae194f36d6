"""Whether forces agree with energies, from the work done between neighbouring frames.

The trapezoid rule gives E_b - E_a ≈ (g_a + g_b)·(q_b - q_a) / 2, where q are the inverse distances and g is
the gradient with respect to them. In those coordinates frames need no alignment, and the rule holds over
longer steps than in Cartesian ones.
"""

import numpy as np

from pesmith.arrays import Array, Indices
from pesmith.molecule.duplicates import pair_distances

_SAMPLE = 300  # frames whose neighbours are examined, for a small molecule
_NEIGHBOURS = 4
_MARGIN = 1.3  # a factor nearer to 1 than this may be the error of the trapezoid rule
_SIGNIFICANT = 3.5  # standard deviations of a vote among the frames


def force_factor(positions: Array, energies: Array, forces: Array) -> float | None:
    """The forces as a multiple of those the energies imply, if that is surely not 1. Gradients give -1.

    The geometries (n, N, 3) must be distinct.
    """
    q = 1 / pair_distances(positions)
    pairs = _neighbours(q, int(np.clip(3e5 / q.shape[1], 20, _SAMPLE)))
    used, places = np.unique(pairs, return_inverse=True)
    slopes = np.array([_slopes(positions[i], forces[i]) for i in used])
    a, b = pairs.T
    work = np.sum(slopes[places].mean(axis=1) * (q[b] - q[a]), axis=1)
    rise = energies[b] - energies[a]
    telling = (work != 0) & (rise != 0)
    if telling.sum() < 8:
        return None
    return _verdict(work[telling], rise[telling], pairs[telling])


def _neighbours(q: Array, sample: int) -> Indices:
    """Pairs (m, 2) that join evenly spaced frames to their nearest neighbours, each pair once."""
    chosen = np.linspace(0, len(q) - 1, min(sample, len(q))).astype(np.intp)
    count = min(_NEIGHBOURS, len(q) - 1)
    q = q - q.mean(axis=0)
    half_squares = np.sum(q**2, axis=1) / 2
    pairs = []
    for i in chosen:
        remoteness = half_squares - q @ q[i]
        remoteness[i] = np.inf
        pairs += [sorted((i, j)) for j in np.argpartition(remoteness, count - 1)[:count]]
    return np.unique(pairs, axis=0)


def _slopes(positions: Array, forces: Array) -> Array:
    """The smallest gradient in the inverse distances that gives these forces: g = J (J'J)^-1 (-F)."""
    size = len(positions)
    atoms = np.arange(size)
    vectors = positions - positions[:, None]
    jacobian = vectors / (np.linalg.norm(vectors, axis=2) + np.eye(size))[..., None] ** 3
    normal = -np.einsum("ija,ijb->iajb", jacobian, jacobian)
    normal[atoms, :, atoms] = -normal.sum(axis=2)
    normal = normal.reshape(3 * size, -1)
    normal += 1e-8 * normal.diagonal().mean() * np.eye(3 * size)  # rigid motions make it singular
    steps = np.linalg.solve(normal, -forces.ravel()).reshape(size, 3)
    return np.sum(jacobian * (steps[:, None] - steps), axis=2)[atoms[:, None] < atoms]


def _verdict(work: Array, rise: Array, pairs: Indices) -> float | None:
    """A median regression of each side on the other, trusted only where the pairs agree beyond chance."""
    ratio = work / rise
    # Noise in one side inflates that side. Choosing pairs by the other keeps each vote on the safe side.
    by_work, by_rise = abs(work) >= np.median(abs(work)), abs(rise) >= np.median(abs(rise))
    factor = float(np.median(ratio[by_rise]))
    if factor == 0 or 1 / _MARGIN < factor < _MARGIN:
        return None

    def support(guess: float) -> float:
        return float(np.mean(abs(ratio / guess - 1) < 0.15))

    def carried(votes: np.ndarray, among: np.ndarray) -> bool:
        voters = min(among.sum(), len(np.unique(pairs[among])))  # pairs that share a frame share its errors
        return bool((2 * votes[among].mean() - 1) * np.sqrt(voters) > _SIGNIFICANT)

    if support(1) > support(factor) / 2:
        return None  # many pairs do agree, so the fault is in some of the energies
    if factor < 0:
        sure = carried(ratio < 0, by_work)
    elif factor > 1:
        sure = carried(ratio > _MARGIN, by_rise)
    else:
        sure = carried((ratio > 0) & (ratio < 1 / _MARGIN), by_work)
    return factor if sure or support(factor) >= 0.9 else None
