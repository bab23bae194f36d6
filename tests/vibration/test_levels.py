"""Levels against exact solutions, a direct-product grid and published values."""

from itertools import product

import numpy as np
import pytest
from analytic import CARBON_DIOXIDE, Analytic, carbon_dioxide, distance, morse
from ase import units
from hypothesis import given, settings
from hypothesis import strategies as st
from potentials import WATER, WATER_MINIMUM, water_energy
from scipy.sparse.linalg import LinearOperator, eigsh

import pesmith
from pesmith.formats.mop import read_mop
from pesmith.molecule.modes import atomic_masses
from pesmith.vibration.operators import ForceField, Operator
from pesmith.vibration.vscf import solve_vscf
from pesmith.vibration.well import find_minimum

HBAR = units._hbar * units.J * units.s
BOND = np.array([[0, 0, 0], [0.5, 0.6, 0.7]])


def test_the_minimum_is_found_by_the_forces_where_rounding_roughens_the_energy():
    def rough(positions):  # the complex step that gives the forces does not see it
        return water_energy(positions) + 3e-3 * np.sin(1e7 * positions.real[..., 1, 0])

    masses, smooth = atomic_masses(np.array([8, 1, 1])), Analytic([8, 1, 1], water_energy)
    expected = find_minimum(smooth, WATER, masses)[0]
    for start in expected.positions + 0.003 * np.random.default_rng(0).normal(size=(10, 3, 3)):
        found = find_minimum(Analytic([8, 1, 1], rough), start, masses)[0]
        np.testing.assert_allclose(found.frequencies, expected.frequencies, atol=0.1)


def quadratic(frequencies, couplings):
    """ω q² / 2 for each mode, and c q q' for each pair."""
    i, j = np.triu_indices(len(frequencies))
    unit = np.eye(len(frequencies))
    matrix = np.diag(frequencies) / 2 + np.triu(couplings, 1)
    return ForceField(np.array(frequencies), Operator.of(matrix[i, j], unit[i] + unit[j]))


def morse_levels(masses, count):
    omega = HBAR * 2.2 * np.sqrt(2 * 6.0 * (1 / masses).sum())
    quanta = omega * (np.arange(count) + 0.5)
    return (quanta - quanta**2 / (4 * 6.0)) / units.invcm


@pytest.mark.parametrize(("isotopes", "states"), [(None, None), ("1=D", 7)])
def test_morse_diatomic(isotopes, states):
    surface = Analytic([1, 9], lambda x: morse(distance(x, 0, 1), 6.0, 2.2, 0.92))
    found = pesmith.spectrum(surface, start=BOND, isotopes=isotopes, states=states)
    exact = morse_levels(atomic_masses(surface.numbers, isotopes), states or 4)
    np.testing.assert_allclose([found.zero_point, *found.levels], [exact[0], *exact[1:] - exact[0]], atol=0.01, rtol=0)
    assert [band.label for band in found.bands[:2]] == ["ν1", "2ν1"]


def test_morse_diatomic_from_a_learned_surface():
    r = np.linspace(0.55, 1.9, 40)
    data = pesmith.Dataset([1, 9], r[:, None, None] * [[0, 0, 0], [0, 0, 1]], morse(r, 6.0, 2.2, 0.92))
    exact = morse_levels(atomic_masses(data.numbers), 4)
    np.testing.assert_allclose(pesmith.spectrum(pesmith.fit(data)).levels, exact[1:] - exact[0], atol=0.01, rtol=0)


@pytest.mark.filterwarnings("ignore:These are not normal")
@settings(max_examples=8)
@given(st.integers(2, 5), st.integers(0, 10_000))
def test_bilinearly_coupled_oscillators(size, seed):
    rng = np.random.default_rng(seed)
    field = quadratic(np.sort(rng.uniform(800, 2000, size)), rng.uniform(-80, 80, (size, size)))
    roots = np.sqrt(field.frequencies)
    omega = np.sqrt(np.linalg.eigvalsh(field.potential.hessian() * np.outer(roots, roots)))
    exact = np.sort([np.dot(quanta, omega) for quanta in product(range(5), repeat=size)])
    found = pesmith.spectrum(field, states=8)
    assert found.zero_point == pytest.approx(omega.sum() / 2, abs=0.01)
    np.testing.assert_allclose(found.levels, exact[1:8], atol=0.01, rtol=0)


def test_vscf_misses_bilinear_coupling_entirely():
    hamiltonian, ranges = quadratic([1000.0, 1500.0], np.full((2, 2), 200)).hamiltonian(), np.array([[-6, 7], [-7, 6]])
    assert solve_vscf(hamiltonian, ranges, [2, 1]).energy == pytest.approx(2500 + 2250, abs=1e-4)
    q = np.linspace(-3, 3, 13)
    np.testing.assert_allclose(solve_vscf(hamiltonian, ranges).density(0, q), np.exp(-(q**2)) / np.pi**0.5, atol=1e-6)


def grid_levels(modes, watson, count=10, n=26):
    """Water on a direct product of Gauss-Hermite grids: no expansion, no fit and no modals."""
    lower = np.diag(np.sqrt(np.arange(1, n + 1) / 2), 1)
    nodes, turn = np.linalg.eigh((lower + lower.T)[:n, :n])
    first, second = (turn.T @ np.linalg.matrix_power(lower - lower.T, p)[:n, :n] @ turn for p in (1, 2))
    omega, masses = modes.frequencies * units.invcm, modes.masses
    big_q = np.stack(np.meshgrid(*(nodes * HBAR / np.sqrt(w) for w in omega), indexing="ij"))
    geometries = modes.positions + np.einsum("kxyz,kai->xyzai", big_q, modes.vectors / np.sqrt(masses)[:, None])
    potential = np.minimum(water_energy(geometries) - WATER_MINIMUM, 30.0)
    moments, axes = np.linalg.eigh(
        sum(m * (x @ x * np.eye(3) - np.outer(x, x)) for m, x in zip(masses, modes.positions, strict=True))
    )
    zeta = np.cross(modes.vectors[:, None], modes.vectors).sum(axis=2) @ axes[:, 2]  # only the axis across the plane

    def along(matrix, psi, k):
        return np.moveaxis(np.tensordot(matrix, psi, (1, k)), 0, k)

    def angular(psi):
        return sum(np.tensordot(zeta[:, m], big_q, 1) * np.sqrt(omega[m]) * along(first, psi, m) for m in range(3))

    def apply(vector):
        psi = vector.reshape(n, n, n)
        result = potential * psi - sum(omega[k] / 2 * along(second, psi, k) for k in range(3))
        if watson:
            result -= angular(angular(psi)) / (2 * moments[2]) + HBAR**2 / 8 * (1 / moments).sum() * psi
        return result

    start = np.random.default_rng(0).standard_normal(n**3)
    return np.sort(eigsh(LinearOperator((n**3,) * 2, apply), count, which="SA", v0=start, tol=1e-9)[0]) / units.invcm


@pytest.mark.parametrize("watson", [False, True])
def test_triatomic_against_a_direct_product_grid(watson):
    found = pesmith.spectrum(Analytic([8, 1, 1], water_energy), start=WATER, watson=watson, states=8, tolerance=0.01)
    exact = grid_levels(found.modes, watson, 8)
    np.testing.assert_allclose([found.zero_point, *found.levels], [exact[0], *exact[1:] - exact[0]], atol=0.01, rtol=0)


def test_a_frequency_twice_another_is_reported_as_a_resonance():
    terms = Operator.of(np.array([500.0, 1000.0, 10.0]), np.array([[2, 0], [0, 2], [2, 1]]))
    found = pesmith.spectrum(ForceField(np.array([1000.0, 2000.0]), terms))
    low, high = found.bands[1:3]
    assert {low.label, high.label} == {"2ν1", "ν2"}
    assert dict(low.composition) == pytest.approx({"2ν1": 0.5, "ν2": 0.5}, abs=0.01)
    assert high.frequency - low.frequency == pytest.approx(10.0, abs=0.01)  # twice <2,0|10 q1² q2|0,1>


def test_linear_molecule():
    surface = Analytic([6, 8, 8], carbon_dioxide)
    found, bare = (pesmith.spectrum(surface, start=CARBON_DIOXIDE + 0.01, watson=w) for w in (True, False))
    bend, partner, _, antisymmetric = found.fundamentals
    assert bend.frequency == pytest.approx(partner.frequency, abs=0.01)
    # Only the antisymmetric stretch turns a bend, and with ζ = 1.
    constant = HBAR**2 / (4 * 15.994915 * 1.16**2) / units.invcm
    ratio = bend.harmonic / antisymmetric.harmonic
    assert bend.frequency - bare.fundamentals[0].frequency == pytest.approx(
        constant * (ratio + 1 / ratio) / 2, rel=0.05
    )


def test_acetonitrile_against_published_levels(public_data):
    found = pesmith.spectrum(read_mop(public_data / "force-fields" / "acetonitrile.mop"), states=70)
    published = np.loadtxt(public_data / "force-fields" / "acetonitrile-levels.txt")
    np.testing.assert_allclose([found.zero_point, *found.levels], published, atol=0.3, rtol=0)
    assert found.converged
    assert found.fundamentals[-1].frequency is None


@pytest.mark.filterwarnings("ignore:Up to")
def test_formaldehyde_from_400_energies(public_data):
    data = pesmith.read(public_data / "h2co" / "h2co_ccsdt_avtz_4001.npz@:400", energy_unit="eV")
    found = pesmith.spectrum(pesmith.fit(data, forces=False))
    frequencies = [f.frequency for f in found.fundamentals]
    assert 1493 < frequencies.pop(2) < 1501
    np.testing.assert_allclose(frequencies, [1167.2, 1245.2, 1745.1, 2781.3, 2841.2], atol=2, rtol=0)
    assert all(0 < f.std < 5 and f.intensity > 1 for f in found.fundamentals)
