"""A wrong number is never printed quietly."""

from functools import partial

import numpy as np
import pytest
from analytic import PEROXIDE, PYRAMID, Analytic, cosine, distance, morse, peroxide, pyramid
from potentials import WATER, water_energy

import pesmith
from pesmith import ComputationError, InputError, PesmithWarning
from pesmith.vibration.operators import ForceField, Operator

AMMONIA = [7, 1, 1, 1]


def one_mode(*coefficients):
    """Powers of q from the second."""
    powers = 2 + np.arange(len(coefficients))[:, None]
    return ForceField(np.array([2 * abs(coefficients[0])]), Operator.of(np.array(coefficients), powers))


def test_an_inversion_is_refused_and_can_be_frozen():
    surface = Analytic(AMMONIA, pyramid)
    with pytest.raises(ComputationError, match=r"barrier.*--freeze 1"):
        pesmith.spectrum(surface, start=PYRAMID)
    with pytest.warns(PesmithWarning, match="Frozen: mode 1"):
        found = pesmith.spectrum(surface, start=PYRAMID, freeze=[1], states=3)
    assert found.fundamentals[0].frequency is None
    assert found.levels[0] == pytest.approx(found.levels[1], abs=0.1)
    assert found.zero_point == pytest.approx(sum(f.harmonic for f in found.fundamentals) / 2, rel=0.02)


def test_a_saddle_point_is_left_and_a_high_barrier_accepted():
    surface = Analytic(AMMONIA, partial(pyramid, angle=93.0, stiffness=3.0))
    flat, bent = (pesmith.spectrum(surface, start=PYRAMID * [1, 1, z], states=2) for z in (0, 1))
    assert flat.levels == pytest.approx(bent.levels, abs=0.05)


def test_a_torsion_is_refused():
    with pytest.raises(ComputationError, match=r"torsion.*--freeze 1 "):
        pesmith.spectrum(Analytic([8, 8, 1, 1], peroxide), start=PEROXIDE)


@pytest.mark.filterwarnings("ignore:Only roughly")
def test_hydrogen_cyanide_is_not_mistaken_for_a_double_well():
    def energy(x):
        bonds = morse(distance(x, 0, 1), 5.5, 1.85, 1.066) + morse(distance(x, 0, 2), 10.0, 2.4, 1.153)
        return bonds + 1.5 * (1 + cosine(x, 1, 0, 2))

    found = pesmith.spectrum(Analytic([6, 1, 7], energy), start=[[0, 0, 0], [0.1, 0, -1], [0, 0, 1.2]])
    assert found.converged
    assert found.levels[0] == pytest.approx(found.levels[1], abs=0.05)
    assert all(0.94 < f.frequency / f.harmonic < 1.01 for f in found.fundamentals)


def test_a_hole_is_refused():
    def holed(x):
        return water_energy(x) - 3.0 * np.exp(
            -((distance(x, 0, 1) - 1.2) ** 2 + (distance(x, 0, 2) - 1.2) ** 2) / 0.005
        )

    with pytest.raises(ComputationError, match=r"hole|barrier"):
        pesmith.spectrum(Analytic([8, 1, 1], holed), start=WATER)


@pytest.mark.parametrize(
    ("field", "reason"), [(one_mode(-500.0, 0, 20.0), "saddle point"), (one_mode(500.0, -150.0), "do not converge")]
)
def test_a_force_field_without_a_deep_well_is_refused(field, reason):
    with pytest.raises(ComputationError, match=reason):
        pesmith.spectrum(field)


def test_levels_near_the_top_of_a_barrier_are_flagged():
    with pytest.warns(PesmithWarning, match="Not converged"):
        found = pesmith.spectrum(one_mode(500.0, -55.0), states=7)
    assert not found.converged
    assert found.bands[0].change < 1 < found.bands[-1].change


def test_a_distant_hole_in_a_polynomial_is_kept_out():
    def field(hole):
        terms = Operator.of(
            np.array([500.0, 650.0, 8.0, 8.0, hole]), np.array([[2, 0], [0, 2], [4, 0], [0, 4], [4, 4]])
        )
        return ForceField(np.array([1000.0, 1300.0]), terms)

    with pytest.warns(PesmithWarning, match="has holes"):
        holed = pesmith.spectrum(field(-1.2), states=3)
    # First-order perturbation theory: <q⁴> is about 3/4 in the ground state and 15/4 in the next.
    shifts = holed.levels - pesmith.spectrum(field(0.0), states=3).levels
    np.testing.assert_allclose(shifts, -1.2 * 0.75 * 3, rtol=0.15)


def test_too_low_a_coupling_is_noticed():
    with pytest.warns(PesmithWarning, match="Raise --coupling"):
        pesmith.spectrum(Analytic([8, 1, 1], water_energy), start=WATER, coupling=1)


def test_density_beyond_the_data_is_reported_or_refused():
    def limited(reach):
        return Analytic([8, 1, 1], water_energy, outside=lambda x: abs(distance(x, 0, 1) - 0.96) > reach)

    with pytest.warns(PesmithWarning, match="outside the training data"):
        pesmith.spectrum(limited(0.15), start=WATER)
    with pytest.raises(ComputationError, match="Most of the density"):
        pesmith.spectrum(limited(0.03), start=WATER)


@pytest.mark.parametrize(
    "options",
    [{"states": 0}, {"states": 10**9}, {"coupling": 0}, {"tolerance": np.nan}, {"freeze": [4]}, {"freeze": [1, 2, 3]}],
)
def test_impossible_requests_are_refused(options):
    with pytest.raises(InputError, match=f"--{next(iter(options))}"):
        pesmith.spectrum(Analytic([8, 1, 1], water_energy), start=WATER, **options)
