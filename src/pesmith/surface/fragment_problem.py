"""The regression problem of a molecule taken as a sum of fragments."""

from collections.abc import Hashable
from itertools import combinations

import numpy as np
from ase.data import chemical_symbols

from pesmith.arrays import Array, Indices
from pesmith.errors import InputError
from pesmith.kernels.fragments import Fragment, Fragments, Layout
from pesmith.molecule.bonds import Graph, automorphisms, colours, orbits
from pesmith.molecule.dataset import Dataset
from pesmith.molecule.descriptors import Distances, Feature
from pesmith.molecule.fragments import Family, count_steps, find_families, fragment_graph
from pesmith.molecule.frames import internal_directions
from pesmith.molecule.shapes import Shapes, feature
from pesmith.molecule.symmetry import Symmetry, find_symmetry
from pesmith.regression import gpr
from pesmith.regression.model import Problem
from pesmith.surface.options import FitOptions
from pesmith.surface.problem import force_errors, observe, slots

_ATOMS = 5  # the fewest for which fragments are the default
_FRAMES = 10_000  # the most that they iterate on, unless asked to
_FEATURES = 25  # for each atom, roughly, beside the distances

# The logarithm of each kind's typical variance. The other kinds are small corrections.
_VARIANCES = {"bond": 0.0, "angle": -1.0, "centre": -2.5, "two centres": -3.0, "three centres": -5.0}
_CORRECTION = -7.0
_EXPONENT = 4.0
# Typical length scales of a fragment with one feature, in 1/Å for distances. They grow with the number of features.
_LENGTHS = {"inverse": 0.27, "cos": 1.0, "twist_cos": 1.3, "twist_sin": 0.9, "volume": 1.6}
_GROWTH = 0.35

Tie = tuple[Hashable, float]


def plan_fragments(data: Dataset, options: FitOptions) -> Symmetry | None:
    """The symmetry for a fit by fragments; None if this fit is not to be one."""
    asked = options.descriptor.lower() in ("fragments", "fragment")
    plain = (
        options.method in (None, "gpr")
        and str(options.kernel).strip().lower() == "rq"
        and isinstance(options.kernel, str)
        and options.symmetry != "all"
    )
    plain = plain and options.optimiser in ("lbfgs", None) and not options.cv_weight
    if asked and not (plain and len(data.numbers) > 2):
        raise InputError(
            "The descriptor fragments needs three atoms or more, the method gpr with its default kernel and "
            "optimiser, no --cv-weight, and --symmetry auto or none. Choose another descriptor, or drop those options."
        )
    if not asked:
        if not (plain and options.descriptor.lower() == "auto" and options.optimiser and len(data.numbers) >= _ATOMS):
            return None
        features = _FEATURES * len(data.numbers) + len(data.numbers) ** 2
        crowded = gpr.memory_needed(len(data) * slots(data)) > options.budget
        if crowded and (len(data) > _FRAMES or not gpr.iterative_plan(len(data), slots(data), features, options)):
            return None
    symmetry = find_symmetry(data.numbers, data.positions, options.symmetry, by_fragment=True)
    # Where isomers are mixed and the atoms are few, every permutation of like atoms serves better than the bonds.
    if symmetry.note and not asked and find_symmetry(data.numbers, data.positions).bonds is None:
        return None
    return symmetry


class FragmentProblem:
    """The `descriptor` and `problem` of `data`, with its frames in the order given.

    `classes` says which pairs of atoms are equivalent.
    """

    def __init__(self, data: Dataset, symmetry: Symmetry, symmetric: bool = True) -> None:
        graph = fragment_graph(symmetry, data.positions)
        families = find_families(data.numbers, graph, data.positions, symmetric)
        swaps = automorphisms(data.numbers, graph)[0] if symmetric else symmetry.permutations
        self.classes = np.unique(orbits(Distances("log", data.numbers, swaps).columns), return_inverse=True)[1]
        index: dict[Feature, int] = {}
        fragments = tuple(_fragment(family, data.numbers, index) for family in families)
        self.descriptor = Shapes("fragments", data.numbers, symmetry.permutations, tuple(index))
        kernel = _kernel(Layout(fragments, len(index)), families, self.descriptor, graph)
        self._anchors = _anchors(data.positions)
        directions = None if data.forces is None else _sparse_directions(data.positions, self._anchors)
        observations = observe(data, self.descriptor, directions)
        self.problem = Problem(observations, kernel, list(self.descriptor.labels), prior_width=1.0)

    def force_errors(self, data: Dataset, slope_errors: Array) -> Array | None:
        if data.forces is None:
            return None
        overlap = _sparse_directions(data.positions, self._anchors).transpose(0, 2, 1)
        overlap = overlap @ internal_directions(data.positions)
        return force_errors(data, np.einsum("nmk,nk->nm", np.linalg.pinv(overlap, 1e-6), slope_errors))


def _anchors(positions: Array) -> Indices:
    """The three atoms whose triangle is the least apt to close up."""
    triples = np.array(list(combinations(range(positions.shape[1]), 3)))
    corners = positions[:: -(-len(positions) // 50), triples]
    areas = np.linalg.norm(np.cross(corners[:, :, 1] - corners[:, :, 0], corners[:, :, 2] - corners[:, :, 0]), axis=2)
    return triples[(areas.min(axis=0) + areas.mean(axis=0)).argmax()]


def _sparse_directions(positions: Array, anchors: Indices) -> Array:
    """(n, 3N, 3N - 6) directions that each move one atom, and so leave most features alone.

    The first anchor stays put, the second moves only towards it, and the third only in the plane of the three.
    """
    n, atoms, _ = positions.shape
    sides = positions[:, anchors[1:]] - positions[:, anchors[:1]]
    axes = np.linalg.qr(sides.transpose(0, 2, 1), mode="complete").Q
    free = np.ones((atoms, 3), dtype=bool)
    free[anchors] = np.tri(3, k=-1, dtype=bool)
    return np.einsum("ab,nxy->naxby", np.eye(atoms), axes).reshape(n, 3 * atoms, -1)[:, :, free.ravel()]


def _fragment(family: Family, numbers: Indices, index: dict[Feature, int]) -> Fragment:
    """New features join `index`. A reflection is one more order to which the function is indifferent."""

    def features(placements: Indices, mirrored: bool) -> list[list[int]]:
        named = (
            [feature(kind, tuple(placement[a] for a in atoms), mirrored) for kind, atoms in family.coordinates]
            for placement in placements.tolist()
        )
        return [[index.setdefault(name, len(index)) for name in names] for names in named]

    placements, mirrors = family.placements, (False, True)[: 1 + family.is_chiral]
    columns = np.array([features(placements, mirrored) for mirrored in mirrors])
    in_place = (np.sort(placements) == np.sort(placements[0])).all(axis=1)
    owners = np.unique(columns[:, in_place].min(axis=(0, 1)), return_inverse=True)[1]
    atoms = " ".join(f"{chemical_symbols[numbers[a]]}{a + 1}" for a in np.sort(placements[0]))
    name = f"{family.kind} {atoms}" + " and all of its type" * family.shared
    return Fragment(name, np.array(features(family.distinct, False)), columns.reshape(-1, len(owners)), owners)


def _kernel(layout: Layout, families: list[Family], descriptor: Shapes, graph: Graph) -> Fragments:
    """Thousands of hyperparameters can be learned from a few frames because like ones move together.

    Each logarithm is its typical value plus a sum of shifts, one for each class that it belongs to.
    """
    steps, colour = count_steps(graph), colours(graph, descriptor.numbers)
    weights: list[tuple[float, list[Tie]]] = []
    exponents, scales = weights.copy(), weights.copy()
    for i, (family, fragment) in enumerate(zip(families, layout.fragments, strict=True)):
        sort = family.kind, family.shared
        variance = _VARIANCES.get(family.kind, _CORRECTION)
        weights.append((variance, [("weights", 2.0), (("weights", sort), 2.0), (("weight", i), 1.5)]))
        exponents.append((np.log(_EXPONENT), [("alphas", 0.7), (("alphas", sort), 0.7), (("alpha", i), 0.3)]))
        for f in fragment.rows[0, np.unique(fragment.owners, return_index=True)[1]]:
            kind, atoms, _ = descriptor.table[f]
            span = kind, min(5, int(steps[atoms])) if kind == "inverse" else 0
            hydrogens = int((descriptor.numbers[list(atoms)] == 1).sum())
            place = kind, *sorted(colour[list(atoms)].tolist())
            ties: list[Tie] = [(i, 0.4), ((sort, span), 0.5), ((span, hydrogens), 0.7), (place, 0.3), ((i, f), 0.25)]
            scales.append((np.log(_LENGTHS[kind] * len(fragment.owners) ** _GROWTH), ties))
    typical, tied = zip(*weights, *exponents, *scales, strict=True)
    shifts: dict[Tie, int] = {}
    links = [(row, shifts.setdefault(tie, len(shifts))) for row, ties in enumerate(tied) for tie in ties]
    widths = np.array([width for _, width in shifts])
    return Fragments(layout, np.array(typical), np.array(links).T, widths, np.zeros(len(widths)))
