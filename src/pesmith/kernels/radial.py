"""Radial kernels: functions of u = -r²/2, where r is the distance in units of the length scales.

A new one needs only `profile`, its value and first three derivatives with respect to u, and `less_one`.
"""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, Self

import numpy as np

from pesmith.arrays import Array
from pesmith.kernels import rules
from pesmith.kernels.algebra import require_positive
from pesmith.kernels.base import Gradient, Tile, Want
from pesmith.kernels.bilinear import Bilinear, Side
from pesmith.records import stored

# Matérn derivatives that diverge at r = 0 are only ever multiplied by terms that vanish faster.
_LEAST_DISTANCE = 1e-7


@dataclass(frozen=True, eq=False, repr=False)
class Radial(Bilinear):
    lowered: bool = field(default=False, kw_only=True)  # set by `split`: tiles hold k - 1

    @abstractmethod
    def profile(self, u: Array) -> Iterator[Array]:
        """k(u), k'(u), k''(u) and k'''(u), each computed only when it is asked for."""

    @abstractmethod
    def less_one(self, u: Array) -> Array:
        """k(u) - 1, without cancellation near u = 0."""

    def split(self) -> tuple[float, Self]:
        return (0.0, self) if self.lowered else (1.0, replace(self, lowered=True))

    def _shape_gradient(self, u: Array, f: Sequence[Array], on_f: Sequence[Array]) -> list[float]:
        """Derivatives by the hyperparameters that follow the length scales in `theta`."""
        return []

    def tile(self, rows: Side, columns: Side) -> Tile:
        inner = super().tile(rows, columns)
        u = inner.values
        profile = self.profile(u[:, 0, 0])
        f = [] if self.lowered and not rules.order(u) else list(islice(profile, rules.order(u) + 1))

        def back(weights: Array, want: Want) -> Gradient:
            f.extend(islice(profile, rules.order(u) + 2 - len(f)))
            on_u, on_f = rules.compose_back(weights, f, u)
            theta, inputs = inner.back(on_u, want)
            if Want.THETA in want:
                return Gradient(np.append(theta, self._shape_gradient(u[:, 0, 0], f, on_f)), inputs)
            return Gradient(np.zeros(self.size), inputs)

        return Tile(rules.compose([self.less_one(u[:, 0, 0]), *f[1:]] if self.lowered else f, u), back)


@stored("rbf")
class RBF(Radial):
    """The squared exponential, k = exp(-r²/2)."""

    name = "rbf"

    def profile(self, u: Array) -> Iterator[Array]:
        yield from [np.exp(u)] * 4

    def less_one(self, u: Array) -> Array:
        return np.expm1(u)


@stored("periodic")
@dataclass(frozen=True, eq=False, repr=False)
class Periodic(RBF):
    """k = exp(-2 Σ sin²(π (x_j - x'_j) / period) / l_j²). The period is fixed."""

    name = "periodic"
    period: float = field(default=2 * np.pi, kw_only=True)

    def __post_init__(self) -> None:
        require_positive("period", self.period)

    def _periods(self, natural: Array) -> Array:
        return np.full(len(natural), float(self.period))


def _distance(u: Array, nu: float) -> Array:
    """s = √(2ν) r. Rounding can leave u just above zero."""
    s = np.abs(u)
    s *= 4.0 * nu
    return np.sqrt(s, out=s)


@stored("matern32")
class Matern32(Radial):
    """k = (1 + s) exp(-s), with s = √3 r."""

    name = "matern32"

    def profile(self, u: Array) -> Iterator[Array]:
        s = _distance(u, 1.5)
        decay = np.exp(-s)
        value = (1.0 + s) * decay
        yield value
        yield 3.0 * decay
        s = np.maximum(s, _LEAST_DISTANCE)
        yield 9.0 * decay / s
        yield 27.0 * value / (s * s * s)

    def less_one(self, u: Array) -> Array:
        s = _distance(u, 1.5)
        return np.expm1(np.log1p(s) - s)


@stored("matern52")
class Matern52(Radial):
    """k = (1 + s + s²/3) exp(-s), with s = √5 r."""

    name = "matern52"

    def profile(self, u: Array) -> Iterator[Array]:
        s = _distance(u, 2.5)
        decay = np.exp(-s)
        slope = s + 1.0
        slope *= decay
        value = u * decay
        value *= -10.0 / 3.0
        value += slope
        yield value
        slope *= 5.0 / 3.0
        yield slope
        yield (25.0 / 3.0) * decay
        yield (125.0 / 3.0) * decay / np.maximum(s, _LEAST_DISTANCE)

    def less_one(self, u: Array) -> Array:
        s = _distance(u, 2.5)
        out = u * (-10.0 / 3.0)
        out += s
        np.log1p(out, out=out)
        out -= s
        return np.expm1(out, out=out)


@stored("rq")
@dataclass(frozen=True, eq=False, repr=False)
class RationalQuadratic(Radial):
    """k = (1 + r²/2α)^(-α), a mixture of squared exponentials of all widths. α is learned."""

    name = "rq"
    alpha: Any = field(default=2.0, kw_only=True)  # the radial function alone can take an array of them

    def __post_init__(self) -> None:
        require_positive("alpha", np.min(self.alpha))

    @property
    def theta(self) -> Array:
        return np.log(np.append(self.length_scale, self.alpha))

    def with_theta(self, theta: Array) -> Self:
        return replace(self, length_scale=np.exp(theta[:-1]), alpha=float(np.exp(theta[-1])))

    def describe(self, labels: list[str]) -> list[str]:
        return [*super().describe(labels), "rq exponent"]

    def _log_value(self, u: Array) -> Array:
        out = u * (-1.0 / self.alpha)
        with np.errstate(invalid="ignore"):  # a search may try scales so short that rounding puts u above α
            np.log1p(out, out=out)
        out *= -self.alpha
        return out

    def profile(self, u: Array) -> Iterator[Array]:
        f = self._log_value(u)
        yield np.exp(f, out=f)
        yield from self._slopes(f, u)

    def derivatives(self, u: Array, order: int = 2) -> tuple[Array, ...]:
        """What a tile holds of k(u), then its derivatives up to `order`, for one logarithm and one exponential."""
        value = self.less_one(u) if self.lowered else next(self.profile(u))
        return value, *islice(self._slopes(value + 1.0 if self.lowered else value, u), order)

    def _slopes(self, f: Array, u: Array) -> Iterator[Array]:
        base = self.alpha - u
        for m in range(3):
            f = f / base
            f *= self.alpha + m
            yield f

    def less_one(self, u: Array) -> Array:
        out = self._log_value(u)
        return np.expm1(out, out=out)

    def _shape_gradient(self, u: Array, f: Sequence[Array], on_f: Sequence[Array]) -> list[float]:
        return [self.by_exponent(u, f, on_f).sum()]

    def by_exponent(self, u: Array, f: Sequence[Array], on_f: Sequence[Array]) -> Array:
        """The derivative by log α of Σ_m on_f[m] f[m], element by element."""
        # ∂k⁽ᵐ⁾/∂log α = k⁽ᵐ⁾ (log k - Σ_{i<m} i / (α + i)) - u k⁽ᵐ⁺¹⁾
        log_value = self._log_value(u)
        total = np.zeros_like(log_value)
        for m, weights in enumerate(on_f):
            shift = sum(i / (self.alpha + i) for i in range(m))
            total += weights * (f[m] * (log_value - shift) - u * f[m + 1])
        return total
