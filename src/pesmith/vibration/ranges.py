"""How far along each mode the wavefunctions reach. The basis is confined to these ranges, and so are the fits."""

import numpy as np

from pesmith.arrays import Array, Indices
from pesmith.vibration.expansion import Function

_STEP = 0.25
_FURTHEST = 20.0


def find_ranges(energy: Function, frequencies: Array, quanta: Indices, decay: float, flips: Indices) -> Array:
    """(M, 2) where level `quanta` (M,) of each one-mode cut has fallen by a factor exp(-`decay`), in WKB theory.

    A range stops at the top of a barrier. Otherwise it is never narrower than the harmonic one, since other modes
    soften a steep wall. It is symmetric for a mode that one of the (G, M) `flips` reverses.
    """
    size = len(frequencies)
    directions = np.kron(np.eye(size), [[-1.0], [1.0]])
    omega, level = np.repeat(frequencies, 2), np.repeat(quanta + 0.5, 2)
    zero = energy(np.zeros((1, size)))[0]
    ends, last, actions = np.zeros(2 * size), np.full(2 * size, -np.inf), np.zeros((2, 2 * size))
    going = np.arange(2 * size)
    for q in np.arange(_STEP, _FURTHEST, _STEP):
        heights = (energy(q * directions[going]) - zero) / omega[going]
        # Linear terms may move the minimum a little, and noise must not end a level stretch.
        rising = (heights > last[going] - 1e-4) | (heights < 0) & (q < 2)
        going, heights = going[rising], heights[rising]
        ends[going], last[going] = q, heights
        for action, height in zip(actions, (heights, q**2 / 2), strict=True):
            action[going] += _STEP * np.sqrt(2 * np.maximum(height - level[going], 0))
        if not len(going := going[actions[:, going].min(axis=0) < decay]):
            break
    ends = np.maximum(ends.reshape(size, 2), 1.0)
    return np.where(flips.min(axis=0)[:, None] < 0, ends.min(axis=1, keepdims=True), ends) * [-1, 1]
