"""The small groups of atoms whose energies add up to a molecule's, each with its own symmetry.

A fragment is an ordered list of atoms. Its *placements* are all the lists with the same labels and the same numbers
of bonds between members. Every exchange that keeps the bonds turns one placement into another, so a sum over
placements is exactly invariant, and the molecule's whole group is never listed.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, permutations, product

import numpy as np

from pesmith.arrays import Array, Indices
from pesmith.kernels.fragments import work
from pesmith.molecule.bonds import BONDED, Graph, automorphisms, colours, pair_orbits, stretch
from pesmith.molecule.internal import Coordinate
from pesmith.molecule.shapes import SIGNED
from pesmith.molecule.symmetry import Symmetry

APART = 99  # the number of bonds between atoms of different molecules

_OFTEN = 0.05  # of the frames, for two atoms to count as bonded
_NEAR = 5.0  # Å; two centres that never come this close get no fragment of their own
_MOST_PLACEMENTS = 3000
_BUDGET = 150_000  # of `Family.cost`, in all. Aspirin takes a third of it.


@dataclass(frozen=True, eq=False)
class Family:
    """The (B, m) `placements` of one fragment, and its coordinates, which number its atoms 0 ... m - 1.

    A `shared` family takes in atoms with the same element and number of bonds, wherever they are. Otherwise only
    equivalent atoms are alike.
    """

    kind: str
    shared: bool
    placements: Indices
    coordinates: list[Coordinate]

    @property
    def distinct(self) -> Indices:
        """One placement on each set of atoms."""
        return self.placements[np.unique(np.sort(self.placements), axis=0, return_index=True)[1]]

    @property
    def is_chiral(self) -> bool:
        return any(kind in SIGNED for kind, _ in self.coordinates)

    @property
    def cost(self) -> int:
        """The work of comparing two frames."""
        terms = len(self.distinct) * len(self.placements) * (1 + self.is_chiral)
        return work(terms, len(self.coordinates))


def fragment_graph(symmetry: Symmetry, positions: Array) -> Graph:
    """The bonds that the frames often have, made as symmetric as the molecule. A moving proton has two."""
    numbers, sample = symmetry.numbers, positions[:: -(-len(positions) // 1000)]
    graph, swaps = (stretch(numbers, sample) < BONDED).mean(axis=0) >= _OFTEN, symmetry.permutations
    if symmetry.bonds is not None:
        graph, swaps = graph | symmetry.bonds, np.vstack([swaps, automorphisms(numbers, symmetry.bonds)[0]])
    pairs = pair_orbits(swaps)
    return np.isin(pairs, pairs[graph.ravel()]).reshape(graph.shape)


def count_steps(graph: Graph) -> Indices:
    """(N, N) the fewest bonds between two atoms."""
    from scipy.sparse.csgraph import shortest_path

    return np.minimum(shortest_path(graph, unweighted=True), APART).astype(np.intp)


def find_families(numbers: Indices, graph: Graph, positions: Array, symmetric: bool = True) -> list[Family]:
    """The fragments of a molecule. Without `symmetric`, no two atoms are alike.

    Where there are too many placements, as for the whole of a molecule with several methyl groups, the costliest
    families are left out, and the skeleton and single pairs of atoms stand in for them.
    """
    atoms, steps = np.arange(len(numbers)), count_steps(graph)
    labels = {False: colours(graph, numbers), True: 100 * numbers + graph.sum(axis=1)} if symmetric else None
    seen: set[tuple[bool, frozenset[int]]] = set()
    made: set[tuple[tuple[int, ...], bytes]] = set()

    def families(kind: str, shared: bool, sets: list[Indices]) -> Iterator[Family]:
        for members in sets:
            if (shared, frozenset(members.tolist())) in seen or len(members) < 2:
                continue
            ordered = members[np.argsort(-graph[members].sum(axis=1), kind="stable")]
            if (found := _placements(ordered, labels[shared] if labels else atoms, steps)) is not None:
                seen.update((shared, frozenset(placement)) for placement in found.tolist())
                # An own function adds nothing to a shared one that has no other placements.
                if (key := (found.shape, found.tobytes())) not in made:
                    made.add(key)
                    yield Family(kind, shared, found, _coordinates(graph[np.ix_(ordered, ordered)]))

    chosen = _within_budget([f for plan in _plans(numbers, graph, positions) for f in families(*plan)], _BUDGET)
    if not any(family.placements.shape[1] == len(numbers) for family in chosen):
        covered = np.eye(len(numbers), dtype=bool)
        for placements in (family.distinct for family in chosen):
            covered[placements[:, :, None], placements[:, None, :]] = True
        spare = [*families("skeleton", False, [np.flatnonzero(graph.sum(axis=1) > 1)])]
        spare += families("pair", False, list(np.argwhere(np.triu(~covered))))
        chosen += _within_budget(spare, _BUDGET)
    return chosen


def _plans(numbers: Indices, graph: Graph, positions: Array) -> list[tuple[str, bool, list[Indices]]]:
    """Each kind of fragment, whether it is shared, and its sets of atoms."""
    inner = graph.sum(axis=1) > 1
    centres = np.flatnonzero(inner | ~(graph & inner).any(axis=1))
    reach = graph | np.eye(len(numbers), dtype=bool)
    bonds = list(np.argwhere(np.triu(graph)))
    angles = [np.array([a, *ends]) for a in centres for ends in combinations(np.flatnonzero(graph[a]), 2)]
    sample = positions[:: -(-len(positions) // 200)]
    near = [
        np.array([a, b])
        for a, b in combinations(centres, 2)
        if not graph[a, b] and np.linalg.norm(sample[:, a] - sample[:, b], axis=1).min() < _NEAR
    ]

    def around(cores: list[Indices]) -> list[Indices]:
        return [np.flatnonzero(reach[core].any(axis=0)) for core in cores if np.isin(core, centres).all()]

    stars, links = around(list(centres[:, None])), around(bonds)
    return [
        ("bond", True, bonds),
        ("angle", True, angles),
        ("centre", True, stars),
        ("two centres", True, links),
        ("molecule", False, [np.arange(len(numbers))]),
        ("centre", False, stars),
        ("two centres", False, links),
        ("three centres", False, around(angles)),
        ("contact", False, around(near)),
    ]


def _within_budget(families: list[Family], budget: int) -> list[Family]:
    costs = np.array([family.cost * (family.kind not in ("bond", "angle")) for family in families], dtype=np.int64)
    order = costs.argsort(kind="stable")
    return [families[i] for i in np.sort(order[np.cumsum(costs[order]) <= budget])]


def _placements(atoms: Indices, labels: np.ndarray, steps: Indices) -> Indices | None:
    """None if there are too many."""
    found = np.zeros((1, 0), dtype=np.intp)
    for i, atom in enumerate(atoms):
        fits = (labels == labels[atom]) & (steps[found] == steps[atoms[:i], atom][:, None]).all(axis=1)
        parents, added = np.nonzero(fits)
        if len(added) > _MOST_PLACEMENTS:
            return None
        found = np.column_stack([found[parents], added])
    return found


def _coordinates(graph: Graph) -> list[Coordinate]:
    """Every distance, and the angles, twists and pyramids that the bonds make."""
    neighbours = [np.flatnonzero(row).tolist() for row in graph]
    found: list[Coordinate] = [("inverse", pair) for pair in combinations(range(len(graph)), 2)]
    for b, near in enumerate(neighbours):
        found += [("cos", (a, b, c)) for a, c in combinations(near, 2)]
        found += [("volume", (b, *three)) for three in combinations(near, 3)]
        for (a, c), kind in product(permutations(near, 2), ("twist_cos", "twist_sin")):
            found += [(kind, (a, b, c, d)) for d in neighbours[c] if b < c and d not in (a, b)]
    return found
