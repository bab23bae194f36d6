from functools import cache

import numpy as np
import pytest
from ase import Atoms
from potentials import WATER, water_set

import pesmith
from pesmith import InputError, PesmithWarning
from pesmith.report.spectrum_report import write_spectrum_report
from pesmith.sampling.grids import grid_points, grid_size, parse_grid

LEVEL, START = "ase:calculators:Water", Atoms("OHH", 1.03 * WATER)


@cache
def truth():
    return fundamentals(pesmith.spectrum(pesmith.fit(water_set(300, spread=0.1)), tolerance=0.1))


def fundamentals(spectrum):
    return np.array([fundamental.frequency for fundamental in spectrum.fundamentals])


@pytest.mark.parametrize(("name", "sizes"), [("g8", (729, 11_249, 116_961)), ("g16", (4913, 85_857, 918_209))])
def test_grid_sizes_are_the_papers(name, sizes):
    assert tuple(grid_size(modes, parse_grid(name, None)) for modes in (3, 6, 12)) == sizes
    assert len(np.unique(grid_points(6, parse_grid(name, None)), axis=0)) == sizes[1]


@pytest.mark.parametrize("name", ["g7", "g[8,6]", "eight", "g0"])
def test_bad_grids_are_refused(name):
    with pytest.raises(InputError, match="even counts"):
        parse_grid(name, None)


@pytest.mark.parametrize("forces", [None, False])
def test_a_grid_uses_symmetry_and_gives_the_spectrum(calls, forces):
    coarse = pesmith.sample(START, LEVEL, "run", grid="g6", forces=forces)
    found = pesmith.sample(START, LEVEL, "run", grid="g12", forces=forces)
    assert (found.tally.points, coarse.tally.computed + found.tally.computed) in (
        (13**3, 13 * 13 * 7),
        (13**3, 13 * 13 * 7 - 1),
    )
    surface = pesmith.fit(pesmith.read("run"))
    assert (surface.summary()["solver"], surface.summary()["n_train"]) == ("kronecker", 13**3)
    np.testing.assert_allclose(fundamentals(pesmith.spectrum(surface)), truth(), atol=0.5)


@pytest.mark.filterwarnings("ignore::pesmith.PesmithWarning")
def test_a_coarse_grids_error_bars_are_of_the_size_of_its_errors(calls):
    found = pesmith.spectrum(pesmith.fit(pesmith.sample(START, LEVEL, grid="g8").data))
    z = np.abs(fundamentals(found) - truth()) / [f.std for f in found.fundamentals]
    assert 0.1 < z.max() < 4


@pytest.mark.filterwarnings("ignore::pesmith.PesmithWarning")
def test_adga_gives_the_spectrum(calls):
    found = pesmith.sample(START, LEVEL, adga=True)
    assert found.tally.computed < 0.7 * found.tally.points
    np.testing.assert_allclose(fundamentals(pesmith.spectrum(pesmith.fit(found.data))), truth(), atol=0.5)


@pytest.mark.parametrize(
    ("options", "most"),
    [({}, 25), ({"forces": False}, 70), ({"forces": False, "baseline": "ase:calculators:cheap"}, 30)],
)
def test_active_learning_meets_its_tolerance_and_counts_every_call(calls, options, most):
    found = pesmith.spectrum(START, level=LEVEL, folder="run", **options)
    assert found.converged
    assert sum(line.startswith("1.0") for line in calls()) == found.single_points <= most
    np.testing.assert_allclose(fundamentals(found), truth(), atol=1.0)
    np.testing.assert_allclose(fundamentals(pesmith.spectrum(pesmith.load("run/model.pes"))), truth(), atol=1.0)
    write_spectrum_report(found, "report.html")


def test_a_budget_is_obeyed_and_a_larger_one_goes_on(calls):
    with pytest.warns(PesmithWarning, match="budget of 9 points ran out"):
        assert not pesmith.spectrum(START, level=LEVEL, folder="run", budget=9, tolerance=0.1).converged
    assert len(calls()) == 9
    assert pesmith.spectrum(START, level=LEVEL, folder="run", tolerance=0.1).single_points == len(calls())


def test_thermal_sampling_covers_a_hot_trajectory(calls):
    found = pesmith.sample(START, LEVEL, "run", thermal=1000, points=30)
    assert len(calls()) == len(found.data) == 30
    assert 0.1 < np.median(found.data.energies[10:]) + 2080 < 1.0  # the mean is 3/2 kT = 0.13 eV
    assert pesmith.load("run/model.pes").test(water_set(50, spread=0.035)).errors["energy"]["rmse"] < 1e-4
