"""Sums, products, scaling and the constant kernel."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Self

import numpy as np

from pesmith.arrays import Array
from pesmith.errors import InputError
from pesmith.kernels import rules
from pesmith.kernels.base import Features, Gradient, Kernel, Tile, Want
from pesmith.records import stored


def require_positive(name: str, value: float) -> None:
    if not 0 < value < np.inf:
        raise InputError(f"A kernel's {name} must be a positive number; got {value}.")


def _join(gradients: Iterable[Gradient]) -> Gradient:
    thetas, inputs = zip(*gradients, strict=True)
    return Gradient(np.concatenate(thetas), sum(inputs))


@stored("constant")
@dataclass(frozen=True, eq=False, repr=False)
class Constant(Kernel):
    """k = value."""

    value: float = 1.0

    def __post_init__(self) -> None:
        require_positive("constant", self.value)

    def __repr__(self) -> str:
        return f"{self.value:.4g}"

    def adapt(self, features: Features) -> Self:
        return self

    @property
    def theta(self) -> Array:
        return np.log([self.value])

    def with_theta(self, theta: Array) -> Self:
        return replace(self, value=float(np.exp(theta[0])))

    def describe(self, labels: list[str]) -> list[str]:
        return ["constant"]

    def rows(self, jets: Array) -> Array:
        return jets

    columns = rows

    def tile(self, rows: Array, columns: Array) -> Tile:
        values = np.zeros((*rows.shape[:2], columns.shape[1], len(columns)), like=rows)
        values[:, 0, 0] = self.value

        def back(weights: Array, want: Want) -> Gradient:
            return Gradient((self.value * weights[:, 0, 0].sum())[None], np.zeros_like(rows[:, 0]))

        return Tile(values, back)


@dataclass(frozen=True, eq=False, repr=False)
class Wrapper(Kernel):
    """A kernel made from one other, to which it leaves whatever it does not change."""

    kernel: Kernel

    def __repr__(self) -> str:
        return repr(self.kernel)

    def adapt(self, features: Features) -> Self:
        return replace(self, kernel=self.kernel.adapt(features))

    @property
    def theta(self) -> Array:
        return self.kernel.theta

    def with_theta(self, theta: Array) -> Self:
        return replace(self, kernel=self.kernel.with_theta(theta))

    def describe(self, labels: list[str]) -> list[str]:
        return self.kernel.describe(labels)

    def split(self) -> tuple[float, Kernel]:
        level, rest = self.kernel.split()
        return level, replace(self, kernel=rest)

    @property
    def images(self) -> tuple[int, int]:
        return self.kernel.images

    @property
    def lanes(self) -> int:
        return self.kernel.lanes

    @property
    def singles_out_features(self) -> bool:
        return self.kernel.singles_out_features

    def rows(self, jets: Array) -> Any:
        return self.kernel.rows(jets)

    def columns(self, jets: Array) -> Any:
        return self.kernel.columns(jets)


@stored("scaled")
@dataclass(frozen=True, eq=False, repr=False)
class Scaled(Wrapper):
    """`variance` times a kernel."""

    variance: float = 1.0

    def __post_init__(self) -> None:
        require_positive("factor", self.variance)

    def __repr__(self) -> str:
        return f"{self.variance:.4g} * {_bracket(self.kernel)}"

    @property
    def theta(self) -> Array:
        return np.append(np.log(self.variance), self.kernel.theta)

    def with_theta(self, theta: Array) -> Self:
        return replace(self, kernel=self.kernel.with_theta(theta[1:]), variance=float(np.exp(theta[0])))

    def describe(self, labels: list[str]) -> list[str]:
        return [f"weight of {self.kernel!r}", *self.kernel.describe(labels)]

    def split(self) -> tuple[float, Kernel]:
        level, rest = super().split()
        return self.variance * level, rest

    def tile(self, rows: Any, columns: Any) -> Tile:
        inner = self.kernel.tile(rows, columns)

        def back(weights: Array, want: Want) -> Gradient:
            theta, inputs = inner.back(weights, want)
            own = np.einsum("icej,icej->", weights, inner.values) if Want.THETA in want else 0.0
            return Gradient(self.variance * np.append(own, theta), self.variance * inputs)

        return Tile(self.variance * inner.values, back)


@dataclass(frozen=True, eq=False, repr=False)
class Combination(Kernel):
    """Several kernels on the same inputs. `theta` lists theirs from left to right."""

    parts: tuple[Kernel, ...]

    @classmethod
    def of(cls, *kernels: Kernel) -> Kernel:
        """Combine `kernels`, flattening those that are already such a combination."""
        parts = tuple(p for k in kernels for p in (k.parts if isinstance(k, cls) else [k]))
        return cls(parts) if len(parts) > 1 else parts[0]

    def adapt(self, features: Features) -> Self:
        return replace(self, parts=tuple(part.adapt(features) for part in self.parts))

    @property
    def theta(self) -> Array:
        return np.concatenate([part.theta for part in self.parts])

    def with_theta(self, theta: Array) -> Self:
        pieces = np.split(theta, np.cumsum([part.size for part in self.parts[:-1]]))
        return replace(self, parts=tuple(p.with_theta(t) for p, t in zip(self.parts, pieces, strict=True)))

    def describe(self, labels: list[str]) -> list[str]:
        return [name for part in self.parts for name in part.describe(labels)]

    @property
    def images(self) -> tuple[int, int]:
        return max(part.images for part in self.parts)

    @property
    def singles_out_features(self) -> bool:
        return any(part.singles_out_features for part in self.parts)

    def rows(self, jets: Array) -> list[Any]:
        return [part.rows(jets) for part in self.parts]

    def columns(self, jets: Array) -> list[Any]:
        return [part.columns(jets) for part in self.parts]

    def _tiles(self, rows: list[Any], columns: list[Any]) -> list[Tile]:
        return [part.tile(a, b) for part, a, b in zip(self.parts, rows, columns, strict=True)]


@stored("sum")
class Sum(Combination):
    def __repr__(self) -> str:
        return " + ".join(map(repr, self.parts))

    def split(self) -> tuple[float, Kernel]:
        levels, rests = zip(*(part.split() for part in self.parts), strict=True)
        return sum(levels), Sum(rests)

    def tile(self, rows: list[Any], columns: list[Any]) -> Tile:
        tiles = self._tiles(rows, columns)
        values = reduce(np.add, (tile.values for tile in tiles))
        return Tile(values, lambda weights, want: _join(tile.back(weights, want) for tile in tiles))


@stored("product")
class Product(Combination):
    def __repr__(self) -> str:
        return " * ".join(map(_bracket, self.parts))

    def tile(self, rows: list[Any], columns: list[Any]) -> Tile:
        return reduce(_multiply, self._tiles(rows, columns))


def _multiply(a: Tile, b: Tile) -> Tile:
    def back(weights: Array, want: Want) -> Gradient:
        return _join(x.back(rules.multiply_back(weights, y.values), want) for x, y in ((a, b), (b, a)))

    return Tile(rules.multiply(a.values, b.values), back)


def _bracket(kernel: Kernel) -> str:
    return f"({kernel!r})" if isinstance(kernel, Sum) else repr(kernel)
