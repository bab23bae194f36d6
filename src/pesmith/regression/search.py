"""Randomised search, for methods that choose hyperparameters by cross-validation."""

import logging
from collections.abc import Callable

import numpy as np

from pesmith.arrays import Array
from pesmith.errors import ComputationError
from pesmith.linalg.cholesky import NotPositiveDefinite
from pesmith.regression.descent import Optimum

log = logging.getLogger(__name__)


def random_search(
    score: Callable[[Array], float], start: Array, box: tuple[Array, Array], count: int, seed: int
) -> tuple[Optimum, Array]:
    """Minimise `score` of a kernel's `theta` followed by the method's own variables, which lie in `box`.

    The first third of the candidates stretch all of `start` alike and spread over the box. The others are drawn
    ever closer around the best so far. Also returns all the candidates, each followed by its score.
    """
    rng, (lower, upper) = np.random.default_rng(seed), box
    tried = np.empty((count, len(start) + len(lower) + 1))
    for i, progress in enumerate(np.arange(count) / count):
        if progress < 1 / 3 or not np.isfinite(tried[:i, -1].min()):
            candidate = np.append(start + rng.uniform(-1.5, 2.0), rng.uniform(lower, upper))
        else:
            best, reach = tried[tried[:i, -1].argmin(), :-1], 1.2 - progress
            own = np.clip(best[len(start) :] + 0.1 * reach * (upper - lower) * rng.normal(size=len(lower)), *box)
            steps = 0.3 * rng.normal() + rng.normal(size=len(start)) * 0.8 / np.sqrt(max(4, len(start)))
            candidate = np.append(best[: len(start)] + reach * steps, own)
        try:
            tried[i] = *candidate, np.nan_to_num(score(candidate), nan=np.inf, posinf=np.inf)
        except NotPositiveDefinite:
            tried[i] = *candidate, np.inf
        log.info("Cross-validating candidate %d of %d", i + 1, count)
    *theta, cost = tried[tried[:, -1].argmin()]
    if not np.isfinite(cost):
        raise ComputationError("No candidate could be cross-validated. Raise --candidates, or the noise.")
    return Optimum(np.array(theta), cost, count, True, tuple(np.minimum.accumulate(tried[:, -1]))), tried
