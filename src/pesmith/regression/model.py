"""What every learning method takes and what it returns."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from pesmith.arrays import Array
from pesmith.kernels import Kernel
from pesmith.records import stored
from pesmith.regression.process import Observations


class Mean(Protocol):
    def evaluate(self, x: Array, gradient: bool = False) -> tuple[Array, Array]:
        """f (n,) at features x (n, d), and its gradient (n, d), which is left at zero unless asked for."""

    def hessian_products(self, x: Array, directions: Array) -> Array:
        """The Hessian of f at each x (n, d), times each of that point's `directions` (n, m, d)."""


def observe(mean: Mean, jets: Array) -> Array:
    """(n, p) the function and its slopes at `jets`."""
    values, gradient = mean.evaluate(jets[:, 0], jets.shape[1] > 1)
    return np.column_stack([values, np.einsum("nek,nk->ne", jets[:, 1:], gradient)])


class Spread(Protocol):
    def __call__(self, x: Array) -> Array:
        """The variance of f (n,) at features x (n, d)."""

    def covariance(self, x: Array) -> Array | None:
        """(n, n) between the values of f at features x (n, d); None for a method that has none."""

    @property
    def noise(self) -> float:
        """The variance of the noise on a value."""


@dataclass(frozen=True)
class Problem:
    """Observations in random order, a kernel adapted to their features, and a name for each feature."""

    data: Observations
    kernel: Kernel
    labels: list[str]


@stored("model")
@dataclass(frozen=True, eq=False)
class Model:
    """A learned function. `details` and `hyperparameters` are pairs of a name and a plain value, for people."""

    method: str
    solver: str
    mean: Mean
    variance: Spread
    details: tuple[tuple[str, Any], ...] = ()
    hyperparameters: tuple[tuple[str, float], ...] = ()


@dataclass(frozen=True)
class HeldOut:
    """How a fit does at points that it has not seen.

    Attributes
    ----------
    errors : (n, p) the prediction less the target at each point, when all of that point is left out.
    variances : (n,) what the model expects of the first column's square; NaN where that is not known.
    curve : (m, 2) numbers of points, and the RMS error of values predicted from only so many.
    """

    errors: Array
    variances: Array
    curve: Array
    kind: str = "leave-one-out"


@dataclass(frozen=True)
class Trained:
    """`held_out` is None if it was not asked for. `notes` are warnings for the user."""

    model: Model
    held_out: HeldOut | None
    notes: tuple[str, ...] = ()
