from pathlib import Path

import numpy as np
import pytest
from ase import units
from hypothesis import given
from hypothesis import strategies as st
from potentials import WATER, water_energy, water_forces, water_set
from scipy.spatial.transform import Rotation

from pesmith import DataError, Dataset, read
from pesmith.molecule.check import check
from pesmith.molecule.duplicates import pair_distances

DATA = water_set()
TURN = Rotation.from_rotvec([0.3, -1.0, 0.7]).as_matrix()


def changed(data=DATA, **fields):
    return Dataset(**(vars(data) | fields))


def with_value(name, frames, value):
    values = getattr(DATA, name).copy()
    values[frames] = value
    return changed(**{name: values})


def with_copies():
    """Frames 40 to 42 are an exact, a rotated and an H-swapped copy of frame 0."""
    x = DATA.positions[0]
    positions = np.concatenate([DATA.positions, [x, x @ TURN + 1, x[[0, 2, 1]]]])
    return Dataset([8, 1, 1], positions, water_energy(positions), water_forces(positions))


def diatomic(numbers, lengths, rest, depth, width):
    energies = depth * np.expm1(-width * (lengths - rest)) ** 2
    return Dataset(numbers, np.multiply.outer(lengths, [[0, 0, 0], [0, 0, 1]]), energies)


def test_clean_data_pass_unchanged_with_or_without_forces():
    for data in (DATA, changed(forces=None), read(Path(__file__).parents[2] / "examples/formaldehyde.xyz")):
        checked = check(data)
        assert checked.notes == ()
        assert np.array_equal(checked.data.positions, data.positions)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (changed(energies=None), "no energies"),
        (Dataset([1], np.zeros((3, 1, 3)), [0, 1, 2]), "2 atoms"),
        (DATA[:0], "3 distinct"),
        (DATA[[0, 1, 1, 0]], "3 distinct"),
        (changed(energies=np.zeros(40)), "energies are equal"),
        (with_value("energies", 12, np.inf)[10:], "energies .* frame 12"),
        (with_value("positions", 3, np.nan), "positions .* frame 3"),
        (with_value("positions", 3, 0), "within .* frame 3"),
        (with_value("forces", [7, 19], np.nan), "frames 7, 19.*--no-forces"),
        (with_value("forces", [7, 19], 0), "frames 7, 19.*--no-forces"),
        (with_value("forces", slice(None), -100), "sum to zero"),
        (changed(forces=DATA.forces * [[0], [1], [1]]), "fixed atoms"),
        (changed(forces=-DATA.forces), "like gradients.*--gradients"),
        (changed(forces=DATA.forces * 1.8897), r"about 1\.8\d .*1\.8897 .*--force-unit eV/angstrom"),
        (changed(forces=DATA.forces * 27.211), r"about 27\.\d .*hartree/angstrom \(27\.211 .*--force-unit"),
        (changed(forces=DATA.forces / -51.422), "--gradients.*--force-unit hartree/bohr"),
        (changed(positions=DATA.positions / units.Bohr), "--length-unit bohr"),
        (changed(positions=DATA.positions * units.Bohr), "--length-unit angstrom"),
        (changed(positions=DATA.positions / 10), "--length-unit nm"),
    ],
)
def test_faults_are_refused_with_their_remedy(data, message):
    with pytest.raises(DataError, match=message):
        check(data)


def test_unwanted_forces_are_dropped_unseen():
    assert check(with_value("forces", 7, np.nan), forces=False).data.forces is None


@pytest.mark.parametrize(("factor", "unit"), [(1 / units.Hartree, "hartree"), (23.06, "kcal/mol")])
def test_a_wrong_energy_unit_is_noted(factor, unit):
    (note,) = check(changed(energies=DATA.energies * factor, forces=DATA.forces * factor)).notes
    assert unit in note and "--energy-unit" in note


def test_duplicates_are_named_and_left_out():
    checked = check(with_copies())
    assert checked.data.frames.tolist() == list(range(40))
    (note,) = checked.notes
    assert "frames 40, 41, 42: duplicates of frame 0" in note


def test_every_copy_with_conflicting_labels_is_left_out():
    data = with_copies()
    one = np.arange(43) == 41
    for faulty, gap in (
        (changed(data, energies=data.energies + 0.1 * one), "0.1 eV apart"),
        (changed(data, forces=np.where(one[:, None, None], -data.forces, data.forces)), "eV/Å apart"),
    ):
        checked = check(faulty)
        assert checked.data.frames.tolist() == list(range(1, 40))
        (note,) = checked.notes
        assert "frames 0, 40, 41, 42: conflicting" in note and gap in note


def test_stretched_weak_and_dense_data_are_not_refused():
    for data in (
        diatomic([18, 18], np.linspace(3.2, 7, 30), 3.76, 0.012, 1.7),
        diatomic([12, 12], np.linspace(3.2, 7, 30), 3.89, 0.05, 1.1),
        diatomic([24, 24], np.linspace(1.5, 2, 30), 1.68, 1.5, 3.0),
        diatomic([1, 1], np.linspace(0.3, 6, 30), 0.74, 4.7, 1.9),
        diatomic([1, 1], np.linspace(0.73, 0.75, 300), 0.74, 4.7, 1.9),
    ):
        checked = check(data)
        assert (len(checked.data), checked.notes) == (len(data), ())
    stretched = np.multiply.outer(np.linspace(1.8, 3, 20), WATER)
    (note,) = check(Dataset([8, 1, 1], stretched, water_energy(stretched))).notes
    assert "stretched on purpose" in note


def spoiled(data, rng):
    """The data as they are, with half the energies shifted, and with 3% outliers."""
    outliers = np.arange(len(data)) % 33 == 0
    for shift in (0, 0.5 * (np.arange(len(data)) % 2), outliers * rng.normal(0, 3, len(data))):
        yield changed(data, energies=data.energies + shift)


@given(st.integers(0, 1000), st.integers(5, 60), st.sampled_from([0.01, 0.05, 0.12]))
def test_noise_and_bad_energies_are_not_blamed_on_the_forces(seed, n, spread):
    rng = np.random.default_rng(seed)
    data = water_set(n, seed, spread)
    for variant in spoiled(changed(data, forces=data.forces + rng.normal(0, 0.005, (n, 3, 3))), rng):
        check(variant)


def test_public_forces_pass_at_any_size_and_their_faults_are_caught(public_data):
    rng = np.random.default_rng(0)
    for folder, unit in (("h2co", "eV"), ("rmd17", "kcal/mol")):
        for path in sorted((public_data / folder).glob("*.npz")):
            data = read(path, energy_unit=unit)
            assert check(data).notes == ()
            for n in (5, 8, 15, 40):
                for variant in spoiled(data[:n], rng):
                    check(variant)
            for factor in (-1, 1.8897, 27.211):
                with pytest.raises(DataError, match="--gradients" if factor < 0 else "--force-unit"):
                    check(changed(data, forces=data.forces * factor)[:200])


@pytest.mark.parametrize(("name", "size"), [("Hydronium", 32141), ("H2CO_and_HCOH", 34750), ("Malonaldehyde", 11145)])
def test_qm22_passes(public_data, name, size):
    data = read(public_data / "qm22" / f"{name}.zip", energy_unit="hartree")
    assert len(data) == size
    for part in (data, data[:100], data[-1000:]):
        assert all(note.startswith("Left out") for note in check(part).notes)


@pytest.mark.parametrize(
    ("numbers", "rest"),
    [([1, 1], 0.741), ([1, 1], 1.06), ([1, 1, 1], 0.87), ([1, 1, 1], 0.91), ([9, 9], 1.41), ([9, 9], 1.92)],
    ids=["H2", "H2+", "H3+", "H3+ by DFT", "F2", "F2-"],
)
def test_long_real_bonds_pass_and_the_same_in_bohr_do_not(numbers, rest):
    triangle = rest * np.array([[0, 0, 0], [1, 0, 0], [0.5, 0.75**0.5, 0]])[: len(numbers)]
    positions = triangle + np.random.default_rng(0).normal(0, 0.03, (60, *triangle.shape))
    data = Dataset(numbers, positions, 3 * np.sum(np.expm1(-2 * (pair_distances(positions) - rest)) ** 2, axis=1))
    assert check(data).notes == ()
    with pytest.raises(DataError, match="--length-unit bohr"):
        check(changed(data, positions=positions / units.Bohr))
