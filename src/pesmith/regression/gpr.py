"""The method "gpr": tune an exact Gaussian process, then condition it on all the data."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from pesmith.errors import InputError
from pesmith.regression.descent import Optimum
from pesmith.regression.exact import Posterior, condition
from pesmith.regression.likelihood import hybrid_gradient
from pesmith.regression.model import Model, Problem, Trained
from pesmith.regression.objective import Objective
from pesmith.regression.process import Process
from pesmith.regression.settings import Settings
from pesmith.regression.tuning import Tuning, tune

# Error bars rest on at most this many observations, which keeps a model file under 70 MB.
VARIANCE_ROWS = 4096
_TUNING_ROWS = 5000
# Against the yardstick. Lower buys little accuracy, and makes predictions rough at the level of rounding.
_NOISE_RANGE = (5e-14, 1e2)
_FIRST_SLACK = 1e-8


def memory_needed(rows: int) -> float:
    """Bytes: the matrix, and the copies of its corner that error bars take."""
    return 8.0 * (rows**2 + 2 * min(rows, VARIANCE_ROWS) ** 2)


def require_memory(points: int, slots: int, settings: Settings) -> None:
    """Refuse an exact fit of `points` with `slots` observations each that the budget cannot hold."""
    budget, needed = settings.budget, memory_needed(points * slots)
    if needed <= budget:
        return
    rows = int(max(np.sqrt(budget / 24), np.sqrt(max(0.0, budget / 8 - 2 * VARIANCE_ROWS**2))))
    rows = rows if memory_needed(rows) <= budget else int(np.sqrt(budget / 24))
    energies = f", or {min(rows, points):,} without forces (--no-forces)" if slots > 1 else ""
    raise InputError(
        f"An exact fit to {points:,} frames ({points * slots:,} observations) needs about {needed / 1e9:.3g} GB; "
        f"the budget is {budget / 1e9:.3g} GB. What would fit: {rows // slots:,} frames "
        f"(DATA@:{rows // slots}){energies}; or all of them with --method sgpr. --memory sets the budget."
    )


def objective_for(problem: Problem, settings: Settings, process: Process | None = None) -> Objective:
    """`process` may hold a given mean and variance."""
    data = problem.data
    process = process or Process(problem.kernel)
    if settings.likelihood == "marginal" and process.mean is None:
        process = replace(process, mean=float(data.targets[:, 0].mean()))
    if settings.noise is not None:
        process = replace(process, noise=(settings.noise, settings.noise))
    elif data.slots > 1:
        process = replace(process, slack=_FIRST_SLACK)
    yardstick = data.jets[: max(3, 16 // data.slots)]
    hybrid = partial(hybrid_gradient, weight=settings.cv_weight) if settings.cv_weight else None
    return Objective(process, data, settings.noise is None, problem.prior_width, _NOISE_RANGE, yardstick, hybrid)


def optimise(objective: Objective, settings: Settings, one_mode: np.ndarray | None = None) -> Optimum:
    if settings.optimiser is None:
        return Optimum(objective.start, np.nan, 0, True, ())
    if not objective.learn_noise:
        # With less noise than this the likelihood is all rounding error, and cannot guide a search.
        least = max(objective.process.noise[0], 1e-14)
        objective = replace(objective, process=replace(objective.process, noise=(least, least)))
    # The hybrid holds several matrices at once.
    rows = min(objective.rows, _TUNING_ROWS / 2 if settings.cv_weight else _TUNING_ROWS)
    tolerance = 0.2 * max(1.0, rows / 1000) ** 2
    return tune(objective, Tuning(settings.optimiser, settings.seed, rows, tolerance), one_mode)


def describe(process: Process, labels: list[str], slopes: bool) -> tuple[tuple[str, float], ...]:
    """The hyperparameters by name. Signal and noise are standard deviations, in the labels' units."""
    names = [*process.kernel.describe(labels), "signal", "noise", "noise of slopes", "slack of slopes"]
    names = names[: None if slopes else -2]
    scales = np.sqrt((process.variance or 1.0) * np.array([1.0, *process.noise]))
    unique = [name + "'" * names[:i].count(name) for i, name in enumerate(names)]
    values = [*np.exp(process.kernel.theta).tolist(), *scales.tolist(), process.slack**0.5]
    return tuple(zip(unique, values, strict=False))


def fit_posterior(
    problem: Problem,
    settings: Settings,
    cross_validate: bool,
    process: Process | None = None,
    exact_variance: bool = False,
) -> tuple[Posterior, Optimum]:
    require_memory(len(problem.data), problem.data.slots, settings)
    objective = objective_for(problem, settings, process)
    optimum = optimise(objective, settings, problem.one_mode)
    rows = None if exact_variance else VARIANCE_ROWS
    return condition(objective.process_at(optimum.theta), problem.data, cross_validate, rows), optimum


def notes_on(jitter: float, optimum: Optimum) -> tuple[str, ...]:
    notes = []
    if jitter:
        notes.append(f"The kernel matrix was singular to rounding, so a jitter of {jitter:.1e} joined the noise.")
    if not optimum.converged:
        notes.append(f"The hyperparameters were still improving after {optimum.evaluations} evaluations.")
    return tuple(notes)


def as_trained(
    method: str, solver: str, problem: Problem, posterior: Posterior, optimum: Optimum, **more: Any
) -> Trained:
    process = posterior.variance.process
    details = {
        "kernel": repr(process.kernel),
        "log_likelihood": posterior.log_likelihood,
        "evaluations": optimum.evaluations,
        "jitter": posterior.jitter,
        **more,
    }
    hyperparameters = describe(process, problem.labels, problem.data.slots > 1)
    model = Model(method, solver, posterior.mean, posterior.variance, tuple(details.items()), hyperparameters)
    return Trained(model, posterior.held_out, notes_on(posterior.jitter, optimum))


def train(problem: Problem, settings: Settings, cross_validate: bool = True) -> Trained:
    return as_trained("gpr", "cholesky", problem, *fit_posterior(problem, settings, cross_validate))
