"""The method "sgpr": choose inducing points, tune the variational bound, then stream over all the data."""

import warnings
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from pesmith.arrays import Array
from pesmith.errors import InputError
from pesmith.linalg.threads import threads_for
from pesmith.regression import gpr, sparse
from pesmith.regression.descent import Optimum, adam, lbfgs
from pesmith.regression.model import Problem, Trained
from pesmith.regression.objective import Objective
from pesmith.regression.process import Observations, Process
from pesmith.regression.settings import Settings

# Past this many observations for each inducing one, the best hyperparameters hardly change.
_ROWS_EACH = 4
_PILOT_ROWS = 1000
_MATRICES = 12  # of the inducing points' size, alive at once during a search


def choose_inducing(data: Observations, settings: Settings) -> Array:
    """Jets of the points nearest to k-means centres. If points are few, their slopes fill the allowance."""
    from scipy.cluster.vq import kmeans2, vq

    count = settings.inducing
    if settings.method is None:
        count = max(1, min(count, int(np.sqrt(settings.budget / (8 * _MATRICES)))))
    if (needed := 8.0 * _MATRICES * min(count, data.targets.size) ** 2) > settings.budget:
        raise InputError(
            f"{count:,} inducing points need about {needed / 1e9:.3g} GB; the budget is {settings.budget / 1e9:.3g} "
            f"GB. What would fit: --inducing {int(np.sqrt(settings.budget / (8 * _MATRICES)))}."
        )
    if len(data) <= count:
        return data.jets[:, : count // len(data)]
    x = data.jets[: 20 * count, 0]
    x = (x - x.mean(axis=0)) / (x.std(axis=0) + 1e-300)
    with warnings.catch_warnings(action="ignore"):  # an empty cluster keeps its place, which does no harm
        centres = kmeans2(x, _spread_out(x, count), iter=3, minit="matrix")[0]
    return data.jets[np.unique(vq(centres, x)[0]), :1]


def _spread_out(x: Array, count: int) -> Array:
    """Each next point is the farthest from those before. Errors are largest at the rim, which this reaches."""
    chosen, gaps, norms = [0], np.full(len(x), np.inf), np.square(x).sum(axis=1)
    while len(chosen) < count:
        gaps = np.minimum(gaps, norms - 2.0 * np.einsum("ik,k->i", x, x[chosen[-1]]) + norms[chosen[-1]])
        chosen.append(int(gaps.argmax()))
    return x[chosen]


def is_exact(inducing: Array, data: Observations) -> bool:
    """Whether every observation is an inducing one, so that the bound is the likelihood."""
    return inducing.shape[:2] == data.targets.shape


def bound_objective(problem: Problem, settings: Settings, inducing: Array, rows_each: int = _ROWS_EACH) -> Objective:
    exact = gpr.objective_for(problem, settings)
    exact = replace(exact, process=replace(exact.process, slack=0.0))
    if is_exact(inducing, problem.data):
        return exact
    data = problem.data.first_rows(max(_PILOT_ROWS, rows_each * inducing.shape[0] * inducing.shape[1]))
    return replace(exact, data=data, stand_in=partial(sparse.bound_gradient, inducing=inducing))


def optimise(problem: Problem, settings: Settings, objective: Objective) -> Optimum:
    """An exact fit to a small subset finds the neighbourhood, and the bound does the rest."""
    if objective.stand_in is None or settings.optimiser is None:
        return gpr.optimise(objective, settings, problem.one_mode)
    paper = settings.optimiser == "basinhopping+adam"
    few = problem.data.first_rows(_PILOT_ROWS / 2)
    if paper and problem.one_mode is not None:
        few = problem.data[problem.one_mode]
    first = replace(settings, optimiser="basinhopping") if paper else settings
    pilot = gpr.optimise(replace(objective, data=few, stand_in=None), first)
    with threads_for(objective.rows):
        theta = _raise_noise(objective, pilot.theta)
        tolerance = gpr.least_gain(objective.rows)
        if paper:
            found = adam(replace(objective, data=problem.data), theta, tolerance)
        else:
            curvature = None if pilot.curvature is None else pilot.curvature * len(objective.data) / len(few)
            found = lbfgs(objective, theta, tolerance, curvature)
    return replace(found, evaluations=found.evaluations + pilot.evaluations)


def _raise_noise(objective: Objective, theta: Array) -> Array:
    """The bound counts what the inducing points miss as noise. Descent would climb to that one e-fold a step."""
    if not objective.learn_noise:
        return theta
    by_row = objective.evaluate(theta)[2].noise
    slopes = [by_row[:, 0].mean(), *([by_row[:, 1:].mean()] if by_row.shape[1] > 1 else [])]
    return theta + np.append(np.zeros(len(theta) - len(slopes)), np.log1p(2.0 * np.maximum(slopes, 0.0)))


@dataclass(frozen=True)
class _Moving:
    """The bound as a cost of the inducing points' features, in units of their spread."""

    process: Process
    data: Observations
    inducing: Array

    @property
    def rows(self) -> int:
        return self.data.targets.size

    @property
    def bounds(self) -> tuple[Array, Array]:
        reach = np.full(self.inducing[:, 0].size, 3.0)
        return -reach, reach

    def moved(self, theta: Array) -> Array:
        jets = self.inducing.copy()
        jets[:, 0] += theta.reshape(len(jets), -1) * self.data.jets[:, 0].std(axis=0)
        return jets

    def retreat(self, theta: Array) -> Array:
        return theta / 2

    def value(self, theta: Array) -> float:
        return self.value_and_gradient(theta)[0]

    def value_and_gradient(self, theta: Array) -> tuple[float, Array]:
        found = sparse.bound_gradient(self.process, self.data, self.moved(theta), move=True)
        assert found.inducing is not None
        return -found.value, -(found.inducing * self.data.jets[:, 0].std(axis=0)).ravel()


def _move(objective: Objective, optimum: Optimum, inducing: Array, retune: bool) -> tuple[Optimum, Array]:
    """Move the inducing points, then tune again for their new places."""
    cost = _Moving(objective.process_at(optimum.theta), objective.data, inducing)
    with threads_for(objective.rows):
        moved = lbfgs(cost, np.zeros(inducing[:, 0].size), 2e-3 * objective.rows, patience=8, estimate=False)
        inducing, evaluations = cost.moved(moved.theta), optimum.evaluations + moved.evaluations
        if retune:
            again = replace(objective, stand_in=partial(sparse.bound_gradient, inducing=inducing))
            optimum = lbfgs(again, optimum.theta, 1e-3 * objective.rows, optimum.curvature)
    return replace(optimum, evaluations=evaluations + retune * optimum.evaluations), inducing


def train(problem: Problem, settings: Settings, cross_validate: bool = True) -> Trained:
    inducing = choose_inducing(problem.data, settings)
    objective = bound_objective(
        problem, settings, inducing, 3 * _ROWS_EACH if settings.optimise_inducing else _ROWS_EACH
    )
    optimum = optimise(problem, settings, objective)
    if settings.optimise_inducing and objective.stand_in:
        optimum, inducing = _move(objective, optimum, inducing, settings.optimiser is not None)
    posterior = sparse.condition(objective.process_at(optimum.theta), problem.data, inducing, cross_validate)
    # Its jitter is on Kuu, where some is routine.
    trained = gpr.as_trained("sgpr", "inducing points", problem, posterior, optimum, inducing=len(inducing))
    return replace(trained, notes=gpr.notes_on(0.0, optimum))
