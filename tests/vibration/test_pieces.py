"""The expansion, the matrix elements, the linear response and the intensities."""

from functools import reduce

import numpy as np
import pytest
from analytic import CARBON_DIOXIDE, Analytic, carbon_dioxide, distance
from ase import units
from hypothesis import given
from hypothesis import strategies as st
from potentials import WATER, water_energy, water_set

import pesmith
from pesmith.vibration.expansion import expand, fit_bar
from pesmith.vibration.matrix import Elements, ModalOperator
from pesmith.vibration.operators import ForceField, Operator
from pesmith.vibration.response import linear_response
from pesmith.vibration.solution import solve
from pesmith.vibration.targets import Targets
from pesmith.vibration.vscf import solve_vscf

RANGES = np.array([[-5.0, 5.0], [-4.0, 6.0], [-5.0, 5.0], [-6.0, 5.0]])


def random_polynomial(rng, size=4, terms=30):
    powers = rng.integers(0, 3, (terms, size))
    return Operator.of(rng.standard_normal(terms) * powers.any(axis=1), powers)


@given(st.integers(0, 10_000), st.integers(1, 4))
def test_the_expansion_keeps_exactly_the_terms_of_its_order(seed, order):
    rng = np.random.default_rng(seed)
    polynomial, q = random_polynomial(rng), rng.standard_normal((20, 4))
    (found,) = expand(lambda x: polynomial(x) + 7.0, RANGES, order)
    np.testing.assert_allclose(found(q), polynomial.only(np.arange(4), order)(q), atol=1e-6)


def test_symmetry_saves_points_and_changes_nothing():
    flips, counts = np.array([[1, 1, 1, 1], [-1, 1, -1, 1]]), []
    polynomial = random_polynomial(np.random.default_rng(0)).symmetrised(flips)

    def counted(q):
        counts.append(len(q))
        return polynomial(q)

    q = np.random.default_rng(1).standard_normal((20, 4))
    np.testing.assert_allclose(expand(counted, RANGES, 4, flips=flips)[0](q), polynomial(q), atol=1e-6)
    saved = sum(counts)
    expand(counted, RANGES, 4)
    assert saved < 0.6 * (sum(counts) - saved)
    assert flips[1].tolist() in polynomial.flips().tolist()


def test_a_bar_potential_from_few_points_takes_only_the_powers_they_determine():
    points = np.array([(x, y) for x in (-1.0, 2.0) for y in (-2.0, 1.0, 3.0)])
    (found,) = fit_bar((0, 2), points, 3 * points[:, :1] ** 2 * points[:, 1:], 8, np.ones((1, 3)))
    assert found.factors.max(axis=0).tolist() == [2, 0, 3]
    assert found(np.array([[0.5, 9.0, 2.0]]))[0] == pytest.approx(1.5)


@given(st.integers(0, 10_000))
def test_matrix_elements_are_those_of_kronecker_products(seed):
    rng, counts = np.random.default_rng(seed), np.array([3, 4, 2, 3])
    harmonic = ForceField(np.full(4, 1000.0), Operator(np.full(4, 500.0), 2 * np.eye(4, dtype=np.int8)))
    hamiltonian = harmonic.hamiltonian(random_polynomial(rng))
    field = solve_vscf(hamiltonian, RANGES)
    own = [m[:, :n].T @ g.matrices(2) @ m[:, :n] for g, m, n in zip(field.grids, field.modals, counts, strict=True)]
    terms = zip(hamiltonian.coefficients, hamiltonian.factors, strict=True)
    dense = sum(c * reduce(np.kron, [own[k][f] for k, f in enumerate(factors)]) for c, factors in terms)
    chosen, modal = rng.permutation(len(dense))[:40], ModalOperator.of(hamiltonian, field, counts)
    elements = Elements(modal, np.array(list(np.ndindex(*counts)), dtype=np.uint8)[chosen], np.zeros(40))
    dense -= modal.constant * np.eye(len(dense))
    np.testing.assert_allclose(elements.matrix().toarray(), dense[np.ix_(chosen, chosen)], atol=1e-8)
    vector = rng.standard_normal(40)
    image, origins = elements.apply(vector, 0.0)
    rows = [*chosen, *np.ravel_multi_index(elements.reached(origins).T, counts)]
    np.testing.assert_allclose(image, (dense[:, chosen] @ vector)[rows], atol=1e-8)


def test_linear_response_matches_a_new_solution():
    found = pesmith.spectrum(Analytic([8, 1, 1], water_energy), start=WATER, watson=False)
    before, flips = found.solution, found.modes.flips
    targets = Targets.of(before.force_field.frequencies)
    powers = np.array([[2, 0, 0], [0, 3, 0], [2, 1, 0], [0, 1, 2], [0, 2, 2], [1, 1, 0]])
    change = Operator.of(np.array([0.3, -0.1, 0.2, 0.2, 0.05, 0.3]), powers)
    plain, changed = (
        solve(before.force_field, before.ranges, targets, flips, 0.01, others, before) for others in ([], [change])
    )
    response = linear_response(plain.wavefunctions, targets.importance(plain.states))
    exact = changed.states.levels - plain.states.levels
    np.testing.assert_allclose(response.shifts(change(response.points))[0], exact, atol=0.05 * abs(exact).max())


@pytest.mark.filterwarnings("ignore::pesmith.PesmithWarning")
def test_error_bars_cover_the_truth_and_shrink_with_data():
    exact = pesmith.spectrum(Analytic([8, 1, 1], water_energy), start=WATER).fundamentals
    stds = []
    for n in (50, 200):
        found = pesmith.spectrum(pesmith.fit(water_set(n, spread=0.07), forces=False)).fundamentals
        assert all(abs(f.frequency - e.frequency) < 3 * f.std + 0.01 for f, e in zip(found, exact, strict=True))
        stds.append(max(f.std for f in found))
    assert stds[1] < stds[0] / 5


def test_a_harmonic_bond_with_a_linear_dipole_meets_the_double_harmonic_limit():
    surface = Analytic([1, 9], lambda x: 30 * (distance(x, 0, 1) - 1.5) ** 2, lambda x: 0.4 * (x[:, 0] - x[:, 1]))
    found = pesmith.spectrum(surface, start=[[0, 0, 0], [1, 1, 0]])
    exact = 974.88 * 0.4**2 * (1 / found.modes.masses).sum()
    assert found.fundamentals[0].intensity == pytest.approx(exact, rel=1e-4)
    assert found.fundamentals[0].harmonic_intensity == pytest.approx(exact, rel=1e-4)
    assert found.bands[1].intensity < 1e-8
    assert found.dipole == pytest.approx(0.6 / units.Debye)


@pytest.mark.filterwarnings("ignore:Below 300")
def test_forbidden_bands_vanish_and_heavy_atoms_are_double_harmonic():
    def dipole(x):
        return sum(-0.4 * (x[:, a] - x[:, 0]) * distance(x, 0, a)[:, None] for a in (1, 2))

    surface = Analytic([6, 8, 8], carbon_dioxide, dipole)
    bands = {band.label: band.intensity for band in pesmith.spectrum(surface, start=CARBON_DIOXIDE).bands}
    assert max(bands[label] for label in ("ν3", "2ν1", "2ν2", "ν1+ν2")) < 1e-10
    assert min(bands[label] for label in ("ν1", "ν2", "ν4", "ν1+ν3")) > 1e-3
    heavy = pesmith.spectrum(surface, start=CARBON_DIOXIDE, isotopes=[3000, 4000, 4000]).fundamentals
    np.testing.assert_allclose([f.intensity for f in heavy], [f.harmonic_intensity for f in heavy], 2e-3, 1e-10)
