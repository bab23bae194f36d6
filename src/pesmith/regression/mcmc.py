"""The methods "gpmc" and "sgpmc": average a Gaussian process over the posterior of its hyperparameters.

The function and the signal variance integrate out, so only the kernel's hyperparameters and the noise are sampled:
on the exact likelihood, or on the collapsed sparse bound. The constant mean is held at its best value.
Student-t noise is Gaussian noise with a variance for each point, s_i ~ InverseGamma(ν/2, ν/2), sampled as well.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import expit, logit

from pesmith.arrays import Array
from pesmith.errors import InputError
from pesmith.regression import exact, gpr, nuts, sgpr, sparse
from pesmith.regression.descent import lbfgs
from pesmith.regression.exact import Posterior
from pesmith.regression.mixture import Average, Disagreement
from pesmith.regression.model import HeldOut, Model, Problem, Trained
from pesmith.regression.objective import Objective
from pesmith.regression.outliers import find_outliers
from pesmith.regression.process import Observations, Process
from pesmith.regression.settings import Settings

FREEDOM = 3.0  # ν
_SAMPLED_ROWS = 600
# Nearer to rounding error the likelihood is too rough for a trajectory to conserve energy.
_NOISE_RANGE = (1e-12, 1e2)
_OUTLYING = 400.0  # scatter: a residual of 20 noise widths and more
_VARIANCE_ROWS = 1400


@dataclass(frozen=True, eq=False)
class _Density:
    """The negative log-posterior. Its variables are the objective's `theta`, then any log s_i.

    A noise is uniform in its logarithm between the objective's bounds, and is mapped from the whole line.
    """

    objective: Objective
    student: bool

    def split(self, u: Array) -> tuple[Array, Array | None]:
        lower, upper = self.objective.bounds
        size, own = len(lower), self.objective.process.kernel.size
        theta = np.append(u[:own], (lower + (upper - lower) * expit(u[:size]))[own:])
        return theta, np.exp(u[size:]) if self.student else None

    def join(self, theta: Array) -> Array:
        lower, upper = self.objective.bounds
        own = self.objective.process.kernel.size
        return np.append(theta[:own], logit(np.clip((theta - lower) / (upper - lower), 0.005, 0.995))[own:])

    def __call__(self, u: Array) -> tuple[float, Array]:
        theta, scatter = self.split(u)
        value, gradient, found = self.objective.evaluate(theta, scatter)
        bounded = slice(self.objective.process.kernel.size, len(theta))
        share = expit(u[bounded])
        width = np.subtract(*self.objective.bounds[::-1])[bounded]
        value -= np.log(share * (1 - share)).sum()
        gradient[bounded] = gradient[bounded] * width * share * (1 - share) + 2 * share - 1
        if scatter is None:
            return value, gradient
        value += 0.5 * FREEDOM * (np.log(scatter) + 1 / scatter).sum()
        return value, np.append(gradient, 0.5 * FREEDOM * (1 - 1 / scatter) - found.noise.sum(axis=1))


@dataclass(frozen=True, eq=False)
class _Whitened:
    """`density` in variables z with a spread near 1: the hyperparameters are `centre` + `root` z."""

    density: _Density
    centre: Array
    root: Array

    @classmethod
    def of(cls, density: _Density, centre: Array, size: int) -> "_Whitened":
        steps = 0.05 * np.eye(len(centre))[:size]
        hessian = np.array([density(centre + s)[1][:size] - density(centre - s)[1][:size] for s in steps]) / 0.1
        values, vectors = np.linalg.eigh((hessian + hessian.T) / 2)
        return cls(density, centre, vectors / np.sqrt(np.maximum(np.abs(values), 0.1)))

    def place(self, z: Array) -> Array:
        return self.centre + np.append(self.root @ z[: len(self.root)], z[len(self.root) :])

    def __call__(self, z: Array) -> tuple[float, Array]:
        value, gradient = self.density(self.place(z))
        return value, np.append(gradient[: len(self.root)] @ self.root, gradient[len(self.root) :])


def _prepare(problem: Problem, settings: Settings, inducing: Array | None) -> tuple[Objective, Array]:
    """The objective to sample on, and its optimum."""
    if inducing is None or sgpr.is_exact(inducing, problem.data):
        objective = gpr.objective_for(problem.first_rows(_SAMPLED_ROWS), settings)
        objective = replace(
            objective, process=replace(objective.process, slack=objective.process.slack * (inducing is None))
        )
    else:
        objective = sgpr.bound_objective(problem, settings, inducing, rows_each=2)
    objective = replace(objective, noise_range=_NOISE_RANGE)
    theta = sgpr.optimise(problem[: len(objective.data)], settings, objective).theta
    best = _condition(objective.process_at(theta), objective.data, inducing if objective.stand_in else None, False)
    objective = replace(objective, process=replace(objective.process, mean=best.variance.process.mean))
    return objective, lbfgs(objective, theta, 0.05).theta


def _condition(process: Process, data: Observations, inducing: Array | None, cross_validate: bool) -> Posterior:
    if inducing is None:
        return exact.condition(process, data, cross_validate, _VARIANCE_ROWS)
    return sparse.condition(process, data, inducing, cross_validate)


def _widened(posterior: Posterior, data: Observations) -> Posterior:
    """The signal variance at its posterior mean, in place of its likeliest value."""
    spread: Any = posterior.variance
    growth = data.targets.size / max(1, data.targets.size - 2)
    held_out = posterior.held_out and replace(posterior.held_out, variances=growth * posterior.held_out.variances)
    process = replace(spread.process, variance=growth * spread.process.variance)
    return replace(posterior, variance=replace(spread, process=process), held_out=held_out)


def _first_scatter(problem: Problem, settings: Settings) -> Array:
    """A chain would seldom cross from "all noise" to "a few outliers", so it starts with them already found."""
    excess = find_outliers(problem)
    if not excess.any():
        return np.ones(len(excess))
    objective = gpr.objective_for(problem[excess == 0].first_rows(_SAMPLED_ROWS), settings)
    objective = replace(objective, noise_range=_NOISE_RANGE)
    clean = _condition(objective.process_at(gpr.optimise(objective, settings).theta), objective.data, None, False)
    return 1.0 + excess**2 / (FREEDOM * max(clean.variance.noise, 1e-300))


def train(problem: Problem, settings: Settings, cross_validate: bool = True) -> Trained:
    if settings.optimiser is None:
        raise InputError(f"{settings.method} samples the hyperparameters; to keep them fixed, choose gpr or sgpr.")
    student, data = settings.likelihood == "student-t", problem.data
    scatter = _first_scatter(problem, settings) if student else np.ones(len(data))
    inducing = sgpr.choose_inducing(data, settings) if settings.method == "sgpmc" else None
    objective, theta = _prepare(replace(problem, data=replace(data, scatter=scatter)), settings, inducing)
    density, sampled, size = _Density(objective, student), len(objective.data), len(theta)
    whitened = _Whitened.of(density, np.append(density.join(theta), np.log(scatter[: sampled * student])), size)
    chains = nuts.sample(whitened, len(whitened.centre), size, settings.draws, settings.seed, objective.rows)
    draws = np.array([whitened.place(z) for z in chains.draws.reshape(chains.count, -1)])

    # Each member costs a whole solve, and as much again in every prediction.
    count = int(np.clip(2e6 / data.targets.size**2, 8, min(100, len(draws))))
    members = []
    for u in draws[np.linspace(0, len(draws) - 1, count).astype(int)]:
        theta, drawn = density.split(u)
        noisy = replace(data, scatter=scatter if drawn is None else np.append(drawn, scatter[sampled:]))
        members.append(_widened(_condition(objective.process_at(theta), noisy, inducing, cross_validate), data))
    typical = np.append(np.exp(np.median(draws[:, size:], axis=0)), scatter[sampled * student :])
    outliers = np.flatnonzero(typical > _OUTLYING) if student else None
    return _combine(problem, settings, members, chains, sampled, outliers)


def _combine(
    problem: Problem,
    settings: Settings,
    members: list[Posterior],
    chains: nuts.Chains,
    sampled: int,
    outliers: np.ndarray | None,
) -> Trained:
    r_hat, ess, converged = chains.r_hat, chains.ess, chains.converged
    details = {
        "kernel": repr(members[0].variance.process.kernel),
        "likelihood": "gaussian" if outliers is None else "student-t",
        "converged": converged,
        "r_hat": r_hat,
        "ess": ess,
        "divergences": chains.divergences,
        "draws": chains.count,
        "sampled_frames": sampled,
        "evaluations": chains.evaluations,
        "jitter": max(member.jitter for member in members),
    }
    described = [dict(gpr.describe(m.variance.process, problem.labels, problem.data.slots > 1)) for m in members]
    medians = tuple((name, float(np.median([values[name] for values in described]))) for name in described[0])
    means, spreads = tuple(m.mean for m in members), tuple(m.variance for m in members)
    variance = Disagreement(means, spreads, float(np.mean([spread.noise for spread in spreads])))
    model = Model(str(settings.method), "nuts", Average(means), variance, tuple(details.items()), medians)
    note = (
        f"The chains have not converged: R-hat is {r_hat:.2f} (wanted: at most {nuts.R_HAT}), the effective sample "
        f"size {ess:.0f} (at least {nuts.ESS}), and {chains.divergences} draws diverged. Held-out errors still hold, "
        "but this is no sound average over hyperparameters. Raise --draws."
    )
    return Trained(model, _pool([m.held_out for m in members if m.held_out]), () if converged else (note,), outliers)


def _pool(parts: list[HeldOut]) -> HeldOut | None:
    if not parts:
        return None
    errors = np.array([part.errors for part in parts])
    variances = np.mean([part.variances for part in parts], axis=0) + errors[:, :, 0].var(axis=0)
    return HeldOut(errors.mean(axis=0), variances, np.mean([part.curve for part in parts], axis=0))
