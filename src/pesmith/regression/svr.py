"""The method "svr": support vector regression on scikit-learn's solver, with our kernels.

Targets are scaled to unit spread, so that ε and C mean the same for any data. Error bars are those of a Gaussian
process with the same kernel, scaled to the cross-validation errors.
"""

import warnings
from dataclasses import replace

import numpy as np

from pesmith.arrays import Array
from pesmith.kernels import Kernel
from pesmith.kernels.matrices import Columns
from pesmith.linalg.threads import thread_map
from pesmith.regression import gpr
from pesmith.regression.exact import Variance, condition
from pesmith.regression.expansion import Expansion
from pesmith.regression.model import HeldOut, Model, Problem, Trained
from pesmith.regression.process import Process
from pesmith.regression.search import random_search
from pesmith.regression.settings import Settings

_CANDIDATES = 24
_SEARCH_POINTS = 500
_FOLDS = 5
# C and ε. The solver keeps kernel values in single precision, which a larger C would magnify.
_BOX = np.log([1.0, 2e-4]), np.log([1e5, 3e-2])
_DEFAULT = np.log([1e3, 1e-3])


def _matrix(kernel: Kernel, jets: Array) -> Array:
    """Less the kernel's constant, which the bias absorbs and which would take the solver's few digits."""
    return np.asarray(Columns.of(kernel.split()[1], jets).matrix(jets))


def _solve(matrix: Array, y: Array, logs: Array, sweeps: int) -> tuple[Array, float]:
    """The weight of each point, and the bias."""
    from sklearn.svm import SVR

    c, epsilon = np.exp(logs)
    solver = SVR(kernel="precomputed", C=c, epsilon=epsilon, tol=epsilon, max_iter=sweeps * len(y)).fit(matrix, y)
    weights = np.zeros(len(y))
    weights[solver.support_] = solver.dual_coef_[0]
    return weights, float(solver.intercept_[0])


def _fold_errors(matrix: Array, y: Array, logs: Array, sweeps: int) -> Array:
    fold, errors = np.arange(len(y)) % _FOLDS, np.zeros(len(y))

    def leave_out(k: int) -> None:
        seen, unseen = np.flatnonzero(fold != k), np.flatnonzero(fold == k)
        weights, bias = _solve(matrix[np.ix_(seen, seen)], y[seen], logs, sweeps)
        errors[unseen] = matrix[np.ix_(unseen, seen)] @ weights + bias - y[unseen]

    if len(y) > 1:
        thread_map(leave_out, range(min(_FOLDS, len(y))))
    return errors


def train(problem: Problem, settings: Settings, cross_validate: bool = True) -> Trained:
    data, kernel = problem.data, problem.kernel
    offset, scale = float(data.targets.mean()), float(data.targets.std()) or 1.0
    y, few, logs, sweeps = (data.targets[:, 0] - offset) / scale, slice(_SEARCH_POINTS), _DEFAULT, 300

    def score(theta: Array) -> float:
        matrix = _matrix(kernel.with_theta(theta[:-2]), data.jets[few])
        return float(np.square(_fold_errors(matrix, y[few], theta[-2:], sweeps)).mean())

    # The cap on iterations is deliberate, and cross-validation measures what it costs.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Solver terminated early")
        if settings.optimiser is not None:
            best = random_search(score, kernel.theta - 0.5, _BOX, settings.candidates or _CANDIDATES, settings.seed)[0]
            kernel, logs = kernel.with_theta(best.theta[:-2]), best.theta[-2:]
        matrix = _matrix(kernel, data.jets)
        errors = scale * _fold_errors(matrix, y, logs, sweeps)
        weights, bias = _solve(matrix, y, logs, sweeps)
    del matrix
    support = (weights != 0) | (np.arange(len(y)) == 0)
    mean = Expansion(kernel.split()[1], data.jets[support], scale * weights[support, None], offset + scale * bias)
    variance, expected = _error_bars(problem, kernel, errors, float(np.exp(logs[1])))
    c, epsilon = np.exp(logs).tolist()
    details = {"kernel": repr(kernel), "support_vectors": int(support.sum()), "C": c, "epsilon": epsilon * scale}
    own = gpr.describe(variance.process, problem.labels, False)[: kernel.size]
    model = Model("svr", "libsvm", mean, variance, tuple(details.items()), own)
    return Trained(model, HeldOut(errors[:, None], expected, np.empty((0, 2)), f"{_FOLDS}-fold"))


def _error_bars(problem: Problem, kernel: Kernel, errors: Array, epsilon: float) -> tuple[Variance, Array]:
    data = problem.data[: gpr.VARIANCE_ROWS]
    posterior = condition(Process(kernel, (0.1 * epsilon**2,) * 2, mean=0.0, variance=1.0), data, len(data) > 1)
    assert isinstance(posterior.variance, Variance)
    expected = np.full(len(errors), np.nan)
    expected[: len(data)] = posterior.held_out.variances if posterior.held_out else 1.0
    signal = max(float(np.nanmean(errors**2 / expected)), 1e-200)
    return replace(posterior.variance, process=replace(posterior.variance.process, variance=signal)), signal * expected
