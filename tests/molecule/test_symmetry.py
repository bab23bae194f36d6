import subprocess
import sys
import zipfile

import numpy as np
import pytest
from geometries import rattled, shuffled
from hypothesis import given
from hypothesis import strategies as st

from pesmith.errors import InputError
from pesmith.molecule.symmetry import find_symmetry
from pesmith.records import flatten, rebuild

ORDERS = {
    "HCN": 1,
    "H2O": 2,
    "NH3": 6,
    "C2H2": 4,
    "CH3CN": 12,
    "CH4": 24,
    "CH3OH": 6,
    "C2H4": 8,
    "CH3CH2OH": 12,
    "C6H6": 12,
    "C5H5N": 2,
    "C2H6": 72,
    "C3H8": 144,
    "C60": 120,
}


def members(symmetry):
    return set(map(tuple, symmetry.permutations.tolist()))


def assert_group(symmetry):
    group = symmetry.permutations
    assert (group[0] == np.arange(group.shape[1])).all()
    assert (symmetry.numbers[group] == symmetry.numbers).all()
    assert len(members(symmetry)) == len(group)
    assert set(map(tuple, group[:, group].reshape(-1, group.shape[1]).tolist())) == members(symmetry)


def renumbered(symmetry, positions):
    order = symmetry.renumber(positions)
    return positions if order is None else np.take_along_axis(positions, order[:, :, None], axis=1)


@pytest.mark.parametrize(("name", "order"), ORDERS.items())
def test_known_groups_are_found_in_any_numbering(name, order):
    numbers, positions = rattled(name, 5)
    for frames in (positions, shuffled(numbers, positions)):
        symmetry = find_symmetry(numbers, frames)
        assert (len(symmetry.permutations), symmetry.note) == (order, "")
        assert_group(symmetry)


@pytest.mark.parametrize(("name", "order"), [("ethanol", 12), ("toluene", 12), ("benzene", 12), ("aspirin", 6)])
def test_groups_of_hot_trajectories(public_data, name, order):
    data = np.load(public_data / "rmd17" / f"rmd17_{name}_train_01.npz")
    numbers, positions = data["nuclear_charges"], data["coords"]
    symmetry = find_symmetry(numbers, positions)
    assert len(symmetry.permutations) == order
    assert symmetry.renumber(positions) is None
    assert len(find_symmetry(numbers, shuffled(numbers, positions[:100])).permutations) == order


def test_proton_transfer_gives_the_mirror_swap(public_data):
    with zipfile.ZipFile(public_data / "qm22" / "Malonaldehyde.zip") as archive:
        lines = archive.read("Malonaldehyde.xyz").decode().splitlines()
    rows = [line.split()[1:4] for i, line in enumerate(lines) if i % 11 > 1]
    numbers, positions = np.array([1, 1, 1, 1, 6, 6, 6, 8, 8]), np.array(rows, float).reshape(-1, 9, 3)
    symmetry = find_symmetry(numbers, positions)
    assert symmetry.permutations[1:].tolist() == [[1, 0, 2, 3, 6, 5, 4, 8, 7]]
    assert symmetry.renumber(positions) is None
    assert len(find_symmetry(numbers, shuffled(numbers, positions[::40])).permutations) == 2


def test_a_proton_seen_on_either_oxygen_is_told_from_mixed_numberings():
    numbers, positions = rattled("CH3COOH", 200)
    assert len(find_symmetry(numbers, shuffled(numbers, positions)).permutations) == 6
    positions[::2, numbers == 8] = positions[::2, numbers == 8][:, ::-1]
    assert len(find_symmetry(numbers, positions).permutations) == 12


def test_a_large_group_keeps_methyl_rotations_and_says_so():
    numbers, positions = rattled("isobutane")
    symmetry = find_symmetry(numbers, positions)
    assert_group(symmetry)
    assert len(symmetry.permutations) <= 144
    assert "1,296" in symmetry.note
    near = np.linalg.norm(positions[0, :, None] - positions[0], axis=2) < 1.3
    methyls = [h for row in near if len(h := np.flatnonzero(row & (numbers == 1))) == 3 and row.sum() == 4]
    assert len(methyls) == 3
    for hydrogens in methyls:
        turn = np.arange(len(numbers))
        turn[hydrogens] = np.roll(hydrogens, 1)
        assert tuple(turn) in members(symmetry)


def test_a_cluster_with_an_enormous_group_gets_a_subgroup():
    numbers, water = rattled("H2O", 2)
    symmetry = find_symmetry(np.tile(numbers, 18), np.hstack([water + 3.2 * np.array(i) for i in np.ndindex(2, 3, 3)]))
    assert_group(symmetry)
    assert 1 < len(symmetry.permutations) <= 144
    assert symmetry.note


def test_modes():
    numbers, positions = rattled("CH3OH")
    everything, nothing = (find_symmetry(numbers, positions, mode) for mode in ("all", "none"))
    assert (len(everything.permutations), len(nothing.permutations)) == (24, 1)
    assert_group(everything)
    assert everything.renumber(shuffled(numbers, positions)) is None
    assert nothing.renumber(shuffled(numbers, positions)) is None
    with pytest.raises(InputError, match=r"518,400 permutations.*--symmetry auto"):
        find_symmetry(*rattled("C6H6"), "all")
    with pytest.raises(InputError, match="Did you mean 'auto'"):
        find_symmetry(numbers, positions, "atuo")


@given(st.sampled_from(["CH3CH2OH", "C6H6", "CH3COOH", "C2H4"]), st.integers(0, 1000), st.booleans())
def test_renumbering_undoes_any_exchange_up_to_the_group(name, seed, mixed):
    numbers, positions = rattled(name, 6, 0.08, seed)
    symmetry = find_symmetry(numbers, shuffled(numbers, positions, seed + 1) if mixed else positions)
    once, again = (renumbered(symmetry, x) for x in (positions, shuffled(numbers, positions, seed)))
    assert (once[:, symmetry.permutations] == again[:, None]).all((2, 3)).any(1).all()
    assert symmetry.renumber(again) is None


def test_only_misnumbered_frames_are_reordered_and_after_loading_too():
    numbers, positions = rattled("CH3CH2OH")
    positions[3, [3, 8]] = positions[3, [8, 3]]  # the hydroxyl hydrogen and one of the methyl's
    arrays = {}
    symmetry = rebuild(flatten(find_symmetry(numbers, positions), arrays, "symmetry"), arrays)
    assert np.flatnonzero((symmetry.renumber(positions) != np.arange(9)).any(1)).tolist() == [3]


def test_a_second_isomer_is_noted_and_left_alone():
    (numbers, ethanol), (ether_numbers, ether) = rattled("CH3CH2OH", 15), rattled("CH3OCH3", 5)
    positions = np.vstack([ether[:, np.argsort(ether_numbers)], ethanol[:, np.argsort(numbers)]])
    symmetry = find_symmetry(np.sort(numbers), positions)
    assert len(symmetry.permutations) == 12
    assert "25% of the frames" in symmetry.note
    assert symmetry.renumber(positions) is None


def test_well_numbered_frames_need_no_networkx():
    script = """
import sys
import numpy as np
from pesmith.molecule.symmetry import Symmetry
bonds = np.array([[0, 1, 1], [1, 0, 0], [1, 0, 0]], dtype=bool)
symmetry = Symmetry(np.array([8, 1, 1]), np.array([[0, 1, 2]]), bonds)
assert symmetry.renumber(np.array([[[0.0, 0, 0], [1, 0, 0], [0, 1, 0]]])) is None
assert "networkx" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
