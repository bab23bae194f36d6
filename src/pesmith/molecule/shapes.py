"""The descriptor "fragments": a redundant list of distances, angles, twists and pyramids, smooth everywhere.

Beside the kinds of `pesmith.molecule.internal` there are

    inverse     1/r
    volume      e1.(e2 x e3), for the unit vectors from the first atom to the other three

Angles and twists part the stiff motions from the soft ones, which distances mix. Signed ones are linear in the
bending of a flat group, where distances are quadratic.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from pesmith.arrays import Array, Indices
from pesmith.molecule import internal
from pesmith.molecule.descriptors import Chains, Feature
from pesmith.records import stored

SIGNED = ("twist_sin", "volume")


def feature(kind: str, atoms: tuple[int, ...], mirrored: bool = False) -> Feature:
    """One name for all the ways to write a coordinate."""
    sign = -1 if mirrored and kind in SIGNED else 1
    if kind != "volume":
        return kind, min(atoms, atoms[::-1]), sign
    swaps = sum(a > b for a, b in combinations(atoms[1:], 2))
    return kind, (atoms[0], *sorted(atoms[1:])), -sign if swaps % 2 else sign


def _arms(chains: Array) -> tuple[Array, Array]:
    """The lengths (..., m - 1, 1) and unit vectors (..., m - 1, 3) from the first atom to the others."""
    vectors = chains[..., 1:, :] - chains[..., :1, :]
    lengths = np.sqrt((vectors * vectors).sum(-1, keepdims=True))
    return lengths, vectors / lengths


@stored("shapes")
@dataclass(frozen=True, eq=False)
class Shapes(Chains):
    """The features in `table`. Symmetry is left to the kernel, which knows the fragments."""

    table: tuple[Feature, ...]

    @property
    def _features(self) -> list[Feature]:
        return list(self.table)

    @cached_property
    def orbits(self) -> Indices:
        return np.arange(len(self.table))

    @property
    def columns(self) -> Indices:
        return self.orbits[None]

    rows = columns

    @property
    def periods(self) -> Array:
        return np.zeros(len(self.table))

    @cached_property
    def labels(self) -> tuple[str, ...]:
        return tuple("-" * (sign < 0) + self._label(kind, atoms) for kind, atoms, sign in self.table)

    def _values(self, kind: str, chains: Array) -> Array:
        if kind not in ("inverse", "volume"):
            return internal.values(kind, chains)
        lengths, e = _arms(chains)
        if kind == "inverse":
            return 1.0 / lengths[..., 0, 0]
        return (e[..., 0, :] * np.cross(e[..., 1, :], e[..., 2, :])).sum(-1)

    def _slopes(self, kind: str, chains: Array) -> Array:
        if kind not in ("inverse", "volume"):
            return internal.slopes(kind, chains)
        lengths, e = _arms(chains)
        if kind == "inverse":
            by_arm = -e / lengths**2
        else:
            by_unit = np.cross(np.roll(e, -1, axis=-2), np.roll(e, -2, axis=-2))
            by_arm = (by_unit - e * (e * by_unit).sum(-1, keepdims=True)) / lengths
        return np.concatenate([-by_arm.sum(axis=-2, keepdims=True), by_arm], axis=-2)
