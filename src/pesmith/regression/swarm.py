"""Particle swarm optimisation, with the variants that FEREBUS offers. It needs no gradients."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from pesmith.arrays import Array, Indices
from pesmith.linalg import device
from pesmith.linalg.cholesky import NotPositiveDefinite
from pesmith.linalg.processes import process_map, worth_starting
from pesmith.regression.descent import Optimum

log = logging.getLogger(__name__)

MAX_REDRAWS = 20


@dataclass(frozen=True)
class RelativeChange:
    """Stop once the best cost has stayed within `tolerance` of a reference for `stall_iterations`."""

    tolerance: float = 1e-6
    stall_iterations: int = 20


@dataclass(frozen=True)
class Random:
    """Inertia and learning rates drawn uniformly from the region in which a swarm converges."""


@dataclass(frozen=True)
class Adaptive:
    """Inertia and learning rates drawn from `grids` (least, most, count), by chances that success raises."""

    grids: tuple[tuple[float, float, int], ...] = ((0.0, 1.0, 10), (0.0, 4.0, 10), (0.0, 4.0, 10))
    reward: float = 0.01
    penalty: float = 0.01
    success_threshold: float = 0.5


@dataclass(frozen=True)
class Swarm:
    """How a swarm moves and when it stops.

    Attributes
    ----------
    coefficients : the inertia weight and the cognitive and social learning rates, or a rule that draws them.
    individual : draw them for each particle, not once an iteration.
    forced : move the particles one by one, and give a random push of at most this size to a component
        whose speed and distance from the best point add up to less.
    """

    size: int = 50
    iterations: int = 1000
    coefficients: tuple[float, float, float] | Random | Adaptive = (0.789, 1.494, 1.494)
    individual: bool = False
    forced: float | None = None
    stopping: RelativeChange | None = None


class Coefficients:
    """Turns three uniform numbers into w, c1 and c2, and learns from how they did."""

    def __init__(self, rule: tuple[float, float, float] | Random | Adaptive) -> None:
        self.rule = rule
        self.grids = [np.linspace(*grid) for grid in rule.grids] if isinstance(rule, Adaptive) else []
        self.chances = [np.full(len(grid), 1 / len(grid)) for grid in self.grids]

    def entries(self, uniform: Array) -> Indices:
        """(m, 3) the place in each grid that each of (m, 3) uniform numbers picks."""
        picks = [np.searchsorted(p.cumsum()[:-1], u) for p, u in zip(self.chances, uniform.T, strict=False)]
        return np.array(picks, dtype=np.intp).reshape(len(picks), len(uniform)).T

    def draw(self, uniform: Array) -> Array:
        """(3, m) from (m, 3) uniform numbers."""
        if isinstance(self.rule, Adaptive):
            return np.array([grid[i] for grid, i in zip(self.grids, self.entries(uniform).T, strict=True)])
        if isinstance(self.rule, Random):
            w, first, second = uniform.T
            bound = 24 * (1 - w**2) / (7 - 5 * w)
            return np.array([w, first * bound, second * (1 - first) * bound])
        return np.tile(self.rule, (len(uniform), 1)).T

    def learn(self, entries: Indices, share_improved: float) -> None:
        if not isinstance(self.rule, Adaptive):
            return
        for chances, drawn in zip(self.chances, entries, strict=True):
            picked = np.arange(len(chances)) == drawn
            if share_improved >= self.rule.success_threshold:
                chances += self.rule.reward * (picked - chances)
            elif len(chances) > 1:
                chances += self.rule.penalty * (~picked / (len(chances) - 1) - chances)


class _Flight:
    """The particles. Random numbers are drawn in an order that does not depend on who evaluates what."""

    def __init__(
        self, costs: Callable[[Array], Array], box: tuple[Array, Array], swarm: Swarm, seed: int, ahead: int
    ) -> None:
        self.costs, self.box, self.swarm, self.ahead = costs, box, swarm, ahead
        self.rng, self.coefficients = np.random.default_rng(seed), Coefficients(swarm.coefficients)
        self.positions, self.velocities = self._scatter(swarm.size)
        self.own_best, self.own_cost = self.positions.copy(), np.full(swarm.size, np.inf)
        self.best, self.cost, self.evaluations = self.positions[0].copy(), np.inf, 0

    def _scatter(self, count: int) -> tuple[Array, Array]:
        lower, upper = self.box
        place, speed = self.rng.random((2, count, len(lower)))
        return lower + place * (upper - lower), (2 * speed - 1) * (upper - lower)

    def land(self, group: Indices, costs: Array) -> np.ndarray:
        """Record the costs of `group`, scattering again those without one. Returns which improved."""
        self.evaluations += len(group)
        for _ in range(MAX_REDRAWS):
            failed = np.isinf(costs)
            if not failed.any():
                break
            self.positions[group[failed]], self.velocities[group[failed]] = self._scatter(failed.sum())
            costs[failed] = self.costs(self.positions[group[failed]])
            self.evaluations += int(failed.sum())
        improved, kept = costs < self.own_cost[group], costs <= self.own_cost[group]
        self.own_best[group[kept]], self.own_cost[group[kept]] = self.positions[group[kept]], costs[kept]
        if costs.min() < self.cost:
            self.best, self.cost = self.positions[group[costs.argmin()]].copy(), float(costs.min())
        return improved

    def _velocities(self, group: Indices, uniform: Array, pulls: Array) -> Array:
        w, c1, c2 = self.coefficients.draw(uniform[group])[:, :, None]
        own, social, push = pulls[:, group]
        p, v = self.positions[group], self.velocities[group]
        moved = w * v + c1 * own * (self.own_best[group] - p) + c2 * social * (self.best - p)
        if (delta := self.swarm.forced) is None:
            return moved
        return np.where(np.abs(v) + np.abs(self.best - p) < delta, (2 * push - 1) * delta, moved)

    def iterate(self) -> None:
        size, individual = self.swarm.size, self.swarm.individual
        uniform = np.broadcast_to(self.rng.random((size if individual else 1, 3)), (size, 3))
        pulls = self.rng.random((3, *self.positions.shape))
        known: dict[bytes, float] = {}
        improved = np.zeros(size)
        for group in np.split(np.arange(size), 1 if self.swarm.forced is None else size):
            # Particles that move one by one seldom change what the next will do, so idle cores guess ahead.
            batch = np.arange(group[0], min(size, group[-1] + self.ahead))
            velocities = self._velocities(batch, uniform, pulls)
            places = self.positions[batch] + velocities
            if places[0].tobytes() not in known:
                known = dict(zip(map(np.ndarray.tobytes, places), self.costs(places), strict=True))
            self.positions[group], self.velocities[group] = places[: len(group)], velocities[: len(group)]
            entries = self.coefficients.entries(uniform[group])
            improved[group] = self.land(group, np.array([known[p.tobytes()] for p in places[: len(group)]]))
            for drawn, success in zip(entries, improved[group], strict=True) if individual else ():
                self.coefficients.learn(drawn, success)
        if not individual:
            self.coefficients.learn(entries[0], improved.mean())


def _evaluate(cost: Callable[[Array], float], positions: Array) -> Array:
    """The cost at each position; infinite where there is none."""
    costs = np.full(len(positions), np.inf)
    for i, position in enumerate(positions):
        try:
            with np.errstate(all="ignore"):
                costs[i] = cost(position)
        except NotPositiveDefinite:
            continue
    return np.where(np.isfinite(costs), costs, np.inf)


def fly(
    cost: Callable[[Array], float],
    box: tuple[Array, Array],
    swarm: Swarm,
    seed: int,
    rows: int = 0,
    start: Array | None = None,
    batch: Callable[[Array], Array] | None = None,
) -> Optimum:
    """Minimise `cost` with particles that start in `box` (lower, upper), and one at `start`; they may leave.

    `rows` is the size of the matrix that `cost` factorises, which decides whether processes pay. The result
    is the same on any number of cores. On a device, `batch` gives the costs of all the particles at once.
    """
    batch = batch if device.active() else None
    at_once = swarm.size if swarm.forced is None else 2
    processes = min(swarm.size, worth_starting(rows, at_once, swarm.size / at_once * (swarm.iterations + 1)))
    with process_map(partial(_evaluate, cost), processes) as spread:

        def costs(positions: Array) -> Array:
            if batch:
                return batch(np.resize(positions, (swarm.size, positions.shape[1])))[: len(positions)]
            return np.concatenate(list(spread(np.array_split(positions, min(processes, len(positions))))))

        flight = _Flight(costs, box, swarm, seed, swarm.size if batch else processes)
        if start is not None:
            flight.positions[0] = start
        flight.land(np.arange(swarm.size), costs(flight.positions))
        if np.isinf(flight.cost):
            raise NotPositiveDefinite(
                "The kernel matrix is singular wherever the swarm starts. Raise the noise, or let it be learned."
            )
        history, reference, stalled, converged = [flight.cost], flight.cost, 0, False
        while not converged and len(history) <= max(1, swarm.iterations):
            flight.iterate()
            history.append(flight.cost)
            log.info("Swarm: iteration %d, cost %.4f", len(history) - 1, flight.cost)
            if rule := swarm.stopping:
                still = abs(flight.cost - reference) <= rule.tolerance * abs(reference)
                reference, stalled = (reference, stalled + 1) if still else (flight.cost, 0)
                converged = stalled >= rule.stall_iterations
    return Optimum(flight.best, flight.cost, flight.evaluations, converged, tuple(history))
