"""Paths from the lowest frame of a dataset along which one internal coordinate changes.

Each moves a branch of the molecule rigidly. Bonds and angles that the bond graph makes equivalent give one cut.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, permutations

import numpy as np

from pesmith.arrays import Array
from pesmith.molecule.bonds import BONDED, Graph, colours, spanning_tree, stretch
from pesmith.molecule.dataset import Dataset
from pesmith.molecule.internal import values

Chain = tuple[int, ...]

_MOST = 6
_STEPS = 81
_BEYOND = 0.45  # of the data's range, on each side: far enough to show the error bar growing
_STRAIGHT = np.radians(160)
_FLAT = np.radians(25)  # a bond this near the plane of the two others wags; a steeper one is better seen in a bend


@dataclass(frozen=True)
class Cut:
    """(m, N, 3) `positions` at (m,) rising `values` of a coordinate in `unit`. It is `start` in the lowest frame."""

    title: str
    coordinate: str
    unit: str
    start: float
    values: Array
    positions: Array


def choose_cuts(data: Dataset) -> list[Cut]:
    """Up to six stretches, bends, out-of-plane wags and torsions, that reach a little past the data."""
    molecule = _Molecule(data)
    torsions = list(islice(molecule.torsions(), 2))
    others = [*torsions, *islice(molecule.wags(), 2 - len(torsions)), *islice(molecule.bends(), 1)]
    stretches = list(islice(molecule.stretches(), _MOST - len(others)))
    bends = islice(molecule.bends(), 1, 1 + _MOST - len(others) - len(stretches))
    return [*stretches, *others[-1:], *bends, *others[:-1]]


def _span(seen: Array, least: float) -> tuple[float, float]:
    margin = max(_BEYOND * float(np.ptp(seen)), least)
    return float(seen.min()) - margin, float(seen.max()) + margin


def _normal(u: Array, v: Array) -> Array:
    """The unit vector along u x v, or any at right angles to both if they are parallel."""
    normal = np.linalg.svd(np.array([u, v]))[2][2]
    return normal if normal @ np.cross(u, v) >= 0 else -normal


def _out_of_plane(atoms: Array) -> Array:
    """The angle between the bond b-a and the plane c-b-d, for (..., 4, 3) atoms a, b, c, d."""
    bond, u, v = (atoms[..., i, :] - atoms[..., 1, :] for i in (0, 2, 3))
    normal = np.cross(u, v)
    return np.arctan2((bond * normal).sum(-1), np.linalg.norm(np.cross(bond, normal), axis=-1))


class _Molecule:
    """The bonds of the lowest frame. A chain's first atom is the one that moves, with all that hangs from it."""

    def __init__(self, data: Dataset) -> None:
        assert data.energies is not None
        self.data, self.x = data, data.positions[data.energies.argmin()]
        self.tree = spanning_tree(data.numbers, self.x[None])
        self.graph = self.tree | (stretch(data.numbers, self.x[None])[0] < BONDED)
        self.colours = colours(self.graph, data.numbers).tolist()
        self.neighbours = [sorted(np.flatnonzero(row).tolist(), key=lambda a: -data.numbers[a]) for row in self.tree]
        self.bonds = [(a, b) for b, around in enumerate(self.neighbours) for a in around]

    def stretches(self) -> Iterator[Cut]:
        for chains in self._distinct(self.bonds):
            a, b = chain = chains[0]
            start, seen = float(values("r", self.x[[a, b]])), values("r", self.data.positions[:, chains])
            low, high = _span(seen, 0.05)
            lengths = np.linspace(max(low, 0.8 * seen.min()), high, _STEPS)
            shifts = np.outer(lengths / start - 1, self.x[a] - self.x[b])
            positions = self.x + self._branch(self.tree, a, b)[:, None] * shifts[:, None]
            yield Cut(f"{self._name(chain[::-1])} stretch", "Bond length", "Å", start, lengths, positions)

    def bends(self) -> Iterator[Cut]:
        corners = [(a, b, c) for b, around in enumerate(self.neighbours) for a, c in permutations(around, 2)]
        for chains in self._distinct(corners):
            a, b, c = chain = chains[0]
            start, seen = self._angle(*chain), values("angle", self.data.positions[:, chains])
            low, high = _span(seen, np.radians(5))
            low = max(low, 0.6 * seen.min())
            limits = low, 2 * np.pi - low if start > _STRAIGHT else min(high, np.pi)
            axis = _normal(self.x[c] - self.x[b], self.x[a] - self.x[b])
            yield self._turn(f"{self._name(chain[::-1])} bend", "Angle", chain, axis, start, limits)

    def wags(self) -> Iterator[Cut]:
        centres = [(b, around) for b, around in enumerate(self.neighbours) if self.graph[b].sum() == len(around) == 3]
        stars = [(a, b, *(c for c in around if c != a)) for b, around in centres for a in around]
        for chain, *_ in self._distinct(stars):
            a, b, c, d = chain
            start = float(_out_of_plane(self.x[list(chain)]))
            if abs(start) > _FLAT or self._angle(c, b, d) > _STRAIGHT or self._in_ring(a, b):
                continue
            seen = _out_of_plane(self.data.positions[:, chain])
            reach = min(_span(np.r_[seen, -seen], np.radians(5))[1], np.radians(80))
            bond, u, v = self.x[[a, c, d]] - self.x[b]
            title = f"{self._name((b, a))} wag out of the plane {self._name((c, b, d))}"
            yield self._turn(title, "Out-of-plane angle", chain, _normal(bond, _normal(u, v)), start, (-reach, reach))

    def torsions(self) -> Iterator[Cut]:
        for (b, c), *_ in self._distinct(self.bonds):
            a, d = self._arm(b, c), self._arm(c, b)
            if a is None or d is None or self._in_ring(b, c):
                continue
            chain = a, b, c, d
            start = float(values("dihedral", self.x[list(chain)]))
            turns = (values("dihedral", self.data.positions[:, chain]) - start + np.pi) % (2 * np.pi) - np.pi
            low, high = _span(turns, np.radians(10))
            limits = (-np.pi, np.pi) if high - low > np.pi else (start + low, start + high)
            axis = (self.x[b] - self.x[c]) / np.linalg.norm(self.x[b] - self.x[c])
            yield self._turn(f"{self._name(chain)} torsion", "Dihedral angle", (b, c), axis, start, limits)

    def _turn(
        self, title: str, coordinate: str, chain: Chain, axis: Array, start: float, limits: tuple[float, float]
    ) -> Cut:
        """Rotate the first atom's branch about the unit `axis` through the second atom (Rodrigues' formula)."""
        angles = np.linspace(*limits, _STEPS)
        turn, arms = (angles - start)[:, None, None], self.x - self.x[chain[1]]
        across = np.cross(axis, arms)
        shifts = np.sin(turn) * across + (1 - np.cos(turn)) * np.cross(axis, across)
        positions = self.x + self._branch(self.tree, *chain[:2])[:, None] * shifts
        return Cut(title, coordinate, "degrees", float(np.degrees(start)), np.degrees(angles), positions)

    def _distinct(self, chains: Sequence[Chain]) -> list[list[Chain]]:
        """Classes of equivalent chains, each led by the one that moves least. Every set of elements comes once
        before any comes twice, the heaviest first."""
        classes: dict[tuple[int, ...], list[Chain]] = {}
        for chain in sorted(chains, key=lambda c: self.data.numbers[self._branch(self.tree, *c[:2])].sum()):
            key = tuple(self.colours[a] for a in chain)
            classes.setdefault(min(key, key[::-1]), []).append(chain)
        groups = list(classes.values())
        elements = [sorted(self.data.numbers[list(group[0])].tolist()) for group in groups]
        order = sorted(range(len(groups)), key=lambda i: (elements[:i].count(elements[i]), -sum(elements[i])))
        return [groups[i] for i in order]

    def _arm(self, b: int, c: int) -> int | None:
        """The heaviest neighbour of b that is off the line b-c."""
        return next((a for a in self.neighbours[b] if a != c and self._angle(a, b, c) < _STRAIGHT), None)

    def _angle(self, *chain: int) -> float:
        return float(values("angle", self.x[list(chain)]))

    def _in_ring(self, a: int, b: int) -> bool:
        return bool(self.graph[b, self._branch(self.graph, a, b)].sum() > 1)

    def _name(self, chain: Chain) -> str:
        return "–".join(f"{self.data.symbols[a]}{a + 1}" for a in chain)

    @staticmethod
    def _branch(graph: Graph, a: int, b: int) -> Graph:
        """(N,) whether each atom can be reached from a without passing b."""
        atoms = np.arange(len(graph))
        reached = atoms == a
        while (more := graph[reached].any(axis=0) & ~reached & (atoms != b)).any():
            reached |= more
        return reached
