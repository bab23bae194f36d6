import numpy as np
import pytest
from ase.build import molecule
from hypothesis import given
from hypothesis import strategies as st
from potentials import water_set
from scipy.spatial.distance import pdist
from scipy.stats import ortho_group

from pesmith import Dataset
from pesmith.molecule.duplicates import match, pair_distances


@pytest.mark.parametrize("name", ["H2", "CO2", "C2H2", "H2O", "CH4", "C6H6", "CH3CH2OH"])
@given(seed=st.integers(0, 1000))
def test_copies_are_found_however_moved_ordered_and_rounded(name, seed):
    rng = np.random.default_rng(seed)
    atoms = molecule(name)
    spreads = np.array([0, 0.01, 0.1, 0.1])[:, None, None]
    positions = atoms.positions + spreads * rng.standard_normal((4, len(atoms), 3))
    order = rng.permutation(len(atoms))
    copies = (positions[2::-1, order] @ ortho_group.rvs(3, random_state=rng) + rng.random(3)).round(5)
    found = match(Dataset(atoms.numbers, positions), Dataset(atoms.numbers[order], copies))
    assert found.index.tolist() == [2, 1, 0, -1]
    back = copies[found.index[:3, None], found.order[:3]] @ found.rotation[:3] - positions[:3]
    assert np.ptp(back, axis=1).max() < 1e-4


def test_equal_sorted_distances_are_not_enough():
    rulers = np.multiply.outer([[0, 1, 4, 10, 12, 17], [0, 1, 8, 11, 13, 17]], [1.0, 0, 0])
    assert sorted(pdist(rulers[0])) == sorted(pdist(rulers[1]))
    data = Dataset([1] * 6, rulers)
    assert match(data, data).index.tolist() == [0, 1]


def test_a_small_step_out_of_a_plane_is_another_geometry():
    atoms = molecule("H2CO")
    positions = np.array([atoms.positions] * 2)
    positions[1, 1, 0] += 0.002
    data = Dataset(atoms.numbers, positions)
    assert match(data, data).index.tolist() == [0, 1]


def test_exchanging_unlike_atoms_makes_another_geometry():
    water = water_set(3)
    assert (match(water, Dataset([1, 8, 1], water.positions)).index == -1).all()
    assert (match(water, Dataset([16, 1, 1], water.positions)).index == -1).all()


def test_many_copies_share_one_label():
    data = water_set(2)[np.arange(5000) % 2]
    assert len(set(match(data, data).index)) == 2


def test_distances_agree_with_scipy():
    positions = np.random.default_rng(0).random((1, 5, 3))
    np.testing.assert_allclose(pair_distances(positions)[0], pdist(positions[0]))
