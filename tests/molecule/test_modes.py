import numpy as np
import pytest
from analytic import CARBON_DIOXIDE, PYRAMID, Analytic, carbon_dioxide, pyramid
from ase import Atoms
from ase.vibrations import VibrationsData
from hypothesis import given
from hypothesis import strategies as st
from potentials import WATER, water_energy
from scipy.spatial.transform import Rotation

from pesmith import InputError
from pesmith.molecule.modes import atomic_masses, normal_modes
from pesmith.vibration.well import find_minimum


def test_frequencies_are_those_of_ase():
    surface, masses = Analytic([8, 1, 1], water_energy), atomic_masses(np.array([8, 1, 1]), "2=D")
    modes = find_minimum(surface, WATER, masses)[0]
    peer = VibrationsData.from_2d(Atoms("OHH", modes.positions, masses=masses), surface.hessian(modes.positions))
    np.testing.assert_allclose(modes.frequencies, peer.get_frequencies()[6:].real, atol=1e-3)


@given(st.integers(0, 10_000))
def test_a_noisy_linear_molecule_on_a_skew_axis_has_four_modes(seed):
    noise = 1e-5 * np.random.default_rng(seed).standard_normal((3, 3))
    positions = CARBON_DIOXIDE @ Rotation.random(rng=seed).as_matrix() + noise + 2.0
    surface = Analytic([6, 8, 8], carbon_dioxide)
    modes = normal_modes(positions, surface.hessian(positions), atomic_masses(surface.numbers))
    assert len(modes) == 4
    assert modes.frequencies[1] == pytest.approx(modes.frequencies[0], abs=0.1)
    assert len(modes.flips) == 8


def test_a_diatomic_has_one_mode():
    surface = Analytic([1, 9], lambda x: 10 * (((x[..., 0, :] - x[..., 1, :]) ** 2).sum(-1) - 3) ** 2)
    positions = np.array([[0.0, 0, 0], [1, 1, 1]])
    assert len(normal_modes(positions, surface.hessian(positions), atomic_masses(surface.numbers))) == 1


@given(st.integers(0, 10_000))
def test_degenerate_modes_are_aligned_with_a_mirror(seed):
    surface = Analytic([7, 1, 1, 1], pyramid)
    modes = find_minimum(surface, PYRAMID @ Rotation.random(rng=seed).as_matrix(), atomic_masses(surface.numbers))[0]
    assert sorted((modes.flips < 0).sum(axis=1)) == [0, 2]
    q = np.random.default_rng(seed).standard_normal(6)
    assert np.ptp(pyramid(modes.geometries(q * modes.flips))) < 1e-5


def test_isotopes():
    masses = atomic_masses(np.array([6, 8, 1, 1]), "1=13C, 2 = 18, 3=d,4=2.5")
    np.testing.assert_allclose(masses, [13.00335, 17.99916, 2.01410, 2.5], atol=1e-5)
    assert atomic_masses(np.array([17]))[0] == pytest.approx(34.96885, abs=1e-5)


@pytest.mark.parametrize("text", ["1=D", "0=D", "4=D", "D", "2=13C", "2=0.", "2=", [1.0, 2.0]])
def test_impossible_isotopes_are_refused(text):
    with pytest.raises(InputError):
        atomic_masses(np.array([8, 1, 1]), text)
