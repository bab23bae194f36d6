"""The likelihood as a cost to minimise, over a vector of log hyperparameters."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pesmith.arrays import Array
from pesmith.kernels.base import Want
from pesmith.regression.likelihood import Evaluation, log_likelihood, log_likelihood_gradient
from pesmith.regression.process import Observations, Process

# Below this the noise drowns in the rounding error of the factorisation.
NOISE_RANGE = (1e-14, 1e2)
# How far a logarithm may move from its starting value.
_REACH = 14.0


@dataclass(frozen=True, eq=False)
class Objective:
    """Minus the log-likelihood of `data`, plus a log-normal prior on the kernel around its values in `process`.

    `theta` is the kernel's, then the logarithms of the learned noises, and of the process's slack if it has
    any. A matrix that cannot be factorised
    raises `NotPositiveDefinite`.

    Rounding error grows with the size of the matrix's elements, which the hyperparameters change. So with
    `yardstick`, a few typical jets, a learned noise is measured against the elements among those, and its
    lower bound stays just above the rounding error wherever the search goes.

    `stand_in` takes the place of the log-likelihood and its gradient.
    """

    process: Process
    data: Observations
    learn_noise: bool = True
    prior_width: float = np.inf
    noise_range: tuple[float, float] = NOISE_RANGE
    yardstick: Array | None = None
    stand_in: Callable[[Process, Observations], Evaluation] | None = None

    @property
    def rows(self) -> int:
        return self.data.targets.size

    @property
    def _noises(self) -> int:
        return self.learn_noise * min(2, self.data.slots)

    @property
    def _has_slack(self) -> bool:
        return self.process.slack > 0

    @cached_property
    def start(self) -> Array:
        slack = [self.process.slack] * self._has_slack
        return np.append(self.process.kernel.theta, np.log([*self.process.noise[: self._noises], *slack]))

    @cached_property
    def bounds(self) -> tuple[Array, Array]:
        lower, upper = self.start - _REACH, self.start + _REACH
        lower[self.process.kernel.size :], upper[self.process.kernel.size :] = np.log(self.noise_range)
        return lower, upper

    @cached_property
    def _workspace(self) -> Array:
        return np.empty((self.rows, self.rows))

    def process_at(self, theta: Array) -> Process:
        return self._build(theta)[0]

    def _build(self, theta: Array) -> tuple[Process, Callable[[Array], Array | float]]:
        """The process, and the map from derivatives by the log noises to what they add to the kernel's."""
        kernel = self.process.kernel.with_theta(theta[: self.process.kernel.size])
        noise = np.array(self.process.noise)
        noise[: self._noises] = np.exp(theta[kernel.size :][: self._noises])
        process = replace(self.process, kernel=kernel, slack=float(np.exp(theta[-1])) if self._has_slack else 0.0)
        if self.yardstick is None or not self.learn_noise:
            return replace(process, noise=tuple(noise.tolist())), lambda _: 0.0
        rest = kernel.split()[1]
        tile = rest.tile(rest.rows(self.yardstick), rest.columns(self.yardstick))
        n, p = self.yardstick.shape[:2]
        # The root mean square of the covariances of values, and of the variances of slopes.
        masks = np.zeros((2, *tile.values.shape))
        masks[0, :, 0, 0] = 1.0 / n**2
        np.einsum("icci->ic", masks[1])[:, 1:] = 1.0 / (n * max(1, p - 1))
        weights = masks[: self._noises] * tile.values
        squares = np.tensordot(weights, tile.values, 4) + 1e-60
        noise[: self._noises] *= np.sqrt(squares)
        return (
            replace(process, noise=tuple(noise.tolist())),
            lambda by_noise: tile.back(np.tensordot(by_noise / squares, weights, 1), Want.THETA).theta,
        )

    def retreat(self, theta: Array) -> Array:
        """A step from `theta` towards matrices that are easier to factorise."""
        return theta + (np.arange(len(theta)) >= self.process.kernel.size if self.learn_noise else -0.3)

    def value(self, theta: Array) -> float:
        if self.stand_in:
            return self.evaluate(theta)[0]
        return self._penalty(theta)[0] - log_likelihood(self.process_at(theta), self.data, self._workspace)

    def values(self, thetas: Array) -> Array:
        """`value` at each row, as one batch on the active device; infinite where there is none."""
        from pesmith.regression.device_batch import log_likelihoods

        with np.errstate(all="ignore"):
            found = log_likelihoods([self.process_at(theta) for theta in thetas], self.data)
        costs = np.array([self._penalty(theta)[0] for theta in thetas]) - found
        return np.where(np.isfinite(costs), costs, np.inf)

    def value_and_gradient(self, theta: Array) -> tuple[float, Array]:
        return self.evaluate(theta)[:2]

    def evaluate(self, theta: Array, scatter: Array | None = None) -> tuple[float, Array, Evaluation]:
        """The cost, its gradient, and the likelihood's own derivatives, those by the noises in logarithms.

        `scatter` replaces that of the data.
        """
        process, through_noise = self._build(theta)
        data = self.data if scatter is None else replace(self.data, scatter=scatter)
        found = (
            self.stand_in(process, data) if self.stand_in else log_likelihood_gradient(process, data, self._workspace)
        )
        by_row = (found.noise * process.noise_rows(data)).reshape(len(data), -1)
        by_noise = np.array([by_row[:, 0].sum(), by_row[:, 1:].sum()])[: self._noises]
        by_kernel, by_slack = np.split(found.theta, [process.kernel.size])
        gradient = np.concatenate([by_kernel + through_noise(by_noise), by_noise, by_slack])
        penalty, slope = self._penalty(theta)
        return penalty - found.value, slope - gradient, found._replace(noise=by_row)

    def _penalty(self, theta: Array) -> tuple[float, Array]:
        distance = (theta - self.start) / self.prior_width
        distance[self.process.kernel.size :] = 0.0
        return 0.5 * float(distance @ distance), distance / self.prior_width
