import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from potentials import WATER, central_difference, water_energy, water_set
from scipy.spatial.transform import Rotation

import pesmith
from pesmith import DataError, Dataset, PesmithWarning
from pesmith.formats.datasets import write
from pesmith.molecule.check import check
from pesmith.molecule.symmetry import find_symmetry
from pesmith.surface.dipoles import fit_dipoles


def water_dipole(positions, charge=0):
    bonds = positions[:, 1:] - positions[:, :1]
    r = np.linalg.norm(bonds, axis=2, keepdims=True)
    return (0.33 * np.exp(-0.4 * (r - 0.96) + 0.2 * (r[:, ::-1] - 0.96)) * bonds).sum(1) + charge * positions[:, 0]


def labelled(dipoles=water_dipole, n=60):
    data = water_set(n)
    turned = data.positions @ Rotation.random(n, rng=0).as_matrix() + np.random.default_rng(1).normal(size=(n, 1, 3))
    return Dataset(data.numbers, turned, data.energies, dipoles=dipoles(turned))


def learn(data):
    return fit_dipoles(data, find_symmetry(data.numbers, data.positions), 0)


@pytest.fixture(scope="module")
def surface():
    return learn(labelled())


@pytest.mark.parametrize("charge", [0, 1, -2])
def test_learns_the_dipole_and_the_charge(charge):
    surface, fresh = learn(labelled(lambda x: water_dipole(x, charge))), water_set(50, seed=5).positions + 3.0
    error = np.sqrt(np.square(surface(fresh) - water_dipole(fresh, charge)).sum(1).mean())
    assert surface.charge == charge
    assert error < 1e-4
    assert error / 10 < surface.error < 10 * error


@given(st.integers(0, 1000))
def test_turns_reflects_and_permutes(surface, seed):
    positions, turn = water_set(3, seed).positions, -Rotation.random(rng=seed).as_matrix()
    np.testing.assert_allclose(surface(positions[:, [0, 2, 1]] @ turn + 1.0), surface(positions) @ turn, atol=1e-7)


def test_frames_without_a_dipole_are_skipped():
    data = labelled(lambda x: np.where(np.arange(len(x))[:, None] % 3, water_dipole(x), np.nan))
    np.testing.assert_allclose(learn(data)(data.positions), water_dipole(data.positions), atol=2e-3)
    assert learn(water_set()) is None


@pytest.mark.parametrize(
    "dipoles", [lambda x: water_dipole(x)[::-1], lambda x: 0 * x[:, 0], lambda x: np.inf + x[:, 0]], ids=range(3)
)
def test_useless_dipoles_are_left_out_with_a_warning(dipoles):
    with pytest.warns(PesmithWarning, match="not learned"):
        assert learn(labelled(dipoles)) is None


def test_dipoles_pass_through_files_slices_and_the_check(tmp_path):
    data = labelled()
    write(tmp_path / "a.xyz", data)
    write(tmp_path / "b.xyz", water_set(4))
    read = pesmith.read([tmp_path / "a.xyz", tmp_path / "b.xyz"])
    np.testing.assert_array_equal(check(read[:60], forces=False).data.dipoles, data.dipoles)
    assert np.isnan(read.dipoles[60:]).all()
    debye = pesmith.read(tmp_path / "a.xyz", dipole_unit="Debye").dipoles
    np.testing.assert_allclose(debye * 4.80320, data.dipoles, rtol=1e-5)


def test_the_unit_of_dipoles_is_not_guessed(tmp_path):
    write(tmp_path / "a.xyz", labelled())
    with pytest.warns(PesmithWarning, match="--dipole-unit"):
        assert pesmith.read(tmp_path / "a.xyz", energy_unit="hartree").dipoles is None
    with pytest.raises(DataError, match="three numbers a frame"):
        pesmith.read(tmp_path / "a.xyz", dipole_key="energy")


def test_a_wide_symmetric_grid_gives_the_slopes_at_the_minimum():
    """Its corners lie tens of eV up, where these dipoles are wild, and half its frames are mirror images."""
    steps = np.linspace(-1, 1, 9)
    r, s, angle = (a.ravel() for a in np.meshgrid(0.958 + 0.42 * steps, 0.958 + 0.42 * steps, 0.912 + 0.5 * steps))
    bond = np.column_stack([np.sin(angle), np.cos(angle), 0 * angle])
    positions = np.stack([0 * bond, r[:, None] * bond, s[:, None] * bond * [-1, 1, 1]], axis=1)
    energies = water_energy(positions)
    wild = 1 + 0.5 * np.sin(3 * energies) * (energies > energies.min() + 4)
    surface = learn(Dataset([8, 1, 1], positions, energies, dipoles=wild[:, None] * water_dipole(positions)))
    found, exact = (central_difference(f, WATER[None], 1e-3) for f in (surface, water_dipole))
    assert surface.charge == 0
    np.testing.assert_allclose(found, exact, atol=2e-3)
