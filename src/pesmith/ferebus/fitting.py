"""Fitting one property of one atom, on the core's likelihood and optimisers."""

from contextlib import suppress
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
from pesmith.surface.atom_model import MEAN_POWERS, Mean
from pesmith.surface.kernel_tree import Leaf, Tree, build_kernel, leaves, map_leaves, with_theta

TOLERANCE = 2e-3  # a gain in log-likelihood that is no longer worth four evaluations

_NOISE_BOX = (1e-12, 1e-6)  # where the swarm starts a nugget
_LADDER = np.arange(1.0, -8.0, -1.0)  # logarithms of the factors tried on all length scales
_NOISES = (1e-7, 1e-4, 1e-1)  # further nuggets to try, if it is optimised
# The fewer the points, the cheaper a descent and the commoner local optima: a start is added up to each of these.
_FEW_POINTS, _SOME_POINTS = 200, 1000
_SCARCE, _SCATTERED = 10, 16  # with fewer points than this for each parameter, so many random starts are added
_SHORT, _ENDLESS = -0.8, 16.0  # logarithms of lengths at which the kink of a wrapped angle is lost in the nugget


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

    def _with_noise(self, marks: Array) -> Array:
        """`marks` on the kernel's hyperparameters, extended over an optimised nugget."""
        return np.append(marks, np.zeros(int(self.settings.optimise_noise), dtype=bool))

    def _objective(self, data: Observations) -> Objective:
        return Objective(self._process, data, self.settings.optimise_noise)

    def _split(self, y: Array) -> tuple[Mean, Array]:
        mean = fit_mean("constant" if self._concentrated else self.settings.mean, self.x, y)
        return mean, y - mean(self.x)

    def _published(self, log_likelihood: float) -> float:
        """FEREBUS's concentrated likelihood leaves out the constant terms."""
        return float(log_likelihood + self._concentrated * len(self.x) / 2 * (1 + np.log(2 * np.pi)))

    def _ladders(self) -> list[Array]:
        """Families of candidate values of `theta`, each (rungs, size), from long length scales to short."""
        # A linear kernel grows as its lengths shrink, and a constant has none.
        ladder = self._process.kernel.theta + np.outer(_LADDER, ~np.isin(self._types, ("constant", "linear")))
        if self.settings.optimise_noise:
            # Judged at a small nugget alone, noisy data would ask for the shortest lengths of all.
            noises = np.log([self._process.noise[0], *_NOISES])
            ladder = np.array([[*theta, noise] for noise in noises for theta in ladder])
        dims = np.array([j for leaf in leaves(self.settings.tree) for j in leaf.dims or (0,)])
        around = np.sort(self.x % (2 * np.pi), axis=0)
        largest_gap = np.diff(around, axis=0, append=around[:1] + 2 * np.pi).max(axis=0)
        wide = (self._types == "rbf-cyclic") & (dims % 3 == 2) & (largest_gap[dims] < np.pi)
        if not wide.any():
            return [ladder]
        wide = self._with_noise(wide)
        # Beyond half a circle rbf-cyclic is a covariance only with a short length or none, and no descent can
        # cross from one to the other.
        return [ladder, np.where(wide, np.minimum(ladder, _SHORT), ladder), np.where(wide, _ENDLESS, ladder)]

    def starts(self, columns: list[Array]) -> list[list[Array]]:
        """The best few starting values of `theta` for each property.

        R does not depend on the property, so one factorisation of each candidate scores them all.
        """
        rng, size = np.random.default_rng(self.seed), len(self._types)
        sets = [Observations.of_values(self.x, self._split(y)[1]) for y in columns]

        def score(theta: Array) -> list[float]:
            process = self._objective(sets[0]).process_at(theta)
            try:
                factor = factorise(process.kernel, sets[0], process.noise_rows(sets[0]))
            except NotPositiveDefinite:
                return [-np.inf] * len(sets)
            return [solve(process, data, factor).log_likelihood for data in sets]

        few, found = len(self.x) <= _FEW_POINTS, []
        with threads_for(len(self.x)):
            for ladder in self._ladders():
                order = np.argsort(-np.array([score(theta) for theta in ladder]), axis=0, kind="stable")
                found += list(ladder[order[: 1 + few + (len(self.x) <= _SOME_POINTS)]])
        if few and len(self.x) < _SCARCE * size:
            found += [found[0] + rng.normal(0.0, 2.0, found[0].shape[1]) for _ in range(_SCATTERED)]
        return [list(np.unique(starts, axis=0)) for starts in np.swapaxes(found, 0, 1)]

    def fit(self, y: Array, starts: list[Array] | None) -> Fit:
        """Maximise the likelihood of y (n,): by gradient from each of `starts`, or without any by the swarm."""
        mean, residual = self._split(y)
        data = Observations.of_values(self.x, residual)
        objective = self._objective(data)
        if not residual.any():
            return self._flat(mean, data)
        optimum = self._fly(objective) if starts is None else self._best_descent(objective, starts)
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

    def _best_descent(self, objective: Objective, starts: list[Array]) -> Optimum:
        optima = []
        for start in starts:
            with suppress(NotPositiveDefinite):
                optima.append(self._descend(objective, start))
        if not optima:
            raise NotPositiveDefinite("The kernel matrix is singular at every start.")
        return min(optima, key=lambda found: found.cost)

    def _descend(self, objective: Objective, start: Array) -> Optimum:
        """On all the points: with a length scale for each feature, a subset's optimum is a poor start."""
        process, lengths = objective.process_at(start), self._with_noise(self._types != "constant")
        cost = DescentCost(replace(objective, process=process), lengths)
        with threads_for(cost.rows):
            found = lbfgs(cost, cost.variables(cost.objective.start), TOLERANCE)
        return replace(found, theta=cost.theta(found.theta))

    def _fly(self, objective: Objective) -> Optimum:
        box = np.array([self.settings.search] * len(self._types) + [_NOISE_BOX] * objective.learn_noise)
        cost = SwarmCost(replace(objective), self._types, self._published(0.0))
        found = fly(cost, (box[:, 0], box[:, 1]), self.settings.swarm, self.seed, len(self.x), batch=cost.batch)
        history = tuple(value + cost.offset for value in found.history)
        return replace(found, theta=cost.theta(found.theta), history=history)
