import networkx as nx
import numpy as np
from geometries import rattled
from hypothesis import given
from hypothesis import strategies as st

from pesmith.molecule.bonds import automorphisms, bond_graphs, match, spanning_tree, stretch


@given(st.integers(2, 7), st.floats(0, 1), st.integers(0, 1000))
def test_group_order_is_the_number_of_automorphisms_listed_one_by_one(size, density, seed):
    network = nx.gnp_random_graph(size, density, seed)
    graph = nx.to_numpy_array(network) > 0
    generators, order = automorphisms(np.full(size, 6), graph)
    assert order == sum(1 for _ in nx.isomorphism.GraphMatcher(network, network).isomorphisms_iter())
    assert all((graph[np.ix_(p, p)] == graph).all() for p in generators)


def test_graphs_that_colours_cannot_tell_apart_do_not_match():
    ring, triangles = nx.cycle_graph(6), nx.disjoint_union(nx.cycle_graph(3), nx.cycle_graph(3))
    carbons = np.full(6, 6)
    assert match(nx.to_numpy_array(ring) > 0, carbons, nx.to_numpy_array(triangles) > 0, carbons) is None


def test_stretched_bonds_keep_the_graph():
    numbers, positions = rattled("CH3CH2OH", 1)
    cold, hot = bond_graphs(numbers, stretch(numbers, np.vstack([positions, 1.5 * positions])), 2)
    assert cold.sum() == 2 * 8
    assert (cold == hot).all()


def test_spanning_tree_joins_fragments():
    numbers, water = rattled("H2O")
    tree = spanning_tree(np.tile(numbers, 2), np.hstack([water, water + 4]))
    assert nx.is_tree(nx.from_numpy_array(tree))
    assert tree[0, 1] and tree[0, 2] and tree[3, 4] and tree[3, 5]
