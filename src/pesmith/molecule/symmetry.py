"""The exchanges of like atoms that a surface is averaged over, and the renumbering that covers the rest.

Every exchange of like atoms leaves the energy alone, but only those that keep the bonds map the sampled
region onto itself. Those form the group. A frame numbered in any other way is renumbered first.
"""

import math
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, pairwise

import numpy as np

from pesmith.arrays import Array, Indices
from pesmith.errors import InputError, choose
from pesmith.molecule.bonds import (
    BONDED,
    Graph,
    automorphisms,
    bond_graphs,
    colours,
    count_heavy_bonds,
    match,
    pair_orbits,
    stretch,
)
from pesmith.records import stored

MODES = ("auto", "all", "none")
SMALL_GROUP = 12  # up to here, "auto" takes every permutation of like atoms
LARGEST_AUTO = 144
LARGEST_ALL = 720

_SAMPLE = 1000  # frames examined, spread evenly through the data
_FAIR_SHARES = (0.2, 0.05, 0.01)  # of frames, for a passing bond to count; each is tried
_IN_TRANSIT = 1.5  # the stretch of a hydrogen on its way to another atom; a hydrogen bond is 1.7 or more


@stored("symmetry")
@dataclass(frozen=True, eq=False)
class Symmetry:
    """A group of exchanges of like atoms.

    Attributes
    ----------
    numbers : (N,) atomic numbers.
    permutations : (G, N), the identity first. `positions[:, p]` is the image under the member p.
    bonds : (N, N) graph that defines the reference numbering, or None if no frame is ever renumbered.
    note : a warning for the user, or "".
    order : the size of the whole group, if the surface obeys it and `permutations` may list only a part; else 0.
    """

    numbers: Indices
    permutations: Indices
    bonds: Graph | None = None
    note: str = ""
    order: int = 0

    def renumber(self, positions: Array) -> Indices | None:
        """(n, N) orders that put `positions[i, order[i]]` in the reference numbering; None if all are in it.

        A frame keeps its order if its bonds are the reference's up to a member of the group, or if no
        exchange of like atoms makes them so (another isomer).
        """
        if self.bonds is None:
            return None
        graphs = bond_graphs(self.numbers, stretch(self.numbers, positions), self._heavy_bonds)
        found: dict[bytes, Indices | None] = dict.fromkeys(self._images)
        orders = None
        for i, graph in enumerate(graphs):
            if (key := graph.tobytes()) not in found:
                found[key] = match(self.bonds, self.numbers, graph, self.numbers)
            if found[key] is not None:
                if orders is None:
                    orders = np.tile(self.permutations[0], (len(graphs), 1))
                orders[i] = found[key]
        return orders

    @cached_property
    def _heavy_bonds(self) -> int:
        assert self.bonds is not None
        return int(count_heavy_bonds(self.numbers, self.bonds))

    @cached_property
    def _images(self) -> set[bytes]:
        assert self.bonds is not None
        return {self.bonds[np.ix_(p, p)].tobytes() for p in self.permutations}


def find_symmetry(numbers: Indices, positions: Array, mode: str = "auto", by_fragment: bool = False) -> Symmetry:
    """The symmetry of (n, N, 3) frames in Å, which may number their like atoms in different ways.

    "none" is the identity alone. "all" is every permutation of like atoms, and is refused above 720.
    "auto" is the same up to 12, and otherwise the automorphisms of the commonest bond graph, widened by bonds
    that come and go, as in a proton transfer. Above 144 of those it keeps a subgroup, and says so in `note`.

    A surface made `by_fragment` obeys every automorphism without the list, and no other permutation.
    """
    mode = choose("symmetry", mode, MODES)
    numbers = np.asarray(numbers, dtype=np.intp)
    identity = np.arange(len(numbers))
    if mode == "none":
        return Symmetry(numbers, identity[None])
    like = [np.flatnonzero(numbers == z).tolist() for z in np.unique(numbers)]
    total = math.prod(math.factorial(len(atoms)) for atoms in like)
    if mode == "all" and total > LARGEST_ALL:
        raise InputError(
            f"This molecule has {total:,} permutations of like atoms, and --symmetry all takes at most "
            f"{LARGEST_ALL}. Use --symmetry auto, which keeps those that preserve the bonds."
        )
    if mode == "all" or total <= (1 if by_fragment else SMALL_GROUP):
        swaps = [_cycle(len(numbers), pair) for atoms in like for pair in pairwise(atoms)]
        return Symmetry(numbers, _generate(np.array([identity, *swaps]), total))

    sample = positions[:: math.ceil(len(positions) / _SAMPLE)]
    bonds, frames = _align(numbers, sample)
    generators, order = _widest_group(numbers, bonds, frames)
    if order == total <= LARGEST_AUTO:
        return Symmetry(numbers, _generate(generators, order))
    notes = []
    if order > LARGEST_AUTO:
        generators = _feasible_swaps(numbers, bonds, frames, generators)
    group = _generate(generators, LARGEST_AUTO)
    if order > LARGEST_AUTO and not by_fragment:
        notes.append(
            f"{order:,} exchanges of like atoms preserve the bonds. The surface is exactly invariant to "
            f"{len(group)} of them, methyl rotations first, so number the atoms of every geometry alike."
        )
    if (others := 1 - len(frames) / len(sample)) > 0.05:
        notes.append(
            f"{others:.0%} of the frames are bonded differently from the rest. Such geometries are never "
            "renumbered, so number their atoms as in the training data."
        )
    return Symmetry(numbers, group, bonds, " ".join(notes), order * by_fragment)


def _cycle(size: int, atoms: tuple[int, ...]) -> Indices:
    permutation = np.arange(size)
    permutation[list(atoms)] = np.roll(atoms, 1)
    return permutation


def _generate(generators: Indices, most: int) -> Indices:
    """The group that (k, N) permutations generate, sorted; or, if it has more, over `most` of its members."""
    members = {tuple(range(generators.shape[1]))}
    fresh = set(members)
    while fresh and len(members) <= most:
        products = np.array(list(fresh))[:, generators].reshape(-1, generators.shape[1])
        fresh = set(map(tuple, products.tolist())) - members
        members |= fresh
    return np.array(sorted(members), dtype=np.intp)


def _align(numbers: Indices, positions: Array) -> tuple[Graph, Array]:
    """The commonest graph of the commonest isomer, and that isomer's frames in its numbering."""
    ratios = stretch(numbers, positions)
    heavy_bonds = int(np.bincount(count_heavy_bonds(numbers, ratios < BONDED)).argmax())
    graphs = bond_graphs(numbers, ratios, heavy_bonds)
    keys = [graph.tobytes() for graph in graphs]
    isomers = [fingerprint.tobytes() for fingerprint in np.sort(colours(graphs, numbers))]
    key_counts, isomer_counts = Counter(keys), Counter(isomers)
    reference = graphs[max(range(len(keys)), key=lambda i: (isomer_counts[isomers[i]], key_counts[keys[i]]))]
    distinct = dict(zip(keys, graphs, strict=True))
    orders = {key: match(reference, numbers, graph, numbers) for key, graph in distinct.items()}
    same = [i for i, key in enumerate(keys) if orders[key] is not None]
    if (graphs[same] & ~reference).sum((1, 2)).max() <= 2:
        return reference, positions[same]  # at most one bond has moved: a reaction, not mixed numberings
    return reference, np.array([positions[i, orders[keys[i]]] for i in same])


def _widest_group(numbers: Indices, bonds: Graph, frames: Array) -> tuple[Indices, int]:
    """The `automorphisms` of `bonds`, or of their union with passing bonds if that has more."""
    groups = {bonds.tobytes(): automorphisms(numbers, bonds)}
    generators, _ = groups[bonds.tobytes()]
    # Equivalent pairs pool their counts, so each union keeps the symmetry that the bonds have.
    pairs = pair_orbits(generators)
    reach = np.where(np.outer(numbers > 1, numbers > 1), BONDED, _IN_TRANSIT)
    seen = (stretch(numbers, frames) < reach).mean(0).ravel()
    share = (np.bincount(pairs, seen)[pairs] / np.bincount(pairs)[pairs]).reshape(bonds.shape)
    for fair in _FAIR_SHARES:
        union = bonds | (np.maximum(share, share.T) >= fair)
        if union.tobytes() not in groups:
            groups[union.tobytes()] = automorphisms(numbers, union)
    return max(groups.values(), key=lambda group: group[1])


def _feasible_swaps(numbers: Indices, bonds: Graph, frames: Array, generators: Indices) -> Indices:
    """Generators of a subgroup of at most `LARGEST_AUTO` exchanges that the molecule can really make.

    Such an exchange keeps the handedness of every four-bonded atom, or inverts them all. Methyl rotations are
    taken first, then the rest; each in order of how little they change the data's mean inverse distances.
    """
    size = len(numbers)
    families: dict[tuple[int, bytes], list[int]] = {}
    for atom in range(size):
        families.setdefault((numbers[atom], bonds[atom].tobytes()), []).append(atom)
    twins = [tuple(atoms) for atoms in families.values() if len(atoms) > 1]
    rotations = [_cycle(size, atoms[i : i + 3]) for atoms in twins for i in range(len(atoms) - 2)]
    flips = [_cycle(size, atoms[:2]) for atoms in twins]
    products = [p[q] for p, q in combinations(generators, 2)]  # the identity is one, so each appears alone
    others = _keep_handedness(np.array([generators[0], *flips, *products]), bonds, frames[0], twins)

    closeness = (1 / stretch(numbers, frames)).mean(0)
    chosen, members = generators[:1], {generators[0].tobytes()}
    for candidates in (rotations, list(others)):
        for p in sorted(candidates, key=lambda p: np.linalg.norm(closeness[np.ix_(p, p)] - closeness)):
            if p.tobytes() in members or 2 * len(members) > LARGEST_AUTO:
                continue
            group = _generate(np.vstack([chosen, p]), LARGEST_AUTO)
            if len(group) <= LARGEST_AUTO:
                chosen, members = np.vstack([chosen, p]), {member.tobytes() for member in group}
    return chosen


def _keep_handedness(swaps: Indices, bonds: Graph, frame: Array, twins: list[tuple[int, ...]]) -> Indices:
    """Those of (k, N) `swaps` that, after exchanging twins, keep or invert all the four-bonded atoms."""
    wanted = np.repeat([1, -1], len(swaps))
    swaps = np.vstack([swaps, swaps])
    for centre in np.flatnonzero(bonds.sum(1) == 4):
        first, *rest = np.flatnonzero(bonds[centre])
        volumes = np.linalg.det(frame[swaps[:, rest]] - frame[swaps[:, [first]]])
        wrong = wanted * volumes * np.linalg.det(frame[rest] - frame[first]) < 0
        ends = [atoms[:2] for atoms in twins if bonds[centre, atoms[0]] and bonds[atoms[0]].sum() == 1]
        if ends:
            swaps[wrong] = swaps[wrong][:, _cycle(len(frame), ends[0])]
        else:
            swaps, wanted = swaps[~wrong], wanted[~wrong]
    return np.unique(swaps, axis=0)
