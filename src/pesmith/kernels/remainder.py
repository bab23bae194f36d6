"""Taking the quadratic part out of a sum of very flat kernels, so that rounding does not roughen the sum.

Precise labels give length scales far longer than the data's extent, and weights near 1e9 that cancel. The kernel
is then 1 + u + O(u²) with |u| near 0.01. The sum of the u is a quadratic, whose coefficients are added up once, in
extended precision. What remains has slopes a hundred times smaller, and rounding errors to match.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from pesmith.arrays import Array
from pesmith.kernels.averaged import Averaged
from pesmith.kernels.base import Kernel
from pesmith.kernels.radial import RationalQuadratic

_FLAT = 0.2  # the mean of -u between the centres and their middle, below which this pays


class Remainder(RationalQuadratic):
    """k - 1 - u, for a rational quadratic k. It serves predictions, and is no covariance."""

    def profile(self, u: Array) -> Iterator[Array]:
        less_one = self.less_one(u)
        yield less_one - u
        yield (self.alpha * less_one + u) / (self.alpha - u)
        yield from islice(self._slopes(less_one + 1.0, u), 1, None)


@dataclass(frozen=True)
class Quadratic:
    """constant + Σ_k (slope_k + curvature_k z_k / 2) z_k, with z = x - origin."""

    origin: Array
    constant: float
    slope: Array
    curvature: Array

    def evaluate(self, x: Array) -> tuple[Array, Array]:
        """The values (n,) at x (n, d), and their gradients."""
        z = x - self.origin
        bend = self.curvature * z
        return self.constant + ((self.slope + 0.5 * bend) * z).sum(axis=1), self.slope + bend


def split_quadratic(
    kernel: Kernel, centres: Array, weights: Array, directions: Array
) -> tuple[Kernel, Quadratic] | None:
    """A kernel and a quadratic that add up to Σ_j weights_j k(x, c_j) + the slope of k along directions_j.

    None unless `kernel` is a flat, lowered rational quadratic on all of the (m, d) `centres`' features.
    """
    every = np.arange(centres.shape[1])
    radial, images = kernel, every[None]
    if isinstance(kernel, Averaged) and np.array_equal(kernel.row_images, images):
        radial, images = kernel.kernel, kernel.column_images
    if type(radial) is not RationalQuadratic or not radial.lowered:
        return None
    if not np.array_equal(radial.coordinates.dims, every) or radial.coordinates.periods.any():
        return None
    origin, w = radial.coordinates.origin, radial.length_scale[radial.coordinates.owners] ** -2.0
    c, t = centres[:, images].astype(np.longdouble) - origin, directions[:, images].astype(np.longdouble)
    if 0.5 * (c * c * w).sum(axis=2).mean() > _FLAT:
        return None
    a = weights.astype(np.longdouble)[:, None, None]
    sums = (w * part.mean(axis=1).sum(axis=0) for part in (-c * (0.5 * a * c + t), a * c + t, -a))
    constants, slope, curvature = sums
    rest: Kernel = Remainder(radial.length_scale, alpha=radial.alpha, coordinates=radial.coordinates)
    quadratic = Quadratic(origin, float(constants.sum()), slope.astype(float), curvature.astype(float))
    return replace(kernel, kernel=rest) if isinstance(kernel, Averaged) else rest, quadratic
