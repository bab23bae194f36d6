"""The core's likelihood, in the variables that each optimiser searches."""

from dataclasses import dataclass

import numpy as np

from pesmith.arrays import Array
from pesmith.regression.objective import Objective


@dataclass(frozen=True, eq=False)
class DescentCost:
    """`objective` over z = -4 √(l₀ / l) for each length scale l that starts at l₀; the rest stay logarithms.

    In log l the likelihood is flat wherever a feature matters little, so a descent crawls there, or never
    comes back from it. The curvature by z is about as large for those features as for the others.
    The 4 keeps the first step, which is at most 1, from doubling a length. `lengths` marks the length scales.
    """

    objective: Objective
    lengths: Array

    def variables(self, theta: Array) -> Array:
        return np.where(self.lengths, -4 * np.exp((self.objective.start - theta) / 2), theta)

    def theta(self, z: Array) -> Array:
        return np.where(self.lengths, self.objective.start - 2 * np.log(np.where(self.lengths, -z / 4, 1)), z)

    @property
    def rows(self) -> int:
        return self.objective.rows

    @property
    def bounds(self) -> tuple[Array, Array]:
        lower, upper = map(self.variables, self.objective.bounds)
        return lower, upper

    def retreat(self, z: Array) -> Array:
        return self.variables(self.objective.retreat(self.theta(z)))

    def value(self, z: Array) -> float:
        return self.objective.value(self.theta(z))

    def value_and_gradient(self, z: Array) -> tuple[float, Array]:
        value, gradient = self.objective.value_and_gradient(self.theta(z))
        return value, gradient / np.where(self.lengths, -z / 2, 1)


@dataclass(frozen=True, eq=False)
class SwarmCost:
    """`objective` less `offset`, over FEREBUS's search variables p. `types` names the kernel of each."""

    objective: Objective
    types: Array
    offset: float

    def theta(self, p: Array) -> Array:
        """A constant and the nugget are searched on a linear scale; taking |p| keeps them positive."""
        theta = np.log(np.maximum(np.abs(p), 1e-100))
        lengths = np.flatnonzero(self.types != "constant")
        logs = np.where(self.types == "periodic", 1.0, -0.5)[lengths] * p[lengths]
        # Far below the spread of a feature, a length scale would only magnify rounding error.
        theta[lengths] = np.clip(logs, self.objective.bounds[0][lengths], 300.0)
        return theta

    def __call__(self, p: Array) -> float:
        return self.objective.value(self.theta(p)) - self.offset

    def batch(self, particles: Array) -> Array:
        return self.objective.values(np.array([self.theta(p) for p in particles])) - self.offset
