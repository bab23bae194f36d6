from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from ase import Atoms
from ase.build import molecule
from potentials import WATER, WATER_MINIMUM, central_difference, water_set

import pesmith
from pesmith import DataError, Dataset, InputError, PesmithWarning, units

WAVENUMBER = units.energy("cm-1")
TEST = water_set(100, seed=5, spread=0.04)


def energies_only(n=40, **options):
    return replace(water_set(n, **options), forces=None)


def hydrogen(r):
    positions = np.zeros((len(r), 2, 3))
    positions[:, 1, 2] = r
    return Dataset([1, 1], positions, 4.7 * (1 - np.exp(-1.9 * (r - 0.74))) ** 2 - 31.0)


@pytest.mark.parametrize("descriptor", ["log", "inverse", "distance", "internal"])
@pytest.mark.parametrize("kernel", ["matern52 * periodic + linear", "additive(matern52, order=2)"])
def test_descriptors_and_kernels_give_symmetric_surfaces_with_true_derivatives(descriptor, kernel):
    surface, x = pesmith.fit(water_set(20), descriptor=descriptor, kernel=kernel), TEST.positions[0]
    assert surface.test(TEST).errors["energy"]["rmse"] < 0.1 * TEST.energies.std()  # order 2 cannot couple all three
    assert surface.predict(x[[0, 2, 1]]).energy == pytest.approx(surface.predict(x).energy, abs=1e-5)
    curvatures = central_difference(lambda r: surface.predict(r, std=False).forces, x, 1e-3)
    np.testing.assert_allclose(surface.hessian(x), -curvatures.reshape(9, 9), atol=2e-2)


def test_a_smooth_error_in_the_forces_does_not_spoil_the_energies():
    data = water_set(60)
    surface = pesmith.fit(replace(data, forces=1.001 * data.forces), test=TEST)
    assert surface.record.held_out.errors["energy"]["mae"] < 0.1 * 0.001 * TEST.energies.std()


def test_another_molecule_is_refused():
    with pytest.raises(DataError, match="cannot predict H2S"):
        pesmith.fit(energies_only()).predict(Atoms("SHH", WATER))


def test_two_merged_methods_are_pointed_out():
    data = energies_only()
    with pytest.warns(PesmithWarning, match=r"two groups, 0.5 eV apart.*higher group is frames 20, 21"):
        pesmith.fit(replace(data, energies=data.energies + 0.5 * (np.arange(40) >= 20)))


@pytest.mark.parametrize("n", [100, 700])
def test_outliers_are_named_and_clean_data_have_none(n):
    data, spoilt = energies_only(n), np.arange(7, n, 33)
    assert pesmith.fit(data).summary()["outliers"] == []
    with pytest.warns(PesmithWarning, match="disagree with all the others"):
        surface = pesmith.fit(replace(data, energies=data.energies + 0.06 * np.isin(np.arange(n), spoilt)))
    assert surface.summary()["outliers"] == spoilt.tolist()


def test_no_noise_succeeds_and_reports_the_jitter():
    with pytest.warns(PesmithWarning, match="jitter"):
        surface = pesmith.fit(hydrogen(np.linspace(0.6, 1.0, 60)), noise=0, kernel="rbf")
    assert surface.summary()["jitter"] > 0
    assert surface.test(hydrogen(np.array([0.701, 0.833]))).errors["energy"]["max"] < 1e-5


def test_crowded_inducing_points_are_harmless():
    r = np.random.default_rng(0).uniform(0.73, 0.75, 300)
    with pytest.warns(PesmithWarning, match="duplicates"):
        surface = pesmith.fit(hydrogen(r), method="sgpr", inducing=200, noise=1e-8)
    new = hydrogen(np.array([0.7333, 0.7451]))
    np.testing.assert_allclose(surface.predict(new).energy, new.energies, atol=1e-6, rtol=0)


def test_an_exact_fit_too_large_for_memory_is_refused_with_a_size_that_fits():
    with pytest.raises(InputError, match=r"needs about 0.0154 GB.*What would fit: 51 frames"):
        pesmith.fit(water_set(200), method="gpr", memory=0.001)
    assert pesmith.fit(water_set(51), method="gpr", memory=0.001).summary()["solver"] == "cholesky"


def test_a_plain_fit_names_another_solver_when_memory_is_short_and_agrees():
    whole = pesmith.fit(energies_only(500))
    with pytest.warns(PesmithWarning, match="budget"):
        lean = pesmith.fit(energies_only(500), memory=0.005)
    assert lean.summary()["solver"] != whole.summary()["solver"]
    np.testing.assert_allclose(lean.predict(TEST).energy, whole.predict(TEST).energy, atol=2e-5, rtol=0)


def test_no_hole_goes_unflagged_and_the_calculator_warns():
    surface = pesmith.fit(water_set())
    scan = np.tile(WATER, (200, 1, 1))
    scan[:, 1] *= np.linspace(0.3, 6, 200)[:, None] / np.linalg.norm(WATER[1])
    found = surface.predict(scan)
    assert found.outside[found.energy < WATER_MINIMUM - 1e-3].all()
    assert found.outside[[0, -1]].all() and not surface.predict(WATER).outside
    with pytest.warns(PesmithWarning, match="outside"):
        Atoms("OHH", scan[-1], calculator=surface.calculator()).get_forces()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metod": "krr"}, "Did you mean 'method'"),
        ({"method": "gp"}, "Unknown method"),
        ({"inducing": 5}, "means nothing to the method gpr"),
        ({"likelihood": "student-t"}, "gpmc or sgpmc"),
        ({"noise": -1}, "a number from 0"),
        ({"method": "svr", "forces": True}, "cannot train on forces"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(InputError, match=message):
        pesmith.fit(water_set(), **options)


def test_formaldehyde_meets_its_accuracy(public_data):
    data = pesmith.read(public_data / "h2co" / "h2co_ccsdt_avtz_4001.npz", energy_unit="eV")
    plain, forced = (pesmith.fit(data[:100], test=data[-1000:], forces=f).record.held_out for f in (False, True))
    assert plain.errors["energy"]["mae"] < 0.4 * WAVENUMBER
    assert forced.errors["energy"]["mae"] < plain.errors["energy"]["mae"] / 3
    assert min(plain.coverage95, forced.coverage95) > 0.9


def test_the_iterative_solver_copes_with_very_precise_labels():
    data = pesmith.read(Path(__file__).parents[2] / "examples" / "formaldehyde.xyz")
    direct, iterated = (
        pesmith.fit(data[:22], solver=solver).predict(data[22:40]) for solver in ("cholesky", "iterative")
    )
    assert (np.abs(iterated.energy - direct.energy) < 0.1 * direct.energy_std).all()


def test_a_corrections_calculator_follows_an_exchange_of_like_atoms():
    data = pesmith.compute(
        Dataset(
            (methanol := molecule("CH3OH")).numbers,
            methanol.positions + 0.03 * np.random.default_rng(0).normal(size=(15, 6, 3)),
        ),
        "xtb",
    ).data
    costly = replace(data[:8], energies=1.1 * data.energies[:8], forces=1.1 * data.forces[:8])
    atoms = Atoms(
        data.numbers, data.positions[9], calculator=pesmith.fit(costly, baseline=pesmith.fit(data)).calculator()
    )
    before = atoms.get_potential_energy()
    atoms.positions = data.positions[9, [0, 1, 3, 2, 4, 5]]
    assert atoms.get_potential_energy() == pytest.approx(before, abs=1e-6)
