import shutil
from dataclasses import replace

import numpy as np
import pytest
from ase import Atoms, units
from ase.io import read
from ferebus_cases import plain_prediction
from hypothesis import given
from hypothesis import strategies as st
from potentials import central_difference
from scipy.spatial.transform import Rotation

import pesmith
from pesmith.ferebus import features, read_model, train, write_model
from pesmith.molecule.alf import BOHR, pull_back


@pytest.fixture
def folder(public_data):
    return public_data / "ferebus" / "ichor" / "ammonia"


@pytest.fixture
def ammonia(public_data):
    return read(public_data / "ferebus" / "xyz" / "ammonia.xyz")


@given(st.integers(0, 10**6), st.integers(2, 6))
def test_gradients_pass_back_through_any_frame(seed, atoms):
    rng = np.random.default_rng(seed)
    positions, frame = rng.normal(size=(1, atoms, 3)), tuple(rng.permutation(atoms)[:3].tolist())
    slopes = rng.normal(size=features(positions, frame).shape)
    expected = central_difference(lambda p: (features(p, frame) * slopes).sum(), positions, 1e-6)
    np.testing.assert_allclose(pull_back(positions, frame, slopes), expected, rtol=1e-5, atol=1e-6)


def test_a_straight_frame_is_refused():
    with pytest.raises(pesmith.DataError, match="on a line"):
        features(np.outer([0, 1, 2], [1.0, 0, 0])[None], (0, 1, 2))


def test_energy_is_the_sum_and_its_derivatives_follow(folder, ammonia):
    surface, positions = pesmith.load(folder), ammonia.positions
    shares = [plain_prediction(m, features(positions[None], m.frame))[0] for m in map(read_model, folder.iterdir())]
    found = surface.predict(positions)
    assert found.energy == pytest.approx(sum(shares) * units.Hartree, abs=1e-8) and found.energy_std > 0
    slopes = central_difference(lambda p: surface.predict(p, std=False).energy, positions, 1e-4)
    np.testing.assert_allclose(found.forces, -slopes, atol=1e-5)
    curvature = central_difference(lambda p: -surface.predict(p, std=False).forces, positions, 1e-5)
    np.testing.assert_allclose(surface.hessian(positions), curvature.reshape(12, 12), atol=1e-3)


def test_calculator_takes_a_turned_and_reordered_molecule(folder, ammonia):
    surface, turn, order = pesmith.load(folder), Rotation.from_rotvec([1, 2, 3]), [1, 2, 0, 3]
    moved = Atoms(ammonia.numbers, turn.apply(ammonia.positions) + 5)[order]
    moved.calc = surface.calculator()
    found = surface.predict(ammonia)
    assert moved.get_potential_energy() == pytest.approx(found.energy, abs=1e-8)
    np.testing.assert_allclose(moved.get_forces(), turn.apply(found.forces)[order], atol=1e-7)
    assert not found.outside and surface.predict(2 * ammonia.positions).outside


def test_one_file_is_one_atoms_share_and_says_so(folder, ammonia):
    with pytest.warns(pesmith.PesmithWarning, match="alone"):
        parts = [pesmith.load(path) for path in folder.iterdir()]
    whole = pesmith.load(folder).predict(ammonia).energy
    assert sum(part.predict(ammonia).energy for part in parts) == pytest.approx(whole)
    with pytest.raises(pesmith.InputError, match="alone"):
        parts[0].test(pesmith.Dataset(ammonia.numbers, ammonia.positions[None], [whole]))
    with pytest.raises(pesmith.DataError, match="order"):
        parts[0].predict(Atoms("C4", ammonia.positions))


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"property": "q00"}, "no iqa model for atom 2"),
        ({"system": "OTHER"}, "its own folder"),
        ({"frame": (0, 1, 2), "atom": "N1"}, "Two iqa models"),
        ({"frame": (1, 1, 2)}, "ALF"),
        ({"atom": "X2"}, "element"),
        ({"x_units": ("ang",) * 6}, "ang"),
    ],
)
def test_a_folder_that_is_not_one_molecule_is_refused(folder, tmp_path, change, said):
    for path in folder.iterdir():
        shutil.copyfile(path, tmp_path / path.name)
    path = tmp_path / "AMMONIA_iqa_H2.model"
    write_model(path, replace(read_model(path), **change))
    with pytest.raises(pesmith.InputError, match=said):
        pesmith.load(tmp_path)


def test_a_diatomic_from_training_to_forces(tmp_path):
    (tmp_path / "ferebus.toml").write_text(
        '[system]\nname = "HF"\nnatoms = 2\natoms = [{name="F1", alf=[1, 2]}, {name="H2", alf=[2, 1]}]\n'
        '[model]\nkernel = "k"\n[kernels.k]'
    )
    r = np.linspace(1.4, 2.2, 15)
    for atom, share in (("F1", 0.7), ("H2", 0.3)):
        table = np.c_[r, share * (r - 1.7) ** 2]
        np.savetxt(tmp_path / f"HF_{atom}_TRAINING_SET.csv", table, delimiter=",", header="f1,iqa", comments="")
    assert "ALF 1 2 None" in train(tmp_path / "ferebus.toml", tmp_path)[0].path.read_text()
    found = pesmith.load(tmp_path).predict([[0, 0, 0], [0, 0, 1.9 * BOHR]])
    assert found.energy / units.Hartree == pytest.approx(0.04, abs=1e-4)
    assert found.forces[1, 2] / units.Hartree * BOHR == pytest.approx(-0.4, abs=1e-3)
