"""Radial kernels: functions of u = -r²/2, where r is the distance in units of the length scales.

A new one needs only `profile`: its value and first three derivatives with respect to u.
"""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Self

import numpy as np

from pesmith.arrays import Array
from pesmith.kernels import rules
from pesmith.kernels.algebra import require_positive
from pesmith.kernels.base import Gradient, Tile, Want
from pesmith.kernels.bilinear import Bilinear, Side
from pesmith.records import stored

# Matérn derivatives that diverge at r = 0 are only ever multiplied by terms that vanish faster.
_LEAST_DISTANCE = 1e-7


class Radial(Bilinear):
    @abstractmethod
    def profile(self, u: Array) -> Iterator[Array]:
        """k(u), k'(u), k''(u) and k'''(u), each computed only when it is asked for."""

    def _shape_gradient(self, u: Array, f: Sequence[Array], on_f: Sequence[Array]) -> list[float]:
        """Derivatives by the hyperparameters that follow the length scales in `theta`."""
        return []

    def tile(self, rows: Side, columns: Side) -> Tile:
        inner = super().tile(rows, columns)
        u = inner.values
        profile = self.profile(u[:, 0, 0])
        f = list(islice(profile, rules.order(u) + 1))

        def back(weights: Array, want: Want) -> Gradient:
            f.extend(islice(profile, rules.order(u) + 2 - len(f)))
            on_u, on_f = rules.compose_back(weights, f, u)
            theta, inputs = inner.back(on_u, want)
            if Want.THETA in want:
                return Gradient(np.append(theta, self._shape_gradient(u[:, 0, 0], f, on_f)), inputs)
            return Gradient(np.zeros(self.size), inputs)

        return Tile(rules.compose(f, u), back)


@stored("rbf")
class RBF(Radial):
    """The squared exponential, k = exp(-r²/2)."""

    name = "rbf"

    def profile(self, u: Array) -> Iterator[Array]:
        yield from [np.exp(u)] * 4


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


def _distance(u: Array, nu: float) -> tuple[Array, Array]:
    """s = √(2ν) r and exp(-s). Rounding can leave u just above zero."""
    s = np.abs(u)
    s *= 4.0 * nu
    np.sqrt(s, out=s)
    decay = np.negative(s)
    return s, np.exp(decay, out=decay)


@stored("matern32")
class Matern32(Radial):
    """k = (1 + s) exp(-s), with s = √3 r."""

    name = "matern32"

    def profile(self, u: Array) -> Iterator[Array]:
        s, decay = _distance(u, 1.5)
        value = (1.0 + s) * decay
        yield value
        yield 3.0 * decay
        s = np.maximum(s, _LEAST_DISTANCE)
        yield 9.0 * decay / s
        yield 27.0 * value / (s * s * s)


@stored("matern52")
class Matern52(Radial):
    """k = (1 + s + s²/3) exp(-s), with s = √5 r."""

    name = "matern52"

    def profile(self, u: Array) -> Iterator[Array]:
        s, decay = _distance(u, 2.5)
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


@stored("rq")
@dataclass(frozen=True, eq=False, repr=False)
class RationalQuadratic(Radial):
    """k = (1 + r²/2α)^(-α), a mixture of squared exponentials of all widths. α is learned."""

    name = "rq"
    alpha: float = field(default=2.0, kw_only=True)

    def __post_init__(self) -> None:
        require_positive("alpha", self.alpha)

    @property
    def theta(self) -> Array:
        return np.log(np.append(self.length_scale, self.alpha))

    def with_theta(self, theta: Array) -> Self:
        return replace(self, length_scale=np.exp(theta[:-1]), alpha=float(np.exp(theta[-1])))

    def describe(self, labels: list[str]) -> list[str]:
        return [*super().describe(labels), "rq exponent"]

    def _log_value(self, u: Array) -> Array:
        out = u * (-1.0 / self.alpha)
        np.log1p(out, out=out)
        out *= -self.alpha
        return out

    def profile(self, u: Array) -> Iterator[Array]:
        f = self._log_value(u)
        yield np.exp(f, out=f)
        base = self.alpha - u
        for m in range(3):
            f = f / base
            f *= self.alpha + m
            yield f

    def _shape_gradient(self, u: Array, f: Sequence[Array], on_f: Sequence[Array]) -> list[float]:
        # ∂k⁽ᵐ⁾/∂log α = k⁽ᵐ⁾ (log k - Σ_{i<m} i / (α + i)) - u k⁽ᵐ⁺¹⁾
        log_value = self._log_value(u)
        total = np.zeros_like(log_value)
        for m, weights in enumerate(on_f):
            shift = sum(i / (self.alpha + i) for i in range(m))
            total += weights * (f[m] * (log_value - shift) - u * f[m + 1])
        return [float(total.sum())]
