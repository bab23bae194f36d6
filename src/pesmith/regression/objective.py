"""The likelihood as a cost to minimise, over a vector of log hyperparameters."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pesmith.arrays import Array
from pesmith.regression.likelihood import log_likelihood, log_likelihood_gradient
from pesmith.regression.process import Observations, Process

# Below this the noise drowns in the rounding error of the factorisation.
NOISE_RANGE = (1e-14, 1e2)
# How far a logarithm may move from its starting value.
_REACH = 14.0


@dataclass(frozen=True, eq=False)
class Objective:
    """Minus the log-likelihood of `data`, plus a log-normal prior on the kernel around its values in `process`.

    `theta` is the kernel's, then the logarithm of each learned noise. A matrix that cannot be factorised
    raises `NotPositiveDefinite`.
    """

    process: Process
    data: Observations
    learn_noise: bool = True
    prior_width: float = np.inf
    noise_range: tuple[float, float] = NOISE_RANGE

    @property
    def rows(self) -> int:
        return self.data.targets.size

    @property
    def _noises(self) -> int:
        return self.learn_noise * min(2, self.data.slots)

    @cached_property
    def start(self) -> Array:
        return np.append(self.process.kernel.theta, np.log(self.process.noise[: self._noises]))

    @cached_property
    def bounds(self) -> tuple[Array, Array]:
        lower, upper = self.start - _REACH, self.start + _REACH
        lower[self.process.kernel.size :], upper[self.process.kernel.size :] = np.log(self.noise_range)
        return lower, upper

    @cached_property
    def _workspace(self) -> Array:
        return np.empty((self.rows, self.rows))

    def describe(self, labels: list[str]) -> list[str]:
        return self.process.kernel.describe(labels) + ["noise", "noise of slopes"][: self._noises]

    def process_at(self, theta: Array) -> Process:
        size = self.process.kernel.size
        noise = [*np.exp(theta[size:]).tolist(), *self.process.noise[self._noises :]]
        return replace(
            self.process, kernel=self.process.kernel.with_theta(theta[:size]), noise=(noise[0], noise[1])
        )

    def retreat(self, theta: Array) -> Array:
        """A step from `theta` towards matrices that are easier to factorise."""
        return theta + (np.arange(len(theta)) >= self.process.kernel.size if self.learn_noise else -0.3)

    def value(self, theta: Array) -> float:
        return self._penalty(theta)[0] - log_likelihood(self.process_at(theta), self.data, self._workspace)

    def value_and_gradient(self, theta: Array) -> tuple[float, Array]:
        process = self.process_at(theta)
        found = log_likelihood_gradient(process, self.data, self._workspace)
        by_slot = found.noise.reshape(len(self.data), -1).sum(axis=0)
        by_noise = np.multiply(process.noise, [by_slot[0], by_slot[1:].sum()])[: self._noises]
        penalty, slope = self._penalty(theta)
        return penalty - found.value, slope - np.append(found.theta, by_noise)

    def _penalty(self, theta: Array) -> tuple[float, Array]:
        distance = (theta - self.start) / self.prior_width
        distance[self.process.kernel.size :] = 0.0
        return 0.5 * float(distance @ distance), distance / self.prior_width
