"""Kernels whose heart is one matrix product of scaled features: the linear kernel and the radial ones."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from pesmith.arrays import Array, Indices
from pesmith.errors import InputError
from pesmith.kernels.base import Features, Gradient, Kernel, Tile, Want
from pesmith.kernels.coordinates import Coordinates
from pesmith.records import stored


@dataclass(frozen=True)
class Side:
    """One factor of the product. `matrix` is (n, p, D + 2) for rows and (p, n, D + 2) for columns."""

    jets: Array
    scaled: Array
    matrix: Array

    @cached_property
    def norms(self) -> Array:
        """(n, p, D) each coordinate's share of -|a|²/2, and of its derivatives."""
        norms = -self.scaled * self.scaled[:, :1]
        norms[:, 0] *= 0.5
        return norms


@dataclass(frozen=True, eq=False, repr=False)
class Bilinear(Kernel):
    """u = a·b, or u = -|a - b|²/2 = a·b - |a|²/2 - |b|²/2, where a and b are features over length scales.

    Two extra columns carry the norms, so one matrix product gives u with all its derivatives.

    Parameters
    ----------
    length_scale : one for each active feature, or one for all. By default one each, started from the data.
    active_dims : the features to use, counted from 0. By default all.
    """

    name: ClassVar[str]
    stationary: ClassVar[bool] = True

    length_scale: Any = None
    active_dims: Sequence[int] | None = None
    coordinates: Coordinates = field(default=None, kw_only=True)  # type: ignore[assignment]

    def adapt(self, features: Features) -> Self:
        if self.coordinates is not None:
            return self
        dims = self.select(features)
        groups, given = np.unique(features.orbits[dims], return_inverse=True)[1], None
        if self.length_scale is not None:
            given = np.array(self.length_scale, dtype=float, ndmin=1)
            if given.shape not in ((1,), dims.shape) or not np.all((given > 0) & np.isfinite(given)):
                raise InputError(
                    f"{self.name} needs one positive length scale, or one for each of its {len(dims)} "
                    f"features; got {given.tolist()}."
                )
            groups = np.arange(len(dims)) % len(given)
        coordinates = Coordinates(dims, self._periods(features.periods[dims]), groups, np.zeros(1))
        z = coordinates(features.x[:, None])[:, 0]
        coordinates = replace(coordinates, origin=z.mean(axis=0) * self.stationary)
        if given is None:
            squares = np.bincount(coordinates.owners, ((z - coordinates.origin) ** 2).mean(axis=0))
            spread = np.maximum(np.sqrt(squares / np.bincount(groups)), features.least_spread)
            constant = spread <= 1e-12 * np.abs(z[0, np.unique(groups, return_index=True)[1]])
            # Long enough that two typical points are strongly correlated, however many features there are.
            given = np.sqrt(5.0 * len(dims)) * np.where(constant, 1.0, spread)
        return replace(self, length_scale=given, coordinates=coordinates)

    def select(self, features: Features) -> Indices:
        """The active features."""
        d = features.x.shape[1]
        dims = np.arange(d) if self.active_dims is None else np.array(self.active_dims, ndmin=1)
        if not len(dims) or not np.isin(dims, np.arange(d)).all() or len(set(dims)) < len(dims):
            raise InputError(
                f"The active dimensions of {self.name} must be distinct numbers from 0 to {d - 1}, "
                f"since there are {d} features; got {dims.tolist()[:20]}."
            )
        return dims.astype(np.intp)

    def _periods(self, natural: Array) -> Array:
        return natural

    @property
    def singles_out_features(self) -> bool:
        return self.active_dims is not None or np.size(self.length_scale) > 1

    @property
    def theta(self) -> Array:
        return np.log(self.length_scale)

    def with_theta(self, theta: Array) -> Self:
        return replace(self, length_scale=np.exp(theta))

    def describe(self, labels: list[str]) -> list[str]:
        members = [self.coordinates.dims[self.coordinates.groups == g] for g in range(len(self.length_scale))]
        return [f"{self.name} length scale of {labels[m[0]]}{' and its like' * (len(m) > 1)}" for m in members]

    def __repr__(self) -> str:
        dims = "" if self.active_dims is None else str(np.ravel(self.active_dims).tolist()).replace(" ", "")
        return self.name + dims

    @cached_property
    def _scales(self) -> Array:
        return 1.0 / self.length_scale[self.coordinates.owners]

    def rows(self, jets: Array) -> Side:
        return self._side(jets, norm=-2, one=-1, axes=(0, 1, 2))

    def columns(self, jets: Array) -> Side:
        return self._side(jets, norm=-1, one=-2, axes=(1, 0, 2))

    def _side(self, jets: Array, norm: int, one: int, axes: tuple[int, int, int]) -> Side:
        matrix = np.zeros((jets.shape[axes[0]], jets.shape[axes[1]], len(self._scales) + 2), like=jets)
        view = matrix.transpose(axes)
        scaled = np.multiply(self.coordinates(jets), self._scales, out=view[:, :, :-2])
        if self.stationary:
            view[:, :, norm] = -np.einsum("ipk,ik->ip", scaled, scaled[:, 0])
            view[:, 0, norm] *= 0.5
            view[:, 0, one] = 1.0
        return Side(jets, scaled, matrix)

    def tile(self, rows: Side, columns: Side) -> Tile:
        width = rows.matrix.shape[2]
        right = columns.matrix.reshape(-1, width)
        u = (rows.matrix.reshape(-1, width) @ right.T).reshape(rows.matrix.shape[:2] + columns.matrix.shape[:2])

        def back(weights: Array, want: Want) -> Gradient:
            on_rows = (weights.reshape(-1, len(right)) @ right).reshape(rows.matrix.shape)
            on_scaled, on_norm = on_rows[:, :, :-2], on_rows[:, :, -2]
            theta: Any = np.zeros(len(self.length_scale))
            inputs: Any = 0.0
            if Want.THETA in want:
                shares = np.einsum("ipk,ipk->k", on_scaled, rows.scaled)
                if self.stationary:
                    shares += np.tensordot(on_norm, rows.norms, 2)
                    shares += np.einsum("pj,jpk->k", weights[:, 0].sum(axis=0), columns.norms)
                theta = -2.0 * np.bincount(self.coordinates.owners, shares)
            if Want.INPUTS in want:
                on_jets = on_scaled - on_norm[:, :, None] * rows.scaled[:, :1]
                if on_norm.shape[1] > 1:
                    on_jets[:, 0] -= np.einsum("ip,ipk->ik", on_norm[:, 1:], rows.scaled[:, 1:])
                inputs = self.coordinates.back(rows.jets, on_jets * self._scales)
            return Gradient(theta, inputs)

        return Tile(u, back)


@stored("linear")
class Linear(Bilinear):
    """k = Σ x_j x'_j / l_j²."""

    name = "linear"
    stationary = False
