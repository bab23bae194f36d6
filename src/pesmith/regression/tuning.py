"""Choosing hyperparameters. Most of the steps are taken on small subsets, where they cost little."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from pesmith.arrays import Array
from pesmith.errors import choose
from pesmith.linalg.threads import threads_for
from pesmith.regression.descent import Optimum, adam, basin_hopping, lbfgs
from pesmith.regression.objective import Objective
from pesmith.regression.process import shuffle
from pesmith.regression.swarm import RelativeChange, Swarm, fly

OPTIMISERS = ("lbfgs", "basinhopping", "basinhopping+adam", "pso", "pso+lbfgs")
# A swarm takes thousands of evaluations.
_SWARM_ROWS = 600


@dataclass(frozen=True)
class Tuning:
    """How to search.

    Attributes
    ----------
    most_rows : the hyperparameters are fitted to a random subset of at most this many observations.
    tolerance : a gain in log-likelihood that is no longer worth the evaluations.
    """

    optimiser: str = "lbfgs"
    seed: int = 0
    most_rows: float = 2500
    tolerance: float = 0.2

    def __post_init__(self) -> None:
        object.__setattr__(self, "optimiser", choose("optimiser", self.optimiser, OPTIMISERS))


def tune(objective: Objective, tuning: Tuning, one_mode: np.ndarray | None = None) -> Optimum:
    """Minimise `objective`. The result's cost and history are those of the last and largest subset.

    `one_mode` marks the points on which "basinhopping+adam" hops; by default it takes a random subset.
    """
    order = shuffle(objective.data.jets[:, 0], tuning.seed)
    if tuning.optimiser == "basinhopping+adam":
        few = objective.data[order].first_rows(150) if one_mode is None else objective.data[one_mode]
        with threads_for(few.targets.size):
            first = _hop(replace(objective, data=few), 0.5, tuning.seed)
        last = adam(replace(objective, data=objective.data[order]), first.theta, tuning.tolerance)
        return replace(last, evaluations=first.evaluations + last.evaluations)
    theta, curvature, evaluations, previous = objective.start, None, 0, 0
    sizes = _subset_sizes(objective, tuning.most_rows)
    if tuning.optimiser == "pso":
        sizes = [min(sizes[-1], max(20, _SWARM_ROWS // objective.data.slots))]
    for size in sizes:
        stage = replace(objective, data=objective.data[order[:size]])
        if size < sizes[-1]:
            # A length scale that runs off on a subset has no gradient left to bring it back.
            stage = replace(stage, prior_width=min(stage.prior_width, 1.5))
        tolerance = tuning.tolerance if size == sizes[-1] else max(tuning.tolerance, 0.5)
        with threads_for(stage.rows):
            if tuning.optimiser == "basinhopping" and not previous:
                optimum = _hop(stage, tolerance, tuning.seed)
            elif tuning.optimiser == "pso+lbfgs" and not previous:
                optimum = _swarm(stage, tuning.seed)
                evaluations += optimum.evaluations
                optimum = lbfgs(stage, optimum.theta, tolerance)
            elif tuning.optimiser == "pso":
                optimum = _swarm(stage, tuning.seed)
            else:
                guess = None if curvature is None else curvature * size / previous
                optimum = lbfgs(stage, theta, tolerance, guess)
        theta, curvature, previous = optimum.theta, optimum.curvature, size
        evaluations += optimum.evaluations
    return replace(optimum, evaluations=evaluations)


def _hop(stage: Objective, tolerance: float, seed: int) -> Optimum:
    return basin_hopping(stage, stage.start, lambda theta: lbfgs(stage, theta, tolerance), seed)


def _swarm(stage: Objective, seed: int) -> Optimum:
    """The particles start near the kernel's values, with any noise."""
    lower, upper = stage.bounds
    of_kernel = np.arange(len(lower)) < stage.process.kernel.size
    box = np.where(of_kernel, stage.start - 2.0, lower), np.where(of_kernel, stage.start + 3.0, upper)
    swarm = Swarm(size=30, iterations=300, coefficients=(0.7, 1.4, 1.4), stopping=RelativeChange(1e-4, 25))
    found = fly(
        partial(_bounded, stage),
        box,
        swarm,
        seed,
        stage.rows,
        stage.start,
        None if stage.stand_in else partial(_bounded, stage),
    )
    return replace(found, theta=np.clip(found.theta, lower, upper))


def _bounded(stage: Objective, theta: Array) -> Any:
    """The cost of one particle, or of each row of `theta`."""
    inside = np.clip(theta, *stage.bounds)
    return (stage.value if theta.ndim == 1 else stage.values)(inside) + np.abs(theta - inside).sum(axis=-1)


def _subset_sizes(objective: Objective, most_rows: float) -> list[int]:
    """Points in each stage, rising. The first stage still has plenty of data for each hyperparameter."""
    slots = objective.data.slots
    sizes = [int(min(len(objective.data), max(most_rows / slots, 20)))]
    while (smaller := int(sizes[0] / 2.5)) * slots >= max(150, 6 * len(objective.start)) and smaller >= 20:
        sizes.insert(0, smaller)
    return sizes
