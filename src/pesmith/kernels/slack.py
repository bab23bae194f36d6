"""Slopes that belong to a slightly different function from the values.

Numerical gradients, and analytic ones that leave out a small term, differ from the gradient of the energies
by a smooth error. Taking that for noise on the energies would spoil the surface.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from pesmith.arrays import Array
from pesmith.kernels.algebra import Wrapper
from pesmith.kernels.base import Gradient, Tile, Want


@dataclass(frozen=True, eq=False, repr=False)
class Slack(Wrapper):
    """The covariance of values of f and slopes of f + g, where g has `slack` times the kernel of f."""

    slack: float

    @property
    def theta(self) -> Array:
        return np.append(self.kernel.theta, np.log(self.slack))

    def with_theta(self, theta: Array) -> Self:
        return replace(self, kernel=self.kernel.with_theta(theta[:-1]), slack=float(np.exp(theta[-1])))

    def tile(self, rows: Any, columns: Any) -> Tile:
        inner = self.kernel.tile(rows, columns)
        scale = np.ones((*inner.values.shape[1:3], 1), like=inner.values)
        scale[1:, 1:] += self.slack

        def back(weights: Array, want: Want) -> Gradient:
            theta, inputs = inner.back(weights * scale, want)
            own = np.einsum("icej,icej->", weights[:, 1:, 1:], inner.values[:, 1:, 1:])
            return Gradient(np.append(theta, self.slack * own), inputs)

        return Tile(inner.values * scale, back)
