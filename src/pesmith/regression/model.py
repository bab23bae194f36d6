"""What every learning method takes and what it returns."""

from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from pesmith.arrays import Array, Indices
from pesmith.kernels import Kernel
from pesmith.records import stored
from pesmith.regression.process import Observations, Process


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


class ProcessSpread(Spread, Protocol):
    @property
    def process(self) -> Process: ...


@dataclass(frozen=True)
class Problem:
    """Observations in random order, a kernel adapted to their features, and a name for each feature.

    Attributes
    ----------
    images : (G, d) rearrangements of the features that leave the function alone. The kernel already obeys them.
    periods : (d,) the period of each feature of an image, or 0.
    one_mode : (n,) which points lie on the one-mode cuts of a grid.
    prior_width : how far, in e-folds, a hyperparameter may stray before that costs half a unit of likelihood.
    """

    data: Observations
    kernel: Kernel
    labels: list[str]
    images: Indices | None = None
    periods: Array | None = None
    one_mode: np.ndarray | None = None
    prior_width: float = 3.0

    def __getitem__(self, points: Any) -> "Problem":
        return replace(self, data=self.data[points], one_mode=None if self.one_mode is None else self.one_mode[points])

    def first_rows(self, rows: float) -> "Problem":
        return self[: len(self.data.first_rows(rows))]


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
    errors : (n, p) the prediction less the target at each point, when all of that point is left out; NaN
        for a point that never was.
    variances : (n,) what the model expects of the first column's square; NaN where that is not known.
    curve : (m, 2) numbers of points, and the RMS error of values predicted from only so many.
    scale : the ratio that is expected between the errors and the roots of `variances`.
    flattered : whether the points had a say in the hyperparameters.
    """

    errors: Array
    variances: Array
    curve: Array
    kind: str = "leave-one-out"
    scale: float = 1.0
    flattered: bool = True


def curve_sizes(n: int) -> Indices:
    """The numbers of leading points in a learning curve. The points after the last of them test it."""
    most = n - max(1, min(n // 5, 300))
    return np.unique(np.geomspace(max(min(most, 5), most / 30), most, 7).round().astype(int))


@dataclass(frozen=True)
class Trained:
    """`held_out` may be None if it was not asked for. `notes` are warnings for the user.

    `outliers` are the points that the method itself found and discounted; None if it does not look for any.
    """

    model: Model
    held_out: HeldOut | None
    notes: tuple[str, ...] = ()
    outliers: Indices | None = None
