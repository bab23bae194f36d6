"""L-BFGS, Adam and basin hopping, made safe for costs that are noisy and cannot be evaluated everywhere."""

import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from pesmith.arrays import Array
from pesmith.linalg.cholesky import NotPositiveDefinite

log = logging.getLogger(__name__)

MAX_EVALUATIONS = 1000


class Cost(Protocol):
    @property
    def rows(self) -> int: ...
    @property
    def bounds(self) -> tuple[Array, Array]: ...
    def retreat(self, theta: Array) -> Array: ...
    def value(self, theta: Array) -> float: ...
    def value_and_gradient(self, theta: Array) -> tuple[float, Array]: ...


@dataclass(frozen=True)
class Optimum:
    """The best point found. `history` is the least cost after each step; `curvature` estimates the Hessian."""

    theta: Array
    cost: float
    evaluations: int
    converged: bool
    history: tuple[float, ...]
    curvature: Array | None = None


def first_step(cost: Cost, start: Array) -> tuple[Array, float, Array]:
    """The first point, on the retreat from `start`, that can be evaluated; with its cost and gradient."""
    theta = np.clip(start, *cost.bounds)
    for _ in range(39):
        with suppress(NotPositiveDefinite):
            return theta, *cost.value_and_gradient(theta)
        theta = np.clip(cost.retreat(theta), *cost.bounds)
    return theta, *cost.value_and_gradient(theta)


class _Stop(Exception):
    """Leaves SciPy's loop from inside the cost."""


class _Search:
    """The cost as L-BFGS sees it, with a record of every evaluation."""

    def __init__(self, cost: Cost, start: Array, tolerance: float, patience: int) -> None:
        self.cost, self.tolerance, self.patience = cost, tolerance, patience
        self.history: list[float] = []
        self.steps: list[tuple[Array, Array]] = []
        self.theta, self.value, self.gradient = first_step(cost, start)
        self.history.append(self.value)

    def __call__(self, theta: Array) -> tuple[float, Array]:
        if np.array_equal(theta, self.theta):
            return self.value, self.gradient
        try:
            value, gradient = self.cost.value_and_gradient(theta)
        except NotPositiveDefinite:
            value, gradient = np.inf, np.zeros(len(theta))
        if not np.isfinite(value + gradient.sum()):
            # Infinity would end the search with a false success. A steep wall makes it step back.
            value = self.value + 2.0 * float(abs(self.gradient @ (theta - self.theta))) + 1.0
            gradient = -self.gradient
        elif value < self.value:
            self.steps.append((theta - self.theta, gradient - self.gradient))
            self.theta, self.value, self.gradient = theta.copy(), value, gradient
        self.history.append(self.value)
        log.info("Tuning on %d observations: step %d, cost %.2f", self.cost.rows, len(self.history), self.value)
        if self.stalled or len(self.history) >= MAX_EVALUATIONS:
            raise _Stop
        return value, gradient

    @property
    def stalled(self) -> bool:
        recent = self.history[-self.patience - 1 :]
        return bool(self.steps) and len(recent) > self.patience and recent[0] - recent[-1] < self.tolerance

    def curvature(self, prior: Array | None) -> Array | None:
        """The BFGS estimate of the Hessian from the later steps, which lie nearest the optimum."""
        pairs = [(s, y) for s, y in self.steps[len(self.steps) // 4 :] if s @ y > 1e-8 * np.sqrt((s @ s) * (y @ y))]
        if not pairs:
            return prior
        scale = np.median([(s @ y) / (s @ s) for s, y in pairs])
        hessian = scale * np.eye(len(self.theta)) if prior is None else prior.copy()
        for s, y in pairs:
            image = hessian @ s
            hessian += np.outer(y, y) / (s @ y) - np.outer(image, image) / (s @ image)
        return hessian


def lbfgs(
    cost: Cost, start: Array, tolerance: float, curvature: Array | None = None, patience: int = 4, estimate: bool = True
) -> Optimum:
    """Descend until `patience` evaluations gain less than `tolerance` between them.

    `curvature`, a guess at the Hessian, sets the scale of each variable. With `estimate`, the result has a new one.
    """
    from scipy.optimize import Bounds, minimize

    search = _Search(cost, start, tolerance, patience)
    origin = search.theta
    # With bounds on every side, L-BFGS-B's first step is the whole gradient: make that step a modest one.
    stiffness = np.ones(len(origin)) if curvature is None else np.maximum(curvature.diagonal(), 1e-3)
    scale = np.sqrt(min(1.0, 1.0 / max(np.abs(search.gradient / stiffness).max(), 1e-12)) / stiffness)

    def scaled(z: Array) -> tuple[float, Array]:
        value, gradient = search(origin + scale * z)
        return value, scale * gradient

    with suppress(_Stop):
        minimize(
            scaled,
            np.zeros(len(origin)),
            jac=True,
            method="L-BFGS-B",
            bounds=Bounds(*((bound - origin) / scale for bound in cost.bounds)),
            options={"maxcor": 50, "ftol": 0.0, "gtol": 1e-10},
        )
    evaluations = len(search.history)
    converged = evaluations < MAX_EVALUATIONS
    return Optimum(
        search.theta,
        search.value,
        evaluations,
        converged,
        tuple(search.history),
        search.curvature(curvature) if estimate else None,
    )


def adam(cost: Cost, start: Array, tolerance: float, rate: float = 0.1, patience: int = 15) -> Optimum:
    """Adam (Kingma and Ba, 2015) on the whole gradient. The rate halves whenever a step goes uphill."""
    search = _Search(cost, start, tolerance, patience)
    theta, previous, gradient = search.theta, search.value, search.gradient
    first = second = np.zeros(len(theta))
    with suppress(_Stop):
        for t in range(1, MAX_EVALUATIONS):
            first, second = 0.9 * first + 0.1 * gradient, 0.999 * second + 0.001 * gradient**2
            step = first / (1 - 0.9**t) / (np.sqrt(second / (1 - 0.999**t)) + 1e-8)
            theta = np.clip(theta - rate * step, *cost.bounds)
            value, gradient = search(theta)
            if value >= previous + tolerance:
                rate *= 0.5
            if rate < 1e-4:
                break
            previous = value
    evaluations = len(search.history)
    return Optimum(search.theta, search.value, evaluations, evaluations < MAX_EVALUATIONS, tuple(search.history))


def basin_hopping(cost: Cost, start: Array, descend: Callable[[Array], Optimum], seed: int, hops: int = 10) -> Optimum:
    """SciPy's basin hopping, with `descend` as its local search."""
    from scipy.optimize import OptimizeResult, basinhopping

    found: list[Optimum] = []

    def local(_: object, theta: Array, **__: object) -> OptimizeResult:
        found.append(descend(theta))
        return OptimizeResult(x=found[-1].theta, fun=found[-1].cost, success=True)

    basinhopping(cost.value, start, hops, stepsize=1.5, minimizer_kwargs={"method": local}, rng=seed)
    history = np.minimum.accumulate(np.concatenate([optimum.history for optimum in found]))
    best = min(found, key=lambda optimum: optimum.cost)
    return replace(best, evaluations=len(history), history=tuple(history))
