"""Tuning thousands of hyperparameters: L-BFGS on ever larger subsets, keeping what it knows of the curvature.

The last subset affords only a dozen evaluations, which SciPy's L-BFGS would spend on learning the curvature again.
"""

import logging
from dataclasses import replace

import numpy as np

from pesmith.arrays import Array
from pesmith.linalg.cholesky import NotPositiveDefinite
from pesmith.linalg.threads import threads_for
from pesmith.regression.descent import Optimum, first_step
from pesmith.regression.objective import Objective

log = logging.getLogger(__name__)

_FIRST_ROWS = 900
_GROWTH = 2.2
_TOLERANCE = 6e-3  # the gain, for each observation, that is no longer worth `_PATIENCE` evaluations
_PATIENCE = 3
_MOST_EVALUATIONS = 80
_LONGEST_STEP = 1.5

Pairs = list[tuple[Array, Array]]


def tune_in_stages(objective: Objective, points: int) -> Optimum:
    """The last stage has the leading `points` of the data, which must be in random order."""
    sizes = [min(points, len(objective.data))]
    while (smaller := int(sizes[0] / _GROWTH)) >= 16 and smaller * objective.data.slots >= _FIRST_ROWS / _GROWTH:
        sizes.insert(0, smaller)
    theta, evaluations = objective.start, 0
    pairs: Pairs = []
    for size, previous in zip(sizes, [1, *sizes], strict=False):
        stage = replace(objective, data=objective.data[:size])
        pairs = [(s, y * (size / previous)) for s, y in pairs]
        with threads_for(stage.rows, lend=True):  # fragments' tiles pay for threads, however small the matrix
            optimum = _descend(stage, theta, pairs)
        theta, evaluations = optimum.theta, evaluations + optimum.evaluations
    return replace(optimum, evaluations=evaluations)


def _direction(gradient: Array, pairs: Pairs) -> Array:
    """The two-loop recursion: Nocedal and Wright, Numerical Optimization, Algorithm 7.4."""
    q, shares = -gradient, []
    for s, y in reversed(pairs):
        shares.append(s @ q / (s @ y))
        q = q - shares[-1] * y
    # The pairs cover the stiff directions, so the others can take a longer step than the usual one.
    q = q * (np.median([s @ s / (s @ y) for s, y in pairs[-5:]]) if pairs else 0.3 / (np.abs(q).max() + 1e-300))
    for (s, y), share in zip(pairs, reversed(shares), strict=True):
        q = q + (share - y @ q / (s @ y)) * s
    return q


def _descend(stage: Objective, start: Array, pairs: Pairs) -> Optimum:
    """Each step joins `pairs`, with the change in the gradient that it made."""
    theta, value, gradient = first_step(stage, start)
    (lower, upper), history, length = stage.bounds, [value], 1.0
    while len(history) < _MOST_EVALUATIONS:
        if len(history) > _PATIENCE and length == 1.0 and history[-1 - _PATIENCE] - value < _TOLERANCE * stage.rows:
            break
        held = np.where(gradient > 0, theta <= lower, theta >= upper)
        step = _direction(np.where(held, 0.0, gradient), pairs)
        step *= length * min(1.0, _LONGEST_STEP / (np.abs(step).max() + 1e-300))
        trial = np.clip(theta + step, lower, upper)
        try:
            new_value, new_gradient = stage.value_and_gradient(trial)
        except NotPositiveDefinite:
            new_value, new_gradient = np.inf, gradient
        if np.isfinite(new_value) and (trial - theta) @ (new_gradient - gradient) > 1e-10:
            pairs.append((trial - theta, new_gradient - gradient))
        length = 1.0 if new_value < value else 0.5 * length
        if new_value < value:
            theta, value, gradient = trial, new_value, new_gradient
        history.append(value)
        log.info("Tuning on %d observations: step %d, cost %.2f", stage.rows, len(history), value)
        if length < 0.02:
            break
    return Optimum(theta, value, len(history), len(history) < _MOST_EVALUATIONS, tuple(history))
