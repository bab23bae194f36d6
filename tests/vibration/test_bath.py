"""Molecules with so many states below their stiffest fundamental that most are left to perturbation theory."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pesmith
from pesmith.vibration import targets
from pesmith.vibration.operators import ForceField, Operator


def field(frequencies, *terms):
    """Each term is a coefficient, then its modes."""
    size = len(frequencies)
    factors = [*(2 * np.eye(size)), *(np.bincount(modes, minlength=size) for _, *modes in terms)]
    return ForceField(frequencies, Operator.of(np.append(frequencies / 2, [t[0] for t in terms]), np.array(factors)))


def fundamentals(force_field):
    found = pesmith.spectrum(force_field)
    return np.array([f.frequency for f in found.fundamentals]), found


def test_thousands_of_states_below_a_stretch_leave_the_exact_levels_within_reach():
    omega = np.array([130.0, 215.0, 310.0, 425.0, 590.0, 900.0, 3010.0])
    force_field = field(omega, *((10.0, k, 6) for k in range(6)))
    exact = np.sqrt(np.linalg.eigvalsh(force_field.potential.hessian() * np.sqrt(np.outer(omega, omega))))
    with pytest.warns(pesmith.PesmithWarning, match="too crowded"):
        assert fundamentals(force_field)[0] == pytest.approx(exact, abs=0.05)


@pytest.mark.filterwarnings("ignore::pesmith.PesmithWarning")
def test_a_bath_changes_an_anharmonic_spectrum_little(monkeypatch):
    omega = np.array([290.0, 410.0, 560.0, 1470.0, 3010.0])
    quartic = [(2.0, k, k, k, k) for k in range(5)]
    cubic = [(30.0, 3, 3, 4), (8.0, 0, 1, 4), (6.0, 0, 1, 2), (5.0, 2, 2, 3)]
    force_field = field(omega, *quartic, *cubic, (1.0, 0, 0, 1, 3), (1.5, 1, 2, 2, 3, 4))
    whole, complete = fundamentals(force_field)
    monkeypatch.setattr(targets, "_AFFORDABLE", 130)
    monkeypatch.setattr(targets, "_COMPLETE", 40)
    rough, crowded = fundamentals(force_field)
    assert len(crowded.bands) < 0.7 * len(complete.bands)
    assert rough == pytest.approx(whole, abs=0.5)


@pytest.mark.filterwarnings("ignore::pesmith.PesmithWarning")
def test_a_resonance_that_the_bath_hides_shows_in_the_change(monkeypatch):
    force_field = field(np.array([310.0, 430.0, 570.0, 865.0, 3043.0]), (40.0, 0, 1, 2, 3, 3, 4))
    whole = fundamentals(force_field)[0]
    monkeypatch.setattr(targets, "_AFFORDABLE", 121)
    monkeypatch.setattr(targets, "_COMPLETE", 60)
    rough, crowded = fundamentals(force_field)
    assert 1.0 < abs(rough - whole)[-1] < 2 * crowded.fundamentals[-1].change
    assert not crowded.converged


@given(st.lists(st.floats(40.0, 3500.0), min_size=2, max_size=14))
def test_every_fundamental_is_a_seed_and_no_seed_is_in_the_bath(frequencies):
    found = targets.Targets.of(np.sort(frequencies))
    assert (found.configurations.sum(axis=1) == 1).sum() == len(frequencies)
    assert found.bath is None or not found.bath(found.configurations).any()
