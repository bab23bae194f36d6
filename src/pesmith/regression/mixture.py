"""The average of several models: draws from a posterior, or a committee."""

from dataclasses import dataclass

import numpy as np

from pesmith.arrays import Array
from pesmith.records import stored
from pesmith.regression.model import Mean, Spread


@stored("average")
@dataclass(frozen=True, eq=False)
class Average:
    members: tuple[Mean, ...]

    def evaluate(self, x: Array, gradient: bool = False) -> tuple[Array, Array]:
        values, slopes = zip(*(member.evaluate(x, gradient) for member in self.members), strict=True)
        # Measured from the first, since a sum of total energies would lose digits.
        return values[0] + np.mean(np.subtract(values, values[0]), axis=0), np.mean(slopes, axis=0)

    def hessian_products(self, x: Array, directions: Array) -> Array:
        return np.mean([member.hessian_products(x, directions) for member in self.members], axis=0)


@stored("disagreement")
@dataclass(frozen=True, eq=False)
class Disagreement:
    """`scale` times the variance among the `members`, plus the mean of their `own` variances if they have any."""

    members: tuple[Mean, ...]
    own: tuple[Spread, ...]
    noise: float
    scale: float = 1.0

    def _values(self, x: Array) -> Array:
        values = np.array([member.evaluate(x)[0] for member in self.members])
        return values - values[0]

    def __call__(self, x: Array) -> Array:
        within = sum(spread(x) for spread in self.own) / max(1, len(self.own))
        return self.scale * self._values(x).var(axis=0) + within

    def covariance(self, x: Array) -> Array | None:
        """A small committee says too little about how errors are correlated."""
        if not self.own:
            return None
        within = sum(spread.covariance(x) for spread in self.own) / len(self.own)  # type: ignore[misc]
        return within + np.atleast_2d(np.cov(self._values(x).T, bias=True))
