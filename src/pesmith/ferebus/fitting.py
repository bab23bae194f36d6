"""Fitting one property of one atom, on the core's likelihood and optimisers."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pesmith.arrays import Array
from pesmith.errors import InputError
from pesmith.ferebus.config import Settings
from pesmith.ferebus.costs import DescentCost, SwarmCost
from pesmith.linalg.cholesky import NotPositiveDefinite
from pesmith.linalg.threads import serial_blas, threads_for
from pesmith.regression.descent import Optimum, lbfgs
from pesmith.regression.likelihood import factorise, solve
from pesmith.regression.objective import Objective
from pesmith.regression.process import Observations, Process
from pesmith.regression.swarm import fly
from pesmith.surface.atom_model import MEAN_POWERS, Leaf, Mean, Tree, build_kernel, leaves, map_leaves, with_theta

TOLERANCE = 2e-3  # a gain in log-likelihood that is no longer worth four evaluations

_NOISE_BOX = (1e-12, 1e-6)  # where the swarm starts a nugget
_LADDER = (1.0, 0.0, -1.0, -2.0, -3.0, -4.0)  # logarithms of the factors tried on all length scales
_LADDER_POINTS = 300
_FEW_POINTS = 200  # up to here a search is cheap and local optima are common, so it has several starts
_STARTS = 3


@dataclass(frozen=True)
class Fit:
    """`history` is the best log-likelihood after each step."""

    mean: Mean
    tree: Tree
    nugget: float
    weights: Array
    likelihood: float | None
    history: tuple[float, ...]


def resolve(tree: Tree, features: int) -> Tree:
    """`tree` with the active dimensions of every leaf spelt out."""

    def spell(leaf: Leaf) -> Leaf:
        if max(leaf.dims, default=0) >= features:
            raise InputError(
                f"Kernel {leaf.name} has the active dimension {max(leaf.dims) + 1}, but there are only "
                f"{features} features."
            )
        return leaf if leaf.dims or leaf.type == "constant" else replace(leaf, dims=tuple(range(features)))

    return map_leaves(tree, spell)


def fit_mean(kind: str, x: Array, y: Array) -> Mean:
    """A linear or quadratic mean passes through the lowest point, and is otherwise fitted by least squares."""
    if not (power := MEAN_POWERS[kind]):
        return Mean(kind, 0.0 if kind == "zero" else float(y.mean() if np.ptp(y) else y[0]))
    lowest = y.argmin()
    beta = np.linalg.lstsq((x - x[lowest]) ** power, y - y[lowest])[0]
    return Mean(kind, float(y[lowest]), tuple(beta.tolist()), tuple(x[lowest].tolist()))


@dataclass(frozen=True, eq=False)
class Problem:
    """What the properties of one atom have in common: the settings, with `tree` resolved, and x (n, d)."""

    settings: Settings
    x: Array
    seed: int

    @property
    def _concentrated(self) -> bool:
        return self.settings.likelihood == "concentrated"

    @cached_property
    def _process(self) -> Process:
        noise = max(self.settings.noise, 1e-12) if self.settings.optimise_noise else self.settings.noise
        mean, variance = (None, None) if self._concentrated else (0.0, 1.0)
        return Process(build_kernel(self.settings.tree, self.x), (noise, 0.0), mean, variance)

    @cached_property
    def _types(self) -> Array:
        """The type of the leaf that owns each of the kernel's hyperparameters."""
        return np.array([leaf.type for leaf in leaves(self.settings.tree) for _ in leaf.dims or (0,)])

    def _split(self, y: Array) -> tuple[Mean, Array]:
        mean = fit_mean("constant" if self._concentrated else self.settings.mean, self.x, y)
        return mean, y - mean(self.x)

    def _published(self, log_likelihood: float) -> float:
        """FEREBUS's concentrated likelihood leaves out the constant terms."""
        return float(log_likelihood + self._concentrated * len(self.x) / 2 * (1 + np.log(2 * np.pi)))

    def starts(self, columns: list[Array]) -> list[list[Array]]:
        """The best few starting values of `theta` for each property.

        R does not depend on the property, so one factorisation of each candidate scores them all.
        """
        points = np.random.default_rng(self.seed).permutation(len(self.x))[:_LADDER_POINTS]
        sets = [Observations.of_values(self.x[points], self._split(y)[1][points]) for y in columns]
        process, scored = self._process, []
        # A linear kernel grows as its lengths shrink, and a constant has none.
        lengths = ~np.isin(self._types, ("constant", "linear"))
        with serial_blas():
            for rung in _LADDER:
                theta = process.kernel.theta + rung * lengths
                try:
                    factor = factorise(process.kernel.with_theta(theta), sets[0], process.noise_rows(sets[0]))
                except NotPositiveDefinite:
                    continue
                scored.append((theta, [solve(process, data, factor).log_likelihood for data in sets]))
        if not scored:
            return [[theta]] * len(columns)
        best = np.argsort([scores for _, scores in scored], axis=0)[::-1]
        return [[scored[i][0] for i in order] for order in best[: _STARTS if len(self.x) <= _FEW_POINTS else 1].T]

    def fit(self, y: Array, starts: list[Array] | None) -> Fit:
        """Maximise the likelihood of y (n,): by gradient from each of `starts`, or without any by the swarm."""
        mean, residual = self._split(y)
        data = Observations.of_values(self.x, residual)
        objective = Objective(self._process, data, self.settings.optimise_noise)
        if not residual.any():
            return self._flat(mean, data)
        optima = [self._fly(objective)] if starts is None else [self._descend(objective, s) for s in starts]
        optimum = min(optima, key=lambda found: found.cost)
        process = objective.process_at(optimum.theta)
        with serial_blas() if starts is None else threads_for(len(y)):
            factor = factorise(process.kernel, data, process.noise_rows(data))
            solution = solve(process, data, factor)
            weights = factor.back_substitute(solution.residual)
        return Fit(
            replace(mean, value=mean.value + solution.mean),
            with_theta(self.settings.tree, process.kernel.theta),
            process.noise[0],
            weights,
            self._published(solution.log_likelihood),
            tuple(self._published(-cost) for cost in optimum.history),
        )

    def _flat(self, mean: Mean, data: Observations) -> Fit:
        """A property that its mean gives exactly has zero weights, and no best kernel."""
        tree = with_theta(self.settings.tree, self._process.kernel.theta)
        return Fit(mean, tree, self.settings.noise, np.zeros(len(data)), None, ())

    def _descend(self, objective: Objective, start: Array) -> Optimum:
        """On all the points: with a length scale for each feature, a subset's optimum is a poor start."""
        process = replace(self._process, kernel=self._process.kernel.with_theta(start))
        lengths = np.append(self._types != "constant", np.zeros(int(objective.learn_noise), dtype=bool))
        cost = DescentCost(replace(objective, process=process), lengths)
        with threads_for(cost.rows):
            found = lbfgs(cost, cost.variables(cost.objective.start), TOLERANCE)
        return replace(found, theta=cost.theta(found.theta))

    def _fly(self, objective: Objective) -> Optimum:
        box = np.array([self.settings.search] * len(self._types) + [_NOISE_BOX] * objective.learn_noise)
        cost = SwarmCost(replace(objective), self._types, self._published(0.0))
        found = fly(cost, (box[:, 0], box[:, 1]), self.settings.swarm, self.seed, len(self.x))
        history = tuple(value + cost.offset for value in found.history)
        return replace(found, theta=cost.theta(found.theta), history=history)
