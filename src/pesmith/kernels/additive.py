"""Additive kernels: sums of products of one-coordinate kernels."""

from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from math import comb
from typing import Any, Self

import numpy as np

from pesmith.arrays import Array, Indices
from pesmith.errors import InputError
from pesmith.kernels import rules
from pesmith.kernels.base import Features, Gradient, Kernel, Tile, Want
from pesmith.kernels.bilinear import Bilinear
from pesmith.records import stored


@stored("additive")
@dataclass(frozen=True, eq=False, repr=False)
class Additive(Kernel):
    """k = Σ_r w_r e_r(k_1, ..., k_d) / C(d, r) for r up to `order`, with k_j the kernel on feature j alone.

    e_r is the sum of all products of r different factors, so the kernel couples at most `order` features.
    w_1 is 1 and the other weights are learned. Order 1 is the kernel of Schmitz, Godtliebsen and
    Christiansen, J. Chem. Phys. 150, 244113 (2019), Eq. 1.
    """

    kernel: Bilinear
    order: int = 1
    # Set by `adapt`: the one-coordinate kernels, where each finds its parameters, and w_2 onwards.
    leaves: tuple[Bilinear, ...] = field(default=(), kw_only=True)
    slots: Indices = field(default_factory=lambda: np.zeros(0, np.intp), kw_only=True)
    weights: Array = field(default_factory=lambda: np.zeros(0), kw_only=True)

    def __post_init__(self) -> None:
        if not isinstance(self.kernel, Bilinear):
            raise InputError("An additive kernel is built from one plain kernel, as in additive(matern52).")
        if not (self.order >= 1 and self.order % 1 == 0):
            raise InputError(f"An additive kernel's order is a whole number from 1; got {self.order}.")

    def __repr__(self) -> str:
        return f"additive({self.kernel!r}, order={self.order:g})"

    def adapt(self, features: Features) -> Self:
        if self.leaves:
            return self
        whole = self.kernel.adapt(features)
        dims, groups = whole.coordinates.dims, whole.coordinates.groups
        if self.order > len(dims):
            raise InputError(f"An additive kernel on {len(dims)} features has order {len(dims)} at most.")
        scales = whole.length_scale / (np.sqrt(len(dims)) if self.kernel.length_scale is None else 1.0)
        bare = replace(self.kernel, coordinates=None)  # type: ignore[arg-type]
        leaves = tuple(
            replace(bare, length_scale=scales[g], active_dims=(int(j),)).adapt(features)
            for j, g in zip(dims, groups, strict=True)
        )
        # Each leaf takes its group's length scale; shape parameters, if any, are common to all.
        slots = np.array([[g, *range(len(scales), whole.size)] for g in groups])
        return replace(self, kernel=whole, leaves=leaves, slots=slots, weights=np.ones(int(self.order) - 1))

    @property
    def theta(self) -> Array:
        shared = np.empty(self.kernel.size)
        shared[self.slots] = [leaf.theta for leaf in self.leaves]
        return np.append(shared, np.log(self.weights))

    def with_theta(self, theta: Array) -> Self:
        leaves = tuple(leaf.with_theta(theta[s]) for leaf, s in zip(self.leaves, self.slots, strict=True))
        return replace(self, leaves=leaves, weights=np.exp(theta[self.kernel.size :]))

    def describe(self, labels: list[str]) -> list[str]:
        return self.kernel.describe(labels) + [f"weight of order {r + 2}" for r in range(len(self.weights))]

    @property
    def singles_out_features(self) -> bool:
        return self.kernel.singles_out_features

    @cached_property
    def factors(self) -> Array:
        """w_r / C(d, r)."""
        return np.append(1.0, self.weights) / np.array(
            [float(comb(len(self.leaves), r + 1)) for r in range(int(self.order))]
        )

    def rows(self, jets: Array) -> list[Any]:
        return [leaf.rows(jets) for leaf in self.leaves]

    def columns(self, jets: Array) -> list[Any]:
        return [leaf.columns(jets) for leaf in self.leaves]

    def tile(self, rows: list[Any], columns: list[Any]) -> Tile:
        # Each leaf's tile is computed again in the reverse pass; keeping all d would overflow the cache.
        sides = list(zip(self.leaves, rows, columns, strict=True))
        sums: list[Any] = []  # e_1, e_2, ... of the leaves so far
        for leaf, a, b in sides:
            k = leaf.tile(a, b).values
            new = [k, *(rules.multiply(e, k) for e in sums[: len(self.weights)])]
            sums = [e + term for e, term in zip(sums, new, strict=False)] + new[len(sums) :]

        def back(weights: Array, want: Want) -> Gradient:
            theta, inputs = np.zeros(self.kernel.size, like=weights), 0.0
            for (leaf, a, b), slots in zip(sides, self.slots, strict=True):
                tile = leaf.tile(a, b)
                # ∂e_{r+1}/∂k_j is e_r of the other leaves.
                on_leaf, others = self.factors[0] * weights, None
                for factor, e in zip(self.factors[1:], sums, strict=False):
                    others = e - (tile.values if others is None else rules.multiply(others, tile.values))
                    on_leaf += factor * rules.multiply_back(weights, others)
                gradient = tile.back(on_leaf, want)
                theta[slots] += gradient.theta
                inputs = inputs + gradient.inputs
            on_orders = self.factors * np.stack([np.einsum("icej,icej->", weights, e) for e in sums])
            return Gradient(np.append(theta, on_orders[1:]), inputs)

        return Tile(reduce(np.add, (f * e for f, e in zip(self.factors, sums, strict=True))), back)
