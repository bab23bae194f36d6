"""The method "gpr": tune an exact Gaussian process, then condition it on all the data."""

import logging
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from pesmith.arrays import Array
from pesmith.errors import ComputationError, InputError
from pesmith.kernels.fragments import Fragments
from pesmith.regression.descent import Optimum
from pesmith.regression.exact import Posterior, condition
from pesmith.regression.iterative import Plan, solve
from pesmith.regression.likelihood import hybrid_gradient
from pesmith.regression.model import HeldOut, Model, Problem, Trained
from pesmith.regression.objective import Objective
from pesmith.regression.process import Process
from pesmith.regression.settings import Settings
from pesmith.regression.staged import tune_in_stages
from pesmith.regression.tuning import Tuning, tune

log = logging.getLogger(__name__)

# Error bars rest on at most this many observations, which keeps a model file under 70 MB.
VARIANCE_ROWS = 4096
NESTED = "nested leave-one-out"
_TUNING_ROWS = 5000
# Against the yardstick. Lower buys little accuracy, and makes predictions rough at the level of rounding.
_NOISE_RANGE = (5e-14, 1e2)
_FIRST_SLACK = 1e-8
_DIRECT_ROWS = 15_000  # beyond this, iterating takes a third of the time
_FEWEST_POINTS = 20
_SHARE = 0.92  # of the budget
# Fragments are tuned on a share of the rows, within these bounds; and on at most so many entries of the kernel.
_FRAGMENT_ROWS = (2900, 0.2, 8000)
_FRAGMENT_WORK = 8e9
_FOLDS, _ENOUGH = 5, 100  # held-out points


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
        f"(DATA@:{rows // slots}){energies}; or all of them with --method sgpr or --solver iterative. "
        "--memory sets the budget."
    )


def iterative_plan(points: int, slots: int, features: int, settings: Settings) -> Plan | None:
    """None if the budget cannot hold the jets and a useful preconditioner."""
    return Plan.within(points, slots, _spare(points * slots, features, settings) - 8.0 * _variance_rows(settings) ** 2)


def _spare(rows: int, features: int, settings: Settings) -> float:
    """Bytes for matrices, beside the jets and the program itself."""
    return _SHARE * settings.budget - 8.0 * rows * features


def _variance_rows(settings: Settings) -> int:
    return int(min(VARIANCE_ROWS, np.sqrt(settings.budget / 80)))


def _choose_plan(problem: Problem, settings: Settings) -> Plan | None:
    """None for the direct solver."""
    (points, slots), solver = problem.data.targets.shape, settings.solver
    rows, features = points * slots, problem.data.jets.shape[2]
    if solver == "auto" and isinstance(problem.kernel, Fragments):
        # Without slopes the kernel's elements cost more than the factorisation, and iterating repeats them.
        slow = slots > 1 and rows > _DIRECT_ROWS
        solver = "iterative" if slow or memory_needed(rows) > _spare(rows, features, settings) else solver
    if solver != "iterative":
        return None
    plan = iterative_plan(points, slots, features, settings) if points >= _FEWEST_POINTS else None
    if plan is None and settings.solver == "iterative":
        raise InputError(
            f"The iterative solver needs at least {_FEWEST_POINTS} frames, and about "
            f"{8e-9 * rows * (features + 400):.2g} GB for these {points:,}; the budget is "
            f"{settings.budget / 1e9:.3g} GB. Drop --solver, or raise --memory."
        )
    return plan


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
    if isinstance(objective.process.kernel, Fragments):
        return tune_in_stages(objective, _tuning_points(objective, settings))
    # The hybrid holds several matrices at once.
    rows = min(objective.rows, _TUNING_ROWS / 2 if settings.cv_weight else _TUNING_ROWS, _affordable(settings))
    return tune(objective, Tuning(settings.optimiser, settings.seed, rows, least_gain(rows)), one_mode)


def _affordable(settings: Settings) -> float:
    """The most observations whose likelihood gradient fits in the budget."""
    return float(np.sqrt(settings.budget / 12))


def _tuning_points(objective: Objective, settings: Settings) -> int:
    """How many of the leading points tune a kernel of fragments."""
    kernel, (least, share, most) = objective.process.kernel, _FRAGMENT_ROWS
    assert isinstance(kernel, Fragments)
    rows = min(max(least, share * objective.rows), most, _affordable(settings))
    return max(3, int(min(rows / objective.data.slots, np.sqrt(_FRAGMENT_WORK / kernel.layout.cost))))


def least_gain(rows: float) -> float:
    """The gain in log-likelihood that is still worth evaluations on so many observations."""
    return 0.2 * max(1.0, rows / 1000) ** 2


def describe(process: Process, labels: list[str], slopes: bool) -> tuple[tuple[str, float], ...]:
    """The hyperparameters by name. Signal and noise are standard deviations, in the labels' units."""
    shown = process.kernel.highlights(labels)
    names = [*(name for name, _ in shown), "signal", "noise", "noise of slopes", "slack of slopes"]
    names = names[: None if slopes else -2]
    scales = np.sqrt((process.variance or 1.0) * np.array([1.0, *process.noise]))
    unique = [name + "'" * names[:i].count(name) for i, name in enumerate(names)]
    values = [*(float(value) for _, value in shown), *scales.tolist(), process.slack**0.5]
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


def _fit_nested(problem: Problem, settings: Settings) -> tuple[Posterior, Optimum]:
    """With leave-one-out errors only at points that had no say in the hyperparameters; NaN at the others.

    Hundreds of hyperparameters, tuned on values alone, can halve the errors of those very values. If too few points
    are left over, the tuning is repeated without each fifth of them. The mean of the tunings overfits less, too.
    """
    objective, n = objective_for(problem, settings), len(problem.data)
    require_memory(n, 1, settings)
    optimum, errors = optimise(objective, settings), np.full((n, 1), np.nan)
    thetas, spare, first = [optimum.theta], np.arange(n) >= _tuning_points(objective, settings), None

    def left_out(theta: Array) -> tuple[Posterior, HeldOut]:
        posterior = condition(objective.process_at(theta), objective.data, True, VARIANCE_ROWS)
        assert posterior.held_out is not None
        return posterior, posterior.held_out

    for k in range(_FOLDS):
        if (spare | np.isfinite(errors[:, 0])).sum() >= _ENOUGH:
            break
        log.info("Tuning again for cross-validation")
        fold = np.arange(n)[::-1] * _FOLDS // n == k  # first the last points, on which the learning curve is tested
        thetas.append(optimise(replace(objective, data=objective.data[~fold]), settings).theta)
        found = left_out(thetas[-1])[1]
        errors[fold], first = found.errors[fold], first or found
    posterior, held_out = left_out(np.mean(thetas, axis=0))
    errors[spare] = held_out.errors[spare]
    if first:
        held_out = replace(held_out, curve=first.curve, kind=NESTED)
    # The variances stay those of the final hyperparameters, which are the ones to be calibrated.
    scale = float(np.sqrt(np.nanmean(errors[:, 0] ** 2 / held_out.variances)))
    return replace(posterior, held_out=replace(held_out, errors=errors, scale=scale, flattered=False)), optimum


def train(problem: Problem, settings: Settings, cross_validate: bool = True) -> Trained:
    if (plan := _choose_plan(problem, settings)) is None:
        nested = isinstance(problem.kernel, Fragments) and problem.data.slots == 1 and settings.optimiser
        fitted = _fit_nested(problem, settings) if nested else fit_posterior(problem, settings, cross_validate)
        return as_trained("gpr", "cholesky", problem, *fitted)
    objective = objective_for(problem, settings)
    optimum = optimise(objective, settings, problem.one_mode)
    attempt = partial(solve, objective.process_at(optimum.theta), problem.data, variance_rows=_variance_rows(settings))
    try:
        posterior, steps = attempt(plan)
    except ComputationError:
        # Very precise labels leave less noise than single precision can resolve. Double takes twice the memory.
        half = replace(settings, memory=max(1e-3, settings.budget / 2e9))
        points, slots, features = problem.data.jets.shape
        if (plan := iterative_plan(points, slots, features, half)) is None:
            raise
    else:
        return as_trained("gpr", "iterative", problem, posterior, optimum, iterations=steps)
    posterior, steps = attempt(replace(plan, dtype=np.float64))  # out here, the first factor has been freed
    return as_trained("gpr", "iterative", problem, posterior, optimum, iterations=steps)
