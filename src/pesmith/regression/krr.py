"""The method "krr": kernel ridge regression, tuned on its leave-one-out error in closed form.

Its prediction is the mean of a Gaussian process whose noise is the ridge, and it borrows that one's error bars.
"""

from dataclasses import replace

import numpy as np

from pesmith.arrays import Array
from pesmith.linalg.threads import threads_for
from pesmith.regression import gpr
from pesmith.regression.descent import Optimum
from pesmith.regression.exact import condition, left_out_covariances
from pesmith.regression.likelihood import factorise, solve
from pesmith.regression.model import Problem, Trained
from pesmith.regression.process import Observations, Process
from pesmith.regression.search import random_search
from pesmith.regression.settings import Settings

_CANDIDATES = 90
_SEARCH_ROWS = 2500
_RIDGES = (1e-14, 1e-1)


def left_out_errors(process: Process, data: Observations, workspace: Array | None = None) -> Array:
    factor = factorise(process.kernel, data, process.noise_rows(data), workspace)
    solution = solve(process, data, factor)
    alpha = factor.back_substitute(solution.residual).reshape(data.targets.shape)
    covariances = left_out_covariances(factor, solution.basis if process.mean is None else None, data.slots)
    return -np.einsum("ice,ie->ic", covariances, alpha)


def search(problem: Problem, settings: Settings) -> tuple[Process, Optimum, Array]:
    """The best process, and every candidate: the kernel's `theta`, any log ridges, and the score."""
    given = replace(gpr.objective_for(problem, settings).process, slack=0.0)
    if settings.optimiser is None or len(problem.data) < 2:
        return given, Optimum(given.kernel.theta, np.nan, 0, True, ()), np.empty((0, 0))
    data, size = problem.data.first_rows(_SEARCH_ROWS), problem.kernel.size
    ridges = min(2, data.slots) * (settings.noise is None)
    workspace = np.empty((data.targets.size,) * 2)

    def build(theta: Array) -> Process:
        noise = (float(np.exp(theta[size])), float(np.exp(theta[-1]))) if ridges else given.noise
        return replace(given, kernel=given.kernel.with_theta(theta[:size]), noise=noise)

    def score(theta: Array) -> float:
        """In logarithms, so that values and slopes count alike whatever their units."""
        squares = np.square(left_out_errors(build(theta), data, workspace)) + 1e-300
        return sum(float(np.log(part.mean())) for part in np.split(squares, [1], axis=1) if part.size)

    box = np.full(ridges, np.log(_RIDGES[0])), np.full(ridges, np.log(_RIDGES[1]))
    with threads_for(data.targets.size):
        best, tried = random_search(score, given.kernel.theta, box, settings.candidates or _CANDIDATES, settings.seed)
    return build(best.theta), best, tried


def train(problem: Problem, settings: Settings, cross_validate: bool = True) -> Trained:
    process, best, _ = search(problem, settings)
    posterior = condition(process, problem.data, cross_validate, gpr.VARIANCE_ROWS)
    return gpr.as_trained("krr", "cholesky", problem, posterior, best, ridge=posterior.variance.process.noise[0])
