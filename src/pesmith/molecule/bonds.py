"""Bond graphs: reading them from geometries, and matching one to another.

A graph is a symmetric (N, N) array of booleans. Atoms carry integer labels, at first their atomic numbers.
"""

import numpy as np
from ase.data import covalent_radii
from numpy.typing import NDArray

from pesmith.arrays import Array, Indices

Graph = NDArray[np.bool_]

BONDED = 1.3  # the longest bond, in sums of covalent radii


def stretch(numbers: Indices, positions: Array) -> Array:
    """(n, N, N) distances in sums of covalent radii, about 1 for a bond. The diagonal is infinite."""
    squares = sum((x[:, :, None] - x[:, None, :]) ** 2 for x in positions.transpose(2, 0, 1))
    radii = covalent_radii[numbers]
    return np.sqrt(squares) / (radii[:, None] + radii) + np.diag(np.full(len(numbers), np.inf))


def count_heavy_bonds(numbers: Indices, graphs: Graph) -> Indices:
    """The number of bonds without a hydrogen atom in each of (..., N, N) graphs."""
    return (graphs & np.outer(numbers > 1, numbers > 1)).sum((-2, -1)) // 2


def bond_graphs(numbers: Indices, ratios: Array, heavy_bonds: int) -> Graph:
    """(n, N, N) graphs, from the `stretch` of each frame.

    Each hydrogen is bonded to its nearest atom, and the other atoms by their `heavy_bonds` closest pairs.
    With no cut-off to cross, a hot frame keeps the graph of a cold one.
    """
    nearest = (ratios.argmin(2)[:, :, None] == np.arange(len(numbers))) & (numbers == 1)[:, None]
    graphs = nearest | nearest.transpose(0, 2, 1)
    if heavy_bonds:
        heavy = np.where(np.outer(numbers > 1, numbers > 1), ratios, np.inf)
        last = 2 * heavy_bonds - 1  # every pair appears twice
        longest = np.partition(heavy.reshape(len(heavy), len(numbers) ** 2), last)[:, last]
        graphs |= heavy <= longest[:, None, None]
    return graphs


def spanning_tree(numbers: Indices, positions: Array) -> Graph:
    """The N - 1 typically shortest bonds that join every atom, across the gaps between fragments too."""
    from scipy.sparse.csgraph import minimum_spanning_tree

    tree = minimum_spanning_tree(np.triu(np.median(stretch(numbers, positions), axis=0), 1)).toarray()
    return tree + tree.T > 0


def colours(graphs: Graph, labels: Indices) -> NDArray[np.uint64]:
    """(..., N) hashes of each atom's label and surroundings (Weisfeiler-Lehman refinement).

    Atoms that an isomorphism maps to each other have one colour, so sorted colours fingerprint a graph.
    """
    colour = np.broadcast_to(labels, graphs.shape[:-1]).astype(np.uint64)
    links = graphs.astype(np.uint64)
    for _ in range(len(labels)):
        colour = (colour + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
        colour ^= colour >> np.uint64(29)
        colour = np.uint64(1_000_003) * colour + (links @ colour[..., None])[..., 0]
    return colour


def match(reference: Graph, reference_labels: Indices, graph: Graph, labels: Indices) -> Indices | None:
    """An order with `graph[order][:, order] == reference` that keeps the labels, or None if there is none."""
    coloured = [(reference, colours(reference, reference_labels)), (graph, colours(graph, labels))]
    if not np.array_equal(np.sort(coloured[0][1]), np.sort(coloured[1][1])):
        return None
    import networkx as nx

    networks = [nx.from_numpy_array(bonds, edge_attr=None) for bonds, _ in coloured]
    for network, (_, colour) in zip(networks, coloured, strict=True):
        nx.set_node_attributes(network, dict(enumerate(colour.tolist())), "colour")
    mapping = nx.vf2pp_isomorphism(*networks, node_label="colour")
    return None if mapping is None else np.array([mapping[atom] for atom in range(len(graph))])


def orbits(permutations: Indices) -> Indices:
    """For each of m items, the lowest one that repeated use of the (k, m) permutations can take it to."""
    lowest = np.arange(permutations.shape[1])
    while ((lower := lowest[permutations].min(0)) < lowest).any():
        lowest = np.minimum(lowest, lower)
    return lowest


def pair_orbits(permutations: Indices) -> Indices:
    """(N²,) the `orbits` of the ordered pairs of atoms, under (k, N) permutations of the atoms."""
    count, size = permutations.shape
    return orbits((permutations[:, :, None] * size + permutations[:, None, :]).reshape(count, -1))


def automorphisms(numbers: Indices, graph: Graph) -> tuple[Indices, int]:
    """At most N generators (k, N) of a graph's automorphism group, the identity first, and its order.

    The group is never listed. Its order is the product, over atoms, of the number of places an atom can go
    while those before it stay put (a stabiliser chain).
    """
    atoms = np.arange(len(numbers))
    generators, order = atoms[None], 1
    for atom in atoms[::-1]:
        pinned = np.where(atoms < atom, -2 - atoms, numbers)
        colour = colours(graph, pinned)
        orbit = orbits(generators)
        for target in np.flatnonzero(colour == colour[atom]):
            if orbit[target] == orbit[atom]:
                continue
            source_labels, target_labels = (np.where(atoms == a, -1, pinned) for a in (atom, target))
            if (found := match(graph, source_labels, graph, target_labels)) is not None:
                generators = np.vstack([generators, found])
                orbit = orbits(generators)
        order *= int((orbit == orbit[atom]).sum())
    return generators, order
