"""The squared exponential of differences that are wrapped into [-π, π]."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from pesmith.arrays import Array, Indices
from pesmith.kernels.base import Features, Gradient, Tile, Want
from pesmith.kernels.bilinear import Bilinear, Side
from pesmith.kernels.radial import RBF
from pesmith.linalg.routines import is_held
from pesmith.records import stored


@dataclass(frozen=True, eq=False, repr=False)
class Wrapped(Bilinear):
    """u = -Σ wrap(d)² / 2l², where wrap acts on the features listed in `angles`.

    Each angle is first brought within π of its circular mean, so |d| ≤ 2π and
    wrap(d)² = d² - 4π max(|d| - π, 0): the usual matrix product, and a correction for only those
    angles that differ by more than π within a tile.
    """

    angles: Sequence[int] = field(default=(), kw_only=True)
    centres: Any = field(default=None, kw_only=True)

    def adapt(self, features: Features) -> Self:
        if self.coordinates is not None:
            return self
        angles = np.intersect1d(self.angles, self.select(features)).astype(np.intp)
        centres = np.angle(np.exp(1j * features.x[:, angles]).sum(axis=0))
        centred = replace(self, angles=tuple(angles.tolist()), centres=centres)
        return Bilinear.adapt(centred, replace(features, x=centred._centre(features.x[:, None])[:, 0]))

    def _periods(self, natural: Array) -> Array:
        return np.zeros_like(natural)

    @property
    def singles_out_features(self) -> bool:
        return True

    @cached_property
    def _groups(self) -> Indices:
        """Which length scale each angle takes."""
        return self.coordinates.groups[[self.coordinates.dims.tolist().index(j) for j in self.angles]]

    def _centre(self, jets: Array) -> Array:
        jets, angles = jets.copy(), list(self.angles)
        jets[:, 0, angles] -= 2 * np.pi * np.round((jets[:, 0, angles] - self.centres) / (2 * np.pi))
        return jets

    def rows(self, jets: Array) -> Side:
        return super().rows(self._centre(jets))

    def columns(self, jets: Array) -> Side:
        return super().columns(self._centre(jets))

    def tile(self, rows: Side, columns: Side) -> Tile:
        inner = super().tile(rows, columns)
        u = inner.values
        a, b = (side.jets[:, :, list(self.angles)].transpose(2, 1, 0).copy() for side in (rows, columns))
        reach = np.maximum(a[:, 0].max(1) - b[:, 0].min(1), b[:, 0].max(1) - a[:, 0].min(1))
        wide = range(len(self.angles)) if is_held(u) else np.flatnonzero(reach > np.pi).tolist()
        rates = 2 * np.pi / self.length_scale[self._groups] ** 2

        def steps(k: int) -> Array:
            """(na, nb) the derivative of max(|d| - π, 0)."""
            d = a[k, 0, :, None] - b[k, 0]
            return np.sign(d) * (np.abs(d) > np.pi)

        def correction(k: int, out: Array) -> Array:
            """The tile of max(|d| - π, 0). Its mixed derivatives stay zero."""
            excess = np.subtract(a[k, 0, :, None], b[k, 0], out=out[:, 0, 0])
            np.abs(excess, out=excess)
            excess -= np.pi
            np.maximum(excess, 0.0, out=excess)
            if out.shape[1:3] != (1, 1):
                step = steps(k)[:, None]
                out[:, 1:, 0] = step * a[k, 1:].T[:, :, None]
                out[:, 0, 1:] = -step * b[k, 1:]
            return out

        scratch = np.zeros(u.shape if len(wide) else 0, like=u)
        for k in wide:
            u += np.multiply(correction(k, scratch), rates[k], out=scratch)

        def back(weights: Array, want: Want) -> Gradient:
            theta, inputs = inner.back(weights, want)
            for k in wide:
                if Want.THETA in want:
                    theta[self._groups[k]] -= 2 * rates[k] * np.vdot(weights, correction(k, scratch))
                if Want.INPUTS in want:
                    inputs[:, self.angles[k]] += rates[k] * np.einsum("ij,ij->i", weights[:, 0, 0], steps(k))
            return Gradient(theta, inputs)

        return Tile(u, back)


@stored("rbf-cyclic")
@dataclass(frozen=True, eq=False, repr=False)
class CyclicRBF(RBF, Wrapped):
    """k = exp(-Σ wrap(x_j - x'_j)² / 2 l_j²), wrapping the features in `angles` (counted from 0).

    It has a kink where two angles are opposite, and is a covariance only while their length scales are
    short or the data keep to half a circle. `Periodic` has neither fault.
    """

    name = "rbf-cyclic"
