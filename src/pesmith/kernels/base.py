"""What every kernel can do.

Points are *jets*: arrays (n, p, d) whose slot 0 holds d features, and whose other p - 1 slots hold
directions in feature space. Energies alone have p = 1; forces add a direction for each component.

A *tile* is the covariance between two sets of jets, shape (na, pa, pb, nb). Element [i, c, e, j] is
k(a_i, b_j), differentiated along direction c of a_i and direction e of b_j (slot 0: not differentiated).

Each tile comes with its reverse derivative. That one function gives likelihood gradients, predicted
forces and, with a direction on the row side, predicted Hessians.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from enum import Flag, auto
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from pesmith.arrays import Array, Indices


class Want(Flag):
    """The derivatives that a reverse pass must compute. The others are returned as zeros."""

    THETA = auto()
    INPUTS = auto()


class Gradient(NamedTuple):
    """Derivatives of a weighted sum over a tile, by the kernel's `theta` and by the rows' features (na, d)."""

    theta: Array
    inputs: Any


class Tile(NamedTuple):
    values: Array
    back: Callable[[Array, Want], Gradient]


def weighted_sum(tile: Tile, weights: Array, gradient: bool) -> tuple[Array, Any]:
    """The last slot of each row, summed over the columns with `weights` (nb, pb); and its gradient, or 0."""
    values = tile.values[:, -1].reshape(len(tile.values), -1) @ weights.T.ravel()
    if not gradient:
        return values, 0.0
    selector = np.eye(tile.values.shape[1])[-1, :, None, None]
    return values, tile.back(np.broadcast_to(selector * weights.T, tile.values.shape), Want.INPUTS).inputs


@dataclass(frozen=True)
class Features:
    """What a kernel must know of its inputs before it can be used.

    Attributes
    ----------
    x : (n, d) typical features, which set the starting length scales.
    orbits : (d,) features with the same number share a length scale.
    periods : (d,) the period of each feature, or 0.
    least_spread : a feature that varies less than this is taken to vary this much.
    """

    x: Array
    orbits: Indices
    periods: Array
    least_spread: float = 0.0

    @classmethod
    def plain(cls, x: Array) -> "Features":
        return cls(x, np.arange(x.shape[1]), np.zeros(x.shape[1]))


class Kernel(ABC):
    """An immutable covariance function. `theta` holds the logarithms of its hyperparameters."""

    @abstractmethod
    def adapt(self, features: Features) -> "Kernel":
        """This kernel, ready for `features`, with every unset hyperparameter given a starting value."""

    @property
    @abstractmethod
    def theta(self) -> Array: ...

    @abstractmethod
    def with_theta(self, theta: Array) -> Self: ...

    @abstractmethod
    def describe(self, labels: list[str]) -> list[str]:
        """A name for each element of `theta`, given one for each feature."""

    def highlights(self, labels: list[str]) -> list[tuple[str, float]]:
        """The hyperparameters worth showing, by name."""
        return list(zip(self.describe(labels), np.exp(self.theta).tolist(), strict=True))

    @abstractmethod
    def rows(self, jets: Array) -> Any:
        """Whatever `tile` needs of these jets when they are its rows; computed once for many tiles."""

    @abstractmethod
    def columns(self, jets: Array) -> Any:
        """The same for the columns."""

    @abstractmethod
    def tile(self, rows: Any, columns: Any) -> Tile: ...

    def split(self) -> tuple[float, "Kernel"]:
        """A constant, and a kernel with the same `theta` whose tiles hold this one less that constant.

        On a smooth surface k is close to 1 everywhere, and k - 1 keeps the digits that k rounds away.
        """
        return 0.0, self

    @cached_property
    def size(self) -> int:
        """The length of `theta`."""
        return len(self.theta)

    @property
    def images(self) -> tuple[int, int]:
        """How many copies of each row and of each column a tile works on."""
        return 1, 1

    @property
    def lanes(self) -> int:
        """How many column points a compiled kernel works on at once. Fewer cost as much."""
        return 1

    @property
    def singles_out_features(self) -> bool:
        """Whether the user's settings may treat two features of one orbit differently."""
        return False

    def __call__(self, a: Array, b: Array | None = None) -> Array:
        """The matrix k(a_i, b_j) for features a (na, d) and b (nb, d); b defaults to a."""
        a = np.asarray(a, dtype=float)
        b = a if b is None else np.asarray(b, dtype=float)
        kernel = self.adapt(Features.plain(b))
        return kernel.tile(kernel.rows(a[:, None]), kernel.columns(b[:, None])).values[:, 0, 0]

    def __add__(self, other: "Kernel | float") -> "Kernel":
        from pesmith.kernels.algebra import Constant, Sum

        return Sum.of(self, other if isinstance(other, Kernel) else Constant(float(other)))

    def __mul__(self, other: "Kernel | float") -> "Kernel":
        from pesmith.kernels.algebra import Product, Scaled

        return Product.of(self, other) if isinstance(other, Kernel) else Scaled(self, float(other))

    __radd__ = __add__
    __rmul__ = __mul__
